//! Settings, wiring and listeners.

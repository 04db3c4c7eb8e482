//! Plans and their execution.

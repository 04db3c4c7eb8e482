//! Receiver, relay log and applier.

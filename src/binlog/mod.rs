//! The binary log.

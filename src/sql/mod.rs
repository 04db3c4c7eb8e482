//! Plans and their execution.

pub mod admin;

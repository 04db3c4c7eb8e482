//! Rows and indexes.

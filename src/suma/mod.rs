//! Epoch buffers.

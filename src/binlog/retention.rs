//! How long binlog files are kept.

/// The default keeps every file for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    /// A file expires this long after its last event. 0 for never.
    pub expire_s: u64,
    /// Expired files that a known replica may ask for are kept, up to this size.
    pub replica_bytes: u64,
}

//! Epoch numbers.

use std::fmt;

/// `GCI << 32 | micro`, shown as `GCI/micro`. Zero stands for "none".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Epoch(pub u64);

impl Epoch {
    pub const NONE: Epoch = Epoch(0);

    pub fn new(gci: u32, micro: u32) -> Self {
        Self(u64::from(gci) << 32 | u64::from(micro))
    }

    /// The global checkpoint that this epoch belongs to.
    pub fn gci(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn micro(self) -> u32 {
        self.0 as u32
    }

    /// The following epoch of the same global checkpoint.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The first epoch of the following global checkpoint.
    pub fn next_gci(self) -> Self {
        Self::new(self.gci() + 1, 0)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.gci(), self.micro())
    }
}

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

/// What restored data is a copy of: another history, up to one of its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Original {
    pub history: u128,
    pub epoch: Epoch,
}

impl Original {
    pub fn encode(self) -> Vec<u8> {
        [&self.history.to_le_bytes()[..], &self.epoch.0.to_le_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (history, rest) = bytes.split_first_chunk()?;
        Some(Self { history: u128::from_le_bytes(*history), epoch: Epoch(u64::from_le_bytes(*rest.first_chunk()?)) })
    }
}

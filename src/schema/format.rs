//! How a table's changes are logged. A redo record holds it, so that a refilled binlog has the same shape.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogFormat {
    pub is_logged: bool,
    pub update_as_write: bool,
    /// Updates carry the key and the assigned columns, deletes only the key.
    pub updated_only: bool,
    /// An update's before-image is the key, which its after-image leaves out.
    pub minimal: bool,
    /// The table has no conflict function under any server id.
    pub latest_wins: bool,
    /// The column that the conflict function reads, which no image leaves out.
    pub kept_column: Option<u16>,
}

impl Default for LogFormat {
    fn default() -> Self {
        Self::FULL
    }
}

impl LogFormat {
    pub fn has_full_images(self) -> bool {
        !(self.update_as_write || self.updated_only || self.minimal)
    }

    pub const BYTES: usize = 3;
    /// Before and after, all columns.
    pub const FULL: Self = Self {
        is_logged: true,
        update_as_write: false,
        updated_only: false,
        minimal: false,
        latest_wins: true,
        kept_column: None,
    };

    pub fn encode(self) -> [u8; Self::BYTES] {
        let switches = [self.is_logged, self.update_as_write, self.updated_only, self.minimal, self.latest_wins];
        let [low, high] = self.kept_column.unwrap_or(u16::MAX).to_le_bytes();
        [switches.iter().rev().fold(0, |bits, &on| bits << 1 | u8::from(on)), low, high]
    }

    pub fn decode([bits, low, high]: [u8; Self::BYTES]) -> Self {
        let [is_logged, update_as_write, updated_only, minimal, latest_wins] =
            std::array::from_fn(|bit| bits >> bit & 1 != 0);
        let kept_column = Some(u16::from_le_bytes([low, high])).filter(|&column| column != u16::MAX);
        Self { is_logged, update_as_write, updated_only, minimal, latest_wins, kept_column }
    }
}

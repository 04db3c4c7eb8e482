//! `sql_mode`: MySQL's bits, which its binlog carries too.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SqlMode(pub u64);

/// In the order of their bits. Modes that change how text is parsed or numbers behave are in `REFUSED`.
const HONOURED: [(&str, SqlMode); 10] = [
    ("ONLY_FULL_GROUP_BY", SqlMode::ONLY_FULL_GROUP_BY),
    ("NO_DIR_IN_CREATE", SqlMode(1 << 7)),
    ("NO_AUTO_VALUE_ON_ZERO", SqlMode::NO_AUTO_VALUE_ON_ZERO),
    ("STRICT_TRANS_TABLES", SqlMode::STRICT_TRANS_TABLES),
    ("STRICT_ALL_TABLES", SqlMode::STRICT_ALL_TABLES),
    ("NO_ZERO_IN_DATE", SqlMode::NO_ZERO_IN_DATE),
    ("NO_ZERO_DATE", SqlMode::NO_ZERO_DATE),
    ("ERROR_FOR_DIVISION_BY_ZERO", SqlMode::ERROR_FOR_DIVISION_BY_ZERO),
    ("TRADITIONAL", SqlMode::TRADITIONAL),
    ("NO_ENGINE_SUBSTITUTION", SqlMode::NO_ENGINE_SUBSTITUTION),
];
const REFUSED: &str = "REAL_AS_FLOAT PIPES_AS_CONCAT ANSI_QUOTES IGNORE_SPACE NO_UNSIGNED_SUBTRACTION ANSI \
    NO_BACKSLASH_ESCAPES ALLOW_INVALID_DATES HIGH_NOT_PRECEDENCE PAD_CHAR_TO_FULL_LENGTH TIME_TRUNCATE_FRACTIONAL";

impl SqlMode {
    pub const ONLY_FULL_GROUP_BY: Self = Self(1 << 5);
    pub const NO_AUTO_VALUE_ON_ZERO: Self = Self(1 << 19);
    const STRICT_TRANS_TABLES: Self = Self(1 << 21);
    const STRICT_ALL_TABLES: Self = Self(1 << 22);
    pub const NO_ZERO_IN_DATE: Self = Self(1 << 23);
    pub const NO_ZERO_DATE: Self = Self(1 << 24);
    pub const ERROR_FOR_DIVISION_BY_ZERO: Self = Self(1 << 26);
    const TRADITIONAL: Self = Self(1 << 27);
    pub const NO_ENGINE_SUBSTITUTION: Self = Self(1 << 30);
    /// Only a source's session can have this and the next.
    pub const NO_BACKSLASH_ESCAPES: Self = Self(1 << 20);
    pub const TIME_TRUNCATE_FRACTIONAL: Self = Self(1 << 32);
    /// What both the default and TRADITIONAL include.
    const CAREFUL: u64 = Self::STRICT_TRANS_TABLES.0
        | Self::NO_ZERO_IN_DATE.0
        | Self::NO_ZERO_DATE.0
        | Self::ERROR_FOR_DIVISION_BY_ZERO.0
        | Self::NO_ENGINE_SUBSTITUTION.0;
    pub const DEFAULT: Self = Self(Self::CAREFUL | Self::ONLY_FULL_GROUP_BY.0);

    #[inline]
    pub fn has(self, mode: Self) -> bool {
        self.0 & mode.0 != 0
    }

    /// Whether a value that does not fit its column is an error, and not adjusted with a warning.
    #[inline]
    pub fn is_strict(self) -> bool {
        self.has(Self::STRICT_TRANS_TABLES) || self.has(Self::STRICT_ALL_TABLES)
    }

    /// TRADITIONAL goes too, as it would bring the two back.
    pub fn allowing_zero_dates(self) -> Self {
        Self(self.0 & !(Self::NO_ZERO_DATE.0 | Self::NO_ZERO_IN_DATE.0 | Self::TRADITIONAL.0))
    }

    pub fn parse(list: &str) -> Result<Self> {
        let mut bits = 0;
        for name in list.trim_end().split(',').filter(|name| !name.is_empty()) {
            match HONOURED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
                Some((_, Self::TRADITIONAL)) => bits |= Self::TRADITIONAL.0 | Self::STRICT_ALL_TABLES.0 | Self::CAREFUL,
                Some((_, mode)) => bits |= mode.0,
                None if REFUSED.split(' ').any(|known| known.eq_ignore_ascii_case(name)) => {
                    return Err(Error::unsupported(format_args!("sql_mode = {name}")));
                }
                None => {
                    let message = format!("Variable 'sql_mode' can't be set to the value of '{name:.200}'");
                    return Err(Error::new(Code::WRONG_VARIABLE_VALUE, message));
                }
            }
        }
        Ok(Self(bits))
    }
}

impl Default for SqlMode {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl fmt::Display for SqlMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = HONOURED.iter().filter(|(_, mode)| self.has(*mode)).map(|(name, _)| *name).collect();
        f.write_str(&names.join(","))
    }
}

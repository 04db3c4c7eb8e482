//! What an operator has told the applier to leave out: filtered tables, and changes that fail in given ways.

use crate::error::{Code, Error, Result};
use crate::schema::Filters;

/// What `ddl_exist_errors` stands for.
const DDL_EXIST_ERRORS: [u16; 10] = [1007, 1008, 1050, 1051, 1054, 1060, 1061, 1068, 1091, 1146];
/// These are about this server or the stream, not about a change.
const NEVER_SKIPPED: [Code; 9] = [
    Code::INTERRUPTED,
    Code::SHUTTING_DOWN,
    Code::TABLE_CHANGED,
    Code::TABLE_FULL,
    Code::DISK_FULL,
    Code::STORAGE,
    Code::MALFORMED_EVENT,
    Code::EPOCH_ORDER,
    Code::REPLICA_CONFIGURATION,
];

/// `replica_skip_errors`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkippedErrors {
    all: bool,
    numbers: Vec<u16>,
}

impl std::str::FromStr for SkippedErrors {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut errors = Self::default();
        for word in list.to_ascii_lowercase().split(',').map(str::trim) {
            match (word, word.parse()) {
                ("" | "off", _) => {}
                ("all", _) => errors.all = true,
                ("ddl_exist_errors", _) => errors.numbers.extend(DDL_EXIST_ERRORS),
                (_, Ok(number)) => errors.numbers.push(number),
                _ => return Err("error numbers with commas between, ddl_exist_errors, ALL or OFF".into()),
            }
        }
        errors.numbers.sort_unstable();
        errors.numbers.dedup();
        Ok(errors)
    }
}

impl std::fmt::Display for SkippedErrors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.numbers[..] {
            _ if self.all => f.write_str("ALL"),
            [] => f.write_str("OFF"),
            numbers => f.write_str(&numbers.iter().map(u16::to_string).collect::<Vec<_>>().join(",")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplyRules {
    pub filters: Filters,
    pub skipped_errors: SkippedErrors,
}

impl ApplyRules {
    pub(super) fn skips(&self, code: Code) -> bool {
        !NEVER_SKIPPED.contains(&code) && (self.skipped_errors.all || self.skipped_errors.numbers.contains(&code.0))
    }

    /// Passes the error on, unless the change that met it is to be skipped.
    pub(super) fn tolerate(&self, error: Error) -> Result<()> {
        if !self.skips(error.code()) {
            return Err(error);
        }
        tracing::warn!(number = error.code().0, error = error.message(), "replica_skip_errors skips a change");
        Ok(())
    }
}

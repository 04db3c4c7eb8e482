//! Types as SHOW CREATE TABLE and `information_schema` name them.

use std::fmt;

use super::{Collation, ColumnType};

impl ColumnType {
    /// The name without lengths and attributes.
    pub fn data_type(self) -> &'static str {
        let choose = |text, binary| if self.collation() == Some(Collation::Binary) { binary } else { text };
        match self {
            Self::Int { bytes: 1, .. } => "tinyint",
            Self::Int { bytes: 2, .. } => "smallint",
            Self::Int { bytes: 3, .. } => "mediumint",
            Self::Int { bytes: 4, .. } => "int",
            Self::Int { .. } => "bigint",
            Self::Char { .. } => choose("char", "binary"),
            Self::Varchar { .. } => choose("varchar", "varbinary"),
            Self::Text { length_bytes: 1, .. } => choose("tinytext", "tinyblob"),
            Self::Text { length_bytes: 2, .. } => choose("text", "blob"),
            Self::Text { length_bytes: 3, .. } => choose("mediumtext", "mediumblob"),
            Self::Text { .. } => choose("longtext", "longblob"),
            Self::Enum { .. } => "enum",
            Self::Set { .. } => "set",
            Self::Bit { .. } => "bit",
            Self::Decimal { .. } => "decimal",
            Self::Float { bytes: 4, .. } => "float",
            Self::Float { .. } => "double",
            Self::Date => "date",
            Self::Time { .. } => "time",
            Self::DateTime { .. } => "datetime",
            Self::Timestamp { .. } => "timestamp",
            Self::Year => "year",
            Self::Json => "json",
        }
    }

    /// The digits in all and those after the point, if this is a number.
    pub fn numeric_precision(self) -> Option<(u8, Option<u8>)> {
        Some(match self {
            Self::Int { bytes: 8, unsigned } => (19 + u8::from(unsigned), Some(0)),
            Self::Int { bytes, .. } => (if bytes == 4 { 10 } else { 2 * bytes + 1 }, Some(0)),
            Self::Bit { bits } => (bits, None),
            Self::Decimal { precision, scale, .. } | Self::Float { digits: Some((precision, scale)), .. } => {
                (precision, Some(scale))
            }
            Self::Float { bytes, .. } => (if bytes == 4 { 12 } else { 22 }, None),
            _ => return None,
        })
    }

    /// The characters that the longest value shows as. TEXT counts bytes.
    pub fn display_chars(self) -> u32 {
        let point = |digits: u8| u32::from(digits) + u32::from(digits > 0);
        let lengths = |names: &'static [Vec<u8>], collation: Collation| {
            names.iter().map(move |name| collation.charset().char_count(name) as u32)
        };
        match self {
            Self::Int { bytes: 8, .. } => 20,
            Self::Int { bytes, unsigned } => [3, 5, 8, 10][usize::from(bytes) - 1] + u32::from(!unsigned),
            Self::Char { chars, .. } | Self::Varchar { chars, .. } => chars,
            Self::Text { .. } | Self::Json => self.max_bytes(),
            Self::Enum { members, collation } => lengths(members.names(), collation).max().unwrap_or(0),
            Self::Set { members, collation } => {
                lengths(members.names(), collation).map(|chars| chars + 1).sum::<u32>() - 1
            }
            Self::Decimal { precision, scale, unsigned } => {
                u32::from(precision) + u32::from(scale > 0) + u32::from(!unsigned)
            }
            Self::Bit { .. } | Self::Float { .. } => self.numeric_precision().map_or(0, |(digits, _)| digits.into()),
            Self::Date => 10,
            Self::Time { fraction } => 10 + point(fraction),
            Self::DateTime { fraction } | Self::Timestamp { fraction } => 19 + point(fraction),
            Self::Year => 4,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.data_type())?;
        match *self {
            Self::Char { chars, .. } | Self::Varchar { chars, .. } => write!(f, "({chars})")?,
            Self::Enum { members, collation } | Self::Set { members, collation } => {
                let quote = |name: &Vec<u8>| {
                    let name = collation.charset().decode_lossy(name).replace('\\', r"\\").replace('\'', "''");
                    format!("'{}'", name.replace('\n', r"\n").replace('\r', r"\r").replace('\0', r"\0"))
                };
                write!(f, "({})", members.names().iter().map(quote).collect::<Vec<_>>().join(","))?;
            }
            Self::Decimal { precision, scale, .. } | Self::Float { digits: Some((precision, scale)), .. } => {
                write!(f, "({precision},{scale})")?;
            }
            Self::Bit { bits } => write!(f, "({bits})")?,
            _ => {
                self.fraction().filter(|&fraction| fraction > 0).map_or(Ok(()), |fraction| write!(f, "({fraction})"))?
            }
        }
        f.write_str(if self.is_unsigned() == Some(true) && *self != Self::Year { " unsigned" } else { "" })
    }
}

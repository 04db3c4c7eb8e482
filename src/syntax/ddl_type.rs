//! Type names, character sets and collations in DDL.

use super::cursor::Cursor;
use crate::error::{Code, Error, Result};
use crate::value::{Charset, Collation, ColumnType};

const MAX_DISPLAY_WIDTH: u64 = 255;
const MAX_CHAR_CHARS: u32 = 255;
const MAX_VARCHAR_BYTES: u32 = 65_535;

const INTEGERS: &[(&[&str], u8)] = &[
    (&["TINYINT", "INT1", "BOOL", "BOOLEAN"], 1),
    (&["SMALLINT", "INT2"], 2),
    (&["MEDIUMINT", "MIDDLEINT", "INT3"], 3),
    (&["INT", "INTEGER", "INT4"], 4),
    (&["BIGINT", "INT8"], 8),
];

/// Each string type's spellings for text, and for bytes.
const STRINGS: &[(&[&str], &str, Shape)] = &[
    (&["VARCHAR", "CHAR VARYING", "CHARACTER VARYING"], "VARBINARY", Shape::Varchar),
    (&["CHAR", "CHARACTER"], "BINARY", Shape::Char),
    (&["TINYTEXT"], "TINYBLOB", Shape::Text { length_bytes: 1 }),
    (&["TEXT"], "BLOB", Shape::Text { length_bytes: 2 }),
    (&["MEDIUMTEXT"], "MEDIUMBLOB", Shape::Text { length_bytes: 3 }),
    (&["LONGTEXT"], "LONGBLOB", Shape::Text { length_bytes: 4 }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Int { bytes: u8, unsigned: bool },
    Char,
    Varchar,
    Text { length_bytes: u8 },
}

/// A type whose collation is not yet known.
pub(super) struct TypeSpec {
    shape: Shape,
    chars: Option<u32>,
}

impl TypeSpec {
    pub const SERIAL: Self = Self { shape: Shape::Int { bytes: 8, unsigned: true }, chars: None };

    pub fn parse(cursor: &mut Cursor, column: &str, choice: &mut CollationChoice) -> Result<Self> {
        if let Some(&(_, bytes)) = INTEGERS.iter().find(|(names, _)| cursor.accept_any(names)) {
            // The display width means nothing without ZEROFILL.
            length(cursor, column, MAX_DISPLAY_WIDTH)?;
            let mut unsigned = false;
            while cursor.sees("UNSIGNED") || cursor.sees("SIGNED") {
                unsigned |= cursor.sees("UNSIGNED");
                cursor.advance();
            }
            cursor.refuse("", &["ZEROFILL"])?;
            return Ok(Self { shape: Shape::Int { bytes, unsigned }, chars: None });
        }
        for &(text_names, binary_name, shape) in STRINGS {
            let binary = cursor.accept(binary_name);
            if !binary && !cursor.accept_any(text_names) {
                continue;
            }
            let chars = match shape {
                Shape::Text { length_bytes: 1 | 3 | 4 } => None,
                Shape::Varchar if !cursor.sees("(") => return Err(cursor.syntax_error()),
                _ => length(cursor, column, u32::MAX.into())?,
            };
            if binary {
                choice.charset = Some(Charset::Binary);
            } else if cursor.accept_any(CHARSET) {
                choice.parse_charset(cursor)?;
            }
            cursor.refuse("the type attribute", &["BINARY", "ASCII", "UNICODE", "BYTE"])?;
            return Ok(Self { shape, chars });
        }
        Err(cursor.unsupported("the type"))
    }

    pub fn resolve(&self, column: &str, collation: Collation) -> Result<ColumnType> {
        let chars_up_to = |max: u32| match self.chars.unwrap_or(1) {
            chars if chars <= max => Ok(chars),
            _ => Err(Error::new(
                Code::COLUMN_TOO_LONG,
                format!("Column length too big for column '{column}' (max = {max}); use BLOB or TEXT instead"),
            )),
        };
        let char_bytes = collation.max_char_bytes();
        Ok(match (self.shape, self.chars) {
            (Shape::Int { bytes, unsigned }, _) => ColumnType::Int { bytes, unsigned },
            (Shape::Char, _) => ColumnType::Char { chars: chars_up_to(MAX_CHAR_CHARS)?, collation },
            (Shape::Varchar, _) => {
                ColumnType::Varchar { chars: chars_up_to(MAX_VARCHAR_BYTES / char_bytes)?, collation }
            }
            (Shape::Text { length_bytes }, None | Some(0)) => ColumnType::Text { length_bytes, collation },
            // TEXT(n) is the smallest type that holds n characters.
            (Shape::Text { .. }, Some(chars)) => {
                ColumnType::Text { length_bytes: chars.saturating_mul(char_bytes).ilog(256) as u8 + 1, collation }
            }
        })
    }
}

/// An optional `(n)`.
fn length(cursor: &mut Cursor, column: &str, max: u64) -> Result<Option<u32>> {
    if !cursor.accept("(") {
        return Ok(None);
    }
    let length: u64 = cursor.number()?;
    cursor.expect(")")?;
    if length > max {
        let message = format!("Display width out of range for column '{column}' (max = {max})");
        return Err(Error::new(Code::DISPLAY_WIDTH, message));
    }
    Ok(Some(length as u32))
}

const CHARSET: &[&str] = &["CHARACTER SET", "CHAR SET", "CHARSET"];

/// What a database, table or column says about its character set and collation.
#[derive(Default)]
pub(super) struct CollationChoice {
    charset: Option<Charset>,
    collation: Option<Collation>,
}

impl CollationChoice {
    /// Takes a database's or a table's CHARACTER SET or COLLATE option, if one comes next.
    pub fn accept_option(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let charset = cursor.accept_any(CHARSET);
        if !charset && !cursor.accept("COLLATE") {
            return Ok(false);
        }
        cursor.accept("=");
        if charset { self.parse_charset(cursor) } else { self.parse_collation(cursor) }.map(|()| true)
    }

    fn parse_charset(&mut self, cursor: &mut Cursor) -> Result<()> {
        let charset = find_charset(&cursor.word_or_string()?)?;
        match self.charset.replace(charset) {
            Some(earlier) if earlier != charset => Err(conflict("CHARACTER SET", earlier.name(), charset.name())),
            _ => Ok(()),
        }
    }

    pub fn parse_collation(&mut self, cursor: &mut Cursor) -> Result<()> {
        let collation = find_collation(&cursor.word_or_string()?)?;
        match self.collation.replace(collation) {
            Some(earlier) if earlier != collation => Err(conflict("COLLATE", earlier.name(), collation.name())),
            _ => Ok(()),
        }
    }

    pub fn resolve(&self, inherited: Collation) -> Result<Collation> {
        match (self.charset, self.collation) {
            (Some(charset), Some(collation)) if collation.charset() != charset => Err(Error::new(
                Code::COLLATION_CHARSET_MISMATCH,
                format!("COLLATION '{}' is not valid for CHARACTER SET '{}'", collation.name(), charset.name()),
            )),
            (_, Some(collation)) => Ok(collation),
            (Some(charset), None) => charset
                .default_collation()
                .ok_or_else(|| Error::unsupported(format_args!("columns in the character set {}", charset.name()))),
            (None, None) => Ok(inherited),
        }
    }
}

fn conflict(option: &str, earlier: &str, later: &str) -> Error {
    let message = format!("Conflicting declarations: '{option} {earlier}' and '{option} {later}'");
    Error::new(Code::CONFLICTING_DECLARATIONS, message)
}

/// MySQL's character sets, to tell one that Epochline lacks from a misspelt one.
const MYSQL_CHARSETS: &str = "\
    armscii8 ascii big5 binary cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 eucjpms euckr gb18030 gb2312 \
    gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 latin7 macce macroman sjis swe7 tis620 \
    ucs2 ujis utf16 utf16le utf32 utf8 utf8mb3 utf8mb4";

fn mysql_has_charset(name: &str) -> bool {
    MYSQL_CHARSETS.split(' ').any(|charset| charset.eq_ignore_ascii_case(name))
}

pub fn find_charset(name: &str) -> Result<Charset> {
    Charset::from_name(name).ok_or_else(|| match mysql_has_charset(name) {
        true => Error::unsupported(format_args!("the character set {name}")),
        false => Error::new(Code::UNKNOWN_CHARSET, format!("Unknown character set: '{name:.64}'")),
    })
}

pub fn find_collation(name: &str) -> Result<Collation> {
    Collation::from_name(name).ok_or_else(|| match name.split_once('_') {
        Some((charset, _)) if mysql_has_charset(charset) => {
            Error::unsupported(format_args!("the collation {name:.64}"))
        }
        _ => Error::new(Code::UNKNOWN_COLLATION, format!("Unknown collation: '{name:.64}'")),
    })
}

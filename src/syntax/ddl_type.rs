//! Type names, character sets and collations in DDL.

use std::collections::HashSet;

use super::cursor::Cursor;
use crate::error::{Code, Error, Result};
use crate::value::temporal::MAX_FRACTION;
use crate::value::{Charset, Collation, ColumnType, Decimal, Members, Value};

const MAX_DISPLAY_WIDTH: u32 = 255;
const MAX_CHAR_CHARS: u32 = 255;
const MAX_VARCHAR_BYTES: u32 = 65_535;
const MAX_MEMBER_CHARS: usize = 255;

/// Each type's spellings, and the character set that they imply. Of two that begin alike, the longer comes first.
const TYPES: &[(&[&str], Family, Option<Charset>)] = &[
    (&["BOOL", "BOOLEAN"], Family::Boolean, None),
    (&["TINYINT", "INT1"], Family::Int { bytes: 1 }, None),
    (&["SMALLINT", "INT2"], Family::Int { bytes: 2 }, None),
    (&["MEDIUMINT", "MIDDLEINT", "INT3"], Family::Int { bytes: 3 }, None),
    (&["INT", "INTEGER", "INT4"], Family::Int { bytes: 4 }, None),
    (&["BIGINT", "INT8"], Family::Int { bytes: 8 }, None),
    (&["DECIMAL", "DEC", "NUMERIC", "FIXED"], Family::Decimal, None),
    (&["FLOAT", "FLOAT4"], Family::Float { bytes: 4 }, None),
    (&["DOUBLE PRECISION", "DOUBLE", "REAL", "FLOAT8"], Family::Float { bytes: 8 }, None),
    (&["BIT"], Family::Bit, None),
    (&["DATE"], Family::Plain(ColumnType::Date), None),
    (&["JSON"], Family::Plain(ColumnType::Json), None),
    (&["YEAR"], Family::Year, None),
    (&["TIME"], Family::Timed(|fraction| ColumnType::Time { fraction }), None),
    (&["DATETIME"], Family::Timed(|fraction| ColumnType::DateTime { fraction }), None),
    (&["TIMESTAMP"], Family::Timed(|fraction| ColumnType::Timestamp { fraction }), None),
    (&["ENUM"], Family::Enum, None),
    (&["SET"], Family::Set, None),
    (&["VARCHAR", "CHAR VARYING", "CHARACTER VARYING"], Family::Varchar, None),
    (&["NVARCHAR", "NATIONAL VARCHAR", "NATIONAL CHAR VARYING"], Family::Varchar, Some(Charset::Utf8mb3)),
    (&["VARBINARY"], Family::Varchar, Some(Charset::Binary)),
    (&["CHAR", "CHARACTER"], Family::Char, None),
    (&["NCHAR", "NATIONAL CHAR", "NATIONAL CHARACTER"], Family::Char, Some(Charset::Utf8mb3)),
    (&["BINARY"], Family::Char, Some(Charset::Binary)),
    (&["TINYBLOB"], Family::Text { length_bytes: 1 }, Some(Charset::Binary)),
    (&["BLOB"], Family::Text { length_bytes: 2 }, Some(Charset::Binary)),
    (&["MEDIUMBLOB", "LONG VARBINARY"], Family::Text { length_bytes: 3 }, Some(Charset::Binary)),
    (&["LONGBLOB"], Family::Text { length_bytes: 4 }, Some(Charset::Binary)),
    (&["TINYTEXT"], Family::Text { length_bytes: 1 }, None),
    (&["TEXT"], Family::Text { length_bytes: 2 }, None),
    (&["MEDIUMTEXT", "LONG VARCHAR", "LONG"], Family::Text { length_bytes: 3 }, None),
    (&["LONGTEXT"], Family::Text { length_bytes: 4 }, None),
];

#[derive(Clone, Copy)]
enum Family {
    Plain(ColumnType),
    Boolean,
    Int { bytes: u8 },
    Decimal,
    Float { bytes: u8 },
    Bit,
    Year,
    Timed(fn(u8) -> ColumnType),
    Enum,
    Set,
    Char,
    Varchar,
    Text { length_bytes: u8 },
}

/// A type whose collation is not yet known.
pub(super) struct TypeSpec {
    family: Family,
    /// The numbers in parentheses.
    first: Option<u32>,
    second: Option<u32>,
    members: Vec<Value>,
    unsigned: bool,
    /// The attribute BINARY, which asks for the character set's `_bin` collation.
    by_code_point: bool,
    pub is_boolean: bool,
}

impl TypeSpec {
    pub const SERIAL: Self = Self::new(Family::Plain(ColumnType::Int { bytes: 8, unsigned: true }));

    const fn new(family: Family) -> Self {
        Self {
            family,
            first: None,
            second: None,
            members: Vec::new(),
            unsigned: false,
            by_code_point: false,
            is_boolean: false,
        }
    }

    pub fn parse(cursor: &mut Cursor, column: &str, choice: &mut CollationChoice) -> Result<Self> {
        use Family::*;
        let found = TYPES.iter().find(|(names, ..)| cursor.accept_any(names));
        let &(_, family, charset) = found.ok_or_else(|| cursor.unsupported("the type"))?;
        let mut spec = Self::new(family);
        match family {
            Plain(_) | Boolean | Text { length_bytes: 1 | 3 | 4 } => {}
            Varchar | Enum | Set if !cursor.sees("(") => return Err(cursor.syntax_error()),
            _ if cursor.accept("(") => spec.parse_parentheses(cursor, column)?,
            _ => {}
        }
        if let Int { .. } | Decimal | Float { .. } = family {
            while cursor.sees("UNSIGNED") || cursor.sees("SIGNED") {
                spec.unsigned |= cursor.sees("UNSIGNED");
                cursor.advance();
            }
            cursor.refuse("", &["ZEROFILL"])?;
        }
        choice.charset = charset;
        if let (Enum | Set | Char | Varchar | Text { .. }, false) = (family, charset == Some(Charset::Binary)) {
            spec.by_code_point = cursor.accept("BINARY");
            if cursor.accept_any(CHARSET) {
                choice.parse_charset(cursor)?;
            }
            spec.by_code_point |= cursor.accept("BINARY");
            cursor.refuse("the type attribute", &["ASCII", "UNICODE", "BYTE"])?;
        }
        spec.is_boolean =
            matches!((family, spec.first, spec.unsigned), (Boolean, ..) | (Int { bytes: 1 }, Some(1), false));
        Ok(spec)
    }

    fn parse_parentheses(&mut self, cursor: &mut Cursor, column: &str) -> Result<()> {
        if let Family::Enum | Family::Set = self.family {
            let member = |cursor: &mut Cursor| {
                cursor.accept_literal()?.filter(|it| !it.is_number()).ok_or_else(|| cursor.syntax_error())
            };
            self.members = cursor.list(member)?;
            return cursor.expect(")");
        }
        self.first = Some(u32::try_from(cursor.number::<u64>()?).map_err(|_| too_wide(column, u32::MAX))?);
        if matches!(self.family, Family::Decimal | Family::Float { .. }) && cursor.accept(",") {
            self.second = Some(cursor.number()?);
        }
        cursor.expect(")")
    }

    pub fn resolve(&self, column: &str, collation: Collation) -> Result<ColumnType> {
        let collation = if self.by_code_point { collation.charset().binary_collation() } else { collation };
        let chars_up_to = |max: u32| match self.first.unwrap_or(1) {
            chars if chars <= max => Ok(chars),
            _ => Err(Error::new(
                Code::COLUMN_TOO_LONG,
                format!("Column length too big for column '{column}' (max = {max}); use BLOB or TEXT instead"),
            )),
        };
        let (char_bytes, unsigned) = (collation.max_char_bytes(), self.unsigned);
        let invalid = |code, what| Err(Error::new(code, format!("{what} for column '{column}'")));
        Ok(match (self.family, self.first) {
            (Family::Plain(ty), _) => ty,
            (Family::Boolean, _) => ColumnType::Int { bytes: 1, unsigned },
            // The display width means nothing without ZEROFILL.
            (Family::Int { bytes }, None | Some(..=MAX_DISPLAY_WIDTH)) => ColumnType::Int { bytes, unsigned },
            (Family::Int { .. }, _) => return Err(too_wide(column, MAX_DISPLAY_WIDTH)),
            (Family::Decimal, _) => {
                let (precision, scale) = checked_digits(self.first, self.second, Decimal::MAX_PRECISION, column)?;
                ColumnType::Decimal { precision, scale, unsigned }
            }
            (Family::Float { bytes }, _) if self.second.is_some() => ColumnType::Float {
                bytes,
                digits: Some(checked_digits(self.first, self.second, u8::MAX, column)?),
                unsigned,
            },
            (Family::Float { bytes }, None | Some(..=24)) => ColumnType::Float { bytes, digits: None, unsigned },
            (Family::Float { .. }, Some(..=53)) => ColumnType::Float { bytes: 8, digits: None, unsigned },
            (Family::Float { .. }, _) => return invalid(Code::WRONG_COLUMN_SPECIFIER, "Incorrect column specifier"),
            (Family::Bit, Some(0)) => return invalid(Code::INVALID_FIELD_SIZE, "Invalid size"),
            (Family::Bit, Some(65..)) => return Err(too_wide(column, 64)),
            (Family::Bit, bits) => ColumnType::Bit { bits: bits.unwrap_or(1) as u8 },
            (Family::Year, None | Some(4)) => ColumnType::Year,
            (Family::Year, _) => return invalid(Code::INVALID_YEAR_WIDTH, "Only YEAR or YEAR(4) is supported"),
            (Family::Timed(with_fraction), _) => with_fraction(checked_fraction(self.first, column)?),
            (Family::Enum, _) => ColumnType::Enum { members: self.members(column, collation, false)?, collation },
            (Family::Set, _) => ColumnType::Set { members: self.members(column, collation, true)?, collation },
            (Family::Char, _) => ColumnType::Char { chars: chars_up_to(MAX_CHAR_CHARS)?, collation },
            (Family::Varchar, _) => {
                ColumnType::Varchar { chars: chars_up_to(MAX_VARCHAR_BYTES / char_bytes)?, collation }
            }
            (Family::Text { length_bytes }, None | Some(0)) => ColumnType::Text { length_bytes, collation },
            // TEXT(n) is the smallest type that holds n characters.
            (Family::Text { .. }, Some(chars)) => {
                ColumnType::Text { length_bytes: chars.saturating_mul(char_bytes).ilog(256) as u8 + 1, collation }
            }
        })
    }

    fn members(&self, column: &str, collation: Collation, is_set: bool) -> Result<Members> {
        let (mut names, mut keys) = (Vec::new(), HashSet::new());
        for member in &self.members {
            let (text, mut key) = (member.bytes_in(collation)?, Vec::new());
            let name = ColumnType::Char { chars: 0, collation }.without_padding(&text);
            collation.append_key(name, &mut key);
            let (code, what) = if names.len() == if is_set { 64 } else { 0xffff } {
                (Code::TOO_MANY_MEMBERS, "too many values")
            } else if collation.charset().char_count(name) > MAX_MEMBER_CHARS {
                (Code::MEMBER_TOO_LONG, "too long a value")
            } else if is_set && name.contains(&b',') {
                (Code::ILLEGAL_DOUBLE, "a comma in the value")
            } else if !keys.insert(key) {
                (Code::DUPLICATE_MEMBER, "duplicated value")
            } else {
                names.push(name.to_vec());
                continue;
            };
            return Err(Error::new(code, format!("Column '{column}' has {what} '{:.64}'", member.to_string())));
        }
        Ok(Members::new(names))
    }
}

fn too_wide(column: &str, max: u32) -> Error {
    Error::new(Code::DISPLAY_WIDTH, format!("Display width out of range for column '{column}' (max = {max})"))
}

fn at_most(number: u32, max: u8, code: Code, what: &str, column: &str) -> Result<u8> {
    let message = || format!("Too-big {what} {number} specified for '{column}'. Maximum is {max}.");
    u8::try_from(number).ok().filter(|&number| number <= max).ok_or_else(|| Error::new(code, message()))
}

/// The digits after the seconds' point.
pub fn checked_fraction(fraction: Option<u32>, column: &str) -> Result<u8> {
    at_most(fraction.unwrap_or(0), MAX_FRACTION, Code::PRECISION_TOO_BIG, "precision", column)
}

/// The M and D of DECIMAL(M,D).
pub(super) fn checked_digits(precision: Option<u32>, scale: Option<u32>, max: u8, column: &str) -> Result<(u8, u8)> {
    let scale = at_most(scale.unwrap_or(0), Decimal::MAX_SCALE, Code::SCALE_TOO_BIG, "scale", column)?;
    let precision = precision.filter(|&precision| precision > 0 || scale > 0).unwrap_or(10);
    let precision = at_most(precision, max, Code::PRECISION_TOO_BIG, "precision", column)?;
    if scale > precision {
        let message = format!("For float(M,D), double(M,D) or decimal(M,D), M must be >= D (column '{column}').");
        return Err(Error::new(Code::SCALE_OVER_PRECISION, message));
    }
    Ok((precision, scale))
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

    pub fn is_given(&self) -> bool {
        self.charset.is_some() || self.collation.is_some()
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
            (Some(charset), None) => Ok(charset.literal_collation()),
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

//! Column definitions. They are resolved last, because the table's collation comes after them in the text.

use super::cursor::Cursor;
use super::ddl_options::{STORAGES, check_ndb_settings, label};
use super::ddl_type::{CollationChoice, TypeSpec};
use crate::error::{Code, Error, Result};
use crate::schema::{Column, DdlSettings, KeyKind, KeySpec};
use crate::value::{Collation, ColumnType, Value};

const MAX_COMMENT_CHARS: usize = 1024;

enum Initial {
    Literal(Value),
    /// With the digits after the point.
    Now(u8),
}

/// What follows DEFAULT.
pub(super) struct DefaultSpec {
    value: Initial,
    in_parentheses: bool,
}

pub(super) struct ColumnSpec {
    pub name: String,
    ty: TypeSpec,
    collation: CollationChoice,
    /// What the last NULL or NOT NULL said.
    nullable: Option<bool>,
    default: Option<DefaultSpec>,
    /// The digits after the point of ON UPDATE CURRENT_TIMESTAMP.
    on_update: Option<u8>,
    comment: String,
    storage: Option<String>,
    format: Option<String>,
    auto_increment: bool,
    primary: bool,
    unique: bool,
}

impl ColumnSpec {
    /// Parses a definition, and adds the keys that it declares to `keys`.
    pub fn parse(cursor: &mut Cursor, keys: &mut Vec<KeySpec>) -> Result<Self> {
        let name = cursor.column_name()?;
        let serial = cursor.accept("SERIAL");
        let mut collation = CollationChoice::default();
        let ty = if serial { TypeSpec::SERIAL } else { TypeSpec::parse(cursor, &name, &mut collation)? };
        let mut spec = Self {
            name,
            ty,
            collation,
            nullable: serial.then_some(false),
            default: None,
            on_update: None,
            comment: String::new(),
            storage: None,
            format: None,
            auto_increment: serial,
            primary: false,
            unique: serial,
        };
        while spec.accept_attribute(cursor)? {}
        cursor.refuse("", &["CHECK", "CONSTRAINT", "REFERENCES", "INVISIBLE"])?;
        if cursor.sees("AS") || cursor.sees("GENERATED") {
            return Err(Error::unsupported("generated columns"));
        }
        keys.extend(spec.primary.then(|| KeySpec::on_column(KeyKind::Primary, &spec.name)));
        keys.extend(spec.unique.then(|| KeySpec::on_column(KeyKind::Unique, &spec.name)));
        Ok(spec)
    }

    fn accept_attribute(&mut self, cursor: &mut Cursor) -> Result<bool> {
        if cursor.accept("NOT NULL") {
            self.nullable = Some(false);
        } else if cursor.accept("NULL") {
            self.nullable = Some(true);
        } else if cursor.accept("DEFAULT") {
            self.default = Some(DefaultSpec::parse(cursor)?);
        } else if cursor.accept("ON UPDATE") {
            self.on_update = Some(accept_now(cursor)?.ok_or_else(|| cursor.syntax_error())?);
        } else if cursor.accept("COMMENT") {
            self.comment = cursor.string()?;
            if self.comment.chars().count() > MAX_COMMENT_CHARS {
                let message = format!("Comment for field '{}' is too long (max = {MAX_COMMENT_CHARS})", self.name);
                return Err(Error::new(Code::COLUMN_COMMENT_TOO_LONG, message));
            }
            check_ndb_settings(&self.comment)?;
        } else if cursor.accept("STORAGE") {
            self.storage = label(cursor, STORAGES)?;
        } else if cursor.accept("COLUMN_FORMAT") {
            self.format = label(cursor, &["FIXED", "DYNAMIC"])?;
        } else if cursor.accept("AUTO_INCREMENT") {
            self.auto_increment = true;
            self.nullable = Some(false);
        } else if cursor.accept_any(&["PRIMARY KEY", "KEY"]) {
            self.primary = true;
        } else if cursor.accept_any(&["UNIQUE KEY", "UNIQUE"]) {
            self.unique = true;
        } else if cursor.accept("COLLATE") {
            self.collation.parse_collation(cursor)?;
        } else {
            return Ok(cursor.accept("VISIBLE"));
        }
        Ok(true)
    }

    pub fn asks_for_null(&self) -> bool {
        let defaults_to_null = matches!(self.default, Some(DefaultSpec { value: Initial::Literal(Value::Null), .. }));
        self.nullable == Some(true) || (defaults_to_null && !self.auto_increment)
    }

    /// Finds the faults that show without the table's character set. MySQL reports those of all columns first.
    pub fn check_form(&self) -> Result<()> {
        let (name, ty) = (&self.name, self.ty.resolve(&self.name, Collation::Binary));
        let (nullable, known) = (self.nullable.unwrap_or(!self.primary), ty.as_ref().ok().copied());
        self.default.iter().try_for_each(|default| default.check_form(name, known, nullable, self.auto_increment))?;
        if self.on_update.is_some_and(|fraction| !takes_now(known, fraction)) {
            return Err(Error::new(Code::INVALID_ON_UPDATE, format!("Invalid ON UPDATE clause for '{name}' column")));
        }
        if !matches!(ty?, ColumnType::Int { .. }) && self.auto_increment {
            let message = format!("Incorrect column specifier for column '{name}'");
            return Err(Error::new(Code::WRONG_COLUMN_SPECIFIER, message));
        }
        Ok(())
    }

    /// The column, and why its default does not fit, if it does not. MySQL reports that last of all.
    pub fn resolve(&self, table_collation: Collation, settings: &DdlSettings) -> Result<(Column, Option<Error>)> {
        let mut column = Column {
            nullable: self.nullable.unwrap_or(!self.primary),
            auto_increment: self.auto_increment,
            on_update_now: self.on_update.is_some(),
            is_boolean: self.ty.is_boolean,
            comment: self.comment.clone(),
            storage: self.storage.clone(),
            format: self.format.clone(),
            names_collation: self.collation.is_given(),
            ..Column::new(&self.name, self.ty.resolve(&self.name, self.collation.resolve(table_collation)?)?)
        };
        match set_default(&mut column, self.default.as_ref(), settings) {
            Err(error) if matches!(column.ty, ColumnType::Enum { .. } | ColumnType::Set { .. }) => Err(error),
            outcome => Ok((column, outcome.err())),
        }
    }
}

impl DefaultSpec {
    pub fn parse(cursor: &mut Cursor) -> Result<Self> {
        let in_parentheses = cursor.accept("(");
        let value = accept_default(cursor)?;
        if in_parentheses && (value.is_none() || !cursor.accept(")")) {
            return Err(unsupported_default());
        }
        Ok(Self { value: value.ok_or_else(|| cursor.syntax_error())?, in_parentheses })
    }

    /// `ty` is `None` if the type is wrong itself.
    fn check_form(&self, name: &str, ty: Option<ColumnType>, nullable: bool, auto_increment: bool) -> Result<()> {
        match self.value {
            Initial::Literal(Value::Null) if nullable || auto_increment => Ok(()),
            Initial::Literal(Value::Null) => Err(invalid_default(name)),
            Initial::Now(fraction) if takes_now(ty, fraction) => Ok(()),
            Initial::Now(_) if self.in_parentheses => Err(unsupported_default()),
            Initial::Now(_) => Err(invalid_default(name)),
            _ if auto_increment => Err(invalid_default(name)),
            _ if ty.is_some_and(ColumnType::is_blob) && !self.in_parentheses => {
                let message = format!("BLOB, TEXT, GEOMETRY or JSON column '{name}' can't have a default value");
                Err(Error::new(Code::BLOB_WITH_DEFAULT, message))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn set_default(column: &mut Column, default: Option<&DefaultSpec>, settings: &DdlSettings) -> Result<()> {
    (column.default, column.default_now) = (None, false);
    let Some(default) = default else { return Ok(()) };
    default.check_form(&column.name, Some(column.ty), column.nullable, column.auto_increment)?;
    match &default.value {
        Initial::Literal(Value::Null) => {}
        Initial::Now(_) => column.default_now = true,
        Initial::Literal(value) => {
            let (field, environment) = (column.default.insert(Vec::new()), settings.environment());
            let stored = column.ty.store(value, &column.name, 1, environment.rules(true).strict(), field);
            stored.map_err(|_| invalid_default(&column.name))?;
        }
    }
    Ok(())
}

pub(super) fn invalid_default(name: &str) -> Error {
    Error::new(Code::INVALID_DEFAULT, format!("Invalid default value for '{name}'"))
}

fn takes_now(ty: Option<ColumnType>, fraction: u8) -> bool {
    ty.is_some_and(|ty| !matches!(ty, ColumnType::Time { .. }) && ty.fraction() == Some(fraction))
}

fn unsupported_default() -> Error {
    Error::unsupported("DEFAULT with an expression")
}

/// CURRENT_TIMESTAMP or a synonym, and its digits after the point.
fn accept_now(cursor: &mut Cursor) -> Result<Option<u8>> {
    if !cursor.accept_any(&["CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "LOCALTIME", "NOW"]) {
        return Ok(None);
    }
    if cursor.accept("( )") || !cursor.accept("(") {
        return Ok(Some(0));
    }
    let fraction = cursor.number()?;
    cursor.expect(")").map(|()| Some(fraction))
}

fn accept_default(cursor: &mut Cursor) -> Result<Option<Initial>> {
    let words = [
        ("NULL", Value::Null),
        ("TRUE", Value::Int(1)),
        ("FALSE", Value::Int(0)),
        ("JSON_ARRAY ( )", Value::text("[]")),
        ("JSON_OBJECT ( )", Value::text("{}")),
    ];
    if let Some((_, value)) = words.into_iter().find(|(word, _)| cursor.accept(word)) {
        return Ok(Some(Initial::Literal(value)));
    }
    if let Some(fraction) = accept_now(cursor)? {
        return Ok(Some(Initial::Now(fraction)));
    }
    cursor.accept_any(&["DATE", "TIME", "TIMESTAMP"]);
    Ok(cursor.accept_literal()?.map(Initial::Literal))
}

//! Column definitions. They are resolved last, because the table's collation comes after them in the text.

use super::cursor::Cursor;
use super::ddl_key::Key;
use super::ddl_type::{CollationChoice, TypeSpec};
use crate::error::{Code, Error, Result};
use crate::schema::{Alteration, Column};
use crate::value::{Collation, ColumnType, Environment, Value};

const MAX_COMMENT_CHARS: usize = 1024;

enum Initial {
    Literal(Value),
    /// With the digits after the point.
    Now(u8),
}

pub(super) struct ColumnSpec {
    name: String,
    ty: TypeSpec,
    collation: CollationChoice,
    /// What the last NULL or NOT NULL said.
    nullable: Option<bool>,
    default: Option<Initial>,
    default_in_parentheses: bool,
    /// The digits after the point of ON UPDATE CURRENT_TIMESTAMP.
    on_update: Option<u8>,
    comment: String,
    /// What the default is read by.
    environment: Environment,
    auto_increment: bool,
    primary: bool,
    unique: bool,
}

impl ColumnSpec {
    /// Parses a definition, and adds the keys that it declares to `keys`.
    pub fn parse(cursor: &mut Cursor, keys: &mut Vec<Key>) -> Result<Self> {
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
            default_in_parentheses: false,
            on_update: None,
            comment: String::new(),
            environment: Environment::default(),
            auto_increment: serial,
            primary: false,
            unique: serial,
        };
        while spec.accept_attribute(cursor)? {}
        cursor.refuse("", &["CHECK", "CONSTRAINT", "REFERENCES", "INVISIBLE", "COLUMN_FORMAT", "STORAGE"])?;
        if cursor.sees("AS") || cursor.sees("GENERATED") {
            return Err(Error::unsupported("generated columns"));
        }
        if spec.primary {
            keys.push(Key::Primary(vec![spec.name.clone()]));
        }
        if spec.unique {
            keys.push(Key::Secondary(Alteration::AddIndex {
                name: None,
                columns: vec![spec.name.clone()],
                unique: true,
            }));
        }
        Ok(spec)
    }

    fn accept_attribute(&mut self, cursor: &mut Cursor) -> Result<bool> {
        if cursor.accept("NOT NULL") {
            self.nullable = Some(false);
        } else if cursor.accept("NULL") {
            self.nullable = Some(true);
        } else if cursor.accept("DEFAULT") {
            self.default_in_parentheses = cursor.accept("(");
            self.default = accept_default(cursor)?;
            if self.default_in_parentheses && (self.default.is_none() || !cursor.accept(")")) {
                return Err(unsupported_default());
            }
            self.default.as_ref().ok_or_else(|| cursor.syntax_error())?;
        } else if cursor.accept("ON UPDATE") {
            self.on_update = Some(accept_now(cursor)?.ok_or_else(|| cursor.syntax_error())?);
        } else if cursor.accept("COMMENT") {
            self.comment = cursor.string()?;
            if self.comment.chars().count() > MAX_COMMENT_CHARS {
                let message = format!("Comment for field '{}' is too long (max = {MAX_COMMENT_CHARS})", self.name);
                return Err(Error::new(Code::COLUMN_COMMENT_TOO_LONG, message));
            }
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
        self.nullable == Some(true)
            || (matches!(self.default, Some(Initial::Literal(Value::Null))) && !self.auto_increment)
    }

    pub fn resolve(&self, table_collation: Collation) -> Result<Column> {
        let name = &self.name;
        let ty = self.ty.resolve(name, self.collation.resolve(table_collation)?)?;
        if self.auto_increment && !matches!(ty, ColumnType::Int { .. }) {
            let message = format!("Incorrect column specifier for column '{name}'");
            return Err(Error::new(Code::WRONG_COLUMN_SPECIFIER, message));
        }
        let takes_now = |fraction| !matches!(ty, ColumnType::Time { .. }) && ty.fraction() == Some(fraction);
        if self.on_update.is_some_and(|fraction| !takes_now(fraction)) {
            return Err(Error::new(Code::INVALID_ON_UPDATE, format!("Invalid ON UPDATE clause for '{name}' column")));
        }
        let mut column = Column {
            nullable: self.nullable.unwrap_or(!self.primary),
            auto_increment: self.auto_increment,
            on_update_now: self.on_update.is_some(),
            is_boolean: self.ty.is_boolean,
            comment: self.comment.clone(),
            ..Column::new(name, ty)
        };
        let invalid = || Error::new(Code::INVALID_DEFAULT, format!("Invalid default value for '{name}'"));
        match &self.default {
            None => {}
            Some(Initial::Literal(Value::Null)) if column.nullable || self.auto_increment => {}
            Some(Initial::Literal(Value::Null)) => return Err(invalid()),
            Some(_) if self.auto_increment => return Err(invalid()),
            Some(Initial::Now(fraction)) if takes_now(*fraction) => column.default_now = true,
            Some(Initial::Now(_)) if self.default_in_parentheses => return Err(unsupported_default()),
            Some(Initial::Now(_)) => return Err(invalid()),
            Some(_) if ty.is_blob() && !self.default_in_parentheses => {
                let message = format!("BLOB, TEXT, GEOMETRY or JSON column '{name}' can't have a default value");
                return Err(Error::new(Code::BLOB_WITH_DEFAULT, message));
            }
            Some(Initial::Literal(value)) => {
                let field = column.default.insert(Vec::new());
                ty.store(value, name, 1, self.environment.rules(true).strict(), field).map_err(|_| invalid())?;
            }
        }
        Ok(column)
    }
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

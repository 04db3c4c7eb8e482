//! Column definitions. They are resolved last, because the table's collation comes after them in the text.

use super::cursor::Cursor;
use super::ddl_key::{self, Key};
use super::ddl_type::{CollationChoice, TypeSpec};
use crate::error::{Code, Error, Result};
use crate::schema::{Alteration, Column};
use crate::value::{Collation, ColumnType, Value};

pub(super) struct ColumnSpec {
    name: String,
    ty: TypeSpec,
    collation: CollationChoice,
    /// What the last NULL or NOT NULL said.
    nullable: Option<bool>,
    default: Option<Value>,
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
            auto_increment: serial,
            primary: false,
            unique: serial,
        };
        while spec.accept_attribute(cursor)? {}
        cursor
            .refuse("", &["CHECK", "CONSTRAINT", "REFERENCES", "ON UPDATE", "INVISIBLE", "COLUMN_FORMAT", "STORAGE"])?;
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
            self.default = Some(default_value(cursor)?);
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
            return Ok(cursor.accept("VISIBLE") || ddl_key::accept_comment(cursor)?);
        }
        Ok(true)
    }

    pub fn asks_for_null(&self) -> bool {
        self.nullable == Some(true) || (matches!(self.default, Some(Value::Null)) && !self.auto_increment)
    }

    pub fn resolve(&self, table_collation: Collation) -> Result<Column> {
        let name = &self.name;
        let ty = self.ty.resolve(name, self.collation.resolve(table_collation)?)?;
        if self.auto_increment && !matches!(ty, ColumnType::Int { .. }) {
            let message = format!("Incorrect column specifier for column '{name}'");
            return Err(Error::new(Code::WRONG_COLUMN_SPECIFIER, message));
        }
        let nullable = self.nullable.unwrap_or(!self.primary);
        let mut column =
            Column { name: name.clone(), ty, nullable, default: None, auto_increment: self.auto_increment };
        let invalid = || Error::new(Code::INVALID_DEFAULT, format!("Invalid default value for '{name}'"));
        match &self.default {
            None => {}
            Some(Value::Null) if nullable || self.auto_increment => {}
            Some(Value::Null) => return Err(invalid()),
            Some(_) if self.auto_increment => return Err(invalid()),
            Some(_) if matches!(ty, ColumnType::Text { .. }) => {
                let message = format!("BLOB, TEXT, GEOMETRY or JSON column '{name}' can't have a default value");
                return Err(Error::new(Code::BLOB_WITH_DEFAULT, message));
            }
            Some(value) => ty.fit(value, name, 1, column.default.insert(Vec::new())).map_err(|_| invalid())?,
        }
        Ok(column)
    }
}

fn default_value(cursor: &mut Cursor) -> Result<Value> {
    for (word, value) in [("NULL", Value::Null), ("TRUE", Value::Int(1)), ("FALSE", Value::Int(0))] {
        if cursor.accept(word) {
            return Ok(value);
        }
    }
    if cursor.sees("(") {
        return Err(Error::unsupported("DEFAULT with an expression"));
    }
    cursor.accept_literal()?.ok_or_else(|| cursor.unsupported("DEFAULT"))
}

//! How ALTER TABLE turns a table's rows into those of its successor.
//!
//! A [`Reshape`] is stored in the redo log and holds all that the outcome depends on, so replay gives the same rows.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Column, DdlSettings, TableDef, TableSchema};
use crate::error::{Code, Error, Result};
use crate::stamp::Stamp;
use crate::value::{ColumnType, Datum, Environment, Settings, SqlMode};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reshape {
    /// For each column of the new table.
    pub sources: Vec<Source>,
    pub settings: DdlSettings,
    /// AUTO_INCREMENT goes on from the new definition's value or the highest row, not from the old counter.
    pub restarts_counter: bool,
    #[serde(default)]
    pub order: RowOrder,
    /// Dates with a zero month or day become the zero date, also in columns that stay as they are.
    #[serde(default)]
    pub zeroes_dates: bool,
}

/// The order in which a column that becomes AUTO_INCREMENT numbers the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowOrder {
    /// One of the old table's. Without it, the primary or the hidden key.
    pub index: Option<usize>,
    pub is_descending: bool,
}

impl RowOrder {
    /// That in which InnoDB keeps the rows, so that MySQL gives them the same numbers.
    pub fn of(def: &TableDef) -> Result<Self> {
        let index = def.promotable_indexes().next().filter(|_| def.primary_key.is_empty());
        let (columns, options) = match index {
            Some(index) => (&def.indexes[index].columns, &def.indexes[index].options),
            None => (&def.primary_key, &def.primary_options),
        };
        let is_descending = !options.descending.is_empty();
        if is_descending && options.descending.len() != columns.len() {
            return Err(Error::unsupported("numbering the rows of a table whose key mixes ASC and DESC"));
        }
        Ok(Self { index, is_descending })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A position in the old table.
    Column(usize),
    /// The same field for every row.
    Fill(Option<Vec<u8>>),
}

impl Source {
    /// What the rows that exist get in a column that is added.
    pub fn for_new(column: &Column, settings: &DdlSettings) -> Result<Self> {
        let (mut field, environment) = (Vec::new(), settings.environment());
        match &column.default {
            _ if column.default_now => {
                // A TIMESTAMP goes by UTC, so that an hour which the clocks repeat is no matter.
                if matches!(column.ty, ColumnType::Timestamp { .. }) {
                    environment.configure(Settings { clock: Some(settings.now_us), ..Settings::default() });
                }
                let rules = environment.rules(true);
                column.ty.store(&column.now(rules), &column.name, 1, rules, &mut field)?;
            }
            Some(default) => field.clone_from(default),
            _ if column.nullable => return Ok(Self::Fill(None)),
            _ => field = column.implicit_field(),
        }
        Ok(Self::Fill(Some(field)))
    }
}

impl Reshape {
    /// Leaves the rows as they are.
    pub fn none(def: &TableDef) -> Self {
        let sources = (0..def.columns.len()).map(Source::Column).collect();
        Self {
            sources,
            settings: DdlSettings::default(),
            restarts_counter: false,
            order: RowOrder::default(),
            zeroes_dates: false,
        }
    }

    /// Whether one that was read from a file fits these tables.
    pub fn is_well_formed(&self, from: &TableDef, to: &TableDef) -> bool {
        let fits = |(source, column): (&Source, &Column)| match source {
            Source::Column(old) => *old < from.columns.len(),
            Source::Fill(field) => field.as_ref().map_or(column.nullable, |field| column.can_hold(field)),
        };
        self.order.index.is_none_or(|index| index < from.indexes.len())
            && self.sources.len() == to.columns.len()
            && self.sources.iter().zip(&to.columns).all(fits)
    }

    fn origin<'a>(&self, column: usize, from: &'a TableDef) -> Option<&'a Column> {
        match self.sources[column] {
            Source::Column(old) => Some(&from.columns[old]),
            Source::Fill(_) => None,
        }
    }

    /// The column that becomes AUTO_INCREMENT. Its values then depend on the order of the rows.
    pub fn numbered_column(&self, from: &TableDef, to: &TableDef) -> Option<usize> {
        let column = to.columns.iter().position(|column| column.auto_increment)?;
        self.origin(column, from).is_none_or(|old| !old.auto_increment).then_some(column)
    }

    /// Whether some column's values are converted to another type.
    pub fn converts(&self, from: &TableDef, to: &TableDef) -> bool {
        let is_converted =
            |(at, new): (usize, &Column)| self.origin(at, from).is_some_and(|old| !keeps_fields(old, new));
        to.columns.iter().enumerate().any(is_converted)
    }

    /// Whether MySQL has to copy the rows, where it cannot work in place.
    pub fn rebuilds(&self, from: &TableDef, to: &TableDef) -> bool {
        let numbered = self.numbered_column(from, to).map(|column| &self.sources[column]);
        self.converts(from, to)
            || (to.primary_key.is_empty() && !from.primary_key.is_empty())
            || matches!(numbered, Some(Source::Column(_)))
    }

    /// Whether a column's fields pass unchanged.
    fn passes(&self, old: &Column, new: &Column) -> bool {
        keeps_fields(old, new)
            && !(self.zeroes_dates && matches!(new.ty, ColumnType::Date | ColumnType::DateTime { .. }))
    }

    /// Refuses the conversions in which ALTER TABLE on MySQL does not give what an INSERT of the value would.
    pub fn check_conversions(&self, from: &TableDef, to: &TableDef) -> Result<()> {
        use ColumnType::{Bit, Char, Decimal, Enum, Float, Int, Set, Text, Timestamp, Varchar, Year};
        for (at, new) in to.columns.iter().enumerate() {
            let Some(old) = self.origin(at, from) else { continue };
            let is_unlike = match (old.ty, new.ty) {
                (Bit { .. } | Year, Char { .. } | Varchar { .. } | Text { .. })
                | (Char { .. } | Varchar { .. } | Text { .. }, Bit { .. }) => true,
                (
                    Int { .. } | Decimal { .. } | Float { .. } | Bit { .. } | Year,
                    Enum { members, .. } | Set { members, .. },
                ) => members.names().iter().any(|name| str::from_utf8(name).is_ok_and(|it| it.parse::<f64>().is_ok())),
                _ => false,
            };
            if is_unlike {
                let (old, new) = (old.ty.data_type(), new.ty);
                return Err(Error::unsupported(format_args!("changing a column from {old} to {new}")));
            }
            let loses_nulls = old.nullable && !new.nullable && !self.settings.sql_mode.is_strict();
            if loses_nulls && matches!(new.ty, Timestamp { .. }) {
                return Err(Error::unsupported("changing a column to TIMESTAMP NOT NULL outside strict mode"));
            }
        }
        Ok(())
    }

    /// Whether every image of the old table is, byte for byte, the new one's too.
    pub fn keeps_images(&self, from: &TableDef, to: &TableDef) -> bool {
        let is_kept = |(at, (old, new)): (usize, (&Column, &Column))| {
            self.sources[at] == Source::Column(at) && old.ty == new.ty && (new.nullable || !old.nullable)
        };
        from.columns.len() == to.columns.len()
            && from.primary_key.is_empty() == to.primary_key.is_empty()
            && from.columns.iter().zip(&to.columns).enumerate().all(is_kept)
            && self.numbered_column(from, to).is_none()
    }

    /// Whether each row has the same values in the columns `old` before as in `new` after.
    pub fn keeps_key(&self, from: &TableDef, to: &TableDef, old: &[usize], new: &[usize]) -> bool {
        let is_kept = |(&old, &new): (&usize, &usize)| {
            let (before, after) = (&from.columns[old], &to.columns[new]);
            self.sources[new] == Source::Column(old)
                && self.passes(before, after)
                && before.nullable == after.nullable
                && self.numbered_column(from, to) != Some(new)
        };
        old.len() == new.len() && old.iter().zip(new).all(is_kept)
    }

    /// Whether the old table has a unique index that holds the same keys as this one of the new table.
    pub fn keeps_unique(&self, from: &TableDef, to: &TableDef, index: usize) -> bool {
        let new = &to.indexes[index];
        from.indexes.iter().any(|old| {
            old.unique && old.is_whole() && new.is_whole() && self.keeps_key(from, to, &old.columns, &new.columns)
        })
    }

    /// Whether the old table's rows and indexes can serve the new one as they are.
    pub fn keeps_store(&self, from: &TableDef, to: &TableDef) -> bool {
        let stored = |def: &TableDef| {
            let indexes = def.indexes.iter().map(|it| (it.columns.clone(), it.unique, it.options.prefixes.clone()));
            let nullable = def.columns.iter().map(|column| (column.nullable, column.auto_increment));
            (def.primary_key.clone(), indexes.collect::<Vec<_>>(), nullable.collect::<Vec<_>>())
        };
        !self.restarts_counter && self.keeps_images(from, to) && stored(from) == stored(to)
    }
}

/// A VARCHAR that only grows, and an ENUM that only gains members, need no conversion.
fn keeps_fields(old: &Column, new: &Column) -> bool {
    let is_extended = match (old.ty, new.ty) {
        (ColumnType::Varchar { chars: old, .. }, ColumnType::Varchar { chars: new, .. }) => old <= new,
        (ColumnType::Enum { members: before, .. }, ColumnType::Enum { members: after, .. })
        | (ColumnType::Set { members: before, .. }, ColumnType::Set { members: after, .. }) => {
            after.names().starts_with(before.names()) && old.ty.storage() == new.ty.storage()
        }
        _ => false,
    };
    old.ty == new.ty || (is_extended && old.ty.collation() == new.ty.collation())
}

/// Applies a [`Reshape`] to images.
pub struct Reshaper<'a> {
    reshape: &'a Reshape,
    from: &'a TableSchema,
    to: &'a TableSchema,
    keeps_images: bool,
    numbered_column: Option<usize>,
    /// The highest number that the numbered column has had so far.
    last_number: i128,
    /// Why no row can be taken over, if none can.
    refusal: Option<Error>,
    environment: Environment,
    rows: u64,
    field: Vec<u8>,
}

impl<'a> Reshaper<'a> {
    pub fn new(reshape: &'a Reshape, from: &'a TableSchema, to: &'a TableSchema) -> Self {
        let environment = reshape.settings.environment();
        // A new DATE NOT NULL gets the zero date, which the mode may forbid.
        let check_fill = |(source, column): (&Source, &Column)| match (source, column.ty) {
            (Source::Fill(Some(field)), ColumnType::Date | ColumnType::DateTime { .. }) => column.ty.store(
                &column.ty.value(Some(field)),
                &column.name,
                1,
                environment.rules(true),
                &mut Vec::new(),
            ),
            _ => Ok(()),
        };
        Self {
            keeps_images: reshape.keeps_images(&from.def, &to.def),
            numbered_column: reshape.numbered_column(&from.def, &to.def),
            last_number: i128::from(to.def.first_auto_increment) - 1,
            refusal: reshape.sources.iter().zip(&to.def.columns).try_for_each(check_fill).err(),
            rows: 0,
            field: Vec::new(),
            environment,
            reshape,
            from,
            to,
        }
    }

    /// Whether rows must come in the [`RowOrder`], and each only once.
    pub fn needs_order(&self) -> bool {
        self.numbered_column.is_some()
    }

    pub fn order(&self) -> RowOrder {
        self.reshape.order
    }

    /// Replaces `out` with the new table's image of a row.
    pub fn convert(&mut self, image: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        self.rows += 1;
        if self.keeps_images {
            out.extend_from_slice(image);
            return Ok(());
        }
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let (reshape, from, to) = (self.reshape, self.from, self.to);
        let fields: SmallVec<[_; 32]> = from.layout.fields(image).collect();
        let mut builder = to.layout.builder(out);
        for (position, (source, new)) in reshape.sources.iter().zip(&to.def.columns).enumerate() {
            let (old, field) = match source {
                Source::Column(old) => (&from.def.columns[*old], fields[*old]),
                Source::Fill(field) => (new, field.as_deref()),
            };
            if self.numbered_column == Some(position) {
                let is_added = matches!(source, Source::Fill(_));
                builder.push(Some(self.number(old, new, field.filter(|_| !is_added))?));
            } else if field.map_or(new.nullable, |_| reshape.passes(old, new)) {
                builder.push(field);
            } else {
                builder.push(Some(self.convert_field(old, new, field)?));
            }
        }
        if to.def.primary_key.is_empty() {
            append_hidden_key(from, image, out);
        }
        Ok(())
    }

    /// As an INSERT would, numbers NULL and zero.
    fn number(&mut self, old: &Column, new: &Column, field: Option<&[u8]>) -> Result<&[u8]> {
        let keeps_zero = self.reshape.settings.sql_mode.has(SqlMode::NO_AUTO_VALUE_ON_ZERO);
        let given = match field {
            Some(_) => new.ty.integer(self.convert_field(old, new, field)?),
            None => None,
        };
        let greatest = new.ty.integer_range().map_or(0, |(_, greatest)| greatest);
        let number = given.filter(|&number| number != 0 || keeps_zero).unwrap_or(greatest.min(self.last_number + 1));
        self.last_number = self.last_number.max(number);
        self.field.clear();
        new.ty.fit(&Datum::Int(number), &new.name, self.rows, &mut self.field)?;
        Ok(&self.field)
    }

    fn convert_field(&mut self, old: &Column, new: &Column, field: Option<&[u8]>) -> Result<&[u8]> {
        let (rules, row) = (self.environment.rules(true), self.rows);
        let truncated =
            || Error::new(Code::DATA_TRUNCATED, format!("Data truncated for column '{}' at row {row}", new.name));
        self.field.clear();
        if field.is_none() {
            let is_plain = !self.reshape.converts(&self.from.def, &self.to.def);
            rules.complain(if is_plain {
                Error::new(Code::INVALID_NULL, "Invalid use of NULL value")
            } else {
                truncated()
            })?;
            new.ty.append_zero(&mut self.field);
            return Ok(&self.field);
        }
        let stored = new.ty.store(&old.ty.read(field, rules), &new.name, row, rules, &mut self.field);
        let is_shortened = matches!(
            (old.ty, new.ty),
            (ColumnType::Varchar { .. }, ColumnType::Varchar { .. })
                | (ColumnType::Char { .. }, ColumnType::Char { .. })
        );
        match stored {
            Err(error) if error.code() == Code::DATA_TOO_LONG && is_shortened => Err(truncated()),
            stored => stored.map(|()| &self.field[..]),
        }
    }
}

/// A row that loses its primary key gets a hidden one that follows from it, so that it is the same on every replica.
/// The leading zero keeps it from being any server's stamp.
fn append_hidden_key(from: &TableSchema, image: &[u8], out: &mut Vec<u8>) {
    if from.layout.has_hidden_key() {
        return out.extend_from_slice(from.layout.split_hidden_key(image).1);
    }
    let (mut key, end) = (Vec::new(), out.len() + Stamp::BYTES);
    from.primary_key_of(image, &mut key);
    out.push(0);
    match from.primary_key.fixed_bytes() {
        Some(..Stamp::BYTES) => out.extend(key),
        _ => out.extend(xxhash_rust::xxh3::xxh3_128(&key).to_be_bytes()),
    }
    out.resize(end, 0);
}

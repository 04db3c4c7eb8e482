//! A table as a Table_map event describes it, and how its columns match those of a table here.

use super::column_type::{COLUMN_COLLATIONS, ENUM_MEMBERS, SET_MEMBERS, SIGNEDNESS};
use super::event::malformed;
use super::table_map::{self, COLUMN_NAMES, PRIMARY_KEY};
use crate::error::{Code, Error, Result};
use crate::mysql::Reader;
use crate::schema::{TableDef, TableName};
use crate::value::{ColumnType, Storage};

const DEFAULT_COLLATION: u8 = 2;
const PRIMARY_KEY_WITH_PREFIXES: u8 = 9;

pub(super) const JSON: u8 = 245;
pub(super) const ENUM: u8 = 247;
pub(super) const SET: u8 = 248;
pub(super) const STRING: u8 = 254;

pub struct TableMap<'a> {
    pub id: u64,
    database: &'a [u8],
    table: &'a [u8],
    types: &'a [u8],
    metadata: &'a [u8],
    nullable: &'a [u8],
    /// By tag. Each is empty if the source left it out.
    optional: [&'a [u8]; 10],
}

/// What is `None` was left out, or does not apply to the type.
pub(super) struct MappedColumn<'a> {
    /// The type's number and its metadata.
    pub ty: (u8, &'a [u8]),
    pub storage: Storage,
    pub nullable: bool,
    pub name: Option<&'a [u8]>,
    pub unsigned: Option<bool>,
    pub collation: Option<u64>,
    pub members: Option<Vec<&'a [u8]>>,
}

/// One of the source's columns.
#[derive(Clone, Copy)]
pub struct Matched {
    pub storage: Storage,
    /// Its position here. Without one it is dropped.
    pub position: Option<usize>,
    pub is_json: bool,
}

/// Takes a type's metadata, and says how its fields lie in an image.
fn storage_of<'a>(number: u8, metadata: &mut Reader<'a>) -> Result<(&'a [u8], Storage)> {
    let length = match number {
        4 | 5 | 17..=19 | 245 | 252 | 255 => 1,
        15 | 16 | 246 | STRING => 2,
        _ => 0,
    };
    let (metadata, fixed) = (metadata.take(length)?, |bytes| Storage::Fixed { bytes });
    let text = |max_bytes: u32| Storage::Prefixed { length_bytes: 1 + u8::from(max_bytes > 255), max_bytes };
    let storage = match (number, metadata) {
        (1 | 13, _) => fixed(1),
        (2, _) => fixed(2),
        (9 | 10, _) => fixed(3),
        (3 | 4, _) => fixed(4),
        (5 | 8, _) => fixed(8),
        (17, &[digits @ 0..=6]) => fixed(4 + digits.div_ceil(2)),
        (18, &[digits @ 0..=6]) => fixed(5 + digits.div_ceil(2)),
        (19, &[digits @ 0..=6]) => fixed(3 + digits.div_ceil(2)),
        (16, &[bits, bytes @ 0..=8]) => fixed(bytes + u8::from(bits > 0)),
        (246, &[precision @ 1..=65, scale]) if scale <= precision => {
            ColumnType::Decimal { precision, scale, unsigned: false }.storage()
        }
        (15, &[low, high]) => text(u16::from_le_bytes([low, high]).into()),
        (STRING, &[ENUM | SET, bytes @ 1..=8]) => fixed(bytes),
        // Bits 8 and 9 of the length are folded into the byte that repeats the type.
        (STRING, &[folded, low]) => text(u32::from(!folded & 0x30) << 4 | u32::from(low)),
        (245 | 252 | 255, &[length_bytes @ 1..=4]) => {
            Storage::Prefixed { length_bytes, max_bytes: u32::MAX >> (32 - 8 * length_bytes) }
        }
        _ => return Err(Error::unsupported(format_args!("replicated columns of type {number}"))),
    };
    Ok((metadata, storage))
}

fn members<'a>(list: &mut Reader<'a>) -> Option<Vec<&'a [u8]>> {
    (0..list.varint().ok()?).map(|_| list.counted().ok()).collect()
}

pub(super) fn numbers(bytes: &[u8]) -> Vec<u64> {
    let mut list = Reader(bytes);
    std::iter::from_fn(|| list.varint().ok()).collect()
}

pub fn is_set(bitmap: &[u8], at: usize) -> bool {
    bitmap.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 != 0)
}

impl MappedColumn<'_> {
    /// Whether this column of the source's means the same in `own`.
    fn fits(&self, own: &Self) -> bool {
        self.ty == own.ty
            && self.unsigned.zip(own.unsigned).is_none_or(|(theirs, ours)| theirs == ours)
            && self.collation.zip(own.collation).is_none_or(|(theirs, ours)| theirs == ours)
            && self.members.as_ref().zip(own.members.as_ref()).is_none_or(|(theirs, ours)| ours.starts_with(theirs))
    }
}

pub fn schemas_differ(table: &TableName, how: impl std::fmt::Display) -> Error {
    let remedy = "Make them agree, with sql_log_bin = 0, then START REPLICA";
    Error::new(Code::REPLICA_CONVERSION, format!("Table '{table}' differs from the source's: {how}. {remedy}"))
}

impl<'a> TableMap<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self> {
        let read = |mut body: Reader<'a>| {
            let (id, _flags) = (body.uint(6)?, body.u16()?);
            let (database, _, table, _) = (body.short()?, body.u8()?, body.short()?, body.u8()?);
            let (types, metadata) = (body.counted()?, body.counted()?);
            let (nullable, mut optional) = (body.take(types.len().div_ceil(8))?, [&[][..]; 10]);
            while !body.is_empty() {
                let (tag, bytes) = (body.u8()?, body.counted()?);
                optional.get_mut(usize::from(tag)).into_iter().for_each(|field| *field = bytes);
            }
            Ok(Self { id, database, table, types, metadata, nullable, optional })
        };
        read(Reader(body)).map_err(|_: Error| malformed("a table map ends too soon"))
    }

    /// The body of the event that describes a table of this server's.
    pub fn describe(def: &TableDef) -> Vec<u8> {
        let mut body = Vec::new();
        table_map::encode(0, def, &mut body);
        body
    }

    pub fn name(&self) -> TableName {
        TableName::new(String::from_utf8_lossy(self.database), String::from_utf8_lossy(self.table))
    }

    pub fn is_apply_status(&self) -> bool {
        self.database == b"mysql" && self.table == b"ndb_apply_status"
    }

    pub(super) fn field(&self, tag: u8) -> &'a [u8] {
        self.optional[usize::from(tag)]
    }

    pub(super) fn columns(&self) -> Result<Vec<MappedColumn<'a>>> {
        let [mut names, mut collations, mut sets, mut enums] =
            [COLUMN_NAMES, COLUMN_COLLATIONS, SET_MEMBERS, ENUM_MEMBERS].map(|tag| Reader(self.field(tag)));
        let mut signs =
            self.field(SIGNEDNESS).iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1 != 0));
        // The usual collation, then the exceptions: each a position among the text columns, and a collation.
        let (usual, mut metadata, mut texts) = (numbers(self.field(DEFAULT_COLLATION)), Reader(self.metadata), 0);
        let mut exceptions = usual.get(1..).unwrap_or_default().chunks_exact(2).peekable();
        let mut columns = Vec::new();
        for (at, &number) in self.types.iter().enumerate() {
            let (metadata, storage) = storage_of(number, &mut metadata)?;
            let (ty, nullable, name) = ((number, metadata), is_set(self.nullable, at), names.counted().ok());
            let mut column =
                MappedColumn { ty, storage, nullable, name, unsigned: None, collation: None, members: None };
            match ty {
                (1..=5 | 8 | 9 | 13 | 246, _) => column.unsigned = signs.next(),
                (STRING, [ENUM, _]) => column.members = members(&mut enums),
                (STRING, [SET, _]) => column.members = members(&mut sets),
                (15 | 252 | STRING, _) => {
                    let exception = exceptions.next_if(|pair| pair[0] == texts).map(|pair| pair[1]);
                    column.collation = collations.varint().ok().or(exception).or(usual.first().copied());
                    texts += 1;
                }
                _ => {}
            }
            columns.push(column);
        }
        Ok(columns)
    }

    /// How the fields of each column lie in an image.
    pub fn storages(&self) -> Result<Vec<Storage>> {
        Ok(self.columns()?.iter().map(|column| column.storage).collect())
    }

    pub fn names_primary_key(&self) -> bool {
        !self.field(PRIMARY_KEY).is_empty() || !self.field(PRIMARY_KEY_WITH_PREFIXES).is_empty()
    }

    /// Whether a column may be NULL there and not in the same position of `def`.
    pub fn allows_more_nulls(&self, def: &TableDef) -> bool {
        def.columns.iter().enumerate().any(|(at, column)| !column.nullable && is_set(self.nullable, at))
    }

    /// Matches the source's columns to those of `def`: by name if it gives names, else by position.
    /// `defaulted` has a bit for each that has a default there, if the source says.
    pub fn match_columns(&self, def: &TableDef, defaulted: Option<&[u8]>) -> Result<Vec<Matched>> {
        let differs = |how: String| Err(schemas_differ(&def.name, how));
        let own_map = Self::describe(def);
        let (theirs, ours) = (self.columns()?, TableMap::decode(&own_map)?.columns()?);
        let (mut matched, mut is_taken) = (Vec::new(), vec![false; ours.len()]);
        for (at, column) in theirs.iter().enumerate() {
            let name = column.name.map(String::from_utf8_lossy);
            let position = match &name {
                Some(name) if def.columns.get(at).is_none_or(|own| own.name != *name) => def.column(name),
                _ => (at < ours.len()).then_some(at),
            };
            match position {
                Some(own) if !column.fits(&ours[own]) || std::mem::replace(&mut is_taken[own], true) => {
                    return differs(format!("column '{}' has another type or collation", def.columns[own].name));
                }
                None if !column.nullable && defaulted.is_some_and(|defaulted| !is_set(defaulted, at)) => {
                    let name = name.unwrap_or_default();
                    return differs(format!("column '{name}' is missing here, and has no default there"));
                }
                _ => matched.push(Matched { storage: column.storage, position, is_json: column.ty.0 == JSON }),
            }
        }
        for (own, column) in def.columns.iter().enumerate().filter(|(own, _)| !is_taken[*own]) {
            if def.primary_key.contains(&own) || (!column.nullable && column.default.is_none() && !column.default_now) {
                return differs(format!("column '{}' is missing there, and has no default here", column.name));
            }
        }

        let prefixed = numbers(self.field(PRIMARY_KEY_WITH_PREFIXES)).into_iter().step_by(2);
        let key = numbers(self.field(PRIMARY_KEY)).into_iter().chain(prefixed);
        let key: Vec<_> = key.map(|at| matched.get(at as usize).and_then(|column| column.position)).collect();
        let is_key = |columns: &[usize]| key.iter().copied().eq(columns.iter().copied().map(Some));
        let is_promoted =
            def.primary_key.is_empty() && def.promotable_indexes().any(|index| is_key(&def.indexes[index].columns));
        // Only Epochline is known to name the key whenever there is one, and never a unique key in its place.
        if !is_key(&def.primary_key) && (defaulted.is_some() || !(key.is_empty() || is_promoted)) {
            let own_key: Vec<_> = def.primary_key.iter().map(|&column| def.columns[column].name.as_str()).collect();
            return differs(format!("its primary key has other columns than ({})", own_key.join(", ")));
        }
        Ok(matched)
    }
}

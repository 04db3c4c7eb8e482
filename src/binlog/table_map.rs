//! Table_map events, with full metadata: signedness, collations, column names and the primary key.

use bytes::BufMut;

use super::event::malformed;
use crate::error::{Code, Error, Result};
use crate::mysql::{Put, Reader};
use crate::schema::{Column, TableDef, TableName};
use crate::value::{ColumnType, Storage};

const SIGNEDNESS: u8 = 1;
const COLUMN_COLLATIONS: u8 = 3;
const COLUMN_NAMES: u8 = 4;
const PRIMARY_KEY: u8 = 8;

/// A column's type number and the metadata that goes with it.
fn type_and_metadata(ty: ColumnType) -> (u8, Vec<u8>) {
    const STRING: u8 = 254;
    let max_bytes = match ty.storage() {
        Storage::Fixed { bytes } => bytes.into(),
        Storage::Prefixed { max_bytes, .. } => max_bytes,
    };
    match ty {
        ColumnType::Int { bytes: 1, .. } => (1, Vec::new()),
        ColumnType::Int { bytes: 2, .. } => (2, Vec::new()),
        ColumnType::Int { bytes: 3, .. } => (9, Vec::new()),
        ColumnType::Int { bytes: 4, .. } => (3, Vec::new()),
        ColumnType::Int { .. } => (8, Vec::new()),
        // Bits 8 and 9 of the length are folded into the byte that repeats the type.
        ColumnType::Char { .. } => (STRING, vec![STRING ^ ((max_bytes >> 4) as u8 & 0x30), max_bytes as u8]),
        ColumnType::Varchar { .. } => (15, (max_bytes as u16).to_le_bytes().into()),
        ColumnType::Text { length_bytes, .. } => (252, vec![length_bytes]),
    }
}

fn is_unsigned(column: &Column) -> Option<bool> {
    match column.ty {
        ColumnType::Int { unsigned, .. } => Some(unsigned),
        _ => None,
    }
}

/// Packs bits into bytes; `place` says where in its byte each of eight goes.
fn bitmap(bits: impl Iterator<Item = bool>, place: fn(usize) -> usize) -> Vec<u8> {
    let pack = |bits: &[bool]| bits.iter().enumerate().map(|(at, &bit)| u8::from(bit) << place(at)).sum();
    bits.collect::<Vec<_>>().chunks(8).map(pack).collect()
}

pub(super) fn encode(id: u64, def: &TableDef, out: &mut Vec<u8>) {
    out.put_uint_le(id, 6);
    out.put_u16_le(1);
    for name in [&def.name.database, &def.name.table] {
        out.push(name.len() as u8);
        out.put_terminated(name.as_bytes());
    }
    let (types, metadata): (Vec<u8>, Vec<_>) = def.columns.iter().map(|column| type_and_metadata(column.ty)).unzip();
    out.put_counted(&types);
    out.put_counted(&metadata.concat());
    out.extend(bitmap(def.columns.iter().map(|column| column.nullable), |at| at));

    let (mut collations, mut names, mut key) = (Vec::new(), Vec::new(), Vec::new());
    for column in &def.columns {
        column.ty.collation().inspect(|collation| collations.put_varint(collation.id().into()));
        names.put_counted(column.name.as_bytes());
    }
    def.primary_key.iter().for_each(|&column| key.put_varint(column as u64));
    let signedness = bitmap(def.columns.iter().filter_map(is_unsigned), |at| 7 - at);
    let fields = [(SIGNEDNESS, signedness), (COLUMN_COLLATIONS, collations), (COLUMN_NAMES, names), (PRIMARY_KEY, key)];
    for (tag, bytes) in fields.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        out.push(tag);
        out.put_counted(&bytes);
    }
}

#[derive(Default)]
pub struct TableMap<'a> {
    pub id: u64,
    database: &'a [u8],
    table: &'a [u8],
    types: &'a [u8],
    metadata: &'a [u8],
    /// Each of these is empty if the source left it out.
    signedness: &'a [u8],
    collations: &'a [u8],
    names: &'a [u8],
    primary_key: &'a [u8],
}

impl<'a> TableMap<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self> {
        let read = |mut body: Reader<'a>| {
            let (id, _flags) = (body.uint(6)?, body.u16()?);
            let (database, _, table, _) = (body.short()?, body.u8()?, body.short()?, body.u8()?);
            let mut map =
                Self { id, database, table, types: body.counted()?, metadata: body.counted()?, ..Self::default() };
            body.take(map.types.len().div_ceil(8))?;
            while !body.is_empty() {
                match (body.u8()?, body.counted()?) {
                    (SIGNEDNESS, bytes) => map.signedness = bytes,
                    (COLUMN_COLLATIONS, bytes) => map.collations = bytes,
                    (COLUMN_NAMES, bytes) => map.names = bytes,
                    (PRIMARY_KEY, bytes) => map.primary_key = bytes,
                    _ => {}
                }
            }
            Ok(map)
        };
        read(Reader(body)).map_err(|_: Error| malformed("a table map ends too soon"))
    }

    pub fn name(&self) -> TableName {
        TableName::new(String::from_utf8_lossy(self.database), String::from_utf8_lossy(self.table))
    }

    /// Checks that the source's rows mean the same in a table of this definition.
    pub fn check(&self, def: &TableDef) -> Result<()> {
        let differs = |what: String| {
            Err(Error::new(Code::REPLICA_CONVERSION, format!("Table '{}' differs from the source's: {what}", def.name)))
        };
        if self.types.len() != def.columns.len() {
            return differs(format!("it has {} columns here and {} there", def.columns.len(), self.types.len()));
        }
        let (mut metadata, mut collations, mut names) =
            (Reader(self.metadata), Reader(self.collations), Reader(self.names));
        let mut signedness = self.signedness.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1 != 0));
        for (at, (column, &source_type)) in def.columns.iter().zip(self.types).enumerate() {
            if let Ok(name) = names.counted().map(String::from_utf8_lossy)
                && name != column.name
                && def.column(&name) != Some(at)
            {
                return differs(format!("column {} is '{}' here and '{name}' there", at + 1, column.name));
            }
            let (own_type, own_metadata) = type_and_metadata(column.ty);
            let same_type = own_type == source_type
                && metadata.take(own_metadata.len()).is_ok_and(|source| source == own_metadata)
                && is_unsigned(column).is_none_or(|own| signedness.next().is_none_or(|source| source == own))
                && column
                    .ty
                    .collation()
                    .is_none_or(|own| collations.varint().ok().is_none_or(|id| id == u64::from(own.id())));
            if !same_type {
                return differs(format!("column '{}' has another type or collation", column.name));
            }
        }
        let mut key = Reader(self.primary_key);
        let key = std::iter::from_fn(|| key.varint().ok());
        if !self.primary_key.is_empty() && !key.eq(def.primary_key.iter().map(|&column| column as u64)) {
            return differs("its primary key has other columns".into());
        }
        Ok(())
    }
}

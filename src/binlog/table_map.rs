//! Table_map events, with full metadata: signedness, collations, column names and the primary key.

use bytes::BufMut;

use super::column_type::{SourceTypes, optional_metadata, type_and_metadata};
use super::event::malformed;
use crate::error::{Code, Error, Result};
use crate::mysql::{Put, Reader};
use crate::schema::{Column, TableDef, TableName};

const COLUMN_NAMES: u8 = 4;
const PRIMARY_KEY: u8 = 8;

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
    let nullable = |eight: &[Column]| eight.iter().rev().fold(0, |bits, column| bits << 1 | u8::from(column.nullable));
    out.extend(def.columns.chunks(8).map(nullable));

    let (mut names, mut key) = (Vec::new(), Vec::new());
    def.columns.iter().for_each(|column| names.put_counted(column.name.as_bytes()));
    def.primary_key.iter().for_each(|&column| key.put_varint(column as u64));
    let typed = optional_metadata(def.columns.iter().map(|column| column.ty));
    let fields = typed.into_iter().chain([(COLUMN_NAMES, names), (PRIMARY_KEY, key)]);
    for (tag, bytes) in fields.filter(|(_, bytes)| !bytes.is_empty()) {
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
    details: SourceTypes<'a>,
    /// Each of these is empty if the source left it out.
    names: &'a [u8],
    primary_key: &'a [u8],
}

impl<'a> TableMap<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self> {
        let read = |mut body: Reader<'a>| {
            let (id, _flags) = (body.uint(6)?, body.u16()?);
            let (database, _, table, _) = (body.short()?, body.u8()?, body.short()?, body.u8()?);
            let mut map = Self {
                id,
                database,
                table,
                types: body.counted()?,
                details: SourceTypes::new(body.counted()?),
                ..Self::default()
            };
            body.take(map.types.len().div_ceil(8))?;
            while !body.is_empty() {
                match (body.u8()?, body.counted()?) {
                    (COLUMN_NAMES, bytes) => map.names = bytes,
                    (PRIMARY_KEY, bytes) => map.primary_key = bytes,
                    (tag, bytes) => map.details.add_field(tag, bytes),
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
        let (mut source_types, mut names) = (self.details, Reader(self.names));
        for (at, (column, &source_type)) in def.columns.iter().zip(self.types).enumerate() {
            if let Ok(name) = names.counted().map(String::from_utf8_lossy)
                && name != column.name
                && def.column(&name) != Some(at)
            {
                return differs(format!("column {} is '{}' here and '{name}' there", at + 1, column.name));
            }
            if !source_types.next_matches(source_type, column.ty) {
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

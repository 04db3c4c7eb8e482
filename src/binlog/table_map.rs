//! Table_map events, with full metadata: signedness, collations, column names and the primary key.

use bytes::BufMut;

use super::column_type::{optional_metadata, type_and_metadata};
use crate::mysql::Put;
use crate::schema::TableDef;

pub(super) const COLUMN_NAMES: u8 = 4;
pub(super) const PRIMARY_KEY: u8 = 8;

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
    super::rows::put_bitmap(&def.columns.iter().map(|column| column.nullable).collect::<Vec<_>>(), out);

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

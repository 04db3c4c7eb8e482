//! Digests of rows that are the same on all servers: they leave out hidden keys, and how values are encoded.

use xxhash_rust::xxh3::xxh3_128;

use crate::mysql::Put;
use crate::schema::TableSchema;
use crate::value::{Collation, ColumnType, Json};

/// Documents that compare as equal still differ if one has 1 where the other has 1.0.
fn json_identity(json: &Json) -> Vec<u8> {
    let (mut identity, mut pending) = (json.key(), vec![json]);
    while let Some(value) = pending.pop() {
        identity.push(value.type_name().ends_with("INTEGER").into());
        pending.extend(value.children());
    }
    identity
}

/// That of the columns which `present` selects.
pub fn row_digest(table: &TableSchema, image: &[u8], present: impl Iterator<Item = bool>) -> u128 {
    let mut bytes = Vec::with_capacity(2 * image.len());
    let fields = table.layout.fields(image).zip(&table.def.columns).zip(present);
    for ((field, column), _) in fields.filter(|(_, is_present)| *is_present) {
        bytes.push(field.is_some().into());
        let field = field.unwrap_or_default();
        match column.ty {
            ColumnType::Json => bytes.put_counted(&Json::decode(field).map_or(Vec::new(), |json| json_identity(&json))),
            ColumnType::Char { collation, .. } => {
                let pad = if collation == Collation::Binary { 0 } else { b' ' };
                bytes.put_counted(&field[..field.iter().rposition(|&byte| byte != pad).map_or(0, |last| last + 1)]);
            }
            _ => bytes.put_counted(field),
        }
    }
    xxh3_128(&bytes)
}

/// A digest of whole rows, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowsDigest(pub u128);

impl RowsDigest {
    pub fn add(&mut self, table: &TableSchema, image: &[u8]) {
        self.0 = self.0.wrapping_add(row_digest(table, image, std::iter::repeat(true)));
    }
}

//! What a Table_map event says of its columns' types.
//!
//! Beside each column's type number and metadata, it has optional fields that each list one property of all the
//! columns that have it: signedness, collations, and the members of ENUMs and SETs.

use crate::mysql::{Put, type_code};
use crate::value::ColumnType;

pub(super) const SIGNEDNESS: u8 = 1;
pub(super) const COLUMN_COLLATIONS: u8 = 3;
pub(super) const SET_MEMBERS: u8 = 5;
pub(super) const ENUM_MEMBERS: u8 = 6;
const MEMBER_COLLATIONS: u8 = 11;

const TIMESTAMP2: u8 = 17;
const DATETIME2: u8 = 18;
const TIME2: u8 = 19;

/// A column's type number and the metadata that goes with it.
pub(super) fn type_and_metadata(ty: ColumnType) -> (u8, Vec<u8>) {
    use type_code::STRING;
    let max_bytes = ty.max_bytes();
    let metadata = match ty {
        ColumnType::Int { .. } | ColumnType::Date | ColumnType::Year => Vec::new(),
        // Bits 8 and 9 of the length are folded into the byte that repeats the type.
        ColumnType::Char { .. } => vec![STRING ^ ((max_bytes >> 4) as u8 & 0x30), max_bytes as u8],
        ColumnType::Varchar { .. } => return (type_code::VARCHAR, (max_bytes as u16).to_le_bytes().into()),
        ColumnType::Text { length_bytes, .. } => vec![length_bytes],
        ColumnType::Json => vec![4],
        ColumnType::Enum { .. } => vec![type_code::ENUM, max_bytes as u8],
        ColumnType::Set { .. } => vec![type_code::SET, max_bytes as u8],
        ColumnType::Bit { bits } => vec![bits % 8, bits / 8],
        ColumnType::Decimal { precision, scale, .. } => vec![precision, scale],
        ColumnType::Float { bytes, .. } => vec![bytes],
        ColumnType::Time { fraction } => return (TIME2, vec![fraction]),
        ColumnType::DateTime { fraction } => return (DATETIME2, vec![fraction]),
        ColumnType::Timestamp { fraction } => return (TIMESTAMP2, vec![fraction]),
    };
    (type_code::of(ty), metadata)
}

/// The tag of the field that lists a type's members, and its entry there.
fn members(ty: ColumnType) -> Option<(u8, Vec<u8>)> {
    let (tag, names) = match ty {
        ColumnType::Set { members, .. } => (SET_MEMBERS, members.names()),
        ColumnType::Enum { members, .. } => (ENUM_MEMBERS, members.names()),
        _ => return None,
    };
    let mut entry = Vec::new();
    entry.put_varint(names.len() as u64);
    names.iter().for_each(|name| entry.put_counted(name));
    Some((tag, entry))
}

fn has_members(ty: ColumnType) -> bool {
    matches!(ty, ColumnType::Set { .. } | ColumnType::Enum { .. })
}

/// The tags and contents of the optional fields, some of which may be empty.
pub(super) fn optional_metadata(types: impl Iterator<Item = ColumnType> + Clone) -> [(u8, Vec<u8>); 5] {
    let signs: Vec<_> = types.clone().filter_map(ColumnType::is_unsigned).collect();
    let pack = |bits: &[bool]| bits.iter().enumerate().map(|(at, &bit)| u8::from(bit) << (7 - at)).sum();
    let collations = |of_members: bool| {
        let (mut ids, chosen) = (Vec::new(), types.clone().filter(|&ty| has_members(ty) == of_members));
        chosen.filter_map(ColumnType::collation).for_each(|collation| ids.put_varint(collation.id().into()));
        ids
    };
    let listed = |tag| (tag, types.clone().filter_map(members).filter(|it| it.0 == tag).flat_map(|it| it.1).collect());
    [
        (SIGNEDNESS, signs.chunks(8).map(pack).collect()),
        (COLUMN_COLLATIONS, collations(false)),
        (MEMBER_COLLATIONS, collations(true)),
        listed(SET_MEMBERS),
        listed(ENUM_MEMBERS),
    ]
}

//! What a Table_map event says of its columns' types.
//!
//! Beside each column's type number and metadata, it has optional fields that each list one property of all the
//! columns that have it: signedness, collations, and the members of ENUMs and SETs.

use crate::mysql::{Put, Reader, type_code};
use crate::value::ColumnType;

const SIGNEDNESS: u8 = 1;
/// The most common collation, then the position and the collation of each column with another.
const DEFAULT_COLLATION: u8 = 2;
const COLUMN_COLLATIONS: u8 = 3;
const SET_MEMBERS: u8 = 5;
const ENUM_MEMBERS: u8 = 6;
const MEMBER_DEFAULT_COLLATION: u8 = 10;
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

/// The types of a source's table. What the source left out is empty, and matches anything.
#[derive(Clone, Copy, Default)]
pub(super) struct SourceTypes<'a> {
    metadata: &'a [u8],
    /// By tag.
    fields: [&'a [u8]; 12],
    /// How many numbers, strings, and ENUMs or SETs were matched so far.
    counts: [usize; 3],
}

impl<'a> SourceTypes<'a> {
    pub fn new(metadata: &'a [u8]) -> Self {
        Self { metadata, ..Self::default() }
    }

    pub fn add_field(&mut self, tag: u8, bytes: &'a [u8]) {
        self.fields.get_mut(usize::from(tag)).into_iter().for_each(|field| *field = bytes);
    }

    /// Whether the fields of the source's next column, whose type number is `code`, mean the same in type `own`.
    pub fn next_matches(&mut self, code: u8, own: ColumnType) -> bool {
        let (own_code, own_metadata) = type_and_metadata(own);
        own_code == code
            && self.metadata.split_off(..own_metadata.len()) == Some(&own_metadata)
            && own.is_unsigned().is_none_or(|own| self.next_unsigned().is_none_or(|source| source == own))
            && own
                .collation()
                .is_none_or(|it| self.next_collation(has_members(own)).is_none_or(|id| id == u64::from(it.id())))
            && members(own).is_none_or(|(tag, entry)| {
                let listed = &mut self.fields[usize::from(tag)];
                listed.is_empty() || listed.split_off(..entry.len()) == Some(&entry)
            })
    }

    fn next_position(&mut self, kind: usize) -> usize {
        self.counts[kind] += 1;
        self.counts[kind] - 1
    }

    fn next_unsigned(&mut self) -> Option<bool> {
        let at = self.next_position(0);
        self.fields[usize::from(SIGNEDNESS)].get(at / 8).map(|byte| byte << (at % 8) & 0x80 != 0)
    }

    fn next_collation(&mut self, of_members: bool) -> Option<u64> {
        let at = self.next_position(1 + usize::from(of_members));
        let tags = if of_members {
            [MEMBER_COLLATIONS, MEMBER_DEFAULT_COLLATION]
        } else {
            [COLUMN_COLLATIONS, DEFAULT_COLLATION]
        };
        let [mut each, mut exceptions] = tags.map(|tag| Reader(self.fields[usize::from(tag)]));
        let Ok(default) = exceptions.varint() else {
            let id = each.varint().ok();
            self.fields[usize::from(tags[0])] = each.0;
            return id;
        };
        let mut pairs = std::iter::from_fn(|| exceptions.varint().ok().zip(exceptions.varint().ok()));
        Some(pairs.find(|&(position, _)| position == at as u64).map_or(default, |(_, id)| id))
    }
}

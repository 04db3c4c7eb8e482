//! Row images and keys.

use std::cmp::Ordering;

use epochline::schema::{KeyLayout, RowLayout};
use epochline::value::{Collation, ColumnType, Datum, Members, Rules};
use proptest::prelude::*;

use crate::tables::{Row, image, table_and_rows};

/// MySQL's order for the characters that `tables` draws from, worked out without keys or weights.
fn compare_text(collation: Collation, texts: [&[u8]; 2]) -> Ordering {
    let ignores_case = collation.name().ends_with("_ci");
    let pads = collation != Collation::Binary && !collation.name().contains("0900");
    let fold = |char: char| match char {
        _ if !ignores_case => char,
        'é' | 'É' => 'E',
        _ => char.to_ascii_uppercase(),
    };
    let [left, right] = texts.map(|text| {
        let mut chars: Vec<char> = match collation.max_char_bytes() {
            1 => text.iter().map(|&byte| fold(byte.into())).collect(),
            _ => str::from_utf8(text).unwrap().chars().map(fold).collect(),
        };
        if pads {
            chars.resize(texts[0].len().max(texts[1].len()), ' ');
        }
        chars
    });
    left.cmp(&right)
}

fn compare_fields(ty: ColumnType, left: Option<&[u8]>, right: Option<&[u8]>) -> Ordering {
    match (ty.value(left), ty.value(right)) {
        (Datum::Int(left), Datum::Int(right)) => left.cmp(&right),
        (Datum::Text(left, collation), Datum::Text(right, _)) => compare_text(collation, [&left, &right]),
        _ => left.is_some().cmp(&right.is_some()),
    }
}

proptest! {
    #![proptest_config(crate::cases(256))]

    #[test]
    fn an_image_gives_back_its_fields_and_knows_where_it_ends((def, rows) in table_and_rows(18, 1), after: [u8; 3]) {
        let layout = RowLayout::new(&def.columns);
        let image = image(&layout, &rows[0]);
        prop_assert_eq!(&layout.fields(&image).map(|field| field.map(Vec::from)).collect::<Row>(), &rows[0]);
        prop_assert_eq!(layout.measure(&[&image[..], &after].concat()), Some(image.len()));
        prop_assert!((0..image.len()).all(|end| layout.measure(&image[..end]).is_none()));
    }

    #[test]
    fn a_field_is_stored_again_as_it_was_read((def, rows) in table_and_rows(18, 1)) {
        for (column, field) in def.columns.iter().zip(&rows[0]).filter(|(_, field)| field.is_some()) {
            let mut again = Vec::new();
            column.ty.fit(&column.ty.value(field.as_deref()), "c", 1, &mut again).unwrap();
            prop_assert_eq!(Some(&again), field.as_ref());
        }
    }

    #[test]
    fn keys_sort_as_their_values_and_none_begins_another((def, rows) in table_and_rows(3, 16)) {
        // Last column first, so that nullable parts lead too.
        let columns: Vec<usize> = (0..def.columns.len()).rev().collect();
        let (layout, key_layout) = (RowLayout::new(&def.columns), KeyLayout::new(&def, &columns));
        let key = |row| {
            let mut key = Vec::new();
            key_layout.append(&layout, &image(&layout, row), &mut key);
            key
        };
        let keyed: Vec<_> = rows.iter().map(|row| (row, key(row))).collect();
        for (left, left_key) in &keyed {
            for (right, right_key) in &keyed {
                let part = |&at: &usize| compare_fields(def.columns[at].ty, left[at].as_deref(), right[at].as_deref());
                let expected = columns.iter().map(part).fold(Ordering::Equal, Ordering::then);
                prop_assert_eq!(left_key.cmp(right_key), expected, "{:?} and {:?}", left, right);
                prop_assert_eq!(left_key.starts_with(right_key), expected.is_eq());
            }
        }
    }
}

fn fixed_type() -> impl Strategy<Value = ColumnType> {
    let members = || Members::new(["a", "b", "c"]);
    prop_oneof![
        (1..=65u8, 0..=30u8).prop_map(|(precision, scale)| ColumnType::Decimal {
            precision,
            scale: scale.min(precision),
            unsigned: false
        }),
        (1..=2u8).prop_map(|words| ColumnType::Float { bytes: 4 * words, digits: None, unsigned: false }),
        (1..=64u8).prop_map(|bits| ColumnType::Bit { bits }),
        (0..=6u8).prop_map(|fraction| ColumnType::Time { fraction }),
        (0..=6u8).prop_map(|fraction| ColumnType::DateTime { fraction }),
        (0..=6u8).prop_map(|fraction| ColumnType::Timestamp { fraction }),
        Just(ColumnType::Date),
        Just(ColumnType::Year),
        Just(ColumnType::Enum { members: members(), collation: Collation::Utf8mb4AiCi }),
        Just(ColumnType::Set { members: members(), collation: Collation::Utf8mb4AiCi }),
    ]
}

proptest! {
    #![proptest_config(crate::cases(2048))]

    /// A source's rows are checked only for their length.
    #[test]
    fn any_field_can_be_read_and_once_stored_again_has_a_key_in_order(ty in fixed_type(), noise: [[u8; 32]; 2]) {
        let [left, right] = noise.map(|bytes| {
            let (value, mut field) = (ty.value(Some(&bytes[..ty.max_bytes() as usize])), Vec::new());
            ty.store(&value, "c", 1, Rules::LENIENT, &mut field).unwrap();
            assert_eq!(field.len(), ty.max_bytes() as usize, "{value}");
            let (mut index_key, mut sort_key) = (Vec::new(), Vec::new());
            ty.append_key(&field, &mut index_key);
            ty.value(Some(&field)).append_sort_key(&mut sort_key);
            (index_key, sort_key)
        });
        prop_assert_eq!(left.0.cmp(&right.0), left.1.cmp(&right.1));
    }
}

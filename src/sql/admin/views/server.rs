//! The views of what the server offers: engines, character sets and collations.

use super::{Rows, View, Visible};
use crate::schema::EngineName;
use crate::sql::admin::report::{number, text};
use crate::value::{Charset, Collation};

pub(super) const VIEWS: &[View] = &[
    View { name: "ENGINES", columns: "ENGINE SUPPORT COMMENT TRANSACTIONS XA SAVEPOINTS", rows: engines },
    View {
        name: "CHARACTER_SETS",
        columns: "CHARACTER_SET_NAME DEFAULT_COLLATE_NAME DESCRIPTION MAXLEN:uint",
        rows: character_sets,
    },
    View {
        name: "COLLATIONS",
        columns: "COLLATION_NAME CHARACTER_SET_NAME #ID IS_DEFAULT IS_COMPILED SORTLEN:uint PAD_ATTRIBUTE:word",
        rows: collations,
    },
    View {
        name: "COLLATION_CHARACTER_SET_APPLICABILITY",
        columns: "COLLATION_NAME CHARACTER_SET_NAME",
        rows: |visible| collations(visible).into_iter().map(|row| row[..2].into()).collect(),
    },
];

fn engines(_: &Visible) -> Rows {
    let row = |engine: EngineName| {
        let support = if engine == EngineName::default() { "DEFAULT" } else { "YES" };
        [engine.name(), support, "A name for Epochline's in-memory engine", "YES", "NO", "YES"].map(text).into()
    };
    [EngineName::InnoDb, EngineName::Ndb].map(row).into()
}

fn character_sets(_: &Visible) -> Rows {
    let row = |charset: Charset| {
        let description = match charset {
            Charset::Binary => "Binary pseudo charset",
            Charset::Ascii => "US ASCII",
            Charset::Latin1 => "cp1252 West European",
            Charset::Utf8mb3 | Charset::Utf8mb4 => "UTF-8 Unicode",
        };
        let collation = charset.literal_collation().name();
        vec![text(charset.name()), text(collation), text(description), number(charset.max_char_bytes())]
    };
    let mut charsets = Charset::ALL;
    charsets.sort_by_key(|charset| charset.name());
    charsets.map(row).into()
}

fn collations(_: &Visible) -> Rows {
    let row = |collation: Collation| {
        let (name, charset) = (collation.name(), collation.charset());
        let is_default = if charset.literal_collation() == collation { "Yes" } else { "" };
        let sort_bytes: u8 = match name.split_once('_') {
            Some((_, "0900_ai_ci")) => 0,
            Some((_, "unicode_ci")) => 8,
            _ => 1,
        };
        let padding = if collation.pads() { "PAD SPACE" } else { "NO PAD" };
        let id = number(collation.id());
        vec![text(name), text(charset.name()), id, text(is_default), text("Yes"), number(sort_bytes), text(padding)]
    };
    let mut collations = Collation::all();
    collations.sort_by_key(|collation| collation.name());
    collations.map(row).into()
}

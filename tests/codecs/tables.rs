//! Arbitrary tables, and rows that fit them.

use std::sync::Arc;

use epochline::schema::{Column, DatabaseDef, Ddl, RowLayout, TableDef, TableName};
use epochline::store::Table;
use epochline::txn::{DdlText, Engine};
use epochline::value::{Charset, Collation, ColumnType, Datum, Storage};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// A field for each column, `None` for NULL.
pub type Row = Vec<Option<Vec<u8>>>;

fn column_type() -> impl Strategy<Value = ColumnType> {
    let collation = || select(Collation::all().to_vec());
    // Lengths take a second byte from 256 bytes on.
    let chars = || select(&[1, 3, 63, 64, 255][..]);
    prop_oneof![
        2 => (select(&[1, 2, 3, 4, 8][..]), any::<bool>()).prop_map(|(bytes, unsigned)| ColumnType::Int { bytes, unsigned }),
        1 => (chars(), collation()).prop_map(|(chars, collation)| ColumnType::Char { chars, collation }),
        1 => (chars(), collation()).prop_map(|(chars, collation)| ColumnType::Varchar { chars, collation }),
        1 => (1..=4u8, collation()).prop_map(|(length_bytes, collation)| ColumnType::Text { length_bytes, collation }),
    ]
}

/// The first column is the primary key.
pub fn table(most_columns: usize) -> impl Strategy<Value = TableDef> {
    let column = |(at, (ty, nullable))| Column { nullable: nullable && at > 0, ..Column::new(format!("c{at}"), ty) };
    vec((column_type(), any::<bool>()), 1..=most_columns).prop_map(move |columns| TableDef {
        name: TableName::new("d", "t"),
        collation: Collation::Utf8mb4AiCi,
        columns: columns.into_iter().enumerate().map(column).collect(),
        primary_key: vec![0],
        indexes: Vec::new(),
        first_auto_increment: 1,
        primary_options: Default::default(),
        labels: Default::default(),
    })
}

/// From few characters, so that fields are often equal, or one begins the other.
fn field(ty: ColumnType) -> BoxedStrategy<Vec<u8>> {
    let (collation, most) = match (ty, ty.storage()) {
        (_, Storage::Fixed { bytes }) => {
            return vec(select(&[0, 1, 0x7f, 0x80, 0xff][..]), usize::from(bytes)).boxed();
        }
        (ColumnType::Char { chars, collation } | ColumnType::Varchar { chars, collation }, _) => (collation, chars),
        (_, Storage::Prefixed { max_bytes, .. }) => (ty.collation().unwrap(), (max_bytes / 2).min(300)),
    };
    let alphabet = match collation.charset() {
        Charset::Binary => "\0\u{1} aÿ",
        Charset::Ascii => "\t  0aAez",
        _ => "\t  0aAeéÉz",
    };
    let fit = move |(text, copies): (Vec<char>, usize)| {
        let text = text.repeat(copies).into_iter().take(most as usize);
        let value = match collation {
            Collation::Binary => Datum::Text(text.map(|char| char as u8).collect(), collation),
            _ => Datum::text(text.collect::<String>()),
        };
        let mut field = Vec::new();
        ty.fit(&value, "c", 1, &mut field).unwrap();
        field
    };
    (vec(select(alphabet.chars().collect::<Vec<_>>()), 0..4), select(&[1, 1, 1, 1, 100][..])).prop_map(fit).boxed()
}

pub fn row(def: &TableDef) -> impl Strategy<Value = Row> + use<> {
    let nullable_field = |column: &Column| match column.nullable {
        true => proptest::option::weighted(0.7, field(column.ty)).boxed(),
        false => field(column.ty).prop_map(Some).boxed(),
    };
    def.columns.iter().map(nullable_field).collect::<Vec<_>>()
}

pub fn table_and_rows(most_columns: usize, most_rows: usize) -> impl Strategy<Value = (TableDef, Vec<Row>)> {
    table(most_columns).prop_flat_map(move |def| (Just(def.clone()), vec(row(&def), 1..=most_rows)))
}

pub fn image(layout: &RowLayout, row: &Row) -> Vec<u8> {
    let mut image = Vec::new();
    let mut builder = layout.builder(&mut image);
    row.iter().for_each(|field| builder.push(field.as_deref()));
    image
}

pub async fn create(def: &TableDef) -> (Arc<Engine>, Arc<Table>) {
    let engine = Engine::temporary(2);
    let database = DatabaseDef { name: def.name.database.clone(), collation: def.collation };
    for ddl in [
        Ddl::CreateDatabase { def: database, if_not_exists: false },
        Ddl::CreateTable { def: def.clone(), if_not_exists: false },
    ] {
        let text = DdlText::new(String::new(), None);
        engine.begin_applying().commit_schema_change(&ddl, text, Default::default(), Vec::new()).await.unwrap();
    }
    let table = engine.catalog().table(&def.name).unwrap().clone();
    (engine, table)
}

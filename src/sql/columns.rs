//! The definitions of a result's columns.

use super::input::Input;
use super::query::Item;
use super::scalar::{Context, Scalar};
use super::shape::Shape;
use crate::mysql::ColumnInfo;
use crate::value::{Charset, Collation, Datum};

pub struct Describer<'a> {
    pub items: &'a [Item],
    pub inputs: &'a [Input],
    pub context: &'a Context<'a>,
    pub results_charset: Option<Charset>,
}

impl Describer<'_> {
    pub fn columns(&self) -> Vec<ColumnInfo> {
        self.items.iter().map(|item| self.column(item)).collect()
    }

    fn column(&self, Item { name, scalar, table, declared }: &Item) -> ColumnInfo {
        let (shape, flags) = declared.unwrap_or_else(|| (self.shape(scalar), 0));
        let (database, table) =
            table.as_ref().map(|label| (label.database.clone(), label.name.clone())).unwrap_or_default();
        let info = shape.column_info(self.results_charset);
        ColumnInfo { name: name.clone(), database, table, flags: info.flags | flags, ..info }
    }

    fn shape(&self, scalar: &Scalar) -> Shape {
        let Scalar::Input(number) = *scalar else { return scalar.shape(self.context) };
        let shape = match (&self.inputs[number], &self.context.inputs[number]) {
            (Input::ConnectionId | Input::LastInsertId, _) => Shape::UNSIGNED,
            (Input::NamedLock(..) | Input::Sleep(_) | Input::SourcePosWait(_), _) => Shape::SIGNED,
            (Input::Database, _) => Shape::text(64, Collation::Utf8mb4AiCi),
            (_, Datum::Null) => Shape::text(16_383, Collation::Binary),
            (_, value) => Shape::of(value),
        };
        shape.or_null()
    }
}

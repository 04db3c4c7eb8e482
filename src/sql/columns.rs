//! The definitions of a result's columns.

use super::input::Input;
use super::scalar::{Context, Scalar};
use super::select_plan::SelectPlan;
use super::shape::Shape;
use crate::mysql::{ColumnInfo, column_flag};
use crate::schema::TableDef;
use crate::value::{Charset, Collation, Datum};

pub struct Describer<'a> {
    pub plan: &'a SelectPlan,
    pub def: Option<&'a TableDef>,
    pub inputs: &'a [Input],
    pub context: &'a Context<'a>,
    pub results_charset: Option<Charset>,
}

impl Describer<'_> {
    pub fn columns(&self) -> Vec<ColumnInfo> {
        self.plan.items.iter().map(|(name, scalar)| self.column(name, scalar)).collect()
    }

    fn column(&self, name: &str, scalar: &Scalar) -> ColumnInfo {
        let named = |shape: Shape| ColumnInfo { name: name.into(), ..shape.column_info(self.results_charset) };
        let (&Scalar::Column(column, _), Some(def)) = (scalar, self.def) else { return named(self.shape(scalar)) };
        let info = named(Shape::of_column(&def.columns[column]));
        ColumnInfo {
            database: def.name.database.clone(),
            table: self.plan.table_label.clone().unwrap_or_default(),
            flags: info.flags | key_flags(def, column),
            ..info
        }
    }

    fn shape(&self, scalar: &Scalar) -> Shape {
        let Scalar::Input(number) = *scalar else { return scalar.shape(self.context) };
        let shape = match (&self.inputs[number], &self.context.inputs[number]) {
            (Input::ConnectionId | Input::LastInsertId, _) => Shape::UNSIGNED,
            (Input::Sleep(_) | Input::SourcePosWait(_), _) => Shape::SIGNED,
            (Input::Database, _) => Shape::text(64, Collation::Utf8mb4AiCi),
            (_, Datum::Null) => Shape::text(16_383, Collation::Binary),
            (_, value) => Shape::of(value),
        };
        shape.or_null()
    }
}

fn flag(set: bool, flag: u16) -> u16 {
    if set { flag } else { 0 }
}

fn key_flags(def: &TableDef, position: usize) -> u16 {
    let column = &def.columns[position];
    let is_primary = def.primary_key.contains(&position);
    let led = || def.indexes.iter().filter(|index| index.columns.first() == Some(&position));
    let is_indexed = is_primary || def.indexes.iter().any(|index| index.columns.contains(&position));
    flag(is_primary, column_flag::PRIMARY_KEY)
        | flag(led().any(|index| index.unique && index.columns.len() == 1), column_flag::UNIQUE_KEY)
        | flag(led().any(|index| !index.unique || index.columns.len() > 1), column_flag::MULTIPLE_KEY)
        | flag(is_indexed, column_flag::PART_KEY)
        | flag(column.auto_increment, column_flag::AUTO_INCREMENT)
        | flag(!column.has_default(), column_flag::NO_DEFAULT_VALUE)
        | flag(column.on_update_now, column_flag::ON_UPDATE_NOW)
}

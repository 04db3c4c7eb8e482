//! EXPLAIN: a row for each table that a plan reads, in MySQL's tabular form.

use super::block::Block;
use super::frame::Origin;
use super::join_plan::{Fill, Join, Level};
use crate::mysql::{ColumnInfo, ResultSink};
use crate::sql::bind::Gathered;
use crate::sql::path::{Condition, Path};
use crate::sql::plan::Action;
use crate::sql::scalar::Scalar;
use crate::sql::shape::{Shape, send};
use crate::sql::write::RowSource;
use crate::value::{Charset, Collation, Value};

const COLUMNS: [&str; 12] = [
    "id",
    "select_type",
    "table",
    "partitions",
    "type",
    "possible_keys",
    "key",
    "key_len",
    "ref",
    "rows",
    "filtered",
    "Extra",
];

#[derive(Default)]
pub struct Explanation(Vec<[Value; COLUMNS.len()]>);

struct Explainer<'a> {
    gathered: &'a Gathered,
    rows: Explanation,
    last_id: i128,
}

fn text_unless_empty(text: String) -> Value {
    if text.is_empty() { Value::Null } else { Value::text(text) }
}

impl Explanation {
    pub fn new(action: &Action, gathered: &Gathered) -> Self {
        let mut explainer = Explainer { gathered, rows: Self::default(), last_id: 0 };
        let is_nested = |block: &Block| {
            block
                .join
                .levels
                .iter()
                .any(|level| matches!(&level.holding, Some(it) if matches!(it.fill, Fill::Queries(..))))
        };
        let outermost = |block| if gathered.subqueries.is_empty() && !is_nested(block) { "SIMPLE" } else { "PRIMARY" };
        match action {
            Action::Select(select) => explainer.block(&select.block, outermost(&select.block)),
            Action::Change(change) => {
                explainer.block(&change.block, if change.update.is_some() { "UPDATE" } else { "DELETE" })
            }
            Action::Insert(insert) => {
                let row = explainer.row(1, "INSERT");
                (row[2], row[4]) = (Value::text(&gathered.tables[0].def().name.table), Value::text("ALL"));
                match &insert.source {
                    RowSource::Query(block, _) => explainer.block(block, outermost(block)),
                    _ => explainer.last_id = 1,
                }
            }
            _ => {}
        }
        for computed in &gathered.subqueries {
            if let Origin::Subquery(subquery) = &computed.origin {
                explainer.block(
                    &subquery.block,
                    if subquery.block.outer.is_empty() { "SUBQUERY" } else { "DEPENDENT SUBQUERY" },
                );
            }
        }
        explainer.rows
    }

    pub fn columns(results_charset: Option<Charset>) -> [ColumnInfo; COLUMNS.len()] {
        COLUMNS.map(|name| {
            let shape = match name {
                "id" | "rows" => Shape::UNSIGNED,
                "filtered" => Shape::DOUBLE,
                _ => Shape::text(255, Collation::Utf8mb4AiCi),
            };
            ColumnInfo { name: name.into(), ..shape.or_null().column_info(results_charset) }
        })
    }

    pub fn send(&self, results_charset: Option<Charset>, sink: &mut impl ResultSink) {
        sink.columns(&Self::columns(results_charset));
        for value in self.0.iter().flatten() {
            send(value, results_charset, sink);
        }
    }
}

impl<'a> Explainer<'a> {
    fn row(&mut self, id: i128, kind: &str) -> &mut [Value; COLUMNS.len()] {
        let row = self.rows.0.push_mut(Default::default());
        (row[0], row[1]) = (Value::Int(id), Value::text(kind));
        row
    }

    fn block(&mut self, block: &Block, kind: &str) {
        self.last_id += 1;
        let (id, mut derived) = (self.last_id, Vec::new());
        if block.join.levels.is_empty() {
            self.row(id, kind)[11] = Value::text("No tables used");
        }
        let gathers = block.distinct || block.grouping.as_ref().is_some_and(|grouping| !grouping.keys.is_empty());
        let sorts = !block.order.is_empty() && (block.grouping.is_some() || !block.join.is_ordered());
        let notes = [(gathers, "Using temporary"), (sorts, "Using filesort")];
        self.join(&block.join, (id, kind), &notes, &mut derived);
        for blocks in derived {
            for (position, block) in blocks.iter().enumerate() {
                self.block(block, if position == 0 { "DERIVED" } else { "UNION" });
            }
        }
    }

    /// `notes` go with the first table.
    fn join<'b>(
        &mut self,
        join: &'b Join,
        (id, kind): (i128, &str),
        mut notes: &[(bool, &str)],
        derived: &mut Vec<&'b [Block]>,
    ) {
        for level in &join.levels {
            let Level { label, direct, holding, matching, afterwards, rows, .. } = level;
            let notes = std::mem::take(&mut notes);
            match holding.as_ref().map(|holding| &holding.fill) {
                Some(Fill::Join(nest)) if direct.is_none() => {
                    self.join(nest, (id, kind), notes, derived);
                    continue;
                }
                Some(Fill::Queries(blocks, _)) => derived.push(blocks),
                _ => {}
            }
            let path = direct.as_ref().and_then(|direct| Some((direct.table, direct.path.as_ref()?)));
            let key = path.map(|(table, path)| {
                path.index.map_or("PRIMARY", |index| &self.gathered.tables[table].def().indexes[index].name)
            });
            let path = path.map(|(_, path)| path);
            let served = path.map_or(0, |path| path.prefix.len());
            let is_keyed = path.is_some_and(|path| !path.prefix.iter().all(Scalar::is_constant));
            let own = [
                (matching.plain.len() + matching.nested.len() > served || !afterwards.is_empty(), "Using where"),
                (path.is_some_and(|path| path.reverse), "Backward index scan"),
                (
                    !is_keyed && holding.as_ref().is_some_and(|holding| !holding.keys.is_empty()),
                    "Using join buffer (hash join)",
                ),
            ];
            let extra =
                Vec::from_iter(own.iter().chain(notes).filter(|(holds, _)| *holds).map(|(_, note)| *note)).join("; ");
            let references = path
                .iter()
                .flat_map(|path| &path.prefix)
                .map(|value| self.reference(value))
                .collect::<Vec<_>>()
                .join(",");
            let [_, _, table, _, access, possible_keys, chosen, key_length, reference, count, filtered, notes] =
                self.row(id, kind);
            (*table, *access) = (Value::text(label), Value::text(path.map_or("ALL", access_type)));
            (*possible_keys, *chosen) = (key.map_or(Value::Null, Value::text), key.map_or(Value::Null, Value::text));
            *key_length = path.map_or(Value::Null, |path| Value::text(key_bytes(path).to_string()));
            (*reference, *notes) = (text_unless_empty(references), text_unless_empty(extra));
            (*count, *filtered) = (Value::Int(rows.ceil() as i128), Value::Double(100.0));
        }
    }

    fn reference(&self, value: &Scalar) -> String {
        let &Scalar::Column(field, _) = value else { return if value.is_constant() { "const" } else { "func" }.into() };
        let mut columns = self
            .gathered
            .tables
            .iter()
            .map(|table| table.def())
            .flat_map(|def| def.columns.iter().map(move |column| (def, column)));
        columns.nth(field).map_or(String::new(), |(def, column)| format!("{}.{}", def.name, column.name))
    }
}

fn access_type(path: &Path) -> &'static str {
    match (&path.prefix[..], &path.next) {
        (prefix, _) if path.finds_one_row() && prefix.iter().all(Scalar::is_constant) => "const",
        _ if path.finds_one_row() => "eq_ref",
        ([], None) => "index",
        (_, None | Some(Condition::IsNull)) => "ref",
        _ => "range",
    }
}

/// The size of the parts that are used, as MySQL counts it.
fn key_bytes(path: &Path) -> u32 {
    use crate::value::ColumnType::{Text, Varchar};
    let used = path.prefix.len() + usize::from(path.next.is_some());
    let parts = &path.parts[..if used == 0 { path.parts.len() } else { used }];
    parts
        .iter()
        .map(|part| {
            part.ty.max_bytes().min(3072)
                + u32::from(part.nullable)
                + 2 * u32::from(matches!(part.ty, Varchar { .. } | Text { .. }))
        })
        .sum()
}

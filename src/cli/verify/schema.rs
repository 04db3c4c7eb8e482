//! Differences between definitions, and which objects the filters keep apart anyway.

use super::ties::Tie;
use crate::compare::wire::{Contents, TableFacts};
use crate::error::Result;
use crate::schema::{DatabaseDef, Filters, TableDef, TableName};
use crate::sql::admin::{create_database_sql, create_table_sql};

pub const SIDES: [&str; 2] = ["first", "second"];

pub struct Flows {
    ties: [Tie; 2],
    logged: [Filters; 2],
    applied: [Filters; 2],
}

impl Flows {
    pub fn new([first, second]: &[Contents; 2], ties: [Tie; 2]) -> Result<Self> {
        let logged = |it: &Contents| it.standing.log_filters.filters();
        let applied =
            |it: &Contents| it.standing.source.as_ref().map_or(Ok(Filters::default()), |it| it.filters.filters());
        Ok(Self { ties, logged: [logged(first)?, logged(second)?], applied: [applied(first)?, applied(second)?] })
    }

    fn obstacle(&self, logs: impl Fn(usize) -> bool, applies: impl Fn(&Filters) -> bool) -> Option<String> {
        (0..2).find_map(|side| match self.ties[side] {
            tie if tie.brings_changes() && !logs(1 - side) => Some(format!("the {} does not log it", SIDES[1 - side])),
            Tie::None => None,
            _ => (!applies(&self.applied[side])).then(|| format!("the {} filters it out", SIDES[side])),
        })
    }

    /// Why a table's copies need not match, if so.
    pub fn skips_table(&self, name: &TableName, facts: [Option<&TableFacts>; 2]) -> Option<String> {
        let logs =
            |side: usize| facts[side].map_or(self.logged[side].admits_database(&name.database), |it| it.is_logged);
        self.obstacle(logs, |filters| filters.admits_table(name))
    }

    pub fn skips_database(&self, name: &str) -> bool {
        let logs = |side: usize| self.logged[side].admits_database(name);
        self.obstacle(logs, |filters| filters.admits_database_statement(name)).is_some()
    }
}

fn only_on(side: usize) -> Vec<String> {
    vec![format!("only the {} has it", SIDES[side])]
}

/// The lines that only one side has.
fn different_lines(lines: [Vec<String>; 2]) -> Vec<String> {
    let own = |side: usize| {
        let lines = &lines;
        let own = lines[side].iter().filter(move |line| !lines[1 - side].contains(line));
        own.map(move |line| format!("only the {} has: {line}", SIDES[side]))
    };
    own(0).chain(own(1)).collect()
}

pub fn database_differences(defs: [Option<&DatabaseDef>; 2]) -> Vec<String> {
    match defs {
        [Some(first), Some(second)] => different_lines([first, second].map(|def| vec![create_database_sql(def)])),
        [first, _] => only_on(first.is_none().into()),
    }
}

pub fn table_differences(defs: [Option<&TableDef>; 2]) -> Vec<String> {
    let [Some(first), Some(second)] = defs else { return only_on(defs[0].is_none().into()) };
    let lines = |def: &TableDef| {
        let mut def = TableDef { first_auto_increment: 1, ..def.clone() };
        def.columns.iter_mut().for_each(|column| column.names_collation = false);
        let sql = create_table_sql(&def);
        sql.lines().map(|line| line.trim_start_matches([' ', ')']).trim_end_matches(',').to_owned()).collect()
    };
    let mut differences = different_lines([first, second].map(lines));
    if !have_same_rows(first, second) {
        if differences.is_empty() {
            differences.push("its columns are in another order".into());
        }
        differences.push("so its rows were not compared".into());
    }
    differences
}

/// Whether equal rows have equal images and keys.
pub fn have_same_rows(first: &TableDef, second: &TableDef) -> bool {
    let mut columns = first.columns.iter().zip(&second.columns);
    first.primary_key == second.primary_key
        && first.columns.len() == second.columns.len()
        && columns.all(|(one, other)| one.name == other.name && one.ty == other.ty && one.nullable == other.nullable)
}

/// The columns and prefixes of each unique key, in no order of definition.
pub fn unique_keys(def: &TableDef) -> Vec<impl Ord> {
    let unique = def.indexes.iter().filter(|index| index.unique);
    let mut keys: Vec<_> = unique.map(|index| (index.columns.clone(), index.options.prefixes.clone())).collect();
    keys.sort();
    keys
}

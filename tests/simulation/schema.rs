//! The script of schema changes. Each step leaves a schema that no other does, so a look at a server tells
//! how many steps it has taken, and shows a step that is half done.

use std::collections::BTreeSet;
use std::sync::LazyLock;

pub const DATABASE: &str = "bank";
/// A row for each transaction, under its number.
pub const JOURNAL: &str = "journal";
pub const ACCOUNTS: &str = "accounts";
pub const ITEMS: &str = "items";
pub const BADGES: &str = "badges";
/// The steps that make the tables above.
pub const SETUP_STEPS: usize = 5;

/// Such as "table items" and "index by3".
pub type Facts = BTreeSet<String>;

pub struct Step {
    pub sql: String,
    facts_after: Facts,
}

pub static STEPS: LazyLock<Vec<Step>> = LazyLock::new(|| {
    let (mut steps, mut facts) = (Vec::new(), Facts::new());
    // A step brings a fact about, or ends it.
    let mut step = |sql: String, fact: String| {
        if !facts.remove(&fact) {
            facts.insert(fact);
        }
        steps.push(Step { sql, facts_after: facts.clone() });
    };
    step(format!("CREATE DATABASE {DATABASE}"), "database".into());
    let create = |table: &str, more: &str| format!("CREATE TABLE {DATABASE}.{table} (id BIGINT PRIMARY KEY{more})");
    step(create(JOURNAL, ""), format!("table {JOURNAL}"));
    for (table, key) in [(ACCOUNTS, ""), (ITEMS, ""), (BADGES, ", UNIQUE KEY (value)")] {
        step(create(table, &format!(", value BIGINT NOT NULL, padding BLOB NOT NULL{key}")), format!("table {table}"));
    }
    step(create("extra0", ""), "table extra0".into());
    for round in 1..8 {
        let (new, old) = (format!("extra{round}"), format!("extra{}", round - 1));
        step(create(&new, ""), format!("table {new}"));
        step(format!("INSERT INTO {DATABASE}.{new} VALUES (1)"), format!("row in {new}"));
        step(format!("CREATE INDEX by{round} ON {DATABASE}.{ITEMS} (value)"), format!("index by{round}"));
        step(format!("TRUNCATE {DATABASE}.{new}"), format!("row in {new}"));
        step(format!("DROP TABLE {DATABASE}.{old}"), format!("table {old}"));
        step(format!("DROP INDEX by{round} ON {DATABASE}.{ITEMS}"), format!("index by{round}"));
    }
    steps
});

pub fn steps_taken(facts: &Facts) -> usize {
    match STEPS.iter().position(|step| step.facts_after == *facts) {
        Some(last) => last + 1,
        None if facts.is_empty() => 0,
        None => panic!("promise 2: no number of schema changes leads to {facts:?}"),
    }
}

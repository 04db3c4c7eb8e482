//! Servers in a circle that all write: how they are set up, what their clients do, and what must hold at the end.
//!
//! It speaks only SQL, so the simulator and the tests with real processes both use it.

mod checks;
mod writes;

pub use checks::{come_to_rest, verify};
use rand::prelude::*;
pub use writes::write;

pub const DATABASE: &str = "shared";
/// Deadlock, lock wait timeout and duplicate key: what a client may meet through no fault of the server's.
pub const REFUSALS: [u16; 3] = [1213, 1205, 1062];
/// With few, all of the secondary's transfers would be in conflict themselves, and none only by depending on another.
const ACCOUNTS: u32 = 60;
const OPENING_BALANCE: u32 = 1000;

/// As text, with `NULL` for NULL.
pub type Rows = Vec<Vec<String>>;

/// A connection to one server.
pub trait Session {
    type Error;

    async fn query(&mut self, sql: &str) -> Result<Rows, Self::Error>;
    /// Lets a moment pass.
    async fn pause(&mut self);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    LatestWins,
    Epoch2,
    Epoch2Trans,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Numbered,
    /// Its key is text of this collation.
    Named(&'static str),
    /// Columns `x` and `y` are unique.
    Unique,
    Keyless,
}

/// Each has the columns `id`, `token`, `x` and `y`. A token names the write that made the row's version.
#[derive(Clone, Copy, Debug)]
struct Table {
    name: &'static str,
    kind: Kind,
    /// It has the plan's conflict function, if there is one.
    is_guarded: bool,
    is_truncated: bool,
}

const fn table(name: &'static str, kind: Kind) -> Table {
    Table { name, kind, is_guarded: false, is_truncated: false }
}

const TABLES: [Table; 10] = [
    table("numbered", Kind::Numbered),
    table("unpadded", Kind::Named("utf8mb4_0900_ai_ci")),
    table("padded", Kind::Named("latin1_swedish_ci")),
    table("badges", Kind::Unique),
    table("heap", Kind::Keyless),
    Table { is_truncated: true, ..table("truncated", Kind::Numbered) },
    Table { is_truncated: true, ..table("truncated_badges", Kind::Unique) },
    Table { is_truncated: true, ..table("truncated_heap", Kind::Keyless) },
    Table { is_guarded: true, ..table("guarded", Kind::Numbered) },
    Table { is_guarded: true, ..table("guarded_names", Kind::Named("latin1_swedish_ci")) },
];

/// All that a run draws at its start. Few tables and keys make for more conflicts, and many for more kinds.
#[derive(Debug)]
pub struct Plan {
    pub rule: Rule,
    /// Their ids count from 1. Each replicates from the one before it, and the first from the last.
    pub servers: u32,
    primary_id: u32,
    logs_replica_updates: bool,
    /// Each with its `binlog_type`.
    tables: Vec<(Table, u32)>,
    keys: u32,
    has_transfers: bool,
    has_bulk_changes: bool,
    /// An index comes and goes now and then, which copies the table with its stamps and tombstones.
    has_alterations: bool,
}

impl Plan {
    pub fn draw(rule: Rule, servers: u32, chance: &mut impl Rng) -> Self {
        let has_function = rule != Rule::LatestWins;
        let (guarded, plain): (Vec<_>, Vec<_>) = TABLES.into_iter().partition(|table| table.is_guarded);
        let counts = [chance.random_range(u32::from(!has_function)..=4), u32::from(has_function)];
        let mut tables = Vec::new();
        for (choice, count) in [plain, guarded].iter().zip(counts) {
            for table in choice.sample(chance, count as usize).copied().collect::<Vec<_>>() {
                let types: &[u32] = if table.is_guarded { &[0, 4, 7, 8, 9] } else { &[0, 0, 2, 3, 4, 7, 8, 9] };
                tables.push((table, *types.choose(chance).unwrap()));
            }
        }
        Self {
            rule,
            servers,
            primary_id: chance.random_range(1..=servers),
            logs_replica_updates: servers > 2 || chance.random_ratio(2, 3),
            tables,
            keys: *[2, 4, 12].choose(chance).unwrap(),
            has_transfers: rule == Rule::Epoch2Trans && chance.random_ratio(3, 4),
            has_bulk_changes: chance.random_ratio(1, 8),
            has_alterations: chance.random_ratio(1, 3),
        }
    }

    pub fn source_of(&self, id: u32) -> u32 {
        if id == 1 { self.servers } else { id - 1 }
    }

    pub fn flags(&self, id: u32) -> Vec<String> {
        let mut flags = vec![format!("--log-replica-updates={}", u8::from(self.logs_replica_updates))];
        if self.rule != Rule::LatestWins {
            let role = if id == self.primary_id { "PRIMARY" } else { "SECONDARY" };
            flags.push(format!("--ndb-applier-conflict-role={role}"));
        }
        flags.extend((self.rule == Rule::Epoch2Trans).then(|| "--ndb-log-transaction-id".into()));
        flags
    }

    /// For one server, once the circle is closed.
    pub fn schema(&self) -> Vec<String> {
        let function = match self.rule {
            Rule::LatestWins => "NULL",
            Rule::Epoch2 => "'NDB$EPOCH2()'",
            Rule::Epoch2Trans => "'NDB$EPOCH2_TRANS()'",
        };
        let rule = |table: &str, binlog_type, function| {
            format!("INSERT INTO mysql.ndb_replication VALUES ('{DATABASE}', '{table}', 0, {binlog_type}, {function})")
        };
        let mut statements = vec![
            format!("CREATE DATABASE {DATABASE}"),
            format!("USE {DATABASE}"),
            // For each write: the token that it left and the one that it replaced, or 0.
            "CREATE TABLE history (id BIGINT PRIMARY KEY, tab VARCHAR(20), written BIGINT, replaced BIGINT)".into(),
        ];
        for &(Table { name, kind, is_guarded, .. }, binlog_type) in &self.tables {
            let (id, keys) = match kind {
                Kind::Numbered => ("INT".into(), ", PRIMARY KEY (id), KEY (x)"),
                Kind::Named(collation) => (format!("VARCHAR(8) COLLATE {collation}"), ", PRIMARY KEY (id)"),
                Kind::Unique => ("INT".into(), ", PRIMARY KEY (id), UNIQUE (x), UNIQUE (y)"),
                Kind::Keyless => ("INT".into(), ""),
            };
            statements.push(rule(name, binlog_type, if is_guarded { function } else { "NULL" }));
            statements.push(format!("CREATE TABLE {name} (id {id}, token BIGINT NOT NULL, x INT, y INT{keys})"));
        }
        if self.has_transfers {
            let accounts: Vec<_> = (0..ACCOUNTS).map(|id| format!("({id}, {OPENING_BALANCE})")).collect();
            statements.push(rule("accounts", 7, function));
            statements.push("CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)".into());
            statements.push(format!("INSERT INTO accounts VALUES {}", accounts.join(", ")));
        }
        statements
    }
}

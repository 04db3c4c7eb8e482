//! A client's random transactions. Each says in `history` what it wrote, and what it saw and replaced.

use rand::prelude::*;

use super::{ACCOUNTS, Kind, Plan, Session, Table};

/// Which of these are one key depends on the collation.
const SPELLINGS: [[&str; 4]; 3] = [["a", "A", "á", "a "], ["e", "É", "e  ", "E "], ["n", "N", "ñ", "n "]];

/// Enough rows for an applier to deal them to its workers. Their token is 1, and they have no history.
const BULK_IDS: std::ops::Range<u32> = 1000..1140;

/// A transaction or two, or now and then DDL. After an error the caller must roll back.
pub async fn write<S: Session>(plan: &Plan, session: &mut S, chance: &mut impl Rng) -> Result<(), S::Error> {
    let table = plan.tables.choose(chance).unwrap().0;
    if table.is_truncated && chance.random_ratio(1, 8) {
        return session.query(&format!("TRUNCATE {}", table.name)).await.map(drop);
    }
    if plan.has_alterations && chance.random_ratio(1, 15) {
        let index = format!("INDEX i{}", chance.random::<u64>());
        session.query(&format!("ALTER TABLE {} ADD {index} (token)", table.name)).await?;
        return session.query(&format!("ALTER TABLE {} DROP {index}", table.name)).await.map(drop);
    }
    session.query("BEGIN").await?;
    let mut work = Work { plan, session, chance, history: Vec::new() };
    let accounts = [(); 3].map(|()| work.chance.random_range(0..ACCOUNTS));
    if plan.has_transfers && work.chance.random_ratio(1, 2) {
        // Two transactions, of which the second depends on the first.
        work.transfer(accounts[0], accounts[1]).await?;
        work.session.query("COMMIT").await?;
        work.session.query("BEGIN").await?;
        work.transfer(accounts[1], accounts[2]).await?;
    }
    if plan.has_bulk_changes && !matches!(table.kind, Kind::Named(_)) && work.chance.random_ratio(1, 15) {
        work.change_many(table).await?;
    }
    work.change(table).await?;
    while work.chance.random_ratio(2, 5) {
        let table = plan.tables.choose(work.chance).unwrap().0;
        work.change(table).await?;
    }
    if !work.history.is_empty() {
        work.session.query(&format!("INSERT INTO history VALUES {}", work.history.join(", "))).await?;
    }
    session.query("COMMIT").await.map(drop)
}

struct Work<'a, S, R> {
    plan: &'a Plan,
    session: &'a mut S,
    chance: &'a mut R,
    history: Vec<String>,
}

impl<S: Session, R: Rng> Work<'_, S, R> {
    fn key(&mut self, table: Table) -> String {
        let number = self.chance.random_range(0..self.plan.keys);
        match table.kind {
            Kind::Named(_) => format!("'{}'", SPELLINGS[number as usize % 3].choose(self.chance).unwrap()),
            _ => number.to_string(),
        }
    }

    /// For `x` or `y`.
    fn value(&mut self) -> String {
        let number = self.chance.random_range(0..=2 * self.plan.keys);
        if number == 0 { "NULL".into() } else { number.to_string() }
    }

    async fn transfer(&mut self, payer: u32, payee: u32) -> Result<(), S::Error> {
        let amount = self.chance.random_range(1..100);
        for (id, amount) in [(payer, -amount), (payee, amount)] {
            self.session.query(&format!("UPDATE accounts SET balance = balance + {amount} WHERE id = {id}")).await?;
        }
        Ok(())
    }

    async fn change_many(&mut self, Table { name, .. }: Table) -> Result<(), S::Error> {
        let (all, shift) = (format!("id >= {}", BULK_IDS.start), self.chance.random_range(0..3));
        let sql = if self.session.query(&format!("SELECT id FROM {name} WHERE {all} LIMIT 1")).await?.is_empty() {
            let rows: Vec<_> = BULK_IDS.map(|id| format!("({id}, 1, {}, NULL)", id + shift)).collect();
            format!("INSERT INTO {name} VALUES {}", rows.join(", "))
        } else if self.chance.random_ratio(1, 2) {
            format!("UPDATE {name} SET y = IF(y IS NULL, id + {shift}, NULL) WHERE {all}")
        } else {
            format!("DELETE FROM {name} WHERE {all}")
        };
        self.session.query(&sql).await.map(drop)
    }

    async fn change(&mut self, table: Table) -> Result<(), S::Error> {
        let (name, key, token) = (table.name, self.key(table), self.chance.random_range(1..i64::MAX));
        let found = self.session.query(&format!("SELECT token FROM {name} WHERE id = {key} FOR UPDATE")).await?;
        let adds_another = table.kind == Kind::Keyless && self.chance.random_ratio(1, 4);
        let Some(seen) = found.choose(self.chance).map(|row| &row[0]).filter(|_| !adds_another) else {
            let row = format!("({key}, {token}, {}, {})", self.value(), self.value());
            let copies = if adds_another { 2 } else { 1 };
            self.history.push(format!("({token}, '{name}', {token}, 0)"));
            let insert = format!("INSERT INTO {name} VALUES {}", vec![row; copies].join(", "));
            return self.session.query(&insert).await.map(drop);
        };
        let assignment = match self.chance.random_range(0..8) {
            0..3 => None,
            3..5 => Some(format!("x = {}", self.value())),
            5..7 => Some(format!("y = {}", self.value())),
            _ => Some(format!("id = {}", self.key(table))),
        };
        let written = if assignment.is_some() { token } else { 0 };
        self.history.push(format!("({token}, '{name}', {written}, {seen})"));
        let change = match assignment {
            Some(assignment) => format!("UPDATE {name} SET token = {token}, {assignment}"),
            None => format!("DELETE FROM {name}"),
        };
        self.session.query(&format!("{change} WHERE id = {key} AND token = {seen}")).await.map(drop)
    }
}

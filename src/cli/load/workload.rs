//! What one connection does: it chooses a transaction, and sends it until it commits.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::Zipf;

use super::Run;
use super::options::{Keys, Workload};
use super::tables::{PAD_BYTES, TEXT_BYTES, fill_with_letters};
use crate::error::{Code, Result};
use crate::mysql::{Client, Param, Statement};

const DEFAULT_ZIPF_EXPONENT: f64 = 0.99;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Read,
    Update,
    Insert,
    Delete,
    Transfer,
}

impl Action {
    fn sql(self, table: &str, batch: usize) -> String {
        let list = |item| vec![item; batch].join(",");
        let chosen = if batch == 1 { "id = ?".into() } else { format!("id IN ({})", list("?")) };
        match self {
            Self::Read => format!("SELECT c FROM {table} WHERE {chosen}"),
            Self::Update => format!("UPDATE {table} SET k = k + 1, c = ? WHERE {chosen}"),
            Self::Insert => format!("INSERT INTO {table} VALUES {}", list("(?,0,?,?)")),
            Self::Delete => format!("DELETE FROM {table} WHERE {chosen}"),
            Self::Transfer => format!("UPDATE {table} SET balance = balance + ? WHERE id = ?"),
        }
    }
}

pub struct Worker<'a> {
    run: &'a Run,
    client: Client,
    statements: Vec<(Action, Statement)>,
    rng: SmallRng,
    zipf: Option<Zipf<f64>>,
    /// The first ids of the batches that this connection inserted and may delete.
    inserted: VecDeque<u64>,
    /// The current transaction's rows; for transfers, pairs of payer and payee.
    ids: Vec<u64>,
    amount: i64,
    text: [u8; TEXT_BYTES],
}

impl<'a> Worker<'a> {
    pub async fn new(run: &'a Run, mut client: Client, rng: SmallRng) -> Result<Self> {
        let options = &run.options;
        let actions: &[Action] = match options.workload {
            Workload::Insert => &[Action::Insert],
            Workload::Update => &[Action::Update],
            Workload::Mixed => &[Action::Read, Action::Update, Action::Insert, Action::Delete],
            Workload::Bank => &[Action::Transfer],
        };
        let mut statements = Vec::new();
        for &action in actions {
            statements.push((action, client.prepare(&action.sql(&run.tables.data, options.batch.into())).await?));
        }
        let zipf = (options.keys == Keys::Zipf).then(|| {
            Zipf::new(options.rows as f64, options.zipf_exponent.unwrap_or(DEFAULT_ZIPF_EXPONENT))
                .expect("the options' ranges are within Zipf's")
        });
        let (inserted, ids) = (VecDeque::new(), Vec::new());
        Ok(Self { run, client, statements, rng, zipf, inserted, ids, amount: 0, text: [0; TEXT_BYTES] })
    }

    /// Runs one transaction. Returns the rows it changed, or `None` if the run ended between retries.
    pub async fn transact(&mut self) -> Result<Option<u64>> {
        let action = self.choose();
        loop {
            let retries = match self.send(action).await {
                Err(error) if error.code() == Code::DEADLOCK => &self.run.counters.deadlocks,
                Err(error) if error.code() == Code::LOCK_WAIT_TIMEOUT => &self.run.counters.lock_timeouts,
                done => return done.map(Some),
            };
            retries.fetch_add(1, Relaxed);
            // A lock timeout undoes only its statement.
            self.client.query("ROLLBACK").await?;
            if self.run.is_stopping() {
                return Ok(None);
            }
        }
    }

    fn choose(&mut self) -> Action {
        let batch = u64::from(self.run.options.batch);
        let action = match (self.run.options.workload, self.rng.random_range(0..10)) {
            (Workload::Bank, _) => Action::Transfer,
            (Workload::Update, _) | (Workload::Mixed, 0..3) => Action::Update,
            (Workload::Mixed, 3..8) => Action::Read,
            (Workload::Mixed, 8) if !self.inserted.is_empty() => Action::Delete,
            _ => Action::Insert,
        };
        self.ids.clear();
        match action {
            Action::Insert => {
                let first = self.run.next_id.fetch_add(batch, Relaxed);
                self.ids.extend(first..first + batch);
                if self.run.options.workload == Workload::Mixed {
                    self.inserted.push_back(first);
                }
            }
            Action::Delete => self.ids.extend(self.inserted.pop_front().into_iter().flat_map(|id| id..id + batch)),
            Action::Read | Action::Update | Action::Transfer => {
                for _ in 0..batch {
                    let id = self.existing_id();
                    self.ids.push(id);
                    if action == Action::Transfer {
                        let payee = self.existing_id();
                        self.ids.push(if payee == id { id % self.run.options.rows + 1 } else { payee });
                    }
                }
            }
        }
        self.amount = self.rng.random_range(1..=100);
        fill_with_letters(&mut self.rng, &mut self.text);
        action
    }

    fn existing_id(&mut self) -> u64 {
        match self.zipf {
            Some(zipf) => self.rng.sample(zipf) as u64,
            None => self.rng.random_range(1..=self.run.options.rows),
        }
    }

    async fn send(&mut self, action: Action) -> Result<u64> {
        let &(_, statement) = self.statements.iter().find(|(known, _)| *known == action).expect("it was prepared");
        let ids = self.ids.iter().map(|&id| Param::Int(id as i64));
        let (text, pad) = (Param::Text(&self.text), Param::Text(&self.text[..PAD_BYTES]));
        let params: Vec<Param> = match action {
            Action::Read | Action::Delete => ids.collect(),
            Action::Update => [text].into_iter().chain(ids).collect(),
            Action::Insert => ids.flat_map(|id| [id, text, pad]).collect(),
            Action::Transfer => {
                let mut changed = 0;
                self.client.query("BEGIN").await?;
                for (id, amount) in ids.zip([-self.amount, self.amount].into_iter().cycle()) {
                    changed += self.client.execute(statement, &[Param::Int(amount), id]).await?.affected_rows;
                }
                self.client.query("COMMIT").await?;
                return Ok(changed);
            }
        };
        Ok(self.client.execute(statement, &params).await?.affected_rows)
    }
}

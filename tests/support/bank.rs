//! A bank whose books show whether transactions stayed whole: every transfer also writes a ledger row.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use super::binlog::Group;
use crate::common::{Server, wait_until};

pub const ACCOUNTS: i64 = 50;
pub const OPENING_BALANCE: i64 = 1000;
const TELLERS: usize = 3;
const LONGEST_RUN: Duration = Duration::from_secs(60);

/// Each table's rows by their first column.
pub type Rows = BTreeMap<i64, Vec<i64>>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Books {
    pub accounts: Rows,
    pub ledger: Rows,
}

pub fn open(server: &Server) {
    server.run("CREATE DATABASE bank");
    server.run("CREATE TABLE bank.accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, KEY (balance))");
    server.run("CREATE TABLE bank.ledger (id BIGINT PRIMARY KEY, payer BIGINT, payee BIGINT, amount BIGINT)");
    let rows: Vec<_> = (0..ACCOUNTS).map(|id| format!("({id}, {OPENING_BALANCE})")).collect();
    server.run(&format!("INSERT INTO bank.accounts VALUES {}", rows.join(", ")));
}

impl Books {
    /// Takes two statements, so nobody may be writing.
    pub fn read(server: &Server) -> Self {
        let mut conn = server.connect();
        let mut rows = |table: &str| {
            let numbers = |row: mysql::Row| row.unwrap().into_iter().map(mysql::from_value).collect::<Vec<i64>>();
            let rows = conn.query_map(format!("SELECT * FROM bank.{table}"), numbers).unwrap();
            rows.into_iter().map(|row| (row[0], row)).collect()
        };
        Self { accounts: rows("accounts"), ledger: rows("ledger") }
    }

    #[track_caller]
    pub fn assert_balanced(&self) {
        let mut expected = vec![OPENING_BALANCE; ACCOUNTS as usize];
        for transfer in self.ledger.values() {
            expected[transfer[1] as usize] -= transfer[3];
            expected[transfer[2] as usize] += transfer[3];
        }
        let balances: Vec<_> = self.accounts.values().map(|account| account[1]).collect();
        assert_eq!(balances, expected, "the balances do not follow from the ledger");
    }
}

/// Replays the binlog, checking the books after every epoch.
pub fn audit(groups: &[Group]) -> Books {
    let mut books = Books::default();
    for group in groups.iter().filter(|group| !group.changes.is_empty()) {
        for change in &group.changes {
            change.apply(if change.table == "ledger" { &mut books.ledger } else { &mut books.accounts });
        }
        books.assert_balanced();
    }
    books
}

/// Clients that transfer money until they are stopped or the server dies.
pub struct Tellers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    acknowledged: Mutex<Vec<i64>>,
}

impl Tellers {
    pub fn start(server: &Server) -> Self {
        static NEXT_TRANSFER: AtomicI64 = AtomicI64::new(1);
        let shared = Arc::new(Shared::default());
        let teller = |_| {
            let (mut conn, shared, started) = (server.connect(), shared.clone(), Instant::now());
            thread::spawn(move || {
                while !shared.stop.load(Relaxed) && started.elapsed() < LONGEST_RUN {
                    let id = NEXT_TRANSFER.fetch_add(1, Relaxed);
                    match transfer(&mut conn, id) {
                        Ok(()) => shared.acknowledged.lock().unwrap().push(id),
                        Err(mysql::Error::MySqlError(error)) => assert_eq!(error.code, 1213, "{error}"),
                        Err(_) => return,
                    }
                }
            })
        };
        let threads = (0..TELLERS).map(teller).collect();
        Self { shared, threads }
    }

    pub fn count(&self) -> usize {
        self.shared.acknowledged.lock().unwrap().len()
    }

    pub fn are_working(&self) -> bool {
        !self.threads.iter().any(JoinHandle::is_finished)
    }

    pub fn wait_for_more(&self, transfers: usize) {
        let goal = self.count() + transfers;
        wait_until("the tellers have made more transfers", || self.count() >= goal);
    }

    /// The ledger ids of the transfers whose COMMIT was answered.
    pub fn stop(mut self) -> Vec<i64> {
        self.shared.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        self.shared.acknowledged.lock().unwrap().clone()
    }
}

impl Drop for Tellers {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
    }
}

pub fn transfer(conn: &mut Conn, id: i64) -> mysql::Result<()> {
    let mixed = (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let [payer, payee, amount] = [16, 32, 48].map(|shift| i64::from((mixed >> shift) as u16) % ACCOUNTS);
    conn.query_drop("BEGIN")?;
    conn.exec_drop("UPDATE bank.accounts SET balance = balance - ? WHERE id = ?", (amount, payer))?;
    conn.exec_drop("UPDATE bank.accounts SET balance = balance + ? WHERE id = ?", (amount, payee))?;
    conn.exec_drop("INSERT INTO bank.ledger VALUES (?, ?, ?, ?)", (id, payer, payee, amount))?;
    conn.query_drop("COMMIT")
}

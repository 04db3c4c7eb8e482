//! The tables of one run. Their names are random and they are created without IF NOT EXISTS,
//! so a run writes to and drops only tables that it made.

use std::fmt::Write;

use indicatif::ProgressBar;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::options::{Options, Workload};
use crate::error::{Code, Result};
use crate::mysql::{Client, quote_identifier};

const OPENING_BALANCE: u64 = 1000;
const ROWS_PER_INSERT: u64 = 500;
pub const TEXT_BYTES: usize = 120;
pub const PAD_BYTES: usize = 60;

/// Quoted and qualified, ready for SQL.
#[derive(Clone)]
pub struct Tables {
    database: String,
    pub data: String,
    pub marker: String,
}

impl Tables {
    pub fn in_database(database: &str) -> Self {
        let (database, run) = (quote_identifier(database), rand::random::<u64>() >> 16);
        let (data, marker) = (format!("{database}.`load_{run:012x}`"), format!("{database}.`load_{run:012x}_marker`"));
        Self { database, data, marker }
    }

    /// Adds each table to `made` as soon as it exists.
    pub async fn create(&self, client: &mut Client, workload: Workload, made: &mut Vec<String>) -> Result<()> {
        // Asking first spares an account with one database the privilege to create it.
        match client.query(&format!("USE {}", self.database)).await {
            Err(error) if error.code() == Code::UNKNOWN_DATABASE => {
                client.query(&format!("CREATE DATABASE IF NOT EXISTS {}", self.database)).await?
            }
            other => other?,
        };
        let columns = match workload {
            Workload::Bank => "balance BIGINT NOT NULL".into(),
            _ => format!("k BIGINT NOT NULL, c CHAR({TEXT_BYTES}) NOT NULL, pad CHAR({PAD_BYTES}) NOT NULL"),
        };
        for (table, columns) in [(&self.data, columns.as_str()), (&self.marker, "sequence BIGINT NOT NULL")] {
            let create = format!("CREATE TABLE {table} (id BIGINT NOT NULL PRIMARY KEY, {columns}) CHARSET=latin1");
            client.query(&create).await?;
            made.push(table.clone());
        }
        Ok(())
    }

    /// Loads the rows, then the marker: a replica that shows the marker has the rows too.
    pub async fn fill(
        &self,
        client: &mut Client,
        options: &Options,
        mut rng: SmallRng,
        bar: &ProgressBar,
    ) -> Result<()> {
        let rows = if options.workload == Workload::Insert { 0 } else { options.rows };
        let mut text = [0; TEXT_BYTES];
        for first in (1..=rows).step_by(ROWS_PER_INSERT as usize) {
            let mut insert = format!("INSERT INTO {} VALUES ", self.data);
            for id in first..=rows.min(first + ROWS_PER_INSERT - 1) {
                let _ = if options.workload == Workload::Bank {
                    write!(insert, "({id},{OPENING_BALANCE}),")
                } else {
                    fill_with_letters(&mut rng, &mut text);
                    let text = String::from_utf8_lossy(&text);
                    write!(insert, "({id},0,'{text}','{}'),", &text[..PAD_BYTES])
                };
            }
            bar.inc(client.query(insert.trim_end_matches(',')).await?.affected_rows);
        }
        client.query(&format!("INSERT INTO {} VALUES (1, 0)", self.marker)).await.map(drop)
    }

    /// Whether the bank holds the money that it started with.
    pub async fn is_balanced(&self, client: &mut Client, accounts: u64) -> Result<bool> {
        let total = client.query(&format!("SELECT SUM(balance) FROM {}", self.data)).await?;
        Ok(total.first(0) == Some(accounts * OPENING_BALANCE))
    }
}

pub fn fill_with_letters(rng: &mut SmallRng, text: &mut [u8]) {
    rng.fill(text);
    text.iter_mut().for_each(|byte| *byte = b'a' + (*byte & 15));
}

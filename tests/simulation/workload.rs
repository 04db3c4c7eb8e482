//! Clients. They log in and send SQL over the simulated network, and tell the model what they did.

use std::cell::RefCell;
use std::rc::Rc;

use epochline::error::{Code, Error, Result};
use epochline::mysql::{Client, ConnectOptions};

use crate::model::{Change, Key, Model, Row};
use crate::schema::{ACCOUNTS, BADGES, DATABASE, ITEMS, JOURNAL, SETUP_STEPS, STEPS};
use crate::site::{PASSWORD, Site};
use crate::view::View;
use crate::world::World;

/// Few, so that transactions meet.
const IDS: i64 = 6;
/// Enough rows for the applier to deal them to its workers.
const BULK_IDS: std::ops::Range<i64> = 100..230;
/// Enough for redo to be written in the background.
const LARGE_PADDING: usize = 33 << 10;

fn is_cut_off(error: &Error) -> bool {
    [Code::CONNECTION_LOST, Code::CANNOT_CONNECT].contains(&error.code())
}

/// Promise 7: a server may refuse work, but only with an error that says so.
pub fn expect_refusal(world: &World, error: &Error, also: &[Code]) {
    world.note("client", format_args!("gets error {}", error.code().0));
    let is_refusal = [Code::SHUTTING_DOWN, Code::DISK_FULL].contains(&error.code());
    assert!(is_cut_off(error) || is_refusal || also.contains(&error.code()), "a client gets {error:?}");
}

pub struct Writer {
    pub world: Rc<World>,
    pub model: Rc<RefCell<Model>>,
    pub source: Rc<Site>,
    pub makes_large_changes: bool,
}

impl Writer {
    /// Tries one transaction, and returns whether it was acknowledged.
    pub async fn attempt(&self, connection: &mut Option<Client>) -> bool {
        let Err(error) = self.transact(connection).await else { return true };
        // A power cut may have undone the tables.
        let refusals = [Code::DEADLOCK, Code::DUPLICATE_ENTRY, Code::UNKNOWN_TABLE, Code::UNKNOWN_DATABASE];
        expect_refusal(&self.world, &error, &refusals);
        if let Some(client) = connection
            && (is_cut_off(&error) || client.query("ROLLBACK").await.is_err())
        {
            *connection = None;
        }
        false
    }

    async fn transact(&self, connection: &mut Option<Client>) -> Result<()> {
        let (world, login) = (&*self.world, ConnectOptions { database: Some(DATABASE.into()), ..self.source.login() });
        let client = match connection {
            Some(client) => client,
            None => connection.insert(Client::connect(&login).await?),
        };
        client.query("BEGIN").await?;
        let mut work = Work { world, client, changes: Vec::new() };
        match world.within(0..10) {
            0 if self.makes_large_changes => work.change_many().await?,
            1 if self.makes_large_changes => work.change_item(LARGE_PADDING).await?,
            0..3 => work.change_item(world.within(0..700)).await?,
            3..6 => work.swap_badges().await?,
            _ => work.transfer().await?,
        }
        let number = self.model.borrow_mut().number(work.changes);
        let commit = async {
            client.query(&format!("INSERT INTO {JOURNAL} VALUES ({number})")).await?;
            client.query("COMMIT").await
        };
        commit.await.inspect_err(|error| {
            if !is_cut_off(error) {
                self.model.borrow_mut().refuse(number);
            }
        })?;
        world.count("client", "commit");
        self.source.commitments.borrow_mut().acknowledge(number);
        Ok(())
    }
}

/// An open transaction.
struct Work<'a> {
    world: &'a World,
    client: &'a mut Client,
    changes: Vec<Change>,
}

impl Work<'_> {
    fn fresh_row(&self, padding: usize) -> Row {
        Row { value: self.world.within(0..1 << 40), padding }
    }

    fn two_keys(&self, table: &'static str) -> [Key; 2] {
        let first = self.world.within(0..IDS);
        [(table, first), (table, (first + self.world.within(1..IDS)) % IDS)]
    }

    async fn lock_where(&mut self, table: &str, condition: &str) -> Result<Vec<(i64, Row)>> {
        let sql = format!("SELECT id, value, LENGTH(padding) FROM {table} WHERE {condition} FOR UPDATE");
        let decode = |row: Vec<Option<Vec<u8>>>| {
            let number = |column: usize| str::from_utf8(row[column].as_ref().unwrap()).unwrap().parse::<i64>().unwrap();
            (number(0), Row { value: number(1), padding: number(2) as usize })
        };
        Ok(self.client.query(&sql).await?.rows.into_iter().map(decode).collect())
    }

    async fn lock(&mut self, (table, id): Key) -> Result<Option<Row>> {
        Ok(self.lock_where(table, &format!("id = {id}")).await?.pop().map(|(_, row)| row))
    }

    async fn write(&mut self, key @ (table, id): Key, before: Option<Row>, after: Option<Row>) -> Result<()> {
        let sql = match (before, after) {
            (None, None) => return Ok(()),
            (Some(_), None) => format!("DELETE FROM {table} WHERE id = {id}"),
            (None, Some(Row { value, padding })) => {
                format!("INSERT INTO {table} VALUES ({id}, {value}, REPEAT('x', {padding}))")
            }
            (Some(_), Some(Row { value, padding })) => {
                format!("UPDATE {table} SET value = {value}, padding = REPEAT('x', {padding}) WHERE id = {id}")
            }
        };
        self.client.query(&sql).await?;
        self.changes.push(Change { key, before, after });
        Ok(())
    }

    async fn transfer(&mut self) -> Result<()> {
        let amount = self.world.within(1..1000);
        for (key, amount) in self.two_keys(ACCOUNTS).into_iter().zip([-amount, amount]) {
            let before = self.lock(key).await?;
            let value = before.map_or(1 << 20, |row| row.value) + amount;
            self.write(key, before, Some(Row { value, padding: 0 })).await?;
        }
        Ok(())
    }

    async fn change_item(&mut self, padding: usize) -> Result<()> {
        let key = (ITEMS, self.world.within(0..IDS));
        let (before, after) = (self.lock(key).await?, self.fresh_row(padding));
        self.write(key, before, (before.is_none() || self.world.one_in(2)).then_some(after)).await
    }

    /// No order of the two net changes would pass the unique key.
    async fn swap_badges(&mut self) -> Result<()> {
        let [left, right] = self.two_keys(BADGES);
        let (left_row, right_row, spare) = (self.lock(left).await?, self.lock(right).await?, Some(self.fresh_row(0)));
        self.write(left, left_row, spare).await?;
        self.write(right, right_row, left_row).await?;
        self.write(left, spare, right_row.or(Some(self.fresh_row(0)))).await
    }

    /// Inserts, updates or deletes all of the bulk rows.
    async fn change_many(&mut self) -> Result<()> {
        let (all, fresh) = (format!("id >= {}", BULK_IDS.start), self.fresh_row(0));
        let before = self.lock_where(ITEMS, &all).await?;
        let after = (before.is_empty() || !self.world.one_in(3)).then_some(fresh);
        let sql = match after {
            None => format!("DELETE FROM {ITEMS} WHERE {all}"),
            Some(Row { value, .. }) if before.is_empty() => {
                self.changes.extend(BULK_IDS.map(|id| Change { key: (ITEMS, id), before: None, after }));
                let rows: Vec<_> = BULK_IDS.map(|id| format!("({id}, {value}, '')")).collect();
                format!("INSERT INTO {ITEMS} VALUES {}", rows.join(", "))
            }
            Some(Row { value, .. }) => format!("UPDATE {ITEMS} SET value = {value} WHERE {all}"),
        };
        self.changes.extend(before.into_iter().map(|(id, row)| Change { key: (ITEMS, id), before: Some(row), after }));
        self.client.query(&sql).await.map(drop)
    }
}

/// Takes the next step of the schema's script, if there is one. Returns whether the tables were there already.
pub async fn change_schema(world: &World, source: &Site) -> bool {
    let mut is_set_up = false;
    let attempt = async {
        // Connected first: if the source restarts after the look, the statement goes nowhere.
        let mut client = Client::connect(&source.login()).await?;
        let Some(taken) = source.node().map(|node| View::of(&node).schema_steps) else { return Ok(()) };
        is_set_up = taken >= SETUP_STEPS;
        if let Some(step) = STEPS.get(taken) {
            client.query(&step.sql).await?;
            world.count("client", "schema change");
            source.commitments.borrow_mut().acknowledge_schema_steps(taken + 1);
        }
        Ok(())
    };
    attempt.await.unwrap_or_else(|error| expect_refusal(world, &error, &[Code::DEADLOCK]));
    is_set_up
}

/// Runs an operator's statements, and returns whether all succeeded.
pub async fn operate(world: &World, site: &Site, statements: &[&str]) -> bool {
    let attempt = async {
        let mut client = Client::connect(&site.login()).await?;
        for statement in statements {
            world.note(site.name, format_args!("is told {statement}"));
            site.was_told_to_stop.update(|was| was || statement.starts_with("STOP"));
            client.query(statement).await?;
        }
        Ok(())
    };
    attempt.await.inspect_err(|error| expect_refusal(world, error, &[Code::NOT_A_REPLICA, Code::STORAGE])).is_ok()
}

/// Purges the files that the audit has read, and that `replica` cannot ask for even after a power cut.
pub async fn purge(world: &World, site: &Site, replica: Option<&Site>) {
    let first_kept = || {
        let mut audit = site.audit.borrow_mut();
        let mut file = site.node().map(|_| audit.file.clone())?;
        if let Some(replica) = replica {
            let applied = replica.node().filter(|_| replica.keeps_its_place.get())?.replica.status()?.applied;
            file = file.min(audit.file_reached_by(&replica.audit.borrow())?.clone()).min(applied.file);
        }
        (file > audit.purged_to).then(|| audit.purged_to.clone_from(&file)).map(|()| file)
    };
    let attempt = async {
        // Connected first: if the server restarts after the look, the statement goes nowhere.
        let mut client = Client::connect(&site.login()).await?;
        if let Some(file) = first_kept() {
            client.query(&format!("PURGE BINARY LOGS TO '{file}'")).await?;
            world.count(site.name, "purge");
        }
        Ok(())
    };
    attempt.await.unwrap_or_else(|error| expect_refusal(world, &error, &[Code::STORAGE]));
}

/// Naming the source makes a replica read from the oldest file, so it is sent every applied epoch again.
pub async fn point_at_source(world: &World, replica: &Site, source_id: u32) -> bool {
    let change = format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'upstream', SOURCE_PORT = {source_id}, SOURCE_USER = 'root', \
         SOURCE_PASSWORD = '{PASSWORD}'"
    );
    operate(world, replica, &["STOP REPLICA", &change, "START REPLICA"]).await
}

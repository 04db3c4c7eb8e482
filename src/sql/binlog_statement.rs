//! BINLOG 'events', with which the output of `mysqlbinlog` changes rows.

use std::pin::pin;

use super::bind::Binder;
use super::session::Session;
use crate::accounts::Privileges;
use crate::error::Result;
use crate::mysql::Outcome;
use crate::schema::TableName;

impl Session {
    pub(super) async fn run_events(&mut self, events: &[u8]) -> Result<Outcome> {
        self.login.access.check_any(Privileges::SUPER | Privileges::BINLOG_ADMIN)?;
        let (savepoint, engine) = (self.begin_writing()?, &self.services.engine);
        let result = {
            let (catalog, transaction) = (engine.catalog(), self.transaction.as_mut().expect("writing has begun"));
            // Unlike in MySQL, the right to send events is not a right to change every table.
            let needed = Privileges::INSERT | Privileges::UPDATE | Privileges::DELETE;
            let find_table = |name: &TableName| {
                Binder::new(&catalog, &self.login.access, None, false).find_table(name, needed, true)
            };
            self.hang_up.watch(pin!(self.script.apply(events, (engine, transaction), find_table))).await
        };
        self.end_statement(result, savepoint).await.map(|()| Outcome::default())
    }
}

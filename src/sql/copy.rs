//! COPY FROM SOURCE, the server's half of `epochline join`. Its result is a row of progress now and then.

use std::time::Duration;

use super::admin::report::{Report, number};
use super::admin::{create_database_sql, create_table_sql};
use super::session::Session;
use crate::backup::{Copied, CopyJob, Describe};
use crate::error::Result;
use crate::mysql::{Outcome, ResultSink};
use crate::runtime::Instant;
use crate::syntax::SourceOptions;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

fn report(copied: Option<Copied>) -> Report {
    let row = |it: Copied| [it.rows, it.estimated_rows, it.tables, it.epoch.0].map(number).to_vec();
    Report::new(["#Rows", "#Estimated_rows", "#Tables", "#Epoch"], copied.map(row))
}

impl Session {
    pub(super) async fn copy_from_source(
        &self,
        source: &SourceOptions,
        replaces: bool,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        let (admin, engine) = (&self.services.admin, &self.services.engine);
        let describe = Describe { database: create_database_sql, table: create_table_sql };
        let job = CopyJob { engine, replica: admin.replica()?, describe, source, replaces };
        let _turn = admin.copy_turn.lock().await;
        job.check()?;

        report(None).send(None, sink).await?;
        let mut next_row = Instant::now();
        // Sending also finds out that the client has left.
        let progress = async |so_far| {
            if Instant::now() >= next_row {
                next_row = Instant::now() + PROGRESS_INTERVAL;
                report(Some(so_far)).send_rows(None, sink).await?;
                sink.flush().await?;
            }
            self.hang_up.check()
        };
        let copied = job.run(progress).await?;
        report(Some(copied)).send_rows(None, sink).await.map(|()| Outcome::default())
    }
}

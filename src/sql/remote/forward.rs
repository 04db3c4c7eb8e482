//! The follower's end: sends a statement to the twin, passes its answer on, and copes with the leader's death.

use std::pin::pin;
use std::sync::Arc;

use super::locality::Kind;
use super::{Answer, Done, Opening, Request, Work};
use crate::cluster::{Cluster, Link, NodeId, Receipt, ReceiptBox, Route, decode};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::mysql::{Cell, ColumnInfo, Outcome, ResultSink};
use crate::runtime::{self, Instant};
use crate::sql::admin::Scope;
use crate::sql::session::Session;

/// Those that say which node the client talks to, wherever its statement runs.
const NODE_VARIABLES: [&str; 8] =
    ["server_id", "server_uuid", "hostname", "port", "bind_address", "datadir", "log_bin", "log_bin_basename"];

pub struct Forwarding {
    cluster: Arc<Cluster>,
    receipts: ReceiptBox,
    twin: Option<Twin>,
    statements: u64,
    /// The twin has, or had when it was lost, something that the client counts on.
    holds: bool,
}

struct Twin {
    link: Link,
    route: Route,
    has_settings: bool,
    /// It was opened in place of one that held something.
    is_stand_in: bool,
}

enum Failure {
    /// `was_sent` says whether the twin may have got the statement.
    Link {
        was_sent: bool,
        has_answered: bool,
    },
    Client(Error),
}

enum Reply {
    Done(Done),
    Closed(Epoch),
}

impl Forwarding {
    /// The session's variables or database have changed here.
    pub fn note_settings(&mut self) {
        self.twin.iter_mut().for_each(|twin| twin.has_settings = false);
    }

    pub fn reset(&mut self) {
        self.note_settings();
        if std::mem::take(&mut self.holds) {
            self.twin = None;
        }
    }
}

fn aborted() -> Error {
    let message = "Got temporary error 4010 'Node failure caused abort of transaction' from Epochline";
    Error::new(Code::NODE_FAILURE, message)
}

/// No error number says "perhaps", but a lost connection does.
fn in_doubt() -> Error {
    tracing::warn!("closing a connection, as the leader failed while its statement may have taken effect");
    Error::new(Code::CONNECTION_LOST, "The leader failed, and the statement may have taken effect")
}

/// For work without a result.
struct NoRows;

impl ResultSink for NoRows {
    fn columns(&mut self, _: &[ColumnInfo]) {}
    fn cell(&mut self, _: Cell<'_>) {}
    fn is_full(&self) -> bool {
        false
    }
    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Session {
    /// Whether statements must go through `forward`.
    #[inline]
    pub(in crate::sql) fn may_be_elsewhere(&self) -> bool {
        self.services.cluster().is_some_and(|cluster| self.forwarding.is_some() || !cluster.leads_now())
    }

    /// Runs a statement on the leader. `None` if it is to run here.
    pub(in crate::sql) async fn forward(
        &mut self,
        work: Work<'_>,
        sink: &mut impl ResultSink,
    ) -> Option<Result<Outcome>> {
        match self.forward_until_answered(work, sink).await {
            Ok(Some(done)) => {
                self.environment.begin_statement();
                self.environment.replace_warnings(done.warnings, done.warning_count);
                sink.warnings(done.warning_count);
                Some(done.result)
            }
            Ok(None) => None,
            Err(error) => {
                self.environment.begin_statement();
                Some(self.conclude(Err(error), sink))
            }
        }
    }

    async fn forward_until_answered(&mut self, work: Work<'_>, sink: &mut impl ResultSink) -> Result<Option<Done>> {
        let cluster = self.services.cluster().expect("only a cluster's sessions forward").clone();
        let (mut deadline, mut is_level) = (None, false);
        loop {
            let route = cluster.route_after(0).await;
            if route.as_ref().ok() == Some(&Route::Here) && self.forwarding.as_ref().is_none_or(|it| !it.holds) {
                self.forwarding = None;
                return Ok(None);
            }
            let kind = self.kind_of(&work)?;
            let route = route.inspect_err(|_| self.abandon_transaction())?;
            let new = || {
                let receipts = ReceiptBox::new(&cluster);
                Box::new(Forwarding { cluster: cluster.clone(), receipts, twin: None, statements: 0, holds: false })
            };
            let forwarding = self.forwarding.get_or_insert_with(new);
            forwarding.twin.take_if(|twin| twin.route != route);
            if forwarding.holds && forwarding.twin.as_ref().is_none_or(|twin| twin.is_stand_in) {
                self.abandon_transaction();
                return if kind == Kind::Rollback { Ok(Some(self.done(Outcome::default()))) } else { Err(aborted()) };
            }
            if let Kind::Local { sets, commits, needs_binlog } = kind {
                if sets {
                    forwarding.note_settings();
                }
                if commits && self.in_transaction() {
                    Box::pin(self.forward_until_answered(Work::Query(b"COMMIT"), &mut NoRows))
                        .await?
                        .map(|it| it.result)
                        .transpose()?;
                }
                if needs_binlog && !std::mem::replace(&mut is_level, true) {
                    self.draw_level(&cluster).await.inspect_err(|_| self.abandon_transaction())?;
                    // The twin may have been lost meanwhile.
                    continue;
                }
                return Ok(None);
            }

            let (was_sent, has_answered) = match self.exchange(route, work.clone(), kind.sets(), sink).await {
                Ok(Reply::Done(done)) => return Ok(Some(done)),
                Ok(Reply::Closed(_)) => return Err(in_doubt()),
                Err(Failure::Link { was_sent, has_answered }) => (was_sent, has_answered),
                Err(Failure::Client(error)) => {
                    self.abandon_transaction();
                    return Err(error);
                }
            };
            match kind {
                Kind::Opaque if was_sent => return Err(in_doubt()),
                Kind::Write | Kind::Control { .. } if was_sent => match self.find_receipt(&cluster).await? {
                    Some(receipt) if kind == Kind::Write => return Ok(Some(self.answer_from(receipt))),
                    Some(_) => return Err(in_doubt()),
                    None => {}
                },
                _ => {}
            }
            // Nothing of it counts, so it can run again unless the client has seen a part.
            if has_answered || Instant::now() > *deadline.get_or_insert(Instant::now() + cluster.patience()) {
                self.abandon_transaction();
                // A client that was asked for a file takes no answer before it has sent it all.
                while sink.read_file(&mut Vec::new()).await? {}
                return Err(aborted());
            }
            self.hang_up.check()?;
            runtime::sleep(cluster.config.timeout / 64).await;
        }
    }

    fn abandon_transaction(&mut self) {
        self.rollback();
        self.forwarding.iter_mut().for_each(|it| (it.twin, it.holds) = (None, false));
    }

    fn done(&mut self, outcome: Outcome) -> Done {
        self.row_count = Some(outcome.affected_rows);
        let context = self.context(false);
        Done {
            result: Ok(outcome),
            warnings: Vec::new(),
            warning_count: 0,
            context,
            in_transaction: false,
            holds: false,
        }
    }

    fn answer_from(&mut self, receipt: Receipt) -> Done {
        self.rollback();
        self.forwarding.iter_mut().for_each(|it| it.holds = receipt.holds_locks);
        self.last_insert_id = receipt.generated_id.unwrap_or(self.last_insert_id);
        let Receipt { affected_rows, last_insert_id, .. } = receipt;
        self.done(Outcome { affected_rows, last_insert_id, ..Outcome::default() })
    }

    /// Whether the last statement has committed.
    async fn find_receipt(&mut self, cluster: &Cluster) -> Result<Option<Receipt>> {
        let statement = self.forwarding.as_ref().map_or(0, |it| it.statements);
        // A new twin is opened only once the old one has ended, and so it can commit no more.
        self.draw_level(cluster).await.map_err(|_| in_doubt())?;
        Ok(self.forwarding.as_ref().and_then(|it| it.receipts.find(statement)))
    }

    /// Waits until this node has all that the leader has committed, in closed epochs.
    async fn draw_level(&mut self, cluster: &Cluster) -> Result<()> {
        let (deadline, engine) = (Instant::now() + cluster.patience(), self.services.engine.clone());
        while Instant::now() < deadline {
            let route = cluster.route_after(0).await?;
            if route == Route::Here {
                return Ok(());
            }
            if let Ok(Reply::Closed(epoch)) = self.exchange(route, Work::CloseEpoch, false, &mut NoRows).await
                && runtime::timeout(cluster.config.timeout, engine.wait_until_settled(epoch)).await.is_ok()
                && cluster.route_now() == Some(route)
            {
                return Ok(());
            }
            runtime::sleep(cluster.config.timeout / 64).await;
        }
        Err(aborted())
    }

    async fn open_twin(&self, cluster: &Cluster, leader: NodeId, address: u64) -> Result<Link> {
        let (mut link, login) = (cluster.open_session(leader).await?, &self.login);
        let (connection_id, user, credential) = (login.connection_id, login.user.clone(), login.access.credential());
        let (collation_id, found_rows) = (login.collation_id, login.found_rows);
        let own =
            |name: &&str| Some((name.to_string(), self.services.admin.get(&self.variables, Scope::Global, name).ok()?));
        let node_variables = NODE_VARIABLES.iter().filter_map(own).collect();
        link.send(&Opening::Twin {
            address,
            node_variables,
            connection_id,
            user,
            collation_id,
            found_rows,
            credential,
        })
        .await?;
        link.receive().await.map(|()| link)
    }

    /// After a failure there is no twin.
    async fn exchange(
        &mut self,
        route: Route,
        work: Work<'_>,
        sets: bool,
        sink: &mut impl ResultSink,
    ) -> Result<Reply, Failure> {
        let (Route::Via { leader, reign }, Some(forwarding)) = (route, &mut self.forwarding) else {
            return Err(Failure::Link { was_sent: false, has_answered: false });
        };
        forwarding.statements += 1;
        let (cluster, address, number) =
            (forwarding.cluster.clone(), forwarding.receipts.address, forwarding.statements);
        let is_stand_in = forwarding.holds;
        let mut is_lost = pin!(cluster.loses(leader, reign));
        let mut twin = match forwarding.twin.take().filter(|twin| twin.route == route) {
            Some(twin) => twin,
            None => tokio::select! {
                biased;
                Ok(link) = Box::pin(self.open_twin(&cluster, leader, address)) => Twin { link, route, has_settings: false, is_stand_in },
                () = &mut is_lost => return Err(Failure::Link { was_sent: false, has_answered: false }),
                () = runtime::sleep(cluster.config.timeout) => return Err(Failure::Link { was_sent: false, has_answered: false }),
            },
        };
        self.services.admin.refresh_numbering(&mut self.variables);
        let request = Request { number, work, context: self.context(!twin.has_settings), wants_settings: sets };
        let (mut has_answered, hang_up) = (false, self.hang_up.clone());
        let interrupt = async {
            hang_up.happened().await;
            if let Ok(mut link) = Box::pin(cluster.open_session(leader)).await {
                let _ = link.send(&Opening::Interruption { address }).await;
                let _ = link.receive::<()>().await;
            }
            std::future::pending().await
        };
        let reply = tokio::select! {
            biased;
            reply = converse(&mut twin.link, &request, is_lost, sink, &mut has_answered) => reply,
            never = interrupt => never,
        };
        let mut reply =
            reply.map_err(|error| error.map_or(Failure::Link { was_sent: true, has_answered }, Failure::Client))?;
        let forwarding = self.forwarding.as_mut().expect("it was there above");
        twin.has_settings = true;
        twin.is_stand_in &= !matches!(reply, Reply::Done(_));
        forwarding.twin = Some(twin);
        if let Reply::Done(done) = &mut reply {
            forwarding.holds = done.holds;
            self.mirror_transaction(done.in_transaction);
            let settings = done.context.settings.take();
            self.take_context(super::Context { settings, ..done.context });
        }
        Ok(reply)
    }
}

/// Fails with the client's error, or with none if the link has failed.
async fn converse(
    link: &mut Link,
    request: &Request<'_>,
    mut is_lost: impl Future<Output = ()> + Unpin,
    sink: &mut impl ResultSink,
    has_answered: &mut bool,
) -> Result<Reply, Option<Error>> {
    // Only the link's waits are cut short, as the client's connection must stay whole.
    async fn unless<T>(
        is_lost: &mut (impl Future<Output = ()> + Unpin),
        step: impl Future<Output = Result<T>>,
    ) -> Result<T, Option<Error>> {
        tokio::select! {
            biased;
            done = step => done.map_err(|_| None),
            () = is_lost => Err(None),
        }
    }
    unless(&mut is_lost, link.send(request)).await?;
    loop {
        let packet = unless(&mut is_lost, link.receive_packet()).await?;
        let mut rest = &packet[..];
        while !rest.is_empty() {
            let answer;
            (answer, rest) = decode(rest).map_err(|_| None)?;
            *has_answered = true;
            match answer {
                Answer::Columns(columns) => sink.columns(&columns),
                Answer::Cell(cell) => sink.cell(cell),
                Answer::Flush => sink.flush().await?,
                Answer::AskForFile(name) => {
                    let asked = sink.ask_for_file(name).await;
                    unless(&mut is_lost, link.send(&asked)).await?;
                }
                Answer::ReadFile => {
                    let mut piece = Vec::new();
                    let read: Result<bool> = Ok(sink.read_file(&mut piece).await?);
                    let write = |out: &mut Vec<u8>| {
                        Link::encode(&read, out);
                        out.append(&mut piece);
                    };
                    unless(&mut is_lost, link.send_with(write)).await?;
                }
                Answer::Closed(epoch) => return Ok(Reply::Closed(epoch)),
                Answer::Done(done) => return Ok(Reply::Done(done)),
            }
        }
        if sink.is_full() {
            sink.flush().await?;
        }
    }
}

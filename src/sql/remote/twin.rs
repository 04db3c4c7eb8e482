//! The leader's end: a session that stands for one on another node, and ends when that node falls silent.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::{Answer, Done, Opening, Request, Work};
use crate::cluster::{Link, Receipt, decode};
use crate::error::{Code, Error, Result};
use crate::mysql::{Cell, ColumnInfo, ResultSink};
use crate::runtime;
use crate::sql::{HangUp, Login, Services, Session};

/// An answer is sent in pieces of about this size.
const FULL_BYTES: usize = 64 << 10;

enum Order {
    Interrupt,
    End,
}

/// By the address of their receipts.
#[derive(Default)]
pub struct Twins(Mutex<HashMap<u64, mpsc::Sender<Order>>>);

impl Twins {
    async fn order(&self, address: u64, order: Order) -> Option<mpsc::Sender<Order>> {
        let twin = self.0.lock().get(&address)?.clone();
        twin.send(order).await.ok().map(|()| twin)
    }
}

/// The link, as the twin's client.
struct Line {
    link: Link,
    output: Vec<u8>,
    has_ended: watch::Receiver<bool>,
}

async fn unless_ended<T>(has_ended: &mut watch::Receiver<bool>, step: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        _ = has_ended.wait_for(|&ended| ended) => Err(Error::new(Code::CONNECTION_LOST, "The client's node is gone")),
        done = step => done,
    }
}

impl Line {
    async fn send(&mut self, last: Option<Answer<'_>>) -> Result<()> {
        last.inspect(|last| Link::encode(last, &mut self.output));
        let output = &mut self.output;
        let sent = unless_ended(&mut self.has_ended, self.link.send_with(|out| out.append(output))).await;
        self.output.shrink_to(4 * FULL_BYTES);
        sent
    }

    async fn receive(&mut self) -> Result<Bytes> {
        unless_ended(&mut self.has_ended, self.link.receive_packet()).await
    }
}

impl ResultSink for Line {
    fn columns(&mut self, columns: &[ColumnInfo]) {
        Link::encode(&Answer::Columns(columns.to_vec()), &mut self.output);
    }

    fn cell(&mut self, cell: Cell<'_>) {
        Link::encode(&Answer::Cell(cell), &mut self.output);
    }

    fn is_full(&self) -> bool {
        self.output.len() >= FULL_BYTES
    }

    async fn flush(&mut self) -> Result<()> {
        self.send((!self.is_full()).then_some(Answer::Flush)).await
    }

    async fn ask_for_file(&mut self, name: &[u8]) -> Result<()> {
        self.send(Some(Answer::AskForFile(name))).await?;
        decode(&self.receive().await?)?.0
    }

    async fn read_file(&mut self, input: &mut Vec<u8>) -> Result<bool> {
        self.send(Some(Answer::ReadFile)).await?;
        let packet = self.receive().await?;
        let (read, piece) = decode(&packet)?;
        input.extend_from_slice(piece);
        read
    }
}

/// Serves a link that another node has opened for a session. `hang_up` watches its socket.
pub async fn host(services: Arc<Services>, mut link: Link, hang_up: HangUp) -> Result<()> {
    let seat = services.seat.as_ref().expect("only a cluster has links");
    let (cluster, twins, peer) = (&seat.cluster, &seat.twins, link.peer);
    let Ok(opening) = runtime::timeout(cluster.patience(), link.receive()).await else { return Ok(()) };
    let (address, login, node_variables) = match opening? {
        Opening::Twin { address, connection_id, user, collation_id, found_rows, credential, node_variables } => {
            let (host, access) = (credential.host.clone(), seat.accounts.access(credential));
            (address, Login { connection_id, user, host, collation_id, found_rows, access }, node_variables)
        }
        Opening::Interruption { address } => {
            twins.order(address, Order::Interrupt).await;
            return link.send(&()).await;
        }
    };
    while let Some(earlier) = twins.order(address, Order::End).await {
        earlier.closed().await;
    }
    let ((sender, mut orders), (end, has_ended)) = (mpsc::channel(1), watch::channel(false));
    twins.0.lock().insert(address, sender);
    let serve = async {
        let mut session = Session::new(services.clone(), login)?;
        session.node_variables = node_variables;
        session.watch_for(hang_up.clone());
        link.send(&()).await?;
        session.answer_requests(Line { link, output: Vec::new(), has_ended }, address).await
    };
    let obey = async {
        loop {
            let ends = tokio::select! {
                biased;
                order = orders.recv() => !matches!(order, Some(Order::Interrupt)),
                () = cluster.misses(peer) => true,
            };
            hang_up.kill();
            end.send_if_modified(|has_ended| ends && !std::mem::replace(has_ended, true));
        }
    };
    let served = tokio::select! {
        biased;
        served = serve => served,
        never = obey => never,
    };
    twins.0.lock().remove(&address);
    served
}

impl Session {
    async fn answer_requests(&mut self, mut line: Line, address: u64) -> Result<()> {
        loop {
            let packet = line.receive().await?;
            let (Request { number, work, context, wants_settings }, _) = decode(&packet)?;
            self.hang_up.begin_request();
            self.take_context(context);
            self.receipt =
                Some(Receipt { address, statement: number, holds_locks: self.holds_locks(), ..Receipt::default() });
            let result = match work {
                Work::Query(sql) => self.query(sql, &mut line).await,
                Work::Execute { sql, database, encoding, params } => match self.recall(sql, database, encoding) {
                    Ok(mut prepared) => self.execute(&mut prepared, &params, &mut line).await,
                    Err(error) => Err(error),
                },
                Work::CloseEpoch => {
                    let engine = &self.services.engine;
                    engine.close_epoch().await;
                    line.send(Some(Answer::Closed(engine.last_place().epoch))).await?;
                    continue;
                }
            };
            // The other node then runs the statement on the next leader.
            if let Some(error) =
                result.as_ref().err().filter(|it| [Code::SHUTTING_DOWN, Code::CONNECTION_LOST].contains(&it.code()))
            {
                return Err(error.clone());
            }
            let done = Done {
                result,
                warnings: self.environment.warnings(),
                warning_count: self.environment.warning_count(),
                context: self.context(wants_settings),
                in_transaction: self.in_transaction(),
                holds: self.holds_locks() || self.holds_transaction() || self.comparison.is_some(),
            };
            line.send(Some(Answer::Done(done))).await?;
        }
    }
}

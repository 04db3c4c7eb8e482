//! Connections that arrive from other nodes, and the calls that keep the cluster together: Raft's, and pings.
//!
//! Calls are JSON, which lets a later release add fields.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};

use super::agreement::{Agreement, RaftCall};
use super::contact::Ping;
use super::link::Purpose;
use super::{Cluster, Link, NodeId};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, TcpStream};

/// Connections that have not yet proved themselves.
const MAX_STRANGERS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Ping(Ping),
    Raft(Box<RaftCall>),
}

pub(super) fn to_json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("no message has a map that JSON could refuse")
}

fn from_json<T: DeserializeOwned>(packet: &[u8]) -> Result<T> {
    serde_json::from_slice(packet).map_err(|error| Error::new(Code::MALFORMED_PACKET, error.to_string()))
}

/// Makes calls to one node, one at a time.
pub(super) struct Caller {
    cluster: Arc<Cluster>,
    peer: NodeId,
    patience: Duration,
    link: Option<Link>,
}

impl Caller {
    pub fn new(cluster: &Arc<Cluster>, peer: NodeId, patience: Duration) -> Self {
        Self { cluster: cluster.clone(), peer, patience, link: None }
    }

    pub async fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        let exchange = async {
            // Taken out, so that a call that fails or is abandoned leaves no answer behind for the next.
            let mut link = match self.link.take() {
                Some(link) => link,
                None => self.cluster.doorman.connect(self.peer, Purpose::Calls).await?,
            };
            link.send_with(|out| out.extend(to_json(call))).await?;
            let answer = from_json(&link.receive_packet().await?)?;
            self.link = Some(link);
            Ok(answer)
        };
        let silent = |_| Error::new(Code::CONNECTION_LOST, "it does not answer");
        runtime::timeout(self.patience, exchange).await.map_err(silent)?
    }
}

pub(super) async fn accept(agreement: Rc<Agreement>, mut arrivals: mpsc::Receiver<std::net::TcpStream>) {
    let (places, mut count) = (Arc::new(Semaphore::new(MAX_STRANGERS)), 0);
    while let Some(socket) = arrivals.recv().await {
        let (Ok(place), agreement) = (places.clone().try_acquire_owned(), agreement.clone()) else { continue };
        count += 1;
        runtime::spawn(async move {
            let (mut stream, cluster) = (TcpStream::from_std(socket).ok()?, agreement.cluster.clone());
            let purpose = Purpose::read(&mut stream).await?;
            if purpose == Purpose::Calls {
                let link = cluster.doorman.accept(stream, purpose).await.ok()?;
                drop(place);
                return answer_calls(&agreement, link).await.ok();
            }
            let socket = stream.into_std().ok()?;
            // The feeds share the clock's core, where a settled epoch wakes them cheaply.
            let core = if purpose == Purpose::Feed { cluster.cores.count() - 1 } else { count };
            agreement.cluster.cores.spawn(core, move || async move {
                let raw_socket = std::os::fd::AsRawFd::as_raw_fd(&socket);
                let link = cluster.doorman.accept(TcpStream::from_std(socket).ok()?, purpose).await.ok()?;
                drop(place);
                match purpose {
                    Purpose::Feed => cluster.feed(link).await,
                    _ => cluster.host.get()?(link, raw_socket).await,
                }
                Some(())
            });
            Some(())
        });
    }
}

async fn answer_calls(agreement: &Agreement, mut link: Link) -> Result<()> {
    // Raft is silent between some nodes for good. A caller whose link was dropped makes another.
    let idle_limit = 10 * agreement.cluster.patience();
    while let Ok(packet) = runtime::timeout(idle_limit, link.receive_packet()).await {
        let answer = match from_json(&packet?)? {
            Call::Ping(ping) => to_json(&agreement.cluster.answer_ping(link.peer, ping)),
            Call::Raft(call) => agreement.answer(*call).await?,
        };
        link.send_with(|out| out.extend(answer)).await?;
    }
    Ok(())
}

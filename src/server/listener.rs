//! Accepts connections and deals them to the cores in turn.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::connection::{self, Shared};
use crate::runtime::{self, Cores, TcpListener};

/// Out of descriptors, accepting fails at once, again and again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub async fn next(listener: &TcpListener) -> (std::net::TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(arrival) => return arrival,
            Err(error) => {
                tracing::warn!("could not accept a connection: {error}");
                runtime::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

pub async fn accept(listener: TcpListener, cores: &Cores, shared: &Arc<Shared>) -> ! {
    // A connection's id names its locks on the leader, so each node has a range of its own.
    let ids = shared.services.cluster().map_or(1..=u32::MAX, |cluster| {
        let first = cluster.config.node_id << 24;
        first..=first | 0xff_ffff
    });
    loop {
        for id in ids.clone() {
            let ((socket, peer), shared) = (next(&listener).await, shared.clone());
            drop(cores.spawn(id as usize, move || connection::serve(shared, socket, peer, id)));
        }
    }
}

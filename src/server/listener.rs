//! Accepts connections and deals them to the cores in turn.

use std::sync::Arc;
use std::time::Duration;

use super::connection::{self, Shared};
use crate::runtime::{self, Cores, TcpListener};

/// Out of descriptors, accepting fails at once, again and again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub async fn accept(listener: TcpListener, cores: &Cores, shared: &Arc<Shared>) -> ! {
    let mut id = 0u32;
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                id = id.checked_add(1).unwrap_or(1);
                let shared = shared.clone();
                drop(cores.spawn(id as usize, move || connection::serve(shared, socket, peer, id)));
            }
            Err(error) => {
                tracing::warn!("could not accept a connection: {error}");
                runtime::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

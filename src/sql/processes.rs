//! The server's connections, for SHOW PROCESSLIST, KILL and SHUTDOWN.
//!
//! A connection keeps its state on its own core and is asked by message, so its requests take no lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

const MAILBOX_ORDERS: usize = 4;

pub enum Order {
    Describe(oneshot::Sender<Process>),
    Kill { only_query: bool },
}

/// A row of SHOW PROCESSLIST.
pub struct Process {
    pub id: u32,
    pub user: String,
    pub host: String,
    pub database: Option<String>,
    pub command: &'static str,
    pub seconds: u64,
    /// Never one that may hold a password.
    pub statement: Option<String>,
    /// Only an account with SYSTEM_USER may kill it.
    pub is_system: bool,
}

#[derive(Default)]
pub struct Processes {
    mailboxes: Mutex<BTreeMap<u32, mpsc::Sender<Order>>>,
    /// Notified by SHUTDOWN.
    pub shutdown: Notify,
}

/// A connection's place in the list, for as long as this lives.
pub struct Mailbox {
    pub orders: mpsc::Receiver<Order>,
    processes: Arc<Processes>,
    id: u32,
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.processes.mailboxes.lock().remove(&self.id);
    }
}

impl Processes {
    pub fn enlist(self: &Arc<Self>, id: u32) -> Mailbox {
        let (sender, orders) = mpsc::channel(MAILBOX_ORDERS);
        self.mailboxes.lock().insert(id, sender);
        Mailbox { orders, processes: self.clone(), id }
    }

    pub fn count(&self) -> usize {
        self.mailboxes.lock().len()
    }

    /// `None` if the connection has gone.
    pub async fn send(&self, id: u32, order: Order) -> Option<()> {
        let mailbox = self.mailboxes.lock().get(&id)?.clone();
        mailbox.send(order).await.ok()
    }

    pub async fn describe(&self, id: u32) -> Option<Process> {
        self.ask(id).await?.await.ok()
    }

    async fn ask(&self, id: u32) -> Option<oneshot::Receiver<Process>> {
        let (reply, answer) = oneshot::channel();
        self.send(id, Order::Describe(reply)).await.map(|()| answer)
    }

    pub async fn list(&self) -> Vec<Process> {
        let ids: Vec<u32> = self.mailboxes.lock().keys().copied().collect();
        let (mut answers, mut list) = (Vec::new(), Vec::new());
        for id in ids {
            answers.extend(self.ask(id).await);
        }
        for answer in answers {
            list.extend(answer.await);
        }
        list
    }
}

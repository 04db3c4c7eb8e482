//! The replica: receiver, relay log and applier.
//!
//! The receiver cuts the source's stream into whole transactions, so a broken link never leaves half an
//! epoch applied or rows locked while the network stalls. They pass through the relay, in memory while the
//! applier keeps up and in mapped files otherwise. The applier deals each epoch's rows to a worker on every
//! core, and commits them as one transaction with the status row from which it would resume.
//!
//! A channel may have several sources that log the same epochs. The receiver then asks by epoch, and the ledger
//! counts by history, so it does not matter which of them an epoch comes from.

mod applier;
mod channel;
mod dependent;
mod failover;
mod group;
mod handover;
mod json_diff;
mod keyless;
mod lag;
mod ledger;
mod login;
mod origins;
mod pass;
mod place;
mod receiver;
mod relay;
mod reshape;
mod restored;
mod router;
mod rules;
mod script;
mod settings;
mod source_session;
mod statement;
mod status;
mod truncate;
mod workers;

pub use applier::Applier;
pub use channel::{Replica, ReplicaConfig, Threads, Tuning};
pub use group::{Group, Grouper};
pub use origins::{FORGOTTEN, Origins};
pub use restored::{record_original, record_restored_epoch};
pub use rules::{ApplyRules, SkippedErrors};
pub use script::Script;
pub use settings::SourceTls;
pub use status::{ReceiverState, ReplicaStatus};

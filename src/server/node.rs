//! Everything below SQL, wired together: the engine, its binlog and its replica.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::binlog::{Binlog, BinlogConfig, Identity, Retention, Tail};
use crate::conflict;
use crate::recovery::{self, Checkpointer, Membership, RedoLimits, Restart};
use crate::replica::{Replica, ReplicaConfig, Threads};
use crate::runtime::Cores;
use crate::schema::{Filters, LogFormat};
use crate::suma::Limits;
use crate::txn::{Cadence, Durability, Engine, EngineConfig, LogPolicy};

/// What the binlog does beyond its defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogOptions {
    pub empty_epochs: bool,
    pub origins: bool,
    pub transaction_dependency: bool,
    pub compression: bool,
    pub compression_level: u64,
    pub filters: Filters,
}

#[derive(Clone, Debug)]
pub struct NodeConfig {
    pub datadir: PathBuf,
    pub server_id: u32,
    pub history: u128,
    pub durability: Durability,
    pub time_between_epochs: Duration,
    pub time_between_global_checkpoints: Duration,
    pub max_buffered_epochs: usize,
    pub max_buffered_epoch_bytes: usize,
    /// Bytes of rows and indexes past which writes get error 1114.
    pub data_memory: u64,
    /// A checkpoint starts when the redo since the last one exceeds both this and that checkpoint's size.
    pub checkpoint_redo_bytes: u64,
    /// The base name of the binlog's files.
    pub log_bin: Option<String>,
    pub max_binlog_size: u64,
    pub retention: Retention,
    pub log_replica_updates: bool,
    pub log_apply_status: bool,
    pub log_format: LogFormat,
    pub log_transaction_id: bool,
    pub log_empty_update: bool,
    pub log_options: LogOptions,
    pub replica: ReplicaConfig,
    /// For a node of a cluster. It starts as a follower, with its channel stopped.
    pub membership: Option<Membership>,
}

#[derive(Clone)]
pub struct Node {
    pub engine: Arc<Engine>,
    pub binlog: Option<Arc<Binlog>>,
    pub replica: Arc<Replica>,
    pub identity: Identity,
    pub checkpointer: Arc<Checkpointer>,
}

impl Node {
    /// Recovers the data and starts all background work. Recovery blocks the calling thread.
    pub async fn start(config: NodeConfig, cores: &Cores) -> io::Result<Self> {
        let identity = Identity { server_id: config.server_id, history: config.history };
        let binlog_config = config.log_bin.map(|base_name| BinlogConfig {
            folder: config.datadir.clone(),
            base_name,
            max_file_bytes: config.max_binlog_size,
            retention: config.retention,
            identity,
        });
        let mut tail = binlog_config.as_ref().map(Tail::read).transpose()?;
        let log = LogPolicy {
            // The redo of a node without a binlog feeds those that have one.
            binlog: binlog_config.is_some() || config.membership.is_some(),
            replica_updates: config.log_replica_updates,
            apply_status: config.log_apply_status,
            format: config.log_format,
        };
        let buffer_limits =
            Limits { max_epochs: config.max_buffered_epochs, max_bytes: config.max_buffered_epoch_bytes };
        let recovered = recovery::read(Restart {
            folder: &config.datadir,
            partitions: cores.count(),
            data_memory: config.data_memory,
            binlog_covers: tail.as_ref().and_then(Tail::covered),
            membership: config.membership.as_ref(),
        })?;
        if let Some((config, tail)) = binlog_config.as_ref().zip(tail.as_mut()) {
            tail.verify(config, &recovered.catalog, &recovered.backlog)?;
        }
        Replica::verify(&config.datadir)?;
        // Nothing is damaged, so the folder may be changed from here on.
        let last_checkpoint = recovered.last_checkpoint;
        let server_ids = config.membership.as_ref().map_or(vec![config.server_id], |it| it.server_ids.clone());
        let (engine, mut backlog) = recovered.open(
            EngineConfig { server_id: server_ids[0], history: config.history, log, buffer_limits },
            config.durability,
        )?;
        engine.set_own_server_ids(server_ids);
        if config.membership.is_some() {
            engine.follow(std::mem::take(&mut backlog.epochs));
        }
        let (switches, options) = (&engine.switches, config.log_options);
        switches.transaction_id.store(config.log_transaction_id, Relaxed);
        switches.empty_update.store(config.log_empty_update, Relaxed);
        switches.empty_epochs.store(options.empty_epochs, Relaxed);
        switches.origins.store(options.origins, Relaxed);
        switches.transaction_dependency.store(options.transaction_dependency, Relaxed);
        switches.compression.store(options.compression, Relaxed);
        *switches.filters.lock() = options.filters;
        engine.set_rule_book(conflict::rule_book);

        // The writer shares the clock's core, so that handing it an epoch wakes nobody.
        let mut binlog = None;
        if let Some((config, tail)) = binlog_config.zip(tail) {
            let engine = engine.clone();
            let started = cores.spawn(cores.count() - 1, move || Binlog::start(config, engine, tail, backlog));
            binlog = Some(started.await.map_err(io::Error::other)??);
        }
        binlog.iter().for_each(|binlog| binlog.tuning.compression_level.store(options.compression_level, Relaxed));
        let (epoch, global_checkpoint) = (config.time_between_epochs, config.time_between_global_checkpoints);
        engine.start(cores, Cadence { epoch, global_checkpoint });
        let kept_bytes = config.membership.as_ref().map_or(0, |membership| membership.kept_redo_bytes);
        let (folder, limits) =
            (config.datadir.clone(), RedoLimits { min_bytes: config.checkpoint_redo_bytes, kept_bytes });
        let checkpointer = Checkpointer::new(engine.clone(), binlog.clone(), folder, limits, last_checkpoint);
        let background = checkpointer.clone();
        cores.spawn(0, || background.run());

        let replica = Replica::open(engine.clone(), cores.clone(), config.datadir, config.server_id, config.replica)?;
        if config.membership.is_none()
            && let Err(error) = replica.start_by_itself(true).await
        {
            tracing::error!("the replica does not start: {error}");
        }
        Ok(Self { engine, binlog, replica, identity, checkpointer })
    }

    /// Takes a checkpoint now.
    pub async fn checkpoint(&self) -> io::Result<()> {
        self.checkpointer.take().await
    }

    /// Leaves the data folder so that the next start has nothing to mend.
    pub async fn shutdown(&self) {
        self.replica.stop(Threads::BOTH).await;
        self.engine.stop_commits();
        if let Some(binlog) = &self.binlog {
            binlog.close().await;
        }
        self.engine.sync().await;
    }
}

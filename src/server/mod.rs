//! The server process: settings, the data folder, the listener and its connections.
//!
//! The main thread accepts connections and waits for a signal. Everything else runs on the cores.

mod activity;
mod backup;
mod certificates;
mod client_watch;
mod connection;
mod datadir;
mod dump;
mod listener;
mod login;
mod metrics;
mod mysqld_options;
mod node;
mod options;
mod reporting;
mod restore;
mod seated;
mod settings;
mod statements;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;

use crate::accounts::Accounts;
use crate::cluster::{Cluster, Role};
use crate::mysql::{AuthPlugin, Authenticator, Secret, TlsAcceptor};
use crate::runtime::{self, Backend, Cores, TcpListener};
use crate::sql::admin::{Admin, Scope};
use crate::sql::{Seat, Services};
use crate::value::Value;
pub use connection::{Shared, serve};
pub use datadir::{DataFolder, PASSWORD_VARIABLE, ROOT, client_command, new_password, write_option_file};
pub use metrics::{Metrics, Phase};
pub use node::{LogOptions, Node, NodeConfig};
pub use reporting::Reporting;
pub use restore::{Restore, Restored, Stage, restore};
pub use seated::{ClusterOptions, leave, take_part};
pub use settings::Settings;

/// The first line on standard output, followed by the address, once clients can connect.
pub const READY_PREFIX: &str = "Epochline is ready on ";
/// Descriptors kept for logs, rings and the receiver.
const RESERVED_FILES: u64 = 128;
/// For the answer to SHUTDOWN to reach its client.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(100);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);

/// Serves until SIGTERM, SIGINT or SHUTDOWN.
pub fn run(mut settings: Settings) -> io::Result<()> {
    runtime::ignore_file_size_signal();
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // Whatever can be refused comes before the first write to the data folder.
    let password = datadir::password_from_environment()?;
    if settings.reset_root && password.is_none() {
        return Err(io::Error::other(format!("--reset-root-password needs the new password in {PASSWORD_VARIABLE}")));
    }
    let given_tls =
        (settings.ssl && settings.tls.cert.is_some()).then(|| TlsAcceptor::new(&settings.tls)).transpose()?;
    let seat = seated::Reservation::new(&settings)?;
    if settings.cluster.role() == Some(Role::Arbiter) {
        return seat.expect("it has a role").arbitrate(&settings);
    }
    // A node may wait long for its cluster, and its clients should turn to another meanwhile.
    let bind = if seat.is_some() { TcpListener::reserve } else { TcpListener::bind };
    let socket = bind(settings.address()).map_err(|error| {
        let address = settings.address();
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}; check --port and --bind-address"))
    })?;
    let address = socket.local_addr()?;
    let metrics = Metrics::start(settings.reporting.metrics_address)?;
    fit_connections_to_open_files(&mut settings.max_connections);
    let backend = choose_backend(settings.backend)?;
    let cpus = if settings.cpus.is_empty() { Cores::available_cpus() } else { settings.cpus.clone() };
    let cores = Cores::start(&cpus, backend)?;

    let mut folder = DataFolder::open(&settings.datadir, password.as_deref())?;
    let cluster = seat.map(|seat| seat.take(&settings, &mut folder, &cores, &metrics)).transpose()?;
    if cluster.is_none() && folder.identity.is_in_cluster && !settings.cluster.salvages {
        let why = "this is the data folder of a cluster's node; start it with its --node-id and --cluster, \
                   or with --salvage to take a backup of it";
        return Err(runtime::about(&folder.path)(io::Error::other(why)));
    }
    let (history, uuid) = (folder.identity.history.as_u128(), folder.identity.server_uuid.to_string());
    let mut config = settings.node_config(folder.path.clone(), history, uuid, address.port());
    config.membership = cluster.as_deref().map(Cluster::membership);
    if settings.cluster.salvages {
        config.membership = Some(crate::cluster::stored_membership(&folder.path)?);
    }
    let accounts = open_accounts(&folder, password.as_deref(), settings.reset_root)?;
    restore::take_over(&config)?;
    let node = runtime::block_on(Backend::Epoll, Node::start(config.clone(), &cores))??;
    if settings.cluster.salvages {
        runtime::block_on(Backend::Epoll, seated::salvage(&node))?;
    }
    let tls = if settings.ssl && given_tls.is_none() {
        settings.tls = certificates::in_folder(&folder.path, address.ip(), &settings.tls)?;
        Some(TlsAcceptor::new(&settings.tls)?)
    } else {
        given_tls
    };
    let new_root = password.filter(|_| settings.reset_root).map(|it| Secret::new(AuthPlugin::default(), it.as_bytes()));
    let mut new_root = new_root.transpose().map_err(io::Error::other)?;
    if let Some(secret) = new_root.take_if(|_| cluster.is_none()) {
        runtime::block_on(Backend::Epoll, reset_root(&accounts, secret))?.map_err(io::Error::other)?;
    }
    let shared = Shared::new(&settings, &node, settings.globals(&config, &cpus, backend), accounts, tls, cluster)?;
    take_part(&node, &shared, &cores, new_root)?;

    let served = runtime::block_on(Backend::Epoll, async {
        if let Some(cluster) = shared.services.cluster() {
            metrics.enter(Phase::WaitingForCluster);
            cluster.ready().await;
        }
        let (termination, listener) = (runtime::termination()?, TcpListener::from_std(socket)?);
        tracing::info!("serving {:?} on {address}, with {backend:?} on CPUs {cpus:?}", folder.path);
        if !address.ip().is_loopback() && !settings.require_secure_transport {
            tracing::warn!("{address} takes connections without TLS; --require-secure-transport refuses them");
        }
        metrics.serve(&shared.services);
        announce(&folder, address);
        tokio::select! {
            () = termination => tracing::info!("shutting down"),
            () = shared.services.processes.shutdown.notified() => {
                tracing::info!("shutting down, as a client asked");
                runtime::sleep(SHUTDOWN_GRACE).await;
            }
            never = listener::accept(listener, &cores, &shared) => never,
            never = seated::report_readiness(&shared, &metrics) => match never {},
        }
        metrics.enter(Phase::Stopping);
        let shutdown = cores.spawn(0, move || async move { leave(&node, &shared).await });
        let unfinished = |_| io::Error::other("gave up waiting for the disk; the next start recovers from the logs");
        runtime::timeout(SHUTDOWN_TIMEOUT, shutdown).await.map_err(unfinished)?.map_err(io::Error::other)
    })?;
    // The cores run, and the folder stays locked, until the process ends. Freeing every row would only delay that.
    std::mem::forget((cores, folder));
    served
}

impl Shared {
    pub fn new(
        settings: &Settings,
        node: &Node,
        globals: Vec<(&'static str, Value)>,
        accounts: Arc<Accounts>,
        tls: Option<TlsAcceptor>,
        cluster: Option<Arc<Cluster>>,
    ) -> io::Result<Arc<Self>> {
        let admin = Admin::new(node.engine.clone(), node.binlog.clone(), Some(node.replica.clone()), globals)
            .with_checkpointer(node.checkpointer.clone());
        for (name, value) in settings.variables() {
            let refused = |error| io::Error::other(format!("--{}: {error}", name.replace('_', "-")));
            admin.set(&mut admin.session_variables(), Scope::Global, name, Some(value)).map_err(refused)?;
        }
        admin.apply_persisted()?;
        Ok(Arc::new(Self {
            services: Services::seated(node.engine.clone(), admin, cluster.map(|it| Seat::new(it, accounts.clone()))),
            binlog: node.binlog.clone(),
            identity: node.identity,
            accounts,
            authenticator: Authenticator::new(tls),
            login_timeout: Duration::from_secs(settings.connect_timeout_s),
            connection_slots: Semaphore::new(settings.max_connections),
            statement_slots: Semaphore::new(settings.max_prepared_statements),
        }))
    }
}

async fn reset_root(accounts: &Accounts, secret: Secret) -> crate::error::Result<()> {
    accounts.reset_root(secret).await?;
    tracing::warn!("'{ROOT}'@'%' has all privileges again, and the password in {PASSWORD_VARIABLE}");
    Ok(())
}

fn choose_backend(wanted: Option<Backend>) -> io::Result<Backend> {
    match (wanted, wanted.filter(|&backend| backend == Backend::Epoll).unwrap_or_else(Backend::detect)) {
        (Some(Backend::Uring), Backend::Epoll) => {
            Err(io::Error::other("io_uring is not allowed here; use --io-backend=auto or --io-backend=epoll"))
        }
        (_, backend) => Ok(backend),
    }
}

/// Raises the process's limit on open files as far as it may go, and returns it.
pub fn raise_open_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("could not raise the limit on open files: {error}");
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Clients must not take the descriptors that the next log file needs.
fn fit_connections_to_open_files(max_connections: &mut usize) {
    let room = raise_open_file_limit().saturating_sub(RESERVED_FILES).max(1);
    if room < *max_connections as u64 {
        tracing::warn!("the limit on open files allows only {room} connections; raise it with ulimit -n");
        *max_connections = room as usize;
    }
}

fn open_accounts(folder: &DataFolder, from_environment: Option<&str>, resets_root: bool) -> io::Result<Arc<Accounts>> {
    let mut first = Secret::from(folder.identity.root_password.clone());
    if let Some(password) = &folder.first_password {
        first = first.knowing(password.as_bytes());
    }
    let accounts = Accounts::open(&folder.path, first)?;
    // A match also spares root's first client the full exchange.
    if let Some(password) = from_environment.filter(|_| !resets_root)
        && !accounts.root().is_some_and(|root| root.secret.matches(password.as_bytes()))
    {
        tracing::warn!("{PASSWORD_VARIABLE} is ignored: root keeps its password without --reset-root-password");
    }
    Ok(accounts)
}

fn announce(folder: &DataFolder, address: SocketAddr) {
    let command = client_command(folder.option_file().as_deref(), address);
    // The server is of use even if nobody reads its output.
    let _ = io::stdout().write_all(format!("{READY_PREFIX}{address}\nConnect with: {command}\n").as_bytes());
}

//! `--metrics-address`: Prometheus metrics, liveness and readiness over HTTP.
//!
//! The endpoint starts before the data folder is opened and is given the server later, so it answers throughout
//! recovery. It has a thread of its own, and reads figures only when asked: it costs a statement nothing.

mod families;
mod http;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use self::http::Response;
use crate::runtime::{self, Backend, TcpListener};
use crate::sql::Services;

/// What the process is doing. Only `Serving` is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Recovering,
    WaitingForCluster,
    Arbiter,
    Serving,
    Stopping,
}

impl Phase {
    const ALL: [Self; 5] = [Self::Recovering, Self::WaitingForCluster, Self::Arbiter, Self::Serving, Self::Stopping];

    fn name(self) -> &'static str {
        match self {
            Self::Recovering => "recovering",
            Self::WaitingForCluster => "waiting_for_cluster",
            Self::Arbiter => "arbiter",
            Self::Serving => "serving",
            Self::Stopping => "stopping",
        }
    }
}

#[derive(Clone, Default)]
struct State {
    phase: Phase,
    /// Only while serving.
    services: Option<Arc<Services>>,
}

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<State>>);

impl Metrics {
    /// Answers, as `Phase::Recovering`, from now until the process ends. Without an address nobody can ask.
    pub fn start(address: Option<SocketAddr>) -> io::Result<Self> {
        let metrics = Self::default();
        let Some(address) = address else { return Ok(metrics) };
        let socket = TcpListener::bind(address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}; check --metrics-address"))
        })?;
        tracing::info!(address = %socket.local_addr()?, "serving /metrics, /livez and /readyz");
        let asked = metrics.clone();
        std::thread::Builder::new().name("metrics".into()).spawn(move || {
            let served = runtime::block_on(Backend::Epoll, http::serve(socket, move |path| asked.answer(path)));
            let Err(error) = served.flatten();
            tracing::error!(%error, "the metrics endpoint stops");
        })?;
        Ok(metrics)
    }

    /// Any phase but `Serving`. Lets go of the server, if it was given one.
    pub fn enter(&self, phase: Phase) {
        *self.0.lock() = State { phase, services: None };
    }

    pub fn serve(&self, services: &Arc<Services>) {
        *self.0.lock() = State { phase: Phase::Serving, services: Some(services.clone()) };
    }

    fn answer(&self, path: &str) -> Response {
        let state = self.0.lock().clone();
        match path {
            "/livez" => Response::text(200, "alive\n"),
            "/readyz" if state.phase == Phase::Serving => Response::text(200, "ready\n"),
            "/readyz" => Response::text(503, format!("not ready: {}\n", state.phase.name())),
            "/metrics" => match families::render(&state) {
                Ok(body) => Response { status: 200, content_type: families::CONTENT_TYPE, body },
                Err(error) => Response::text(500, format!("{error}\n")),
            },
            _ => Response::text(404, "try /metrics, /livez or /readyz\n"),
        }
    }
}

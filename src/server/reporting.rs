//! The settings of what the server tells about itself: its log and its metrics.

use std::net::SocketAddr;

use tracing::Level;

use super::options::choice;

#[derive(Debug, Default, PartialEq)]
pub struct Reporting {
    pub metrics_address: Option<SocketAddr>,
    pub logs_json: bool,
    pub log_level: Option<Level>,
}

impl Reporting {
    /// Empty for none.
    pub(super) fn set_metrics_address(&mut self, text: &str) -> Result<(), String> {
        let address = match text.rsplit_once(':') {
            Some(("*", port)) => format!("0.0.0.0:{port}"),
            Some(("localhost", port)) => format!("127.0.0.1:{port}"),
            _ => text.into(),
        };
        let expected = |_| "an IP address, localhost or *, and a port, such as 127.0.0.1:9306";
        self.metrics_address = (!text.is_empty()).then(|| address.parse()).transpose().map_err(expected)?;
        Ok(())
    }

    pub(super) fn set_log_format(&mut self, text: &str) -> Result<(), String> {
        choice(text, &[("text", false), ("json", true)]).map(|json| self.logs_json = json)
    }

    pub(super) fn set_log_level(&mut self, text: &str) -> Result<(), String> {
        let levels = [("error", Level::ERROR), ("warn", Level::WARN), ("info", Level::INFO)];
        choice(text, &levels).map(|level| self.log_level = Some(level))
    }
}

//! The status variables that describe the whole server. SHOW STATUS and the metrics both read them.

use std::time::Duration;

use super::Admin;
use crate::replica::ReplicaStatus;

impl Admin {
    /// `None` if no source is set, or if another node of the cluster runs the channel.
    pub fn channel(&self) -> Option<ReplicaStatus> {
        self.replica.as_ref().filter(|_| self.cluster.as_ref().is_none_or(|cluster| cluster.leads_now()))?.status()
    }

    /// A figure that has no value now, such as the lag of a server without a source, is left out.
    pub fn figures(&self) -> Vec<(&'static str, u64)> {
        let (engine, catalog) = (&self.engine, self.engine.catalog());
        let (buffered, limits) = engine.suma.usage();
        let mut figures = vec![
            ("Open_epoch", engine.open_epoch().0),
            ("Open_tables", catalog.all_tables().count() as u64),
            ("Uptime", self.uptime().as_secs()),
            ("Epochline_data_bytes", catalog.memory().used()),
            ("Epochline_data_bytes_limit", catalog.memory().limit()),
            ("Epochline_buffered_epochs", buffered.epochs as u64),
            ("Epochline_buffered_epochs_limit", limits.max_epochs as u64),
            ("Epochline_buffered_bytes", buffered.bytes as u64),
            ("Epochline_buffered_bytes_limit", limits.max_bytes as u64),
            ("Epochline_disk_full", engine.suma.is_stuck().into()),
        ];
        if let Some(binlog) = &self.binlog {
            let (epoch, rows) = binlog.logged();
            figures.extend([
                ("Epochline_logged_epoch", epoch.0),
                ("Epochline_rows_logged", rows),
                ("Epochline_binlog_bytes", binlog.files().iter().map(|(_, bytes)| bytes).sum()),
                ("Epochline_replicas", binlog.replicas().len() as u64),
            ]);
        }
        if let Some(channel) = self.channel() {
            let ms = |time: Duration| time.as_micros().div_ceil(1000).max(1) as u64;
            figures.extend(channel.lag.map(|lag| ("Epochline_replica_lag_ms", ms(lag))));
            figures.extend(channel.silence.map(|silence| ("Epochline_replica_silence_ms", ms(silence))));
            figures.push(("Epochline_replica_link_silent", channel.is_silent.into()));
        }
        figures.extend(self.conflict_status());
        figures.extend(self.session_totals());
        figures
    }
}

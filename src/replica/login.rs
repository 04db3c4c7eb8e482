//! What a copy from a source borrows from the channel.

use super::Replica;
use super::settings::Settings;
use crate::binlog::Position;
use crate::error::Result;
use crate::mysql::{Client, ConnectOptions};
use crate::runtime::Cores;
use crate::syntax::SourceOptions;

impl Replica {
    pub fn cores(&self) -> &Cores {
        &self.cores
    }

    /// Connects to the first of the sources in `options`, as a receiver with those would.
    pub async fn log_in(&self, options: &SourceOptions) -> Result<Client> {
        let mut settings = Settings::new();
        settings.change(options.clone(), &Position::default());
        let ((host, port), tls) = (settings.addresses().swap_remove(0), settings.tls.options(&self.folder));
        let Settings { user, password, compression, .. } = settings;
        let login = ConnectOptions { host, port, user, password, database: None, tls };
        Client::connect_with(&login, compression.zstd_level()).await
    }
}

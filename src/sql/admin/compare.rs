//! COMPARE 'request': checks the privileges for a step of `epochline verify`, and sends its answer.

use crate::accounts::Privileges as P;
use crate::compare::Server;
use crate::compare::wire::{Message, Request};
use crate::error::Result;
use crate::mysql::{Cell, ColumnInfo, Outcome, ResultSink, column_flag, type_code};
use crate::sql::Session;
use crate::value::Collation;

const PIECE_BYTES: usize = 256 << 10;

impl Session {
    pub(in crate::sql) async fn compare(&mut self, request: Vec<u8>, sink: &mut impl ResultSink) -> Result<Outcome> {
        // It shows all rows, as a backup does.
        self.login.access.check_any(P::BACKUP_ADMIN)?;
        let request = Message::unpack(request)?;
        if let Request::Repair { table, adopts } = &request.head {
            self.login.access.check_any(P::SUPER | P::BINLOG_ADMIN)?;
            self.login.access.check_table(P::INSERT | P::UPDATE | P::DELETE, table)?;
            if *adopts {
                self.check_writable()?;
            }
        }
        self.commit().await?;
        let (options, admin) = (self.transaction_options(), &self.services.admin);
        let uuid = admin.settings.iter().find(|(name, _)| *name == "server_uuid").map(|(_, uuid)| uuid.to_string());
        let server = Server {
            engine: &admin.engine,
            binlog: admin.binlog.as_deref(),
            replica: admin.replica.as_deref(),
            uuid: &uuid.unwrap_or_default(),
        };
        let answer = self.comparison.get_or_insert_default().answer(server, request, options).await?;

        let (type_code, flags) = (type_code::BLOB, column_flag::BLOB | column_flag::BINARY);
        let (collation, length) = (Collation::Binary.id(), PIECE_BYTES as u32);
        sink.columns(&[ColumnInfo {
            name: "Answer".into(),
            type_code,
            collation,
            length,
            flags,
            ..Default::default()
        }]);
        for piece in answer.chunks(PIECE_BYTES) {
            sink.cell(Cell::Bytes(piece));
            if sink.is_full() {
                sink.flush().await?;
            }
        }
        Ok(Outcome::default())
    }
}

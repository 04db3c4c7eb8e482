//! A file's events as SHOW BINLOG EVENTS describes them. Those in a payload follow it, under its positions.

use std::collections::VecDeque;
use std::sync::Arc;

use super::event::{CHECKSUM_BYTES, HEADER_BYTES, Header, MAGIC, flag, kind};
use super::{Binlog, Dump, DumpRequest, Marker, Query, RowsEvent, TableMap, Unpacker, control, rows};
use crate::error::Result;

pub struct ListedEvent {
    pub start: u64,
    pub kind: &'static str,
    pub server_id: u32,
    pub end: u64,
    pub info: String,
}

pub struct Listing {
    dump: Dump,
    unpacker: Unpacker,
    pending: VecDeque<ListedEvent>,
}

impl Binlog {
    /// An empty name stands for the oldest file.
    pub fn list_events(self: &Arc<Self>, file: &str, offset: u64) -> Result<Listing> {
        let offset = offset.max(MAGIC.len() as u64);
        let dump =
            self.dump(DumpRequest { file: file.into(), offset, checksum: Some(true), ..DumpRequest::default() })?;
        Ok(Listing { dump, unpacker: Unpacker::default(), pending: VecDeque::new() })
    }
}

impl Listing {
    pub fn file(&self) -> &str {
        self.dump.file_name()
    }

    pub fn next_event(&mut self) -> Result<Option<ListedEvent>> {
        if self.pending.is_empty()
            && let Some((start, event)) = self.dump.next_stored()?
        {
            let (start, end) = (start as u64, (start + event.len()) as u64);
            let list = |event: &[u8]| {
                let header = Header::decode(event)?;
                let (kind, info) = describe(&header, &event[HEADER_BYTES..])?;
                Result::Ok(ListedEvent { start, kind, server_id: header.server_id, end, info })
            };
            let event = &event[..event.len() - CHECKSUM_BYTES];
            self.pending.push_back(list(event)?);
            if Header::decode(event)?.kind == kind::TRANSACTION_PAYLOAD {
                for inner in self.unpacker.events(&event[HEADER_BYTES..])? {
                    self.pending.push_back(list(&inner?)?);
                }
            }
        }
        Ok(self.pending.pop_front())
    }
}

/// MySQL's name for the type, and its summary.
fn describe(header: &Header, body: &[u8]) -> Result<(&'static str, String)> {
    let text = String::from_utf8_lossy;
    let rows = |name| {
        let table_id = RowsEvent::decode(header.kind, body)?.table_id;
        let ends_statement = body[rows::FLAGS_AT] & rows::STATEMENT_END != 0;
        Ok((name, format!("table_id: {table_id}{}", if ends_statement { " flags: STMT_END_F" } else { "" })))
    };
    Ok(match header.kind {
        kind::WRITE_ROWS => return rows("Write_rows"),
        kind::UPDATE_ROWS => return rows("Update_rows"),
        kind::DELETE_ROWS => return rows("Delete_rows"),
        kind::QUERY => match Query::decode(body)? {
            Query { database, sql } if database.is_empty() || header.flags & flag::SUPPRESS_USE != 0 => {
                ("Query", text(sql).into())
            }
            Query { database, sql } => ("Query", format!("use `{}`; {}", text(database).replace('`', "``"), text(sql))),
        },
        kind::STOP => ("Stop", String::new()),
        kind::ROTATE => ("Rotate", control::decode_rotate(body).map(|(file, offset)| format!("{file};pos={offset}"))?),
        kind::FORMAT_DESCRIPTION => {
            let version = body.get(2..).unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default();
            ("Format_desc", format!("Server ver: {}, Binlog ver: 4", text(version)))
        }
        kind::TABLE_MAP => {
            ("Table_map", TableMap::decode(body).map(|map| format!("table_id: {} ({})", map.id, map.name()))?)
        }
        kind::INCIDENT => ("Incident", format!("#1 (LOST_EVENTS): {}", control::decode_incident(body))),
        kind::ANONYMOUS_GTID => ("Anonymous_Gtid", "SET @@SESSION.GTID_NEXT= 'ANONYMOUS'".into()),
        kind::PREVIOUS_GTIDS => ("Previous_gtids", String::new()),
        kind::TRANSACTION_PAYLOAD => ("Transaction_payload", "compression='ZSTD'".into()),
        _ => ("Ignorable", Marker::decode(body)?.map(|marker| format!("epoch {}", marker.epoch)).unwrap_or_default()),
    })
}

//! A client's requests, as the server reads them.

use super::codec::{Reader, malformed};
use super::opcode;
use crate::error::{Code, Error, Result};

const READ_ONLY_CURSOR: u8 = 1;

#[derive(Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Quit,
    Ping,
    UseDatabase(&'a [u8]),
    Query(&'a [u8]),
    Prepare(&'a [u8]),
    Execute {
        statement: u32,
        wants_cursor: bool,
        params: &'a [u8],
    },
    Fetch {
        statement: u32,
        rows: u32,
    },
    LongData {
        statement: u32,
        param: usize,
        piece: &'a [u8],
    },
    ResetStatement(u32),
    CloseStatement(u32),
    ResetConnection,
    /// The body is for [`super::Credentials::change_user`].
    ChangeUser(&'a [u8]),
    AllowMultiStatements(bool),
    Statistics,
    /// A command of old clients, as the statement that replaced it.
    Legacy(String),
    RegisterReplica {
        server_id: u32,
        host: &'a [u8],
        port: u16,
    },
    BinlogDump {
        file: &'a [u8],
        offset: u32,
        flags: u16,
        server_id: u32,
    },
    /// Asks for a backup in this format.
    Backup {
        format: u32,
    },
    /// Well formed, but not served: the client gets this error and may go on.
    Refused(Error),
}

impl<'a> Command<'a> {
    pub fn decode(packet: &'a [u8]) -> Result<Self> {
        let (&code, body) = packet.split_first().ok_or_else(|| malformed("a request is empty"))?;
        let mut reader = Reader(body);
        Ok(match code {
            opcode::QUIT => Self::Quit,
            opcode::PING => Self::Ping,
            opcode::INIT_DB => Self::UseDatabase(body),
            opcode::QUERY => Self::Query(body),
            opcode::PREPARE => Self::Prepare(body),
            opcode::EXECUTE => {
                let (statement, flags, _iterations) = (reader.u32()?, reader.u8()?, reader.u32()?);
                Self::Execute { statement, wants_cursor: flags & READ_ONLY_CURSOR != 0, params: reader.rest() }
            }
            opcode::LONG_DATA => {
                Self::LongData { statement: reader.u32()?, param: reader.u16()?.into(), piece: reader.rest() }
            }
            opcode::RESET_STATEMENT => Self::ResetStatement(reader.u32()?),
            opcode::CLOSE_STATEMENT => Self::CloseStatement(reader.u32()?),
            opcode::RESET_CONNECTION => Self::ResetConnection,
            opcode::FETCH => Self::Fetch { statement: reader.u32()?, rows: reader.u32()? },
            opcode::CHANGE_USER => Self::ChangeUser(body),
            opcode::SET_OPTION => Self::AllowMultiStatements(reader.u16()? == 0),
            opcode::STATISTICS => Self::Statistics,
            opcode::SHUTDOWN => Self::Legacy("SHUTDOWN".into()),
            opcode::PROCESS_INFO => Self::Legacy("SHOW PROCESSLIST".into()),
            opcode::PROCESS_KILL => Self::Legacy(format!("KILL {}", reader.u32()?)),
            opcode::REGISTER_REPLICA => {
                let server_id = reader.u32()?;
                let (host, _user, _password, port) = (reader.short()?, reader.short()?, reader.short()?, reader.u16()?);
                Self::RegisterReplica { server_id, host, port }
            }
            opcode::BINLOG_DUMP => {
                let (offset, flags, server_id) = (reader.u32()?, reader.u16()?, reader.u32()?);
                Self::BinlogDump { file: reader.rest(), offset, flags, server_id }
            }
            opcode::BACKUP => Self::Backup { format: reader.u32()? },
            other => Self::Refused(refusal(other)),
        })
    }
}

fn refusal(code: u8) -> Error {
    Error::unsupported(match code {
        0x04 => "COM_FIELD_LIST",
        0x07 => "COM_REFRESH",
        0x0d => "COM_DEBUG",
        0x1e => "COM_BINLOG_DUMP_GTID",
        _ => return Error::new(Code::UNKNOWN_COMMAND, format!("Unknown command {code:#04x}")),
    })
}

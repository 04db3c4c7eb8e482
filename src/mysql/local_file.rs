//! The exchange of LOAD DATA LOCAL, in the middle of an answer.
//!
//! ```text
//! server: 0xfb, file name | client: pieces of the file, then an empty packet | server: OK or an error
//! ```

use super::Responder;
use crate::error::{Code, Error, Result};

const ASK_FOR_FILE: u8 = 0xfb;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LocalFile {
    /// The client did not offer to send files.
    Refused,
    Idle,
    Arriving,
}

pub(super) fn refusal() -> Error {
    Error::new(
        Code::LOCAL_FILES_DISABLED,
        "Loading local data is disabled; this must be enabled on both the client and server sides",
    )
}

impl Responder {
    /// Queues the request.
    pub fn request_file(&mut self, name: &[u8]) -> Result<()> {
        if self.local_file == LocalFile::Refused {
            return Err(refusal());
        }
        self.channel.packet(|out| out.extend([ASK_FOR_FILE].iter().chain(name)));
        self.local_file = LocalFile::Arriving;
        Ok(())
    }

    /// Appends the next piece of the file to `input`. False if none is left.
    pub async fn receive_file(&mut self, input: &mut Vec<u8>) -> Result<bool> {
        if self.local_file != LocalFile::Arriving {
            return Ok(false);
        }
        // Whatever goes wrong here, nothing more of the file can be read.
        self.local_file = LocalFile::Idle;
        let piece = self.channel.receive().await.map_err(|error| Error::new(Code::CONNECTION_LOST, error.message()))?;
        input.extend_from_slice(&piece);
        if !piece.is_empty() {
            self.local_file = LocalFile::Arriving;
        }
        Ok(!piece.is_empty())
    }
}

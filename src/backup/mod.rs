//! Backup and restore. `docs/backup.md` has the procedures and the formats.
//!
//! A server sends the image that its checkpoints are made of, cut at the end of a global checkpoint. The
//! client compresses it into a folder, and writes the manifest last. A restore commits the image to a new
//! engine as ordinary changes, and then applies the epochs that follow it in the source's binlog.

mod binlog_file;
mod copy;
mod folder;
mod load;
mod manifest;
mod mysql_snapshot;
mod roll_forward;
mod row_sql;
mod unsent;

pub use copy::{COPY_VARIABLE, Copied, CopyJob};
pub use folder::{Backup, download};
pub use load::{Describe, load};
pub use manifest::{FORMAT, Manifest, Origin};
pub use mysql_snapshot::MYSQL_SYSTEM_DATABASES;
pub use roll_forward::{Epochs, Target, roll_forward};
pub use unsent::{Received, UnsentWriter};

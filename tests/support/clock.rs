//! Servers whose clocks are wrong. The server knows nothing of it: a preloaded library shifts what libc tells it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use crate::common::Server;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (library, draft) = (folder.join("shifted_clock.so"), tempfile::tempdir_in(folder).unwrap());
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--out-dir"]).arg(draft.path());
    rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/preload/shifted_clock.rs"));
    assert!(rustc.status().unwrap().success());
    // Another test program may be running with the old one.
    std::fs::rename(draft.path().join("libshifted_clock.so"), &library).unwrap();
    library
});

/// Starts the server, now and from now on, with its time of day so many seconds ahead.
pub fn start_ahead(server: &mut Server, seconds: i64) {
    server.environment = vec![("LD_PRELOAD", LIBRARY.clone().into()), ("CLOCK_AHEAD_S", seconds.to_string().into())];
    server.restart();
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds;
    let (earliest, told, latest) = (now(), server.one::<i64>("SELECT UNIX_TIMESTAMP()"), now());
    assert!((earliest..=latest).contains(&told), "the server's clock is not {seconds} s ahead");
}

//! Gives the allocator's free memory back to the system.

use mimalloc::sys::mi_option_arena_purge_min_size as LEAST_PURGED;
use parking_lot::Mutex;

/// The allocator keeps huge pages whole, which leaves it the holes that buffers have left between rows.
const LEAST_PURGED_KIB: std::ffi::c_long = 64;

/// Beyond what is in use, this much may stay: the next burst of work would have to fault it in again.
const SPARE_BYTES: u64 = 48 << 20;

/// Without mapped files.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
    kib.trim().parse().ok().map(|kib: u64| kib << 10)
}

/// Takes this core's free pages. If far more than `used_bytes` is resident, a helper thread unmaps all that are free.
pub async fn release_free_memory(used_bytes: u64) {
    static TURN: Mutex<()> = Mutex::new(());
    if super::sim::machine().is_some() {
        return;
    }
    mimalloc::collect(false);
    let unmap = move || {
        if resident_bytes().is_some_and(|resident| resident <= used_bytes + SPARE_BYTES) {
            return Ok(());
        }
        let (_turn, usual) = (TURN.lock(), mimalloc::option_get(LEAST_PURGED));
        mimalloc::option_set(LEAST_PURGED, LEAST_PURGED_KIB);
        mimalloc::collect(true);
        mimalloc::option_set(LEAST_PURGED, usual);
        Ok(())
    };
    let _ = super::off_core(unmap).await;
}

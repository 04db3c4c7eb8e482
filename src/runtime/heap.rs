//! Gives the allocator's free memory back to the system.

/// Takes this core's free pages, and has a helper thread unmap all that are free.
pub async fn release_free_memory() {
    if super::sim::machine().is_none() {
        mimalloc::collect(false);
        let _ = super::off_core(|| {
            mimalloc::collect(true);
            Ok(())
        })
        .await;
    }
}

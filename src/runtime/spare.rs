//! Computing in the time that other threads leave over.

use std::time::Duration;

use super::Instant;

/// A job of about a millisecond that takes this long has found no spare time.
const STARVED: Duration = Duration::from_millis(50);
const COMPETE_PER_STARVED: u32 = 20;
const LONGEST_COMPETING: Duration = Duration::from_secs(10);

/// Runs short jobs at idle priority, where any thread that wakes displaces them at once. A saturated
/// machine would never finish them, so there they take their fair share for a while instead.
pub struct SpareTime {
    competes_until: Instant,
}

impl Default for SpareTime {
    fn default() -> Self {
        Self { competes_until: Instant::now() }
    }
}

impl SpareTime {
    /// Blocks the calling thread until `job` is done.
    pub fn run<T: Send>(&mut self, mut job: impl FnMut() -> T + Send) -> T {
        let began = Instant::now();
        if began < self.competes_until {
            return job();
        }
        // A thread of its own, as raising the priority again takes a privilege.
        let result = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                become_idle();
                job()
            });
            Some(thread.ok()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        self.note(began.elapsed());
        result.unwrap_or_else(job)
    }

    fn note(&mut self, took: Duration) {
        if took >= STARVED {
            self.competes_until = Instant::now() + (took * COMPETE_PER_STARVED).min(LONGEST_COMPETING);
        }
    }
}

/// If a sandbox forbids it, the thread keeps its priority.
fn become_idle() {
    // SAFETY: zeros are a valid `sched_param`, which outlives the call. Id 0 is the calling thread.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn jobs_leave_the_callers_thread_unless_they_were_starved_lately() {
        let (mut spare, caller) = (SpareTime::default(), std::thread::current().id());
        let competes = |spare: &mut SpareTime| spare.run(|| std::thread::current().id()) == caller;
        assert!(!competes(&mut spare));
        spare.note(STARVED);
        assert!(competes(&mut spare));
        tokio::time::advance(LONGEST_COMPETING).await;
        assert!(!competes(&mut spare));
    }
}

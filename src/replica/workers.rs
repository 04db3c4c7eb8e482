//! The applier's workers: one on each core, each writing the rows of its own partition.

use std::sync::Arc;

use crate::conflict::{Applied, Handling};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Consumer, Cores, Producer};
use crate::schema::TableId;
use crate::store::{Batch, Judge};
use crate::txn::{Sealed, Share};

/// Less work than this is done sooner than another core is woken.
const MIN_SHARED_ROWS: usize = 128;

pub(super) enum Step {
    Apply(Batch, Arc<Handling>, Judge),
    FindSuspects,
    Seal,
}

/// What steps leave behind.
#[derive(Default)]
pub(super) struct Output {
    pub applied: Vec<Applied>,
    /// The keys of rows whose unique values may be taken.
    pub suspects: Vec<(TableId, Vec<u8>)>,
    pub sealed: Vec<Sealed>,
}

impl Output {
    fn append(&mut self, mut more: Self) {
        self.applied.append(&mut more.applied);
        self.suspects.append(&mut more.suspects);
        self.sealed.append(&mut more.sealed);
    }
}

type Job = Vec<(Share, Step)>;
type Outcome = Result<Output>;

async fn run(job: Job) -> Outcome {
    let mut output = Output::default();
    for (share, step) in job {
        match step {
            Step::Apply(batch, handling, judge) => {
                let findings = share.apply(&batch, &judge).await?;
                if judge.may_revert || !findings.verdicts.is_empty() {
                    output.applied.push(Applied { share, handling, batch, findings });
                }
            }
            Step::FindSuspects => output
                .suspects
                .extend(share.find_suspects().await.into_iter().map(|key| (share.table().schema.id, key))),
            Step::Seal => output.sealed.append(&mut share.seal().await),
        }
    }
    Ok(output)
}

struct Worker {
    jobs: Producer<Job>,
    outcomes: Consumer<Outcome>,
    is_busy: bool,
}

/// The workers end when this is dropped.
pub(super) struct Workers {
    workers: Vec<Worker>,
    output: Output,
}

impl Workers {
    pub fn start(cores: &Cores, partitions: usize) -> Self {
        let start = |partition| {
            let ((jobs, mut inbox), (outbox, outcomes)) = (runtime::ring(1), runtime::ring(1));
            cores.spawn(partition, move || async move {
                while let Some(job) = inbox.pop().await {
                    outbox.push(run(job).await).await;
                }
            });
            Worker { jobs, outcomes, is_busy: false }
        };
        Self { workers: (0..partitions).map(start).collect(), output: Output::default() }
    }

    /// Waits for the round before, then starts these steps, in order within each partition.
    /// `rows` is about how many they deal with.
    pub async fn start_round(&mut self, steps: Job, rows: usize) -> Result<()> {
        self.wait().await?;
        if rows < MIN_SHARED_ROWS {
            self.output.append(run(steps).await?);
            return Ok(());
        }
        let mut jobs: Vec<Job> = self.workers.iter().map(|_| Job::new()).collect();
        steps.into_iter().for_each(|(share, step)| jobs[share.partition()].push((share, step)));
        for (worker, job) in self.workers.iter_mut().zip(jobs).filter(|(_, job)| !job.is_empty()) {
            worker.is_busy = true;
            worker.jobs.push(job).await;
        }
        Ok(())
    }

    /// Waits for every worker, even if one fails: none may outlast the transaction.
    pub async fn wait(&mut self) -> Result<()> {
        let mut result = Ok(());
        for worker in self.workers.iter_mut().filter(|worker| worker.is_busy) {
            let gone = || Err(Error::new(Code::SHUTTING_DOWN, "Server shutdown in progress"));
            let outcome = worker.outcomes.pop().await.unwrap_or_else(gone);
            worker.is_busy = false;
            result = result.and(outcome.map(|output| self.output.append(output)));
        }
        result
    }

    /// Waits for the last round, and returns what all since the last call have left.
    pub async fn finish(&mut self) -> Outcome {
        let result = self.wait().await;
        let output = std::mem::take(&mut self.output);
        result.map(|()| output)
    }
}

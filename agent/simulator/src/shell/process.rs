//! The process of one shell line, with its background jobs and the signals that end them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::run::{EarlyExit, Status};

/// The exit status of a process that SIGTERM has ended.
pub(super) const TERMINATED: i32 = 143;

/// A handle to a running shell line. Clones refer to the same process.
#[derive(Clone)]
pub(crate) struct Process {
    pub id: u32,
    /// Cancelled when the shell alone gets SIGTERM, which the phone sends when the client hangs up.
    pub terminated: CancellationToken,
    /// Cancelled when the shell and everything that it started are killed.
    pub group_killed: CancellationToken,
    jobs: Arc<Mutex<Jobs>>,
}

#[derive(Default)]
struct Jobs {
    started: u32,
    running: HashMap<String, JoinHandle<Status>>,
}

impl Process {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            terminated: CancellationToken::new(),
            group_killed: CancellationToken::new(),
            jobs: Arc::default(),
        }
    }

    /// Runs `work` in the background, and returns its process id.
    pub(super) fn start_job(&self, work: impl Future<Output = Status> + Send + 'static) -> String {
        let killed = self.group_killed.clone();
        let job =
            tokio::spawn(async move { killed.run_until_cancelled(work).await.unwrap_or(Ok(TERMINATED)) });
        let mut jobs = self.jobs.lock();
        jobs.started += 1;
        let id = (u64::from(self.id) * 100 + u64::from(jobs.started)).to_string();
        jobs.running.insert(id.clone(), job);
        id
    }

    /// Waits for a job and returns its status. SIGTERM interrupts the wait, and leaves the job running.
    pub(super) async fn wait(&self, id: &str) -> Status {
        let Some(job) = self.jobs.lock().running.remove(id) else { return Ok(127) };
        match self.terminated.run_until_cancelled(job).await {
            Some(ended) => ended.unwrap_or(Err(EarlyExit::ConnectionCut)),
            None => Ok(TERMINATED),
        }
    }

    /// Runs `work` in place of the shell, so that SIGTERM reaches it.
    pub(super) async fn exec(&self, work: impl Future<Output = Status>) -> Status {
        Err(EarlyExit::Exit(self.terminated.run_until_cancelled(work).await.unwrap_or(Ok(TERMINATED))?))
    }
}

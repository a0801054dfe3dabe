//! The worker process, which runs one query for its parent.

use std::io::Write as _;
use std::io::{self, BufRead, BufWriter, Read};

use tokio::sync::oneshot;

use super::protocol::{WORKER_COMMAND, WorkerFailure, WorkerOutcome, WorkerRequest};
use super::result_stream::ResultEncoder;
use super::{TemporaryFolder, Watchdog};
use crate::{QueryError, Snapshot};

/// If a [`QueryRunner`](super::QueryRunner) started this process, runs its query and exits. Otherwise does nothing.
///
/// Call it before any thread is started.
pub fn run_worker_if_requested() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != WORKER_COMMAND) {
        return;
    }
    // The parent's pages then get the processor before the query does. On Windows, the parent sets the priority.
    #[cfg(unix)]
    // SAFETY: the call takes no pointer, and changes only the priority.
    unsafe {
        libc::nice(5);
    }
    let folder = TemporaryFolder::from_argument(std::env::args_os().nth(2));
    let outcome: WorkerOutcome = run_request(folder.clone()).map_err(WorkerFailure::from);
    // The parent deletes the folder too, but it may have been killed.
    folder.delete();
    let line = serde_json::to_string(&outcome).expect("an outcome has only texts and numbers");
    // The write fails if the parent is gone, and then nobody needs the outcome.
    _ = writeln!(io::stderr(), "\n{line}");
    std::process::exit(0);
}

fn run_request(folder: TemporaryFolder) -> Result<usize, QueryError> {
    let (request, snapshot) = read_request().map_err(QueryError::failed)?;
    let (on_close, input_closed) = oneshot::channel();
    std::thread::spawn(move || on_close.send(io::copy(&mut io::stdin(), &mut io::sink())));

    let watchdog = Watchdog::in_folder(request.limits, folder)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.map_err(QueryError::failed)?.block_on(async {
        tokio::select! {
            omitted_rows = run_query(&watchdog, &request, snapshot) => omitted_rows,
            _ = input_closed => Err(QueryError::failed("it was cancelled")),
        }
    })
}

/// Returns the request, and the bytes of its snapshot.
fn read_request() -> io::Result<(WorkerRequest, Vec<u8>)> {
    let mut input = io::stdin().lock();
    let mut line = String::new();
    input.read_line(&mut line)?;
    let request: WorkerRequest = serde_json::from_str(&line)?;
    let mut snapshot = vec![0; request.snapshot_bytes];
    input.read_exact(&mut snapshot)?;
    Ok((request, snapshot))
}

/// Sends the result to standard output, and returns the number of rows that were left out.
async fn run_query(
    watchdog: &Watchdog,
    request: &WorkerRequest,
    snapshot: Vec<u8>,
) -> Result<usize, QueryError> {
    let snapshot = watchdog.watch(async move { Snapshot::from_bytes(snapshot.into()) }).await?;
    let query = watchdog.start(snapshot, &request.sql).await?;
    let mut encoder = ResultEncoder::new(BufWriter::new(watchdog.untimed(io::stdout())), request.max_rows);
    let send = async move {
        query.write_to(&mut encoder).await?;
        Ok(encoder.finish()?)
    };
    watchdog.watch(send).await
}

//! Starts a worker process, reads its result, and makes sure that it ends.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::TemporaryFolder;
use super::protocol::{WORKER_COMMAND, WorkerOutcome, WorkerRequest};
use super::result_stream::ResultDecoder;
use crate::{QueryError, QueryLimits, ResultSink, Snapshot};

/// A worker whose input was closed has this long to exit. Then it is killed.
const EXIT_GRACE: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 64 << 10;
const MAX_STDERR_BYTES: u64 = 1 << 20;
/// A worker inherits only these variables, because others may hold secrets.
const INHERITED_VARIABLES: &str = "TZ TZDIR TMPDIR TMP TEMP SystemRoot LD_LIBRARY_PATH TOKIO_WORKER_THREADS \
    SSL_CERT_FILE SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";

/// A query in a worker process. Dropping it ends the process.
pub(super) struct WorkerQuery {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Dropping this receiver tells the task that owns the process to kill it.
    outcome: oneshot::Receiver<Result<usize, QueryError>>,
    time_limit: Duration,
    deadline: Instant,
}

impl WorkerQuery {
    /// Starts a query, and waits until its result begins. Until then, it can be tried again on another snapshot.
    pub async fn start(
        snapshot: &Snapshot,
        sql: &str,
        limits: QueryLimits,
        max_rows: usize,
    ) -> Result<Self, QueryError> {
        let snapshot_bytes = snapshot.to_bytes().await?;
        let request =
            WorkerRequest { sql: sql.to_owned(), limits, max_rows, snapshot_bytes: snapshot_bytes.len() };
        let line = serde_json::to_string(&request).map_err(QueryError::failed)? + "\n";

        let mut query = Self::spawn(limits.time)
            .map_err(|error| QueryError::failed(format!("its process could not be started: {error}")))?;
        let send = async {
            query.input.write_all(line.as_bytes()).await?;
            query.input.write_all(&snapshot_bytes).await?;
            query.input.flush().await
        };
        // The write fails only if the worker has ended, and then its outcome says why.
        _ = timeout_at(query.deadline, send).await;
        if query.fill_buffer().await?.is_empty() {
            return Err(query
                .finish()
                .await
                .err()
                .unwrap_or_else(|| QueryError::failed("it gave no result")));
        }
        Ok(query)
    }

    fn spawn(time_limit: Duration) -> io::Result<Self> {
        let mut command = worker_command()?;
        let folder = TemporaryFolder::create();
        let mut child = command.args(folder.path()).spawn().inspect_err(|_| folder.delete())?;
        let input = child.stdin.take().expect("the input is piped");
        let output = BufReader::with_capacity(READ_BYTES, child.stdout.take().expect("the output is piped"));
        let (mut sender, outcome) = oneshot::channel();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = wait_for_outcome(&mut child) => Some(outcome),
                () = sender.closed() => None,
            };
            if timeout(EXIT_GRACE, child.wait()).await.is_err() {
                _ = child.kill().await;
            }
            // A worker that was killed or has aborted has not deleted its files.
            _ = tokio::task::spawn_blocking(move || folder.delete()).await;
            if let Some(outcome) = outcome {
                _ = sender.send(outcome);
            }
        });
        Ok(Self { input, output, outcome, time_limit, deadline: Instant::now() + time_limit })
    }

    /// Passes the whole result to `sink`.
    pub async fn write_to(mut self, sink: &mut dyn ResultSink) -> Result<(), QueryError> {
        let mut decoder = ResultDecoder::default();
        loop {
            let bytes = self.fill_buffer().await?;
            if bytes.is_empty() {
                sink.omitted_rows(self.finish().await?);
                return Ok(());
            }
            let (length, received_at) = (bytes.len(), Instant::now());
            decoder.decode(bytes, sink)?;
            self.output.consume(length);
            // The sink may have waited for a slow reader, which does not count.
            self.deadline += received_at.elapsed();
            // A fast worker always has more bytes ready, and other requests need this thread too.
            tokio::task::yield_now().await;
        }
    }

    /// Returns the next bytes of the result, or no bytes at its end.
    async fn fill_buffer(&mut self) -> Result<&[u8], QueryError> {
        match timeout_at(self.deadline, self.output.fill_buf()).await {
            Ok(read) if Instant::now() < self.deadline => read.map_err(QueryError::failed),
            _ => Err(QueryError::TimedOut(self.time_limit)),
        }
    }

    /// Waits for the outcome of a worker that has closed its output.
    async fn finish(self) -> Result<usize, QueryError> {
        self.outcome.await.map_err(QueryError::failed)?
    }
}

async fn wait_for_outcome(child: &mut Child) -> Result<usize, QueryError> {
    let mut stderr = child.stderr.take().expect("standard error is piped").take(MAX_STDERR_BYTES);
    let mut text = Vec::new();
    stderr.read_to_end(&mut text).await.map_err(QueryError::failed)?;
    let status = child.wait().await.map_err(QueryError::failed)?;
    let last_line = text.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    match serde_json::from_slice::<WorkerOutcome>(last_line) {
        Ok(outcome) => Ok(outcome?),
        Err(_) => Err(QueryError::failed(format!("its process ended unexpectedly ({status})"))),
    }
}

fn worker_command() -> io::Result<Command> {
    let variables = INHERITED_VARIABLES.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(this_program()?);
    command.arg(WORKER_COMMAND).env_clear().envs(variables).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own, the worker does not get the terminal's Ctrl-C, which would leave its files behind.
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const BELOW_NORMAL_PRIORITY_CLASS: u32 = 0x4000;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP | BELOW_NORMAL_PRIORITY_CLASS);
    }
    Ok(command)
}

fn this_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // After an upgrade has replaced the file, Linux reports a path that does not exist, but still has the old program.
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}

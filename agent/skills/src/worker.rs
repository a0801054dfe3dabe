//! Starts a skill's program, exchanges lines with it, and stops it.

use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::protocol::ProtocolError;
use crate::{ContractError, Skill, VariableLookup};

const MAX_LINE_MIB: usize = 4;
const STDERR_BUFFER_BYTES: usize = 16 << 10;
/// How long to keep reading after a program has ended, to get what it wrote just before.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a skill's program gave no valid reply.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProgramError {
    #[error("its program `{0}` was not found, or is not executable")]
    NotFound(String),
    #[error("its program cannot be started: {0}")]
    Spawn(io::Error),
    #[error("it gave no reply in {} s; a reply is one line, and must be flushed", .0.as_secs_f64())]
    Timeout(Duration),
    #[error("it wrote a line of over {MAX_LINE_MIB} MiB")]
    LineTooLong,
    #[error("it ended with no reply ({0})")]
    Exited(ExitStatus),
    #[error("it closed its output with no reply")]
    ClosedOutput,
    #[error("it replied with the error {code}, which its manifest does not allow: {message}")]
    UndeclaredError { code: i64, message: String },
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Contract(ContractError),
}

/// Returns the path of the skill's program. A name with a slash is a file in the skill's folder. Any other
/// name is looked up on `PATH`.
pub(crate) fn find_program(skill: &Skill, variables: &VariableLookup) -> Result<PathBuf, ProgramError> {
    let name = &skill.options.command()[0];
    let folder = std::path::absolute(&skill.folder).map_err(ProgramError::Spawn)?;
    which::which_in(name, variables("PATH"), folder).map_err(|_| ProgramError::NotFound(name.clone()))
}

/// A running process of a skill's program. Dropping it kills that process and the processes that it started.
pub(crate) struct Worker {
    child: Box<dyn ChildWrapper>,
    stdin: Option<ChildStdin>,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    stderr_reader: JoinHandle<()>,
    request_count: u64,
}

impl Worker {
    /// Starts the program with only the environment variables that the manifest lists.
    pub fn start(skill: &Skill, variables: &VariableLookup) -> Result<Self, ProgramError> {
        let options = &skill.options;
        let mut names: Vec<_> = options.env.iter().chain(&options.secrets).map(String::as_str).collect();
        if cfg!(windows) {
            // No program starts on Windows without this variable.
            names.push("SystemRoot");
        }
        let mut command = CommandWrap::with_new(find_program(skill, variables)?, |command| {
            command.args(&options.command()[1..]).current_dir(&skill.folder);
            command.env_clear().envs(names.iter().filter_map(|name| Some((name, variables(name)?))));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        });
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);

        let mut child = command.spawn().map_err(ProgramError::Spawn)?;
        let stdout = child.stdout().take().expect("stdout is piped");
        let stderr = child.stderr().take().expect("stderr is piped");
        let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_MIB << 20);
        let stderr_tail = Arc::default();
        Ok(Self {
            stdin: child.stdin().take(),
            lines: FramedRead::new(stdout, codec),
            stderr_reader: tokio::spawn(read_tail(stderr, Arc::clone(&stderr_tail))),
            stderr_tail,
            child,
            request_count: 0,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Discards the stderr of earlier calls, and returns the id for the next request.
    pub fn begin_call(&mut self) -> u64 {
        if self.request_count > 0 {
            self.stderr_tail.lock().clear();
        }
        self.request_count += 1;
        self.request_count
    }

    /// Writes one message. A failed write is ignored, because the next read reports how the program ended.
    pub async fn send(&mut self, message: &Value) {
        if let Some(stdin) = &mut self.stdin {
            _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
        }
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Reads the next line that is not blank.
    pub async fn read_line(&mut self) -> Result<Bytes, ProgramError> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.lines.next() => line,
                // A child of the program may keep stdout open after the program itself has ended.
                _ = self.child.wait() => timeout(DRAIN_TIMEOUT, self.lines.next()).await.ok().flatten(),
            };
            match line {
                // Yielding lets the timeout fire even if the program prints blank lines for ever.
                Some(Ok(line)) if line.trim_ascii().is_empty() => tokio::task::consume_budget().await,
                Some(line) => return line.map_err(|_| ProgramError::LineTooLong),
                None => break,
            }
        }
        Err(match timeout(EXIT_TIMEOUT, self.child.wait()).await {
            Ok(Ok(status)) => ProgramError::Exited(status),
            _ => ProgramError::ClosedOutput,
        })
    }

    /// Gives a program that has replied a moment to exit by itself before it is killed.
    pub async fn wait_for_exit(mut self) {
        self.close_input();
        _ = timeout(EXIT_TIMEOUT, self.child.wait()).await;
    }

    /// Kills the program, and returns the end of its stderr.
    pub async fn kill_and_read_stderr(mut self) -> String {
        _ = self.child.start_kill();
        _ = timeout(DRAIN_TIMEOUT, async { tokio::join!(&mut self.stderr_reader, self.child.wait()) }).await;
        events::decode_text(&self.stderr_tail.lock()).0.into_owned()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.start_kill();
        self.stderr_reader.abort();
    }
}

/// Reads `stream` to its end, and keeps only its last bytes in `tail`.
async fn read_tail(mut stream: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; STDERR_BUFFER_BYTES];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend_from_slice(&chunk[..count]);
        let excess = tail.len().saturating_sub(STDERR_BUFFER_BYTES);
        tail.drain(..excess);
    }
}

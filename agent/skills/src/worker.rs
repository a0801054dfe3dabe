//! A skill's program, running. Dropping it ends the program, and whatever that has started.

use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{Skill, Variables};

const LONGEST_LINE_MIB: usize = 4;
const STDERR_BYTES_KEPT: usize = 16 << 10;
/// For what a program wrote just before it ended.
const TIME_TO_DRAIN: Duration = Duration::from_millis(200);
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

pub(crate) struct Worker {
    child: Box<dyn ChildWrapper>,
    stdin: Option<ChildStdin>,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    stderr: Arc<Mutex<Vec<u8>>>,
    reading_stderr: JoinHandle<()>,
    requests: u64,
}

async fn keep_the_end(mut stream: ChildStderr, end: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; STDERR_BYTES_KEPT];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        let mut end = end.lock().unwrap_or_else(PoisonError::into_inner);
        end.extend_from_slice(&chunk[..count]);
        let excess = end.len().saturating_sub(STDERR_BYTES_KEPT);
        end.drain(..excess);
    }
}

impl Worker {
    pub fn start(skill: &Skill, variables: &Variables) -> Result<Self, String> {
        let manners = &skill.manners;
        // No program starts on Windows without the first.
        let names = cfg!(windows)
            .then_some("SystemRoot")
            .into_iter()
            .chain(manners.env.iter().chain(&manners.secrets).map(String::as_str));
        let mut command = CommandWrap::with_new(skill.program(variables("PATH"))?, |command| {
            command.args(&manners.command()[1..]).current_dir(&skill.folder);
            command.env_clear().envs(names.filter_map(|name| Some((name, variables(name)?))));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        });
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let mut child = command.spawn().map_err(|error| format!("its program cannot be started: {error}"))?;
        let (stdout, errors) = child.stdout().take().zip(child.stderr().take()).expect("both are piped");
        let stderr = Arc::default();
        Ok(Self {
            stdin: child.stdin().take(),
            lines: FramedRead::new(
                stdout,
                AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), LONGEST_LINE_MIB << 20),
            ),
            reading_stderr: tokio::spawn(keep_the_end(errors, Arc::clone(&stderr))),
            stderr,
            child,
            requests: 0,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns the id for the request.
    pub fn begin_call(&mut self) -> u64 {
        if self.requests > 0 {
            self.stderr.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        self.requests += 1;
        self.requests
    }

    /// If the program is gone, the next read says how it ended.
    pub async fn send(&mut self, message: &Value) {
        if let Some(stdin) = &mut self.stdin {
            _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
        }
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// The next that is not blank.
    pub async fn line(&mut self) -> Result<Bytes, String> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.lines.next() => line,
                // A program that it started may hold its output open.
                _ = self.child.wait() => timeout(TIME_TO_DRAIN, self.lines.next()).await.ok().flatten(),
            };
            match line {
                Some(Ok(line)) if line.trim_ascii().is_empty() => tokio::task::consume_budget().await,
                Some(line) => {
                    return line.map_err(|_| format!("it wrote a line of over {LONGEST_LINE_MIB} MiB"));
                }
                None => break,
            }
        }
        Err(match timeout(TIME_TO_EXIT, self.child.wait()).await {
            Ok(Ok(status)) => format!("it ended with no reply ({status})"),
            _ => "it closed its output with no reply".to_owned(),
        })
    }

    /// For a program that has given its one reply.
    pub async fn let_exit(mut self) {
        self.close_input();
        _ = timeout(TIME_TO_EXIT, self.child.wait()).await;
    }

    /// Ends the program, and returns the end of its stderr.
    pub async fn last_words(mut self) -> String {
        _ = self.child.start_kill();
        _ = timeout(TIME_TO_DRAIN, async { tokio::join!(&mut self.reading_stderr, self.child.wait()) }).await;
        events::decode_text(&self.stderr.lock().unwrap_or_else(PoisonError::into_inner)).0.into_owned()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.start_kill();
        self.reading_stderr.abort();
    }
}

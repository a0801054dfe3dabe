//! One phone's shell. hdc sends no exit status, so each line ends by printing its own.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::timeout;

use super::failure::parse_failure;
use super::{Channel, Command, Hdc, Limits};
use crate::{ConnectionError, DeviceError, Result};

const STATUS_MARKER: &str = "__harmonyrun_status=";
/// When a client hangs up, the phone sends SIGTERM to the shell alone, and a shell passes no signal on
/// to a command in the foreground. The command therefore runs in the background, and the shell sends
/// the signal to its own process group, which the phone creates for each line.
const WAIT_OR_KILL: &str = "trap 'trap - TERM; kill -- -$$' TERM; wait $!";
const MAX_PROBE_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Shell {
    pub hdc: Hdc,
    pub serial: String,
}

/// Standard output and error, mixed.
pub(crate) struct Output {
    what: &'static str,
    pub bytes: Vec<u8>,
    status: i32,
}

impl Shell {
    /// Fails only if the command did not run to its end. It is never sent again.
    pub async fn run(&self, command: Command) -> Result<Output> {
        let limit = self.hdc.settings.timeout + command.extra_time();
        let reason = match self.run_within(&command, limit).await {
            Ok(Some(output)) => return Ok(output),
            Ok(None) => "the connection broke".to_owned(),
            Err(DeviceError::Unanswered { reason, .. }) => reason,
            Err(error) => return Err(error),
        };
        self.check_alive().await?;
        Err(DeviceError::Unanswered { what: format!("`{}`", command.name()), reason })
    }

    /// The trimmed output of a command that succeeds.
    pub async fn run_for_text(&self, command: Command) -> Result<String> {
        Ok(self.run(command).await?.succeeded()?.text().trim().to_owned())
    }

    /// For tools that fail with status 0, and so must be seen to print their line of success.
    pub async fn run_expecting(&self, command: Command, success: &str) -> Result<()> {
        let output = self.run(command).await?.succeeded()?;
        if output.text().contains(success) { Ok(()) } else { Err(output.failure()) }
    }

    /// A command that never ends, to be read frame by frame. It must be started with `exec`, so that
    /// it is the process that the phone ends when the channel is dropped.
    pub async fn stream(&self, command: Command) -> Result<Channel> {
        self.hdc.open(&self.serial, &format!("shell {}", command.line())).await
    }

    /// Tells a lost phone from a command that hangs.
    pub async fn check_alive(&self) -> Result<()> {
        let waited = self.hdc.settings.timeout.min(MAX_PROBE_TIME);
        let serial = self.serial.clone();
        match timeout(waited, self.run_within(&Command::new("echo"), waited)).await {
            Ok(Ok(Some(_))) => Ok(()),
            Ok(Ok(None)) => Err(ConnectionError::Offline(serial).into()),
            Ok(Err(error)) if error.is_lost() => Err(error),
            _ => Err(ConnectionError::Unresponsive { serial, waited }.into()),
        }
    }

    /// `None` if the output was cut off.
    async fn run_within(&self, command: &Command, limit: Duration) -> Result<Option<Output>> {
        let what = command.name();
        tracing::debug!(serial = self.serial, "shell: {what}");
        let request = format!("shell {} & {WAIT_OR_KILL}; echo {STATUS_MARKER}$?", command.to_single_job());
        let limits = Limits { time: limit, bytes: command.max_bytes() };
        let mut bytes = self.hdc.exchange(what, &self.serial, &request, limits).await?;
        let marker = memchr::memmem::rfind(&bytes, STATUS_MARKER.as_bytes());
        let status = marker
            .and_then(|at| str::from_utf8(&bytes[at + STATUS_MARKER.len()..]).ok()?.trim().parse().ok());
        let Some((at, status)) = marker.zip(status) else {
            return parse_failure(what, &self.serial, &bytes).map_or(Ok(None), Err);
        };
        bytes.truncate(at);
        Ok(Some(Output { what, bytes, status }))
    }
}

impl Output {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    pub fn succeeded(self) -> Result<Self> {
        if self.status == 0 { Ok(self) } else { Err(self.failure()) }
    }

    /// The start of the output as the reason: a usage text may follow it.
    pub fn failure(&self) -> DeviceError {
        let text = self.text();
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let lines = lines.take_while(|line| !line.to_ascii_lowercase().starts_with("usage"));
        let reason: String = lines.take(2).collect::<Vec<_>>().join(" ").chars().take(300).collect();
        let reason =
            if reason.is_empty() { format!("it gave no reason, and status {}", self.status) } else { reason };
        DeviceError::failed(format!("`{}`", self.what), reason)
    }
}

//! Runs commands in a phone's shell. hdc does not report an exit status, so each command line ends by
//! printing its own.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::timeout;

use super::failure::parse_failure;
use super::{AnswerLimits, Channel, Command, Hdc};
use crate::{ConnectionError, DeviceError, Result};

const STATUS_MARKER: &str = "__harmonyrun_status=";
/// When a client hangs up, the phone sends SIGTERM to the shell alone, and a shell passes no signal on
/// to a command in the foreground. The command therefore runs in the background, and the shell sends
/// the signal to its own process group, which the phone creates for each line.
const WAIT_OR_KILL: &str = "trap 'trap - TERM; kill -- -$$' TERM; wait $!";
const MAX_PROBE_TIME: Duration = Duration::from_secs(5);

/// The shell of one phone.
#[derive(Clone)]
pub(crate) struct Shell {
    pub hdc: Hdc,
    pub serial: String,
}

/// The result of a command that ran to its end.
pub(crate) struct ShellOutput {
    /// The command's name, for error messages.
    what: &'static str,
    /// The standard output and the standard error, mixed.
    pub bytes: Vec<u8>,
    status: i32,
}

impl Shell {
    /// Runs `command` once. It fails only if the command did not run to its end; a non-zero exit status is
    /// not an error here.
    pub async fn run(&self, command: Command) -> Result<ShellOutput> {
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

    /// Runs `command` and returns its trimmed output. It fails if the exit status is not 0.
    pub async fn run_for_text(&self, command: Command) -> Result<String> {
        Ok(self.run(command).await?.succeeded()?.text().trim().to_owned())
    }

    /// Runs `command`, and fails unless its output contains `success`. Some tools exit with status 0 even
    /// when they fail.
    pub async fn run_expecting(&self, command: Command, success: &str) -> Result<()> {
        let output = self.run(command).await?.succeeded()?;
        if output.text().contains(success) { Ok(()) } else { Err(output.failure()) }
    }

    /// Starts a command that never ends, and returns the channel from which to read its output. The command
    /// must start with `exec`, so that the phone ends it when the channel is dropped.
    pub async fn stream(&self, command: Command) -> Result<Channel> {
        self.hdc.open(&self.serial, &format!("shell {}", command.line())).await
    }

    /// Fails if the phone does not answer a trivial command. This tells a lost phone from a command that
    /// hangs.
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

    /// Returns `None` if the output was cut off before the exit status.
    async fn run_within(&self, command: &Command, limit: Duration) -> Result<Option<ShellOutput>> {
        let what = command.name();
        tracing::debug!(serial = self.serial, "shell: {what}");
        let request = format!("shell {} & {WAIT_OR_KILL}; echo {STATUS_MARKER}$?", command.to_single_job());
        let limits = AnswerLimits { time: limit, bytes: command.max_bytes() };
        let mut bytes = self.hdc.exchange(what, &self.serial, &request, limits).await?;
        let Some((at, status)) = find_exit_status(&bytes) else {
            return match parse_failure(what, &self.serial, &bytes) {
                Some(error) => Err(error),
                None => Ok(None),
            };
        };
        bytes.truncate(at);
        Ok(Some(ShellOutput { what, bytes, status }))
    }
}

/// Returns the position of the last status marker in `output`, and the exit status that follows it.
fn find_exit_status(output: &[u8]) -> Option<(usize, i32)> {
    let position = memchr::memmem::rfind(output, STATUS_MARKER.as_bytes())?;
    let status = str::from_utf8(&output[position + STATUS_MARKER.len()..]).ok()?;
    Some((position, status.trim().parse().ok()?))
}

impl ShellOutput {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// Fails if the exit status is not 0.
    pub fn succeeded(self) -> Result<Self> {
        if self.status == 0 { Ok(self) } else { Err(self.failure()) }
    }

    /// Returns an error whose reason is the start of the output. A usage text that follows is left out.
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

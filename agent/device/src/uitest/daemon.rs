//! Opens a connection to the uitest agent. This takes three steps: install `agent.so`, start the daemon that
//! loads it, and forward a port to the daemon.

use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::agent::{AgentStatus, PATH_ON_PHONE};
use super::rpc::{Connection, RpcError};
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::{DeviceError, Result, UitestSettings};

const START_TIMEOUT: Duration = Duration::from_secs(4);
const START_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) const AGENT_INSTALL_HINT: &str =
    "`pip install xdevice-devicetest` provides one, or name a copy in device.uitest_agent_path";

/// A port on the hdc server's computer that is forwarded to the uitest agent. The forward outlives this process
/// unless it is removed.
pub(super) struct PortForward {
    port: u16,
    endpoint: &'static str,
}

/// Manages the uitest daemon on one phone, and the port forward to it.
pub(super) struct Daemon {
    shell: Shell,
    forward: Option<PortForward>,
}

fn socket_error(reason: impl ToString) -> DeviceError {
    DeviceError::failed("opening the uitest socket", reason)
}

impl Daemon {
    pub fn new(shell: Shell) -> Self {
        Self { shell, forward: None }
    }

    /// Connects to the running daemon. If none answers, it installs a better `agent.so` if one is available, and
    /// starts a daemon.
    pub async fn open(
        &mut self,
        agent_status: &AgentStatus,
        settings: &UitestSettings,
    ) -> Result<Connection> {
        if settings.local_port.is_none() && !self.shell.hdc.is_loopback() {
            return Err(socket_error(
                "with a remote server it needs a tunnelled port in device.uitest_local_port",
            ));
        }
        let mut is_hung = false;
        // A uitest agent that answers is kept whatever its version, because another tool may be using it.
        if let Some(installed) = &agent_status.installed {
            self.forward_to(installed.endpoint(), settings.local_port).await?;
            match self.connect().await {
                Ok(connection) => return Ok(connection),
                // The port is forwarded on another computer, so the daemon itself may be working.
                Err(error @ RpcError::Unreachable(_)) => return Err(self.no_answer(&error)),
                Err(error) => is_hung = error.is_timeout(),
            }
        }
        let replacement =
            if agent_status.is_up_to_date() { None } else { agent_status.replacement(settings) };
        match (replacement, &settings.agent_path) {
            (Some(library), _) => {
                tracing::info!("sending uitest agent {} from {}", library.version, library.path.display());
                // Overwriting the file under a running daemon breaks it.
                self.stop().await?;
                self.shell.run(Command::new("rm -f").arg(PATH_ON_PHONE)).await?;
                self.shell.hdc.send_file(&self.shell.serial, &library.path, PATH_ON_PHONE).await?;
                self.forward_to(library.version.endpoint(), settings.local_port).await?;
            }
            (None, _) if is_hung => return self.restart().await,
            (None, _) if agent_status.installed.is_some() => {}
            (None, Some(path)) => {
                return Err(socket_error(format!(
                    "{} holds no agent {} for this phone",
                    path.display(),
                    agent_status.wanted
                )));
            }
            (None, None) => {
                return Err(socket_error(format!("the phone has no agent.so; {AGENT_INSTALL_HINT}")));
            }
        }
        let error = match self.start().await? {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        // A daemon that exists but does not listen keeps a new one from starting, so it is stopped. This is
        // not done behind a tunnel, where no answer may only mean that the tunnel leads to the wrong port.
        let is_local = settings.local_port.is_none() && !matches!(error, RpcError::Unreachable(_));
        if is_local && self.stop().await? {
            return self.start().await?.map_err(|error| self.no_answer(&error));
        }
        Err(self.no_answer(&error))
    }

    /// Connects again after a connection broke, and replaces the daemon if it does not answer.
    pub async fn reconnect(&self) -> Result<Connection> {
        match self.connect().await {
            Ok(connection) => Ok(connection),
            Err(error @ RpcError::Unreachable(_)) => Err(self.no_answer(&error)),
            Err(_) => self.restart().await,
        }
    }

    pub async fn restart(&self) -> Result<Connection> {
        self.stop().await?;
        self.start().await?.map_err(|error| self.no_answer(&error))
    }

    pub fn port(&self) -> Option<u16> {
        self.forward.as_ref().map(|forward| forward.port)
    }

    pub async fn connect(&self) -> Result<Connection, RpcError> {
        let port = self.port().ok_or(RpcError::NotSent)?;
        let server = &self.shell.hdc.settings;
        Connection::open(&server.host, port, server.timeout.min(START_TIMEOUT)).await
    }

    fn no_answer(&self, error: &RpcError) -> DeviceError {
        let address = format!("{}:{}", self.shell.hdc.settings.host, self.port().unwrap_or_default());
        socket_error(match error {
            RpcError::Unreachable(_) => format!(
                "nothing listens at {address} ({error}); behind a tunnel, set device.uitest_local_port and tunnel it too"
            ),
            _ => format!("the uitest daemon does not answer at {address} ({error})"),
        })
    }

    pub async fn remove_forward(&mut self) -> Result<()> {
        match self.forward.take() {
            Some(PortForward { port, endpoint }) => self.remove_rule(&format!("tcp:{port} {endpoint}")).await,
            None => Ok(()),
        }
    }

    /// Starts the daemon and waits for it. The outer error comes from the start command, and the inner error
    /// from the last attempt to connect.
    async fn start(&self) -> Result<Result<Connection, RpcError>> {
        self.shell.run(Command::new("uitest start-daemon singleness")).await?.succeeded()?;
        let deadline = Instant::now() + START_TIMEOUT.min(self.shell.hdc.settings.timeout);
        loop {
            match self.connect().await {
                Err(_) if Instant::now() < deadline => sleep(START_POLL_INTERVAL).await,
                connected => return Ok(connected),
            }
        }
    }

    /// Kills the daemon. Returns false if none was running.
    async fn stop(&self) -> Result<bool> {
        let processes = self.shell.run(Command::new("ps -ef").pipe(Command::new("grep singleness"))).await?;
        let ids: Vec<u32> = processes.text().lines().filter_map(parse_daemon_pid).collect();
        if !ids.is_empty() {
            self.shell.run(Command::new("kill -9").args(&ids)).await?;
        }
        Ok(!ids.is_empty())
    }

    async fn forward_to(&mut self, endpoint: &'static str, fixed_port: Option<u16>) -> Result<()> {
        self.remove_forward().await?;
        let port = match fixed_port {
            Some(port) => {
                self.remove_stale(port).await?;
                port
            }
            None => free_port().await.map_err(socket_error)?,
        };
        let what = "forwarding the uitest socket's port";
        let answer =
            self.shell.hdc.request(what, &self.shell.serial, &format!("fport tcp:{port} {endpoint}")).await?;
        if !answer.contains("result:OK") {
            return Err(DeviceError::failed(what, answer.trim()));
        }
        self.forward = Some(PortForward { port, endpoint });
        Ok(())
    }

    /// Removes a forward from `port` that a killed run left behind. It fails if the port is forwarded to
    /// another phone.
    pub async fn remove_stale(&self, port: u16) -> Result<()> {
        let local = format!("tcp:{port}");
        for rule in self.shell.hdc.request("listing forwards", "", "fport ls").await?.lines() {
            match rule.split_whitespace().collect::<Vec<_>>()[..] {
                [serial, from, to, ..] if from == local && serial == self.shell.serial => {
                    ignore_unless_lost(self.remove_rule(&format!("{from} {to}")).await)?;
                }
                [serial, from, ..] if from == local => {
                    return Err(socket_error(format!(
                        "port {port} leads to {serial}; give each phone its own"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn remove_rule(&self, rule: &str) -> Result<()> {
        match self.shell.hdc.request("removing a forward", "", &format!("fport rm {rule}")).await {
            // The server drops a phone's forwards when it is unplugged.
            Err(DeviceError::Failed { reason, .. }) if reason.contains("not exist") => Ok(()),
            answer => answer.map(drop),
        }
    }
}

/// Returns the process id in a row of `ps -ef`, if the process is the daemon that loads `agent.so`. Screen
/// mirroring tools add their own library after `singleness`, and UI tests use another word in its place, so
/// neither matches.
fn parse_daemon_pid(row: &str) -> Option<u32> {
    match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_user, id, .., time, program, "start-daemon", "singleness"]
            if time.contains(':') && program.rsplit('/').next() == Some("uitest") =>
        {
            id.parse().ok()
        }
        _ => None,
    }
}

async fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind(("127.0.0.1", 0)).await?.local_addr()?.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_daemon_that_loads_the_agent_is_recognised() {
        let check = |command: &str, expected| {
            assert_eq!(parse_daemon_pid(&format!("shell 42 1 0 10:00:00 ? 00:00:01 {command}")), expected);
        };
        check("uitest start-daemon singleness", Some(42));
        check("/bin/uitest start-daemon singleness", Some(42));
        check("uitest start-daemon singleness --extension-name mirror.so", None);
        check("uitest start-daemon com.a@1@2", None);
        check("sh -c uitest start-daemon singleness", None);
        check("grep singleness", None);
    }
}

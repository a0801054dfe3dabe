//! Getting a connection to the agent: the library, the daemon, and a port forwarded to it.

use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::agent::{PATH_ON_PHONE, Survey};
use super::rpc::Connection;
use crate::error::optional;
use crate::hdc::{Command, Shell};
use crate::{DeviceError, Result, UitestSettings};

const START_TIME: Duration = Duration::from_secs(4);
const START_POLL: Duration = Duration::from_millis(200);

pub(crate) const GET_AGENT: &str =
    "`pip install xdevice-devicetest` provides one, or name a copy in device.uitest_agent_path";

/// A port of the server's computer that leads to the agent. It outlives us unless it is removed.
pub(super) struct Forward {
    port: u16,
    endpoint: &'static str,
}

pub(super) struct Daemon {
    shell: Shell,
    forward: Option<Forward>,
}

fn unavailable(reason: impl ToString) -> DeviceError {
    DeviceError::failed("opening the uitest socket", reason)
}

impl Daemon {
    pub fn new(shell: Shell) -> Self {
        Self { shell, forward: None }
    }

    pub async fn open(&mut self, survey: &Survey, settings: &UitestSettings) -> Result<Connection> {
        if settings.local_port.is_none() && !self.shell.hdc.is_loopback() {
            return Err(unavailable(
                "with a remote server it needs a tunnelled port in device.uitest_local_port",
            ));
        }
        // Whatever its version, an agent that answers is left alone: another tool may be using it.
        if let Some(installed) = &survey.installed {
            self.forward_to(installed.endpoint(), settings.local_port).await?;
            if let Ok(connection) = self.connect().await {
                return Ok(connection);
            }
        }
        let replacement = if survey.is_up_to_date() { None } else { survey.replacement(settings) };
        match (replacement, &settings.agent_path) {
            (Some(library), _) => {
                tracing::info!("sending uitest agent {} from {}", library.version, library.path.display());
                // Overwriting the file under a running daemon breaks it.
                self.stop().await?;
                self.shell.run(Command::new("rm -f").arg(PATH_ON_PHONE)).await?;
                self.shell.hdc.send_file(&self.shell.serial, &library.path, PATH_ON_PHONE).await?;
                self.forward_to(library.version.endpoint(), settings.local_port).await?;
            }
            (None, _) if survey.installed.is_some() => {}
            (None, Some(path)) => {
                return Err(unavailable(format!(
                    "{} holds no agent {} for this phone",
                    path.display(),
                    survey.wanted
                )));
            }
            (None, None) => return Err(unavailable(format!("the phone has no agent.so; {GET_AGENT}"))),
        }
        self.start().await
    }

    pub async fn restart(&self) -> Result<Connection> {
        self.stop().await?;
        self.start().await
    }

    pub async fn connect(&self) -> Result<Connection> {
        let port = self.forward.as_ref().ok_or_else(|| unavailable("its port is not forwarded"))?.port;
        let server = &self.shell.hdc.settings;
        (Connection::open(&server.host, port, server.timeout.min(START_TIME)).await).map_err(|error| {
            unavailable(format!(
                "nothing answers at {}:{port} ({error}); behind a tunnel, set device.uitest_local_port and tunnel it too",
                server.host
            ))
        })
    }

    pub async fn remove_forward(&mut self) -> Result<()> {
        match self.forward.take() {
            Some(Forward { port, endpoint }) => self.remove_rule(&format!("tcp:{port} {endpoint}")).await,
            None => Ok(()),
        }
    }

    async fn start(&self) -> Result<Connection> {
        self.shell.run(Command::new("uitest start-daemon singleness")).await?.succeeded()?;
        let deadline = Instant::now() + START_TIME.min(self.shell.hdc.settings.timeout);
        loop {
            match self.connect().await {
                Err(_) if Instant::now() < deadline => sleep(START_POLL).await,
                connected => return connected,
            }
        }
    }

    async fn stop(&self) -> Result<()> {
        let output = self.shell.run(Command::new("pidof uitest")).await?;
        let ids: Vec<u32> = output.text().split_whitespace().filter_map(|id| id.parse().ok()).collect();
        if !ids.is_empty() {
            self.shell.run(Command::new("kill -9").args(ids)).await?;
        }
        Ok(())
    }

    async fn forward_to(&mut self, endpoint: &'static str, fixed_port: Option<u16>) -> Result<()> {
        self.remove_forward().await?;
        let port = match fixed_port {
            Some(port) => {
                self.remove_stale(port).await?;
                port
            }
            None => free_port().await.map_err(unavailable)?,
        };
        let what = "forwarding the uitest socket's port";
        let answer =
            self.shell.hdc.request(what, &self.shell.serial, &format!("fport tcp:{port} {endpoint}")).await?;
        if !answer.contains("result:OK") {
            return Err(DeviceError::failed(what, answer.trim()));
        }
        self.forward = Some(Forward { port, endpoint });
        Ok(())
    }

    /// A run that was killed leaves its forward behind. Another phone's is not ours to take.
    async fn remove_stale(&self, port: u16) -> Result<()> {
        let local = format!("tcp:{port}");
        for rule in self.shell.hdc.request("listing forwards", "", "fport ls").await?.lines() {
            match rule.split_whitespace().collect::<Vec<_>>()[..] {
                [serial, from, to, ..] if from == local && serial == self.shell.serial => {
                    optional(self.remove_rule(&format!("{from} {to}")).await)?;
                }
                [serial, from, ..] if from == local => {
                    return Err(unavailable(format!(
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

async fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind(("127.0.0.1", 0)).await?.local_addr()?.port())
}

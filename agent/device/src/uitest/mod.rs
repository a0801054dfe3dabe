//! The client of uitest, the phone's UI test service. It uses uitest's socket while that works, and then
//! falls back to shell commands.

mod agent;
mod daemon;
mod rpc;

use std::time::Duration;

use events::Point;
use serde_json::{Value, json};
use tokio::time::sleep;

pub(crate) use self::agent::AgentStatus;
pub(crate) use self::daemon::AGENT_INSTALL_HINT;
use self::daemon::Daemon;
use self::rpc::{Connection, Request, RpcError};
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::{DeviceError, Result, UitestSettings};

/// After this many reconnections, a socket that breaks again is no longer used.
const MAX_RECONNECTS: u32 = 3;

/// The route by which an operation reached the phone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Shell,
    Socket,
}

impl Transport {
    /// Returns the name that is written to the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Shell => "shell",
            Self::Socket => "socket",
        }
    }
}

/// The uitest client of one phone. Two uitest commands at once block each other, so every method that sends
/// one takes `&mut self`.
pub(crate) struct Uitest {
    shell: Shell,
    daemon: Daemon,
    socket: Option<Connection>,
    reconnect_count: u32,
    /// The temporary file on the phone to which the shell command writes a layout.
    layout_file: String,
}

impl Uitest {
    pub fn new(shell: Shell) -> Self {
        let layout_file = format!("/data/local/tmp/harmonyrun_{:08x}.json", fastrand::u32(..));
        Self { daemon: Daemon::new(shell.clone()), shell, socket: None, reconnect_count: 0, layout_file }
    }

    pub async fn open_socket(&mut self, agent_status: &AgentStatus, settings: &UitestSettings) -> Result<()> {
        self.socket = Some(self.daemon.open(agent_status, settings).await?);
        Ok(())
    }

    /// Returns the forwarded port on the hdc server's computer, or `None` if there is no forward.
    pub fn port(&self) -> Option<u16> {
        self.daemon.port()
    }

    /// Removes a forward that an earlier run left behind, unless this connection now uses its port.
    pub async fn remove_stale_forward(&self, port: u16) -> Result<()> {
        if self.port() == Some(port) { Ok(()) } else { self.daemon.remove_stale(port).await }
    }

    /// Replaces a broken connection, and restarts the daemon if necessary. Returns false if that fails.
    async fn reconnect(&mut self) -> Result<bool> {
        self.reconnect_count += 1;
        if self.reconnect_count > MAX_RECONNECTS {
            return Ok(false);
        }
        let Some(connection) = ignore_unless_lost(self.daemon.reconnect().await)? else { return Ok(false) };
        self.socket = Some(connection);
        Ok(true)
    }

    /// Stops using the socket for the rest of the connection, and logs one warning with `reason`.
    pub async fn fall_back(&mut self, reason: &(dyn std::fmt::Display + Sync)) -> Result<()> {
        self.socket = None;
        self.shell.check_alive().await?;
        tracing::warn!("{}: going on through the shell, which is slower: {reason}", self.shell.serial);
        ignore_unless_lost(self.daemon.remove_forward().await).map(drop)
    }

    pub async fn close(&mut self) -> Result<()> {
        self.socket = None;
        self.daemon.remove_forward().await
    }

    /// Reads the UI tree as JSON. If the socket fails, it reconnects, restarts the daemon, or uses the shell.
    pub async fn layout(&mut self) -> Result<(Vec<u8>, Transport)> {
        let mut answer = self.call(Request::layout(), Duration::ZERO).await;
        if matches!(answer, Some(Err(RpcError::NotSent | RpcError::Broken(_)))) && self.reconnect().await? {
            answer = self.call(Request::layout(), Duration::ZERO).await;
        }
        // A capture that is stuck in the daemon would also block a capture through the shell.
        if matches!(&answer, Some(Err(RpcError::Refused(reason))) if reason.contains("already running"))
            && let Some(connection) = ignore_unless_lost(self.daemon.restart().await)?
        {
            self.socket = Some(connection);
            answer = self.call(Request::layout(), Duration::ZERO).await;
        }
        match answer {
            Some(Ok(result)) => {
                // Some agents return the tree itself, and others return a JSON string that contains it.
                let layout = serde_json::from_slice::<String>(&result).map_or(result, String::into_bytes);
                return Ok((layout, Transport::Socket));
            }
            // If the shell command fails too, the problem is the screen, so the socket is kept.
            Some(Err(RpcError::Refused(reason))) => {
                let layout = self.dump_layout().await?;
                self.fall_back(&format!("the uitest socket gives no layout ({reason})")).await?;
                return Ok((layout, Transport::Shell));
            }
            Some(Err(error)) => self.fall_back(&format!("the uitest socket broke ({error})")).await?,
            None => {}
        }
        Ok((self.dump_layout().await?, Transport::Shell))
    }

    pub async fn click(&mut self, Point { x, y }: Point) -> Result<Transport> {
        if self.inject("the tap", Request::driver("Driver.click", json!([x, y])), Duration::ZERO).await? {
            return Ok(Transport::Socket);
        }
        self.input(Command::new("uitest uiInput click").args([x, y])).await
    }

    pub async fn swipe(&mut self, from: Point, to: Point, speed: i32, time: Duration) -> Result<Transport> {
        let args = [from.x, from.y, to.x, to.y, speed];
        if self.inject("the swipe", Request::driver("Driver.swipe", json!(args)), time).await? {
            return Ok(Transport::Socket);
        }
        self.input(Command::new("uitest uiInput swipe").args(args).with_extra_time(time)).await
    }

    /// Moves one finger along `path`. Returns false, without doing anything, if there is no socket.
    pub async fn move_finger(&mut self, path: &[Point], time: Duration) -> Result<bool> {
        let (Some(first), Some(last)) = (path.first(), path.last()) else { return Ok(false) };
        let touch = |api, point: &Point| Request::gesture(api, json!(point));
        if !self.inject("the swipe", touch("touchDown", first), Duration::ZERO).await? {
            return Ok(false);
        }
        let mut moved = Ok(true);
        for point in &path[1..] {
            sleep(time / path.len() as u32).await;
            moved = self.inject("the swipe", touch("touchMove", point), Duration::ZERO).await;
            if moved != Ok(true) {
                break;
            }
        }
        // The finger must be lifted even if a move has failed.
        if !self.inject("the swipe", touch("touchUp", last), Duration::ZERO).await? {
            self.shell.run(Command::new("uinput -T -u").args([last.x, last.y])).await?;
        }
        if !moved? {
            return Err(DeviceError::failed("the swipe", "the uitest socket broke half way"));
        }
        Ok(true)
    }

    /// Moves one finger along each path, all at once. The paths must have the same number of points. Returns
    /// false, without doing anything, if there is no socket.
    pub async fn move_fingers(&mut self, paths: &[Vec<Point>], speed: i32, time: Duration) -> Result<bool> {
        let size = json!([paths.len(), paths.first().map_or(0, Vec::len)]);
        let create = Request::on(&Value::Null, "PointerMatrix.create", size);
        let Some(Ok(matrix)) = self.call(create, Duration::ZERO).await else { return Ok(false) };
        let Ok(matrix) = serde_json::from_slice::<Value>(&matrix) else { return Ok(false) };
        for (finger, path) in paths.iter().enumerate() {
            for (step, point) in path.iter().enumerate() {
                let set = Request::on(&matrix, "PointerMatrix.setPoint", json!([finger, step, point]));
                let Some(Ok(_)) = self.call(set, Duration::ZERO).await else { return Ok(false) };
            }
        }
        let inject = Request::driver("Driver.injectMultiPointerAction", json!([matrix, speed]));
        self.inject("the pinch", inject, time).await
    }

    /// Rotates the display. Returns false, without doing anything, if there is no socket.
    pub async fn set_rotation(&mut self, quarter_turns: u8) -> Result<bool> {
        let request = Request::driver("Driver.setDisplayRotation", json!([quarter_turns]));
        self.inject("turning the screen", request, Duration::ZERO).await
    }

    /// Runs a `uitest uiInput` command. Its output is checked, because it can fail with exit status 0.
    pub async fn input(&mut self, command: Command) -> Result<Transport> {
        self.shell.run_expecting(command, "No Error").await.map(|()| Transport::Shell)
    }

    /// Sends an input event over the socket. Returns false if the request was certainly not sent, so that the
    /// caller may use the shell instead.
    async fn inject(&mut self, what: &str, request: Request, time: Duration) -> Result<bool> {
        match self.call(request, time).await {
            None => Ok(false),
            Some(Ok(_)) => Ok(true),
            Some(Err(RpcError::Refused(reason))) => Err(DeviceError::failed(what, reason)),
            Some(Err(error)) => {
                let reason = format!("the uitest socket broke: {error}");
                if !self.reconnect().await? {
                    self.fall_back(&reason).await?;
                }
                match error {
                    RpcError::NotSent => Ok(false),
                    _ => Err(DeviceError::Unanswered { what: what.into(), reason }),
                }
            }
        }
    }

    /// Sends one request over the socket. Returns `None` if there is no socket.
    async fn call(&mut self, request: Request, extra_time: Duration) -> Option<Result<Vec<u8>, RpcError>> {
        let socket = self.socket.as_mut()?;
        if socket.is_interrupted() {
            match self.daemon.connect().await {
                Ok(fresh) => *socket = fresh,
                Err(_) => return Some(Err(RpcError::NotSent)),
            }
        }
        Some(socket.call(request, self.shell.hdc.settings.timeout + extra_time).await)
    }

    /// Reads the UI tree through the shell.
    async fn dump_layout(&mut self) -> Result<Vec<u8>> {
        let file = &self.layout_file;
        let dump = Command::new("uitest dumpLayout -p").arg(file).and(Command::new("cat").arg(file));
        let mut output = self.shell.run(dump.then(Command::new("rm -f").arg(file))).await?;
        let saved = format!("saved to:{file}");
        let Some(at) = memchr::memmem::find(&output.bytes, saved.as_bytes()) else {
            return Err(output.failure());
        };
        Ok(output.bytes.split_off(at + saved.len()).trim_ascii().to_vec())
    }
}

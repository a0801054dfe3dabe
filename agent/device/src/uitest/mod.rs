//! uitest, the phone's test service: through its socket while that works, and the shell from then on.

mod agent;
mod daemon;
mod rpc;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

pub(crate) use self::agent::AgentStatus;
pub(crate) use self::daemon::AGENT_INSTALL_HINT;
use self::daemon::Daemon;
use self::rpc::{Connection, Request, RpcError};
use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::{DeviceError, Result, UitestSettings};
use events::Point;

/// A socket that has broken more often than this is given up.
const MAX_RECONNECTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Shell,
    Socket,
}

/// Two uitest commands at once block each other, so every method takes `&mut self`.
pub(crate) struct Uitest {
    shell: Shell,
    daemon: Daemon,
    socket: Option<Connection>,
    reconnect_count: u32,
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

    /// The forwarded port on the server's computer.
    pub fn port(&self) -> Option<u16> {
        self.daemon.port()
    }

    /// Removes a forward that an earlier run left behind, unless this connection now uses its port.
    pub async fn remove_stale_forward(&self, port: u16) -> Result<()> {
        if self.port() == Some(port) { Ok(()) } else { self.daemon.remove_stale(port).await }
    }

    /// Replaces a broken connection, and the daemon too if need be. Returns false if that fails.
    async fn reconnect(&mut self) -> Result<bool> {
        self.reconnect_count += 1;
        if self.reconnect_count > MAX_RECONNECTS {
            return Ok(false);
        }
        let Some(connection) = ignore_unless_lost(self.daemon.reconnect().await)? else { return Ok(false) };
        self.socket = Some(connection);
        Ok(true)
    }

    /// Gives up the socket for good, which is therefore said once.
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

    pub async fn layout(&mut self) -> Result<(Vec<u8>, Transport)> {
        let mut answer = self.call(Request::layout(), Duration::ZERO).await;
        if matches!(answer, Some(Err(RpcError::NotSent | RpcError::Broken(_)))) && self.reconnect().await? {
            answer = self.call(Request::layout(), Duration::ZERO).await;
        }
        // A capture that is stuck in the daemon would block the shell's too.
        if matches!(&answer, Some(Err(RpcError::Refused(reason))) if reason.contains("already running"))
            && let Some(connection) = ignore_unless_lost(self.daemon.restart().await)?
        {
            self.socket = Some(connection);
            answer = self.call(Request::layout(), Duration::ZERO).await;
        }
        match answer {
            // Some agents give the tree, and others a string that holds it.
            Some(Ok(result)) => {
                return Ok((
                    serde_json::from_slice::<String>(&result).map_or(result, Into::into),
                    Transport::Socket,
                ));
            }
            // If the shell is refused too, the screen is to blame and not the socket.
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

    /// Moves one finger along `path`. False, with nothing done, if there is no socket to do it.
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
        // The finger is lifted whatever became of the move.
        if !self.inject("the swipe", touch("touchUp", last), Duration::ZERO).await? {
            self.shell.run(Command::new("uinput -T -u").args([last.x, last.y])).await?;
        }
        moved?
            .then_some(true)
            .ok_or_else(|| DeviceError::failed("the swipe", "the uitest socket broke half way"))
    }

    /// Moves one finger along each path, all at once. The paths have the same number of points.
    /// Returns false, with nothing done, if there is no socket to do it.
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

    /// Returns false, with nothing done, if there is no socket to do it.
    pub async fn set_rotation(&mut self, quarter_turns: u8) -> Result<bool> {
        let request = Request::driver("Driver.setDisplayRotation", json!([quarter_turns]));
        self.inject("turning the screen", request, Duration::ZERO).await
    }

    /// A `uitest uiInput` command, which can fail with status 0.
    pub async fn input(&mut self, command: Command) -> Result<Transport> {
        self.shell.run_expecting(command, "No Error").await.map(|()| Transport::Shell)
    }

    /// False if the request was certainly not sent, so that the shell may do it instead.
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

    /// `None` without a socket.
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

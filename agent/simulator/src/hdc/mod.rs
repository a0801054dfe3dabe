//! The hdc server. Each connection has one handshake and one command.

mod forward;
mod targets;
mod transfer;
mod uitest;
mod wire;

use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use self::targets::Targets;
use self::transfer::TransferKind;
use self::wire::Channel;
use crate::SimulatedPhone;
use crate::shell::{self, Process, Sink};

/// The reply to `checkserver` is the command code 13 in little-endian order, followed by the version.
const VERSION_REPLY: &[u8] = b"\x0d\0Ver: 3.2.0e";

pub(crate) async fn serve(listener: TcpListener, phones: Vec<SimulatedPhone>) {
    let targets = Arc::new(Targets::new(phones));
    for channel_id in 1.. {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve_connection(stream, channel_id, targets.clone()));
        }
    }
}

async fn serve_connection(stream: TcpStream, channel_id: u32, targets: Arc<Targets>) -> io::Result<()> {
    let (mut channel, key) = Channel::handshake(stream, channel_id).await?;
    // After it refuses a key, the real server still reads a command that has arrived, and refuses that too.
    let phone = match targets.find(&key) {
        _ if key.is_empty() => None,
        Ok(phone) => Some(phone),
        Err(refusal) => return channel.finish(&format!("{refusal}\r\n{}", targets::NEED_KEY)).await,
    };
    let command = channel.command().await?;
    let words: Vec<_> = command.split_whitespace().collect();
    let answer = match (&words[..], phone) {
        (["list", "targets", ..] | ["tconn", ..] | ["checkserver"] | ["fport", "ls"], Some(_)) => {
            "[Fail][E002106] Failed to communicate with daemon".into()
        }
        (["list", "targets", options @ ..], None) => targets.list(options == ["-v"]),
        (["tconn", address], None) => targets.connect(address).into(),
        (["tconn", address, "-remove"], None) => targets.disconnect(address),
        (["checkserver"], None) => return channel.send(VERSION_REPLY).await,
        (["fport", "ls"], None) => forward::list(&targets.phones),
        (["fport", "rm", local, remote], _) => {
            forward::remove(&targets.phones, &format!("{local} {remote}")).await
        }
        (["wait"], phone) => wait_for_phone(&mut channel, &targets, phone).await?,
        (["shell" | "fport" | "file" | "install" | "uninstall" | "hilog", ..], None) => {
            targets::NEED_KEY.into()
        }
        (["shell", first, ..], Some(phone)) if !first.starts_with('-') => {
            return run_shell(channel, phone, &command.trim_start()["shell ".len()..]).await;
        }
        (["hilog", ..], Some(phone)) => return run_shell(channel, phone, &command).await,
        (["uninstall", .., bundle], Some(phone)) => {
            let line = format!("bm uninstall -n '{}'; echo 'AppMod finish'", bundle.replace('\'', r"'\''"));
            return run_shell(channel, phone, &line).await;
        }
        (["shell", ..], Some(_)) => {
            "[Fail]The simulator has no interactive shell and no shell options".into()
        }
        (["fport", local, remote], Some(phone)) => forward::add(phone, local, remote).await,
        (["fport", ..], Some(_)) => forward::MALFORMED.into(),
        (["file", "send", ..], Some(phone)) => {
            transfer::run(&mut channel, phone, TransferKind::Send, &command).await
        }
        (["file", "recv", ..], Some(phone)) => {
            transfer::run(&mut channel, phone, TransferKind::Receive, &command).await
        }
        (["install", ..], Some(phone)) => {
            transfer::run(&mut channel, phone, TransferKind::Install, &command).await
        }
        _ => "[Fail]Unknown command...".into(),
    };
    channel.finish(&answer).await
}

/// Serves `wait`. While no phone is connected, the client repeats the command on the same connection.
/// The real client exits without printing the final reply.
async fn wait_for_phone(
    channel: &mut Channel,
    targets: &Targets,
    named: Option<&SimulatedPhone>,
) -> io::Result<String> {
    loop {
        if let Some(phone) = named.or_else(|| targets.first_connected()) {
            return Ok(format!("Wait for connected target is {}", phone.serial()));
        }
        channel.send(b"[Fail]No any connected target\r\n").await?;
        channel.command().await?;
    }
}

/// Runs a shell line and relays its output. If the client hangs up, the shell gets SIGTERM. If the link
/// drops, everything that the line started is killed.
async fn run_shell(mut channel: Channel, phone: &SimulatedPhone, line: &str) -> io::Result<()> {
    let process = Process::new(phone.lock().start_shell(line));
    let line = line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).unwrap_or(line);
    let (sender, output) = mpsc::unbounded_channel();
    let run = async {
        if let Some(Ok(())) = process.terminated.run_until_cancelled(phone.begin_request()).await {
            shell::run_line(phone, line, Sink::Pipe(sender), &process).await;
        } else {
            drop(sender);
        }
    };
    let relay = async { channel.relay(output).await.inspect_err(|_| process.terminated.cancel()) };
    let served = phone.while_linked(async { tokio::join!(run, relay).1 }).await;
    if served.is_none() {
        process.group_killed.cancel();
    }
    phone.lock().running_shells.retain(|id| *id != process.id);
    phone.lock().replaced_shells.remove(&process.id);
    served.transpose().map(drop)
}

//! The hdc server: one handshake and one command a connection.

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
use self::wire::Channel;
use crate::Phone;
use crate::shell::{self, Process, Sink};

/// Command 13 in little-endian order, then the version.
const VERSION_REPLY: &[u8] = b"\x0d\0Ver: 3.2.0e";

pub(crate) async fn serve(listener: TcpListener, phones: Vec<Phone>) {
    let targets = Arc::new(Targets::new(phones));
    for channel_id in 1.. {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve_connection(stream, channel_id, targets.clone()));
        }
    }
}

async fn serve_connection(stream: TcpStream, channel_id: u32, targets: Arc<Targets>) -> io::Result<()> {
    let (mut channel, key) = Channel::handshake(stream, channel_id).await?;
    // After refusing a key, the server still reads a command that has arrived, and refuses that too.
    let phone = match (!key.is_empty()).then(|| targets.find(&key)).transpose() {
        Ok(phone) => phone,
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
        (["wait"], phone) => match phone.or_else(|| targets.first_connected()) {
            Some(phone) => format!("Wait for connected target is {}", phone.serial()),
            None => "[Fail]No any connected target".into(),
        },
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
        (["file", ..], Some(phone)) => transfer::run(phone, &command).await,
        _ => "[Fail]Unknown command...".into(),
    };
    channel.finish(&answer).await
}

async fn run_shell(mut channel: Channel, phone: &Phone, line: &str) -> io::Result<()> {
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

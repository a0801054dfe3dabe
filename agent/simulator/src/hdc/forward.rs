//! The `fport` command, which forwards a loopback port to a socket on a phone.

use std::net::Ipv4Addr;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::uitest;
use crate::SimulatedPhone;
use crate::phone::PortForward;

pub(super) const MALFORMED: &str = "[Fail]Incorrect forward command";

fn port(node: &str) -> Option<u16> {
    node.strip_prefix("tcp:")?.parse().ok().filter(|port| *port > 0)
}

/// Adds a forward and returns hdc's reply. The forward accepts connections even if nothing listens on the
/// phone.
pub(super) async fn add(phone: &SimulatedPhone, local: &str, remote: &str) -> String {
    let Some(local_port) =
        port(local).filter(|_| port(remote).is_some() || remote.starts_with("localabstract:"))
    else {
        return MALFORMED.into();
    };
    let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, local_port)).await else {
        return format!("[Fail]TCP Port listen failed at {local_port}");
    };
    let owner = phone.clone();
    let socket = remote.to_owned();
    let accepting = tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(uitest::serve(stream, owner.clone(), socket.clone()));
        }
    });
    phone
        .lock()
        .forwards
        .push(PortForward { rule: format!("{local} {remote}"), listener: AbortOnDropHandle::new(accepting) });
    "Forwardport result:OK".into()
}

pub(super) fn list(phones: &[SimulatedPhone]) -> String {
    let mut list = String::new();
    for state in phones.iter().map(SimulatedPhone::lock) {
        list.extend(
            state
                .forwards
                .iter()
                .map(|forward| format!("{}    {}    [Forward]\n", state.options.serial, forward.rule)),
        );
    }
    if list.is_empty() { "[Empty]".into() } else { list }
}

pub(super) async fn remove(phones: &[SimulatedPhone], rule: &str) -> String {
    let removed = phones
        .iter()
        .find_map(|phone| phone.lock().forwards.extract_if(.., |forward| forward.rule == rule).next());
    let Some(PortForward { listener, .. }) = removed else {
        return format!("[Fail]Remove forward ruler failed, ruler is not exist {rule}");
    };
    // Waiting for the listener to end makes sure that the port is free before the reply is sent.
    listener.abort();
    listener.await.ok();
    format!("Remove forward ruler success, ruler:{rule}")
}

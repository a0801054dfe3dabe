//! The server's list of devices, and the rules for connect keys.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use parking_lot::Mutex;

use crate::{LinkState, SimulatedPhone};

pub(super) const NEED_KEY: &str =
    "[Fail]ExecuteCommand need connect-key? please confirm a device by help info";
const OFFLINE: &str = "[Fail][E001005] Device not found or connected";

pub(super) struct Targets {
    pub phones: Vec<SimulatedPhone>,
    /// These addresses could not be reached by `tconn`. They stay in the list as offline.
    unreachable_addresses: Mutex<BTreeSet<String>>,
}

fn link(phone: &SimulatedPhone) -> LinkState {
    phone.lock().options.link
}

impl Targets {
    pub fn new(phones: Vec<SimulatedPhone>) -> Self {
        Self { phones, unreachable_addresses: Mutex::default() }
    }

    fn by_serial(&self, key: &str) -> Option<&SimulatedPhone> {
        self.phones.iter().find(|phone| phone.serial() == key)
    }

    pub fn first_connected(&self) -> Option<&SimulatedPhone> {
        self.phones.iter().find(|phone| link(phone) == LinkState::Connected)
    }

    /// Returns the phone that a connect key names, or hdc's failure line if no such phone accepts commands.
    pub fn find(&self, key: &str) -> Result<&SimulatedPhone, &'static str> {
        let phone = if key == "any" {
            let present: Vec<_> = self
                .phones
                .iter()
                .filter(|phone| !matches!(link(phone), LinkState::Offline | LinkState::Unlisted))
                .collect();
            let [only] = present[..] else { return Err(NEED_KEY) };
            Some(only)
        } else {
            self.by_serial(key)
        };
        match phone.map(|phone| (phone, link(phone))) {
            Some((phone, LinkState::Connected)) => Ok(phone),
            Some((_, LinkState::Establishing)) => Err(
                "[Fail][E000004]:The communication channel is being established.\r\nPlease wait for several seconds and try again.",
            ),
            Some((_, LinkState::Unauthorized)) => Err(
                "[Fail][E000002]:The device unauthorized.\r\nCheck for a confirmation dialog on your device.",
            ),
            Some((_, LinkState::Refused)) => {
                Err("[Fail][E000003]:The device unauthorized.\r\nThe user denied the access for the device.")
            }
            Some((_, LinkState::Offline | LinkState::Handshaking)) => Err(OFFLINE),
            _ if self.unreachable_addresses.lock().contains(key) => Err(OFFLINE),
            _ => Err("[Fail]Not match target founded, check connect-key please"),
        }
    }

    /// Returns the output of `list targets`, or of `list targets -v` if `verbose` is set.
    pub fn list(&self, verbose: bool) -> String {
        let unreachable_addresses = self
            .unreachable_addresses
            .lock()
            .clone()
            .into_iter()
            .map(|address| (address, LinkState::Offline));
        let line = |(key, link): (String, LinkState)| {
            let kind = if key.contains(':') { "TCP" } else { "USB" };
            Some(match (link, verbose) {
                (LinkState::Unlisted, _) | (LinkState::Offline | LinkState::Handshaking, false) => {
                    return None;
                }
                (LinkState::Handshaking, true) => format!("{key}\t\t{kind}\tReady\tunknown...\n"),
                (LinkState::Offline, true) => format!("{key}\t\t{kind}\tOffline\tunknown...\n"),
                (LinkState::Connected | LinkState::Establishing, false) => format!("{key}\n"),
                (LinkState::Connected | LinkState::Establishing, true) => {
                    format!("{key}\t\t{kind}\tConnected\tlocalhost\n")
                }
                (LinkState::Unauthorized | LinkState::Refused, false) => format!("{key}\tUnauthorized\n"),
                (LinkState::Unauthorized | LinkState::Refused, true) => {
                    format!("{key}\t\t{kind}\tUnauthorized\tunknown...\n")
                }
            })
        };
        let list: String = self
            .phones
            .iter()
            .map(|phone| (phone.serial(), link(phone)))
            .chain(unreachable_addresses)
            .filter_map(line)
            .collect();
        if list.is_empty() { "[Empty]".into() } else { list }
    }

    /// Serves `tconn`. It can reach only a simulated phone whose serial is the address, and opens no
    /// connection.
    pub fn connect(&self, address: &str) -> &'static str {
        let address = address.replacen("localhost:", "127.0.0.1:", 1);
        if address.parse::<SocketAddrV4>().is_err() {
            return "[Fail][E001104]:IP address incorrect";
        }
        match self.by_serial(&address).map(|phone| (phone, link(phone))) {
            Some((phone, LinkState::Unlisted)) => {
                phone.set_link(LinkState::Connected);
                "Connect OK"
            }
            Some((_, LinkState::Offline)) => "[Fail]Connect failed",
            Some(_) => "[Info]Target is connected, repeat operation",
            None => {
                self.unreachable_addresses.lock().insert(address);
                "[Fail]Connect failed"
            }
        }
    }

    pub fn disconnect(&self, address: &str) -> String {
        match self
            .by_serial(address)
            .filter(|phone| address.contains(':') && link(phone) != LinkState::Unlisted)
        {
            Some(phone) => phone.set_link(LinkState::Unlisted),
            // An address that was never reached has no session, and stays in the list.
            None => return "[Fail]No target available".into(),
        }
        String::new()
    }
}

//! Lists the host's phones, and grants leases on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use device::{DeviceError, DeviceFacts, Reservation};
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use remote_api::LocalDevices;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::HostSettings;
use super::error::HostError;
use super::lease::{EndReason, Lease};
use super::lease_table::LeaseTable;
use crate::wire::{LeaseRequest, ListedPhone};

const FACTS_TIMEOUT: Duration = Duration::from_secs(2);

/// The state that all of the host's requests share.
pub(super) struct LeaseManager {
    devices: LocalDevices,
    pub settings: HostSettings,
    table: Mutex<LeaseTable<Reservation, Arc<Lease>>>,
    /// The latest facts that were read from each phone, by serial.
    facts: Mutex<HashMap<String, DeviceFacts>>,
    /// Each lease has one task, which runs from connecting the phone until restoring its settings.
    lease_tasks: TaskTracker,
    stop: CancellationToken,
}

impl LeaseManager {
    pub fn new(devices: LocalDevices, settings: HostSettings, stop: CancellationToken) -> Self {
        let table = Mutex::new(LeaseTable::new());
        Self { devices, settings, table, facts: Mutex::default(), lease_tasks: TaskTracker::new(), stop }
    }

    fn table(&self) -> MutexGuard<'_, LeaseTable<Reservation, Arc<Lease>>> {
        self.table.lock()
    }

    fn facts(&self) -> MutexGuard<'_, HashMap<String, DeviceFacts>> {
        self.facts.lock()
    }

    /// Asks hdc on every call, so that the result follows phones as they are plugged in and out.
    async fn offered_serials(&self) -> Result<Vec<String>, HostError> {
        let online = self.devices.online_serials().await.map_err(HostError::disconnected)?;
        Ok(self.table().select_offered(online, &self.settings.serials, self.settings.max_phones))
    }

    pub async fn list_phones(&self) -> Result<Vec<ListedPhone>, HostError> {
        let describe = |serial: String| ListedPhone {
            platform: "harmonyos".to_owned(),
            in_use: self.is_in_use(&serial),
            can_unlock: self.devices.has_pin(&serial),
            facts: self.facts().get(&serial).cloned(),
            serial,
        };
        Ok(self.offered_serials().await?.into_iter().map(describe).collect())
    }

    /// Returns true if the phone is leased, or if another process on this computer has reserved it.
    fn is_in_use(&self, serial: &str) -> bool {
        // The check reserves the phone for a moment. The lock keeps a lease request from finding it busy then.
        let table = self.table();
        let is_free = !table.is_reserved(serial) && self.devices.hdc.try_reserve(serial).is_some();
        drop(table);
        !is_free
    }

    /// Reads the facts of phones that have none cached. A phone that answers too slowly stays without them.
    pub async fn read_missing_facts(&self) -> Result<(), HostError> {
        let mut serials = self.offered_serials().await?;
        serials.retain(|serial| !self.facts().contains_key(serial));
        let read = async |serial: String| {
            if let Some(facts) = self.devices.read_facts(&serial).await {
                self.facts().insert(serial, facts);
            }
        };
        _ = tokio::time::timeout(FACTS_TIMEOUT, join_all(serials.into_iter().map(read))).await;
        Ok(())
    }

    pub fn lease_count(&self) -> usize {
        self.table().lease_count()
    }

    pub fn find_lease(&self, id: &str) -> Result<Arc<Lease>, HostError> {
        self.table().lease(id).cloned().ok_or(HostError::LeaseEnded)
    }

    /// Starts a lease on the requested phone. If none is requested, the least recently used phone that is free
    /// and can be connected is taken.
    pub async fn grant(self: &Arc<Self>, request: LeaseRequest) -> Result<Arc<Lease>, HostError> {
        let requested = request.serial.filter(|serial| !serial.is_empty());
        let ttl = choose_ttl(request.ttl_seconds, self.settings.lease_ttl);
        let mut candidates = self.offered_serials().await?;
        if let Some(requested) = &requested {
            candidates.retain(|serial| serial == requested);
        }
        self.table().sort_by_last_use(&mut candidates);

        let mut is_any_busy = false;
        let mut connect_error = None;
        for serial in candidates {
            if !self.try_reserve(&serial) {
                is_any_busy = true;
                continue;
            }
            let (sender, receiver) = oneshot::channel();
            self.lease_tasks.spawn(self.clone().run_lease(serial, ttl, sender));
            match receiver.await.map_err(|_| HostError::LeaseEnded)? {
                Ok(lease) => return Ok(lease),
                Err(error) => connect_error = Some(error),
            }
        }
        Err(match connect_error {
            _ if is_any_busy => HostError::PhoneBusy(requested),
            Some(error) => HostError::disconnected(error),
            None => HostError::PhoneNotFound(requested),
        })
    }

    fn try_reserve(&self, serial: &str) -> bool {
        !self.stop.is_cancelled() && self.table().try_reserve(serial, || self.devices.hdc.try_reserve(serial))
    }

    /// Connects a reserved phone, sends its lease to `sender`, and frees the phone when the lease has ended.
    async fn run_lease(
        self: Arc<Self>,
        serial: String,
        ttl: Duration,
        sender: oneshot::Sender<Result<Arc<Lease>, DeviceError>>,
    ) {
        let device = match self.devices.connect(&serial).await {
            Ok(device) => device,
            Err(error) => {
                tracing::warn!("{serial} cannot be lent: {error}");
                self.table().unreserve(&serial);
                _ = sender.send(Err(error));
                return;
            }
        };
        let lease =
            Arc::new(Lease::start(device, ttl, &self.settings.archive, self.stop.child_token()).await);
        self.facts().insert(serial.clone(), lease.facts.clone());
        self.table().insert_lease(&lease.id, lease.clone());
        // Only a prefix is logged. With the whole id, any client that can read the log could use the lease.
        tracing::info!("{serial} is lent, as {}…", &lease.id[..8]);
        if sender.send(Ok(lease.clone())).is_err() {
            lease.end(EndReason::ClientDisconnected);
        }

        let reason = lease.wait_and_restore_phone().await;
        tracing::info!("{serial} is back: {}", reason.description());
        self.table().remove_lease(&lease.id, &serial);
        lease.phone_freed.cancel();
    }

    /// Ends every lease, and waits until all phones have their settings back.
    pub async fn close(&self) {
        self.stop.cancel();
        self.lease_tasks.close();
        self.lease_tasks.wait().await;
    }
}

/// Returns the TTL that a client asked for, kept between one second and the host's own.
fn choose_ttl(requested_seconds: Option<f64>, host_ttl: Duration) -> Duration {
    let requested = requested_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(1.0)).ok());
    requested.map_or(host_ttl, |requested| requested.min(host_ttl))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_can_only_shorten_the_ttl() {
        for (requested, expected) in
            [(None, 90), (Some(60.0), 60), (Some(600.0), 90), (Some(-5.0), 1), (Some(1e300), 90)]
        {
            assert_eq!(choose_ttl(requested, Duration::from_secs(90)), Duration::from_secs(expected));
        }
    }
}

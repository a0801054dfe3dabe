//! Tracks one lease on the host: when it expires, why it ended, and whose turn it is on the phone.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use device::{Device, DeviceError, DeviceFacts, HarmonyDevice};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::ArchiveSettings;
use super::error::HostError;
use super::leased_phone::LeasedPhone;

/// One client's exclusive use of one phone.
pub(super) struct Lease {
    pub id: String,
    pub ttl: Duration,
    pub facts: DeviceFacts,
    expires_at: Mutex<Instant>,
    /// No new work starts after this token is cancelled.
    ended: CancellationToken,
    end_reason: OnceLock<EndReason>,
    /// This token is cancelled when another client can lease the phone.
    pub phone_freed: CancellationToken,
    /// The lock lets one request use the phone at a time.
    phone: Arc<tokio::sync::Mutex<LeasedPhone>>,
}

#[derive(Clone, Copy)]
pub(super) enum EndReason {
    Released,
    Expired,
    /// The client disconnected before it received the lease.
    ClientDisconnected,
    PhoneLost,
    HostStopping,
}

impl EndReason {
    pub fn description(self) -> &'static str {
        match self {
            Self::Released => "it was released",
            Self::Expired => "its lease expired",
            Self::ClientDisconnected => "its client hung up",
            Self::PhoneLost => "the phone was lost",
            Self::HostStopping => "the farm is stopping",
        }
    }
}

impl Lease {
    /// Starts a lease. The host cancels `ended` when it stops.
    pub async fn start(
        device: HarmonyDevice,
        ttl: Duration,
        archive: &ArchiveSettings,
        ended: CancellationToken,
    ) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let facts = device.facts().clone();
        let phone = LeasedPhone::open(device, archive, &id).await;
        Self {
            id,
            ttl,
            facts,
            expires_at: Mutex::new(Instant::now() + ttl),
            ended,
            end_reason: OnceLock::new(),
            phone_freed: CancellationToken::new(),
            phone: Arc::new(phone.into()),
        }
    }

    fn expires_at(&self) -> Instant {
        *self.expires_at.lock()
    }

    /// Restarts the TTL. Fails if the lease has already ended.
    pub fn renew(&self) -> Result<(), HostError> {
        *self.expires_at.lock() = Instant::now() + self.ttl;
        if self.ended.is_cancelled() { Err(HostError::LeaseEnded) } else { Ok(()) }
    }

    /// Ends the lease. If it is ended twice, the first reason counts.
    pub fn end(&self, reason: EndReason) {
        self.end_reason.get_or_init(|| reason);
        self.ended.cancel();
    }

    /// Waits for the phone and runs `work` in its own task, so that it finishes even if the client disconnects.
    ///
    /// A lost phone ends the lease and gives the outer error. Any other device error is the inner one.
    pub async fn with_phone<T: Send + 'static, Work>(
        &self,
        work: impl FnOnce(OwnedMutexGuard<LeasedPhone>) -> Work,
    ) -> Result<Result<T, DeviceError>, HostError>
    where
        Work: Future<Output = Result<T, DeviceError>> + Send + 'static,
    {
        let phone = self.phone.clone().lock_owned().await;
        if self.ended.is_cancelled() {
            return Err(HostError::LeaseEnded);
        }
        match tokio::spawn(work(phone)).await.map_err(HostError::disconnected)? {
            Err(error) if error.is_lost() => {
                self.end(EndReason::PhoneLost);
                Err(HostError::disconnected(error))
            }
            result => Ok(result),
        }
    }

    /// Waits until the lease has ended and its last request has finished, then restores the phone's settings.
    pub async fn wait_and_restore_phone(&self) -> EndReason {
        while self.ended.run_until_cancelled(tokio::time::sleep_until(self.expires_at())).await.is_some() {
            // A heartbeat may have moved the expiry during the sleep.
            if self.expires_at() <= Instant::now() {
                self.end(EndReason::Expired);
            }
        }
        self.phone.lock().await.close().await;
        *self.end_reason.get_or_init(|| EndReason::HostStopping)
    }
}

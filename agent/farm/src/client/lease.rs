//! Requests a lease, keeps it alive with heartbeats, and releases it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use device::{ConnectionError, Device, DeviceError, DeviceFacts, OperationObserver};
use reqwest::{Method, RequestBuilder};
use runtime::Connector;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::phone::RemotePhone;
use super::{FarmClient, FarmError, SHORT_TIMEOUT, fetch_json, python_host, send};
use crate::wire::{DeviceQuery, LeaseGrant, LeaseRequest};

/// If this process dies, its phone is free again after this time.
const REQUESTED_TTL_SECONDS: f64 = 60.0;
const HEARTBEATS_PER_TTL: f64 = 4.0;
/// The Python tool's host does not report its TTL, which may be short, so heartbeats to it are frequent.
const UNKNOWN_TTL_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

/// A leased phone. The lease is kept alive until this handle is dropped, and is then released.
pub struct LeaseHandle {
    lease: Arc<LeaseClient>,
    /// The name under which runs record the phone. It starts as the serial, which two farms may share.
    pub name: String,
    _release_on_drop: DropGuard,
}

/// Sends the requests of one lease, and tracks whether the lease is still valid.
pub(super) struct LeaseClient {
    pub farm: FarmClient,
    pub grant: LeaseGrant,
    /// How many of the lease's UI events have arrived from the host.
    pub events_received: AtomicUsize,
    last_heartbeat_failed: AtomicBool,
    /// The first reason for which the lease was lost. Every later request fails with it.
    lost_reason: OnceLock<String>,
    lost: CancellationToken,
}

/// When a request that failed in an outage is sent again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RetryPolicy {
    /// The request is safe to carry out twice.
    Always,
    /// The request is retried only if it is certain that the host never received it.
    OnlyIfUnsent,
}

impl FarmClient {
    /// Leases the phone with this serial, or any phone. Fails at once with [`FarmError::Busy`] if none is free.
    pub async fn lease(&self, serial: Option<&str>) -> Result<LeaseHandle, FarmError> {
        let body =
            LeaseRequest { serial: serial.map(str::to_owned), ttl_seconds: Some(REQUESTED_TTL_SECONDS) };
        let request = self.request(Method::POST, "sessions").json(&body);
        let farm = self.clone();
        let released = CancellationToken::new();
        let release_on_drop = released.clone().drop_guard();
        let (sender, receiver) = oneshot::channel();
        // A task makes the request, so that a lease is released even if it is granted after the caller gave up.
        self.lease_tasks.spawn(async move {
            let lease = fetch_json(request).await.and_then(|grant| LeaseClient::new(farm, grant));
            _ = sender.send(lease.clone());
            if let Ok(lease) = lease {
                released.run_until_cancelled(lease.keep_alive()).await;
                _ = send(lease.request(Method::DELETE, "").timeout(RELEASE_TIMEOUT)).await;
            }
        });
        let lease = receiver.await.map_err(|error| FarmError::NoReply(error.to_string()))??;
        Ok(LeaseHandle { name: lease.grant.serial.clone(), lease, _release_on_drop: release_on_drop })
    }
}

impl LeaseHandle {
    /// Sends a heartbeat now, which brings [`Self::is_held`] up to date.
    pub async fn refresh(&self) {
        self.lease.send_heartbeat().await;
    }

    /// Returns false if the lease is lost, or if its last heartbeat failed.
    pub fn is_held(&self) -> bool {
        !self.lease.lost.is_cancelled() && !self.lease.last_heartbeat_failed.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Connector for LeaseHandle {
    async fn connect(&self, observer: OperationObserver) -> Result<Box<dyn Device>, DeviceError> {
        let mut facts: DeviceFacts = match &self.lease.grant.facts {
            Some(facts) => {
                // Connecting to a local phone wakes it too. The previous case may have turned the screen off.
                self.lease.send_query(&DeviceQuery::Wake {}, RetryPolicy::Always).await?;
                facts.clone()
            }
            None => python_host::read_facts(&self.lease).await?,
        };
        facts.serial.clone_from(&self.name);
        Ok(Box::new(RemotePhone::new(self.lease.clone(), facts, observer)))
    }
}

impl LeaseClient {
    fn new(farm: FarmClient, grant: LeaseGrant) -> Result<Arc<Self>, FarmError> {
        // The id becomes part of each URL.
        if !grant.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(FarmError::Refused("it sent an invalid lease id".to_owned()));
        }
        Ok(Arc::new(Self {
            farm,
            grant,
            events_received: AtomicUsize::new(0),
            last_heartbeat_failed: AtomicBool::new(false),
            lost_reason: OnceLock::new(),
            lost: CancellationToken::new(),
        }))
    }

    pub fn has_python_host(&self) -> bool {
        self.grant.facts.is_none()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.farm.request(method, &format!("sessions/{}{route}", self.grant.id))
    }

    /// Sends heartbeats until the lease is lost. It counts as lost when none has succeeded for a whole TTL.
    async fn keep_alive(&self) {
        let reported_ttl = self.grant.ttl_seconds.map(|ttl| ttl.clamp(0.1, REQUESTED_TTL_SECONDS));
        let ttl = Duration::from_secs_f64(reported_ttl.unwrap_or(REQUESTED_TTL_SECONDS));
        let interval = match reported_ttl {
            Some(_) => ttl.div_f64(HEARTBEATS_PER_TTL),
            None => UNKNOWN_TTL_HEARTBEAT_INTERVAL,
        };
        let heartbeats = async {
            let mut last_success = Instant::now();
            while last_success.elapsed() < ttl {
                tokio::time::sleep(interval).await;
                self.send_heartbeat().await;
                if !self.last_heartbeat_failed.load(Ordering::Relaxed) {
                    last_success = Instant::now();
                }
            }
            self.mark_lost(&FarmError::NoReply("no heartbeat got through".to_owned()));
        };
        self.lost.run_until_cancelled(heartbeats).await;
    }

    async fn send_heartbeat(&self) {
        let result = send(self.request(Method::POST, "/heartbeat").timeout(SHORT_TIMEOUT)).await;
        self.last_heartbeat_failed.store(result.is_err(), Ordering::Relaxed);
        if let Err(error @ (FarmError::Gone(_) | FarmError::Unauthorized)) = result {
            self.mark_lost(&error);
        }
    }

    /// Stops the heartbeats and all requests in progress, and returns the error that those requests report.
    fn mark_lost(&self, error: &FarmError) -> DeviceError {
        let describe = || format!("{} was lost at the farm {}: {error}", self.grant.serial, self.farm);
        let reason = self.lost_reason.get_or_init(describe);
        self.lost.cancel();
        ConnectionError::Remote(reason.clone()).into()
    }

    /// Sends a request and returns its body. If the host is still unavailable after the retries, the lease is lost.
    ///
    /// `operation` names the request in errors.
    pub async fn send_with_retries(
        &self,
        operation: &str,
        policy: RetryPolicy,
        build_request: impl Fn() -> RequestBuilder,
    ) -> Result<Vec<u8>, DeviceError> {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let error = match self.lost.run_until_cancelled(send(build_request())).await {
                Some(Ok(body)) => return Ok(body),
                Some(Err(FarmError::NoReply(reason))) if policy == RetryPolicy::OnlyIfUnsent => {
                    return Err(DeviceError::Unanswered { what: operation.to_owned(), reason });
                }
                Some(Err(FarmError::Refused(reason) | FarmError::Busy(reason))) => {
                    return Err(DeviceError::failed(operation, reason));
                }
                Some(Err(error)) => error,
                // The lease is already lost, and `mark_lost` reports the reason that was recorded then.
                None => FarmError::Gone(String::new()),
            };
            match delays.next() {
                Some(delay) if error.is_outage() => tokio::time::sleep(delay).await,
                _ => return Err(self.mark_lost(&error)),
            }
        }
    }
}

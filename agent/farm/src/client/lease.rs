//! A lease, as its client keeps it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use device::{Device, DeviceError, DeviceFacts, Lost, Observer};
use reqwest::{Method, RequestBuilder};
use runtime::Connector;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::phone::RemotePhone;
use super::{Farm, FarmError, QUICK_TIMEOUT, parse, send};
use crate::wire::{Errand, Granted, LeaseRequest};

/// So long after this process dies, the phone is free again.
const ASKED_TTL_SECONDS: f64 = 60.0;
const BEATS_A_TTL: f64 = 4.0;
/// The Python tool's host does not tell its TTL, which may be short.
const BLIND_BEAT: Duration = Duration::from_secs(3);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSES_BEFORE_TRYING_AGAIN: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

/// The lease is kept alive until this is dropped, and then released.
pub struct Loan {
    lease: Arc<Lease>,
    /// What the phone is called here. Two farms may each have a phone of one serial.
    pub name: String,
    _release: DropGuard,
}

pub(super) struct Lease {
    farm: Farm,
    pub granted: Granted,
    /// How many of the host's events have arrived.
    pub heard: AtomicUsize,
    /// The last heartbeat got no answer.
    is_in_doubt: AtomicBool,
    why_lost: OnceLock<String>,
    lost: CancellationToken,
}

impl Farm {
    /// Leases `serial`, or any phone. It does not wait for a busy one.
    pub async fn borrow(&self, serial: Option<&str>) -> Result<Loan, FarmError> {
        let asked = LeaseRequest { serial: serial.map(str::to_owned), ttl_seconds: Some(ASKED_TTL_SECONDS) };
        let (farm, request) = (self.clone(), self.request(Method::POST, "sessions").json(&asked));
        let (released, (hand_over, handed_over)) = (CancellationToken::new(), oneshot::channel());
        let release = released.clone().drop_guard();
        // In a task, so that a lease which is granted after the caller has given up is released too.
        self.leases.spawn(async move {
            let lease = send(request).await.and_then(|body| Lease::of(farm, parse(&body)?));
            _ = hand_over.send(lease.clone());
            if let Ok(lease) = lease {
                released.run_until_cancelled(lease.keep_alive()).await;
                _ = send(lease.request(Method::DELETE, "").timeout(RELEASE_TIMEOUT)).await;
            }
        });
        let lease = handed_over.await.map_err(|error| FarmError::NoReply(error.to_string()))??;
        Ok(Loan { name: lease.granted.serial.clone(), lease, _release: release })
    }
}

impl Loan {
    /// Asks the host at once, for [`Loan::is_held`] to tell.
    pub async fn check(&self) {
        self.lease.beat().await;
    }

    pub fn is_held(&self) -> bool {
        !self.lease.lost.is_cancelled() && !self.lease.is_in_doubt.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Connector for Loan {
    async fn connect(&self, observer: Observer) -> Result<Box<dyn Device>, DeviceError> {
        let facts = match self.lease.granted.facts.clone() {
            // As on connecting to a near phone: the case before may have turned its screen off.
            Some(facts) => {
                self.lease.operate("wake", Repeat::Freely, &Errand::Wake {}).await.map(|_| facts)?
            }
            None => super::python_host::facts(&self.lease).await?,
        };
        Ok(Box::new(RemotePhone::new(
            self.lease.clone(),
            DeviceFacts { serial: self.name.clone(), ..facts },
            observer,
        )))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    /// It only reads.
    Freely,
    OnlyIfUnsent,
}

impl Lease {
    fn of(farm: Farm, granted: Granted) -> Result<Arc<Self>, FarmError> {
        if !granted.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(FarmError::Refused("its lease's id is not a farm's".to_owned()));
        }
        let (heard, is_in_doubt, why_lost, lost) = Default::default();
        Ok(Arc::new(Self { farm, granted, heard, is_in_doubt, why_lost, lost }))
    }

    pub fn farm(&self) -> &Farm {
        &self.farm
    }

    pub fn is_from_python_host(&self) -> bool {
        self.granted.facts.is_none()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.farm.request(method, &format!("sessions/{}{route}", self.granted.id))
    }

    /// Until the lease is lost, as it is when the host has been silent for a whole TTL.
    async fn keep_alive(&self) {
        let told = self.granted.ttl_seconds.map(|ttl| ttl.clamp(0.1, ASKED_TTL_SECONDS));
        let pause = told.map_or(BLIND_BEAT, |ttl| Duration::from_secs_f64(ttl / BEATS_A_TTL));
        let beating = async {
            let mut answered = Instant::now();
            while answered.elapsed().as_secs_f64() < told.unwrap_or(ASKED_TTL_SECONDS) {
                tokio::time::sleep(pause).await;
                self.beat().await;
                if !self.is_in_doubt.load(Ordering::Relaxed) {
                    answered = Instant::now();
                }
            }
            self.lose(&FarmError::NoReply("no heartbeat got through".to_owned()))
        };
        self.lost.run_until_cancelled(beating).await;
    }

    async fn beat(&self) {
        let answer = send(self.request(Method::POST, "/heartbeat").timeout(QUICK_TIMEOUT)).await;
        self.is_in_doubt.store(answer.is_err(), Ordering::Relaxed);
        if let Err(error @ (FarmError::Gone(_) | FarmError::Unauthorized)) = answer {
            self.lose(&error);
        }
    }

    fn lose(&self, error: &FarmError) -> DeviceError {
        let why = self
            .why_lost
            .get_or_init(|| format!("{} was lost at the farm {}: {error}", self.granted.serial, self.farm));
        self.lost.cancel();
        Lost::Remote(why.clone()).into()
    }

    /// `what` names the operation in errors.
    pub async fn call(
        &self,
        what: &str,
        repeat: Repeat,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Vec<u8>, DeviceError> {
        let mut pauses = PAUSES_BEFORE_TRYING_AGAIN.into_iter();
        loop {
            let answer = self.lost.run_until_cancelled(send(request())).await;
            let error = match answer.unwrap_or_else(|| Err(FarmError::Gone(String::new()))) {
                Ok(body) => return Ok(body),
                Err(FarmError::NoReply(reason)) if repeat == Repeat::OnlyIfUnsent => {
                    return Err(DeviceError::Unanswered { what: what.to_owned(), reason });
                }
                Err(FarmError::Refused(why) | FarmError::Busy(why)) => {
                    return Err(DeviceError::failed(what, why));
                }
                Err(error) => error,
            };
            match pauses.next().filter(|_| error.is_an_outage()) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(self.lose(&error)),
            }
        }
    }
}

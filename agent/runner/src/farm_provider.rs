//! Leases the pool's phones from farms.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use config::LoadedConfig;
use device::{ConnectionError, DeviceError, DeviceFacts};
use farm::{FarmError, FarmPhone, FarmPool, LeaseHandle, wait_before_retry};
use parking_lot::{Mutex, MutexGuard};
use runtime::Connector;
use tokio::sync::Semaphore;

use crate::device_provider::{DeviceProvider, PrepareError, ReservedDevice};
use crate::error::{Result, RunnerError};

/// A farm that does not answer is tried again for this long, which is enough for it to restart.
const MAX_OUTAGE: Duration = Duration::from_secs(60);

/// The user is told when the command has waited this long without any phone.
const WAIT_BEFORE_NOTICE: Duration = Duration::from_secs(2);

pub(crate) struct FarmProvider {
    phones: Vec<FarmPhone>,
    /// The leases, by phone. The pool owns each lease, and ends it by dropping it.
    leases: Mutex<HashMap<String, Weak<LeaseHandle>>>,
    /// Each lease takes one permit, so that a short suite does not occupy a whole farm.
    permits: Arc<Semaphore>,
    waiting_notice: Once,
}

impl FarmProvider {
    /// Asks the farms which phones they have.
    pub async fn connect(farms: &FarmPool) -> Result<Self> {
        Ok(Self {
            phones: farms.list_phones().await?,
            leases: Mutex::default(),
            permits: Arc::new(Semaphore::new(0)),
            waiting_notice: Once::new(),
        })
    }

    fn leases(&self) -> MutexGuard<'_, HashMap<String, Weak<LeaseHandle>>> {
        self.leases.lock()
    }

    fn lease(&self, serial: &str) -> Option<Arc<LeaseHandle>> {
        self.leases().get(serial)?.upgrade()
    }

    fn find_phone(&self, name: &str) -> Result<&FarmPhone, DeviceError> {
        let matching: Vec<_> = self.phones.iter().filter(|phone| phone.has_name(name)).collect();
        match matching[..] {
            [only] => Ok(only),
            [] => Err(ConnectionError::Remote(format!("no farm has a phone {name} online")).into()),
            [one, other, ..] => {
                Err(DeviceError::Invalid(format!("say which {name}: {} or {}", one.name, other.name)))
            }
        }
    }
}

#[async_trait]
impl DeviceProvider for FarmProvider {
    async fn list_online(&self) -> Result<Vec<String>> {
        if self.phones.is_empty() {
            return Err(RunnerError::unavailable("no farm has a phone online"));
        }
        Ok(self.phones.iter().map(|phone| phone.name.clone()).collect())
    }

    async fn resolve(&self, name: &str) -> Result<String, DeviceError> {
        Ok(self.find_phone(name)?.name.clone())
    }

    fn facts(&self, serial: &str) -> Option<DeviceFacts> {
        let facts = self.find_phone(serial).ok()?.listed.facts.clone()?;
        Some(DeviceFacts { serial: serial.to_owned(), ..facts })
    }

    fn limit_phones(&self, max_phones: usize) {
        self.permits.add_permits(max_phones);
    }

    async fn reserve(&self, _: &LoadedConfig, serial: &str) -> Result<ReservedDevice, PrepareError> {
        let FarmPhone { farm, listed, name } = self.find_phone(serial)?;
        let wait_start = Instant::now();
        let mut outage_start = None;
        loop {
            let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
            match farm.lease(Some(&listed.serial)).await {
                Ok(mut lease) => {
                    lease.name.clone_from(name);
                    let device = lease.connect(Arc::new(drop)).await?;
                    let lease = Arc::new(lease);
                    self.leases().insert(name.clone(), Arc::downgrade(&lease));
                    return Ok(ReservedDevice { device, reservation: Box::new((lease, permit)) });
                }
                Err(FarmError::Busy(_)) => {
                    outage_start = None;
                    let has_no_phone = self.leases().values().all(|lease| lease.strong_count() == 0);
                    if has_no_phone && wait_start.elapsed() > WAIT_BEFORE_NOTICE {
                        self.waiting_notice.call_once(|| tracing::info!("Waiting for a free phone…"));
                    }
                }
                Err(source) => {
                    let outage = outage_start.get_or_insert_with(Instant::now).elapsed();
                    if !source.is_outage() || outage >= MAX_OUTAGE {
                        return Err(PrepareError::Farm { farm: farm.to_string(), source });
                    }
                }
            }
            drop(permit);
            wait_before_retry().await;
        }
    }

    fn is_reserved(&self, serial: &str) -> bool {
        self.lease(serial).is_some_and(|lease| lease.is_held())
    }

    fn connector(&self, _: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>> {
        Ok(self.lease(serial).ok_or_else(|| RunnerError::unavailable(format!("{serial} is not leased")))?)
    }

    /// Only a new lease can show whether the phone is back, so this always returns true. It checks every lease,
    /// because a farm that has restarted has forgotten all of them.
    async fn may_recover(&self, _: &str) -> bool {
        let leases: Vec<_> = self.leases().values().filter_map(Weak::upgrade).collect();
        futures::future::join_all(leases.iter().map(|lease| lease.refresh())).await;
        true
    }
}

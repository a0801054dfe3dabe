//! Where the pool's phones come from: this computer, or farms.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use device::{Device, DeviceError, DeviceFacts, HarmonyDevice, Hdc, Lost, TargetState};
use farm::{FarmError, FarmPhone, FarmPool, Loan, pause};
use runtime::Connector;
use tokio::sync::Semaphore;

use crate::error::{Result, RunnerError};
use config::LoadedConfig;

/// Long enough for a farm to restart.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);

const WORTH_MENTIONING: Duration = Duration::from_secs(2);

/// A phone to examine and install on, and what keeps others off it until that is dropped.
type Taken = (Box<dyn Device>, Box<dyn Any + Send>);

#[async_trait]
pub(crate) trait DeviceProvider: Send + Sync {
    async fn online(&self) -> Result<Vec<String>>;
    /// The name by which `wanted` is known here, if it can be used.
    async fn choose(&self, wanted: &str) -> Result<String, DeviceError>;
    /// What is known of it before it is taken.
    fn facts(&self, _serial: &str) -> Option<DeviceFacts> {
        None
    }
    /// No more than this many phones are needed at once.
    fn take_at_most(&self, _phones: usize) {}
    /// Waits for the phone to be free. It can be abandoned at any point.
    async fn take(&self, loaded: &LoadedConfig, serial: &str) -> Result<Taken, String>;
    fn holds(&self, _serial: &str) -> bool {
        true
    }
    fn connector(&self, loaded: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>>;
    /// Asked after a case has lost it.
    async fn may_come_back(&self, serial: &str) -> bool;
}

#[async_trait]
impl DeviceProvider for Hdc {
    async fn online(&self) -> Result<Vec<String>> {
        let attached = self.targets().await.map_err(RunnerError::unavailable)?.into_iter();
        Ok(attached
            .filter(|target| target.state != TargetState::Offline)
            .map(|target| target.serial)
            .collect())
    }

    async fn choose(&self, wanted: &str) -> Result<String, DeviceError> {
        Hdc::choose(self, Some(wanted)).await
    }

    async fn take(&self, loaded: &LoadedConfig, serial: &str) -> Result<Taken, String> {
        let phone = loaded.phone(self, serial).map_err(config::ConfigError::in_one_line)?;
        let reservation = phone.reserve().await;
        let settings = phone.settings.changing_nothing();
        let connect = async {
            HarmonyDevice::connect(self, &Hdc::choose(self, Some(serial)).await?, settings, None).await
        };
        Ok((Box::new(connect.await.map_err(|error| error.to_string())?), Box::new(reservation)))
    }

    fn connector(&self, loaded: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>> {
        Ok(Arc::new(loaded.phone(self, serial)?))
    }

    async fn may_come_back(&self, serial: &str) -> bool {
        Hdc::choose(self, Some(serial)).await.is_ok()
    }
}

pub(crate) struct FarmProvider {
    phones: Vec<FarmPhone>,
    /// The pool owns each loan.
    loans: Mutex<HashMap<String, Weak<Loan>>>,
    /// A permit a phone, so that a short suite does not take a whole farm.
    allowance: Arc<Semaphore>,
    waiting: std::sync::Once,
}

impl FarmProvider {
    pub async fn from(farms: &FarmPool) -> Result<Self> {
        let (phones, allowance) = (farms.phones().await?, Arc::new(Semaphore::new(0)));
        Ok(Self { phones, loans: Mutex::default(), allowance, waiting: std::sync::Once::new() })
    }

    fn loans(&self) -> MutexGuard<'_, HashMap<String, Weak<Loan>>> {
        self.loans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn loan(&self, serial: &str) -> Option<Arc<Loan>> {
        self.loans().get(serial)?.upgrade()
    }

    fn phone(&self, name: &str) -> Result<&FarmPhone, DeviceError> {
        match self.phones.iter().filter(|phone| phone.is_called(name)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(Lost::Remote(format!("no farm has a phone {name} online")).into()),
            [one, other, ..] => {
                Err(DeviceError::Invalid(format!("say which {name}: {} or {}", one.name, other.name)))
            }
        }
    }
}

#[async_trait]
impl DeviceProvider for FarmProvider {
    async fn online(&self) -> Result<Vec<String>> {
        if self.phones.is_empty() {
            return Err(RunnerError::unavailable("no farm has a phone online"));
        }
        Ok(self.phones.iter().map(|phone| phone.name.clone()).collect())
    }

    async fn choose(&self, wanted: &str) -> Result<String, DeviceError> {
        Ok(self.phone(wanted)?.name.clone())
    }

    fn facts(&self, serial: &str) -> Option<DeviceFacts> {
        Some(DeviceFacts { serial: serial.to_owned(), ..self.phone(serial).ok()?.listed.facts.clone()? })
    }

    fn take_at_most(&self, phones: usize) {
        self.allowance.add_permits(phones);
    }

    async fn take(&self, _: &LoadedConfig, serial: &str) -> Result<Taken, String> {
        let FarmPhone { farm, listed, name } = self.phone(serial).map_err(|error| error.to_string())?;
        let (began, mut silent_since) = (Instant::now(), None);
        loop {
            let permit = self.allowance.clone().acquire_owned().await.map_err(|error| error.to_string())?;
            match farm.borrow(Some(&listed.serial)).await {
                Ok(mut loan) => {
                    loan.name.clone_from(name);
                    let device = loan.connect(Arc::new(drop)).await.map_err(|error| error.to_string())?;
                    let loan = Arc::new(loan);
                    self.loans().insert(name.clone(), Arc::downgrade(&loan));
                    return Ok((device, Box::new((loan, permit))));
                }
                Err(FarmError::Busy(_)) => {
                    silent_since = None;
                    if began.elapsed() > WORTH_MENTIONING
                        && self.loans().values().all(|loan| loan.strong_count() == 0)
                    {
                        self.waiting.call_once(|| tracing::info!("Waiting for a free phone…"));
                    }
                }
                Err(error)
                    if error.is_an_outage()
                        && silent_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_OUTAGE => {}
                Err(error) => return Err(format!("the farm {farm}: {error}")),
            }
            drop(permit);
            pause().await;
        }
    }

    fn holds(&self, serial: &str) -> bool {
        self.loan(serial).is_some_and(|loan| loan.is_held())
    }

    fn connector(&self, _: &LoadedConfig, serial: &str) -> Result<Arc<dyn Connector>> {
        Ok(self.loan(serial).ok_or_else(|| RunnerError::unavailable(format!("{serial} is not leased")))?)
    }

    /// Leasing it again will tell. If its farm has restarted, the other leases there are void too.
    async fn may_come_back(&self, _: &str) -> bool {
        let loans: Vec<_> = self.loans().values().filter_map(Weak::upgrade).collect();
        futures::future::join_all(loans.iter().map(|loan| loan.check())).await;
        true
    }
}

//! The farms that a command was given, as one pool.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::{Farm, FarmError, ListedPhone, Loan};

const LONGEST_GOODBYE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct FarmPool(Vec<Farm>);

pub struct FarmPhone {
    /// Its serial, followed by its farm if another farm has one of that serial.
    pub name: String,
    pub farm: Farm,
    pub listed: ListedPhone,
}

impl FarmPhone {
    /// By its serial, with or without its farm.
    pub fn is_called(&self, name: &str) -> bool {
        name.strip_suffix(&suffix_of(&self.farm)).unwrap_or(name) == self.listed.serial
    }
}

/// Between two tries at a busy farm. It varies, so that no client is always the last to ask.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(300..1000))).await;
}

fn suffix_of(farm: &Farm) -> String {
    format!("@{}", farm.to_string().trim_start_matches("https://").trim_start_matches("http://"))
}

/// Why no phone of the farms can be had.
#[derive(Debug, thiserror::Error)]
pub enum PoolError {
    /// A farm refused the request or did not answer.
    #[error("the farm {farm}: {source}")]
    Farm {
        /// The farm's address.
        farm: String,
        /// What went wrong there.
        source: FarmError,
    },
    /// No farm has the phone with this name, or any phone if there is no name.
    #[error("no farm has a phone{} online", .0.as_ref().map(|name| format!(" {name}")).unwrap_or_default())]
    Offline(Option<String>),
    /// The phone with this name is in use, or all phones are if there is no name.
    #[error("{} is in use", .0.as_deref().unwrap_or("every phone"))]
    Busy(Option<String>),
}

fn failure(farm: &Farm, source: FarmError) -> PoolError {
    PoolError::Farm { farm: farm.to_string(), source }
}

impl FarmPool {
    /// Makes a pool of `farms`. A farm that is given twice counts once.
    pub fn new(mut farms: Vec<Farm>) -> Self {
        let mut seen = std::collections::HashSet::new();
        farms.retain(|farm| seen.insert(farm.to_string()));
        Self(farms)
    }

    /// Asks all at once. Also returns those that did not tell, with why.
    async fn survey(&self) -> (Vec<FarmPhone>, Vec<(&Farm, FarmError)>) {
        let (mut phones, mut troubles) = (Vec::new(), Vec::new());
        for (farm, answer) in self.0.iter().zip(join_all(self.0.iter().map(Farm::phones)).await) {
            match answer {
                Ok(listed) => phones.extend(listed.into_iter().map(|listed| (farm, listed))),
                Err(error) => troubles.push((farm, error)),
            }
        }
        let named = |(farm, listed): &(&Farm, ListedPhone)| {
            let is_unique = phones.iter().filter(|(_, other)| other.serial == listed.serial).count() == 1;
            let name =
                if is_unique { listed.serial.clone() } else { listed.serial.clone() + &suffix_of(farm) };
            FarmPhone { name, farm: (*farm).clone(), listed: listed.clone() }
        };
        (phones.iter().map(named).collect(), troubles)
    }

    /// A farm that is down is left out, unless all are.
    pub async fn phones(&self) -> Result<Vec<FarmPhone>, PoolError> {
        let (phones, mut errors) = self.survey().await;
        let refused = errors.iter().position(|(_, error)| matches!(error, FarmError::Unauthorized));
        let are_all_down = !errors.is_empty() && errors.len() == self.0.len();
        if refused.is_some() || are_all_down {
            let (farm, error) = errors.swap_remove(refused.unwrap_or(0));
            return Err(failure(farm, error));
        }
        for (farm, error) in errors {
            tracing::warn!("{}", failure(farm, error));
        }
        Ok(phones)
    }

    /// `wanted` or any phone, as soon as one is free. `check` is given the serials that it could be, before any waiting.
    pub async fn borrow<E: From<PoolError>>(
        &self,
        wanted: Option<&str>,
        patience: Duration,
        check: impl Fn(&str) -> Result<(), E>,
    ) -> Result<Loan, E> {
        let is_wanted = |phone: &FarmPhone| wanted.is_none_or(|name| phone.is_called(name));
        let (began, mut phones) = (Instant::now(), self.phones().await?);
        phones.retain(is_wanted);
        let checked = phones.iter().map(|phone| check(&phone.listed.serial)).reduce(Result::or);
        checked.ok_or_else(|| PoolError::Offline(wanted.map(str::to_owned)))??;

        let mut has_said_so = false;
        loop {
            let mut trouble = PoolError::Busy(wanted.map(str::to_owned));
            let mut free: Vec<_> =
                phones.iter().filter(|phone| is_wanted(phone) && !phone.listed.in_use).collect();
            free.dedup_by_key(|phone| phone.farm.to_string());
            for FarmPhone { farm, listed, .. } in free {
                match farm.borrow(wanted.and(Some(&listed.serial))).await {
                    Ok(loan) => return Ok(loan),
                    Err(FarmError::Busy(_)) => {}
                    Err(error) if error.is_an_outage() || phones.len() > 1 => trouble = failure(farm, error),
                    Err(error) => return Err(failure(farm, error).into()),
                }
            }
            if began.elapsed() >= patience {
                return Err(trouble.into());
            }
            if !std::mem::replace(&mut has_said_so, true) {
                tracing::info!("Waiting for {}: {trouble}", wanted.unwrap_or("a free phone"));
            }
            pause().await;
            // A farm that has fallen silent may be restarting.
            phones = self.survey().await.0;
            phones.retain(is_wanted);
        }
    }

    /// Waits a little for the phones of all loans that were dropped to be back. Otherwise their leases expire.
    pub async fn close(&self) {
        _ = tokio::time::timeout(LONGEST_GOODBYE, join_all(self.0.iter().map(Farm::close))).await;
    }
}

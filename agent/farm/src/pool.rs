//! Treats several farms as one pool of phones.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::{FarmClient, FarmError, LeaseHandle, ListedPhone};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(8);

/// The farms that a command was given.
#[derive(Clone)]
pub struct FarmPool(Vec<FarmClient>);

/// A phone that one farm of a pool has online.
pub struct FarmPhone {
    /// The phone's serial. If another farm has a phone with the same serial, `@HOST:PORT` is appended.
    pub name: String,
    /// The farm that has the phone.
    pub farm: FarmClient,
    /// What the farm said about the phone when it was listed.
    pub listed: ListedPhone,
}

impl FarmPhone {
    /// Returns true if `name` is this phone's serial, with or without the suffix of its farm.
    pub fn has_name(&self, name: &str) -> bool {
        name.strip_suffix(&name_suffix(&self.farm)).unwrap_or(name) == self.listed.serial
    }
}

fn name_suffix(farm: &FarmClient) -> String {
    format!("@{}", farm.to_string().trim_start_matches("https://").trim_start_matches("http://"))
}

/// Sleeps between two attempts at a busy farm. The time is random, so that no client is always the last to ask.
pub async fn wait_before_retry() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(300..1000))).await;
}

/// Why the pool cannot supply a phone.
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

impl PoolError {
    fn at_farm(farm: &FarmClient, source: FarmError) -> Self {
        Self::Farm { farm: farm.to_string(), source }
    }
}

impl FarmPool {
    /// A farm that is given twice counts once.
    pub(crate) fn new(mut farms: Vec<FarmClient>) -> Self {
        let mut seen = HashSet::new();
        farms.retain(|farm| seen.insert(farm.to_string()));
        Self(farms)
    }

    /// Asks all farms at once for their phones. Also returns the farms that failed, with their errors.
    async fn query_farms(&self) -> (Vec<FarmPhone>, Vec<(&FarmClient, FarmError)>) {
        let answers = join_all(self.0.iter().map(FarmClient::list_phones)).await;
        let mut phones = Vec::new();
        let mut errors = Vec::new();
        for (farm, answer) in self.0.iter().zip(answers) {
            match answer {
                Ok(listed) => phones.extend(listed.into_iter().map(|listed| (farm, listed))),
                Err(error) => errors.push((farm, error)),
            }
        }
        (name_phones(&phones), errors)
    }

    /// Lists the phones of all farms. A farm that is down is left out with a warning.
    ///
    /// Fails if every farm is down, or if any farm refuses its token.
    pub async fn list_phones(&self) -> Result<Vec<FarmPhone>, PoolError> {
        let (phones, mut errors) = self.query_farms().await;
        let unauthorized = errors.iter().position(|(_, error)| matches!(error, FarmError::Unauthorized));
        let are_all_down = !errors.is_empty() && errors.len() == self.0.len();
        if unauthorized.is_some() || are_all_down {
            let (farm, error) = errors.swap_remove(unauthorized.unwrap_or(0));
            return Err(PoolError::at_farm(farm, error));
        }
        for (farm, error) in errors {
            tracing::warn!("{}", PoolError::at_farm(farm, error));
        }
        Ok(phones)
    }

    /// Leases the phone called `name`, or any phone, and waits up to `max_wait` for it to be free.
    ///
    /// Before any waiting, `check` is called with the serial of each candidate. If it rejects them all,
    /// its last error is returned.
    pub async fn lease<E: From<PoolError>>(
        &self,
        name: Option<&str>,
        max_wait: Duration,
        check: impl Fn(&str) -> Result<(), E>,
    ) -> Result<LeaseHandle, E> {
        let started = Instant::now();
        let is_candidate = |phone: &FarmPhone| name.is_none_or(|name| phone.has_name(name));
        let mut candidates = self.list_phones().await?;
        candidates.retain(is_candidate);
        match candidates.iter().map(|phone| check(&phone.listed.serial)).reduce(Result::or) {
            Some(checked) => checked?,
            None => return Err(PoolError::Offline(name.map(str::to_owned)).into()),
        }

        let mut has_logged_wait = false;
        loop {
            let mut last_error = PoolError::Busy(name.map(str::to_owned));
            let mut free: Vec<_> = candidates.iter().filter(|phone| !phone.listed.in_use).collect();
            // One request to each farm is enough, because the host picks the phone when none is named.
            free.dedup_by_key(|phone| phone.farm.to_string());
            for FarmPhone { farm, listed, .. } in free {
                let serial = name.map(|_| listed.serial.as_str());
                match farm.lease(serial).await {
                    Ok(lease) => return Ok(lease),
                    Err(FarmError::Busy(_)) => {}
                    Err(error) if error.is_outage() || candidates.len() > 1 => {
                        last_error = PoolError::at_farm(farm, error);
                    }
                    Err(error) => return Err(PoolError::at_farm(farm, error).into()),
                }
            }
            if started.elapsed() >= max_wait {
                return Err(last_error.into());
            }
            if !has_logged_wait {
                tracing::info!("Waiting for {}: {last_error}", name.unwrap_or("a free phone"));
                has_logged_wait = true;
            }
            wait_before_retry().await;
            // Errors are ignored here, because a farm that has stopped answering may be restarting.
            candidates = self.query_farms().await.0;
            candidates.retain(is_candidate);
        }
    }

    /// Waits a few seconds for the leases of all dropped handles to be released. Any that remain will expire.
    pub async fn close(&self) {
        _ = tokio::time::timeout(CLOSE_TIMEOUT, join_all(self.0.iter().map(FarmClient::close))).await;
    }
}

fn name_phones(phones: &[(&FarmClient, ListedPhone)]) -> Vec<FarmPhone> {
    let mut named = Vec::new();
    for &(farm, ref listed) in phones {
        let mut name = listed.serial.clone();
        if phones.iter().filter(|(_, other)| other.serial == listed.serial).count() > 1 {
            name += &name_suffix(farm);
        }
        named.push(FarmPhone { name, farm: farm.clone(), listed: listed.clone() });
    }
    named
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn farm(address: &str) -> FarmClient {
        FarmClient::new(address, "token".parse().unwrap(), None).unwrap()
    }

    #[test]
    fn a_serial_gets_its_farms_address_only_if_it_is_ambiguous() {
        let first = farm("http://localhost:1");
        let second = farm("http://localhost:2/");
        let listed =
            |serial: &str| serde_json::from_value(json!({"serial": serial, "in_use": false})).unwrap();
        let phones = name_phones(&[(&first, listed("A")), (&first, listed("B")), (&second, listed("A"))]);
        let check = |name: &str, expected: &[&str]| {
            let matching = phones.iter().filter(|phone| phone.has_name(name));
            assert_eq!(matching.map(|phone| phone.name.as_str()).collect::<Vec<_>>(), expected);
        };
        check("A", &["A@localhost:1", "A@localhost:2"]);
        check("A@localhost:2", &["A@localhost:2"]);
        check("B@localhost:1", &["B"]);
        check("B@localhost:2", &[]);
    }

    #[test]
    fn a_farm_that_is_given_twice_counts_once() {
        assert_eq!(FarmPool::new(vec![farm("http://localhost:1"), farm(" http://localhost:1/")]).0.len(), 1);
    }
}

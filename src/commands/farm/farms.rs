//! The farms that a command was given, as one pool.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use farm::{Farm, FarmError, ListedPhone, Loan};
use futures::future::join_all;

use crate::commands::listening::token;
use crate::config::{FARM_TOKEN, FARM_URL, Loaded};
use crate::failure::{Failure, Outcome};
use crate::terminal::{tell, warn_once};

const LONGEST_GOODBYE: Duration = Duration::from_secs(8);

#[derive(Clone, Default, clap::Args)]
pub struct FarmOptions {
    /// A farm's address; may be repeated [default for `farm`: HARMONYRUN_FARM_URL]
    #[arg(long, value_name = "URL")]
    remote: Vec<String>,
    /// Its token: one for all farms, or one for each in turn [default: HARMONYRUN_FARM_TOKEN]
    #[arg(long)]
    token: Vec<String>,
    /// Trust this PEM certificate for the farms, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Farms(Vec<Farm>);

pub struct FarPhone {
    /// Its serial, followed by its farm if another farm has one of that serial.
    pub name: String,
    pub farm: Farm,
    pub listed: ListedPhone,
}

impl FarPhone {
    /// By its serial, with or without its farm.
    pub fn is_called(&self, name: &str) -> bool {
        name.strip_suffix(&suffix_of(&self.farm)).unwrap_or(name) == self.listed.serial
    }
}

impl FarmOptions {
    pub fn are_given(&self) -> bool {
        !self.remote.is_empty() || !self.token.is_empty() || self.ca_cert.is_some()
    }

    pub fn open(&self, loaded: &Loaded) -> Outcome<Farms> {
        let from_variable = self.remote.is_empty().then(|| loaded.variables.get(FARM_URL)).flatten();
        let addresses: Vec<_> = self.remote.iter().chain(&from_variable).collect();
        if addresses.is_empty() {
            return Err(
                Failure::usage("no farm is named").help(format!("pass --remote URL, or set {FARM_URL}"))
            );
        }
        if self.token.len() > 1 && self.token.len() != addresses.len() {
            return Err(Failure::usage("give --token once, or once for each --remote"));
        }
        let is_a_projects = |name| loaded.variables.is_from_project(name);
        if from_variable.is_some()
            && self.token.is_empty()
            && is_a_projects(FARM_URL)
            && !is_a_projects(FARM_TOKEN)
        {
            return Err(Failure::usage(format!(
                "{FARM_URL} is set by a project's .env, which does not get your own token"
            ))
            .help("if you trust that farm, name it with --remote"));
        }
        let read = |file: &PathBuf| {
            std::fs::read(file).map_err(|error| Failure::usage(format!("{}: {error}", file.display())))
        };
        let authority = self.ca_cert.as_ref().map(read).transpose()?;
        let mut farms: Vec<Farm> = Vec::new();
        for (position, address) in addresses.into_iter().enumerate() {
            let token = token(self.token.get(position).or(self.token.first()), FARM_TOKEN, loaded)?
                .ok_or_else(|| {
                    Failure::usage("a farm needs its token")
                        .help(format!("set {FARM_TOKEN}, or pass --token"))
                })?;
            let farm = Farm::new(address, token, authority.as_deref()).map_err(Failure::usage)?;
            if farms.iter().all(|known| known.to_string() != farm.to_string()) {
                farms.push(farm);
            }
        }
        Ok(Farms(farms))
    }
}

/// Between two tries at a busy farm. It varies, so that no client is always the last to ask.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(300..1000))).await;
}

fn suffix_of(farm: &Farm) -> String {
    format!("@{}", farm.to_string().trim_start_matches("https://").trim_start_matches("http://"))
}

fn failure(farm: &Farm, error: &FarmError) -> Failure {
    let message = format!("the farm {farm}: {error}");
    match error {
        FarmError::Unauthorized => Failure::usage(message).help(format!("check --token or {FARM_TOKEN}")),
        FarmError::Unreachable(why) if why.contains("certificate") => {
            Failure::error(message).help("name its certificate, or that of its authority, with --ca-cert")
        }
        _ if error.is_an_outage() => {
            Failure::error(message).help("check the address, and that `farm serve` runs there")
        }
        _ => Failure::error(message),
    }
}

impl Farms {
    /// Asks all at once. Also returns those that did not tell, with why.
    async fn survey(&self) -> (Vec<FarPhone>, Vec<(&Farm, FarmError)>) {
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
            FarPhone { name, farm: (*farm).clone(), listed: listed.clone() }
        };
        (phones.iter().map(named).collect(), troubles)
    }

    /// A farm that is down is left out, unless all are.
    pub async fn phones(&self) -> Outcome<Vec<FarPhone>> {
        let (phones, troubles) = self.survey().await;
        let refused = troubles.iter().find(|(_, error)| matches!(error, FarmError::Unauthorized));
        if let Some((farm, error)) = refused.or(troubles.first().filter(|_| troubles.len() == self.0.len())) {
            return Err(failure(farm, error));
        }
        troubles.iter().for_each(|(farm, error)| warn_once(failure(farm, error).message));
        Ok(phones)
    }

    /// `wanted` or any phone, as soon as one is free. `check` is given the serials that it could be, before any waiting.
    pub async fn borrow(
        &self,
        wanted: Option<&str>,
        patience: Duration,
        check: impl Fn(&str) -> Outcome<()>,
    ) -> Outcome<Loan> {
        let is_wanted = |phone: &FarPhone| wanted.is_none_or(|name| phone.is_called(name));
        let (began, mut phones) = (Instant::now(), self.phones().await?);
        phones.retain(is_wanted);
        let checked = phones.iter().map(|phone| check(&phone.listed.serial)).reduce(Result::or);
        let absent = || {
            Failure::error(format!(
                "no farm has {} online",
                wanted.map_or("a phone".into(), |name| format!("a phone {name}"))
            ))
        };
        checked.ok_or_else(absent)??;

        let mut has_said_so = false;
        loop {
            let mut trouble = Failure::error(format!("{} is in use", wanted.unwrap_or("every phone")));
            let mut free: Vec<_> =
                phones.iter().filter(|phone| is_wanted(phone) && !phone.listed.in_use).collect();
            free.dedup_by_key(|phone| phone.farm.to_string());
            for FarPhone { farm, listed, .. } in free {
                match farm.borrow(wanted.and(Some(&listed.serial))).await {
                    Ok(loan) => return Ok(loan),
                    Err(FarmError::Busy(_)) => {}
                    Err(error) if error.is_an_outage() || phones.len() > 1 => trouble = failure(farm, &error),
                    Err(error) => return Err(failure(farm, &error)),
                }
            }
            if began.elapsed() >= patience {
                return Err(trouble);
            }
            if !std::mem::replace(&mut has_said_so, true) {
                tell(format_args!("Waiting for {}: {}", wanted.unwrap_or("a free phone"), trouble.message));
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

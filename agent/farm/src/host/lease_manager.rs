//! Which phones there are, and who has each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use device::{DeviceFacts, Reservation, TargetState};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::lease::Lease;
use super::{HostSettings, Refused};
use crate::wire::{LeaseRequest, ListedPhone};
use remote_api::Rack;

pub(super) struct Lender {
    rack: Rack,
    pub settings: HostSettings,
    book: Mutex<Book>,
    /// A task a lease, which owns its phone from connecting to giving back.
    tasks: TaskTracker,
    stop: CancellationToken,
}

#[derive(Default)]
struct Book {
    leases: HashMap<String, Arc<Lease>>,
    /// By serial. A phone is here from before its lease begins until after it has ended.
    taken: HashMap<String, Reservation>,
    last_lent: HashMap<String, Instant>,
    facts: HashMap<String, DeviceFacts>,
}

impl Lender {
    pub fn new(rack: Rack, settings: HostSettings, stop: CancellationToken) -> Self {
        Self { rack, settings, book: Mutex::default(), tasks: TaskTracker::new(), stop }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// hdc is asked each time, so the pool follows phones as they come and go.
    async fn pool(&self) -> Result<Vec<String>, Refused> {
        let targets =
            self.rack.hdc.targets().await.map_err(|error| Refused::Disconnected(error.to_string()))?;
        let HostSettings { serials, most_phones, .. } = &self.settings;
        let online = targets.into_iter().filter(|target| target.state == TargetState::Connected);
        let mut pool: Vec<_> = online
            .map(|target| target.serial)
            .filter(|serial| serials.is_empty() || serials.contains(serial))
            .collect();
        let book = self.book();
        pool.sort_by_key(|serial| (!book.taken.contains_key(serial), serial.clone()));
        pool.truncate(most_phones.unwrap_or(usize::MAX));
        pool.sort();
        Ok(pool)
    }

    /// A phone that a run on this computer has is in use too.
    pub async fn phones(&self) -> Result<Vec<ListedPhone>, Refused> {
        let describe = |serial: String| {
            let can_unlock = (self.rack.settings)(&serial).is_ok_and(|settings| settings.pin.is_some());
            let book = self.book();
            let in_use = book.taken.contains_key(&serial) || self.rack.hdc.try_reserve(&serial).is_none();
            let facts = book.facts.get(&serial).cloned();
            ListedPhone { serial, platform: "harmonyos".to_owned(), in_use, can_unlock, facts }
        };
        Ok(self.pool().await?.into_iter().map(describe).collect())
    }

    /// Reads the facts of the phones that are new. One that is slow to tell is listed without them.
    pub async fn get_acquainted(&self) -> Result<(), Refused> {
        let mut strangers = self.pool().await?;
        strangers.retain(|serial| !self.book().facts.contains_key(serial));
        let meet = async |serial: String| {
            let facts = self.rack.facts(&serial).await;
            self.book().facts.extend(facts.map(|facts| (serial, facts)));
        };
        _ = tokio::time::timeout(
            Duration::from_secs(2),
            futures::future::join_all(strangers.into_iter().map(meet)),
        )
        .await;
        Ok(())
    }

    pub fn lease_count(&self) -> usize {
        self.book().leases.len()
    }

    pub fn lease(&self, id: &str) -> Result<Arc<Lease>, Refused> {
        self.book().leases.get(id).cloned().ok_or(Refused::Expired)
    }

    /// Of any phone, it lends the one that has rested longest, and passes over those that do not answer.
    pub async fn lend(self: &Arc<Self>, request: LeaseRequest) -> Result<Arc<Lease>, Refused> {
        let wanted = request.serial.filter(|serial| !serial.is_empty());
        let mut candidates = self.pool().await?;
        candidates.retain(|serial| wanted.as_ref().is_none_or(|wanted| wanted == serial));
        candidates.sort_by_cached_key(|serial| self.book().last_lent.get(serial).copied());
        let asked =
            request.ttl_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(1.0)).ok());
        let ttl = asked.unwrap_or(Duration::MAX).min(self.settings.lease_ttl);

        let (mut is_one_busy, mut trouble) = (false, None);
        for serial in candidates {
            if !self.take(&serial) {
                is_one_busy = true;
                continue;
            }
            let (grant, granted) = oneshot::channel();
            self.tasks.spawn(self.clone().keep(serial, ttl, grant));
            match granted.await.map_err(|_| Refused::Expired)? {
                Ok(lease) => return Ok(lease),
                Err(why) => trouble = Some(why),
            }
        }
        Err(match (wanted, trouble) {
            (Some(serial), _) if is_one_busy => Refused::Busy(format!("{serial} is in use")),
            (None, _) if is_one_busy => Refused::Busy("every phone is in use".to_owned()),
            (_, Some(why)) => Refused::Disconnected(why),
            (Some(serial), None) => Refused::NotFound(format!("the farm has no phone {serial} online")),
            (None, None) => Refused::NotFound("the farm has no phone online".to_owned()),
        })
    }

    fn take(&self, serial: &str) -> bool {
        let mut book = self.book();
        let is_free = !book.taken.contains_key(serial) && !self.stop.is_cancelled();
        let Some(reservation) = is_free.then(|| self.rack.hdc.try_reserve(serial)).flatten() else {
            return false;
        };
        book.taken.insert(serial.to_owned(), reservation);
        book.last_lent.insert(serial.to_owned(), Instant::now());
        true
    }

    async fn keep(
        self: Arc<Self>,
        serial: String,
        ttl: Duration,
        grant: oneshot::Sender<Result<Arc<Lease>, String>>,
    ) {
        let device = match self.rack.connect(&serial).await {
            Ok(device) => device,
            Err(error) => {
                tracing::warn!("{serial} cannot be lent: {error}");
                self.book().taken.remove(&serial);
                return drop(grant.send(Err(error.to_string())));
            }
        };
        let lease =
            Arc::new(Lease::begin(device, ttl, &self.settings.archive, self.stop.child_token()).await);
        self.book().facts.insert(serial.clone(), lease.facts.clone());
        self.book().leases.insert(lease.id.clone(), lease.clone());
        // Its whole id would let any client that reads this log use it.
        tracing::info!("{serial} is lent, as {}…", &lease.id[..8]);
        if grant.send(Ok(lease.clone())).is_err() {
            lease.end("its client hung up");
        }
        let why = lease.wind_up().await;
        tracing::info!("{serial} is back: {why}");
        let mut book = self.book();
        book.leases.remove(&lease.id);
        book.taken.remove(&serial);
        lease.freed.cancel();
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

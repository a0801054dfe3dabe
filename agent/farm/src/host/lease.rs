//! One phone in one client's hands.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use device::{Device, DeviceError, HarmonyDevice, Settle, Snapshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Archive, Refused};
use remote_api::UiEvent;

const MOST_EVENTS_KEPT: usize = 200;

pub(super) struct Lease {
    pub id: String,
    pub ttl: Duration,
    pub facts: device::DeviceFacts,
    expires: Mutex<Instant>,
    /// From then on, no work is begun.
    over: CancellationToken,
    why_over: OnceLock<&'static str>,
    /// From then on, another client can have the phone.
    pub freed: CancellationToken,
    /// One request at a time.
    phone: Arc<tokio::sync::Mutex<LentPhone>>,
}

pub(super) struct LentPhone {
    pub device: HarmonyDevice,
    /// The host itself records the screen.
    pub is_filmed: bool,
    archive: PathBuf,
    /// `None` unless screens are archived.
    screens_archived: Option<usize>,
    events: VecDeque<UiEvent>,
    /// All events so far, including those that are no longer kept.
    event_count: usize,
}

impl Lease {
    pub async fn begin(
        device: HarmonyDevice,
        ttl: Duration,
        archive: &Archive,
        over: CancellationToken,
    ) -> Self {
        let (id, facts) = (uuid::Uuid::new_v4().simple().to_string(), device.facts().clone());
        let is_filmed =
            archive.keeps_video && warn_of(&facts.serial, device.start_recording().await).is_some();
        let phone = LentPhone {
            device,
            is_filmed,
            archive: archive.folder.join(&id),
            screens_archived: archive.keeps_screens.then_some(0),
            events: VecDeque::new(),
            event_count: 0,
        };
        Self {
            id,
            ttl,
            facts,
            expires: Mutex::new(Instant::now() + ttl),
            over,
            why_over: OnceLock::new(),
            freed: CancellationToken::new(),
            phone: Arc::new(phone.into()),
        }
    }

    fn expires(&self) -> Instant {
        *self.expires.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend(&self) -> Result<(), Refused> {
        *self.expires.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + self.ttl;
        if self.over.is_cancelled() { Err(Refused::Expired) } else { Ok(()) }
    }

    pub fn end(&self, why: &'static str) {
        self.why_over.get_or_init(|| why);
        self.over.cancel();
    }

    /// Work that has begun is finished even if its client hangs up. A phone that is lost ends the lease.
    pub async fn work<T: Send + 'static, Work>(
        self: Arc<Self>,
        work: impl FnOnce(tokio::sync::OwnedMutexGuard<LentPhone>) -> Work,
    ) -> Result<Result<T, DeviceError>, Refused>
    where
        Work: Future<Output = Result<T, DeviceError>> + Send + 'static,
    {
        let phone = self.phone.clone().lock_owned().await;
        if self.over.is_cancelled() {
            return Err(Refused::Expired);
        }
        match tokio::spawn(work(phone)).await.map_err(|error| Refused::Disconnected(error.to_string()))? {
            Err(error) if error.is_lost() => {
                self.end("the phone was lost");
                Err(Refused::Disconnected(error.to_string()))
            }
            outcome => Ok(outcome),
        }
    }

    /// Waits for the end and for the work under way, puts the phone as it was, and returns why it ended.
    pub async fn wind_up(&self) -> &'static str {
        while self.over.run_until_cancelled(tokio::time::sleep_until(self.expires())).await.is_some() {
            if self.expires() <= Instant::now() {
                self.end("its lease expired");
            }
        }
        let phone = self.phone.lock().await;
        if phone.is_filmed
            && let Some(video) = warn_of(&self.facts.serial, phone.device.stop_recording().await)
        {
            phone.keep("recording.mp4", &video).await;
        }
        warn_of(&self.facts.serial, phone.device.close().await);
        self.why_over.get_or_init(|| "the farm is stopping")
    }
}

fn warn_of<T>(serial: &str, outcome: Result<T, DeviceError>) -> Option<T> {
    outcome.inspect_err(|error| tracing::warn!("{serial}: {error}")).ok()
}

impl LentPhone {
    pub async fn snapshot(&mut self, with_screenshot: bool, settle: Settle) -> Result<Snapshot, DeviceError> {
        let snapshot = self.device.snapshot(with_screenshot, settle).await?;
        if let Some(number) = self.screens_archived {
            self.screens_archived = Some(number + 1);
            self.keep(&format!("uitest_raw/{number:04}.json"), &snapshot.layout).await;
            if let Some(jpeg) = &snapshot.screenshot {
                self.keep(&format!("uitest_raw/{number:04}.jpeg"), jpeg).await;
            }
        }
        Ok(snapshot)
    }

    /// The events after the first `heard`, or else those not yet given out, and the count of all.
    pub async fn events(&mut self, heard: Option<usize>) -> Result<(Vec<UiEvent>, usize), DeviceError> {
        let heard = heard.unwrap_or(self.event_count);
        let notices = self.device.take_notices().await?;
        self.event_count += notices.len();
        self.events.extend(notices.into_iter().map(UiEvent::of));
        let unheard = self.event_count.saturating_sub(heard).min(MOST_EVENTS_KEPT);
        self.events.drain(..self.events.len().saturating_sub(unheard));
        Ok((self.events.iter().cloned().collect(), self.event_count))
    }

    /// An archive that cannot be written stops no client.
    async fn keep(&self, name: &str, contents: &[u8]) {
        let path = self.archive.join(name);
        let write = async {
            tokio::fs::create_dir_all(path.with_file_name("")).await?;
            tokio::fs::write(&path, contents).await
        };
        write.await.unwrap_or_else(|error| tracing::warn!("cannot write {}: {error}", path.display()));
    }
}

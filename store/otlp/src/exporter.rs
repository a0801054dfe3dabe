//! The lanes of all signals, fed from a folder or from runs as they happen.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use events::{Mask, Run};
use opentelemetry_proto::tonic::resource::v1::Resource;
use reqwest::{ClientBuilder, Url};
use runs::OpenedRun;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::attributes::Attributes;
use super::batch_worker::Lane;
use super::checkpoints::{Ledger, LiveLock, Receipt};
use super::pipeline::{Intake, Offer, Outlet, Stage, Uptake};
use super::queue::Queue;
use super::retry::{Courier, Ending};
use super::run_slice::trace_id;
use super::transport::Transport;
use super::{Found, Settings, SettingsError, Signal, Sweep, Tally, logs, measurements, spans};

const LONGEST_HURRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// For one pass over a folder: each request is tried for so long.
    Limited(Duration),
    /// For pass after pass: each is tried for ever.
    Following,
    /// For runs as they happen, which never wait: each is tried until they are over.
    Live,
}

/// Where to note what has been taken.
pub struct Memory {
    /// All are read, and the first that can be is written.
    pub folders: Vec<PathBuf>,
    /// Send again what was taken before.
    pub forgets: bool,
}

pub struct Exporter {
    outlets: Vec<Outlet>,
    lanes: Vec<JoinHandle<Tally>>,
    ending: Arc<Ending>,
    live_lock: Option<LiveLock>,
    _reservations: Vec<File>,
}

impl Exporter {
    /// Needs a tokio runtime. `secrets` are kept out of what is said of the endpoint's answers.
    pub fn start(
        settings: Settings,
        memory: &Memory,
        patience: Patience,
        secrets: &Mask,
        http_client: fn(&Url) -> ClientBuilder,
    ) -> Result<Self, SettingsError> {
        let Settings { destinations, resource, shape, metric_interval } = settings;
        let attributes = Attributes::of(resource.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let resource = Resource { attributes, ..Resource::default() };
        let (mut outlets, mut lanes, ending) = (Vec::new(), Vec::new(), Arc::new(Ending::default()));
        let limit = if let Patience::Limited(limit) = patience { Some(limit) } else { None };
        let mut reservations = Vec::new();
        for destination in destinations {
            let ledger = Arc::new(Ledger::open(&memory.folders, &destination.ledger_name(), memory.forgets));
            if patience != Patience::Live {
                let busy = |()| {
                    SettingsError(format!(
                        "another export of this folder to {} is under way",
                        destination.shown()
                    ))
                };
                reservations.extend(ledger.reserve().map_err(busy)?);
            }
            let (signal, builder, shape) = (destination.signal, http_client(&destination.url), shape.clone());
            let courier =
                Courier::new(Transport::new(destination, builder)?, limit, ending.clone(), secrets.clone());
            let is_away = courier.is_away.subscribe();
            let lane =
                Lane { courier, ledger: ledger.clone(), resource: resource.clone(), receipts: Vec::new() };
            let needs_text = signal == Signal::Logs || (signal == Signal::Traces && shape.has_content);
            let (intake, task): (Box<dyn Intake>, _) = match signal {
                Signal::Traces => {
                    let (queue, parcels) =
                        Queue::new(patience, is_away, move |portion| spans::spans(portion, &shape));
                    (queue, tokio::spawn(lane.batches(parcels)))
                }
                Signal::Logs => {
                    let (queue, parcels) =
                        Queue::new(patience, is_away, move |portion| logs::logs(portion, &shape));
                    (queue, tokio::spawn(lane.batches(parcels)))
                }
                Signal::Metrics => {
                    let (queue, parcels) = Queue::new(patience, is_away, measurements::measurements);
                    (queue, tokio::spawn(lane.totals(parcels, metric_interval)))
                }
            };
            outlets.push(Outlet { ledger, needs_text, intake });
            lanes.push(task);
        }
        let live_lock = memory
            .folders
            .first()
            .filter(|_| patience == Patience::Live)
            .and_then(|folder| LiveLock::take(folder));
        Ok(Self { outlets, lanes, ending, live_lock, _reservations: reservations })
    }

    /// Sends what the folder has that is new. This blocks, and must not be called on a thread of the runtime.
    pub fn send_folder(&self, sweep: &mut Sweep, progress: &(dyn Fn(usize, usize) + Sync)) -> Found {
        sweep.pass(&self.outlets, progress, &self.ending.hurry)
    }

    /// Whether the first signal, which is traces unless they are off, has had an answer that only a person can act on.
    pub fn has_stopped(&self) -> bool {
        self.lanes.first().is_some_and(JoinHandle::is_finished)
    }

    /// Tells other exporters of the folder to leave `run` to this one.
    pub fn begin_run(&self, run: &Run) {
        self.outlets
            .iter()
            .filter(|_| !run.resumed_after.is_empty())
            .for_each(|outlet| outlet.ledger.catch_up());
        let begun = Receipt {
            key: trace_id(run),
            live: self.live_lock.as_ref().map(|lock| lock.process),
            ..Receipt::default()
        };
        self.outlets.iter().for_each(|outlet| outlet.ledger.record(&[begun]));
    }

    /// Sends the steps of a running run, up to the first that has not ended. It does not block.
    pub fn send_steps(&self, path: Option<&str>, run: &Run) {
        self.offer(Offer {
            path,
            run,
            stage: Stage::Running(run.steps.iter().take_while(|step| step.duration_ms.is_some()).count()),
        });
    }

    pub fn end_recorded_run(&self, path: &str, opened: &OpenedRun) {
        self.offer(Offer { path: Some(path), run: &opened.run, stage: Stage::Ended(Some(&opened.screens)) });
    }

    /// Its passwords cannot be told without its screens, so none of its free text goes.
    pub fn end_unrecorded_run(&self, run: &Run) {
        self.offer(Offer { path: None, run, stage: Stage::Ended(None) });
    }

    fn offer(&self, offer: Offer) {
        static OVERFLOW: std::sync::Once = std::sync::Once::new();
        for outlet in &self.outlets {
            if outlet.offer(offer) == Uptake::NotNow && outlet.intake.is_ready() {
                OVERFLOW.call_once(|| {
                    tracing::warn!(
                        "the OTLP endpoint is far behind; `export otlp` sends later what is left out now"
                    )
                });
            }
        }
    }

    /// Once `signal` is given, no more is read and no request waits long for its endpoint.
    pub fn hurry_on(&self, signal: CancellationToken) {
        let ending = self.ending.clone();
        tokio::spawn(async move {
            signal.cancelled().await;
            ending.hurry.cancel();
            tokio::time::sleep(LONGEST_HURRY).await;
            ending.give_up.cancel();
        });
    }

    /// Sends what is still queued.
    pub async fn finish(self) -> Vec<Tally> {
        drop(self.outlets);
        let tallies = futures::future::join_all(self.lanes).await;
        tallies
            .into_iter()
            .map(|tally| tally.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
            .collect()
    }
}

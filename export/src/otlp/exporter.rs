//! The lanes of all signals, fed from a folder or from runs as they happen.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::Duration;

use events::{Mask, Run};
use migrations::OpenedRun;
use opentelemetry_proto::tonic::resource::v1::Resource;
use reqwest::{ClientBuilder, Url};
use tokio::sync::mpsc::{self, Receiver, error::TrySendError};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::attributes::Attributes;
use super::courier::{Courier, Ending};
use super::lanes::{Lane, Parcel};
use super::ledger::{Ledger, Receipt, hold_live};
use super::outlet::{Offer, Outlet, Stage};
use super::portion::trace_id;
use super::transport::Transport;
use super::{Found, Portion, Settings, SettingsError, Signal, Sweep, Tally, logs, measure, spans};

/// Parcels that may wait for an endpoint. A folder is read no faster than it is sent. A run never
/// waits, so what does not fit is left for a later export.
const QUEUE_OF_A_FOLDER: usize = 64;
const QUEUE_OF_LIVE_RUNS: usize = 2048;
const LONGEST_HURRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// For a folder: each request is tried for so long, or for ever.
    Folder(Option<Duration>),
    /// For runs as they happen: each is tried until they are over.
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
    _live_lock: Option<File>,
}

fn outlet<T: Send + 'static>(
    ledger: &Arc<Ledger>,
    needs_text: bool,
    patience: Patience,
    items: impl Fn(&Portion) -> Vec<T> + Send + Sync + 'static,
) -> (Outlet, Receiver<Parcel<T>>) {
    static OVERFLOW: Once = Once::new();
    let is_live = patience == Patience::Live;
    let (sender, receiver) = mpsc::channel(if is_live { QUEUE_OF_LIVE_RUNS } else { QUEUE_OF_A_FOLDER });
    let accept = move |portion: Option<&Portion>, receipt| {
        let parcel = Parcel { items: portion.map(&items).unwrap_or_default(), receipt };
        if !is_live {
            return sender.blocking_send(parcel).is_ok();
        }
        let sent = sender.try_send(parcel);
        if matches!(sent, Err(TrySendError::Full(_))) {
            OVERFLOW.call_once(|| {
                tracing::warn!(
                    "the OTLP endpoint is far behind; what is left out now, `export otlp` sends later"
                )
            });
        }
        !matches!(sent, Err(TrySendError::Closed(_)))
    };
    (Outlet::new(ledger.clone(), needs_text, accept), receiver)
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
        let limit = if let Patience::Folder(limit) = patience { limit } else { None };
        for destination in destinations {
            let ledger = Arc::new(Ledger::open(&memory.folders, &destination.ledger_name(), memory.forgets));
            let (signal, builder, shape) = (destination.signal, http_client(&destination.url), shape.clone());
            let courier =
                Courier::new(Transport::new(destination, builder)?, limit, ending.clone(), secrets.clone());
            let lane =
                Lane { courier, ledger: ledger.clone(), resource: resource.clone(), receipts: Vec::new() };
            let (outlet, task) = match signal {
                Signal::Traces => {
                    let (outlet, parcels) = outlet(&ledger, shape.has_content, patience, move |portion| {
                        spans::spans(portion, &shape)
                    });
                    (outlet, tokio::spawn(lane.batches(parcels)))
                }
                Signal::Logs => {
                    let (outlet, parcels) =
                        outlet(&ledger, true, patience, move |portion| logs::logs(portion, &shape));
                    (outlet, tokio::spawn(lane.batches(parcels)))
                }
                Signal::Metrics => {
                    let (outlet, parcels) = outlet(&ledger, false, patience, measure::measurements);
                    (outlet, tokio::spawn(lane.totals(parcels, metric_interval)))
                }
            };
            outlets.push(outlet);
            lanes.push(task);
        }
        let live_lock = memory
            .folders
            .first()
            .filter(|_| patience == Patience::Live)
            .and_then(|folder| hold_live(folder));
        Ok(Self { outlets, lanes, ending, _live_lock: live_lock })
    }

    /// Sends what the folder has that is new. This blocks, and must not be called on a thread of the runtime.
    pub fn send_folder(&self, sweep: &mut Sweep, progress: &(dyn Fn(usize, usize) + Sync)) -> Found {
        sweep.pass(&self.outlets, progress, &self.ending.hurry)
    }

    /// Whether an endpoint has given an answer that only a person can act on.
    pub fn has_stopped(&self) -> bool {
        self.lanes.iter().any(JoinHandle::is_finished)
    }

    /// Tells other exporters of the folder to leave `run` to this one.
    pub fn begin_run(&self, run: &Run) {
        let begun = Receipt { key: trace_id(run), from: 0, to: 0, is_of_an_entry: false };
        self.outlets.iter().for_each(|outlet| outlet.ledger.record(&[begun]));
    }

    /// Sends the steps of a running run, all of which have ended. It does not block.
    pub fn send_steps(&self, path: Option<&str>, run: &Run) {
        self.offer(Offer { path, run, stage: Stage::Running(run.steps.len()) });
    }

    pub fn end_recorded_run(&self, path: &str, opened: &OpenedRun) {
        self.offer(Offer { path: Some(path), run: &opened.run, stage: Stage::Ended(Some(&opened.screens)) });
    }

    /// Its passwords cannot be told without its screens, so none of its free text goes.
    pub fn end_unrecorded_run(&self, run: &Run) {
        self.offer(Offer { path: None, run, stage: Stage::Ended(None) });
    }

    fn offer(&self, offer: Offer) {
        self.outlets.iter().for_each(|outlet| _ = outlet.offer(offer));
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

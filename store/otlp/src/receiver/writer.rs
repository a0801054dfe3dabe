//! The thread that moves acknowledged spans into their runs.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use migrations::traces::{Span, TraceId};
use parking_lot::RwLock;
use runs::journal;
use runs::layout::{RECEIVED_FOLDER, RECEIVER_FOLDER};
use tokio::sync::mpsc;

use super::ReceiverSettings;
use super::counters::SpanCounters;
use super::decode::{ExportBody, TraceSpans};
use super::durability::Durability;
use super::limits::{MAX_TRACE_MIB, MemoryReservation};
use super::record_file::read_record;
use super::run_folders::RunFolders;
use super::spool::SpoolReceipt;
use super::stored_trace::StoredTrace;
use super::undecided::UndecidedSpans;

/// After a failed write, the writer waits this long. It also looks for expired spans this often.
const PAUSE: Duration = Duration::from_secs(1);
/// A trace stays open, with its span ids and secrets, for at least this long after its last span.
const OPEN_TIME: Duration = Duration::from_secs(600);
/// Traces are closed sooner once this many traces, or this many spans, have been used within that time.
const MAX_RECENT_TRACES: usize = 5_000;
const MAX_RECENT_SPANS: usize = 1_000_000;

/// A request that has been acknowledged. Dropping it frees its memory and its place in the spool.
pub(super) struct SpooledRequest {
    pub traces: Vec<TraceSpans>,
    pub _receipt: SpoolReceipt,
    pub _memory: MemoryReservation,
}

/// The traces whose runs have reached [`MAX_TRACE_MIB`].
#[derive(Clone, Default)]
pub(super) struct FullTraces(Arc<RwLock<HashSet<TraceId>>>);

impl FullTraces {
    pub fn contains(&self, id: TraceId) -> bool {
        self.0.read().contains(&id)
    }
}

/// The open traces, in two generations. A trace that is not used for a whole generation is closed.
struct OpenTraces {
    recent: HashMap<TraceId, StoredTrace>,
    older: HashMap<TraceId, StoredTrace>,
    recent_since: Instant,
    recent_spans: usize,
}

impl OpenTraces {
    fn take(&mut self, id: TraceId) -> Option<StoredTrace> {
        let recent = self.recent.remove(&id).inspect(|trace| self.recent_spans -= trace.span_count());
        recent.or_else(|| self.older.remove(&id))
    }

    fn put(&mut self, id: TraceId, trace: StoredTrace) {
        self.close_unused();
        self.recent_spans += trace.span_count();
        self.recent.insert(id, trace);
    }

    fn close_unused(&mut self) {
        let is_full = self.recent.len() >= MAX_RECENT_TRACES || self.recent_spans >= MAX_RECENT_SPANS;
        if is_full || self.recent_since.elapsed() >= OPEN_TIME {
            self.older = std::mem::take(&mut self.recent);
            (self.recent_since, self.recent_spans) = (Instant::now(), 0);
        }
    }
}

pub(super) struct TraceWriter {
    root: PathBuf,
    settings: ReceiverSettings,
    durability: Arc<Durability>,
    full_traces: FullTraces,
    counters: Arc<SpanCounters>,
    folders: RunFolders,
    open_traces: OpenTraces,
    undecided: UndecidedSpans,
}

impl TraceWriter {
    pub fn new(
        root: PathBuf,
        settings: ReceiverSettings,
        durability: Arc<Durability>,
        full_traces: FullTraces,
        counters: Arc<SpanCounters>,
    ) -> io::Result<Self> {
        Ok(Self {
            folders: RunFolders::load(root.join(RECEIVED_FOLDER))?,
            open_traces: OpenTraces {
                recent: HashMap::new(),
                older: HashMap::new(),
                recent_since: Instant::now(),
                recent_spans: 0,
            },
            undecided: UndecidedSpans::new(root.join(RECEIVER_FOLDER)),
            root,
            settings,
            durability,
            full_traces,
            counters,
        })
    }

    /// Starts the thread. It stores the spool files `left_over`, and then `requests` until their sender is dropped.
    pub fn start(
        mut self,
        left_over: Vec<PathBuf>,
        mut requests: mpsc::Receiver<SpooledRequest>,
    ) -> io::Result<()> {
        let timer = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        std::thread::spawn(move || {
            for path in left_over {
                match self.store_spool_file(&path) {
                    Ok(()) => self.durability.delete_after_sync(path),
                    Err(error) => {
                        tracing::warn!("{} could not be read, and is kept: {error}", path.display())
                    }
                }
            }
            loop {
                match timer.block_on(async { tokio::time::timeout(PAUSE, requests.recv()).await }) {
                    Ok(Some(mut request)) => self.store_all(std::mem::take(&mut request.traces)),
                    Ok(None) => return,
                    Err(_) => self.store_all(Vec::new()),
                }
            }
        });
        Ok(())
    }

    fn store_spool_file(&mut self, path: &Path) -> io::Result<()> {
        let mut offset = 0;
        while let Some((body, next)) = read_record(path, offset)? {
            self.store_all(decode_accepted(&body)?);
            offset = next;
        }
        Ok(())
    }

    /// Returns only when all of `traces` are written. While it waits for the disk, new requests are refused.
    fn store_all(&mut self, traces: Vec<TraceSpans>) {
        let mut changed_runs = Vec::new();
        for mut trace in traces {
            self.apply_settings(&mut trace.spans);
            let mut has_warned = false;
            while let Err(error) = self.store(&mut trace, &mut changed_runs) {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(
                        "received spans cannot be written to {}, and wait in the spool: {error}",
                        self.root.display()
                    );
                }
                std::thread::sleep(PAUSE);
            }
        }
        if !changed_runs.is_empty() {
            journal::record_changes(&self.root, &changed_runs);
        }
        self.undecided.delete_expired(&self.durability);
        self.open_traces.close_unused();
    }

    fn apply_settings(&self, spans: &mut [Span]) {
        let ReceiverSettings { secrets, prices } = &self.settings;
        for span in spans {
            if !secrets.is_empty() {
                span.redact(secrets);
            }
            // The built-in prices are applied when the run is read.
            span.add_cost(|endpoint, model, usage| {
                prices.mentions(model).then(|| prices.cost_of_imported_call(endpoint, model, usage))?
            });
        }
    }

    fn store(&mut self, trace: &mut TraceSpans, changed_runs: &mut Vec<PathBuf>) -> io::Result<()> {
        let id = trace.id;
        let mut run = match (self.open_traces.take(id), self.folders.find(id)) {
            (Some(run), _) => run,
            (None, Some(folder)) => StoredTrace::open(folder)?,
            (None, None) if trace.has_agent_span => {
                let start_nanos = trace.spans.iter().map(|span| span.start_nanos).min().unwrap_or(0);
                StoredTrace::new(self.folders.assign(id, start_nanos))
            }
            (None, None) => return self.keep_undecided(trace),
        };
        run.add_secrets(&trace.secrets)?;
        self.undecided.take(id, |body| {
            for mut waiting in decode_accepted(&body)? {
                self.counters.stored.add(run.append(
                    &mut waiting.spans,
                    &waiting.pictures,
                    &self.durability,
                )?);
            }
            Ok(())
        })?;
        let received = trace.spans.len();
        let stored = run.append(&mut trace.spans, &trace.pictures, &self.durability)?;
        self.counters.stored.add(stored);
        self.counters.repeated.add(received - stored);
        if run.file_bytes >= MAX_TRACE_MIB << 20 {
            self.full_traces.0.write().insert(id);
        }
        changed_runs.push(run.folder.clone());
        self.open_traces.put(id, run);
        Ok(())
    }

    fn keep_undecided(&mut self, trace: &mut TraceSpans) -> io::Result<()> {
        if !trace.secrets.is_empty() {
            trace.spans.iter_mut().for_each(|span| span.redact(&trace.secrets));
        }
        self.undecided.add(&trace.spans, &self.durability)?;
        self.counters.without_agent.add(trace.spans.len());
        Ok(())
    }
}

/// Decodes a body that has been acknowledged, so none of its spans may be rejected now.
fn decode_accepted(body: &ExportBody) -> io::Result<Vec<TraceSpans>> {
    Ok(body.decode(&FullTraces::default()).map_err(io::Error::other)?.traces)
}

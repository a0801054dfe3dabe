//! What the receiver remembers about the traces that have had spans lately.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use migrations::traces::TraceId;
use parking_lot::RwLock;

use super::stored_trace::StoredTrace;

/// A trace stays open, with its span ids and secrets, for at least this long after its last span.
const OPEN_TIME: Duration = Duration::from_secs(600);
/// Traces are closed sooner once this many traces, or this many spans, have been used within that time.
const MAX_RECENT_TRACES: usize = 5_000;
const MAX_RECENT_SPANS: usize = 1_000_000;

/// The traces whose runs have reached [`MAX_TRACE_MIB`](super::limits::MAX_TRACE_MIB).
#[derive(Clone, Default)]
pub(super) struct OversizedTraces(Arc<RwLock<HashSet<TraceId>>>);

impl OversizedTraces {
    pub fn insert(&self, id: TraceId) {
        self.0.write().insert(id);
    }

    pub fn contains(&self, id: TraceId) -> bool {
        self.0.read().contains(&id)
    }
}

/// The open traces, in two generations. A trace that is not used for a whole generation is closed.
pub(super) struct OpenTraces {
    recent: HashMap<TraceId, StoredTrace>,
    older: HashMap<TraceId, StoredTrace>,
    recent_since: Instant,
    recent_spans: usize,
}

impl OpenTraces {
    pub fn new() -> Self {
        Self { recent: HashMap::new(), older: HashMap::new(), recent_since: Instant::now(), recent_spans: 0 }
    }

    pub fn take(&mut self, id: TraceId) -> Option<StoredTrace> {
        let recent = self.recent.remove(&id).inspect(|trace| self.recent_spans -= trace.span_count());
        recent.or_else(|| self.older.remove(&id))
    }

    pub fn put(&mut self, id: TraceId, trace: StoredTrace) {
        self.close_unused();
        self.recent_spans += trace.span_count();
        self.recent.insert(id, trace);
    }

    pub fn close_unused(&mut self) {
        let is_full = self.recent.len() >= MAX_RECENT_TRACES || self.recent_spans >= MAX_RECENT_SPANS;
        if is_full || self.recent_since.elapsed() >= OPEN_TIME {
            self.older = std::mem::take(&mut self.recent);
            (self.recent_since, self.recent_spans) = (Instant::now(), 0);
        }
    }
}

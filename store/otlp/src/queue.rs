//! The bounded queue between the code that reads runs and the worker that sends one OTLP signal (traces, logs
//! or metrics).

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use crate::batch_worker::ExportBatch;
use crate::checkpoints::ExportCheckpoint;
use crate::exporter::ExportMode;
use crate::pipeline::SliceSink;
use crate::run_slice::RunSlice;

/// A backfill waits when this many batches are queued, so it reads no faster than it sends.
const BACKFILL_CAPACITY: usize = 64;
/// A live run never waits, so its queue holds more batches.
const LIVE_CAPACITY: usize = 2048;

type SliceConverter<T> = dyn Fn(&RunSlice) -> Vec<T> + Send + Sync;

/// A sink that converts each slice to items of type `T`, and queues them as one batch.
pub(crate) struct BatchQueue<T> {
    sender: mpsc::Sender<ExportBatch<T>>,
    convert: Box<SliceConverter<T>>,
    mode: ExportMode,
    is_endpoint_unavailable: watch::Receiver<bool>,
    runtime: Handle,
}

impl<T> BatchQueue<T> {
    /// Returns the queue, and the receiving end for its worker.
    pub fn new(
        mode: ExportMode,
        is_endpoint_unavailable: watch::Receiver<bool>,
        convert: impl Fn(&RunSlice) -> Vec<T> + Send + Sync + 'static,
    ) -> (Self, mpsc::Receiver<ExportBatch<T>>) {
        let capacity = if mode == ExportMode::Live { LIVE_CAPACITY } else { BACKFILL_CAPACITY };
        let (sender, receiver) = mpsc::channel(capacity);
        let convert = Box::new(convert);
        (Self { sender, convert, mode, is_endpoint_unavailable, runtime: Handle::current() }, receiver)
    }
}

impl<T: Send> SliceSink for BatchQueue<T> {
    fn is_ready(&self) -> bool {
        // In follow mode, an unavailable endpoint is skipped so that it does not hold up the other signals.
        let is_skipped = self.mode == ExportMode::Follow && *self.is_endpoint_unavailable.borrow();
        !self.sender.is_closed() && !is_skipped
    }

    fn push(&self, slice: Option<&RunSlice>, checkpoint: ExportCheckpoint) -> bool {
        let batch = ExportBatch { items: slice.map(&self.convert).unwrap_or_default(), checkpoint };
        match self.mode {
            ExportMode::Live => self.sender.try_send(batch).is_ok(),
            ExportMode::Once { .. } => self.sender.blocking_send(batch).is_ok(),
            ExportMode::Follow => self.runtime.block_on(async {
                let mut is_unavailable = self.is_endpoint_unavailable.clone();
                tokio::select! {
                    sent = self.sender.send(batch) => sent.is_ok(),
                    _ = is_unavailable.wait_for(|is_unavailable| *is_unavailable) => false,
                }
            }),
        }
    }
}

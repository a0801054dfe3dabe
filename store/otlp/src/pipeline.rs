//! Decides which steps of a run one signal still has to send, and hands them to the signal's sink.

use std::sync::Arc;

use events::{Run, Screens};
use runs::RunId;

use crate::checkpoints::{CheckpointKey, END_OF_RUN, ExportCheckpoint, ExportCheckpoints, derive_key};
use crate::run_slice::{RunSlice, trace_id, unix_nanos};

/// A run that is offered for export, and how far it has got.
#[derive(Clone, Copy)]
pub(crate) struct RunUpdate<'a> {
    /// The run's path within the root, or `None` if the run is not recorded.
    pub path: Option<&'a RunId>,
    pub run: &'a Run,
    pub stage: RunStage<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum RunStage<'a> {
    /// The run goes on, but its first `settled_steps` steps will not change.
    Running { settled_steps: usize },
    /// The run is over. It has screens only if its passwords have been redacted.
    Ended { redacted_screens: Option<&'a Screens> },
}

/// Counts the leading steps that have finished.
pub(crate) fn count_finished_steps(run: &Run) -> usize {
    run.steps.iter().take_while(|step| step.duration_ms.is_some()).count()
}

/// Counts the steps that cannot change in a log that may still grow. Its last step may only seem finished.
pub(crate) fn count_settled_steps(run: &Run) -> usize {
    count_finished_steps(run).min(run.steps.len().saturating_sub(1))
}

/// What a pipeline did with an update. When results are combined, the greatest variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ExportProgress {
    NothingNew,
    Queued,
    /// The sink is full or closed, so the run must be offered again later.
    Deferred,
}

/// Receives the slices of runs for one signal.
pub(crate) trait SliceSink: Send + Sync {
    fn is_ready(&self) -> bool;

    /// Adds a slice with its checkpoint, or a checkpoint alone. Returns false if the sink cannot take it now.
    fn push(&self, slice: Option<&RunSlice>, checkpoint: ExportCheckpoint) -> bool;
}

/// The checkpoints and the sink of one signal.
pub(crate) struct SignalPipeline {
    pub checkpoints: Arc<ExportCheckpoints>,
    /// True if the signal carries free text, and must therefore wait until the run has ended.
    pub has_free_text: bool,
    pub sink: Box<dyn SliceSink>,
}

impl SignalPipeline {
    /// Queues the parts of the run that have not been sent yet.
    pub fn offer(&self, update: RunUpdate) -> ExportProgress {
        let run = update.run;
        let trace_id = trace_id(run);
        let mut progress = ExportProgress::NothingNew;
        let mut key = trace_id;
        let mut first_step = 0;
        // Each resumption has its own key, because the run may have been sent completely before it resumed.
        for (resumption, &step_count) in (1..).zip(&run.resumed_after) {
            progress = progress.max(self.queue_steps(update, key, first_step, step_count as u32));
            key = derive_key(&trace_id, resumption);
            first_step = step_count;
        }
        let latest = match update.stage {
            RunStage::Running { .. } if self.has_free_text => ExportProgress::NothingNew,
            RunStage::Running { settled_steps } => {
                self.queue_steps(update, key, first_step, settled_steps as u32)
            }
            RunStage::Ended { .. } if run.finished.is_some() || self.checkpoints.is_complete(&key) => {
                self.queue_steps(update, key, first_step, END_OF_RUN)
            }
            // A log without an end may be a copy that is still arriving. Its current end gets its own key,
            // so that a later end is sent too.
            RunStage::Ended { .. } => {
                let settled_steps = count_settled_steps(run);
                let end_key = derive_key(&trace_id, run.last_event_at().map_or(0, unix_nanos));
                let settled = self.queue_steps(update, key, first_step, settled_steps as u32);
                let end = self.queue_steps(update, end_key, settled_steps.max(first_step), END_OF_RUN);
                settled.max(end)
            }
        };
        progress.max(latest)
    }

    /// Queues a checkpoint for a whole entry. Later backfills then skip the entry without opening its runs.
    pub fn complete_entry(&self, key: CheckpointKey) {
        if let Some(checkpoint) = self.checkpoints.claim(key, END_OF_RUN) {
            self.push(None, ExportCheckpoint { covers_entry: true, ..checkpoint });
        }
    }

    /// Queues the steps at the positions `first..to`, except those that are already claimed under `key`.
    fn queue_steps(&self, update: RunUpdate, key: CheckpointKey, first: usize, to: u32) -> ExportProgress {
        let Some(checkpoint) = self.checkpoints.claim(key, to) else { return ExportProgress::NothingNew };
        let RunUpdate { path, run, stage } = update;
        let clamp = |position: u32| (position as usize).max(first).min(run.steps.len());
        let slice = RunSlice {
            path,
            run,
            trace_id: trace_id(run),
            steps: &run.steps[clamp(checkpoint.from)..clamp(to)],
            is_last: to == END_OF_RUN,
            redacted_screens: match stage {
                RunStage::Running { .. } => None,
                RunStage::Ended { redacted_screens } => redacted_screens,
            },
        };
        self.push(Some(&slice), checkpoint)
    }

    fn push(&self, slice: Option<&RunSlice>, checkpoint: ExportCheckpoint) -> ExportProgress {
        if self.sink.is_ready() && self.sink.push(slice, checkpoint) {
            return ExportProgress::Queued;
        }
        self.checkpoints.release(&checkpoint);
        ExportProgress::Deferred
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{SyncSender, sync_channel};

    use super::ExportProgress::*;
    use super::*;
    use crate::test_data::run_after;

    /// This sink passes on each slice's step numbers, in which 0 stands for the run's end.
    impl SliceSink for SyncSender<Vec<u32>> {
        fn is_ready(&self) -> bool {
            true
        }

        fn push(&self, slice: Option<&RunSlice>, _: ExportCheckpoint) -> bool {
            self.try_send(slice.unwrap().parts().map(|step| step.number).collect()).is_ok()
        }
    }

    const ONE_STEP: RunStage = RunStage::Running { settled_steps: 1 };
    const ENDED: RunStage = RunStage::Ended { redacted_screens: None };

    fn offer(pipeline: &SignalPipeline, event_count: usize, stage: RunStage) -> ExportProgress {
        pipeline.offer(RunUpdate { path: None, run: &run_after(event_count), stage })
    }

    #[test]
    fn each_step_is_queued_once() {
        #[track_caller]
        fn check(has_free_text: bool, updates: &[(usize, RunStage)], expected: &[&[u32]]) {
            let (sender, receiver) = sync_channel(9);
            let pipeline =
                SignalPipeline { checkpoints: Arc::default(), has_free_text, sink: Box::new(sender) };
            for &(event_count, stage) in updates {
                offer(&pipeline, event_count, stage);
            }
            assert_eq!(receiver.try_iter().collect::<Vec<_>>(), expected);
        }
        let live = [(5, ONE_STEP), (5, ONE_STEP), (8, ENDED), (8, ENDED)];
        check(false, &live, &[&[1], &[2, 0]]);
        // Free text waits for the end of the run.
        check(true, &live, &[&[1, 2, 0]]);
        // The end of a partial copy is sent again when the rest of the log arrives.
        check(false, &[(6, ENDED), (6, ENDED), (8, ENDED)], &[&[1], &[2, 0], &[2, 0]]);
    }

    #[test]
    fn steps_that_a_full_sink_refused_are_queued_later() {
        let (sender, receiver) = sync_channel(1);
        let pipeline =
            SignalPipeline { checkpoints: Arc::default(), has_free_text: false, sink: Box::new(sender) };
        assert_eq!(offer(&pipeline, 5, ONE_STEP), Queued);
        assert_eq!(offer(&pipeline, 8, ENDED), Deferred);
        assert_eq!(receiver.recv().unwrap(), [1]);
        assert_eq!(offer(&pipeline, 8, ENDED), Queued);
        assert_eq!(receiver.recv().unwrap(), [2, 0]);
        assert_eq!(offer(&pipeline, 8, ENDED), NothingNew);
    }
}

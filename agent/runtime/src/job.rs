//! One run, from connecting to the phone to the last line of its log.

use std::sync::Arc;

use async_trait::async_trait;
use device::{Device, DeviceError, OperationObserver};
use events::{FailureKind, Json, Run, RunFinished, RunStarted, Status};
use parking_lot::Mutex;
use runs::layout::VIDEO_FILE;
use tokio_util::sync::CancellationToken;

use crate::memory::remember;
use crate::replay::mark_if_healed;
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::verdict::Verdict;
use crate::{AgentSetup, AnswerSchema, CasePlan, Recorder, Replay};

/// Connects to one particular phone, whether it is attached here or lent by a farm.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Connects to the phone, and reports each operation that this takes to `observer`.
    async fn connect(&self, observer: OperationObserver) -> Result<Box<dyn Device>, DeviceError>;
}

/// What a job is to do.
pub enum JobKind<'a> {
    /// A goal in free text.
    Goal {
        /// The goal as the user wrote it, before redaction.
        goal: &'a str,
        /// The shape of the structured answer that the user wants, if any.
        answer: Option<&'a AnswerSchema>,
    },
    /// A test case.
    Case {
        /// The case to run.
        plan: &'a CasePlan,
        /// Stops the postconditions, which go on for a while after the job's own `cancel`.
        abandon: &'a CancellationToken,
    },
}

/// One run of a goal or a case on one phone.
pub struct PhoneJob<'a> {
    /// The settings, models and prompts.
    pub setup: &'a AgentSetup,
    /// The goal or the case.
    pub work: JobKind<'a>,
    /// A recording of the same work, which is followed in place of the model.
    pub replay: Option<&'a Replay>,
    /// The first event of the log. The job fills in the run's id and the facts about the phone.
    pub started: RunStarted,
    /// The recorder for this run, which must not have recorded anything yet.
    pub recorder: Recorder,
    /// Cancelling this ends the run as `interrupted`.
    pub cancel: &'a CancellationToken,
}

impl PhoneJob<'_> {
    /// Connects, does the work and returns the finished run. Any failure becomes the run's verdict.
    ///
    /// This needs tokio's multi-threaded runtime.
    pub async fn perform(self, connector: &dyn Connector) -> Run {
        let Self { setup, work, replay, mut started, recorder, cancel } = self;
        // The log's first event names the phone, so the operations of connecting are kept until it is written.
        let early_ops = Arc::new(Mutex::new(Vec::new()));
        let held = early_ops.clone();
        let connected = connector.connect(Arc::new(move |op| held.lock().push(op))).await;
        if let Ok(device) = &connected {
            started.device = Some(device.facts().serial.clone());
            started.device_model = device.facts().model.clone();
            if let Some(app) = &started.app {
                started.app_version = device.app_version(app).await.unwrap_or_default();
            }
        }
        recorder.begin(started);
        let early_ops = std::mem::take(&mut *early_ops.lock());
        for op in early_ops {
            recorder.device_op(op);
        }
        let device = match connected {
            Ok(device) => device,
            Err(error) => return recorder.finish(Verdict::from(error).into()),
        };
        let observing = recorder.clone();
        device.observe(Some(Arc::new(move |op| observing.device_op(op))));

        let session = Session::new(setup, device.as_ref(), &recorder, replay, cancel);
        let is_recording_video = setup.settings.records_video
            && recorder.is_stored()
            && recorder.warn_on_failure("recording the screen", device.start_recording().await).is_some();
        let finished = work.execute(&session).await;
        if is_recording_video
            && let Some(video) =
                recorder.warn_on_failure("fetching the recording", device.stop_recording().await)
        {
            recorder.save(VIDEO_FILE, &video);
        }
        let closed = device.close().await;
        if finished.failure_kind != Some(FailureKind::Device) {
            recorder.warn_on_failure("giving the phone back its settings", closed);
        }
        device.observe(None);
        recorder.finish(finished)
    }
}

impl JobKind<'_> {
    async fn execute(&self, session: &Session<'_>) -> RunFinished {
        let (goal, answer) = match self {
            Self::Case { plan, abandon } => {
                return finish_work(session, plan.run(session, abandon).await).await;
            }
            Self::Goal { goal, answer } => (session.recorder.redactor().redact_goal(goal), *answer),
        };
        let verdict = run_goal(session, Task { answer, ..Task::new(&goal) }).await;
        let last_screen = session.record_final_screen(&verdict).await;
        let mut output = None;
        if let Some(schema) = answer.filter(|_| matches!(verdict.status, Status::Passed | Status::Failed)) {
            let result = session.recorder.redactor().redact_text(&verdict.reason);
            let filling = schema.fill(session, &goal, &result, last_screen.as_deref());
            output = session.cancel.run_until_cancelled(filling).await.flatten();
        }
        RunFinished { output: output.map(Json::from), ..finish_work(session, verdict).await }
    }
}

async fn finish_work(session: &Session<'_>, verdict: Verdict) -> RunFinished {
    remember(session, &verdict).await;
    session.recorder.with_run(|run| mark_if_healed(verdict, run)).into()
}

//! One run, from connecting to the phone to the last line of its log.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use device::{Device, DeviceError, Observer};
use events::{Body, FailureKind, Json, Run, RunFinished, RunStarted, Status};
use tokio_util::sync::CancellationToken;

use crate::memory::remember;
use crate::replay::mark_if_healed;
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::verdict::Verdict;
use crate::{AnswerSchema, CasePlan, Recorder, Replay, Setup};

/// A way to one phone.
#[async_trait]
pub trait Connector: Send + Sync {
    async fn connect(&self, observer: Observer) -> Result<Box<dyn Device>, DeviceError>;
}

pub enum Work<'a> {
    Goal {
        goal: &'a str,
        answer: Option<&'a AnswerSchema>,
    },
    /// Its postconditions outlast the job's `cancel`, though not `abandon`.
    Case {
        plan: &'a CasePlan,
        abandon: &'a CancellationToken,
    },
}

pub struct Job<'a> {
    pub setup: &'a Setup,
    pub work: Work<'a>,
    /// A recording of that work, to follow in place of the model.
    pub replay: Option<&'a Replay>,
    /// The id and the phone's facts are filled in here.
    pub started: RunStarted,
    pub recorder: Recorder,
    /// Fatal the run as `interrupted`.
    pub cancel: &'a CancellationToken,
}

impl Job<'_> {
    /// Needs tokio's multi-threaded runtime.
    pub async fn perform(self, connector: &dyn Connector) -> Run {
        let Self { setup, work, replay, mut started, recorder, cancel } = self;
        // The log's first line names the phone, so what it takes to connect is held until then.
        let early_ops = Arc::new(Mutex::new(Vec::new()));
        let held = early_ops.clone();
        let connected = connector
            .connect(Arc::new(move |op| held.lock().unwrap_or_else(PoisonError::into_inner).push(op)))
            .await;
        if let Ok(device) = &connected {
            (started.device, started.device_model) =
                (Some(device.facts().serial.clone()), device.facts().model.clone());
            if let Some(app) = &started.app {
                started.app_version = device.app_version(app).await.unwrap_or_default();
            }
        }
        recorder.begin(started);
        std::mem::take(&mut *early_ops.lock().unwrap_or_else(PoisonError::into_inner))
            .into_iter()
            .for_each(|op| recorder.device_op(op));
        let device = match connected {
            Ok(device) => device,
            Err(error) => return recorder.finish(Verdict::from(error).into()),
        };
        let observing = recorder.clone();
        device.observe(Some(Arc::new(move |op| observing.device_op(op))));

        let session = Session::new(setup, device.as_ref(), &recorder, replay, cancel);
        let is_filming = setup.settings.records_video
            && recorder.is_stored()
            && session
                .recorder
                .warn_on_failure("recording the screen", device.start_recording().await)
                .is_some();
        let finished = work.execute(&session).await;
        if is_filming
            && let Some(video) =
                session.recorder.warn_on_failure("fetching the recording", device.stop_recording().await)
        {
            recorder.save("screenshots/recording.mp4", &video);
        }
        let closed = device.close().await;
        if finished.failure_kind != Some(FailureKind::Device) {
            session.recorder.warn_on_failure("giving the phone back its settings", closed);
        }
        device.observe(None);
        recorder.finish(finished)
    }
}

impl Work<'_> {
    async fn execute(&self, session: &Session<'_>) -> RunFinished {
        let (goal, answer) = match self {
            Self::Case { plan, abandon } => {
                return finish_work(session, plan.run(session, abandon).await).await;
            }
            Self::Goal { goal, answer } => (session.recorder.redactor().goal(goal), *answer),
        };
        let verdict = run_goal(session, Task { answer, ..Task::new(&goal) }).await;
        let last_screen = session.record_final_screen(&verdict).await;
        let mut output = None;
        if let Some(schema) = answer.filter(|_| matches!(verdict.status, Status::Passed | Status::Failed)) {
            let result = session.recorder.redactor().text(&verdict.reason);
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

impl Recorder {
    pub(crate) fn begin(&self, started: RunStarted) {
        let run_uid = uuid::Uuid::new_v4().simple().to_string();
        let producer = Some(concat!("harmonyrun ", env!("CARGO_PKG_VERSION")).to_owned());
        self.emit(Body::RunStarted(Box::new(RunStarted { run_uid, producer, is_redacted: true, ..started })));
    }

    /// Records a run that is not carried out, such as a case that no phone fits.
    pub fn record_without_phone(&self, started: RunStarted, finished: RunFinished) -> Run {
        self.begin(started);
        self.finish(finished)
    }
}

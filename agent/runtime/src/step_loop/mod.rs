//! The step loop: observe the screen, ask the model and run its calls, until there is a verdict.
//!
//! [`run_goal`] is the entry point. `turns` asks the model, with the prompt from `messages`, and `calls` runs the
//! reply. `stuck`, `missed_taps` and `outage` find out why a task makes no progress.

mod calls;
mod changes;
mod freshness;
mod history;
mod judging;
mod messages;
mod missed_taps;
mod outage;
mod stuck;
mod turns;

use std::collections::HashMap;
use std::time::Duration;

use events::{AgentNoticeKind, FailureKind, PhaseName};
use missed_taps::MissedTaps;
use outage::find_outage;
use serde::Serialize;
use stuck::{LoopStatus, StepFingerprint, StuckDetector};

use crate::AnswerSchema;
use crate::case::PhaseMonitor;
use crate::replay::ReplayHandover;
use crate::screen_observer::RecordedScreen;
use crate::session::Session;
use crate::verdict::{UntilVerdict, Verdict};

/// After this many wasted steps in a row, the model or the phone is taken to be broken.
const MAX_WASTED_STEPS: usize = 5;

/// A goal, or one phase of a case. The model starts each task without the history of the previous one.
pub(crate) struct Task<'a> {
    pub goal: &'a str,
    /// The shape of the structured answer that the user wants, if any.
    pub answer: Option<&'a AnswerSchema>,
    /// The checks on a case's phase. A goal has none.
    pub case: Option<PhaseMonitor<'a>>,
    /// A time limit that replaces the one in the settings.
    pub timeout: Option<Duration>,
}

impl<'a> Task<'a> {
    pub fn new(goal: &'a str) -> Self {
        Self { goal, answer: None, case: None, timeout: None }
    }

    fn phase(&self) -> Option<PhaseName> {
        self.case.as_ref().map(|case| case.phase)
    }
}

/// A warning that the model is given with the next screen. The template `observation.md` has the wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ModelWarning {
    Repeating,
    NoCall,
    Strayed,
    Relaunched,
    LastChance,
}

/// A step in which not even one call could be carried out.
struct WastedStep {
    culprit: WasteCause,
    reason: String,
}

/// Who or what caused a wasted step.
enum WasteCause {
    Model,
    Device,
}

/// The state of one task while it runs.
struct StepLoop<'a> {
    session: &'a Session<'a>,
    task: Task<'a>,
    /// The index of this task's first step among the steps of the run.
    first_step: usize,
    steps_taken: u32,
    /// How many earlier steps a prompt may hold. This shrinks if the model finds the prompt too long.
    history_steps: usize,
    /// The message with the goal, which stays the same so that a provider can cache it.
    goal_message: String,
    /// Where a replay stopped, if the model is healing one.
    handover: Option<ReplayHandover>,
    previous_screen: Option<RecordedScreen>,
    /// The latest read of the screen. The first call that has a target takes it.
    last_read: Option<freshness::LastRead>,

    /// The pages that the agent has been on, in order.
    trail: Vec<changes::VisitedPage>,
    /// The app cards that have been looked up, by bundle.
    cards: HashMap<String, Option<String>>,
    warnings: Vec<ModelWarning>,
    stuck: StuckDetector,
    taps: MissedTaps,
    /// The latest steps in a row that were wasted.
    wasted: Vec<WastedStep>,
}

/// Works on `task` until there is a verdict, the time is up, or the run is cancelled.
pub(crate) async fn run_goal(session: &Session<'_>, task: Task<'_>) -> Verdict {
    let limit = task.timeout.unwrap_or(session.setup.settings.timeout);
    let mut step_loop = StepLoop::new(session, task);
    // The future is boxed, and its type erased, because its nesting would pass the compiler's limit in each caller.
    let steps: futures::future::BoxFuture<_> = Box::pin(step_loop.run_steps());
    let outcome = session.cancel.run_until_cancelled(tokio::time::timeout(limit, steps)).await;
    session.recorder.release();
    let verdict = match outcome {
        None => Verdict::interrupted(),
        Some(Err(_)) => step_loop.timed_out(limit),
        Some(Ok(Err(verdict))) => verdict,
    };
    step_loop.finish(verdict)
}

impl<'a> StepLoop<'a> {
    fn new(session: &'a Session<'a>, task: Task<'a>) -> Self {
        Self {
            session,
            first_step: session.recorder.step_count(),
            steps_taken: 0,
            history_steps: session.setup.settings.history_steps,
            goal_message: String::new(),
            handover: None,
            previous_screen: None,
            last_read: None,
            trail: Vec::new(),
            cards: HashMap::new(),
            warnings: Vec::new(),
            stuck: StuckDetector::new(task.goal),
            taps: MissedTaps::default(),
            wasted: Vec::new(),
            task,
        }
    }

    /// Corrects `verdict` by what the checkpoints, the assertions and the missed taps show, and ends the last step.
    fn finish(mut self, verdict: Verdict) -> Verdict {
        let recorder = self.session.recorder;
        let verdict = match &mut self.task.case {
            Some(case) if case.checkpoints.failed().is_empty() => {
                self.taps.explain(case.conclude(recorder, verdict))
            }
            // Taps that missed later on do not take back a checkpoint that had failed before.
            Some(case) => case.conclude(recorder, verdict),
            None => self.taps.explain(verdict),
        };
        if verdict.is_passed()
            && let Some(handover) = &self.handover
        {
            let changes = recorder.with_run(|run| handover.describe_healing(&run.steps[self.first_step..]));
            recorder.notice(AgentNoticeKind::Healed, changes);
        }
        recorder.finish_step();
        verdict
    }

    /// Takes steps until something gives a verdict. With a replay, the model takes over only where the replay
    /// stops.
    async fn run_steps(&mut self) -> UntilVerdict<std::convert::Infallible> {
        if let Some(replay) = self.session.replay {
            self.handover = Some(replay.run(self.session, self.task.case.as_mut()).await?);
            self.first_step = self.session.recorder.step_count();
        }
        self.goal_message = self.build_goal_message().await?;
        let max_steps = self.session.setup.settings.max_steps;
        let fallback = loop {
            if self.steps_taken >= max_steps {
                break Verdict::failure(
                    FailureKind::StepLimit,
                    format!("The limit of {max_steps} steps was reached."),
                );
            }
            let mut screen = self.begin_step().await?;
            let wasted = if self.session.setup.settings.reasoning {
                self.managed_turn(&mut screen).await?
            } else {
                self.direct_turn(&mut screen).await?
            };
            let status = self.end_step(screen, wasted)?;
            if let LoopStatus::Stuck(reason) = status {
                break Verdict::failure(FailureKind::Stuck, reason);
            }
        };
        Err(self.final_turn(fallback).await?)
    }

    async fn begin_step(&mut self) -> UntilVerdict<RecordedScreen> {
        self.steps_taken += 1;
        self.session.recorder.begin_step();
        let mut screen = self.session.observer.observe_early().await?;
        if let Some(case) = &mut self.task.case
            && let Some(warning) = case.inspect(self.session, &screen).await?
        {
            self.warnings.push(warning);
            if warning == ModelWarning::Relaunched {
                screen = self.session.observer.observe().await?;
                case.check_notices(&screen.notices)?;
            }
        }
        Ok(screen)
    }

    fn end_step(&mut self, screen: RecordedScreen, wasted: Option<WastedStep>) -> UntilVerdict<LoopStatus> {
        let recorder = self.session.recorder;
        recorder.release();
        let status = match recorder.with_run(|run| StepFingerprint::new(&screen, run.steps.last()?)) {
            Some(fingerprint) => self.stuck.add_step(fingerprint),
            None => LoopStatus::Progressing,
        };
        match &status {
            LoopStatus::Progressing => {}
            LoopStatus::Repeating(description) => {
                self.warnings.push(ModelWarning::Repeating);
                recorder.notice(AgentNoticeKind::Stuck, format!("{description} The model is warned."));
            }
            LoopStatus::Stuck(description) => recorder.notice(AgentNoticeKind::Stuck, description),
        }
        recorder.finish_step();
        self.previous_screen = Some(screen);
        match wasted {
            Some(wasted) => self.wasted.push(wasted),
            None => self.wasted.clear(),
        }
        if self.wasted.len() >= MAX_WASTED_STEPS
            && let Some(verdict) = self.wasted_steps_verdict()
        {
            return Err(verdict);
        }
        recorder.check_writable()?;
        Ok(status)
    }

    /// Returns the verdict that blames the model or the phone, or `None` if the last step was not wasted.
    fn wasted_steps_verdict(&self) -> Option<Verdict> {
        let WastedStep { culprit, reason } = self.wasted.last()?;
        let (kind, problem) = match culprit {
            WasteCause::Model => (FailureKind::Model, "The model gave no usable call"),
            WasteCause::Device => (FailureKind::Device, "The phone refused every action"),
        };
        Some(Verdict::failure(kind, format!("{problem} in the last {} step(s): {reason}", self.wasted.len())))
    }

    /// Lets the model see the result of its last allowed action, which may have finished the task.
    ///
    /// If the model reports a failure, `fallback` stays the verdict, because running out of steps says little about
    /// the app.
    async fn final_turn(&mut self, mut fallback: Verdict) -> UntilVerdict<Verdict> {
        let nothing_ever_worked = self.wasted.len() == self.steps_taken as usize;
        self.warnings = vec![ModelWarning::LastChance];
        let mut screen = self.begin_step().await?;
        match self.judging_turn(&mut screen).await {
            Err(verdict) if verdict.kind != Some(FailureKind::Expectation) => return Ok(verdict),
            Err(verdict) => fallback.reason += &format!(" {}", verdict.reason),
            Ok(_) => {}
        }
        Ok(self.wasted_steps_verdict().filter(|_| nothing_ever_worked).unwrap_or(fallback))
    }

    fn timed_out(&self, limit: Duration) -> Verdict {
        let reason = format!("The time limit of {} s was reached.", limit.as_secs_f64());
        match self.session.recorder.with_run(|run| find_outage(run, limit)) {
            Some((kind, cause)) => Verdict::failure(kind, format!("{reason} {cause}")),
            None => Verdict::failure(FailureKind::Timeout, reason),
        }
    }
}

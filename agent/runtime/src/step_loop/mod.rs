//! The step loop: look, ask, act, until there is a verdict.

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
use outage::outage_of;
use serde::Serialize;
use stuck::{Progress, StuckDetector};

use crate::AnswerSchema;
use crate::case::PhaseMonitor;
use crate::replay::Handover;
use crate::screen_observer::RecordedScreen;
use crate::session::Session;
use crate::verdict::{UntilVerdict, Verdict};

/// After so many steps in a row that came to nothing, the model or the phone is taken to be broken.
const MAX_WASTED_STEPS: u32 = 5;

/// A goal, or a phase of a case. Each starts with no memory of the one before.
pub(crate) struct Task<'a> {
    pub goal: &'a str,
    pub answer: Option<&'a AnswerSchema>,
    pub case: Option<PhaseMonitor<'a>>,
    /// In place of the settings'.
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

/// `observation.md` has the wording for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Warning {
    Repeating,
    NoCall,
    Strayed,
    Relaunched,
    LastChance,
}

/// Why a step came to nothing.
struct WastedStep {
    /// `Model` or `Device`.
    blames: FailureKind,
    why: String,
}

struct StepLoop<'a> {
    session: &'a Session<'a>,
    task: Task<'a>,
    /// The position of its first step among the run's.
    first_step: usize,
    steps_taken: u32,
    /// It shrinks if the model finds the prompt too long.
    history_steps: usize,
    /// The message with the goal, which stays the same so that it can be cached.
    opening: String,
    handover: Option<Handover>,
    before: Option<RecordedScreen>,
    /// The latest read of the screen, until a call is aimed at it.
    last_read: Option<freshness::LastRead>,

    /// The app and the page of each screen that differed in them from the one before.
    trail: Vec<(Option<String>, String)>,
    cards: HashMap<String, Option<String>>,
    warnings: Vec<Warning>,
    stuck: StuckDetector,
    taps: MissedTaps,
    wasted: Vec<WastedStep>,
}

pub(crate) async fn run_goal(session: &Session<'_>, task: Task<'_>) -> Verdict {
    let limit = task.timeout.unwrap_or(session.setup.settings.timeout);
    let mut step_loop = StepLoop {
        session,
        first_step: session.recorder.with_run(|run| run.steps.len()),
        steps_taken: 0,
        history_steps: session.setup.settings.history_steps,
        opening: String::new(),
        handover: None,
        before: None,
        last_read: None,

        trail: Vec::new(),
        cards: HashMap::new(),
        warnings: Vec::new(),
        stuck: StuckDetector::new(task.goal),
        taps: MissedTaps::default(),
        wasted: Vec::new(),
        task,
    };
    // The future is boxed, and its type erased, because its nesting would pass the compiler's limit in each caller.
    let until_verdict: futures::future::BoxFuture<_> = Box::pin(step_loop.until_verdict());
    let outcome = session.cancel.run_until_cancelled(tokio::time::timeout(limit, until_verdict)).await;
    session.recorder.release();
    let verdict = match outcome {
        None => Verdict::interrupted(),
        Some(Err(_)) => step_loop.timed_out(limit),
        Some(Ok(Err(verdict))) => verdict,
    };
    let verdict = match &mut step_loop.task.case {
        Some(case) if case.checkpoints.failed().is_empty() => {
            step_loop.taps.explain(case.conclude(session, verdict))
        }
        // Taps that missed later on do not take back a checkpoint that had failed before.
        Some(case) => case.conclude(session, verdict),
        None => step_loop.taps.explain(verdict),
    };

    if let Some(handover) = step_loop.handover.filter(|_| verdict.is_passed()) {
        let changes =
            session.recorder.with_run(|run| handover.describe_healing(&run.steps[step_loop.first_step..]));
        session.recorder.notice(AgentNoticeKind::Healed, changes);
    }
    session.recorder.finish_step();
    verdict
}

impl StepLoop<'_> {
    async fn until_verdict(&mut self) -> UntilVerdict<std::convert::Infallible> {
        if let Some(replay) = self.session.replay {
            self.handover = Some(replay.repeat(self.session, self.task.case.as_mut()).await?);
            self.first_step = self.session.recorder.with_run(|run| run.steps.len());
        }
        self.opening = self.opening_message().await?;
        let max_steps = self.session.setup.settings.max_steps;
        let no_verdict = loop {
            if self.steps_taken >= max_steps {
                break Verdict::failure(
                    FailureKind::StepLimit,
                    format!("The limit of {max_steps} steps was reached."),
                );
            }
            let mut seen = self.begin_step().await?;
            let waste = if self.session.setup.settings.reasoning {
                self.managed_turn(&mut seen).await?
            } else {
                self.direct_turn(&mut seen).await?
            };
            let progress = self.end_step(seen, waste)?;
            if let Progress::Stuck(why) = progress {
                break Verdict::failure(FailureKind::Stuck, why);
            }
        };
        Err(self.final_chance(no_verdict).await?)
    }

    async fn begin_step(&mut self) -> UntilVerdict<RecordedScreen> {
        self.steps_taken += 1;
        self.session.recorder.begin_step();
        let mut seen = self.session.observer.observe_early().await?;
        if let Some(case) = &mut self.task.case
            && let Some(warning) = case.inspect(self.session, &seen).await?
        {
            self.warnings.push(warning);
            if warning == Warning::Relaunched {
                seen = self.session.observer.observe().await?;
                case.check_notices(&seen.notices)?;
            }
        }
        Ok(seen)
    }

    fn end_step(&mut self, seen: RecordedScreen, waste: Option<WastedStep>) -> UntilVerdict<Progress> {
        let recorder = self.session.recorder;
        recorder.release();
        let progress = recorder
            .with_run(|run| run.steps.last().map_or(Progress::Moving, |step| self.stuck.after(&seen, step)));
        match &progress {
            Progress::Moving => {}
            Progress::Repeating(what) => {
                self.warnings.push(Warning::Repeating);
                recorder.notice(AgentNoticeKind::Stuck, format!("{what} The model is warned."));
            }
            Progress::Stuck(why) => recorder.notice(AgentNoticeKind::Stuck, why),
        }
        recorder.finish_step();
        self.before = Some(seen);
        match waste {
            Some(waste) => self.wasted.push(waste),
            None => self.wasted.clear(),
        }
        if let Some(broken) =
            self.wasted_steps_verdict().filter(|_| self.wasted.len() >= MAX_WASTED_STEPS as usize)
        {
            return Err(broken);
        }
        recorder.write_error().map_or(Ok(progress), |fault| {
            Err(Verdict::failure(FailureKind::Setup, format!("The run cannot be recorded: {fault}")))
        })
    }

    fn wasted_steps_verdict(&self) -> Option<Verdict> {
        let WastedStep { blames, why } = self.wasted.last()?;
        let who = if *blames == FailureKind::Model {
            "The model gave no usable call"
        } else {
            "The phone refused every action"
        };
        Some(Verdict::failure(*blames, format!("{who} in the last {} step(s): {why}", self.wasted.len())))
    }

    /// The last allowed action may have finished the task, so the model gets to see its result.
    /// Only a success counts as its verdict: having run out of steps says little about the app.
    async fn final_chance(&mut self, mut no_verdict: Verdict) -> UntilVerdict<Verdict> {
        let nothing_ever_worked = self.wasted.len() == self.steps_taken as usize;
        self.warnings = vec![Warning::LastChance];
        let mut seen = self.begin_step().await?;
        match self.judging_turn(&mut seen).await {
            Err(verdict) if verdict.kind != Some(FailureKind::Expectation) => return Ok(verdict),
            Err(verdict) => no_verdict.reason += &format!(" {}", verdict.reason),
            Ok(_) => {}
        }
        Ok(self.wasted_steps_verdict().filter(|_| nothing_ever_worked).unwrap_or(no_verdict))
    }

    fn timed_out(&self, limit: Duration) -> Verdict {
        let reason = format!("The time limit of {} s was reached.", limit.as_secs_f64());
        match self.session.recorder.with_run(|run| outage_of(run, limit)) {
            Some((kind, cause)) => Verdict::failure(kind, format!("{reason} {cause}")),
            None => Verdict::failure(FailureKind::Timeout, reason),
        }
    }
}

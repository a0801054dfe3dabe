//! A folded run, and the facts that are derived from it. The `apply` module builds it from events.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{
    AgentNoticeKind, Basis, FailureKind, Origin, PhaseFinished, PhaseName, RunFinished, RunStarted,
    ScreenSeen, SpanRecorded, Status, Step, Timed, Timestamp, Totals,
};

/// The bundle name of the home screen. Most runs pass through it, but it is never the app under test.
pub const LAUNCHER: &str = "com.ohos.sceneboard";

/// One phase of a test case, or one stage of a phase.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// Which phase it is.
    pub name: PhaseName,
    /// When it began.
    pub started_at: Timestamp,
    /// How it ended, or `None` if it has not ended.
    pub finished: Option<Timed<PhaseFinished>>,
}

/// Everything that is known about a run from its events. It is valid after any event, so a live run has one
/// too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// The `run_started` event. It has default values if that line is lost.
    pub started: RunStarted,
    /// The `run_finished` event, or `None` if the run has not ended or was resumed since.
    pub finished: Option<RunFinished>,
    /// The phases in the order in which they began. A plain goal has none.
    pub phases: Vec<Phase>,
    /// The steps, sorted by number.
    pub steps: Vec<Step>,
    /// What happened before, between and after the steps.
    pub outside_steps: Step,
    /// The screen after the last action.
    pub final_screen: Option<Timed<ScreenSeen>>,
    /// The spans, if the run was made from a trace.
    pub spans: Vec<Timed<SpanRecorded>>,
    /// How many steps the run had each time that it was resumed.
    pub resumed_after: Vec<usize>,
    /// The log's writer is still alive. Events cannot show this, so whoever opens the log sets it from the
    /// lock.
    pub is_live: bool,
    /// The earliest and latest time of any event.
    pub(super) time_range: Option<(Timestamp, Timestamp)>,
    /// The text of each prompt block, by its hash.
    pub(super) block_texts: HashMap<String, Arc<str>>,
}

impl Run {
    /// Returns the recorded status. A run without one is `Running` while it is live, and otherwise
    /// `Interrupted`.
    pub fn status(&self) -> Status {
        match &self.finished {
            Some(finished) => finished.status,
            None if self.is_live => Status::Running,
            None => Status::Interrupted,
        }
    }

    /// Returns why the run ended as `failed` or `error`.
    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.finished.as_ref()?.failure_kind
    }

    /// Returns the explanation that the run ended with.
    pub fn reason(&self) -> Option<&str> {
        self.finished.as_ref()?.reason.as_deref()
    }

    /// Returns the time of the earliest event, or `None` if the run has no events or no times.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.time_range.map(|(first, _)| first)
    }

    /// Returns `time`, which comes from one of the run's events, or `None` if the run has no real times.
    pub fn known_time(&self, time: Timestamp) -> Option<Timestamp> {
        self.time_range.map(|_| time)
    }

    /// Returns the time of the latest event, or `None` if the run has no events or no times.
    pub fn last_event_at(&self) -> Option<Timestamp> {
        self.time_range.map(|(_, last)| last)
    }

    /// Returns the recorded duration. A run without one gets the time from its first event to its last.
    pub fn duration_ms(&self) -> Option<f64> {
        let measured = self.finished.as_ref().and_then(|finished| finished.duration_ms);
        measured.or(self.time_range.map(|(first, last)| millis_between(first, last)))
    }

    /// Returns the step with this number, counted from 1.
    pub fn step(&self, number: u32) -> Option<&Step> {
        let position = self.steps.binary_search_by_key(&number, |step| step.number).ok()?;
        Some(&self.steps[position])
    }

    /// Returns every step, followed by [`Run::outside_steps`].
    pub fn steps_with_outside(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain([&self.outside_steps])
    }

    /// Adds up the run's model calls, tokens and cost.
    pub fn totals(&self) -> Totals {
        let mut calls = self.steps_with_outside().flat_map(|step| &step.llm_calls).peekable();
        // Another agent may have made calls that it did not record.
        if self.started.origin == Origin::Import && calls.peek().is_none() {
            return Totals::default();
        }
        Totals::of(calls)
    }

    /// Returns where a replay has stopped so far and what the agent did from there, or `None` if nothing was
    /// healed.
    pub fn changes_healed(&self) -> Option<String> {
        self.started.replay_of.as_ref()?;
        let notices =
            self.steps_with_outside().flat_map(|step| &step.agent_notices).map(|notice| &notice.value);
        let changes: Vec<_> = notices
            .filter(|notice| notice.kind == AgentNoticeKind::Healed)
            .map(|notice| notice.text.as_str())
            .collect();
        (!changes.is_empty()).then(|| changes.join(" "))
    }

    /// Returns the app's changes that a replay healed, as [`Run::changes_healed`] does, but only if the run passed.
    pub fn healed(&self) -> Option<String> {
        self.changes_healed().filter(|_| self.status() == Status::Passed)
    }

    /// Returns how many fewer tokens than its recording a passing replay used, or `None` for any other run.
    pub fn saved_tokens(&self) -> Option<i64> {
        let original = self.started.replay_of.as_ref().filter(|_| self.status() == Status::Passed)?;
        original.tokens?.checked_signed_diff(self.totals().tokens()?)
    }

    /// Returns the weakest basis among the judgements of a run that passed.
    pub fn pass_basis(&self) -> Option<Basis> {
        if self.status() != Status::Passed {
            return None;
        }
        // A checkpoint that was judged again counts by its last judgement.
        let judgements =
            self.steps_with_outside().flat_map(|step| &step.checkpoints).map(|judged| &judged.value);
        let latest: HashMap<_, _> = judgements.map(|judged| (&judged.checkpoint, judged.basis())).collect();
        let without_checkpoints = if self.started.replay_of.is_some() && self.changes_healed().is_none() {
            Some(Basis::Rule)
        } else {
            (self.totals().llm_calls > 0).then_some(Basis::Model)
        };
        latest.into_values().max().or(without_checkpoints)
    }

    /// Counts the tool calls, including those outside the steps.
    pub fn tool_calls(&self) -> usize {
        self.steps_with_outside().map(|step| step.tools.len()).sum()
    }

    /// Counts the operations that acted on the phone.
    pub fn device_actions(&self) -> usize {
        self.steps_with_outside().flat_map(|step| &step.device_ops).filter(|op| op.value.acts).count()
    }

    /// Returns [`Run::device_actions`], or `None` if the run's source does not record them.
    pub fn known_device_actions(&self) -> Option<usize> {
        (!self.started.lacks_device_ops).then(|| self.device_actions())
    }

    /// Returns the model of the first call, or the configured model if no call names one.
    pub fn model(&self) -> Option<&str> {
        let called =
            self.steps_with_outside().flat_map(|step| &step.llm_calls).find_map(|call| call.model.as_deref());
        called.or(self.started.model.as_deref())
    }

    /// Returns the app under test. If the run names none, returns the last app on screen apart from the launcher.
    pub fn app(&self) -> Option<&str> {
        let mut seen_apps = self.screens_seen().filter_map(|seen| seen.app.as_deref());
        self.started.app.as_deref().or_else(|| seen_apps.rfind(|app| *app != LAUNCHER))
    }

    /// Returns the version of [`Run::app`], from the run's first event or else from a screen of that app.
    pub fn app_version(&self) -> Option<&str> {
        let app = self.app()?;
        let mut app_screens = self.screens_seen().filter(|seen| seen.app.as_deref() == Some(app));
        self.started
            .app_version
            .as_deref()
            .or_else(|| app_screens.find_map(|seen| seen.app_version.as_deref()))
    }

    fn screens_seen(&self) -> impl DoubleEndedIterator<Item = &ScreenSeen> {
        let step_screens = self.steps.iter().filter_map(|step| step.screen.as_ref());
        step_screens.chain(&self.final_screen).map(|seen| &seen.value)
    }

    /// Returns the first phase that failed, if the run ended as `failed` or `error`.
    pub fn failed_phase(&self) -> Option<PhaseName> {
        if !matches!(self.status(), Status::Failed | Status::Error) {
            return None;
        }
        let has_failed = |phase: &&Phase| phase.finished.as_ref().is_some_and(|finished| !finished.value.ok);
        self.phases.iter().find(has_failed).map(|phase| phase.name)
    }

    /// Returns the step that the verdict is based on. Usually that is the last step before postconditions and
    /// teardown.
    pub fn deciding_step(&self) -> Option<&Step> {
        // A plan's steps overlap, so the one that went wrong need not be the last.
        let is_failed_skill_step = |step: &&Step| {
            step.name.is_some()
                && (step.ok() == Some(false)
                    || step.agent_notices.iter().any(|notice| notice.value.kind == AgentNoticeKind::Error))
        };
        if matches!(self.status(), Status::Failed | Status::Error)
            && self.failed_phase().is_none_or(|phase| phase == PhaseName::Postconditions)
        {
            let since_resuming = &self.steps[self.resumed_after.last().copied().unwrap_or(0)..];
            if let Some(step) = since_resuming.iter().find(is_failed_skill_step) {
                return Some(step);
            }
        }
        let cleans_up =
            |step: &&Step| matches!(step.phase, Some(PhaseName::Postconditions | PhaseName::Teardown));
        self.steps.iter().rfind(|step| !cleans_up(step)).or(self.steps.last())
    }
}

/// Returns the milliseconds from `start` to `end`.
pub fn millis_between(start: Timestamp, end: Timestamp) -> f64 {
    (end - start).num_microseconds().map_or(f64::MAX, |micros| micros as f64 / 1000.0)
}

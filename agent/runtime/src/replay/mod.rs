//! Replaying a recorded run without a model. A replay passes only on the evidence of the screen.
//!
//! The `replay` crate turns a run into a script. This module follows that script on a phone.

mod acting;
mod checking;
mod plan;
mod waiting;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use device::Perception;
use events::{Action, AgentNoticeKind, FailureKind, Key, LAUNCHER, PhaseName, Run, Step, ToolCategory};
pub use plan::CHECKPOINT_LINE_PREFIX;
pub use plan::RecordedCaseError;
use replay::{Instruction, InstructionKind, PageRef, RecentToasts, RecordedAction, RecordedTarget, Script};
use waiting::page_mismatch;

use crate::ManualAction;
use crate::case::PhaseMonitor;
use crate::session::Session;
use crate::verdict::{UntilVerdict, Verdict};

const MAX_CHANGES_LISTED: usize = 4;

/// A recording to follow, and the settings for following it.
pub struct Replay {
    /// The actions and checks to repeat.
    pub script: Script,
    /// The folder of the recorded run, which has its screenshots.
    pub folder: PathBuf,
    /// If this is set, the agent takes over where the phone diverges from the recording.
    pub heals: bool,
    /// How long to wait for each expected screen.
    pub patience: Duration,
}

/// Why a replay stopped before its end.
enum ReplayStop {
    /// The task has a verdict that no model may overrule.
    Verdict(Verdict),
    /// The replay met something that a model might get past. The kind is `Diverged` or `Unconfirmed`.
    Divergence(FailureKind, String),
}

impl<T: Into<Verdict>> From<T> for ReplayStop {
    fn from(verdict: T) -> Self {
        Self::Verdict(verdict.into())
    }
}

/// What the agent needs to go on from where a replay stopped.
#[derive(serde::Serialize)]
pub(crate) struct ReplayHandover {
    /// Why the replay stopped. Prompt templates know this field as `why`.
    #[serde(rename = "why")]
    pub reason: String,
    /// A line for each action that the replay made.
    pub history: Vec<String>,
}

/// The state of the replay of one goal or phase.
struct Replayer<'a, 'case> {
    session: &'a Session<'a>,
    replay: &'a Replay,
    case: Option<&'a mut PhaseMonitor<'case>>,
    /// The screen of the open step, if one has been recorded.
    screen: Option<Perception>,
    /// The screen on which the last action was made.
    acted_on: Option<Perception>,
    toasts: RecentToasts,
    /// A line for each action so far, in case the agent takes over.
    history: Vec<String>,
    /// A description of the checks of the latest checkpoint.
    evidence: String,
}

impl Replay {
    /// Replays a goal, or the phase that `case` is in. Returns `Ok` only if the agent is to take over.
    pub(crate) async fn run(
        &self,
        session: &Session<'_>,
        case: Option<&mut PhaseMonitor<'_>>,
    ) -> UntilVerdict<ReplayHandover> {
        let phase = case.as_ref().map(|case| case.phase);
        // A phase starts once for each of its stages, and the current stage has started already.
        let times_started = session
            .recorder
            .with_run(|run| run.phases.iter().filter(|started| Some(started.name) == phase).count());
        let part = self.script.sections_of(phase).find(|part| part.stage == times_started.saturating_sub(1));
        let mut replayer = Replayer {
            session,
            replay: self,
            case,
            screen: None,
            acted_on: None,
            toasts: RecentToasts::default(),
            history: Vec::new(),
            evidence: String::new(),
        };
        let (kind, reason) =
            match replayer.follow_instructions(part.map_or(&[], |part| &part.instructions)).await {
                Ok(()) => return Err(Verdict::passed(format!("Replayed. {}", replayer.evidence).trim())),
                Err(ReplayStop::Verdict(verdict)) => return Err(verdict),
                Err(ReplayStop::Divergence(kind, reason)) => (kind, reason),
            };
        session.recorder.notice(AgentNoticeKind::Divergence, &reason);
        if !self.heals {
            // A change on the way to the starting state says nothing about what the case tests.
            let kind = if phase == Some(PhaseName::Preconditions) { FailureKind::Unconfirmed } else { kind };
            return Err(Verdict::failure(kind, reason));
        }
        session.recorder.finish_step();
        if let Some(case) = replayer.case {
            case.checkpoints.toasts = replayer.toasts;
        }
        Ok(ReplayHandover { reason, history: replayer.history })
    }
}

impl Replayer<'_, '_> {
    async fn follow_instructions(&mut self, instructions: &[Instruction]) -> Result<(), ReplayStop> {
        if self.case.is_none() {
            self.open_first_app(instructions).await?;
        }
        let mut apps_entered = HashSet::from([LAUNCHER]);
        for instruction in instructions {
            let mut to_follow = Cow::Borrowed(instruction);
            if self.case.is_none()
                && let Some(expected_page) = &instruction.page
                && apps_entered.insert(&expected_page.app)
            {
                let target = instruction
                    .as_action()
                    .and_then(RecordedAction::target)
                    .filter(|target| target.selector.is_some());
                self.restart_app_unless_at(expected_page, target).await?;
                // In an app that a goal has just entered, any page that has the target will do.
                let may_be_in_the_app =
                    self.screen.as_ref().is_none_or(|screen| screen.app.as_ref() == Some(&expected_page.app));
                if target.is_some() && may_be_in_the_app {
                    to_follow.to_mut().page = None;
                }
            }
            let outcome = match &instruction.kind {
                InstructionKind::Action(recorded_action) => {
                    self.perform_action(recorded_action, &to_follow).await
                }
                InstructionKind::Checkpoint(checkpoint) => {
                    self.confirm(checkpoint, to_follow.page.as_ref()).await
                }
            };
            if let Err(ReplayStop::Divergence(kind, reason)) = outcome {
                let reason = format!(
                    "The replay could not repeat step {} of its recording: {reason}.",
                    instruction.step
                );
                return Err(ReplayStop::Divergence(kind, reason));
            }
            outcome?;
            self.session.recorder.check_writable()?;
        }
        self.conclude(instructions).await
    }

    /// Restarts the app of `place`, unless it shows the recorded page or at least has `target`.
    ///
    /// An app opens on the page where it was left, and for a goal that may be any page.
    async fn restart_app_unless_at(
        &mut self,
        expected_page: &PageRef,
        target: Option<&RecordedTarget>,
    ) -> Result<(), ReplayStop> {
        let is_in_the_app = |screen: &Perception| screen.app.as_ref() == Some(&expected_page.app);
        let will_do = |screen: &Perception| {
            page_mismatch(Some(expected_page), screen).is_none()
                || (is_in_the_app(screen)
                    && target.is_some_and(|target| target.find(&screen.elements.elements).is_some()))
        };
        let screen = self.wait_for(|now, _| will_do(&now.perception)).await?.perception;
        if is_in_the_app(&screen) && !will_do(&screen) {
            self.act(ManualAction::Plain(Action::StopApp { package: expected_page.app.clone() })).await?;
            self.observe().await?;
            self.act(ManualAction::Plain(Action::StartApp {
                package: expected_page.app.clone(),
                ability: None,
            }))
            .await?;
        }
        Ok(())
    }

    /// Goes to the app in which the recording began. A goal, unlike a case, begins wherever the phone happens to
    /// be.
    async fn open_first_app(&mut self, instructions: &[Instruction]) -> Result<(), ReplayStop> {
        let Some(start) = instructions.first().and_then(|first| first.page.as_ref()) else { return Ok(()) };
        if self.observe().await?.perception.app.as_ref() == Some(&start.app) {
            return Ok(());
        }
        let action = if start.app == LAUNCHER {
            Action::PressKey(Key::HOME)
        } else {
            Action::StartApp { package: start.app.clone(), ability: None }
        };
        self.act(ManualAction::Plain(action)).await?;
        Ok(())
    }
}

impl ReplayHandover {
    /// Describes how the agent's `steps` healed the replay, for the person who is to accept the change.
    pub fn describe_healing(&self, steps: &[Step]) -> String {
        let calls = steps.iter().flat_map(|step| &step.tools);
        let actions =
            calls.filter(|tool| tool.call.category().is_none_or(ToolCategory::may_change_the_screen));
        let results: Vec<_> = actions
            .filter_map(|tool| {
                tool.outcome.as_ref().filter(|outcome| outcome.has_succeeded())?.result.as_deref()
            })
            .collect();
        if results.is_empty() {
            return format!("{} The model judged that it holds.", self.reason);
        }
        let listed = results[..results.len().min(MAX_CHANGES_LISTED)].join(" ");
        let more = if results.len() > MAX_CHANGES_LISTED { " …" } else { "" };
        format!("{} The agent went on: {listed}{more}", self.reason)
    }
}

/// Adds the healed changes to the reason of a pass, so that they appear wherever the reason is shown.
pub(crate) fn mark_if_healed(verdict: Verdict, run: &Run) -> Verdict {
    match run.changes_healed().filter(|_| verdict.is_passed()) {
        Some(changes) => Verdict::passed(format!("Healed. {changes} {}", verdict.reason).trim()),
        None => verdict,
    }
}

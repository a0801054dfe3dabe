//! Repeating a recorded run with no model. It passes only on what the screen shows.

mod acting;
mod checking;
mod plan;
mod waiting;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use device::Perception;
use events::{Action, AgentNoticeKind, FailureKind, Key, LAUNCHER, PhaseName, Run, Step};
use replay::{Cue, Move, Place, RecentToasts, Script, Target, What};
use waiting::page_mismatch;

use crate::ManualAction;
use crate::case::PhaseMonitor;
use crate::session::Session;
use crate::verdict::{UntilVerdict, Verdict};

const MAX_CHANGES_LISTED: usize = 4;

pub struct Replay {
    pub script: Script,
    /// The recording's own, for its screenshots.
    pub folder: PathBuf,
    /// Where the phone departs from the recording, the agent takes over.
    pub heals: bool,
    /// How long to wait for each expected screen.
    pub patience: Duration,
}

enum ReplayStop {
    Verdict(Verdict),
    /// What a model might get past. The kind is `Diverged` or `Unconfirmed`.
    Divergence(FailureKind, String),
}

impl<T: Into<Verdict>> From<T> for ReplayStop {
    fn from(verdict: T) -> Self {
        Self::Verdict(verdict.into())
    }
}

/// What the agent needs to go on from where a replay stopped.
#[derive(serde::Serialize)]
pub(crate) struct Handover {
    pub why: String,
    /// A line for each thing that was done.
    pub history: Vec<String>,
}

struct Replayer<'a, 'case> {
    session: &'a Session<'a>,
    replay: &'a Replay,
    case: Option<&'a mut PhaseMonitor<'case>>,
    /// That of the open step.
    screen: Option<Perception>,
    /// The screen on which the last action was made.
    acted_on: Option<Perception>,
    toasts: RecentToasts,
    history: Vec<String>,
    /// The checks that the latest checkpoint passed, in words.
    evidence: String,
}

impl Replay {
    /// Repeats a goal, or the phase that `case` is in. It returns only for the agent to take over.
    pub(crate) async fn repeat(
        &self,
        session: &Session<'_>,
        case: Option<&mut PhaseMonitor<'_>>,
    ) -> UntilVerdict<Handover> {
        let phase = case.as_ref().map(|case| case.phase);
        let begun = session
            .recorder
            .with_run(|run| run.phases.iter().filter(|begun| Some(begun.name) == phase).count());
        let part = self.script.parts_of(phase).find(|part| part.stage == begun.saturating_sub(1));
        let (history, toasts, evidence) = Default::default();
        let mut replayer =
            Replayer { session, replay: self, case, screen: None, acted_on: None, toasts, history, evidence };
        let (kind, why) = match replayer.follow(part.map_or(&[], |part| &part.cues)).await {
            Ok(()) => {
                return Err(Verdict::passed(format!("Replayed. {}", replayer.evidence).trim()));
            }
            Err(ReplayStop::Verdict(verdict)) => return Err(verdict),
            Err(ReplayStop::Divergence(kind, why)) => (kind, why),
        };
        session.recorder.notice(AgentNoticeKind::Divergence, &why);
        if !self.heals {
            // That the way to a state has changed says nothing yet about what the case tests.
            return Err(Verdict::failure(
                if phase == Some(PhaseName::Preconditions) { FailureKind::Unconfirmed } else { kind },
                why,
            ));
        }
        session.recorder.finish_step();
        if let Some(case) = replayer.case {
            case.checkpoints.toasts = replayer.toasts;
        }
        Ok(Handover { why, history: replayer.history })
    }
}

impl Replayer<'_, '_> {
    async fn follow(&mut self, cues: &[Cue]) -> Result<(), ReplayStop> {
        if self.case.is_none() {
            self.go_to_the_start(cues).await?;
        }
        let mut apps_met = HashSet::from([LAUNCHER]);
        for cue in cues {
            let place = cue.place.as_ref().filter(|place| self.case.is_none() && apps_met.insert(&place.app));
            let target = cue.as_move().and_then(Move::target).filter(|target| target.selector.is_some());
            let mut cue = Cow::Borrowed(cue);
            if let Some(place) = place {
                self.start_afresh_unless_at(place, target).await?;
                cue.to_mut().place.take_if(|_| {
                    target.is_some()
                        && self.screen.as_ref().is_none_or(|screen| screen.app.as_ref() == Some(&place.app))
                });
            }
            let followed = match &cue.what {
                What::Do(made) => self.make(made, &cue).await,
                What::Check(claim) => self.confirm(claim, cue.place.as_ref()).await,
            };
            followed.map_err(|stop| match stop {
                ReplayStop::Divergence(kind, why) => {
                    ReplayStop::Divergence(kind, format!("At the recording's step {}, {why}.", cue.step))
                }
                verdict => verdict,
            })?;
            if let Some(fault) = self.session.recorder.write_error() {
                return Err(Verdict::failure(
                    FailureKind::Setup,
                    format!("The run cannot be recorded: {fault}"),
                )
                .into());
            }
        }
        self.conclude(cues).await
    }

    /// An app opens on the page where it was left, which for a goal may be any. One that has the first target will do.
    async fn start_afresh_unless_at(
        &mut self,
        place: &Place,
        target: Option<&Target>,
    ) -> Result<(), ReplayStop> {
        let is_in_the_app = |screen: &Perception| screen.app.as_ref() == Some(&place.app);
        let will_do = |screen: &Perception| {
            page_mismatch(Some(place), screen).is_none()
                || (is_in_the_app(screen)
                    && target.is_some_and(|target| target.find(&screen.elements.elements).is_some()))
        };
        let screen = self.wait_for(|now, _| will_do(&now.perception)).await?.perception;
        if is_in_the_app(&screen) && !will_do(&screen) {
            self.act(ManualAction::Plain(Action::StopApp { package: place.app.clone() })).await?;
            self.observe().await?;
            self.act(ManualAction::Plain(Action::StartApp { package: place.app.clone(), ability: None }))
                .await?;
        }
        Ok(())
    }

    /// A goal, unlike a case, began wherever the phone happened to be.
    async fn go_to_the_start(&mut self, cues: &[Cue]) -> Result<(), ReplayStop> {
        let Some(start) = cues.first().and_then(|first| first.place.as_ref()) else { return Ok(()) };
        if self.observe().await?.perception.app.as_ref() == Some(&start.app) {
            return Ok(());
        }
        let open = Action::StartApp { package: start.app.clone(), ability: None };
        self.act(ManualAction::Plain(if start.app == LAUNCHER { Action::PressKey(Key::HOME) } else { open }))
            .await
            .map(drop)
    }
}

impl Handover {
    /// What changed, for a person to accept. `steps` are the agent's.
    pub fn describe_healing(&self, steps: &[Step]) -> String {
        let calls = steps
            .iter()
            .flat_map(|step| &step.tools)
            .filter(|tool| !matches!(&*tool.call.name, "checkpoint" | "complete" | "remember"));
        let done: Vec<_> = calls
            .filter_map(|tool| tool.outcome.as_ref().filter(|outcome| outcome.ok)?.result.as_deref())
            .collect();
        match done.len() {
            0 => format!("{} The model judged that it holds.", self.why),
            count => {
                let more = if count > MAX_CHANGES_LISTED { " …" } else { "" };
                format!(
                    "{} The agent went on: {}{more}",
                    self.why,
                    done[..count.min(MAX_CHANGES_LISTED)].join(" ")
                )
            }
        }
    }
}

/// A healed pass says so wherever its reason is shown.
pub(crate) fn mark_if_healed(verdict: Verdict, run: &Run) -> Verdict {
    match run.changes_healed().filter(|_| verdict.is_passed()) {
        Some(changes) => Verdict::passed(format!("Healed. {changes} {}", verdict.reason).trim()),
        None => verdict,
    }
}

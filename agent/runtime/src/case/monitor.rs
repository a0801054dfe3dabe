//! Watching one phase of a case: for a crash, for straying, and for a pass without its proof.

use events::{
    AgentNoticeKind, Body, CheckpointJudged, DeviceNotice, DeviceNoticeKind, FailureKind, PhaseName, Status,
};

use super::checkpoints::Checkpoints;
use super::{Assertion, CasePlan};
use crate::screen_observer::RecordedScreen;
use crate::session::Session;
use crate::step_loop::Warning;
use crate::tools::ToolError;
use crate::verdict::{UntilVerdict, Verdict};

const STEPS_AWAY_BEFORE_WARNING: u32 = 2;
const STEPS_AWAY_BEFORE_RELAUNCH: u32 = 3;

/// Words by which a case says that it leads out of its app.
const LEAVING_WORDS: [&str; 17] = [
    "跳转",
    "拉起",
    "唤起",
    "分享",
    "桌面",
    "后台",
    "应用",
    "another app",
    "other app",
    " app opens",
    "opens the",
    "opens in",
    "redirect",
    "hand",
    "share",
    "home screen",
    "background",
];

pub(crate) struct PhaseMonitor<'a> {
    pub plan: &'a CasePlan,
    pub phase: PhaseName,
    pub checkpoints: Checkpoints<'a>,
    notices: Vec<DeviceNotice>,
    /// The assertions as last judged, if one of them was false.
    refuted: Option<Vec<CheckpointJudged>>,
    steps_away: u32,
    relaunches: u32,
    left_on_purpose: bool,
}

impl<'a> PhaseMonitor<'a> {
    pub fn new(plan: &'a CasePlan, phase: PhaseName) -> Self {
        Self {
            plan,
            phase,
            checkpoints: Checkpoints::new(
                if phase == PhaseName::Test { &plan.checkpoints } else { &[] },
                plan.continues_on_failure,
            ),
            notices: Vec::new(),
            refuted: None,
            steps_away: 0,
            relaunches: 0,
            left_on_purpose: false,
        }
    }

    pub fn note_action(&mut self, tool: &str) {
        self.checkpoints.has_acted = true;
        self.left_on_purpose |= tool == "open_app";
    }

    /// A crash or freeze of the app under test ends the phase.
    pub fn check_notices(&mut self, notices: &[DeviceNotice]) -> UntilVerdict {
        self.notices.extend_from_slice(notices);
        self.checkpoints.toasts.add(notices);
        let is_fatal = |notice: &&DeviceNotice| {
            notice.kind.is_app_fault() && notice.app.as_ref() == Some(&self.plan.app)
        };
        let Some(fault) = notices.iter().find(is_fatal) else { return Ok(()) };
        let happened = if fault.kind == DeviceNoticeKind::Crash { "crashed" } else { "froze" };
        let detail = fault.text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Err(Verdict::failure(FailureKind::AppCrash, format!("{} {happened}{detail}", self.plan.app)))
    }

    pub async fn inspect(
        &mut self,
        session: &Session<'_>,
        seen: &RecordedScreen,
    ) -> UntilVerdict<Option<Warning>> {
        self.check_notices(&seen.notices)?;
        let recovery = &session.setup.settings.recovery;
        let Some(other) = seen.perception.app.as_deref().filter(|app| *app != self.plan.app) else {
            (self.steps_away, self.left_on_purpose) = (0, false);
            return Ok(None);
        };
        if self.left_on_purpose
            || recovery.handoffs.iter().any(|part| other.contains(part))
            || self.plan.may_lead_to(other)
        {
            self.steps_away = 0;
            return Ok(None);
        }
        self.steps_away += 1;
        if self.steps_away < STEPS_AWAY_BEFORE_RELAUNCH || self.relaunches >= recovery.max_relaunches {
            return Ok((self.steps_away >= STEPS_AWAY_BEFORE_WARNING).then_some(Warning::Strayed));
        }
        (self.steps_away, self.relaunches) = (0, self.relaunches + 1);
        session.recorder.notice(
            AgentNoticeKind::Relaunch,
            format!(
                "{other} was in front for {STEPS_AWAY_BEFORE_RELAUNCH} steps, so {} is opened again.",
                self.plan.app
            ),
        );
        Ok(session
            .recorder
            .warn_on_failure("opening the app again", session.device.act(&self.plan.start()).await)
            .map(|_| Warning::Relaunched))
    }

    /// Lets the model's `complete` through, or refuses it, or overrules it.
    pub async fn check_completion(&mut self, session: &Session<'_>, success: bool) -> Result<(), ToolError> {
        if success && let Some(verdict) = self.checkpoints.settle_doubt(session) {
            return Err(ToolError::Fatal(verdict));
        }
        let missing: Vec<_> = self.checkpoints.open().map(|number| number.to_string()).collect();
        if success && !missing.is_empty() {
            return Err(ToolError::Refused(format!(
                "not accepted: first judge checkpoint {} on this screen",
                missing.join(", ")
            )));
        }
        let assertions =
            if success && self.phase == PhaseName::Test { &self.plan.assertions[..] } else { &[] };
        let screen =
            if assertions.is_empty() { None } else { Some(session.observer.capture_unredacted().await?) };
        // The app may have died while the model was thinking.
        self.check_notices(&session.observer.take_notices().await?)?;
        let Some(screen) = screen else { return Ok(()) };

        let judgements: Vec<_> = assertions
            .iter()
            .map(|assertion| assertion.judge(&screen, &self.notices, &session.recorder.secrets()))
            .collect();
        let Some(reason) = first_refutation(&judgements) else {
            self.refuted = None;
            judgements.into_iter().for_each(|judged| session.recorder.emit(Body::CheckpointJudged(judged)));
            return Ok(());
        };
        // The model may merely have stopped a step early, so it is told once.
        match self.refuted.replace(judgements) {
            None => Err(ToolError::Refused(format!("not accepted. {reason}"))),
            Some(_) => Err(ToolError::Fatal(Verdict::failure(FailureKind::Assertion, reason))),
        }
    }

    /// However a phase fails after an assertion was refuted, that assertion is the cause.
    pub fn conclude(&mut self, session: &Session, verdict: Verdict) -> Verdict {
        let verdict = self.checkpoints.conclude(session, verdict);
        let is_explained_by_it =
            verdict.status == Status::Failed && verdict.kind != Some(FailureKind::AppCrash);
        let Some(judgements) = self.refuted.take().filter(|_| is_explained_by_it) else { return verdict };
        let of_checkpoints = (!self.checkpoints.failed().is_empty()).then_some(verdict.reason);
        let reason =
            of_checkpoints.into_iter().chain(first_refutation(&judgements)).collect::<Vec<_>>().join("\n");
        judgements.into_iter().for_each(|judged| session.recorder.emit(Body::CheckpointJudged(judged)));
        Verdict::failure(FailureKind::Assertion, reason)
    }
}

fn first_refutation(judgements: &[CheckpointJudged]) -> Option<String> {
    let refuted = judgements.iter().find(|judged| !judged.passed)?;
    Some(format!(
        "The assertion {} is false: {}",
        refuted.checkpoint,
        refuted.evidence.as_deref().unwrap_or("")
    ))
}

impl CasePlan {
    /// Whether the case itself may lead to `app`. In doubt it does: a relaunch would undo the very
    /// thing under test, while a strayed agent can still find its own way back.
    fn may_lead_to(&self, app: &str) -> bool {
        let is_asserted = self
            .assertions
            .iter()
            .any(|assertion| matches!(assertion, Assertion::ForegroundApp { package } if package == app));
        let texts = [&self.steps]
            .into_iter()
            .chain(self.checkpoints.iter().map(|checkpoint| &checkpoint.text))
            .map(|text| text.to_lowercase());
        is_asserted
            || texts
                .into_iter()
                .any(|text| text.contains(app) || LEAVING_WORDS.iter().any(|word| text.contains(word)))
    }
}

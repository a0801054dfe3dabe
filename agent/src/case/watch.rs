//! Watching one phase of a case: for a crash, for straying, and for a pass without its proof.

use std::collections::BTreeSet;

use device::Perception;
use events::{Body, CheckpointJudged, DeviceNotice, FailureKind, Judge, Mask, PhaseName, Status};
use script::Finding;

use super::{Assertion, CasePlan, Checkpoint};
use crate::eyes::Seen;
use crate::pursuit::Warning;
use crate::session::Session;
use crate::tools::Fault;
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

pub(crate) struct CaseWatch<'a> {
    pub plan: &'a CasePlan,
    pub phase: PhaseName,
    /// The numbers of the checkpoints that held.
    judged: BTreeSet<usize>,
    notices: Vec<DeviceNotice>,
    /// The assertions as last judged, if one of them was false.
    refuted: Option<Vec<CheckpointJudged>>,
    steps_away: u32,
    relaunches: u32,
    left_on_purpose: bool,
    has_acted: bool,
    was_told_to_act: bool,
}

impl<'a> CaseWatch<'a> {
    pub fn new(plan: &'a CasePlan, phase: PhaseName) -> Self {
        Self {
            plan,
            phase,
            judged: BTreeSet::new(),
            notices: Vec::new(),
            refuted: None,
            steps_away: 0,
            relaunches: 0,
            left_on_purpose: false,
            has_acted: false,
            was_told_to_act: false,
        }
    }

    pub fn checkpoints(&self) -> &'a [Checkpoint] {
        if self.phase == PhaseName::Test { &self.plan.checkpoints } else { &[] }
    }

    pub fn judged(&self) -> &BTreeSet<usize> {
        &self.judged
    }

    pub fn note_action(&mut self, tool: &str) {
        self.has_acted = true;
        self.left_on_purpose |= tool == "open_app";
    }

    /// A crash or freeze of the app under test ends the phase.
    pub fn hear(&mut self, notices: &[DeviceNotice]) -> UntilVerdict {
        self.notices.extend_from_slice(notices);
        let is_fatal = |notice: &&DeviceNotice| {
            matches!(notice.kind.as_str(), "crash" | "freeze") && notice.app.as_ref() == Some(&self.plan.app)
        };
        let Some(fault) = notices.iter().find(is_fatal) else { return Ok(()) };
        let happened = if fault.kind == "crash" { "crashed" } else { "froze" };
        let detail = fault.text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Err(Verdict::failure(FailureKind::AppCrash, format!("{} {happened}{detail}", self.plan.app)))
    }

    pub async fn inspect(&mut self, session: &Session<'_>, seen: &Seen) -> UntilVerdict<Option<Warning>> {
        self.hear(&seen.notices)?;
        let recovery = &session.setup.settings.recovery;
        let Some(other) = seen.perception.app.as_deref().filter(|app| *app != self.plan.app) else {
            (self.steps_away, self.left_on_purpose) = (0, false);
            return Ok(None);
        };
        if self.left_on_purpose
            || recovery.handoffs.iter().any(|part| other.contains(part))
            || self.plan.leads_to(other)
        {
            self.steps_away = 0;
            return Ok(None);
        }
        self.steps_away += 1;
        if self.steps_away < STEPS_AWAY_BEFORE_RELAUNCH || self.relaunches >= recovery.most_relaunches {
            return Ok((self.steps_away >= STEPS_AWAY_BEFORE_WARNING).then_some(Warning::Strayed));
        }
        (self.steps_away, self.relaunches) = (0, self.relaunches + 1);
        session.recorder.notice(
            "relaunch",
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

    /// Records the model's judgement. A checkpoint that does not hold is the verdict.
    pub fn judge(
        &mut self,
        session: &Session,
        number: i64,
        passed: bool,
        evidence: &str,
        shown: &Perception,
    ) -> Result<Option<Verdict>, Fault> {
        let count = self.checkpoints().len();
        let number = usize::try_from(number).ok().filter(|number| (1..=count).contains(number));
        let number = number
            .ok_or_else(|| Fault::Invalid(format!("the checkpoints are numbered from 1 to {count}")))?;
        if evidence.trim().is_empty() {
            return Err(Fault::Invalid("`evidence` must say what on the screen shows it".to_owned()));
        }
        // Some cases only look, so the model may insist.
        if passed && !self.has_acted {
            if !std::mem::replace(&mut self.was_told_to_act, true) {
                return Err(Fault::Refused("not accepted: you have done no step yet. Do it first, or judge again if it needs no action".to_owned()));
            }
            session
                .recorder
                .notice("warning", format!("Checkpoint {number} was passed before any action on the phone."));
        }
        Ok(match self.refutation(session, number, shown).filter(|_| passed) {
            Some(why) => self.record(session, number, false, Judge::Rule, &why),
            None => self.record(session, number, passed, Judge::Model, evidence),
        })
    }

    /// An agent that heals a replay cannot pass a checkpoint whose quotes are not on its screen.
    fn refutation(&self, session: &Session, number: usize, shown: &Perception) -> Option<String> {
        let text = session.recorder.mask.text(&self.checkpoints()[number - 1].text);
        let notices: Vec<_> = self.notices.iter().filter_map(|notice| notice.text.clone()).collect();
        let claim = session.replay?.script.claims_of(&text).next()?;
        if let Finding::Refuted(why) = claim.check(&shown.elements.elements, &notices) {
            Some(why)
        } else {
            None
        }
    }

    /// Of the checkpoint that a log has as `text`. Of several alike, the first that is still open.
    pub fn number_of(&self, text: &str, mask: &Mask) -> Option<usize> {
        let alike =
            (1..).zip(self.checkpoints()).filter(|(_, checkpoint)| mask.text(&checkpoint.text) == text);
        alike.map(|(number, _)| number).min_by_key(|number| self.judged.contains(number))
    }

    /// Returns the verdict, if the checkpoint does not hold.
    pub fn record(
        &mut self,
        session: &Session,
        number: usize,
        passed: bool,
        judge: Judge,
        evidence: &str,
    ) -> Option<Verdict> {
        let checkpoint = self.checkpoints()[number - 1].text.clone();
        let reason = format!("Checkpoint {number} does not hold ({checkpoint}): {evidence}");
        session.recorder.emit(Body::CheckpointJudged(CheckpointJudged {
            checkpoint,
            passed,
            judge,
            evidence: Some(evidence.to_owned()),
        }));
        self.judged.insert(number);
        (!passed).then(|| Verdict::failure(FailureKind::Expectation, reason))
    }

    /// Lets the model's `complete` through, or refuses it, or overrules it.
    pub async fn check_claim(&mut self, session: &Session<'_>, success: bool) -> Result<(), Fault> {
        let missing: Vec<_> = (1..=self.checkpoints().len())
            .filter(|number| !self.judged.contains(number))
            .map(|number| number.to_string())
            .collect();
        if success && !missing.is_empty() {
            return Err(Fault::Refused(format!(
                "not accepted: first judge checkpoint {}",
                missing.join(", ")
            )));
        }
        let assertions =
            if success && self.phase == PhaseName::Test { &self.plan.assertions[..] } else { &[] };
        let screen = if assertions.is_empty() { None } else { Some(session.eyes.glance_unmasked().await?) };
        // The app may have died while the model was thinking.
        self.hear(&session.eyes.take_notices().await?)?;
        let Some(screen) = screen else { return Ok(()) };

        let judgements: Vec<_> = assertions
            .iter()
            .map(|assertion| assertion.judge(&screen, &self.notices, session.secrets))
            .collect();
        let Some(reason) = first_refutation(&judgements) else {
            self.refuted = None;
            judgements.into_iter().for_each(|judged| session.recorder.emit(Body::CheckpointJudged(judged)));
            return Ok(());
        };
        // The model may merely have stopped a step early, so it is told once.
        match self.refuted.replace(judgements) {
            None => Err(Fault::Refused(format!("not accepted. {reason}"))),
            Some(_) => Err(Fault::Ends(Verdict::failure(FailureKind::Assertion, reason))),
        }
    }

    /// However a phase fails after an assertion was refuted, that assertion is the cause.
    pub fn conclude(&mut self, session: &Session, verdict: Verdict) -> Verdict {
        let is_explained_by_it =
            verdict.status == Status::Failed && verdict.kind != Some(FailureKind::AppCrash);
        let Some(judgements) = self.refuted.take().filter(|_| is_explained_by_it) else { return verdict };
        let reason = first_refutation(&judgements).unwrap_or(verdict.reason);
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
    fn leads_to(&self, app: &str) -> bool {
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

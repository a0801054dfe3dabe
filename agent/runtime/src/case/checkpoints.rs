//! The checkpoints of a test phase: which have held, and what it takes for a model's pass to count.

use std::collections::BTreeMap;

use device::{Perception, Sight, WindowRole};
use events::{AgentNoticeKind, Basis, Body, CheckpointJudged, FailureKind, Judge, Mask, Status};
use replay::{Evidence, Finding, Observation, RecentToasts, is_settled_by_text, weigh_evidence};

use super::{Checkpoint, picture_check};
use crate::screen_observer::RecordedScreen;
use crate::session::Session;
use crate::tools::ToolError;
use crate::verdict::Verdict;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Judgement {
    Yes,
    No,
    CannotTell,
}

/// A model's call of the `checkpoint` tool.
pub(crate) struct ModelJudgement {
    pub number: i64,
    pub answer: Judgement,
    pub evidence: String,
    pub elements: Vec<u32>,
}

/// A checkpoint that held.
struct PassedCheckpoint {
    basis: Basis,
    /// The page on which a model judged it. A replay's checks have none.
    page: Option<String>,
}

pub(crate) struct Checkpoints<'a> {
    pub all: &'a [Checkpoint],
    pub toasts: RecentToasts,
    pub has_acted: bool,
    /// By number, from 1.
    held: BTreeMap<usize, PassedCheckpoint>,
    /// The checkpoints that the model passed and nothing confirmed, each with the reason. The model has been told.
    doubts: BTreeMap<usize, String>,
    was_told_to_act: bool,
    /// The case goes on after a checkpoint that does not hold.
    continues_on_failure: bool,
    /// By number, why each such checkpoint did not hold. A later judgement does not take a failure back.
    failures: BTreeMap<usize, String>,
}

/// Returns `screen` as checks see it.
pub(crate) fn observe<'a>(screen: &'a Perception, toasts: &'a RecentToasts) -> Observation<'a> {
    let visible = screen.nodes.iter().filter(|node| {
        node.sight == Sight::Visible
            && matches!(node.window, WindowRole::App | WindowRole::LockScreen)
            && !node.is_editable()
    });
    // The elements cut a long text short, and leave some texts out.
    let further_texts = visible.map(|node| node.label().into_owned()).filter(|text| !text.is_empty());
    Observation::new(&screen.elements.elements, toasts, further_texts.collect()).in_app(screen.app.as_deref())
}

impl<'a> Checkpoints<'a> {
    pub fn new(all: &'a [Checkpoint], continues_on_failure: bool) -> Self {
        Self {
            all,
            toasts: RecentToasts::default(),
            has_acted: false,
            held: BTreeMap::new(),
            doubts: BTreeMap::new(),
            was_told_to_act: false,
            continues_on_failure,
            failures: BTreeMap::new(),
        }
    }

    /// Returns the numbers of those that have held.
    pub fn judged(&self) -> Vec<usize> {
        self.held.keys().copied().collect()
    }

    pub fn failed(&self) -> Vec<usize> {
        self.failures.keys().copied().collect()
    }

    /// Returns the numbers of those that say only that the page shows a text.
    pub fn settled_by_text(&self) -> Vec<usize> {
        (1..)
            .zip(self.all)
            .filter(|(_, checkpoint)| is_settled_by_text(&checkpoint.text))
            .map(|(number, _)| number)
            .collect()
    }

    pub fn has_expected_result_passed(&self) -> bool {
        self.last().is_some_and(|last| self.held.contains_key(&last))
    }

    /// Returns true if the checkpoint only quotes texts, and `shown`, the screen before the action, lacked them.
    ///
    /// A text that was there already, such as a tab's label, would not show that the action had worked.
    pub fn can_be_checked_unseen(&self, session: &Session, number: usize, shown: &Perception) -> bool {
        (1..=self.all.len()).contains(&number)
            && is_settled_by_text(&self.all[number - 1].text)
            && matches!(
                weigh_evidence(
                    &self.redacted_text(number, &session.recorder.redactor()),
                    &observe(shown, &RecentToasts::default())
                ),
                Evidence::Lacking(_)
            )
    }

    /// Records such a checkpoint as held if `screen`, which the model has not seen, bears it out.
    pub fn check_unseen(
        &mut self,
        session: &Session,
        number: usize,
        screen: &Perception,
    ) -> Result<(), ToolError> {
        let text = self.redacted_text(number, &session.recorder.redactor());
        let why = match weigh_evidence(&text, &observe(screen, &self.toasts.newest())) {
            Evidence::Text => None,
            Evidence::Lacking(lack) => Some(lack.why),
            Evidence::Contradicted(why) => Some(why),
            Evidence::ModelOnly => Some("its quotes cannot be checked".to_owned()),
        };
        if let Some(why) = why {
            return Err(ToolError::Refused(format!(
                "not accepted: {why}. Finish the step if it is unfinished, and otherwise judge it"
            )));
        }
        self.record_rule(
            session,
            number,
            true,
            "The screen after the action has the quoted text.".to_owned(),
        );
        Ok(())
    }

    /// Returns the numbers of those that are still to be judged.
    pub fn open(&self) -> impl Iterator<Item = usize> {
        (1..=self.all.len())
            .filter(|number| !self.held.contains_key(number) && !self.failures.contains_key(number))
    }

    /// Returns the number of the expected result, which holds only on the final screen.
    fn last(&self) -> Option<usize> {
        self.all.last().filter(|last| last.after_step.is_none()).map(|_| self.all.len())
    }

    /// Notes that the agent is about to act in `step`, after which the expected result must be judged again.
    pub fn note_action(&mut self, step: u32, only_waits: bool) {
        if !only_waits {
            self.toasts.note_action(step);
        }
        if let Some(last) = self.last() {
            self.held.remove(&last);
        }
    }

    /// Takes the expected result back if the screen has moved on by itself since the model judged it.
    pub fn recheck_expected_result(&mut self, session: &Session, screen: &Perception) {
        let Some(last) = self.last() else { return };
        let Some(PassedCheckpoint { basis, page: Some(page) }) = self.held.get(&last) else { return };
        let still_holds = match basis {
            Basis::Text => self.weigh(session, last, screen) == Evidence::Text,
            Basis::Rule | Basis::Picture | Basis::Model => *page == screen.page.to_string(),
        };
        if !still_holds {
            self.held.remove(&last);
        }
    }

    /// Returns the checkpoint as the model and the log have it.
    fn redacted_text(&self, number: usize, redactor: &Mask) -> String {
        redactor.goal(&self.all[number - 1].text)
    }

    fn weigh(&self, session: &Session, number: usize, screen: &Perception) -> Evidence {
        weigh_evidence(
            &self.redacted_text(number, &session.recorder.redactor()),
            &observe(screen, &self.toasts),
        )
    }

    /// Checks and records the model's judgement. A checkpoint that does not hold, or is unconfirmed, is the verdict.
    pub async fn judge(
        &mut self,
        session: &Session<'_>,
        judgement: ModelJudgement,
        seen: &RecordedScreen,
    ) -> Result<Option<Verdict>, ToolError> {
        let ModelJudgement { number, answer, mut evidence, mut elements } = judgement;
        let count = self.all.len();
        let number = usize::try_from(number).ok().filter(|number| (1..=count).contains(number));
        let number = number
            .ok_or_else(|| ToolError::Invalid(format!("the checkpoints are numbered from 1 to {count}")))?;
        if evidence.trim().is_empty() {
            return Err(ToolError::Invalid("`evidence` must say what on the screen shows it".to_owned()));
        }
        let basis = match answer {
            Judgement::CannotTell => {
                return Ok(Some(self.unconfirmed(
                    session,
                    number,
                    &format!("the model cannot tell: {evidence}"),
                )));
            }
            Judgement::No => Basis::Model,
            Judgement::Yes => {
                self.question_a_pass_without_action(session, number)?;
                if let Some(why) = self.refutation_by_the_recording(session, number, &seen.perception) {
                    return Ok(self.record_rule(session, number, false, why));
                }
                match self.confirm(session, number, seen, &mut evidence).await {
                    Ok(basis) => basis,
                    Err(why) => return self.doubt(session, number, why),
                }
            }
        };
        elements.retain(|index| seen.perception.element(*index).is_ok());
        let judged = CheckpointJudged {
            checkpoint: self.all[number - 1].text.clone(),
            passed: answer == Judgement::Yes,
            judge: Judge::Model,
            evidence: Some(evidence),
            basis: Some(basis),
            unconfirmed: false,
            elements,
        };
        Ok(self.record(session, number, judged, Some(seen.perception.page.to_string())))
    }

    /// Some cases only look, so the model may insist. A step before the last may hold already, after the preconditions.
    fn question_a_pass_without_action(&mut self, session: &Session, number: usize) -> Result<(), ToolError> {
        if self.has_acted || number < self.all.len() {
            return Ok(());
        }
        if !std::mem::replace(&mut self.was_told_to_act, true) {
            return Err(ToolError::Refused(
                "not accepted: you have done no step yet. Do it first, or judge again if it needs no action"
                    .to_owned(),
            ));
        }
        session.recorder.notice(
            AgentNoticeKind::Warning,
            format!("Checkpoint {number} was passed before any action on the phone."),
        );
        Ok(())
    }

    /// An agent that heals a replay cannot pass a checkpoint whose quotes the recording showed and its screen does not.
    fn refutation_by_the_recording(
        &self,
        session: &Session,
        number: usize,
        screen: &Perception,
    ) -> Option<String> {
        let text = self.redacted_text(number, &session.recorder.redactor());
        let (_, claim) = session.replay?.script.claims().find(|(_, claim)| claim.text == text)?;
        let is_lacking =
            matches!(self.weigh(session, number, screen), Evidence::Lacking(_) | Evidence::Contradicted(_));
        match claim.against(&observe(screen, &self.toasts)) {
            Finding::Refuted(why) if is_lacking => Some(why),
            Finding::Refuted(_) | Finding::Doubted(_) | Finding::Holds => None,
        }
    }

    /// Returns what a pass of the checkpoint rests on, or why nothing confirms it.
    async fn confirm(
        &self,
        session: &Session<'_>,
        number: usize,
        seen: &RecordedScreen,
        evidence: &mut String,
    ) -> Result<Basis, String> {
        let lack = match self.weigh(session, number, &seen.perception) {
            Evidence::Text => return Ok(Basis::Text),
            Evidence::ModelOnly => return Ok(Basis::Model),
            Evidence::Contradicted(why) => return Err(why),
            Evidence::Lacking(lack) => lack,
        };
        let text = self.redacted_text(number, &session.recorder.redactor());
        let read = picture_check::confirm(session, &text, seen.picture.as_ref()).await;
        let read = read.map_err(|why| format!("{}, and {why}", lack.why))?;
        if !lack.is_made_up_by(&read) {
            return Err(format!("{}, and a separate look at the screenshot read: {read}", lack.why));
        }
        *evidence += &format!(" A separate look at the screenshot read: {read}");
        Ok(Basis::Picture)
    }

    /// The model may merely have judged too early, so it is told once before the case ends as unconfirmed.
    fn doubt(&mut self, session: &Session, number: usize, why: String) -> Result<Option<Verdict>, ToolError> {
        self.held.remove(&number);
        if self.doubts.remove(&number).is_some() {
            return Ok(Some(self.unconfirmed(session, number, &why)));
        }
        let refusal = format!(
            "not accepted: {why}. Bring the result onto the screen, or judge the checkpoint as failed"
        );
        self.doubts.insert(number, why);
        Err(ToolError::Refused(refusal))
    }

    /// Returns the verdict for a checkpoint that the model passed in vain, and has not judged again.
    pub fn settle_doubt(&mut self, session: &Session) -> Option<Verdict> {
        let (number, why) = self.doubts.pop_first()?;
        self.doubts.clear();
        Some(self.unconfirmed(session, number, &why))
    }

    /// A failed checkpoint decides the phase, whatever came of the steps after it.
    ///
    /// A phase that runs out of steps or time after an unconfirmed pass has not found a fault of the app.
    pub fn conclude(&mut self, session: &Session, verdict: Verdict) -> Verdict {
        let outranks_them =
            verdict.status == Status::Interrupted || verdict.kind == Some(FailureKind::Device);
        if !self.failures.is_empty() && !outranks_them {
            let mut reasons: Vec<_> = self.failures.values().cloned().collect();
            let crash = verdict.kind.filter(|kind| *kind == FailureKind::AppCrash);
            let is_cut_short = self.open().next().is_some();
            reasons.extend(
                (crash.is_some() || is_cut_short).then(|| format!("Then it ended: {}", verdict.reason)),
            );
            return Verdict::failure(crash.unwrap_or(FailureKind::Expectation), reasons.join("\n"));
        }
        let has_run_out =
            matches!(verdict.kind, Some(FailureKind::StepLimit | FailureKind::Stuck | FailureKind::Timeout));
        if has_run_out || verdict.status == Status::Passed {
            self.settle_doubt(session).unwrap_or(verdict)
        } else {
            verdict
        }
    }

    fn unconfirmed(&mut self, session: &Session, number: usize, why: &str) -> Verdict {
        let checkpoint = self.all[number - 1].text.clone();
        let reason = format!("Checkpoint {number} is not confirmed ({checkpoint}): {why}");
        session.recorder.emit(Body::CheckpointJudged(CheckpointJudged {
            judge: Judge::Model,
            basis: Some(Basis::Model),
            unconfirmed: true,
            ..CheckpointJudged::by_rule(checkpoint, false, why.to_owned())
        }));
        Verdict::failure(FailureKind::Unconfirmed, reason)
    }

    /// Returns the number of the checkpoint that a log has as `text`. Of several alike, it is the first that is open.
    pub fn number_of(&self, text: &str, redactor: &Mask) -> Option<usize> {
        let alike = (1..=self.all.len()).filter(|number| self.redacted_text(*number, redactor) == text);
        alike.min_by_key(|number| self.held.contains_key(number) || self.failures.contains_key(number))
    }

    /// Records what a replay's checks found. Returns the verdict if the checkpoint does not hold.
    pub fn record_rule(
        &mut self,
        session: &Session,
        number: usize,
        passed: bool,
        evidence: String,
    ) -> Option<Verdict> {
        self.record(
            session,
            number,
            CheckpointJudged::by_rule(self.all[number - 1].text.clone(), passed, evidence),
            None,
        )
    }

    fn record(
        &mut self,
        session: &Session,
        number: usize,
        judged: CheckpointJudged,
        page: Option<String>,
    ) -> Option<Verdict> {
        let evidence = judged.evidence.as_deref().unwrap_or("");
        let reason = format!("Checkpoint {number} does not hold ({}): {evidence}", judged.checkpoint);
        self.doubts.remove(&number);
        self.held.remove(&number);
        let mut verdict = None;
        match (judged.passed, self.continues_on_failure) {
            (true, _) => _ = self.held.insert(number, PassedCheckpoint { basis: judged.basis(), page }),
            (false, true) => _ = self.failures.entry(number).or_insert(reason),
            (false, false) => verdict = Some(Verdict::failure(FailureKind::Expectation, reason)),
        }
        session.recorder.emit(Body::CheckpointJudged(judged));
        verdict
    }
}

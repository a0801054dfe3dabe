//! Keeping track of a test phase's checkpoints: which have passed, which have failed, and which are still open.

use std::collections::BTreeMap;

use device::{Perception, Visibility, WindowRole};
use events::{Basis, Body, CheckpointJudged, FailureKind, Judge, Redactor, Status};
use replay::{CheckpointEvidence, ObservedScreen, RecentToasts, evaluate_evidence, is_decidable_by_text};

use super::Checkpoint;
use crate::Recorder;
use crate::tools::ToolError;
use crate::verdict::Verdict;

struct PassedCheckpoint {
    basis: Basis,
    /// The page on which a model judged the checkpoint. This is `None` if a rule judged it.
    page: Option<String>,
}

/// The state of each checkpoint of a phase. Checkpoints are numbered from 1.
pub(crate) struct Checkpoints<'a> {
    pub all: &'a [Checkpoint],
    pub toasts: RecentToasts,
    /// An action on the phone has worked in this phase.
    pub(super) has_acted: bool,
    /// The model has been refused a pass once, because it had not acted yet.
    pub(super) was_told_to_act: bool,
    passed: BTreeMap<usize, PassedCheckpoint>,
    /// The checkpoints that the model passed but nothing confirmed, each with the reason. The model has been told.
    doubts: BTreeMap<usize, String>,
    /// The case goes on after a checkpoint fails.
    continues_on_failure: bool,
    /// The checkpoints that failed in such a case, each with the reason. A later judgement does not take a failure back.
    failures: BTreeMap<usize, String>,
}

/// Returns `screen` in the form that checks take.
pub(crate) fn to_observation<'a>(screen: &'a Perception, toasts: &'a RecentToasts) -> ObservedScreen<'a> {
    let visible = screen.nodes.iter().filter(|node| {
        node.visibility == Visibility::Visible
            && matches!(node.window, WindowRole::App | WindowRole::LockScreen)
            && !node.is_editable()
    });
    // The list of elements shortens long texts and omits some others, so the texts of the full tree are added.
    let further_texts = visible.map(|node| node.label().into_owned()).filter(|text| !text.is_empty());
    ObservedScreen::new(&screen.elements.elements, toasts, further_texts.collect())
        .in_app(screen.app.as_deref())
}

impl<'a> Checkpoints<'a> {
    pub fn new(all: &'a [Checkpoint], continues_on_failure: bool) -> Self {
        Self {
            all,
            toasts: RecentToasts::default(),
            has_acted: false,
            was_told_to_act: false,
            passed: BTreeMap::new(),
            doubts: BTreeMap::new(),
            continues_on_failure,
            failures: BTreeMap::new(),
        }
    }

    pub fn passed(&self) -> Vec<usize> {
        self.passed.keys().copied().collect()
    }

    pub fn failed(&self) -> Vec<usize> {
        self.failures.keys().copied().collect()
    }

    /// Returns the numbers of the checkpoints that are still to be judged.
    pub fn open(&self) -> impl Iterator<Item = usize> {
        (1..=self.all.len()).filter(|number| !self.is_judged(*number))
    }

    fn is_judged(&self, number: usize) -> bool {
        self.passed.contains_key(&number) || self.failures.contains_key(&number)
    }

    /// Returns the numbers of the checkpoints that say only that the page shows a text.
    pub fn settled_by_text(&self) -> Vec<usize> {
        (1..=self.all.len()).filter(|number| is_decidable_by_text(self.text(*number))).collect()
    }

    /// Returns the number of the expected result, which must hold on the final screen.
    fn expected_result(&self) -> Option<usize> {
        self.all.last().filter(|last| last.after_step.is_none()).map(|_| self.all.len())
    }

    pub fn has_expected_result_passed(&self) -> bool {
        self.expected_result().is_some_and(|number| self.passed.contains_key(&number))
    }

    pub(super) fn text(&self, number: usize) -> &str {
        &self.all[number - 1].text
    }

    /// Returns the checkpoint's text as the model and the log have it.
    pub(super) fn redacted_text(&self, number: usize, redactor: &Redactor) -> String {
        redactor.redact_goal(self.text(number))
    }

    /// Returns the number of the checkpoint that a log has as `text`. If several have that text, the first open one wins.
    pub fn number_of(&self, text: &str, redactor: &Redactor) -> Option<usize> {
        let matching = (1..=self.all.len()).filter(|number| self.redacted_text(*number, redactor) == text);
        matching.min_by_key(|number| self.is_judged(*number))
    }

    /// Looks for the checkpoint's quoted texts on `screen` and in the recent toasts.
    pub(super) fn weigh(
        &self,
        recorder: &Recorder,
        number: usize,
        screen: &Perception,
    ) -> CheckpointEvidence {
        evaluate_evidence(
            &self.redacted_text(number, &recorder.redactor()),
            &to_observation(screen, &self.toasts),
        )
    }

    /// Returns true if the checkpoint only quotes texts, and the screen `before` the action lacked them.
    ///
    /// A text that was there already, such as a tab's label, would not show that the action had worked.
    pub fn can_be_checked_unseen(&self, recorder: &Recorder, number: usize, before: &Perception) -> bool {
        if !(1..=self.all.len()).contains(&number) || !is_decidable_by_text(self.text(number)) {
            return false;
        }
        let text = self.redacted_text(number, &recorder.redactor());
        matches!(
            evaluate_evidence(&text, &to_observation(before, &RecentToasts::default())),
            CheckpointEvidence::Missing(_)
        )
    }

    /// Passes the checkpoint if `screen`, which the model has not seen, has its quoted texts.
    pub fn check_unseen(
        &mut self,
        recorder: &Recorder,
        number: usize,
        screen: &Perception,
    ) -> Result<(), ToolError> {
        let text = self.redacted_text(number, &recorder.redactor());
        let reason = match evaluate_evidence(&text, &to_observation(screen, &self.toasts.newest())) {
            CheckpointEvidence::Text => {
                self.record_by_rule(
                    recorder,
                    number,
                    true,
                    "The screen after the action has the quoted text.".to_owned(),
                );
                return Ok(());
            }
            CheckpointEvidence::Missing(lack) => lack.reason,
            CheckpointEvidence::Contradicted(reason) => reason,
            CheckpointEvidence::ModelOnly => "its quotes cannot be checked".to_owned(),
        };
        Err(ToolError::Refused(format!(
            "not accepted: {reason}. If the step is unfinished, finish it. Otherwise judge the checkpoint yourself \
             from the screen"
        )))
    }

    /// Notes that the agent is about to act in `step`, after which the expected result must be judged again.
    pub fn before_action(&mut self, step: u32, only_waits: bool) {
        if !only_waits {
            self.toasts.note_action(step);
        }
        if let Some(number) = self.expected_result() {
            self.passed.remove(&number);
        }
    }

    /// Reopens the expected result if the screen has changed by itself since the model passed it.
    pub fn recheck_expected_result(&mut self, recorder: &Recorder, screen: &Perception) {
        let Some(number) = self.expected_result() else { return };
        let Some(PassedCheckpoint { basis, page: Some(page) }) = self.passed.get(&number) else { return };
        let still_holds = match basis {
            Basis::Text => self.weigh(recorder, number, screen) == CheckpointEvidence::Text,
            Basis::Rule | Basis::Picture | Basis::Model => *page == screen.page.to_string(),
        };
        if !still_holds {
            self.passed.remove(&number);
        }
    }

    /// Handles a pass that nothing confirms. The model may have judged too early, so the first such pass is only
    /// refused. The second one ends the case as unconfirmed.
    pub(super) fn doubt(
        &mut self,
        recorder: &Recorder,
        number: usize,
        reason: String,
    ) -> Result<Verdict, ToolError> {
        self.passed.remove(&number);
        if self.doubts.remove(&number).is_some() {
            return Ok(self.record_unconfirmed(recorder, number, &reason));
        }
        let refusal = format!(
            "not accepted: {reason}. Bring the result onto the screen, or judge the checkpoint as failed"
        );
        self.doubts.insert(number, reason);
        Err(ToolError::Refused(refusal))
    }

    /// Returns the verdict for the first checkpoint whose pass was refused and which the model has not judged again.
    pub fn settle_doubt(&mut self, recorder: &Recorder) -> Option<Verdict> {
        let (number, reason) = self.doubts.pop_first()?;
        self.doubts.clear();
        Some(self.record_unconfirmed(recorder, number, &reason))
    }

    /// Returns the phase's final verdict, given the `verdict` with which its steps ended.
    ///
    /// A failed checkpoint decides the phase, whatever came of the later steps. A phase that runs out of steps or time
    /// after an unconfirmed pass has not found a fault of the app, so it ends as unconfirmed.
    pub fn conclude(&mut self, recorder: &Recorder, verdict: Verdict) -> Verdict {
        if !self.failures.is_empty() && verdict.leaves_phone_usable() {
            let mut reasons: Vec<_> = self.failures.values().cloned().collect();
            let has_crashed = verdict.kind == Some(FailureKind::AppCrash);
            if has_crashed || self.open().next().is_some() {
                reasons.push(format!("Then it ended: {}", verdict.reason));
            }
            let kind = if has_crashed { FailureKind::AppCrash } else { FailureKind::Expectation };
            return Verdict::failure(kind, reasons.join("\n"));
        }
        let has_run_out = verdict.kind.is_some_and(FailureKind::is_without_verdict);
        if has_run_out || verdict.status == Status::Passed {
            self.settle_doubt(recorder).unwrap_or(verdict)
        } else {
            verdict
        }
    }

    pub(super) fn record_unconfirmed(&self, recorder: &Recorder, number: usize, reason: &str) -> Verdict {
        let text = self.text(number);
        recorder.emit(Body::CheckpointJudged(CheckpointJudged {
            judge: Judge::Model,
            basis: Some(Basis::Model),
            unconfirmed: true,
            ..CheckpointJudged::by_rule(text.to_owned(), false, reason.to_owned())
        }));
        Verdict::failure(
            FailureKind::Unconfirmed,
            format!("Checkpoint {number} is not confirmed ({text}): {reason}"),
        )
    }

    /// Records a judgement that no model made. Returns the verdict if it ends the case.
    pub fn record_by_rule(
        &mut self,
        recorder: &Recorder,
        number: usize,
        passed: bool,
        evidence: String,
    ) -> Option<Verdict> {
        let judged = CheckpointJudged::by_rule(self.text(number).to_owned(), passed, evidence);
        self.record(recorder, number, judged, None)
    }

    /// Records a judgement, with the `page` on which a model made it. Returns the verdict if it ends the case.
    pub(super) fn record(
        &mut self,
        recorder: &Recorder,
        number: usize,
        judged: CheckpointJudged,
        page: Option<String>,
    ) -> Option<Verdict> {
        let evidence = judged.evidence.as_deref().unwrap_or("");
        let reason = format!("Checkpoint {number} does not hold ({}): {evidence}", judged.checkpoint);
        self.doubts.remove(&number);
        self.passed.remove(&number);
        let mut verdict = None;
        if judged.passed {
            self.passed.insert(number, PassedCheckpoint { basis: judged.basis(), page });
        } else if self.continues_on_failure {
            self.failures.entry(number).or_insert(reason);
        } else {
            verdict = Some(Verdict::failure(FailureKind::Expectation, reason));
        }
        recorder.emit(Body::CheckpointJudged(judged));
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{recorder, screen};

    fn two_checkpoints() -> [Checkpoint; 2] {
        [
            Checkpoint { after_step: Some(1), text: "The cart has a mug".into() },
            Checkpoint { after_step: None, text: "The page shows \"Order placed\"".into() },
        ]
    }

    /// Plays `history`, and compares the phase's final verdict if its steps then end with the failure `ending`.
    #[track_caller]
    fn check(
        history: &[(&str, usize)],
        ending: Option<FailureKind>,
        kind: Option<FailureKind>,
        reason: &str,
    ) {
        let all = two_checkpoints();
        let recorder = &recorder();
        let mut checkpoints = Checkpoints::new(&all, true);
        for (event, number) in history {
            match *event {
                "doubt" => assert!(checkpoints.doubt(recorder, *number, "unseen".into()).is_err()),
                _ => assert_eq!(
                    checkpoints.record_by_rule(recorder, *number, *event == "pass", "seen".into()),
                    None
                ),
            }
        }
        let ending = ending.map_or(Verdict::passed("End."), |kind| Verdict::failure(kind, "End."));
        let verdict = checkpoints.conclude(recorder, ending);
        assert_eq!((verdict.kind, verdict.reason.as_str()), (kind, reason));
    }

    #[test]
    fn a_failed_or_unconfirmed_checkpoint_decides_the_phase() {
        use FailureKind::{AppCrash, Device, Expectation, StepLimit, Unconfirmed};
        let failed = "Checkpoint 1 does not hold (The cart has a mug): seen";
        let cut_short = format!("{failed}\nThen it ended: End.");
        let unconfirmed = "Checkpoint 1 is not confirmed (The cart has a mug): unseen";
        check(&[("pass", 1), ("pass", 2)], None, None, "End.");
        check(&[("fail", 1), ("pass", 1), ("pass", 2)], None, Some(Expectation), failed);
        check(&[("fail", 1)], Some(StepLimit), Some(Expectation), &cut_short);
        check(&[("fail", 1), ("pass", 2)], Some(AppCrash), Some(AppCrash), &cut_short);
        check(&[("fail", 1)], Some(Device), Some(Device), "End.");
        check(&[("doubt", 1)], Some(StepLimit), Some(Unconfirmed), unconfirmed);
        check(&[("doubt", 1)], Some(Expectation), Some(Expectation), "End.");
        check(&[("doubt", 1), ("pass", 1), ("pass", 2)], None, None, "End.");
    }

    #[test]
    fn a_failure_or_a_second_doubt_ends_the_case() {
        let all = two_checkpoints();
        let recorder = &recorder();
        let mut checkpoints = Checkpoints::new(&all, false);
        let failure = checkpoints.record_by_rule(recorder, 1, false, "empty".into());
        assert_eq!(failure.unwrap().kind, Some(FailureKind::Expectation));
        assert!(checkpoints.doubt(recorder, 2, "unseen".into()).is_err());
        assert_eq!(
            checkpoints.doubt(recorder, 2, "unseen".into()).unwrap().kind,
            Some(FailureKind::Unconfirmed)
        );
    }

    #[test]
    fn only_a_new_text_passes_unseen_and_an_action_reopens_the_expected_result() {
        let all = two_checkpoints();
        let recorder = &recorder();
        let cart = screen(&[("Button", "Pay")]);
        let receipt = screen(&[("Text", "Order placed")]);
        let mut checkpoints = Checkpoints::new(&all, false);
        let allowed = [(2, &cart), (2, &receipt), (1, &cart), (0, &cart), (3, &cart)]
            .map(|(number, before)| checkpoints.can_be_checked_unseen(recorder, number, before));
        assert_eq!(allowed, [true, false, false, false, false]);

        checkpoints.record_by_rule(recorder, 1, true, "seen".into());
        assert!(checkpoints.check_unseen(recorder, 2, &cart).is_err());
        checkpoints.check_unseen(recorder, 2, &receipt).unwrap();
        assert_eq!(checkpoints.passed(), [1, 2]);
        checkpoints.before_action(3, false);
        assert_eq!(checkpoints.open().collect::<Vec<_>>(), [2]);
    }
}

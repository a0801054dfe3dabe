//! Holding the screen against a recorded checkpoint, and against the case's assertions.

use device::{Capture, Picture};
use events::{FailureKind, Judge, PhaseName, RunFiles};
use script::{Basis, Claim, Cue, Finding, Place, What};

use super::watching::elsewhere;
use super::{Repeater, Stop};
use crate::tools::Fault;
use crate::verdict::Verdict;

const PAUSE_BEFORE_ASSERTING_AGAIN: std::time::Duration = std::time::Duration::from_secs(2);

fn unconfirmed(why: String) -> Stop {
    Stop::Departure(FailureKind::Unconfirmed, why)
}

impl Repeater<'_, '_> {
    pub(super) async fn confirm(&mut self, claim: &Claim, place: Option<&Place>) -> Result<(), Stop> {
        // What must not be there may be on its way.
        if !claim.absent.is_empty() {
            tokio::time::sleep(PAUSE_BEFORE_ASSERTING_AGAIN.min(self.replay.patience)).await;
        }
        let is_rules = self.is_left_to_assertions(claim);
        let finding = match self.examine(claim, place, is_rules).await? {
            Finding::Doubted(_) if is_rules => {
                Finding::Holds("It quotes nothing, so the case's assertions stand for it.".to_owned())
            }
            finding => finding,
        };
        let (passed, evidence) = match finding {
            Finding::Holds(evidence) => (true, evidence),
            Finding::Refuted(evidence) => (false, evidence),
            Finding::Doubted(why) if claim.text.is_empty() => {
                return Err(unconfirmed(format!("the outcome cannot be confirmed: {why}")));
            }
            Finding::Doubted(why) => {
                return Err(unconfirmed(format!("“{}” cannot be confirmed: {why}", claim.text)));
            }
        };
        if let Some(case) = &mut self.case
            && let Some(number) = case.number_of(&claim.text, &self.session.recorder.mask)
            && let Some(verdict) = case.record(self.session, number, passed, Judge::Rule, &evidence)
        {
            return Err(verdict.into());
        }
        if !passed {
            return Err(Verdict::failure(FailureKind::Expectation, evidence).into());
        }
        self.evidence = vec![evidence];
        Ok(())
    }

    /// An expected result with no text to go by, in a case whose author gave rules for it.
    fn is_left_to_assertions(&self, claim: &Claim) -> bool {
        let has_no_evidence = matches!(claim.basis, Basis::WholeScreen(_))
            && claim.present.is_empty()
            && claim.cited.is_empty();
        let case = self.case.as_ref().filter(|case| has_no_evidence && !case.plan.assertions.is_empty());
        case.and_then(|case| case.checkpoints().last())
            .is_some_and(|last| last.after_step.is_none() && last.text == claim.text)
    }

    async fn examine(
        &mut self,
        claim: &Claim,
        place: Option<&Place>,
        is_rules: bool,
    ) -> Result<Finding, Stop> {
        let screenshot = claim.screenshot.as_ref().filter(|_| claim.basis == Basis::Looks);
        let recorded = screenshot.and_then(|name| RunFiles::new(&self.replay.folder).read(name).ok());
        let annotation = self.session.setup.settings.capture.annotation;
        let judge = |now: &Capture, notices: &[String]| match claim
            .check(&now.perception.elements.elements, notices)
        {
            Finding::Holds(evidence) if claim.basis == Basis::Looks => {
                let both = recorded.as_deref().zip(now.snapshot.screenshot.as_deref());
                let compare =
                    |(then, jpeg)| Picture::look_alike(then, jpeg, &now.perception.elements, annotation);
                match tokio::task::block_in_place(|| both.map(compare)) {
                    Some(true) => {
                        Finding::Holds(format!("The screen looks as recorded. {evidence}").trim().to_owned())
                    }
                    Some(false) => Finding::Doubted(
                        "it rests on looks, and the screen does not look as recorded".to_owned(),
                    ),
                    None => Finding::Doubted(
                        "it rests on looks, and there is no screenshot to compare".to_owned(),
                    ),
                }
            }
            finding => finding,
        };
        let holds = |now: &Capture, notices: &[String]| {
            elsewhere(place, &now.perception).is_none()
                && (is_rules || matches!(judge(now, notices), Finding::Holds(_)))
        };
        let capture = self.wait_for(holds).await?;
        if let Some(why) = elsewhere(place, &capture.perception) {
            return Err(Stop::Departure(FailureKind::Diverged, why));
        }
        let finding = judge(&capture, &self.notices);
        if matches!(finding, Finding::Holds(_)) || claim.basis != Basis::Texts || !claim.is_in_a_list {
            return Ok(finding);
        }
        let (notices, mut passed_by) = (self.notices.clone(), capture.perception.elements.elements.clone());
        let has_all_gone_by = |screen: &device::Perception| {
            passed_by.extend_from_slice(&screen.elements.elements);
            matches!(claim.check(&passed_by, &notices), Finding::Holds(_))
        };
        self.scroll_until(capture, None, has_all_gone_by).await?;
        Ok(claim.check(&passed_by, &notices))
    }

    /// Taps that were delivered prove nothing: each checkpoint must have held, and each assertion.
    pub(super) async fn conclude(&mut self, cues: &[Cue]) -> Result<(), Stop> {
        let has_checked = cues.iter().any(|cue| matches!(cue.what, What::Check(_)));
        if self.screen.is_none() {
            self.look().await?;
        }
        let proves_nothing =
            || unconfirmed("The recording has nothing by which to confirm a pass.".to_owned());
        let Some(case) = &mut self.case else {
            return if has_checked { Ok(()) } else { Err(proves_nothing()) };
        };
        if let Some(number) = (1..=case.checkpoints().len()).find(|number| !case.judged().contains(number)) {
            return Err(unconfirmed(format!(
                "The recording does not say what showed checkpoint {number} to hold."
            )));
        }
        if case.phase == PhaseName::Test && !has_checked && case.plan.assertions.is_empty() {
            return Err(proves_nothing());
        }
        // An assertion that is false is judged once more, and that ends the case.
        loop {
            match case.check_claim(self.session, true).await {
                Ok(()) => return Ok(()),
                Err(Fault::Ends(verdict)) => return Err(verdict.into()),
                Err(_) => tokio::time::sleep(PAUSE_BEFORE_ASSERTING_AGAIN.min(self.replay.patience)).await,
            }
        }
    }
}

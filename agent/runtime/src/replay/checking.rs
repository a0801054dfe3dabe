//! Holding the screen against a recorded checkpoint, and against the case's assertions.

use device::{Capture, Likeness, Perception, Picture};
use events::{FailureKind, PhaseName, RunFiles};
use replay::{Check, Claim, Cue, Finding, Place, RecentToasts};

use super::waiting::page_mismatch;
use super::{ReplayStop, Replayer};
use crate::case::observe;
use crate::tools::ToolError;
use crate::verdict::Verdict;

const RECHECK_DELAY: std::time::Duration = std::time::Duration::from_secs(2);

fn unconfirmed(why: String) -> ReplayStop {
    ReplayStop::Divergence(FailureKind::Unconfirmed, why)
}

impl Replayer<'_, '_> {
    pub(super) async fn confirm(&mut self, claim: &Claim, place: Option<&Place>) -> Result<(), ReplayStop> {
        // What must not be there may be on its way.
        if claim.checks.iter().any(|check| matches!(check, Check::Absent { .. })) {
            tokio::time::sleep(RECHECK_DELAY.min(self.replay.patience)).await;
        }
        let (passed, evidence) = match self.examine(claim, place).await? {
            Finding::Holds => (true, claim.checks.iter().map(Check::to_string).collect::<Vec<_>>().join(" ")),
            Finding::Refuted(evidence) => (false, evidence),
            Finding::Doubted(why) if claim.text.is_empty() => {
                return Err(unconfirmed(format!("the outcome cannot be confirmed: {why}")));
            }
            Finding::Doubted(why) => {
                return Err(unconfirmed(format!("“{}” cannot be confirmed: {why}", claim.text)));
            }
        };
        if let Some(case) = &mut self.case
            && let Some(number) = case.checkpoints.number_of(&claim.text, &self.session.recorder.redactor())
        {
            if let Some(verdict) =
                case.checkpoints.record_rule(self.session, number, passed, evidence.clone())
            {
                return Err(verdict.into());
            }
        } else if !passed {
            return Err(Verdict::failure(FailureKind::Expectation, evidence).into());
        }
        self.evidence = evidence;
        Ok(())
    }

    async fn examine(&mut self, claim: &Claim, place: Option<&Place>) -> Result<Finding, ReplayStop> {
        let screenshot = claim.screenshot.as_ref().filter(|_| claim.requires_picture().is_some());
        let recorded = screenshot.and_then(|name| RunFiles::new(&self.replay.folder).read(name).ok());
        let annotation = self.session.setup.settings.capture.annotation;
        let judge = |now: &Capture, toasts: &RecentToasts| {
            let screen = observe(&now.perception, toasts);
            let finding = claim.against(&screen);
            let Some(is_required) = claim.requires_picture().filter(|_| finding == Finding::Holds) else {
                return finding;
            };
            let both = recorded.as_deref().zip(now.snapshot.screenshot.as_deref());
            let compare = |(then, now_jpeg)| {
                Picture::compare(
                    then,
                    now_jpeg,
                    &now.perception.elements,
                    annotation,
                    &claim.areas_that_vary(&screen),
                )
            };
            match tokio::task::block_in_place(|| both.map_or(Likeness::NotComparable, compare)) {
                Likeness::Different => Finding::Doubted("the screen does not look as recorded".to_owned()),
                Likeness::NotComparable if is_required => Finding::Doubted(
                    "it rests on the picture, and the recording has no screenshot of this size to compare"
                        .to_owned(),
                ),
                Likeness::Alike | Likeness::NotComparable => Finding::Holds,
            }
        };
        let holds = |now: &Capture, toasts: &RecentToasts| {
            page_mismatch(place, &now.perception).is_none() && judge(now, toasts) == Finding::Holds
        };
        let capture = self.wait_for(holds).await?;
        if let Some(why) = page_mismatch(place, &capture.perception) {
            return Err(ReplayStop::Divergence(FailureKind::Diverged, why));
        }
        let finding = judge(&capture, &self.toasts);
        let is_about_one_screen = claim.checks.iter().any(|check| matches!(check, Check::WholeScreen { .. }));
        if finding == Finding::Holds || is_about_one_screen || !claim.is_in_a_list {
            return Ok(finding);
        }
        self.examine_while_scrolling(claim, capture).await
    }

    /// An element that lay in a list may have moved out of sight. Each is looked for on every screen that goes by.
    async fn examine_while_scrolling(
        &mut self,
        claim: &Claim,
        capture: Capture,
    ) -> Result<Finding, ReplayStop> {
        let toasts = self.toasts.clone();
        let first = observe(&capture.perception, &toasts);
        let mut unmet: Vec<_> = claim.checks.iter().map(|check| (check, check.against(&first))).collect();
        let may_be_further_on = |check: &Check| matches!(check, Check::Shown { .. } | Check::Element { .. });
        let has_all_gone_by = |screen: &Perception| {
            let screen = observe(screen, &toasts);
            unmet.retain(|(check, finding)| {
                *finding != Finding::Holds
                    && !(may_be_further_on(check) && check.against(&screen) == Finding::Holds)
            });
            !unmet.iter().any(|(check, _)| may_be_further_on(check))
        };
        self.scroll_until(capture, None, has_all_gone_by).await?;
        Ok(Finding::worst_of(unmet.into_iter().map(|(_, finding)| finding)))
    }

    /// Taps that were delivered prove nothing: each checkpoint must have held, and each assertion.
    pub(super) async fn conclude(&mut self, cues: &[Cue]) -> Result<(), ReplayStop> {
        let has_checked = cues.iter().any(|cue| cue.as_claim().is_some());
        if self.screen.is_none() {
            self.observe().await?;
        }
        let proves_nothing =
            || unconfirmed("The recording has nothing by which to confirm a pass.".to_owned());
        let Some(case) = &mut self.case else {
            return if has_checked { Ok(()) } else { Err(proves_nothing()) };
        };
        if let Some(number) = case.checkpoints.open().next() {
            return Err(unconfirmed(format!(
                "The recording does not say what showed checkpoint {number} to hold."
            )));
        }
        if case.phase == PhaseName::Test && !has_checked && case.plan.assertions.is_empty() {
            return Err(proves_nothing());
        }
        // An assertion that is false is judged once more, and that ends the case.
        loop {
            match case.check_completion(self.session, true).await {
                Ok(()) => return Ok(()),
                Err(ToolError::Fatal(verdict)) => return Err(verdict.into()),
                Err(_) => tokio::time::sleep(RECHECK_DELAY.min(self.replay.patience)).await,
            }
        }
    }
}

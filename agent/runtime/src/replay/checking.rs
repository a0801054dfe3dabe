//! Checking the screen against a recorded checkpoint, and against the case's assertions.

use device::{Perception, Picture, PictureComparison, ScreenCapture};
use events::{FailureKind, PhaseName, RunFiles};
use replay::{Check, CheckResult, Instruction, PageRef, RecentToasts, RecordedCheckpoint};

use super::waiting::page_mismatch;
use super::{ReplayStop, Replayer};
use crate::case::to_observation;
use crate::tools::ToolError;
use crate::verdict::Verdict;

const RECHECK_DELAY: std::time::Duration = std::time::Duration::from_secs(2);

fn unconfirmed(reason: String) -> ReplayStop {
    ReplayStop::Divergence(FailureKind::Unconfirmed, reason)
}

impl Replayer<'_, '_> {
    /// Checks `claim` on the page `place`, and records the result as the judgement of its checkpoint.
    pub(super) async fn confirm(
        &mut self,
        checkpoint: &RecordedCheckpoint,
        expected_page: Option<&PageRef>,
    ) -> Result<(), ReplayStop> {
        // A text that must be absent may still be about to appear.
        if checkpoint.checks.iter().any(|check| matches!(check, Check::Absent { .. })) {
            tokio::time::sleep(RECHECK_DELAY.min(self.replay.patience)).await;
        }
        let (passed, evidence) = match self.evaluate(checkpoint, expected_page).await? {
            CheckResult::Passed => {
                (true, checkpoint.checks.iter().map(Check::to_string).collect::<Vec<_>>().join(" "))
            }
            CheckResult::Refuted(evidence) => (false, evidence),
            CheckResult::Unconfirmed(reason) if checkpoint.text.is_empty() => {
                return Err(unconfirmed(format!("the outcome cannot be confirmed: {reason}")));
            }
            CheckResult::Unconfirmed(reason) => {
                return Err(unconfirmed(format!("“{}” cannot be confirmed: {reason}", checkpoint.text)));
            }
        };
        if let Some(case) = &mut self.case
            && let Some(number) =
                case.checkpoints.number_of(&checkpoint.text, &self.session.recorder.redactor())
        {
            if let Some(verdict) =
                case.checkpoints.record_by_rule(self.session.recorder, number, passed, evidence.clone())
            {
                return Err(verdict.into());
            }
        } else if !passed {
            return Err(Verdict::failure(FailureKind::Expectation, evidence).into());
        }
        self.evidence = evidence;
        Ok(())
    }

    /// Waits until `claim` holds or the time is up. Screenshots are compared only if all other checks hold.
    async fn evaluate(
        &mut self,
        checkpoint: &RecordedCheckpoint,
        expected_page: Option<&PageRef>,
    ) -> Result<CheckResult, ReplayStop> {
        let screenshot = checkpoint.screenshot.as_ref().filter(|_| checkpoint.requires_picture().is_some());
        let recorded = screenshot.and_then(|name| RunFiles::new(&self.replay.folder).read(name).ok());
        let annotation = self.session.setup.settings.capture.annotation;
        let judge = |now: &ScreenCapture, toasts: &RecentToasts| {
            let screen = to_observation(&now.perception, toasts);
            let finding = checkpoint.evaluate(&screen);
            let Some(is_required) = checkpoint.requires_picture().filter(|_| finding == CheckResult::Passed)
            else {
                return finding;
            };
            let screenshots = recorded.as_deref().zip(now.snapshot.screenshot.as_deref());
            let compare = |(recorded_jpeg, now_jpeg)| {
                Picture::compare(
                    recorded_jpeg,
                    now_jpeg,
                    &now.perception.elements,
                    annotation,
                    &checkpoint.areas_that_vary(&screen),
                )
            };
            match tokio::task::block_in_place(|| {
                screenshots.map_or(PictureComparison::NotComparable, compare)
            }) {
                PictureComparison::Different => {
                    CheckResult::Unconfirmed("the screen does not look as recorded".to_owned())
                }
                PictureComparison::NotComparable if is_required => CheckResult::Unconfirmed(
                    "it rests on the picture, and the recording has no screenshot of this size to compare"
                        .to_owned(),
                ),
                PictureComparison::Alike | PictureComparison::NotComparable => CheckResult::Passed,
            }
        };
        let holds = |now: &ScreenCapture, toasts: &RecentToasts| {
            page_mismatch(expected_page, &now.perception).is_none()
                && judge(now, toasts) == CheckResult::Passed
        };
        let capture = self.wait_for(holds).await?;
        if let Some(reason) = page_mismatch(expected_page, &capture.perception) {
            return Err(ReplayStop::Divergence(FailureKind::Diverged, reason));
        }
        let finding = judge(&capture, &self.toasts);
        let is_about_one_screen =
            checkpoint.checks.iter().any(|check| matches!(check, Check::WholeScreen { .. }));
        if finding == CheckResult::Passed || is_about_one_screen || !checkpoint.is_in_a_list {
            return Ok(finding);
        }
        self.evaluate_while_scrolling(checkpoint, capture).await
    }

    /// Looks for the claim's elements on every screen of a list, because they may have moved out of sight.
    async fn evaluate_while_scrolling(
        &mut self,
        checkpoint: &RecordedCheckpoint,
        capture: ScreenCapture,
    ) -> Result<CheckResult, ReplayStop> {
        let toasts = self.toasts.clone();
        let first_screen = to_observation(&capture.perception, &toasts);
        let mut unmet: Vec<_> =
            checkpoint.checks.iter().map(|check| (check, check.evaluate(&first_screen))).collect();
        let may_be_further_on = |check: &Check| matches!(check, Check::Shown { .. } | Check::Element { .. });
        let has_found_all = |screen: &Perception| {
            let screen = to_observation(screen, &toasts);
            unmet.retain(|(check, finding)| {
                *finding != CheckResult::Passed
                    && !(may_be_further_on(check) && check.evaluate(&screen) == CheckResult::Passed)
            });
            !unmet.iter().any(|(check, _)| may_be_further_on(check))
        };
        self.scroll_until(capture, None, has_found_all).await?;
        Ok(CheckResult::worst_of(unmet.into_iter().map(|(_, finding)| finding)))
    }

    /// Checks that the replay has proved a pass. Delivered taps prove nothing, so every checkpoint and assertion
    /// must hold.
    pub(super) async fn conclude(&mut self, instructions: &[Instruction]) -> Result<(), ReplayStop> {
        let has_checked = instructions.iter().any(|instruction| instruction.as_checkpoint().is_some());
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
        // A false assertion is refused the first time and ends the case the second time, so this loop ends.
        loop {
            match case.check_completion(self.session, true).await {
                Ok(()) => return Ok(()),
                Err(ToolError::Fatal(verdict)) => return Err(verdict.into()),
                Err(_) => tokio::time::sleep(RECHECK_DELAY.min(self.replay.patience)).await,
            }
        }
    }
}

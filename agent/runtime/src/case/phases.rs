//! A case from set-up to teardown.

use device::DeviceError;
use events::{Action, AgentNoticeKind, Body, FailureKind, PhaseFinished, PhaseName, PhaseStarted, Status};
use serde_json::Value;
use skills::Scope;
use tokio_util::sync::CancellationToken;

use super::{CasePlan, PhaseMonitor, Stage};
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::verdict::{UntilVerdict, Verdict};

const LOG_LINES_KEPT: usize = 3000;
/// After a deadline, so that the next night does not begin on what this one left.
const POSTCONDITION_GRACE_PERIOD: std::time::Duration = std::time::Duration::from_secs(60);

async fn in_phase(session: &Session<'_>, phase: PhaseName, work: impl Future<Output = Verdict>) -> Verdict {
    session.recorder.emit(Body::PhaseStarted(PhaseStarted { phase }));
    let verdict = work.await;
    let reason = Some(verdict.reason.clone()).filter(|reason| !reason.is_empty());
    session.recorder.emit(Body::PhaseFinished(PhaseFinished { phase, ok: verdict.is_passed(), reason }));
    verdict
}

fn verdict_of(outcome: UntilVerdict) -> Verdict {
    outcome.err().unwrap_or_else(|| Verdict::passed(""))
}

fn setup_failure(error: DeviceError) -> Verdict {
    let is_the_phones = error.is_lost() || matches!(error, DeviceError::Locked | DeviceError::PinRefused);
    Verdict::failure(if is_the_phones { FailureKind::Device } else { FailureKind::Setup }, error)
}

impl CasePlan {
    pub(crate) async fn run(&self, session: &Session<'_>, abandon: &CancellationToken) -> Verdict {
        let setting_up = async {
            session
                .cancel
                .run_until_cancelled(self.set_up(session))
                .await
                .map_or_else(Verdict::interrupted, verdict_of)
        };
        let mut verdict = in_phase(session, PhaseName::Setup, setting_up).await;
        let was_set_up = verdict.is_passed();
        let mut outputs: Scope =
            self.stages().filter_map(|stage| Some((stage.output_as.clone()?, Value::Null))).collect();
        for stage in &self.preconditions {
            if verdict.is_passed() {
                verdict = self.stage(session, PhaseName::Preconditions, stage, &mut outputs).await;
            }
        }
        if verdict.kind == Some(FailureKind::Expectation) {
            verdict = Verdict::failure(
                FailureKind::Precondition,
                format!("Precondition failed: {}", verdict.reason),
            );
        }
        if verdict.is_passed() {
            verdict = in_phase(session, PhaseName::Test, async {
                match self.filled(&outputs) {
                    Ok(plan) => plan.run_goal(session, PhaseName::Test, &plan.steps).await,
                    Err(why) => Verdict::failure(FailureKind::Skill, why),
                }
            })
            .await;
        }
        if !(verdict.is_passed() && session.reuse_last_screen_as_final()) {
            session.record_final_screen(&verdict).await;
        }
        if matches!(verdict.status, Status::Failed | Status::Error) && verdict.leaves_phone_usable() {
            self.save_device_logs(session, &verdict).await;
        }
        if !self.postconditions.is_empty()
            && was_set_up
            && verdict.kind != Some(FailureKind::Device)
            && !abandon.is_cancelled()
        {
            if verdict.kind == Some(FailureKind::AppCrash) {
                session
                    .recorder
                    .warn_on_failure("opening the app again", session.device.act(&self.start()).await);
            }
            verdict = self.run_postconditions(session, verdict, &mut outputs, abandon).await;
        }
        if verdict.kind != Some(FailureKind::Device) {
            let stopping =
                async { verdict_of(session.device.act(&self.stop()).await.map(drop).map_err(Verdict::from)) };
            in_phase(session, PhaseName::Teardown, stopping).await;
        }
        verdict
    }

    /// A skill may be a check, so one that fails takes a pass back. What the agent cannot tidy is only a warning.
    async fn run_postconditions(
        &self,
        session: &Session<'_>,
        mut verdict: Verdict,
        outputs: &mut Scope,
        abandon: &CancellationToken,
    ) -> Verdict {
        let stop = abandon.child_token();
        let lasting = Session::new(session.setup, session.device, session.recorder, session.replay, &stop);
        let grace = async {
            session.cancel.cancelled().await;
            tokio::time::sleep(POSTCONDITION_GRACE_PERIOD).await;
            stop.cancel();
            std::future::pending().await
        };
        let tidying = async {
            for stage in &self.postconditions {
                let tidied = self.stage(&lasting, PhaseName::Postconditions, stage, outputs).await;
                match tidied.kind {
                    _ if tidied.is_passed() => {}
                    Some(FailureKind::Expectation) if stage.call.is_some() && verdict.is_passed() => {
                        verdict = Verdict::failure(FailureKind::Assertion, tidied.reason)
                    }
                    _ if stage.call.is_some() && verdict.is_passed() => verdict = tidied,
                    _ => session.recorder.notice(
                        AgentNoticeKind::Warning,
                        format!(
                            "The postconditions were not met, which may affect later cases: {}",
                            tidied.reason
                        ),
                    ),
                }
            }
            verdict
        };
        tokio::select! {
            verdict = tidying => verdict,
            never = grace => never,
        }
    }

    pub(super) fn start(&self) -> Action {
        Action::StartApp { package: self.app.clone(), ability: None }
    }

    fn stop(&self) -> Action {
        Action::StopApp { package: self.app.clone() }
    }

    async fn set_up(&self, session: &Session<'_>) -> UntilVerdict {
        let act = async |action| session.device.act(&action).await;
        act(self.stop()).await.map_err(setup_failure)?;
        if self.clears_data {
            act(Action::ClearAppData { package: self.app.clone() }).await.map_err(setup_failure)?;
        }
        if let Some(expanded) = self.posture.expanded {
            if !session.device.facts().foldable {
                return Err(Verdict::skipped("It needs a foldable phone."));
            }
            act(Action::Fold { expanded }).await.map_err(setup_failure)?;
        }
        // What an earlier case left in the log is not this one's doing.
        session.device.take_notices().await.map_err(setup_failure)?;
        if let Err(error) = act(self.start()).await {
            PhaseMonitor::new(self, PhaseName::Setup)
                .check_notices(&session.observer.take_notices().await?)?;
            return Err(setup_failure(error));
        }
        // The launcher stays upright, so only the app can show that the screen has turned.
        if let Some(orientation) = self.posture.orientation {
            act(Action::Rotate(orientation)).await.map_err(setup_failure)?;
        }
        Ok(())
    }

    /// Each is a phase of its own in the log.
    async fn stage(
        &self,
        session: &Session<'_>,
        phase: PhaseName,
        stage: &Stage,
        outputs: &mut Scope,
    ) -> Verdict {
        let work = async {
            let Some(call) = &stage.call else {
                let text = self
                    .fill(&stage.text, outputs)
                    .map_err(|why| Verdict::failure(FailureKind::Skill, why))?;
                return Err(self.run_goal(session, phase, &text).await);
            };
            let output = session.call_skill_as_stage(call, outputs, self, phase).await?;
            outputs.extend(stage.output_as.clone().map(|name| (name, output)));
            Ok(())
        };
        in_phase(session, phase, async { verdict_of(work.await) }).await
    }

    async fn run_goal(&self, session: &Session<'_>, phase: PhaseName, text: &str) -> Verdict {
        let goal = session.recorder.redactor().goal(text);
        run_goal(session, Task { case: Some(PhaseMonitor::new(self, phase)), ..Task::new(&goal) }).await
    }

    async fn save_device_logs(&self, session: &Session<'_>, verdict: &Verdict) {
        let keep = |name, text: String| {
            session.recorder.save(name, session.recorder.redactor().text(&text).as_bytes())
        };
        if !session.recorder.is_stored() {
            return;
        }
        if let Some(lines) = session
            .recorder
            .warn_on_failure("fetching the system log", session.device.recent_log(LOG_LINES_KEPT).await)
        {
            keep("hilog.txt", lines.iter().map(|line| format!("{line}\n")).collect());
        }
        if verdict.kind == Some(FailureKind::AppCrash)
            && let Some(Some(report)) = session
                .recorder
                .warn_on_failure("fetching the fault log", session.device.fault_log(&self.app).await)
        {
            keep("faultlog.txt", report);
        }
    }
}

//! Running a case's phases: setup, preconditions, test, postconditions and teardown.

use device::DeviceError;
use events::{Action, AgentNoticeKind, Body, FailureKind, PhaseFinished, PhaseName, PhaseStarted, Status};
use runs::layout::{FAULT_LOG_FILE, HILOG_FILE};
use serde_json::Value;
use skills::Scope;
use tokio_util::sync::CancellationToken;

use super::{CaseCondition, CasePlan, PhaseMonitor};
use crate::session::Session;
use crate::step_loop::{Task, run_goal};
use crate::verdict::{UntilVerdict, Verdict};

const LOG_LINES_KEPT: usize = 3000;
/// Postconditions may go on for this long after a deadline, so that the next run does not start from this one's
/// leftovers.
const POSTCONDITION_GRACE_PERIOD: std::time::Duration = std::time::Duration::from_secs(60);

/// Runs `work` between the events that start and finish `phase`.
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
    let is_device_failure = error.is_lost() || matches!(error, DeviceError::Locked | DeviceError::PinRefused);
    Verdict::failure(if is_device_failure { FailureKind::Device } else { FailureKind::Setup }, error)
}

impl CasePlan {
    /// Runs every phase of the case. The postconditions still run after the session is cancelled, unless `abandon` is.
    pub(crate) async fn run(&self, session: &Session<'_>, abandon: &CancellationToken) -> Verdict {
        let setting_up = async {
            let outcome = session.cancel.run_until_cancelled(self.set_up(session)).await;
            outcome.map_or_else(Verdict::interrupted, verdict_of)
        };
        let mut verdict = in_phase(session, PhaseName::Setup, setting_up).await;
        let was_set_up = verdict.is_passed();
        let mut outputs: Scope =
            self.stages().filter_map(|stage| Some((stage.output_as.clone()?, Value::Null))).collect();
        if was_set_up {
            verdict = self.run_preconditions_and_test(session, &mut outputs).await;
        }
        let has_final_screen = verdict.is_passed() && session.reuse_last_screen_as_final();
        if !has_final_screen {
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
                self.relaunch(session).await;
            }
            verdict = self.run_postconditions(session, verdict, &mut outputs, abandon).await;
        }
        if verdict.kind != Some(FailureKind::Device) {
            let stopping = async {
                verdict_of(session.device.act(&self.stop_app()).await.map(drop).map_err(Verdict::from))
            };
            in_phase(session, PhaseName::Teardown, stopping).await;
        }
        verdict
    }

    async fn run_preconditions_and_test(&self, session: &Session<'_>, outputs: &mut Scope) -> Verdict {
        for stage in &self.preconditions {
            let verdict = self.run_stage(session, PhaseName::Preconditions, stage, outputs).await;
            if verdict.kind == Some(FailureKind::Expectation) {
                return Verdict::failure(
                    FailureKind::Precondition,
                    format!("Precondition failed: {}", verdict.reason),
                );
            }
            if !verdict.is_passed() {
                return verdict;
            }
        }
        let testing = async {
            match self.filled(outputs) {
                Ok(plan) => plan.run_goal(session, PhaseName::Test, &plan.steps).await,
                Err(verdict) => verdict,
            }
        };
        in_phase(session, PhaseName::Test, testing).await
    }

    /// Runs the postconditions, and returns the case's verdict after them.
    ///
    /// A skill may be a check, so a skill that fails turns a pass into a failure. If the agent fails to clean up,
    /// that is only a warning.
    async fn run_postconditions(
        &self,
        session: &Session<'_>,
        mut verdict: Verdict,
        outputs: &mut Scope,
        abandon: &CancellationToken,
    ) -> Verdict {
        let stop = abandon.child_token();
        let own_session =
            Session::new(session.setup, session.device, session.recorder, session.replay, &stop);
        let grace = async {
            session.cancel.cancelled().await;
            tokio::time::sleep(POSTCONDITION_GRACE_PERIOD).await;
            stop.cancel();
            std::future::pending().await
        };
        let running = async {
            for stage in &self.postconditions {
                let outcome = self.run_stage(&own_session, PhaseName::Postconditions, stage, outputs).await;
                if outcome.is_passed() {
                    continue;
                }
                if stage.call.is_none() || !verdict.is_passed() {
                    let warning = format!(
                        "The postconditions were not met, which may affect later cases: {}",
                        outcome.reason
                    );
                    session.recorder.notice(AgentNoticeKind::Warning, warning);
                } else if outcome.kind == Some(FailureKind::Expectation) {
                    verdict = Verdict::failure(FailureKind::Assertion, outcome.reason);
                } else {
                    verdict = outcome;
                }
            }
            verdict
        };
        tokio::select! {
            verdict = running => verdict,
            never = grace => never,
        }
    }

    /// Opens the app under test again. Returns false, and records a warning, if that fails.
    pub(super) async fn relaunch(&self, session: &Session<'_>) -> bool {
        let outcome = session.device.act(&self.start_app()).await;
        session.recorder.warn_on_failure("opening the app again", outcome).is_some()
    }

    fn start_app(&self) -> Action {
        Action::StartApp { package: self.app.clone(), ability: None }
    }

    fn stop_app(&self) -> Action {
        Action::StopApp { package: self.app.clone() }
    }

    async fn set_up(&self, session: &Session<'_>) -> UntilVerdict {
        let act = async |action| session.device.act(&action).await;
        act(self.stop_app()).await.map_err(setup_failure)?;
        if self.clears_data {
            act(Action::ClearAppData { package: self.app.clone() }).await.map_err(setup_failure)?;
        }
        if let Some(expanded) = self.posture.expanded {
            if !session.device.facts().foldable {
                return Err(Verdict::skipped("It needs a foldable phone."));
            }
            act(Action::Fold { expanded }).await.map_err(setup_failure)?;
        }
        // Discard the notices from earlier cases, so that their crashes do not count against this case.
        session.device.take_notices().await.map_err(setup_failure)?;
        if let Err(error) = act(self.start_app()).await {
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

    /// Runs one precondition or postcondition, which the log shows as a phase of its own.
    async fn run_stage(
        &self,
        session: &Session<'_>,
        phase: PhaseName,
        stage: &CaseCondition,
        outputs: &mut Scope,
    ) -> Verdict {
        let work = async {
            let Some(call) = &stage.call else {
                let text = self.fill(&stage.text, outputs)?;
                return Err(self.run_goal(session, phase, &text).await);
            };
            let output = session.call_skill_as_stage(call, outputs, self, phase).await?;
            outputs.extend(stage.output_as.clone().map(|name| (name, output)));
            Ok(())
        };
        in_phase(session, phase, async { verdict_of(work.await) }).await
    }

    async fn run_goal(&self, session: &Session<'_>, phase: PhaseName, text: &str) -> Verdict {
        let goal = session.recorder.redactor().redact_goal(text);
        run_goal(session, Task { case: Some(PhaseMonitor::new(self, phase)), ..Task::new(&goal) }).await
    }

    /// Saves the phone's system log, and after a crash its fault log too.
    async fn save_device_logs(&self, session: &Session<'_>, verdict: &Verdict) {
        let recorder = session.recorder;
        if !recorder.is_stored() {
            return;
        }
        let save =
            |name, text: String| recorder.save(name, recorder.redactor().redact_text(&text).as_bytes());
        let system_log = session.device.recent_log(LOG_LINES_KEPT).await;
        if let Some(lines) = recorder.warn_on_failure("fetching the system log", system_log) {
            save(HILOG_FILE, lines.iter().map(|line| format!("{line}\n")).collect());
        }
        if verdict.kind == Some(FailureKind::AppCrash) {
            let fault_log = session.device.fault_log(&self.app).await;
            if let Some(Some(report)) = recorder.warn_on_failure("fetching the fault log", fault_log) {
                save(FAULT_LOG_FILE, report);
            }
        }
    }
}

//! Tracks which steps of a plan are done, and derives that from the events in a log.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use events::{AgentNoticeKind, Body, Event, Json, Run, SECRET_PREFIX, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::passwords::{InputPasswords, labelled_texts};
use super::schemas::FieldSchemas;
use super::{InputArguments, InputError, Plan};
use crate::Scope;
use crate::contract::{add_defaults, validate};
use crate::redaction::redact_json;

/// Everything that is needed to run a plan again. It is stored as the `config` of the run's first event.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RecordedPlan {
    /// The plan's JSON, without the defaults that hold a password.
    pub plan: Value,
    /// The inputs, with a placeholder for each password.
    pub inputs: Scope,
    /// The folders in which skills were searched, apart from the folder of installed skills.
    pub folders: Vec<PathBuf>,
    /// The statuses that `--from` carried over from an earlier run, by step name.
    #[serde(rename = "kept", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub carried_over: BTreeMap<String, StepStatus>,
}

/// How far a step has got. A step without a status has not started, or is known to have failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepStatus {
    /// The step finished with this output. A skipped step has the output null.
    Done(Value),
    /// The user supplied this output with `--given`. It is not in the log yet.
    Given(Value),
    /// The skill has no answer yet, and must be called again with this state.
    Pending(Value),
    /// The step started, and may or may not have done its work.
    Unknown,
}

/// The inputs of a plan's run, and the status of each step.
pub struct PlanProgress {
    pub(super) recorded: RecordedPlan,
    pub(super) passwords: InputPasswords,
    /// The status of each step, by its name.
    pub(super) statuses: HashMap<String, StepStatus>,
    /// The folder of the run that is being resumed. A new run has none.
    pub(super) dir: Option<PathBuf>,
    /// The events that are in that run's log already.
    pub(super) events: Vec<Event>,
}

impl PlanProgress {
    /// Prepares a new run of `plan`. It adds the defaults to the inputs, and validates them.
    pub fn new(plan: &Plan, arguments: &InputArguments) -> Result<Self, InputError> {
        let mut inputs = Value::from(arguments.parse(&plan.definition["inputs"])?);
        add_defaults(&plan.input_schema.definition, &mut inputs);
        reject_placeholders(&inputs)?;
        let recorded = RecordedPlan {
            plan: plan.definition.clone(),
            inputs: inputs.as_object().cloned().unwrap_or_default(),
            ..RecordedPlan::default()
        };
        let progress = Self::from_recorded(recorded, &plan.field_schemas);
        validate(&plan.input_schema, "inputs", &inputs)
            .map_err(|error| InputError::Invalid(error.redact(&progress.passwords.redactor)))?;
        Ok(progress)
    }

    /// Passwords are extracted here for logs too, because the logs of earlier releases contain them.
    pub(super) fn from_recorded(mut recorded: RecordedPlan, field_schemas: &FieldSchemas) -> Self {
        let passwords = InputPasswords::extract(&mut recorded.inputs, &recorded.plan, field_schemas);
        passwords.remove_password_defaults(&mut recorded.plan, field_schemas);
        Self {
            passwords,
            statuses: recorded.carried_over.clone().into_iter().collect(),
            recorded,
            dir: None,
            events: Vec::new(),
        }
    }

    /// Returns the folder of the run that is being resumed, or `None` for a new run.
    pub fn dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }

    /// Returns the plan's output if the recorded run has passed already.
    pub fn passed_output(&self) -> Option<Value> {
        let run = Run::fold(&self.events);
        (run.status() == Status::Passed).then(|| redact_json(output_of(&run), &self.passwords.redactor))
    }

    /// Returns the name and value of each password among the inputs. A goal refers to one as
    /// `${secret:NAME}`, so the [`GoalRunner`](crate::GoalRunner) must be able to type and redact them.
    pub fn input_passwords(&self) -> impl Iterator<Item = (&str, &str)> {
        self.passwords.values()
    }

    /// Returns the strings of the plan as `key: string`. The caller finds the passwords that they state, and
    /// adds those to [`PlanRun::redactor`](super::PlanRun::redactor).
    pub fn plan_texts(&self) -> Vec<String> {
        let texts = labelled_texts("", &self.recorded.plan);
        texts.iter().map(|text| self.passwords.redactor.redact_text(text).into_owned()).collect()
    }

    /// Returns the inputs as the steps see them, with the real value of each known password.
    pub(super) fn real_inputs(&self) -> Value {
        self.passwords.restore_inputs(&self.recorded.inputs)
    }
}

/// Returns the output of a plan's run, which is the output of its last step. It is null if there is none.
pub fn output_of(run: &Run) -> Value {
    run.finished
        .as_ref()
        .and_then(|finished| finished.output.as_ref())
        .map(Json::to_value)
        .unwrap_or_default()
}

/// A placeholder in an expression's value is never filled in, so one in an input would reach a skill as it is.
pub(super) fn reject_placeholders(inputs: &Value) -> Result<(), InputError> {
    if inputs.to_string().contains(SECRET_PREFIX) { Err(InputError::ContainsPlaceholder) } else { Ok(()) }
}

/// What is known about one numbered step of the log while its events are read.
#[derive(Default)]
struct LoggedStep<'a> {
    name: &'a str,
    /// The id of the step's latest call. Calls to dependencies do not count.
    call_id: &'a str,
    /// That call failed, but may have done its work.
    is_unconfirmed: bool,
}

/// Updates `statuses`, which are by step name, with what `events` say.
pub(super) fn apply_events(statuses: &mut HashMap<String, StepStatus>, events: &[Event]) {
    let mut steps = HashMap::<u32, LoggedStep>::new();
    for event in events {
        let Some(number) = event.step else { continue };
        let step = steps.entry(number).or_default();
        let status = match &event.body {
            Body::StepStarted(started) => {
                step.name = started.name.as_deref().unwrap_or("");
                continue;
            }
            Body::ToolCalled(called) if called.parent.is_none() => {
                step.call_id = &called.call_id;
                step.is_unconfirmed = false;
                // Polling a pending call starts no new work, so the step stays pending.
                if let Some(StepStatus::Pending(_)) = statuses.get(step.name) {
                    continue;
                }
                StepStatus::Unknown
            }
            Body::SkillPending(pending) if pending.call_id == step.call_id => {
                StepStatus::Pending(pending.state.as_ref().map(Json::to_value).unwrap_or_default())
            }
            Body::AgentNotice(notice) => {
                if notice.kind == AgentNoticeKind::Skipped {
                    StepStatus::Done(Value::Null)
                } else if notice.kind == AgentNoticeKind::UnknownOutcome {
                    step.is_unconfirmed = true;
                    StepStatus::Unknown
                } else {
                    continue;
                }
            }
            Body::ToolReturned(returned) if returned.call_id == step.call_id => {
                if returned.has_succeeded() {
                    let output = returned.result.as_deref().and_then(|text| serde_json::from_str(text).ok());
                    output.map_or(StepStatus::Unknown, StepStatus::Done)
                } else if step.is_unconfirmed {
                    StepStatus::Unknown
                } else {
                    statuses.remove(step.name);
                    continue;
                }
            }
            _ => continue,
        };
        statuses.insert(step.name.to_owned(), status);
    }
}

#[cfg(test)]
mod tests {
    use events::{AgentNotice, SkillPending, StepStarted, Timestamp, ToolCalled, ToolReturned};
    use serde_json::json;

    use super::*;

    fn body(word: &str) -> Body {
        let called = |call_id: &str, parent: Option<&str>| {
            let parent = parent.map(str::to_owned);
            Body::ToolCalled(Box::new(ToolCalled {
                call_id: call_id.into(),
                parent,
                ..ToolCalled::default()
            }))
        };
        let returned = |call_id: &str, ok, result: &str| {
            let result = Some(result.to_owned());
            Body::ToolReturned(ToolReturned {
                call_id: call_id.into(),
                ok: Some(ok),
                result,
                duration_ms: None,
            })
        };
        let notice = |kind| Body::AgentNotice(AgentNotice { kind, text: String::new() });
        match word {
            "start" => Body::StepStarted(StepStarted { name: Some("a".into()) }),
            "call" => called("own", None),
            "call_dependency" => called("inner", Some("own")),
            "ok" => returned("own", true, "{}"),
            "unreadable" => returned("own", true, "{"),
            "error" => returned("own", false, "no"),
            "dependency_ok" => returned("inner", true, "{}"),
            "pending" => {
                Body::SkillPending(SkillPending { call_id: "own".into(), state: Some(json!(7).into()) })
            }
            "skipped" => notice(AgentNoticeKind::Skipped),
            "unconfirmed" => notice(AgentNoticeKind::UnknownOutcome),
            _ => panic!("{word}"),
        }
    }

    /// Each word of `log` is one event of the step `a`. Each `start` begins a new numbered step.
    #[track_caller]
    fn check(log: &str, expected: Option<StepStatus>) {
        let mut events = Vec::new();
        let mut number = 0;
        for word in log.split(' ') {
            number += u32::from(word == "start");
            events.push(Event {
                seq: 0,
                ts: Timestamp::default(),
                step: Some(number),
                body: body(word),
                extra: None,
            });
        }
        let mut statuses = HashMap::new();
        apply_events(&mut statuses, &events);
        assert_eq!(statuses.remove("a"), expected);
    }

    #[test]
    fn a_step_is_done_once_its_own_call_returns_an_output() {
        check("start call ok", Some(StepStatus::Done(json!({}))));
        check("start call error call ok", Some(StepStatus::Done(json!({}))));
        check("start skipped", Some(StepStatus::Done(Value::Null)));
        check("start call call_dependency dependency_ok", Some(StepStatus::Unknown));
        check("start call unreadable", Some(StepStatus::Unknown));
    }

    #[test]
    fn a_step_can_run_again_only_if_it_is_known_to_have_failed() {
        check("start", None);
        check("start call error", None);
        check("start call", Some(StepStatus::Unknown));
        check("start call unconfirmed error", Some(StepStatus::Unknown));
        check("start call unconfirmed error call error", None);
    }

    #[test]
    fn a_pending_step_stays_pending_until_it_has_a_result() {
        check("start call pending", Some(StepStatus::Pending(json!(7))));
        check("start call pending start call", Some(StepStatus::Pending(json!(7))));
        check("start call pending start call error", None);
    }
}

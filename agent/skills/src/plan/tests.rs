//! Runs and resumes plans whose inputs have passwords. The skills are shell scripts.

use std::collections::BTreeMap;
use std::fs;

use async_trait::async_trait;
use events::{Redactor, Run, Status, TRACE_LOG};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::testing::Workspace;
use crate::{EventSink, GoalRunner, SkillError, SkillGoal};

const PLACEHOLDER: &str = "${secret:PLAN_INPUT_PASSWORD}";

/// Has the skills `echo`, `wait`, `sign_in`, `login`, and `gate`, which fails until it is opened.
struct Fixture {
    workspace: Workspace,
    goals: Mutex<Vec<String>>,
}

#[async_trait]
impl GoalRunner for Fixture {
    async fn run_goal(&self, goal: SkillGoal<'_>, _: &dyn EventSink) -> Result<Value, SkillError> {
        self.goals.lock().push(goal.text.to_owned());
        Ok(json!({}))
    }
}

fn arguments(pairs: &[(&str, &str)]) -> InputArguments {
    let pairs = pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    InputArguments { pairs, file: None }
}

impl Fixture {
    fn new() -> Self {
        let workspace = Workspace::new();
        let echo = r#"reply "\"result\":$params""#;
        let refuse = r#"echo "$params" >&2; reply '"error":{"code":409,"message":"closed"}'"#;
        let pending = r#"reply "\"error\":{\"code\":202,\"message\":\"\",\"data\":{\"retry_after\":0,\"state\":$params}}""#;
        workspace.add_skill("first/echo", json!({}), echo);
        workspace.add_skill(
            "first/gate",
            json!({}),
            &format!("if [ -e ../../open ]; then {echo}; else {refuse}; fi"),
        );
        workspace.add_skill("first/crash", json!({}), r#"echo "$params" >&2"#);
        workspace.add_skill(
            "first/wait",
            json!({}),
            &format!("case $params in *_state*) {echo};; *) {pending};; esac"),
        );
        workspace.add_skill("first/sign_in", json!({"goal": "Sign in with ${input.with}"}), "");
        let properties = json!({
            "token": {"type": "string", "writeOnly": true},
            "key": {"type": "string", "format": "password"},
            "keys": {"writeOnly": true},
            "password": {"type": "string", "maxLength": 30},
            "pin": {"type": "integer"},
        });
        let input = json!({"properties": properties, "additionalProperties": true});
        workspace.add_skill("first/login", json!({"input": input}), echo);
        Self { workspace, goals: Mutex::default() }
    }

    async fn start(&self, steps: Value, password: &str) -> Run {
        let definition =
            json!({"name": "p", "inputs": {"user": {"default": "bob"}, "password": {}}, "steps": steps});
        let plan = Plan::parse_and_check(&definition, &self.workspace.engine().registry).unwrap();
        self.execute(&plan, &PlanProgress::new(&plan, &arguments(&[("password", password)])).unwrap(), "run")
            .await
    }

    fn plan_for_login(&self, inputs: &[(&str, &str)]) -> Result<(Plan, InputArguments), PlanError> {
        let engine = self.workspace.engine();
        let skill = engine.registry.resolve(&"login".parse().unwrap()).unwrap();
        Plan::for_skill(&skill, &arguments(inputs), &engine.registry)
    }

    async fn start_plan(&self, definition: Value, inputs: &[(&str, &str)]) -> Run {
        let plan = Plan::parse_and_check(&definition, &self.workspace.engine().registry).unwrap();
        self.execute(&plan, &PlanProgress::new(&plan, &arguments(inputs)).unwrap(), "run").await
    }

    /// Opens the gate and resumes. With `from`, the new run is in the folder `new_run`.
    async fn resume(&self, inputs: &[(&str, &str)], from: Option<&str>) -> Result<Run, ResumeError> {
        fs::write(self.workspace.path("open"), "").unwrap();
        let mut progress = PlanProgress::load(&self.workspace.path("run"), &arguments(inputs))?;
        let options = ResumeOptions { from: from.map(str::to_owned), ..ResumeOptions::default() };
        let plan = progress.prepare_resume(&options, &self.workspace.engine().registry)?;
        Ok(self.execute(&plan, &progress, if progress.dir().is_some() { "run" } else { "new_run" }).await)
    }

    async fn execute(&self, plan: &Plan, progress: &PlanProgress, folder: &str) -> Run {
        let run = PlanRun {
            engine: &self.workspace.engine(),
            plan,
            progress,
            dir: &self.workspace.path(folder),
            labels: BTreeMap::new(),
            redactor: Redactor::default(),
            listener: &|_, _| {},
            goal_runner: self,
            cancel: &CancellationToken::new(),
        };
        let run = run.execute().await.unwrap();
        // A process that another test is starting holds a copy of the log's lock until it calls `exec`.
        while events::is_being_written(&self.workspace.path(folder).join(TRACE_LOG)) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        run
    }

    fn log(&self, folder: &str) -> String {
        fs::read_to_string(self.workspace.path(folder).join(TRACE_LOG)).unwrap()
    }

    fn last_params(&self) -> Value {
        let calls = fs::read_to_string(self.workspace.path("calls")).unwrap();
        serde_json::from_str::<Value>(calls.lines().last().unwrap()).unwrap()["params"].take()
    }
}

/// The gate is between a step that returns the password and a step with the given `inputs`.
fn gated_steps(inputs: Value) -> Value {
    json!([
        {"name": "account", "skill": "echo", "inputs": {"user": "${inputs.user}", "key": "${inputs.password}"}},
        {"name": "gate", "skill": "gate", "after": ["account"]},
        {"name": "last", "skill": "echo", "after": ["gate"], "inputs": inputs},
    ])
}

#[tokio::test]
async fn programs_get_the_password_and_the_log_and_goals_get_its_placeholder() {
    for (password, value) in
        [("swordfish", json!("swordfish")), ("Zq", json!("Zq")), ("918273645", json!(918273645))]
    {
        let fixture = Fixture::new();
        let steps = json!([
            {"name": "job", "skill": "wait", "inputs": {"key": "${inputs.password}"}},
            {"name": "goal", "skill": "sign_in", "inputs": {"with": "${job.key}"}},
            {"name": "last", "skill": "echo", "inputs": {"key": "${job.key}"}},
        ]);
        let run = fixture.start(steps, password).await;
        assert_eq!(output_of(&run), json!({"key": PLACEHOLDER}));
        assert_eq!(fixture.last_params(), json!({"key": value}));
        assert_eq!(*fixture.goals.lock(), [format!("Sign in with {PLACEHOLDER}")]);
        assert!(!fixture.log("run").contains(password));
    }
}

#[tokio::test]
async fn an_error_shows_no_part_of_the_password() {
    let password = format!("swordfish{}", "x".repeat(300));
    for (skill, key) in [("crash", "${inputs.password}"), ("echo", "${inputs.password * 2}")] {
        let fixture = Fixture::new();
        let run =
            fixture.start(json!([{"name": "a", "skill": skill, "inputs": {"key": key}}]), &password).await;
        assert!(run.reason().unwrap().contains(PLACEHOLDER), "{:?}", run.reason());
        assert!(!fixture.log("run").contains("swordfish"));
    }
}

#[tokio::test]
async fn resuming_asks_for_a_password_only_if_a_remaining_step_needs_it() {
    for (expression, is_needed, expected) in [
        ("${inputs.password}", true, "swordfish"),
        ("${account.key}", true, "swordfish"),
        ("swordfish", true, "swordfish"),
        ("${inputs.user}", false, "bob"),
        ("${account.user}", false, "bob"),
    ] {
        let fixture = Fixture::new();
        assert_eq!(
            fixture.start(gated_steps(json!({"x": expression})), "swordfish").await.status(),
            Status::Failed
        );
        let log = fixture.log("run");
        let mut result = fixture.resume(&[], None).await;
        if is_needed {
            let error = result.map(|run| run.status()).expect_err(expression);
            assert!(
                matches!(&error, ResumeError::MissingPasswords(names) if names == &["password"]),
                "{error}"
            );
            assert_eq!(fixture.log("run"), log);
            result = fixture.resume(&[("password", "swordfish")], None).await;
        }
        assert_eq!(result.unwrap().status(), Status::Passed, "{expression}");
        assert_eq!(fixture.last_params(), json!({"x": expected}));
        assert!(!fixture.log("run").contains("swordfish"));
    }
}

#[tokio::test]
async fn a_log_that_holds_the_password_resumes_without_repeating_it() {
    let fixture = Fixture::new();
    fixture.start(gated_steps(json!({"x": "${[inputs.password, account.key]}"})), "swordfish").await;
    let old_log = fixture.log("run").replace(PLACEHOLDER, "swordfish");
    fs::write(fixture.workspace.path("run").join(TRACE_LOG), &old_log).unwrap();

    for from in [None, Some("last")] {
        assert_eq!(fixture.resume(&[], from).await.unwrap().status(), Status::Passed);
        assert_eq!(fixture.last_params(), json!({"x": ["swordfish", "swordfish"]}));
    }
    assert!(!fixture.log("run")[old_log.len()..].contains("swordfish"));
    assert!(!fixture.log("new_run").contains("swordfish"));
}

#[tokio::test]
async fn a_single_skill_gets_its_password_and_the_log_does_not() {
    for (name, text, value) in [
        ("token", "Tok998877", json!("Tok998877")),
        ("key", "99887766", json!("99887766")),
        ("password", "horse battery", json!("horse battery")),
        ("password", "zq3", json!("zq3")),
        ("password", "甲乙丙丁戊己", json!("甲乙丙丁戊己")),
        ("password", "a${b}c", json!("a${b}c")),
        ("pin", "91827364", json!(91827364)),
        ("pay-pin", "91827364", json!(91827364)),
        ("密码", "zq3", json!("zq3")),
    ] {
        let fixture = Fixture::new();
        let (plan, inputs) = fixture.plan_for_login(&[(name, text), ("user", "${bob}")]).unwrap();
        let progress = PlanProgress::new(&plan, &inputs).unwrap();
        for plan_text in progress.plan_texts() {
            assert!(events::stated_passwords(&plan_text).is_empty(), "{plan_text}");
        }
        assert_eq!(fixture.execute(&plan, &progress, "run").await.status(), Status::Passed, "{name}");
        assert_eq!(fixture.last_params(), json!({name: value, "user": "${bob}"}));
        assert!(!fixture.log("run").contains(text), "{}", fixture.log("run"));

        let missing = fixture.resume(&[], Some("call")).await;
        assert!(matches!(missing, Err(ResumeError::MissingPasswords(names)) if names == [name]));
        assert_eq!(fixture.resume(&[(name, text)], Some("call")).await.unwrap().status(), Status::Passed);
        assert_eq!(fixture.last_params()[name], value);
    }
}

#[test]
fn a_declared_secret_stays_in_the_step_of_a_single_skill() {
    let given = [("token", "${secret:A}"), ("keys", r#"{"a": "${secret:B}", "b": "zq3"}"#)];
    let (plan, inputs) = Fixture::new().plan_for_login(&given).unwrap();
    let expected =
        json!({"token": "${secret:A}", "keys": {"a": "${secret:B}", "b": r#"${inputs["keys_b"]}"#}});
    assert_eq!(plan.definition["steps"][0]["inputs"], expected);
    let progress = PlanProgress::new(&plan, &inputs).unwrap();
    assert_eq!(Vec::from_iter(progress.input_passwords()), [("PLAN_INPUT_KEYS_B", "zq3")]);
}

#[test]
fn a_wrong_password_for_a_single_skill_is_refused_and_not_shown() {
    for (name, text) in [("pin", "918273x".to_owned()), ("password", "918273x".repeat(50))] {
        let error = Fixture::new().plan_for_login(&[(name, &text)]).err().unwrap().to_string();
        assert!(error.starts_with(&format!("inputs.{name}: ")) && !error.contains("918273"), "{error}");
    }
}

#[tokio::test]
async fn an_input_is_a_password_if_a_step_passes_it_to_a_password_field() {
    for (inputs, is_recorded) in [
        (json!({"token": "${inputs.t}"}), false),
        (json!({"key": "${inputs['t']}"}), false),
        (json!({"keys": [{"a": "${inputs.t}"}]}), false),
        (json!({"user": "${inputs.t}"}), true),
    ] {
        let fixture = Fixture::new();
        let steps = json!([{"name": "a", "skill": "login", "inputs": inputs}]);
        fixture.start_plan(json!({"name": "p", "inputs": {"t": {}}, "steps": steps}), &[("t", "zq3")]).await;
        assert!(fixture.last_params().to_string().contains("zq3"));
        assert_eq!(fixture.log("run").contains("zq3"), is_recorded, "{inputs}");
    }
}

#[tokio::test]
async fn the_default_of_a_password_is_not_recorded() {
    let inputs = json!({
        "user": {"default": "bob"},
        "pin": {"type": "integer", "default": 91827364},
        "password": {"type": "string", "default": "Zq7x"},
    });
    let definition =
        json!({"name": "p", "inputs": inputs, "steps": gated_steps(json!({"x": "${inputs.pin}"}))});
    for given in [&[][..], &[("pin", "55667788"), ("password", "other")]] {
        let fixture = Fixture::new();
        fixture.start_plan(definition.clone(), given).await;
        let missing = fixture.resume(&[], None).await;
        assert!(matches!(missing, Err(ResumeError::MissingPasswords(names)) if names == ["pin"]));
        assert_eq!(fixture.resume(&[("pin", "91827364")], None).await.unwrap().status(), Status::Passed);
        assert_eq!(fixture.last_params(), json!({"x": 91827364}));
        let log = fixture.log("run");
        assert!(!log.contains("91827364") && !log.contains("Zq7x"), "{log}");
        assert!(log.contains(r#""default":"bob""#), "{log}");
    }
}

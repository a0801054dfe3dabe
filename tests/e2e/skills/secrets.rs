//! Secrets that come back from skills, and passwords in the inputs of plans.

use serde_json::json;

use super::ECHO;
use crate::support::{Lab, Sandbox, assert_has, assert_lacks, read, write};

#[test]
fn a_secret_that_another_step_reads_back_is_redacted_as_a_text_a_name_or_a_number() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TOKEN", "s3cr3t-t0ken");
    sandbox.set("PIN", "918273");
    sandbox.skill("put", json!({}), "result {}");
    sandbox.skill(
        "get",
        json!({}),
        r#"result '{"text":"is s3cr3t-t0ken","by":{"s3cr3t-t0ken":1},"pin":918273}'"#,
    );
    let steps = "
  - {name: put, skill: put, inputs: {token: '${secret:TOKEN}', pin: '${secret:PIN}'}}
  - {name: get, skill: get, after: [put]}";
    assert_eq!(
        sandbox.plan(steps, &[]).output(),
        json!({"text": "is ${secret:TOKEN}", "by": {"${secret:TOKEN}": 1}, "pin": "${secret:PIN}"})
    );
    assert_lacks(&read(sandbox.newest_plan().join("trace.jsonl")), "s3cr3t");
}

#[test]
fn a_password_in_an_input_is_not_stored_or_printed_and_resuming_asks_for_it_again() {
    let lab = Lab::new();
    let goal = "Open the shop, sign in as bob with password ${input.key}";
    let manifest = json!({"name": "sign_in", "version": "1.0.0", "description": "A goal", "goal": goal, "input": super::anything(), "output": {}});
    write(lab.path("skills/sign_in/skill.yaml"), manifest.to_string());
    lab.skill("echo", json!({}), ECHO);
    lab.skill("gate", json!({}), "[ -e ../../open ] && result {} || error 409 no");
    let plan = "
name: test
inputs: {password: {type: string}}
steps:
  - {name: account, skill: echo, inputs: {key: '${inputs.password}'}}
  - {name: gate, skill: gate, after: [account]}
  - {name: sign_in, skill: sign_in, after: [gate], inputs: {key: '${inputs.password}'}}
  - {name: last, skill: echo, after: [sign_in], inputs: {key: '${account.key}'}}";
    write(lab.path("plan.yaml"), plan);
    let failed = lab.run(&["plan", "run", "plan.yaml", "password=swordfish"]).exits(1);

    write(lab.path("open"), "");
    let dir = lab.newest_plan();
    let resume = |inputs: &[&str]| lab.run(&[&["plan", "resume", dir.to_str().unwrap()], inputs].concat());
    assert_has(&resume(&[]).exits(2).stderr, "need these inputs again: password");
    assert_eq!(lab.methods_called(), ["echo", "gate"]);

    let resumed = resume(&["password=swordfish"]).exits(0);
    for text in [&failed.stdout, &failed.stderr, &resumed.stdout, &resumed.stderr] {
        assert_lacks(text, "swordfish");
    }
    assert_lacks(&(lab.all_that_is_stored() + &lab.prompts().concat()), "swordfish");
    assert_eq!(resumed.output(), json!({"key": "${secret:PLAN_INPUT_PASSWORD}"}));
    assert_eq!(lab.calls().last().unwrap()["params"], json!({"key": "swordfish"}));
    assert_eq!(lab.phone().state().user.as_deref(), Some("bob"));
}

//! Secrets that come back from skills.

use serde_json::json;

use crate::support::{Sandbox, assert_lacks, read};

#[test]
fn a_secret_that_another_step_reads_back_is_masked_as_a_text_a_name_or_a_number() {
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

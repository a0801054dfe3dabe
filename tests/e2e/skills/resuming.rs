//! `plan resume`.

use std::collections::HashSet;
use std::process::Stdio;

use serde_json::{Value, json};

use super::ECHO;
use crate::support::collector::Collector;
use crate::support::lab::{interrupt, kill};
use crate::support::{Sandbox, assert_has, assert_lacks, read, wait_until, write};

/// These steps include a fork, a skip, an `on` rule, a retry and a pending call.
/// Each call's `of` names its step.
const STEPS: &str = "
  - {name: seed, skill: act, inputs: {of: seed, n: 2}, on: [{skill: act, inputs: {of: seed.on1}}]}
  - {name: left, skill: flaky, inputs: {of: left, n: '${seed.n * 10}'}}
  - {name: right, skill: inbox, inputs: {of: right, n: '${seed.n + 1}'}}
  - {name: unneeded, skill: act, when: seed.n > 5}
  - {name: sum, skill: act, inputs: {of: sum, n: '${left.n + right.n}', extra: '${unneeded.n}'}}";

fn with_skills(are_safe: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.skill("act", json!({"safe_to_repeat": are_safe}), ECHO);
    let flaky = format!("[ -e ../../tried ] && {ECHO} || {{ touch ../../tried; error 503 busy; }}");
    sandbox.skill("flaky", json!({"safe_to_repeat": are_safe, "retry": {"attempts": 2, "delay": 0}}), &flaky);
    let inbox = format!(
        r#"case $params in *_state*) {ECHO};; *) error 202 wait '{{"retry_after":0,"state":7}}';; esac"#
    );
    sandbox.skill("inbox", json!({"safe_to_repeat": are_safe}), &inbox);
    sandbox
}

/// Returns the steps whose last call returned an output, those that are pending, and those still running.
fn steps_by_status(lines: &[&str]) -> [HashSet<String>; 3] {
    let events: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut sets: [HashSet<_>; 3] = Default::default();
    for started in events.iter().filter(|event| event["type"] == "step_started") {
        let is_of_a_call =
            |event: &&Value| event["step"] == started["step"] && event.get("call_id").is_some();
        let set = match events.iter().rfind(is_of_a_call) {
            Some(last) if last["ok"] == true => 0,
            Some(last) if last["type"] == "skill_pending" => 1,
            Some(last) if last["type"] == "tool_called" => 2,
            _ => continue,
        };
        sets[set].insert(started["name"].as_str().unwrap().to_owned());
    }
    sets
}

/// Killing the process leaves the first lines of the log, and perhaps a part of the next line.
#[test]
fn killed_at_each_of_its_events_a_plan_resumes_to_the_same_result_and_repeats_nothing_it_should_not() {
    for are_safe in [true, false] {
        let sandbox = with_skills(are_safe);
        let result = sandbox.plan(STEPS, &[]).output();
        assert_eq!(result, json!({"of": "sum", "n": 23}));
        let (dir, log) = (sandbox.newest_plan(), read(sandbox.newest_plan().join("trace.jsonl")));
        let lines: Vec<_> = log.lines().collect();
        assert!(lines.len() > 25);
        for kept in 1..lines.len() {
            write(
                dir.join("trace.jsonl"),
                format!("{}\n{}", lines[..kept].join("\n"), &lines[kept][..kept % 2 * 30]),
            );
            write(sandbox.path("calls"), "");
            let [done, pending, under_way] = steps_by_status(&lines[..kept]);
            let mut resume = vec!["plan", "resume", dir.to_str().unwrap()];
            if !are_safe && !under_way.is_empty() {
                let told = sandbox.run(&resume).exits(3).stderr;
                under_way.iter().for_each(|step| assert_has(&told, step));
                assert!(sandbox.calls().is_empty());
                resume.extend(under_way.iter().flat_map(|step| ["--repeat", step]));
            }
            assert_eq!(sandbox.run(&resume).output(), result, "after {kept} lines");
            let calls = sandbox.calls();
            for step in ["seed", "seed.on1", "left", "right", "sum"] {
                let begun = calls
                    .iter()
                    .filter(|call| call["params"]["of"] == step && call["params"]["_state"].is_null())
                    .count();
                assert_eq!(
                    begun,
                    usize::from(!done.contains(step) && !pending.contains(step)),
                    "{step} after {kept} lines"
                );
            }
        }
        assert_eq!(sandbox.rows("SELECT status FROM runs"), json!([["passed"]]));
    }
}

#[test]
fn an_interrupted_step_is_not_resumed_until_the_user_says_what_it_did() {
    for is_killed in [true, false] {
        let sandbox = Sandbox::new();
        sandbox.skill("echo", json!({}), ECHO);
        sandbox.skill(
            "pay",
            json!({"output": {"required": ["receipt"], "properties": {"receipt": {"type": "integer"}}}}),
            "sleep 300 & echo $$ $! > ../../pids; await go; kill $!",
        );
        write(
            sandbox.path("plan.yaml"),
            "name: p\nsteps: [{name: pay, skill: pay}, {name: note, skill: echo, inputs: {of: '${pay.receipt}'}}]",
        );
        let child = sandbox.command(&["plan", "run", "plan.yaml"]).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| std::fs::read(sandbox.path("pids")).is_ok_and(|pids| pids.ends_with(b"\n")));
        let dir = sandbox.newest_plan();
        let resume =
            |options: &[&str]| sandbox.run(&[&["plan", "resume", dir.to_str().unwrap()], options].concat());
        assert_has(&resume(&[]).exits(2).stderr, "still running");
        if is_killed {
            kill(child);
            write(sandbox.path("go"), "");
        } else {
            interrupt(child).exits(130);
        }
        sandbox.see_no_process_left();
        assert_has(&resume(&[]).exits(3).stderr, "not safe to repeat: pay");
        assert_has(&resume(&["--given", "pay={}"]).exits(2).stderr, "\"receipt\" is missing");
        assert_eq!(resume(&["--given", r#"pay={"receipt": 8}"#]).output(), json!({"of": 8}));
        assert_eq!(resume(&[]).output(), json!({"of": 8}));
        assert_eq!(sandbox.methods_called(), ["pay", "echo"]);
    }
}

#[test]
fn a_resumed_plan_reaches_otlp_with_each_step_once() {
    let (mut sandbox, collector) = (Sandbox::new(), Collector::start());
    sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    sandbox.skill("slow", json!({}), "sleep 0.2; result {}");
    sandbox.skill("check", json!({}), "[ -e ../../mended ] && result {} || error 409 no");
    sandbox.plan("\n  - {name: beside, skill: slow}\n  - {name: check, skill: check}", &[]).exits(1);
    write(sandbox.path("mended"), "");
    sandbox.run(&["plan", "resume", sandbox.newest_plan().to_str().unwrap()]).exits(0);
    sandbox.run(&["export", "otlp"]).exits(0);
    let told = |span: &Value| {
        format!(
            "{} {}",
            span["name"].as_str().unwrap(),
            span["attributes"]["error.type"].as_str().unwrap_or("ok")
        )
    };
    let mut spans: Vec<_> = collector.spans().iter().map(told).filter(|span| span != "step ok").collect();
    spans.sort();
    let of_the_run = ["invoke_agent harmonyrun expectation", "invoke_agent harmonyrun ok"];
    assert_eq!(
        spans,
        [&["execute_tool check ok", "execute_tool check tool", "execute_tool slow ok"][..], &of_the_run]
            .concat()
    );
}

#[test]
fn resuming_from_a_step_is_a_new_run_that_keeps_the_outputs_of_independent_steps() {
    let sandbox = with_skills(false);
    sandbox.plan(STEPS, &[]).exits(0);
    let (first, log) = (sandbox.newest_plan(), read(sandbox.newest_plan().join("trace.jsonl")));
    std::fs::remove_file(sandbox.path("plan.yaml")).unwrap();
    write(sandbox.path("calls"), "");
    sandbox.skill("flaky", json!({}), r#"result '{"n":100}'"#);
    let from = |step| sandbox.run(&["plan", "resume", first.to_str().unwrap(), "--from", step]);
    assert_has(&from("lfet").exits(2).stderr, "did you mean `left`?");
    assert_eq!(from("left").output()["n"], 103);
    assert_eq!(sandbox.methods_called(), ["flaky", "act"]);
    assert_ne!(sandbox.newest_plan(), first);
    assert_eq!(read(first.join("trace.jsonl")), log);

    let without_a_line: Vec<_> =
        log.lines().enumerate().filter(|(number, _)| *number != 2).map(|(_, line)| line).collect();
    write(first.join("trace.jsonl"), without_a_line.join("\n"));
    assert_has(&from("sum").exits(2).stderr, "lacks a line");
}

#[test]
fn a_dependency_that_may_have_done_its_work_is_not_called_again_by_a_retry_or_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.skill("charge", json!({}), "exit 1");
    let buy = r#"echo '{"jsonrpc":"2.0","id":9,"method":"charge"}'; read -r answer; error 500 failed"#;
    sandbox.skill(
        "buy",
        json!({"dependencies": {"charge": "^1"}, "retry": {"attempts": 2, "delay": 0}}),
        buy,
    );
    assert_has(
        &sandbox.plan(" [{name: buy, skill: buy}]", &[]).exits(1).stderr,
        "charge may have done its work",
    );
    assert_has(
        &sandbox.run(&["plan", "resume", sandbox.newest_plan().to_str().unwrap()]).exits(3).stderr,
        "--repeat buy",
    );
    assert_eq!(sandbox.methods_called(), ["buy", "charge"]);
}

#[test]
fn a_given_output_must_keep_the_skills_rules() {
    let sandbox = Sandbox::new();
    sandbox.skill("pay", json!({"rules": ["output.total == input.total"]}), "exit 1");
    sandbox.plan(" [{name: pay, skill: pay, inputs: {total: 5}}]", &[]).exits(3);
    let dir = sandbox.newest_plan();
    let resume =
        |options: &[&str]| sandbox.run(&[&["plan", "resume", dir.to_str().unwrap()], options].concat());
    assert_has(
        &resume(&["--given", r#"pay={"total": -5}"#]).exits(3).stderr,
        "`output.total == input.total` is false",
    );
    assert_has(&resume(&[]).exits(3).stderr, "not safe to repeat: pay");
    assert_eq!(resume(&["--given", r#"pay={"total": 5}"#]).output(), json!({"total": 5}));
}

#[test]
fn a_pending_job_is_begun_once_however_its_plan_is_resumed_and_gets_its_secret_back() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TOKEN", "s3cr3t-t0ken");
    let job =
        r#"[ -e ../../done ] && result {} || error 202 wait "{\"retry_after\":9,\"state\":\"/7?t=$TOKEN\"}""#;
    sandbox.skill("job", json!({"secrets": ["TOKEN"]}), job);
    sandbox.skill("gate", json!({}), "[ -e ../../done ] && result {} || error 409 no");
    let one_at_a_time = ["--max-concurrent", "1"];
    let resume = |options: &[&str]| {
        sandbox.run(&[&["plan", "resume", sandbox.newest_plan().to_str().unwrap()], options].concat())
    };
    sandbox.plan(" [{name: job, skill: job}, {name: gate, skill: gate}]", &one_at_a_time).exits(1);
    resume(&["--from", "gate"]).exits(1);
    // The new run was killed at its first line.
    let log = sandbox.newest_plan().join("trace.jsonl");
    assert_lacks(&read(&log), "s3cr3t");
    write(&log, format!("{}\n", read(&log).lines().next().unwrap()));
    write(sandbox.path("done"), "");
    resume(&[]).exits(0);
    let calls = sandbox.calls();
    let states: Vec<_> =
        calls.iter().filter(|call| call["method"] == "job").map(|call| &call["params"]["_state"]).collect();
    assert_eq!(json!(states), json!([null, "/7?t=s3cr3t-t0ken", "/7?t=s3cr3t-t0ken"]));
}

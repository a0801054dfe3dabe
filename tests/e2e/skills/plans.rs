//! Checking, running and drafting plans.

use std::process::Stdio;

use serde_json::json;
use simulator::Turn;

use super::ECHO;
use crate::support::{Lab, Output, Sandbox, Server, assert_has, assert_lacks, read, wait_until, write};

fn with_typed_skills() -> Lab {
    let lab = Lab::new();
    let fields = json!({"city": {"type": "string"}, "heat": {"type": "number"}, "sky": {"enum": ["sun", "rain"]}, "days": {"type": "array", "items": {"type": "integer"}}});
    lab.skill(
        "weather",
        json!({"input": {"required": ["city"], "properties": fields}, "output": {"properties": fields}}),
        ECHO,
    );
    lab
}

#[test]
fn every_mistake_is_found_with_its_line_before_anything_runs() {
    let lab = with_typed_skills();
    let first = "\n  - {name: first, skill: weather, inputs: {city: x}}\n  - name: second\n    ";
    for (second, said) in [
        ("skill: wether", "plan.yaml:5: steps[1].skill: there is no skill `wether`"),
        ("skill: weather@2.0.0", "there is no weather@2.0.0, only 1.0.0"),
        ("skill: weather@1.0.0+build5", "only 1.0.0"),
        ("skill：weather\n    after: [first]", "line 5 has a full-width colon"),
        ("skill: weather@1.0", "give a whole version"),
        ("skill: weather", "\"city\" is missing"),
        (
            "skill: weather\n    inputs: {city: '${frist.city}'}",
            "plan.yaml:6: steps[1].inputs.city: in `frist.city`, there is no name `frist`; did you mean `first`?",
        ),
        ("skill: weather\n    inputs: {city: '${first.town}'}", "there is no field `town`"),
        (
            "skill: weather\n    inputs: {city: '${first.heat}'}",
            "of the type number, where string is expected",
        ),
        (
            "skill: weather\n    inputs: {city: x, heat: 'about ${first.heat}'}",
            "of the type string, where number is expected",
        ),
        ("skill: weather\n    inputs: {city: x, days: ['${first.heat}', x]}", "steps[1].inputs.days[1]"),
        ("skill: weather\n    inputs: {city: '${first.city'}", "never closed"),
        ("skill: weather\n    inputs: {city: x}\n    when: first.heat", "is not a condition"),
        ("skill: weather\n    inputs: {city: x}\n    when: first.sky == 'snow'", "incompatible types"),
        (
            "skill: weather\n    inputs: {city: '${first.heat > 0 ? 1 : 2}'}",
            "of the type integer, where string",
        ),
        (
            "skill: weather\n    inputs: {city: x}\n    when: first.heat.startsWith('3')",
            "`startsWith` works only on strings",
        ),
        ("skill: weather\n    after: [third]", "there is no step `third`"),
        ("skill: weather\n    output_as: first", "the name `first` is taken"),
        (
            "skill: weather\n    inputs: {city: x}\n    on: [{skill: weather, inputs: {city: '${output.heat}'}}]",
            "steps[1].on[0].inputs.city",
        ),
        (
            "skill: weather\n    after: [third]\n  - {name: third, skill: weather, when: second.heat > 1}",
            "in a cycle: second → third → second",
        ),
        ("skill: weather\n    inputs: {city: '${secret:UNSET}'}", "UNSET has no value"),
    ] {
        assert_has(&lab.plan(&format!("{first}{second}"), &[]).exits(2).stderr, said);
    }
    assert!(lab.calls().is_empty() && !lab.root().exists());
    assert_has(&lab.run(&["plan", "check", "plan.yaml"]).exits(0).stdout, "2 steps can be run");
}

#[test]
fn a_step_is_skipped_only_if_it_needs_a_skipped_output_and_any_other_fault_is_an_error() {
    let lab = with_typed_skills();
    lab.skill("any", json!({"output": {"properties": {"list": true}}}), r#"result '{"list":[1]}'"#);
    let first = "
      - {name: a, skill: any}
      - {name: gone, skill: weather, when: 'a.list.all(x, type(x) != int)', inputs: {city: x}}
      - name: last
        skill: weather
        ";
    let plan = |last: &str| lab.plan(&format!("{first}{last}"), &[]);
    assert_has(&plan("inputs: {city: 'near ${gone}'}").exits(0).stderr, "skipped: gone, last");
    assert_has(
        &plan("inputs: {city: '${gone == null ? a.list[3] : gone.city}'}").exits(3).stderr,
        "has no value",
    );
    assert_has(
        &plan("inputs: {city: x}\n        when: gone == null && a.list[3] == 1").exits(3).stderr,
        "has no value",
    );
}

#[test]
fn a_skipped_step_skips_only_the_steps_that_require_its_output_and_on_rules_call_more_skills() {
    let lab = with_typed_skills();
    let steps = "
      - {name: last_but_first, skill: weather, inputs: {city: '${now.city}', heat: '${hot.heat}'}, output_as: both}
      - name: now
        skill: weather
        inputs: {city: Harbin, heat: 18}
        on:
          - {when: output.heat < 20.5, skill: weather, inputs: {city: 'cold ${output.city}'}}
          - {when: output.heat > 30, skill: weather, inputs: {city: never}}
      - {name: hot, skill: weather, when: now.heat > 30, inputs: {city: never}, on: [{skill: weather, inputs: {city: never}}]}
      - {name: needs_it, skill: weather, inputs: {city: '${hot.city}'}}
      - {name: asks_it, skill: weather, when: hot.heat > 1, inputs: {city: never}}
      - {name: otherwise, skill: weather, when: hot == null, inputs: {city: '${both}'}}";
    assert_has(&lab.plan(steps, &[]).exits(2).stderr, "of the type object, where string is expected");
    let output = lab.plan(&steps.replace("'${both}'", "'was ${both}'"), &[]);
    assert_has(&output.stderr, "with these skipped: hot, needs_it, asks_it.");
    assert_eq!(output.output(), json!({"city": r#"was {"city":"Harbin"}"#}));
    assert_lacks(&read(lab.path("calls")), "never");
    assert_eq!(
        lab.rows("SELECT args->>'city', skill FROM steps WHERE name = 'now.on1'"),
        json!([["cold Harbin", "weather@1.0.0"]])
    );
}

#[test]
fn independent_steps_run_together_up_to_the_limit_and_a_pending_one_holds_no_slot() {
    let sandbox = Sandbox::new();
    // This skill ends only after three calls of it have begun.
    sandbox.skill(
        "meet",
        json!({"timeout": 2}),
        r#"while [ $(wc -l < ../../calls) -lt 3 ]; do sleep 0.02; done; result {}"#,
    );
    let three: String = ["a", "b", "c"].map(|name| format!("\n  - {{name: {name}, skill: meet}}")).concat();
    assert_has(&sandbox.plan(&three, &["--max-concurrent", "2"]).exits(3).stderr, "no reply");
    assert_eq!(sandbox.calls().len(), 2);
    std::fs::remove_file(sandbox.path("calls")).unwrap();
    sandbox.plan(&three, &["--max-concurrent", "3"]).exits(0);

    let polling = r#"[ -e ../../sent ] && result "$params" || error 202 waiting '{"retry_after":0.05,"state":"ticket 7"}'"#;
    sandbox.skill("inbox", json!({}), polling);
    sandbox.skill("send", json!({}), "touch ../../sent; result {}");
    let steps = "
      - {name: code, skill: inbox}
      - {name: mail, skill: send}
      - {name: again, skill: inbox, inputs: {with: '${code}'}}";
    assert_eq!(
        sandbox.plan(steps, &["--max-concurrent", "1"]).output(),
        json!({"with": {"_state": "ticket 7"}})
    );

    std::fs::remove_file(sandbox.path("sent")).unwrap();
    sandbox.skill("inbox", json!({"pending_timeout": 0.2}), polling);
    assert_has(&sandbox.run(&["skill", "run", "inbox"]).exits(1).stderr, "still pending after 0.2 s");
}

#[test]
fn only_what_is_safe_is_retried_and_a_skill_that_keeps_failing_is_refused() {
    let retry = json!({"attempts": 9, "delay": 0, "codes": [503]});
    for (is_safe, script, code, calls, said) in [
        (false, r#"[ $(wc -l < ../../calls) = 3 ] && result {} || error 503 busy"#, 0, 3, "tried again"),
        (false, "error 404 absent", 1, 1, "absent (error 404)"),
        (false, "exit 1", 3, 1, "may have done its work"),
        (true, r#"[ $(wc -l < ../../calls) = 2 ] && result {}"#, 0, 2, "tried again"),
        (true, "error 503 busy", 1, 5, "failed 5 times in a row, so calls to it are refused for 30 s more"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.skill("flaky", json!({"retry": retry, "safe_to_repeat": is_safe}), script);
        assert_has(&sandbox.run(&["skill", "run", "flaky"]).exits(code).stderr, said);
        assert_eq!(
            (sandbox.calls().len(), sandbox.rows("SELECT ok FROM steps")),
            (calls, json!([[code == 0]])),
            "{script}"
        );
    }
    let lab = Lab::new();
    lab.configure(json!({"skills": {"breaker_failures": 1, "breaker_pause": 0.05}}));
    lab.skill(
        "flaky",
        json!({"retry": {"attempts": 2, "delay": 0.1}}),
        r#"[ $(wc -l < ../../calls) = 2 ] && result {} || error 503 busy"#,
    );
    lab.run(&["skill", "run", "flaky"]).exits(0);
}

#[test]
fn a_changed_skill_serves_the_next_call_while_the_old_one_finishes_its_own() {
    let sandbox = Sandbox::new();
    let serving = |version| {
        format!(
            r#"while :; do case $params in *slow*) await go;; esac; result "{{\"by\":\"{version} $$\"}}"; next; done"#
        )
    };
    sandbox.skill("tell", json!({"keep_alive": true}), &serving("old"));
    sandbox.skill("gate", json!({}), "await changed; result {}");
    sandbox.skill("echo", json!({}), &format!("touch ../../go; {ECHO}"));
    let steps = "
      - {name: slow, skill: tell, inputs: {slow: true}}
      - {name: gate, skill: gate}
      - {name: one, skill: tell, after: [gate]}
      - {name: two, skill: tell, after: [one]}
      - {name: release, skill: echo, after: [two]}
      - {name: all, skill: echo, inputs: {by: '${[slow.by, one.by, two.by]}'}}";
    write(sandbox.path("plan.yaml"), format!("name: test\nsteps:{steps}"));
    let child = sandbox
        .command(&["plan", "run", "plan.yaml"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until(|| sandbox.calls().len() == 2);
    sandbox.skill("tell", json!({"keep_alive": true, "version": "1.1.0"}), &serving("new"));
    write(sandbox.path("changed"), "");

    let by = Output::from(child.wait_with_output().unwrap()).output()["by"].take();
    assert!(by[0].as_str().unwrap().starts_with("old") && by[1].as_str().unwrap().starts_with("new"), "{by}");
    assert_eq!(by[1], by[2], "a warm program is used again");
    assert_eq!(
        sandbox.rows("SELECT skill FROM steps WHERE tool = 'tell' ORDER BY step"),
        json!([["tell@1.0.0"], ["tell@1.1.0"], ["tell@1.1.0"]])
    );
    write(sandbox.path("pids"), by.to_string().replace(|letter: char| !letter.is_ascii_digit(), " "));
    sandbox.see_no_process_left();
}

#[test]
fn a_plan_is_a_run_in_the_viewer_and_its_metrics_and_an_unwritable_folder_is_named() {
    let sandbox = Sandbox::new();
    sandbox.skill("check", json!({}), "error 409 '<b>no order</b>'");
    sandbox.skill("slow", json!({}), "sleep 0.3; result {}");
    sandbox.plan("\n  - {name: verify, skill: check}\n  - {name: beside, skill: slow}\n  - {name: never, skill: slow, after: [beside]}", &["--label", "build=7"]).exits(1);
    assert_eq!(
        sandbox.rows(
            "SELECT origin, goal, status, failure_kind, steps, labels->>'build', reason, problems FROM runs"
        ),
        json!([[
            "plan",
            "test",
            "failed",
            "expectation",
            2,
            "7",
            "Step verify: check@1.0.0: <b>no order</b> (error 409)",
            null
        ]])
    );
    let viewer = Server::view(&sandbox, &[]);
    let page = viewer.page(&format!("/runs/{}", sandbox.newest_plan().file_name().unwrap().display()));
    assert_has(&page, "data-shown-step=\"1\"");
    assert_has(&page, "<b>verify</b> check@1.0.0");
    assert_lacks(&page, "<b>no order");
    assert_has(&viewer.get("/metrics").body, "gen_ai_tool_name=\"check\"");

    write(sandbox.path("taken"), "");
    write(sandbox.path("config.yaml"), "logging: {trajectory_path: taken}");
    assert_has(
        &sandbox.run(&["plan", "run", "plan.yaml", "-c", "config.yaml"]).exits(3).stderr,
        "cannot write taken/",
    );
    assert_eq!(sandbox.calls().len(), 2);
}

#[test]
fn a_draft_is_checked_and_its_mistakes_go_back_to_the_model_or_the_planner() {
    let lab = with_typed_skills();
    let draft = |city: &str| {
        Turn::call(
            "draft",
            json!({"yaml": format!("name: p\nsteps: [{{name: a, skill: weather, inputs: {{city: {city}}}}}]")}),
        )
    };
    lab.model().queue([draft("5"), draft("'${secret:HOME}'"), draft("北京")]);
    lab.run(&["plan", "new", "北京天气如何", "-o", "drafted.yaml"]).exits(0);
    let prompts = lab.prompts();
    assert_has(&prompts[0], "\"name\":\"weather\"");
    assert_has(&prompts[1], "steps[0].inputs.city: it must be of the type string");
    assert_has(&prompts[2], "the goal does not name the secret HOME");
    assert!(lab.calls().is_empty());
    assert_eq!(lab.run(&["plan", "run", "drafted.yaml"]).output(), json!({"city": "北京"}));
    lab.run(&["plan", "new", "Again", "-o", "drafted.yaml"]).exits(2);
    lab.model().queue([draft("1"), draft("2"), draft("3")]);
    lab.run(&["plan", "new", "Never right", "-o", "bad.yaml"]).exits(3);
    assert!(!lab.path("bad.yaml").exists());

    let planning = r#"result '{"plan":{"name":"p","steps":[{"name":"a","skill":"weather","inputs":{"city":"Lhasa"}}]}}'"#;
    lab.skill("my_planner", json!({"input": {"properties": {"goal": {"type": "string"}}}}), planning);
    assert_has(
        &lab.run(&["plan", "new", "Go west", "--planner", "my_planner"]).exits(0).stdout,
        "city: Lhasa",
    );
    assert_eq!(lab.calls().last().unwrap()["params"], json!({"goal": "Go west"}));
    assert_has(&lab.run(&["plan", "new", "Go", "--planner", "absent"]).exits(2).stderr, "no skill `absent`");
}

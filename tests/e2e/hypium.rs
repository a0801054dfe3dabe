//! Tests `hypium generate` and `hypium run`.

use std::path::Path;

use serde_json::{Value, json};
use simulator::Turn;

use crate::python_corpus::corpus;
use crate::support::lab::complete;
use crate::support::suite::{case, failing, passing, with};
use crate::support::{
    Lab, Output, Sandbox, assert_has, assert_lacks, files_under, peer_python, project_file, read, write,
};

const HOSTILE: &str = "\"); import os; os._exit(7) #\\ ''' {x} \u{2028}绿茶";

/// Runs a script of `tests/peers` with the real Hypium package, whose telemetry is turned off first.
fn run_with_hypium(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Output {
    let python = |arguments: &[&str]| {
        let mut command = peer_python("hypium");
        command.args(arguments).current_dir(sandbox.path("")).env("HOME", sandbox.home());
        command.envs(
            ["SHOP_PASSWORD", "LOGIN_PASSWORD", "PASSWORD1_LOGIN"].map(|name| (name, "from the environment")),
        );
        Output::from(command.output().unwrap()).exits(0)
    };
    std::fs::create_dir_all(sandbox.home()).unwrap();
    python(&["-m", "hypium", "telemetry", "disable"]);
    python(&[&[project_file("tests/peers").join(script).to_str().unwrap()], arguments].concat())
}

/// Returns the calls that the generated projects make to the real Hypium package, keyed by `project/class`.
fn calls_in(sandbox: &Sandbox, projects: &[String]) -> Value {
    let arguments: Vec<_> = ["calls.json"].into_iter().chain(projects.iter().map(String::as_str)).collect();
    run_with_hypium(sandbox, "hypium_calls.py", &arguments);
    serde_json::from_str(&read(sandbox.path("calls.json"))).unwrap()
}

fn all_of(project: impl AsRef<Path>) -> String {
    files_under(project.as_ref()).iter().map(read).collect()
}

#[test]
#[ignore = "needs Hypium"]
fn projects_from_the_demo_and_python_runs_make_valid_calls_to_the_real_hypium() {
    let (sandbox, _) = corpus();
    let passes = sandbox.rows(
        "SELECT suite_run_id, count(*) FROM runs WHERE status = 'passed' AND case_id IS NOT NULL GROUP BY 1",
    );
    let (mut projects, mut cases) = (vec!["demo".to_owned()], 4);
    for row in passes.as_array().unwrap() {
        projects.push(format!("python{}", projects.len()));
        sandbox
            .run(&["hypium", "generate", row[0].as_str().unwrap(), "-o", projects.last().unwrap()])
            .exits(0);
        cases += row[1].as_u64().unwrap() as usize;
    }
    sandbox.run(&["demo", "--no-view"]).exits(0);
    sandbox
        .run(&[
            "hypium",
            "generate",
            "demo-trajectories",
            "-o",
            "demo",
            "--case=sign_in",
            "--case=search",
            "--case=add_to_cart",
            "--case=checkout",
        ])
        .exits(0);

    let calls = calls_in(&sandbox, &projects);
    let of_cases: Vec<_> =
        calls.as_object().unwrap().iter().filter(|(name, _)| !name.ends_with("TestSuite_All")).collect();
    assert_eq!(of_cases.len(), cases);
    for (name, calls) in of_cases {
        for wanted in ["start_app", "touch", "check_component_exist"] {
            assert!(calls.as_array().unwrap().iter().any(|call| call[0] == wanted), "{name} has no {wanted}");
        }
        if name.ends_with("login") || name.ends_with("sign_in") {
            assert_has(&calls.to_string(), r#"["input_text","BY","from the environment"]"#);
        }
    }
}

#[test]
#[ignore = "needs Hypium"]
fn every_action_and_assertion_is_a_valid_hypium_call_and_recorded_text_is_escaped() {
    let lab = Lab::new();
    let verify = json!([
        {"type": "foreground_app", "package": simulator::SHOP},
        {"type": "foreground_ability", "ability": "EntryAbility"},
        {"type": "element_present", "resourceId": "search_button", "className": "Button"},
        {"type": "element_absent", "text": HOSTILE.repeat(2)},
        {"type": "text_absent", "text": "Error"},
    ]);
    let odd = with(case("json", "Try it all", "It works"), json!({"title": HOSTILE, "verify": verify}));
    lab.write_suite([odd, passing("1-a"), passing("1_A")]);
    let stroke = json!({"coordinate": [270, 900], "coordinate2": [270, 600], "duration": 0.1});
    let turns = [
        ("type", json!({"text": HOSTILE, "index": 2, "dismiss_after": true})),
        ("type", json!({"text": "more", "index": 2, "dismiss_after": true})),
        ("swipe", stroke.clone()),
        ("drag", stroke),
        ("pinch_zoom", json!({"direction": "in"})),
        ("pinch_zoom", json!({"direction": "out"})),
        ("long_press_at", json!({"x": 400, "y": 90})),
        ("double_click", json!({"index": 1})),
        ("system_button", json!({"button": "volume_up"})),
        ("wait", json!({"duration": 0.1})),
        ("set_rotation", json!({"orientation": "landscape"})),
        ("checkpoint", json!({"number": 1, "passed": true, "evidence": HOSTILE})),
    ];
    for turn in turns.map(|(name, arguments)| Turn::call(name, arguments)).into_iter().chain([complete(true)])
    {
        lab.model().when("<case>json", 1, turn);
    }
    lab.test(&[]).exits(0);
    lab.run(&["hypium", "generate", "trajectories", "-o", "odd"]).exits(0);

    let calls = calls_in(&lab, &["odd".to_owned()]);
    let mut names: Vec<_> = calls.as_object().unwrap().keys().collect();
    names.sort();
    assert_eq!(names, ["odd/TC_1_A_2", "odd/TC_1_a", "odd/TC_json", "odd/TestSuite_All"]);
    assert_lacks(&calls["odd/TC_1_a"].to_string(), "left_out");
    let calls = calls["odd/TC_json"].as_array().unwrap();
    assert!(calls.contains(&json!(["input_text", "BY", HOSTILE])), "{calls:?}");
    let moves = [
        "input_text_on_current_cursor",
        "slide",
        "drag",
        "pinch_in",
        "pinch_out",
        "long_click",
        "double_click",
    ];
    for wanted in moves.into_iter().chain([
        "press_key",
        "wait",
        "set_display_rotation",
        "check_current_window",
        "current_app",
        "left_out",
    ]) {
        assert!(calls.iter().any(|call| call[0] == wanted), "no {wanted} in {calls:?}");
    }
}

#[test]
fn only_passes_are_converted_an_edit_is_kept_and_a_model_adds_only_what_the_screen_showed() {
    let lab = Lab::new();
    let signing_in = case("sign_in", "Sign in as bob with password hunter2x", "It shows \"bob\"");
    lab.write_suite([passing("cart"), failing("gift"), signing_in]);
    lab.test(&[]).exits(1);
    let (suite_run, asked) = (lab.suite_dir(), lab.model().request_count());
    let generate =
        |options: &[&str]| lab.run(&[&["hypium", "generate", suite_run.to_str().unwrap()], options].concat());
    let said = generate(&[]).exits(0).stderr;
    assert_has(&said, "gift is left out");
    assert_has(&said, "PASSWORD1_SIGN_IN");
    let project = suite_run.join("hypium_project");
    assert_lacks(&all_of(&project), "hunter2x");
    assert_eq!(lab.model().request_count(), asked);
    assert_eq!(lab.rows("SELECT count(*), count(problems) FROM runs"), json!([[3, 0]]));

    generate(&[]).exits(0);
    write(project.join("testcases/cart.py"), "# mine");
    assert_has(&generate(&[]).exits(2).stderr, "--force");
    lab.run(&["prune", "trajectories", "--max-runs", "0", "--yes"]).exits(0);
    assert_eq!(read(project.join("testcases/cart.py")), "# mine");
    generate(&["--case", "gfit"]).exits(2);
    generate(&["--case", "gift", "--case", "cart", "--no-suite", "-o", "two"]).exits(0);
    assert_eq!(files_under(&lab.path("two/testcases")).len(), 4);

    let texts = ["去首页看看 Have a look around", "Invented"];
    lab.model().queue([Turn::call(
        "annotate",
        json!({"texts": texts, "comments": [{"step": 1, "text": "Go\nto \"it\""}]}),
    )]);
    generate(&["--case", "cart", "--with-model", "--force"]).exits(0);
    let source = read(project.join("testcases/cart.py"));
    assert_has(&source, "expect_label(self.driver, \"去首页看看 Have a look around\")");
    assert_has(&source, r#"Step("Go\nto \"it\"")"#);
    assert_lacks(&source, "Invented");
}

#[test]
fn a_run_without_element_files_uses_relative_screen_coordinates() {
    let lab = Lab::new();
    lab.write_suite([passing("cart")]);
    lab.test(&[]).exits(0);
    std::fs::remove_dir_all(lab.last_run().join("ui_states")).unwrap();
    lab.run(&["hypium", "generate", "trajectories", "-o", "bare"]).exits(0);
    assert_has(&read(lab.path("bare/testcases/cart.py")), "self.driver.touch((0.500, 0.9");
}

#[test]
fn a_script_that_has_to_leave_out_a_check_cannot_pass() {
    let lab = Lab::new();
    lab.write_suite([passing("cart"), case("colour", "Open the cart", "The icon of the cart is orange")]);
    lab.test(&[]).exits(0);
    let said = lab.run(&["hypium", "generate", "trajectories", "-o", "project"]).exits(0).stderr;
    assert_has(&said, "colour: ");
    assert_has(&read(lab.path("project/testcases/colour.py")), "        left_out(\"");
    assert_lacks(&read(lab.path("project/testcases/cart.py")), "left_out");
}

#[cfg(unix)]
#[test]
fn hypium_run_passes_the_case_names_and_takes_its_exit_code_from_the_report() {
    use std::os::unix::fs::PermissionsExt;

    let mut lab = Lab::new();
    lab.sandbox.set("PATH", "/usr/bin:/bin");
    write(lab.path(".env"), "PW=from-the-file\nOTHER=private");
    lab.write_suite([
        passing("a-1"),
        case("b", "Sign in as bob with password ${secret:PW}", "It shows \"bob\""),
    ]);
    lab.test(&[]).exits(0);
    lab.run(&["hypium", "generate", "trajectories", "-o", "project"]).exits(0);
    let run = |totals: &str, options: &[&str]| {
        let report = format!(
            "for last; do :; done; mkdir -p \"$last\"; echo '<testsuites {totals}/>' > \"$last/summary_report.xml\""
        );
        write(lab.path("python"), format!("#!/bin/sh\necho \"$* [$PW$OTHER]\"\n{report}\n"));
        std::fs::set_permissions(lab.path("python"), PermissionsExt::from_mode(0o755)).unwrap();
        lab.run(&[&["hypium", "run", "project", "--python", "./python"], options].concat())
    };
    let said = run(r#"tests="2" failures="0""#, &[]).exits(0).stdout;
    assert_has(&said, "-m hypium run -l a_1;b -rp ");
    assert_has(&said, "[from-the-file]");
    let said =
        run(r#"tests="1" failures="1""#, &["--case", "a-1", "-d", "SIM0001", "-rp", "out"]).exits(1).stdout;
    assert_has(&said, "-l a_1 -sn SIM0001 -rp ");
    assert_has(&said, "/out []");
    assert_has(&run("", &["-rp", "out"]).exits(2).stderr, "not empty");
    run(r#"tests="0" unavailable="2""#, &[]).exits(3);
}

#[test]
#[ignore = "needs Hypium"]
fn the_docs_give_the_api_level_from_which_the_real_hypium_types_at_the_cursor() {
    let printed = run_with_hypium(&Sandbox::new(), "hypium_api_level.py", &[]).stdout;
    let level = printed.lines().last().unwrap();
    assert_has(
        &read(project_file("docs/hypium.md")),
        &format!("`input_text_on_current_cursor`, which needs API level {level} on"),
    );
}

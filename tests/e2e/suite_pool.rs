//! Tests how cases are shared among phones. No case may be lost or counted twice.

use serde_json::{Value, json};
use simulator::{InjectedFault, PhoneOptions, Turn};

use crate::support::lab::{complete, kill};
use crate::support::suite::{case, failing, passing, suite, with};
use crate::support::{Lab, assert_has, read, write};

const IDS: [&str; 4] = ["a", "b", "c", "d"];

fn all_passed() -> Value {
    IDS.map(|id| json!([id, "passed", null])).into_iter().collect()
}

/// Checks the newest suite run's counts, both in the index and in the report that CI reads.
#[track_caller]
fn assert_counts(lab: &Lab, wanted: Value) {
    let columns = wanted.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(", ");
    assert_eq!(lab.sql(&format!("SELECT {columns} FROM suite_runs ORDER BY started_at DESC"))[0], wanted);
    let summary = &lab.report()["summary"];
    wanted
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, count)| assert_eq!(&summary[name], count, "{name} in {summary}"));
}

#[test]
fn a_case_moves_to_another_phone_when_its_phone_is_lost() {
    let lab = Lab::with_phones(2);
    lab.phone().inject("snapshot_display", 1, InjectedFault::Unplug);
    lab.write_suite(IDS.map(passing));
    assert_has(&lab.test(&[]).exits(0).stderr, "SIM0001 is out of the pool");
    assert_eq!(lab.verdicts(), all_passed());
    assert_eq!(
        lab.rows("SELECT device, failure_kind, is_final, count(*) FROM runs GROUP BY 1, 2, 3 ORDER BY 1"),
        json!([["SIM0001", "device", false, 1], ["SIM0002", null, true, 4]])
    );
    assert_counts(&lab, json!({"total": 4, "passed": 4, "errors": 0, "flaky": 0}));
}

#[test]
fn losing_the_last_phone_makes_the_remaining_cases_errors_and_resume_runs_them() {
    let lab = Lab::new();
    lab.phone().inject("snapshot_display", 1, InjectedFault::Unplug);
    lab.write_suite(IDS.map(passing));
    lab.test(&[]).exits(3);
    assert_counts(&lab, json!({"total": 4, "failed": 0, "errors": 4}));
    lab.phone().set_link(simulator::LinkState::Connected);
    lab.test(&["--resume"]).exits(0);
    assert_eq!(lab.verdicts(), all_passed());
    assert_counts(&lab, json!({"total": 4, "passed": 4, "errors": 0}));
}

/// Starts a suite and returns when `a` has passed, `b` has failed and `c` is waiting for the model.
fn hanging_suite() -> (Lab, std::process::Child) {
    let lab = Lab::new();
    lab.write_suite([passing("a"), failing("b"), passing("c"), passing("d")]);
    lab.model().when("<case>c:", 1, Turn::Hang);
    let child = lab.start_until(&["test", "suite.json"], || lab.was_asked_about("c"));
    (lab, child)
}

#[track_caller]
fn assert_resume_finishes_it(lab: &Lab) {
    lab.test(&["--resume"]).exits(1);
    assert_eq!(
        lab.rows("SELECT case_id, attempt, status, is_final FROM runs ORDER BY 1, 2"),
        json!([
            ["a", 1, "passed", true],
            ["b", 1, "failed", true],
            ["c", 1, "interrupted", false],
            ["c", 2, "passed", true],
            ["d", 1, "passed", true]
        ])
    );
    assert_eq!(lab.rows("SELECT status FROM suite_runs"), json!([["completed"]]));
    assert_counts(lab, json!({"total": 4, "passed": 3, "failed": 1, "interrupted": 0, "flaky": 0}));
    assert_eq!(lab.rows("SELECT sum(llm_calls) FROM runs"), lab.rows("SELECT llm_calls FROM suite_runs"));
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_the_verdicts_so_far_and_restores_the_phone() {
    let (lab, child) = hanging_suite();
    assert_has(&crate::support::lab::interrupt(child).exits(130).stdout, "--resume");
    assert_counts(&lab, json!({"total": 4, "passed": 1, "failed": 1, "interrupted": 1, "not_run": 1}));
    assert_eq!(lab.phone().state().timeout_override, None);
    assert_resume_finishes_it(&lab);
}

#[test]
fn a_killed_suite_is_never_green_and_resume_finishes_it() {
    let (lab, child) = hanging_suite();
    assert_has(&lab.test(&["--resume"]).exits(2).stderr, "still running");
    kill(child);
    assert_eq!(
        lab.rows("SELECT status, passed, failed, interrupted, not_run FROM suite_runs"),
        json!([["interrupted", 1, 1, 1, 1]])
    );
    assert_has(&read(lab.suite_dir().join("junit.xml")), "errors=\"2\"");
    assert_resume_finishes_it(&lab);
}

#[test]
fn every_attempt_is_kept_and_a_pass_on_a_retry_is_flaky() {
    let lab = Lab::new();
    lab.phone().switch(|switches| switches.flaky_search = true);
    lab.write_suite([
        case("flaky", "Search for watch", "It shows \"Watch\""),
        failing("broken"),
        passing("sound"),
    ]);
    assert_has(&lab.test(&["--retries", "2"]).exits(1).stdout, "Flaky: passed on a retry");
    assert_eq!(
        lab.rows("SELECT case_id, count(*), bool_or(is_flaky) FROM runs GROUP BY 1 ORDER BY 1"),
        json!([["broken", 3, false], ["flaky", 2, true], ["sound", 1, false]])
    );
    assert_counts(&lab, json!({"total": 3, "passed": 2, "failed": 1, "flaky": 1}));
}

#[test]
fn repeats_on_each_phone_each_have_a_result() {
    let lab = Lab::with_phones(3);
    lab.write_suite([passing("a")]);
    lab.test(&["--each-device", "--repeat", "2", "-d", "SIM0001", "-d", "SIM0003"]).exits(0);
    assert_eq!(
        lab.rows("SELECT device, repeat FROM runs WHERE is_final ORDER BY 1, 2"),
        json!([["SIM0001", 1], ["SIM0001", 2], ["SIM0003", 1], ["SIM0003", 2]])
    );
    assert_counts(&lab, json!({"total": 4, "passed": 4}));
    assert_has(&lab.test(&["--each-device", "--repeat", "4000"]).exits(2).stderr, "10000");
}

#[test]
fn rerun_failed_makes_a_new_suite_run_of_what_did_not_pass() {
    let lab = Lab::new();
    lab.write_suite([passing("a"), failing("b")]);
    assert_has(&lab.test(&["--rerun-failed"]).exits(2).stderr, "no run of the suite shop");
    lab.test(&[]).exits(1);
    lab.write_suite([passing("a"), passing("b")]);
    lab.test(&["--rerun-failed"]).exits(0);
    assert_eq!(lab.rows("SELECT total, passed FROM suite_runs ORDER BY started_at"), json!([[2, 1], [1, 1]]));
    assert_eq!(lab.report()["results"][0]["id"], "b");
}

#[test]
fn a_case_goes_to_a_phone_that_fits_it_or_is_skipped() {
    let lab =
        Lab::with([PhoneOptions::numbered(1), PhoneOptions { foldable: true, ..PhoneOptions::numbered(2) }]);
    lab.write_suite([
        with(passing("folding"), json!({"requires": {"foldable": true}})),
        with(passing("pinned"), json!({"config_overrides": {"device_serial": "SIM0001"}})),
        with(passing("rare"), json!({"requires": {"models": ["Pura X"]}})),
    ]);
    lab.test(&[]).exits(0);
    assert_eq!(
        lab.rows("SELECT case_id, status, device FROM runs ORDER BY 1"),
        json!([["folding", "passed", "SIM0002"], ["pinned", "passed", "SIM0001"], ["rare", "skipped", null]])
    );
}

#[test]
fn the_longest_case_begins_first_once_it_has_a_history() {
    let lab = Lab::with_phones(2);
    lab.write_suite(IDS.map(passing));
    lab.model().when("<case>d:", 1, Turn::call("wait", json!({"duration": 6})));
    let first_to_begin = || {
        lab.test(&[]).exits(0);
        let log = read(lab.suite_dir().join("suite.jsonl"));
        log.lines().find(|line| line.contains("case_assigned")).unwrap().to_owned()
    };
    assert_has(&first_to_begin(), "\"case_id\":\"a\"");
    assert_has(&first_to_begin(), "\"case_id\":\"d\"");
}

#[test]
fn a_folder_of_suites_shares_a_pool_after_installing_on_every_phone() {
    let lab = Lab::with_phones(2);
    write(lab.path("suites/one.json"), suite("one", [passing("a")]).to_string());
    write(lab.path("suites/two.yaml"), suite("two", [passing("a")]).to_string());
    write(lab.path("应用 1.hap"), "version=2.3.4\n");
    lab.run(&["test", "suites", "--each-device", "--install", "应用 1.hap", "--label", "build=9"]).exits(0);
    assert_eq!(
        lab.rows(
            "SELECT suite_id, app_version, labels->>'build', count(*) FROM runs GROUP BY 1, 2, 3 ORDER BY 1"
        ),
        json!([["one", "2.3.4", "9", 2], ["two", "2.3.4", "9", 2]])
    );
    write(lab.path("unsigned.hap"), "PK");
    let asked = lab.model().request_count();
    lab.run(&["test", "suites", "--install", "unsigned.hap"]).exits(3);
    assert_eq!(lab.model().request_count(), asked, "the old build must not be tested in its place");
}

#[test]
fn a_budget_stops_new_cases_and_is_not_green() {
    let lab = Lab::new();
    lab.write_suite(IDS.map(passing));
    for (budget, why) in
        [(["--max-tokens", "100"], "tokens is used up"), (["--max-cost", "50"], "cost is unknown")]
    {
        assert_has(&lab.test(&budget).exits(3).stdout, why);
        assert_counts(&lab, json!({"passed": 1, "not_run": 3}));
    }
    lab.configure(
        json!({"prices": [{"model": simulator::MODEL_NAME, "input": 1, "output": 4, "cache_read": 0.1}]}),
    );
    assert_has(&lab.test(&["--max-cost", "0.000001"]).exits(3).stdout, "used up");
    lab.test(&["--resume", "--max-cost", "50"]).exits(0);
}

#[test]
fn a_deadline_interrupts_what_is_running_and_is_not_green() {
    let lab = Lab::new();
    lab.model().always(Turn::Hang);
    lab.write_suite(IDS.map(passing));
    assert_has(&lab.test(&["--deadline", "2s"]).exits(3).stdout, "The deadline was reached");
    assert_eq!(lab.rows("SELECT interrupted + not_run FROM suite_runs"), json!([[4]]));
    assert_eq!(lab.phone().state().timeout_override, None);
}

#[test]
fn a_phone_that_another_harmonyrun_holds_is_left_to_it() {
    let lab = Lab::with_phones(2);
    lab.model().queue([Turn::Hang]);
    let other = lab.start_until(&["run", "Hold on", "-d", "SIM0001"], || lab.model().request_count() == 1);
    lab.write_suite(IDS.map(passing));
    assert_has(&lab.test(&[]).exits(0).stderr, "Waiting for SIM0001");
    kill(other);
    assert_eq!(lab.rows("SELECT DISTINCT device FROM runs WHERE origin = 'test'"), json!([["SIM0002"]]));
}

#[test]
fn a_failure_is_kept_when_its_retry_ends_in_an_error() {
    let lab = Lab::new();
    lab.write_suite([passing("a")]);
    lab.model().queue([complete(false), Turn::status(401)]);
    assert_has(&lab.test(&["--retries", "1"]).exits(1).stdout, "That is my verdict");
    assert_eq!(lab.verdicts(), json!([["a", "failed", "expectation"]]));
    assert_counts(&lab, json!({"failed": 1, "errors": 0}));
}

#[test]
fn a_phone_without_the_app_does_not_fail_any_case() {
    let lab = Lab::with_phones(2);
    lab.phone().inject(
        "aa start",
        usize::MAX,
        InjectedFault::Answer { output: "error: failed to start ability.\n".into(), status: 0 },
    );
    lab.write_suite(IDS.map(passing));
    lab.test(&[]).exits(0);
    assert_eq!(lab.verdicts(), all_passed());
    assert_eq!(lab.rows("SELECT count(*) <= 2 FROM runs WHERE device = 'SIM0001'"), json!([[true]]));
}

#[test]
fn a_model_that_never_answers_stops_the_pool() {
    let lab = Lab::new();
    lab.model().always(Turn::status(401));
    lab.write_suite(IDS.map(passing));
    assert_has(&lab.test(&[]).exits(3).stdout, "The model has not answered in any case");
    assert_counts(&lab, json!({"errors": 3, "not_run": 1}));
}

#[test]
fn resume_uses_the_original_phones_and_build() {
    let lab = Lab::with_phones(2);
    lab.write_suite(IDS.map(passing));
    write(lab.path("shop.hap"), "version=2.0.0\n");
    lab.test(&["-d", "SIM0001", "--install", "shop.hap", "--max-tokens", "1"]).exits(3);
    lab.phone().switch(|switches| switches.shop_version = Some("1.0.0".into()));
    lab.test(&["--resume"]).exits(0);
    assert_eq!(
        lab.rows("SELECT device, app_version, count(*) FROM runs GROUP BY 1, 2"),
        json!([["SIM0001", "2.0.0", 4]])
    );
}

#[test]
fn what_failed_on_one_phone_is_run_again_on_that_one() {
    let lab = Lab::with_phones(2);
    lab.simulator.phone(1).switch(|switches| switches.crash_on_add = true);
    let pinned = with(passing("pinned"), json!({"config_overrides": {"device_serial": "SIM0001"}}));
    lab.write_suite([case("add", "Add the coffee mug to the cart", "Anything"), pinned]);
    lab.test(&["--each-device"]).exits(1);
    assert_counts(&lab, json!({"total": 3, "failed": 1}));
    for options in [&["--rerun-failed"][..], &["--rerun-failed", "--each-device"]] {
        lab.test(options).exits(1);
        assert_counts(&lab, json!({"total": 1, "failed": 1}));
    }
}

#[test]
fn suites_with_the_same_id_keep_separate_phones_and_runs() {
    let lab = Lab::with_phones(2);
    for (name, serial) in [("one", "SIM0001"), ("two", "SIM0002")] {
        let cases = [1, 2].map(|number| passing(&format!("{name}{number}")));
        let file =
            with(suite("shop", cases), json!({"defaults": {"config_overrides": {"device_serial": serial}}}));
        write(lab.path(&format!("suites/{name}.json")), file.to_string());
    }
    lab.run(&["test", "suites", "--max-tokens", "1"]).exits(3);
    lab.run(&["test", "suites", "--resume", "--junit", "ci/junit.xml"]).exits(0);
    assert_eq!(
        lab.rows("SELECT case_id, device FROM runs ORDER BY 1"),
        json!([["one1", "SIM0001"], ["one2", "SIM0001"], ["two1", "SIM0002"], ["two2", "SIM0002"]])
    );
    assert_eq!(read(lab.path("ci/junit.xml")).matches("<testcase ").count(), 4);
}

#[test]
fn a_case_stopped_by_the_deadline_still_runs_its_postconditions() {
    let lab = Lab::new();
    lab.model().queue([Turn::Hang]);
    lab.write_suite([with(passing("a"), json!({"postconditions": "The coffee mug is in the cart"}))]);
    lab.test(&["--deadline", "6s"]).exits(3);
    assert_eq!(lab.verdicts(), json!([["a", "interrupted", null]]));
    assert_eq!(lab.phone().state().cart.len(), 1);
}

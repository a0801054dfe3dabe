//! Tests the verdict that a case gets, and the reason for it.

use serde_json::{Value, json};
use simulator::{CAMERA, Call, FoldMode, InjectedFault, PhoneOptions, SETTINGS, SHOP, Turn};

use crate::support::lab::complete;
use crate::support::suite::{case, failing, passing, with};
use crate::support::{Lab, Server, assert_has, assert_lacks, project_file, read};

fn judge(number: usize, passed: bool) -> Call {
    Call::new("checkpoint", json!({"number": number, "passed": passed, "evidence": "I see it"}))
}

fn claim_success() -> Turn {
    Turn::calls([judge(1, true), Call::new("complete", json!({"success": true, "message": "Fine"}))])
}

fn phases(lab: &Lab, case: &str) -> Value {
    let query = format!(
        "SELECT data->>'phase' FROM events JOIN runs USING (run_id) WHERE type = 'phase_finished' AND case_id = '{case}' ORDER BY seq"
    );
    lab.rows(&query).as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

#[test]
fn the_example_suite_gives_each_case_its_verdict_with_the_bug_on_and_off() {
    for (has_bug, code, checkout) in [
        (false, 0, json!(["checkout", "passed", null])),
        (true, 1, json!(["checkout", "failed", "expectation"])),
    ] {
        let mut lab = Lab::with_phones(2);
        lab.sandbox.set("SHOP_PASSWORD", "only-for-this-test");
        lab.simulator
            .phones()
            .iter()
            .for_each(|phone| phone.switch(|switches| switches.checkout_bug = has_bug));
        lab.run(&["test", project_file("examples/shop.yaml").to_str().unwrap()]).exits(code);
        assert_eq!(
            lab.verdicts(),
            json!([
                ["add_to_cart", "passed", null],
                checkout,
                ["search", "passed", null],
                ["sign_in", "passed", null],
                ["unfolded", "skipped", null]
            ])
        );
        assert_lacks(&lab.all_that_is_stored(), "only-for-this-test");
    }
}

#[test]
fn each_checkpoint_has_its_verdict_evidence_and_step() {
    let lab = Lab::new();
    let steps = json!([
        {"action": "Search for watch", "checkpoint": "It shows \"Watch\""},
        {"action": "Open the cart", "checkpoint": "It shows \"A free gift\""},
    ]);
    lab.write_suite([with(passing("two"), json!({"test_steps": steps}))]);
    assert_has(&lab.test(&[]).exits(1).stdout, "Checkpoint 2 does not hold");
    assert_eq!(
        lab.rows(
            "SELECT data->>'passed', length(data->>'evidence') > 0, split_part(page, '@', 1), screenshot IS NOT NULL
             FROM events JOIN steps USING (run_id, step) WHERE type = 'checkpoint_judged' ORDER BY seq"
        ),
        json!([["true", true, "pages/Search", true], ["false", true, "pages/Cart", true]])
    );
}

#[test]
fn a_pass_needs_every_checkpoint_judged() {
    let lab = Lab::new();
    lab.write_suite([with(passing("lazy"), json!({"config_overrides": {"steps": 2}}))]);
    lab.model().always(complete(true));
    lab.test(&[]).exits(1);
    assert_has(&lab.last_prompt(), "first judge checkpoint 1");
}

#[test]
fn assertions_overrule_the_model() {
    let lab = Lab::new();
    lab.model().always(claim_success());
    let assertions = [
        (json!({"type": "foreground_app", "package": SHOP}), json!({"package": SETTINGS})),
        (json!({"type": "page_path", "contains": "Index"}), json!({"contains": "Cart"})),
        (json!({"type": "keyboard_visible", "value": false}), json!({"value": true})),
        (json!({"type": "element_present", "resourceId": "search"}), json!({"className": "Slider"})),
        (json!({"type": "element_absent", "resourceId": "nothing"}), json!({"resourceId": "search"})),
        (json!({"type": "text_present", "text": "Headphones"}), json!({"text": "Unicorn"})),
        (json!({"type": "text_absent", "text": "Unicorn"}), json!({"text": "Headphones"})),
    ];
    let asserting = |id: &str, verify: Value| with(passing(id), json!({"verify": verify}));
    let never_true = [
        json!({"type": "toast_shown"}),
        json!({"type": "dialog_shown"}),
        json!({"type": "modal", "kind": "dialog"}),
    ];
    let false_ones =
        assertions.iter().map(|(true_one, change)| with(true_one.clone(), change.clone())).chain(never_true);
    let all_true = asserting("true", assertions.iter().map(|(true_one, _)| true_one.clone()).collect());
    lab.write_suite(
        false_ones.map(|one| asserting(one["type"].as_str().unwrap(), json!([one]))).chain([all_true]),
    );
    lab.test(&[]).exits(1);
    assert_eq!(lab.rows("SELECT case_id FROM runs WHERE status = 'passed'"), json!([["true"]]));
    assert_eq!(lab.rows("SELECT count(*) FROM runs WHERE failure_kind = 'assertion'"), json!([[10]]));
}

#[test]
fn a_crash_fails_the_case_and_its_logs_are_kept_and_linked() {
    let lab = Lab::new();
    lab.phone().switch(|switches| switches.crash_on_add = true);
    let crashing = case("crash", "Add the coffee mug to the cart", "Anything");
    lab.write_suite([with(crashing, json!({"postconditions": "The cart is empty"})), passing("next")]);
    lab.test(&[]).exits(1);
    assert_eq!(lab.verdicts(), json!([["crash", "failed", "app_crash"], ["next", "passed", null]]));
    assert_eq!(phases(&lab, "crash"), json!(["setup", "test", "postconditions", "teardown"]));
    let dir = lab.run_dir("case_id = 'crash'");
    let viewer = Server::view(&lab, &[dir.to_str().unwrap()]);
    for log in ["hilog.txt", "faultlog.txt"] {
        assert_has(&read(dir.join(log)), SHOP);
        assert_has(&viewer.page(&viewer.first_page), log);
    }
    assert!(!lab.run_dir("case_id = 'next'").join("hilog.txt").exists());
}

#[test]
fn an_outage_of_the_model_is_an_error_in_any_phase_and_the_next_case_runs() {
    let lab = Lab::new();
    lab.model().when("<case>down", usize::MAX, Turn::status(503));
    lab.write_suite([
        passing("down"),
        with(passing("down_early"), json!({"preconditions": "The cart is empty"})),
        passing("up"),
    ]);
    assert_has(&lab.test(&[]).exits(3).stdout, "say nothing about the app");
    assert_eq!(
        lab.verdicts(),
        json!([["down", "error", "model"], ["down_early", "error", "model"], ["up", "passed", null]])
    );
}

#[test]
fn a_time_out_is_enforced_and_postconditions_still_run() {
    let lab = Lab::new();
    lab.model().queue([Turn::call("wait", json!({"duration": 60}))]);
    let limits = json!({"config_overrides": {"timeout": 2}, "postconditions": "Back on the home page"});
    lab.write_suite([with(passing("slow"), limits), passing("then")]);
    lab.test(&[]).exits(1);
    assert_eq!(lab.verdicts(), json!([["slow", "failed", "timeout"], ["then", "passed", null]]));
    assert_eq!(phases(&lab, "slow"), json!(["setup", "test", "postconditions", "teardown"]));
}

#[test]
fn a_failed_precondition_or_setup_is_distinguished_from_a_failed_test() {
    let lab = Lab::new();
    lab.phone().inject(
        "aa start",
        1,
        InjectedFault::Answer { output: "error: failed to start ability.\n".into(), status: 0 },
    );
    lab.write_suite([
        passing("a_no_start"),
        with(passing("b_unmet"), json!({"preconditions": "The moon is full"})),
        with(
            passing("c_slow"),
            json!({"preconditions": "The coffee mug is in the cart", "config_overrides": {"steps": 1}}),
        ),
    ]);
    lab.test(&[]).exits(1);
    assert_eq!(
        lab.verdicts(),
        json!([
            ["a_no_start", "error", "setup"],
            ["b_unmet", "failed", "precondition"],
            ["c_slow", "failed", "step_limit"]
        ])
    );
    assert_eq!(phases(&lab, "b_unmet"), json!(["setup", "preconditions", "teardown"]));
}

#[test]
fn a_hand_off_to_another_app_can_be_the_expected_result() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"failure_recovery": {"handoff_whitelist": []}}}));
    let verify = json!({"verify": [{"type": "foreground_app", "package": SETTINGS}]});
    lab.write_suite([with(case("support", "Contact support", "It shows \"About phone\""), verify)]);
    lab.test(&[]).exits(0);
}

#[test]
fn the_app_is_relaunched_as_configured_when_the_agent_leaves_it() {
    for (recovery, overrides, relaunches) in [
        (json!({}), json!({}), 2),
        (json!({"max_relaunch_per_run": 1}), json!({}), 1),
        (json!({"active_intervention": false}), json!({}), 0),
        (json!({"off_target_relaunch": false}), json!({}), 0),
        (json!({"handoff_whitelist": ["sceneboard"]}), json!({}), 0),
        (json!({}), json!({"handoff_apps": [simulator::LAUNCHER, CAMERA]}), 0),
    ] {
        let lab = Lab::new();
        lab.configure(json!({"agent": {"failure_recovery": recovery, "perception_mode": "a11y"}}));
        let (leave, wait) = (
            Turn::call("system_button", json!({"button": "home"})),
            Turn::call("wait", json!({"duration": 0})),
        );
        lab.model().queue([
            leave.clone(),
            wait.clone(),
            wait.clone(),
            leave,
            wait.clone(),
            wait,
            claim_success(),
        ]);
        lab.write_suite([with(passing("stray"), json!({"config_overrides": overrides}))]);
        lab.test(&[]).exits(0);
        assert_eq!(
            lab.rows("SELECT count(*) FROM events WHERE data->>'kind' = 'relaunch'"),
            json!([[relaunches]]),
            "{recovery}"
        );
    }
}

#[test]
fn data_is_kept_between_cases_unless_one_asks_for_it_to_be_cleared() {
    let lab = Lab::new();
    lab.write_suite([
        case("add", "Add the coffee mug to the cart", "Anything"),
        case("kept", "Open the cart", "It shows \"Coffee mug\""),
        with(case("cleared", "Open the cart", "It shows no \"Coffee mug\""), json!({"reset": "clear_data"})),
    ]);
    lab.test(&[]).exits(0);
    assert_eq!(lab.phone().state().cart, []);
}

#[test]
fn rotation_and_fold_are_set_for_a_case_and_then_restored() {
    let lab = Lab::with([PhoneOptions { foldable: true, ..PhoneOptions::default() }]);
    lab.configure(json!({"device": {"orientation": "landscape", "fold_display": "expanded"}}));
    let upright = json!({"config_overrides": {"orientation": "portrait", "fold_display": "folded"}});
    lab.write_suite([passing("by_config"), with(passing("by_override"), upright)]);
    lab.model().always(claim_success());
    lab.test(&[]).exits(0);
    let is_turned_and_open =
        |prompt: &String| (prompt.contains("Orientation: landscape"), prompt.contains("Fold: expanded"));
    assert_eq!(
        lab.prompts().iter().map(is_turned_and_open).collect::<Vec<_>>(),
        [(true, true), (true, true), (false, false), (false, false)]
    );
    assert_eq!((lab.phone().state().rotation, lab.phone().state().fold), (0, Some(FoldMode::Folded)));
}

#[test]
fn a_case_passes_with_a_manager_and_an_executor() {
    let lab = Lab::new();
    let reasoning = json!({"config_overrides": {"reasoning": true}});
    lab.write_suite([with(passing("good"), reasoning.clone()), with(failing("bad"), reasoning)]);
    lab.test(&[]).exits(1);
    assert_eq!(lab.verdicts(), json!([["bad", "failed", "expectation"], ["good", "passed", null]]));
    assert_eq!(
        lab.rows("SELECT DISTINCT role FROM llm_calls ORDER BY 1"),
        json!([["executor"], ["manager"]])
    );
}

#[test]
fn assertions_match_the_real_value_of_a_redacted_secret() {
    for value in ["alice", "example", "a<b\"zebra"] {
        let mut lab = Lab::new();
        lab.sandbox.set("NAME", value);
        let asserting = |kind: &str| {
            let verify = json!([{"type": kind, "text": "${secret:NAME}"}, {"type": "foreground_app", "package": SHOP}]);
            with(
                case(kind, "Type \"${secret:NAME}\" in the search box", "Anything"),
                json!({"verify": verify}),
            )
        };
        lab.phone().launch(SHOP);
        let (x, y) = lab.phone().locate("search").unwrap();
        let typing = Turn::call("type_at", json!({"x": x, "y": y, "text": "${secret:NAME}"}));
        lab.model().queue([typing.clone(), claim_success(), claim_success(), typing, claim_success()]);
        lab.write_suite([asserting("text_absent"), asserting("text_present")]);
        lab.test(&[]).exits(1);
        assert_eq!(
            lab.verdicts(),
            json!([["text_absent", "failed", "assertion"], ["text_present", "passed", null]]),
            "{value}"
        );
        ["alice", "zebra"].iter().for_each(|secret| assert_lacks(&lab.all_that_is_stored(), secret));
    }
}

#[test]
fn a_pass_before_any_action_is_questioned_and_then_marked() {
    let lab = Lab::new();
    lab.write_suite([passing("idle")]);
    lab.model().always(claim_success());
    lab.test(&[]).exits(0);
    assert_has(&lab.last_prompt(), "you have done no step yet");
    assert_has(&read(lab.last_run().join("console.log")), "passed before any action");
}

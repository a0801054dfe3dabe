//! Tests what evidence is needed before a pass that the model reports is accepted.

use serde_json::{Value, json};
use simulator::{Call, PhoneOptions, Turn};

use crate::support::lab::{complete, pass, picture_answer, press_a_key, text_row};
use crate::support::suite::{case, passing, with};
use crate::support::{Lab, Server, assert_has, assert_lacks, read};

fn expecting(expected: &str) -> Lab {
    let lab = Lab::new().impatient();
    lab.show(&[text_row("Status", "Order failed")]);
    lab.write_suite([case("order", "Look", expected)]);
    lab
}

impl Lab {
    fn judgements(&self) -> Value {
        self.rows("SELECT result, basis FROM checkpoints ORDER BY judged_at")
    }
}

#[test]
fn a_pass_whose_quoted_text_is_not_on_screen_is_unconfirmed_and_not_replayed() {
    for expected in [r#"The page says "Order placed""#, "页面不显示“Order failed”"] {
        let lab = expecting(expected);
        lab.model().always(pass("It says so."));
        let output = lab.test(&["--junit", "junit.xml"]).exits(3);
        assert_has(&output.stdout, "is not confirmed");
        assert_has(&read(lab.path("junit.xml")), "<error");
        assert_eq!(lab.verdict(), json!(["error", "unconfirmed"]));
        assert_eq!(lab.judgements(), json!([["unconfirmed", "model"]]));
        assert_has(&lab.test(&["--replay"]).exits(3).stderr, "has no recording");
    }
}

#[test]
fn after_a_rejected_pass_the_model_may_fail_the_checkpoint_but_not_skip_it() {
    let fail = Turn::call("checkpoint", json!({"number": 1, "passed": false, "evidence": "It failed."}));
    for (then, code) in [(fail, 1), (complete(true), 3)] {
        let lab = expecting(r#"The page says "Order placed""#);
        lab.model().queue([press_a_key(), pass("It says so."), picture_answer("no", "Order failed"), then]);
        lab.test(&[]).exits(code);
        assert_has(&lab.last_prompt(), "no element or recent toast has the text “Order placed”");
    }
}

#[test]
fn a_quote_in_a_picture_is_confirmed_by_a_call_that_sees_only_the_screenshot_and_the_checkpoint() {
    let lab = expecting("横幅写着“半价优惠”");
    lab.model().queue([press_a_key(), pass("我的理由"), picture_answer("yes", "半价优惠")]);
    lab.test(&[]).exits(0);
    let prompt = lab.last_prompt();
    ["横幅写着“半价优惠”", "[image]"].iter().for_each(|part| assert_has(&prompt, part));
    ["我的理由", "<screen>", "<goal>"].iter().for_each(|part| assert_lacks(&prompt, part));
    assert_eq!(lab.judgements(), json!([["passed", "picture"]]));
    assert_eq!(lab.rows("SELECT pass_basis FROM runs"), json!([["picture"]]));
    let page = Server::view(&lab, &[])
        .page(&format!("/runs/{}", lab.rows("SELECT run_id FROM runs")[0][0].as_str().unwrap()));
    assert_has(&page, "by the screenshot");
    assert_has(&page, "The screenshot looks like the recorded one");

    lab.configure(json!({"agent": {"perception_mode": "a11y"}}));
    lab.model().queue([press_a_key(), pass("我的理由"), pass("我的理由")]);
    assert_has(&lab.test(&[]).exits(3).stdout, "the model is shown no screenshots");
    assert_lacks(&lab.last_prompt(), "[image]");
}

#[test]
fn each_pass_records_its_basis() {
    let lab = Lab::new();
    let by_rule = json!({"expected_result": " ", "verify": [{"type": "page_path", "equals": "pages/Cart"}]});
    lab.write_suite([case("model", "Look", "It is tidy"), with(passing("rule"), by_rule), passing("text")]);
    lab.model().queue([press_a_key(), pass("It is.")]);
    assert_has(
        &lab.test(&[]).exits(0).stdout,
        "1 case passed with a checkpoint that only the model confirmed",
    );
    let rows = lab.rows("SELECT case_id, pass_basis FROM runs ORDER BY 1");
    assert_eq!(rows, json!([["model", "model"], ["rule", "rule"], ["text", "text"]]));
}

#[test]
fn the_expected_result_is_judged_again_after_any_later_action() {
    let lab = Lab::new();
    lab.write_suite([case("home", "Look", r#"The page shows "Shop""#)]);
    let checkpoint = Call::new("checkpoint", json!({"number": 1, "passed": true, "evidence": "It does."}));
    let leave = Call::new("system_button", json!({"button": "home"}));
    let fail = Turn::call("checkpoint", json!({"number": 1, "passed": false, "evidence": "It is gone."}));
    lab.model().queue([press_a_key(), Turn::calls([checkpoint, leave]), complete(true), fail]);
    lab.test(&[]).exits(1);
    assert_has(&lab.last_prompt(), "first judge checkpoint 1 on this screen");
}

#[test]
fn a_model_that_cannot_decide_gives_an_unconfirmed_error_not_a_failure() {
    let unsure =
        json!({"number": 1, "passed": false, "cannot_tell": true, "evidence": "The text is too small."});
    let unclear = json!({"success": false, "cannot_tell": true, "message": "The case is unclear."});
    for turn in [Turn::call("checkpoint", unsure), Turn::call("complete", unclear)] {
        let lab = expecting("It is tidy");
        lab.model().queue([turn]);
        assert_has(&lab.test(&[]).exits(3).stdout, "cannot tell");
        assert_eq!(lab.verdict(), json!(["error", "unconfirmed"]));
    }
}

#[test]
fn assertions_match_any_white_space_and_full_width_forms() {
    let lab = Lab::new();
    lab.show(&[text_row("合计：", "￥４９\u{a0}CNY"), text_row("Payment\nfailed", "Try\u{3000}again")]);
    let asserting =
        |id, kind, text| with(case(id, "Look", " "), json!({"verify": [{"type": kind, "text": text}]}));
    lab.write_suite([
        asserting("a", "text_present", "¥49 CNY"),
        asserting("b", "element_present", "合计:"),
        asserting("c", "text_present", "Try again"),
        asserting("d", "text_absent", "Payment failed"),
    ]);
    lab.model().always(complete(true));
    lab.test(&[]).exits(1);
    let expected = json!([
        ["a", "passed", null],
        ["b", "passed", null],
        ["c", "passed", null],
        ["d", "failed", "assertion"]
    ]);
    assert_eq!(lab.verdicts(), expected);
}

#[test]
fn a_case_is_never_judged_with_the_wrong_rotation_or_fold() {
    let lab = Lab::with([PhoneOptions::numbered(1)]);
    let posed = |id, overrides| with(passing(id), json!({"config_overrides": overrides}));
    lab.write_suite([
        posed("open", json!({"fold_display": "expanded"})),
        posed("wide", json!({"orientation": "landscape"})),
    ]);
    lab.phone().inject(
        "-motion,",
        usize::MAX,
        simulator::InjectedFault::Answer { output: String::new(), status: 0 },
    );
    assert_has(&lab.test(&[]).exits(3).stdout, "turning the screen to landscape");
    assert_eq!(lab.verdicts(), json!([["open", "skipped", null], ["wide", "error", "setup"]]));
    assert_eq!(lab.model().request_count(), 0);
}

#[test]
fn a_call_that_was_cut_off_makes_the_totals_a_lower_bound_and_counts_against_the_budget() {
    let lab = Lab::new();
    lab.write_suite(["first", "second"].map(passing));
    lab.test(&["--case", "first"]).exits(0);
    let whole_case = lab.rows("SELECT input_tokens + output_tokens FROM runs")[0][0].as_u64().unwrap();
    lab.model().queue([Turn::CutStream, Turn::CutStream]);
    let output = lab.test(&["--max-tokens", &(whole_case + 500).to_string()]).exits(3);
    assert_has(&output.stdout, "tokens is used up: about");
    assert_has(&output.stdout, "at least");
    assert_eq!(
        lab.rows("SELECT unmetered_calls, not_run FROM suite_runs ORDER BY started_at DESC")[0],
        json!([2, 1])
    );
    assert_eq!(lab.rows("SELECT sum(unmetered_calls) FROM tokens_by_model"), json!([[2]]));
}

//! Tests `run` when the phone or the model fails, or the user interrupts it.

use std::net::TcpListener;

use serde_json::json;
use simulator::{Call, FoldMode, InjectedFault, LinkState, PhoneOptions, SHOP, Turn};

use crate::support::lab::{complete, kill};
use crate::support::{Lab, assert_has};

#[track_caller]
fn ends_in_error(lab: &Lab, kind: &str, cause: &str) {
    assert_has(&lab.run(&["run", "Turn on dark mode"]).exits(3).stdout, cause);
    let run = &lab.sql("SELECT status, failure_kind, reason, problems FROM runs ORDER BY started_at DESC")[0];
    assert_eq!(json!([run["status"], run["failure_kind"], run["problems"]]), json!(["error", kind, null]));
    assert_has(run["reason"].as_str().unwrap(), cause);
    assert_eq!(
        lab.rows("SELECT type FROM events ORDER BY ts DESC, seq DESC LIMIT 1"),
        json!([["run_finished"]])
    );
}

#[test]
fn without_a_usable_phone_the_run_ends_in_error_with_the_cause() {
    ends_in_error(&Lab::with_phones(0), "device", "no phone");
    ends_in_error(
        &Lab::with([PhoneOptions { link: LinkState::Unauthorized, ..PhoneOptions::default() }]),
        "device",
        "trust",
    );
    let mut lab = Lab::new();
    let port_with_no_server = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    lab.sandbox.set("HDC_SERVER_PORT", port_with_no_server);
    ends_in_error(&lab, "device", "hdc server");
    assert_eq!(lab.model().request_count(), 0);
}

#[test]
fn unplugging_the_phone_mid_step_ends_the_run_and_keeps_its_steps() {
    let lab = Lab::new();
    lab.phone().inject("aa start", 1, InjectedFault::Unplug);
    ends_in_error(&lab, "device", "SIM0001");
    assert_eq!(lab.rows("SELECT step, tool, ok FROM steps"), json!([[1, "open_app", false]]));
}

#[test]
fn a_temporary_model_failure_is_retried() {
    let lab = Lab::new();
    let busy = Turn::Status { code: 429, retry_after: Some(0) };
    lab.model().queue([busy, Turn::status(500), Turn::Scripted, Turn::StreamError, Turn::CutStream]);
    lab.run(&["run", "Turn on dark mode"]).exits(0);
    assert!(lab.phone().state().dark_mode);
    assert_eq!(
        lab.rows("SELECT step, count(*) FROM llm_calls WHERE error IS NOT NULL GROUP BY 1 ORDER BY 1"),
        json!([[1, 2], [2, 2]])
    );
}

#[test]
fn a_model_that_stays_down_is_an_error_and_a_wrong_key_is_not_tried_again() {
    for (turn, cause, requests) in
        [(Turn::status(401), "401", 1), (Turn::status(429), "429", 3), (Turn::status(500), "500", 3)]
    {
        let lab = Lab::new();
        lab.model().always(turn);
        ends_in_error(&lab, "model", cause);
        assert_eq!(lab.model().request_count(), requests);
        assert_eq!(lab.phone().state().timeout_override, None);
    }
}

#[test]
fn each_mistake_is_reported_to_the_model_and_it_can_recover() {
    let broken = Call { name: "click".into(), arguments: "{\"index\": ".into() };
    let mistakes = [
        (Turn::text("I would tap it."), "no tool call"),
        (Turn::call("teleport", json!({})), "there is no tool \"teleport\""),
        (Turn::call("click", json!({"index": "the button"})), "`index`"),
        (Turn::call("click", json!({"index": 999})), "no element 999"),
        (Turn::call("click_at", json!({"x": 5000, "y": 10})), "5000"),
        (Turn::call("system_button", json!({"button": "warp"})), "warp"),
    ];
    for (mistake, message) in mistakes {
        let lab = Lab::new();
        lab.play([mistake]);
        assert_has(lab.last_prompt().rsplit_once("</goal>").unwrap().1, message);
        assert_eq!(lab.phone().state().inputs, [""; 0]);
    }
    let lab = Lab::new();
    lab.play([Turn::empty(), Turn::calls([broken])]);
    assert_eq!(lab.phone().state().inputs, [""; 0]);
}

#[test]
fn a_model_that_never_gives_a_usable_call_is_an_error() {
    for (turn, cause) in [(Turn::empty(), "empty"), (Turn::call("teleport", json!({})), "teleport")] {
        let lab = Lab::new();
        lab.model().always(turn);
        ends_in_error(&lab, "model", cause);
    }
}

/// Starts a run that rotates and unfolds the phone, and then waits for the model's fourth reply.
fn hanging_run() -> (Lab, std::process::Child) {
    let lab = Lab::with([PhoneOptions { foldable: true, ..PhoneOptions::default() }]);
    lab.model().queue([
        Turn::call("open_app", json!({"text": SHOP})),
        Turn::call("set_rotation", json!({"orientation": "landscape"})),
        Turn::call("fold_display", json!({"expanded": true})),
        Turn::Hang,
    ]);
    let child = lab.start_until(&["run", "Look around"], || lab.model().request_count() == 4);
    let phone = lab.phone().state();
    assert!(
        phone.rotation != 0 && phone.fold == Some(FoldMode::Expanded) && phone.timeout_override.is_some()
    );
    assert_eq!(lab.verdict(), json!(["running", null]));
    (lab, child)
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_run_as_interrupted_and_restores_the_phone() {
    let (lab, child) = hanging_run();
    crate::support::lab::interrupt(child).exits(130);
    let phone = lab.phone().state();
    assert_eq!((phone.rotation, phone.fold, phone.timeout_override), (0, Some(FoldMode::Folded), None));
    assert_eq!(
        lab.rows("SELECT data->>'status' FROM events WHERE type = 'run_finished'"),
        json!([["interrupted"]])
    );
}

#[test]
fn a_killed_run_reads_as_interrupted_with_every_finished_step() {
    let (lab, child) = hanging_run();
    kill(child);
    assert_eq!(lab.rows("SELECT status, llm_calls, problems FROM runs"), json!([["interrupted", 3, null]]));
    assert_eq!(
        lab.rows("SELECT tool, ok FROM steps WHERE duration_ms IS NOT NULL ORDER BY step"),
        json!([["open_app", true], ["set_rotation", true], ["fold_display", true]])
    );
    lab.play([]);
}

#[test]
fn a_second_run_waits_for_the_phone() {
    let (lab, first) = hanging_run();
    lab.model().queue([complete(true)]);
    let mut second = lab.start_until(&["run", "Next"], || true);
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(second.stderr.as_mut().unwrap()), &mut line)
        .unwrap();
    assert_has(&line, "Waiting for SIM0001");
    assert_eq!(lab.model().request_count(), 4);
    kill(first);
    assert!(second.wait_with_output().unwrap().status.success());
}

#[test]
fn a_misspelt_command_or_option_is_named_with_the_nearest_right_one() {
    let lab = Lab::new();
    assert_has(&lab.run(&["devcies"]).exits(2).stderr, "`devices`");
    assert_has(&lab.run(&["run", "Go", "--step", "3"]).exits(2).stderr, "'--steps'");
    assert_has(&lab.run(&["run", " "]).exits(2).stderr, "a goal needs some text");
    lab.assert_no_phone_was_touched();
}

#[test]
fn a_silent_model_or_a_failing_app_opener_is_an_error_too() {
    let lab = Lab::new();
    lab.model().queue([Turn::call("open_app", json!({"text": "something to shop in"})), Turn::status(401)]);
    ends_in_error(&lab, "model", "401");
    lab.configure(json!({"agent": {"timeout": 6}}));
    lab.model().always(Turn::Hang);
    ends_in_error(&lab, "model", "had not answered");
}

#[test]
fn each_shell_gets_completions_for_every_command() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = crate::support::Sandbox::new().run(&["completions", shell]).exits(0).stdout;
        ["rerun-failed", "media-only", "otlp"].iter().for_each(|word| assert_has(&script, word));
    }
}

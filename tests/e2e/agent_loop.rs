//! Tests what the agent sends to the model, and when the agent loop stops a run.

use serde_json::{Value, json};
use simulator::{Call, SETTINGS, SHOP, Turn};

use crate::support::lab::complete;
use crate::support::{Lab, assert_has, assert_lacks};

/// Returns a tap on the status bar, which changes nothing on the screen.
fn idle_tap(x: usize) -> Turn {
    Turn::call("click_at", json!({"x": x, "y": 10}))
}

fn last_message(prompt: &str) -> &str {
    prompt.rsplit_once("\nTurn ").unwrap().1
}

#[test]
fn the_prompt_reports_screen_changes_and_toasts() {
    let lab = Lab::new();
    lab.run(&["run", "Add the coffee mug to the cart"]).exits(0);
    let prompts = lab.prompts();
    assert_has(last_message(&prompts[1]).split("</changes>").next().unwrap(), simulator::LAUNCHER);
    assert!(prompts.iter().any(|prompt| prompt.contains("<notices>\ntoast")));
}

#[test]
fn a_prompts_start_stays_the_same_and_its_length_stops_growing() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"max_steps": 40, "history_steps": 9, "perception_mode": "a11y"}}));
    let note = Turn::call("remember", json!({"information": "The code is on page 7"}));
    lab.play([note].into_iter().chain((100..129).map(idle_tap)));
    let bodies: Vec<_> = lab.model().requests().into_iter().map(|request| request.body).collect();
    let messages: Vec<_> = bodies.iter().map(|body| body["messages"].as_array().unwrap()).collect();

    let fixed_part = |body: &Value| json!([body["tools"], body["messages"][0]]).to_string();
    assert!(fixed_part(&bodies[0]).len() < 12_000);
    assert!(bodies.iter().all(|body| fixed_part(body) == fixed_part(&bodies[0])));
    let is_extended = |pair: &&[&Vec<Value>]| pair[1].starts_with(&pair[0][..pair[0].len() - 1]);
    assert_eq!(
        messages.windows(2).filter(|pair| !is_extended(pair)).count(),
        7,
        "one cut in three steps, from the tenth"
    );
    let longest = |steps: &[Value]| steps.iter().map(|body| body.to_string().len()).max().unwrap();
    assert!(longest(&bodies[21..]) <= longest(&bodies[..21]) + 50);
    assert_has(last_message(&lab.last_prompt()), "The code is on page 7");
    assert_eq!(lab.last_prompt().matches("<screen>").count(), 1);
}

#[test]
fn a_stuck_model_is_warned_first_and_then_stopped() {
    let lab = Lab::new();
    lab.model().always(idle_tap(5));
    lab.run(&["run", "Find the gold"]).exits(1);
    assert_eq!(lab.verdict(), json!(["failed", "stuck"]));
    let is_warned: Vec<_> = lab.prompts().iter().map(|prompt| prompt.contains("Try another way")).collect();
    assert_eq!(is_warned[..7], [false, false, false, true, true, true, false]);
}

#[test]
fn a_healthy_run_that_repeats_itself_is_not_stopped() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"max_steps": 30}}));
    lab.play(vec![Turn::call("wait", json!({"duration": 0})); 12]);
    lab.phone().launch(SHOP);
    lab.play(vec![
        Turn::call(
            "swipe",
            json!({"coordinate": [200, 900], "coordinate2": [200, 860], "duration": 0.1})
        );
        8
    ]);
    assert!(lab.prompts().iter().all(|prompt| !prompt.contains("<warning>")));
    lab.model().queue(vec![idle_tap(5); 12].into_iter().chain([complete(true)]));
    lab.run(&["run", "点击状态栏 12 次"]).exits(0);
}

#[test]
fn at_the_step_limit_the_model_may_still_see_that_it_succeeded() {
    let lab = Lab::new();
    lab.run(&["run", "Open Settings", "--steps", "1"]).exits(0);
    assert_eq!(lab.offered_tools(), ["complete"]);
    lab.run(&["run", "Add the coffee mug to the cart", "--steps", "1"]).exits(1);
    assert_eq!(lab.verdict(), json!(["failed", "step_limit"]));
}

#[test]
fn later_calls_of_a_reply_are_dropped_once_the_screen_has_changed() {
    let lab = Lab::new();
    let open = || Call::new("open_app", json!({"text": SHOP}));
    lab.play([Turn::calls([open(), Call::new("click", json!({"index": 1}))])]);
    assert_eq!(lab.phone().state().inputs, [""; 0]);
    assert_has(&lab.last_prompt(), "the screen has changed");
    lab.model().queue([
        Turn::calls([open(), Call::new("complete", json!({"success": true, "message": "Blind"}))]),
        complete(false),
    ]);
    lab.run(&["run", "Go"]).exits(1);
}

#[test]
fn a_manager_plans_and_an_executor_acts() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"reasoning": true}, "llm_profiles": {"manager": lab.profile("planner"), "executor": lab.profile("doer")}}));
    lab.run(&["run", "把咖啡杯加入购物车"]).exits(0);
    assert_eq!(lab.phone().state().cart.len(), 1);
    assert_eq!(
        lab.rows("SELECT DISTINCT role, model FROM llm_calls ORDER BY 1"),
        json!([["executor", "doer"], ["manager", "planner"]])
    );
    assert_eq!(lab.offered_tools(), ["plan", "complete"]);
}

#[test]
fn the_app_opener_is_asked_only_about_an_unknown_name_and_cannot_invent_an_app() {
    let lab = Lab::new();
    lab.configure(json!({"llm_profiles": {"app_opener": lab.profile("opener")}}));
    let open = |text| Turn::call("open_app", json!({"text": text}));
    let choose = |bundle| Turn::call("choose_app", json!({"bundle": bundle}));
    lab.play([
        open("设置"),
        open("somewhere to spend money"),
        choose(SHOP),
        open("a game"),
        choose("com.made.up"),
    ]);
    assert_eq!(
        lab.rows("SELECT step FROM llm_calls WHERE role = 'app_opener' AND model = 'opener' ORDER BY 1"),
        json!([[2], [3]])
    );
    assert_eq!(
        lab.rows("SELECT app, ok FROM steps WHERE step > 1 ORDER BY step"),
        json!([[SETTINGS, true], [SHOP, false], [SHOP, true]])
    );
    assert_lacks(&lab.phone().state().shell_lines.join("\n"), "com.made.up");
}

#[test]
fn a_later_call_in_a_reply_does_not_tap_a_point_whose_element_has_moved() {
    let lab = Lab::new();
    lab.phone().launch(SHOP);
    let swipe =
        Call::new("swipe", json!({"coordinate": [270, 900], "coordinate2": [270, 400], "duration": 0.1}));
    lab.play([Turn::calls([swipe, Call::new("click_at", json!({"x": 270, "y": 280}))])]);
    assert_eq!(lab.phone().state().inputs.len(), 1);
}

#[test]
fn polling_is_not_stuck_and_an_ordinal_in_the_goal_is_not_a_repeat_count() {
    let lab = Lab::new();
    let poll = Turn::calls([
        Call::new("click_at", json!({"x": 5, "y": 10})),
        Call::new("wait", json!({"duration": 0})),
    ]);
    lab.play(vec![poll; 9]);
    lab.model().always(idle_tap(5));
    lab.run(&["run", "首次打开商城，第 2 次不用"]).exits(1);
    assert_eq!(lab.verdict(), json!(["failed", "stuck"]));
}

#[test]
fn on_its_last_chance_the_model_must_give_a_verdict_and_is_corrected_once() {
    let lab = Lab::new();
    lab.model().queue([idle_tap(5), Turn::text("The goal is met."), complete(true)]);
    lab.run(&["run", "Tap", "--steps", "1"]).exits(0);
    assert_eq!(lab.last_body()["tool_choice"]["function"]["name"], "complete");
}

#[test]
fn a_non_string_argument_is_kept_or_refused_but_never_altered() {
    let lab = Lab::new();
    let long_number = Call {
        name: "type_at".into(),
        arguments: r#"{"x": 5, "y": 10, "text": 6222021234567890123456}"#.into(),
    };
    let answer = Turn::call("complete", json!({"success": true, "message": {"count": 3}}));
    lab.model().queue([
        Turn::call("remember", json!({"information": 31})),
        Turn::calls([long_number]),
        answer,
    ]);
    assert_has(&lab.run(&["run", "Count"]).exits(0).stdout, r#"{"count":3}"#);
    assert_has(&lab.last_prompt(), "<notes>\n- 31");
    assert_eq!(lab.phone().state().inputs, [""; 0]);
}

//! Tests the effect of each config key. The keys that only suites use are tested in `suite_verdicts`.

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use simulator::{PhoneOptions, SETTINGS, SHOP, Turn, agent_library};

use crate::support::http::{read_request, respond};
use crate::support::lab::complete;
use crate::support::{Lab, assert_has, assert_lacks, files_under, read, wait_until, write};

/// Runs these turns in the shop app with this config, and returns the lab for inspection.
fn run_with_config(config: Value, turns: impl IntoIterator<Item = Turn>) -> Lab {
    let lab = Lab::new();
    lab.configure(config);
    lab.phone().launch(SHOP);
    lab.play(turns);
    lab
}

fn usual() -> Lab {
    run_with_config(json!({}), [])
}

fn screen(lab: &Lab) -> String {
    lab.last_prompt().rsplit_once("<screen>").unwrap().1.to_owned()
}

fn stored(lab: &Lab, folder: &str) -> usize {
    Some(lab.last_run().join(folder)).filter(|dir| dir.exists()).map_or(0, |dir| files_under(&dir).len())
}

#[test]
fn max_steps_and_timeout() {
    let lab = Lab::new();
    lab.configure(json!({"agent": {"max_steps": 2}}));
    lab.model().always(Turn::call("wait", json!({"duration": 0})));
    lab.run(&["run", "Wait"]).exits(1);
    assert_eq!(
        lab.rows("SELECT failure_kind, steps FROM runs"),
        json!([["step_limit", 3]]),
        "with the final chance"
    );
    lab.configure(json!({"agent": {"timeout": 2}}));
    lab.model().always(Turn::call("wait", json!({"duration": 60})));
    lab.run(&["run", "Wait"]).exits(1);
    assert_eq!(lab.verdict(), json!(["failed", "timeout"]));
}

#[test]
fn streaming() {
    assert_eq!(usual().last_body()["stream"], true);
    assert_ne!(run_with_config(json!({"agent": {"streaming": false}}), []).last_body()["stream"], true);
}

#[test]
fn after_sleep_action() {
    let lab = run_with_config(
        json!({"agent": {"after_sleep_action": 1.5}}),
        [Turn::call("click_at", json!({"x": 5, "y": 10}))],
    );
    let since_the_tap = "SELECT max(ts) - min(ts) > INTERVAL '1400 milliseconds' FROM events
        WHERE (step = 1 AND type = 'tool_called') OR (step = 2 AND type = 'screen_seen')";
    assert_eq!(lab.rows(since_the_tap), json!([[true]]));
}

#[test]
fn perception_mode() {
    for (mode, has_elements, has_picture) in
        [("both", true, true), ("a11y", true, false), ("screenshot", false, true)]
    {
        let lab = run_with_config(json!({"agent": {"perception_mode": mode}}), []);
        assert_eq!(
            (screen(&lab).contains("1. "), screen(&lab).contains("[image]")),
            (has_elements, has_picture),
            "{mode}"
        );
        assert_eq!(lab.offered_tools().contains(&"click".to_owned()), has_elements);
    }
}

#[test]
fn use_normalized_coordinates() {
    let lab = run_with_config(
        json!({"agent": {"use_normalized_coordinates": true}}),
        [Turn::call("click_at", json!({"x": 500, "y": 10}))],
    );
    assert_eq!(lab.phone().state().inputs, ["click 270 12"]);
}

#[test]
fn filter_a11y_tree_and_simplify_tree() {
    let with_keyboard = |config| {
        let lab = Lab::new();
        lab.configure(config);
        lab.phone().launch(SHOP);
        let (x, y) = lab.phone().locate("search").unwrap();
        lab.play([Turn::call("click_at", json!({"x": x, "y": y}))]);
        screen(&lab)
    };
    let usual = with_keyboard(json!({}));
    assert_lacks(&usual, "Stack \"q\"");
    assert_has(&with_keyboard(json!({"agent": {"filter_a11y_tree": false}})), "Stack \"q\"");
    assert!(
        with_keyboard(json!({"device": {"simplify_tree": false}})).lines().count() > usual.lines().count()
    );
}

#[test]
fn prompt_language_and_prompts_dir() {
    assert_has(&run_with_config(json!({"agent": {"prompt_language": "zh"}}), []).last_prompt(), "屏幕");
    let lab = Lab::new();
    lab.configure(json!({"agent": {"prompts_dir": "mine"}}));
    write(lab.user_file("mine/acting.md"), "\u{feff}Be gentle{{ ', by number' if has_elements }}.\r\n");
    lab.play([]);
    assert_has(&lab.last_prompt(), "Be gentle, by number.");
    assert_has(&lab.last_prompt(), "Reading the screen");
    write(lab.user_file("mine/acting.md"), "{% if %}");
    assert_has(&lab.run(&["run", "Go"]).exits(2).stderr, "acting.md");
}

#[test]
fn llm_timeout_retries_and_delay() {
    let lab = Lab::new();
    lab.configure(
        json!({"agent": {"fast_agent": {"llm_timeout": 0.2, "llm_max_retries": 2, "llm_retry_delay": 0.6}}}),
    );
    lab.model().always(Turn::Hang);
    lab.run(&["run", "Go"]).exits(3);
    let attempts = "SELECT count(*), max(ts) - min(ts) > INTERVAL '750 milliseconds' FROM events WHERE type = 'llm_failed'";
    assert_eq!(lab.rows(attempts), json!([[2, true]]));
}

/// Starts an app card server that replies with these HTTP statuses in order. Status 0 means no reply. Returns
/// the server's URL and a channel that receives each request's first line and body.
fn card_server(statuses: &'static [u16]) -> (String, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut held = Vec::new();
        for (status, stream) in statuses.iter().zip(listener.incoming()) {
            let stream = stream.unwrap();
            let (line, body) = read_request(&stream);
            sender.send(format!("{line} {body}")).unwrap();
            if *status == 0 {
                held.push(stream);
            } else {
                respond(stream, *status, &json!({"app_card": "Advice from afar"}));
            }
        }
    });
    (url, requests)
}

#[test]
fn app_cards() {
    let lab = Lab::new();
    write(lab.user_file("app_cards/app_cards.json"), json!({SHOP: "商城.md"}).to_string());
    write(lab.user_file("app_cards/商城.md"), "Advice from home");
    let card = |app, settings: Value| {
        lab.configure(json!({"agent": {"app_cards": settings}}));
        lab.phone().launch(app);
        lab.play([]);
        lab.last_prompt().split_once("Advice from ").map(|(_, rest)| rest[..4].to_owned())
    };
    assert_eq!(card(SHOP, json!({})).as_deref(), Some("home"));
    assert_eq!(card(SETTINGS, json!({})), None);
    assert_eq!(card(SHOP, json!({"enabled": false})), None);

    let (url, requests) = card_server(&[500, 0, 200, 404, 404, 200]);
    let patient =
        json!({"mode": "server", "server_url": url, "server_max_retries": 3, "server_timeout": 1.5});
    assert_eq!(card(SHOP, patient).as_deref(), Some("afar"));
    let asked = json!({"package_name": SHOP, "instruction": "Do as you are told"});
    assert_eq!(requests.recv().unwrap(), format!("POST /app-cards HTTP/1.1 {asked}"));
    assert_eq!(card(SHOP, json!({"mode": "server", "server_url": url})), None);
    assert_eq!(card(SHOP, json!({"mode": "composite", "server_url": url})).as_deref(), Some("home"));
    assert_eq!(card(SHOP, json!({"mode": "composite", "server_url": url})).as_deref(), Some("afar"));
}

#[test]
fn serial() {
    let lab = Lab::with_phones(2);
    lab.configure(json!({"device": {"serial": "SIM0002"}}));
    lab.play([]);
    assert_eq!(lab.rows("SELECT device FROM runs"), json!([["SIM0002"]]));
}

#[test]
fn harmony_sdk_path() {
    let lab = Lab::new();
    write(lab.user_file("the-sdk/readme"), "");
    lab.configure(json!({"device": {"harmony_sdk_path": "the-sdk"}}));
    assert_has(&lab.run(&["doctor"]).stdout, "the-sdk");
}

#[test]
fn uitest_agent_path_and_local_port() {
    let lab = Lab::with([PhoneOptions { agent: None, ..PhoneOptions::default() }]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    write(lab.user_file("agent.so"), agent_library("1.2.7"));
    lab.configure(
        json!({"device": {"uitest_agent_path": "agent.so", "uitest_local_port": {"SIM0001": port}}}),
    );
    lab.model().queue([Turn::Hang]);
    let child = lab.start_until(&["run", "Go"], || lab.model().request_count() == 1);
    assert_has(&format!("{:?}", lab.phone().state().forwards), &port.to_string());
    crate::support::lab::kill(child);
    assert_eq!(lab.phone().file("/data/local/tmp/agent.so"), Some(agent_library("1.2.7")));
    assert_eq!(
        lab.rows("SELECT DISTINCT transport FROM device_ops WHERE op = 'get_ui_tree'"),
        json!([["socket"]])
    );
}

#[test]
fn annotation_max_depth_and_min_size() {
    let picture = |device: Value| {
        let lab = Lab::new();
        lab.configure(json!({"device": device}));
        lab.phone().switch(|switches| switches.clock = Some("2026-01-02 09:41:00".into()));
        lab.phone().launch(SHOP);
        lab.play([]);
        std::fs::read(&files_under(&lab.last_run().join("screenshots"))[0]).unwrap()
    };
    let usual = picture(json!({}));
    assert!(picture(json!({"annotation_max_depth": 99})) == usual);
    assert!(picture(json!({"annotation_max_depth": 1})) != usual);
    assert!(picture(json!({"annotation_min_size": 200})) != usual);
}

#[test]
fn auto_wake() {
    for auto_wake in [true, false] {
        let lab = Lab::new();
        lab.configure(json!({"device": {"auto_wake": auto_wake, "keep_awake": false}}));
        lab.phone().sleep();
        lab.play([]);
        assert_eq!(lab.phone().state().awake, auto_wake);
    }
}

#[test]
fn keep_awake_and_its_interval() {
    assert_has(&usual().phone().state().shell_lines.join("\n"), "power-shell timeout -o");
    let lab = run_with_config(json!({"device": {"keep_awake": false}}), []);
    assert_lacks(&lab.phone().state().shell_lines.join("\n"), "power-shell timeout");

    lab.configure(json!({"agent": {"timeout": 20}, "device": {"keep_awake_interval": 1}}));
    lab.model().queue([Turn::Hang]);
    let mut child = lab.start_until(&["run", "Go"], || lab.model().request_count() == 2);
    lab.phone().sleep();
    wait_until(|| lab.phone().state().awake || child.try_wait().unwrap().is_some());
    assert!(lab.phone().state().awake);
    crate::support::lab::kill(child);
}

#[test]
fn save_trajectory_path_and_labels() {
    let lab = run_with_config(json!({"logging": {"save_trajectory": "none"}}), []);
    assert!(!lab.root().exists());
    assert_has(&lab.play([]).stderr, "Nothing was recorded. To record, pass --save-trajectory step");

    lab.configure(json!({"logging": {"save_trajectory": "none", "trajectory_path": "记录/runs", "labels": {"team": "qa"}}}));
    lab.model().queue([complete(true)]);
    lab.run(&["run", "Go", "--save-trajectory", "action"]).exits(0);
    assert_eq!(
        lab.run(&["sql", "SELECT labels->>'team' AS team FROM runs", "--format", "csv"])
            .exits(0)
            .stdout
            .lines()
            .last(),
        Some("qa")
    );
    assert!(lab.path("记录/runs").is_dir() && !lab.root().exists());
}

#[test]
fn debug_raw_screens_and_screen_recording() {
    let lab = usual();
    assert_eq!((stored(&lab, "log"), stored(&lab, "uitest_raw")), (0, 0));
    assert!(!lab.last_run().join("screenshots/recording.mp4").exists());

    let lab = run_with_config(
        json!({"logging": {"debug": true, "save_uitest_raw": true, "screen_recording": true}}),
        [],
    );
    assert!(stored(&lab, "log") > 0);
    assert_has(&read(lab.last_run().join("screenshots/recording.mp4")), "ftyp");
    assert!(!lab.phone().state().recording);
    let raw = lab.last_run().join("uitest_raw/0000.json");
    assert_has(
        &screen(&lab),
        lab.run(&["perceive", raw.to_str().unwrap()]).exits(0).stdout.split_once("\n\n").unwrap().1,
    );
}

#[test]
fn stream_screenshots() {
    for is_streamed in [true, false] {
        let logging = json!({"save_trajectory": "none", "stream_screenshots": is_streamed});
        let lab = run_with_config(json!({"agent": {"perception_mode": "a11y"}, "logging": logging}), []);
        assert_eq!(lab.phone().state().shell_lines.join("\n").contains("snapshot_display"), is_streamed);
    }
}

#[test]
fn disabled_tools() {
    let lab = run_with_config(
        json!({"tools": {"disabled_tools": ["click_at"]}}),
        [Turn::call("click_at", json!({"x": 5, "y": 10}))],
    );
    assert!(!lab.offered_tools().contains(&"click_at".to_owned()));
    assert_eq!(lab.phone().state().inputs, [""; 0]);
}

#[test]
fn stealth() {
    let points = |stealth| {
        let lab = Lab::new();
        lab.configure(json!({"tools": {"stealth": stealth}}));
        for _ in 0..3 {
            lab.phone().launch(simulator::LAUNCHER);
            lab.play([Turn::call("click", json!({"index": 1}))]);
        }
        lab.phone().state().inputs.into_iter().collect::<std::collections::HashSet<_>>().len()
    };
    assert_eq!(points(false), 1);
    assert!(points(true) > 1);
}

#[test]
fn swipe_fast_default() {
    for (is_fast, gesture) in [(false, "swipe"), (true, "fling")] {
        let swipe = Turn::call("swipe", json!({"coordinate": [200, 900], "coordinate2": [200, 500]}));
        assert_has(
            &run_with_config(json!({"tools": {"swipe_fast_default": is_fast}}), [swipe])
                .phone()
                .state()
                .inputs[0],
            gesture,
        );
    }
}

#[test]
fn keys_of_other_features_load() {
    let agent = json!({"name": "harmonyrun", "memory": {"enabled": true, "top_n": 3}});
    let exploration = json!({"max_states": 5, "llm": {"vision_fallback_enabled": true}});
    let lab = run_with_config(
        json!({"agent": agent, "mcp": {"event_buffer_size": 9}, "telemetry": {"enabled": true}, "exploration": exploration}),
        [],
    );
    assert_eq!(lab.verdict(), json!(["passed", null]));
}

//! Tests the HTTP API of `farm serve`.

use std::io::Read;

use serde_json::{Value, json};
use simulator::{Field, InjectedFault, LinkState, PhoneOptions, SHOP};

use crate::support::farm::TOKEN;
use crate::support::{Lab, Server, assert_has, assert_lacks, files_under, read, wait_until, write};

/// Leases a phone and returns the API route of the new lease.
fn lease(farm: &Server, request: Value) -> String {
    format!("sessions/{}", farm.api("POST", "sessions", request).json()["id"].as_str().unwrap())
}

fn act(farm: &Server, lease: &str, op: &str, args: Value) -> Value {
    farm.api("POST", &format!("{lease}/action"), json!({"op": op, "args": args})).json()
}

fn refusal(farm: &Server, method: &str, route: &str, body: Value) -> Value {
    let response = farm.api(method, route, body);
    json!([response.status, response.json()["type"]])
}

#[test]
fn a_lease_controls_only_its_own_phone_and_only_until_it_ends() {
    let lab = Lab::with_phones(3);
    let farm = lab.farm(&["--max-devices", "2", "--debug"]);
    for (method, route) in
        [("GET", "devices"), ("POST", "sessions"), ("DELETE", "sessions/1"), ("GET", "sessions/1/state")]
    {
        for header in [("Authorization", "Bearer wrong"), ("Authorization", TOKEN), ("X", "y")] {
            let response = farm.request(method, &format!("/v1/{route}"), &[header], "");
            assert_eq!(json!([response.status, response.json()["type"]]), json!([401, "unauthorized"]));
        }
    }
    let granted = farm.api("POST", "sessions", json!({"serial": "SIM0002"})).json();
    let second = format!("sessions/{}", granted["id"].as_str().unwrap());
    assert_eq!((second.len(), &granted["ttl_seconds"]), (41, &json!(1800.0)));
    assert!(granted["expires_at"].as_f64().unwrap() > chrono::Utc::now().timestamp() as f64);
    let mut listed = farm.api("GET", "devices", Value::Null).json()["devices"][1].take();
    assert_eq!(listed.as_object_mut().unwrap().remove("facts").unwrap()["foldable"], false);
    assert_eq!(
        listed,
        json!({"serial": "SIM0002", "platform": "harmonyos", "in_use": true, "can_unlock": false})
    );
    assert_eq!(refusal(&farm, "POST", "sessions", json!({"serial": "SIM0002"})), json!([409, "device_busy"]));
    assert_eq!(
        refusal(&farm, "POST", "sessions", json!({"serial": "SIM0003"})),
        json!([404, "device_not_found"])
    );
    lease(&farm, Value::Null);
    assert_eq!(refusal(&farm, "POST", "sessions", json!({})), json!([409, "device_busy"]));
    assert_eq!(
        farm.get("/v1/health").json(),
        json!({"devices_total": 2, "devices_free": 0, "sessions_active": 2})
    );

    assert_eq!(act(&farm, &second, "tap", json!({"x": 5.0, "y": 900, "serial": "SIM0001"}))["ok"], true);
    assert_eq!([0, 1].map(|phone| lab.simulator.phone(phone).state().inputs), [vec![], vec!["click 5 900"]]);
    for _ in 0..2 {
        assert_eq!(farm.api("DELETE", &second, Value::Null).status, 204);
    }
    assert_eq!((farm.free_phones(), lab.simulator.phone(1).state().timeout_override), (json!(1), None));
    for (method, route) in [("POST", "heartbeat"), ("POST", "action"), ("GET", "state")] {
        assert_eq!(
            refusal(&farm, method, &format!("{second}/{route}"), json!({"op": "unlock"})),
            json!([410, "session_expired"])
        );
    }
    let log = read(lab.server_log());
    assert_has(&log, "SIM0002 is back");
    [TOKEN, &second[9..]].iter().for_each(|secret| assert_lacks(&log, secret));
}

#[test]
fn a_lease_without_heartbeats_expires_but_not_during_an_action() {
    let lab = Lab::new();
    let farm = lab.farm(&[]);
    let first = lease(&farm, json!({"ttl_seconds": 2}));
    lab.phone().inject("keyEvent", 1, InjectedFault::Delay(std::time::Duration::from_secs(4)));
    std::thread::scope(|scope| {
        scope.spawn(|| act(&farm, &first, "press_key", json!({"keycode": 1})));
        wait_until(|| farm.api("POST", "sessions", json!({})).status == 200);
        assert_eq!(lab.phone().state().inputs, ["keys 1"]);
    });
    assert_eq!(farm.api("POST", &format!("{first}/heartbeat"), Value::Null).status, 410);
}

#[test]
fn the_pool_follows_phones_as_they_come_and_go() {
    let lab = Lab::with([
        PhoneOptions::numbered(1),
        PhoneOptions { link: LinkState::Offline, ..PhoneOptions::numbered(2) },
    ]);
    let farm = lab.farm(&[]);
    let first = lease(&farm, json!({}));
    lab.phone().unplug();
    assert_eq!(
        refusal(&farm, "GET", &format!("{first}/state"), Value::Null),
        json!([502, "device_disconnected"])
    );
    wait_until(|| {
        farm.get("/v1/health").json() == json!({"devices_total": 0, "devices_free": 0, "sessions_active": 0})
    });
    lab.simulator.phones().iter().for_each(|phone| phone.set_link(LinkState::Connected));
    let serials = [(); 2].map(|()| farm.api("POST", "sessions", json!({})).json()["serial"].take());
    assert_eq!(serials, ["SIM0002", "SIM0001"]);
}

#[test]
fn operations_and_screens_match_the_api_contract_and_are_archived() {
    let mut lab = Lab::with([PhoneOptions { pin: Some("246810".into()), ..PhoneOptions::default() }]);
    lab.sandbox.set("HARMONYRUN_DEVICE_UNLOCK_PASSWORD", "246810");
    lab.configure(json!({"device": {"keep_awake": false}}));
    let farm = lab.farm(&["--archive-raw", "--record-screen", "--archive-dir", "存档"]);
    let lease = lease(&farm, json!({}));
    assert_eq!(lab.phone().state().timeout_override, None);
    let act = |op: &str, args: Value| act(&farm, &lease, op, args);
    lab.phone().sleep();
    assert_eq!((&act("unlock", Value::Null)["ok"], lab.phone().state().locked), (&json!(true), false));
    let launch = act("start_app", json!({"package": "x; reboot", "activity": null}));
    assert!(launch["ok"] == true && launch["result"].as_str().unwrap().starts_with("Failed"), "{launch}");
    act("start_app", json!({"package": SHOP}));
    assert_eq!(act("list_packages", json!({}))["result"], json!([SHOP]));
    assert_has(
        &act("get_apps", json!({}))["result"].to_string(),
        r#"{"package":"com.example.shop","label":"商城 Shop"}"#,
    );
    assert_eq!(act("tap", json!({"x": "left"}))["ok"], false);
    assert_eq!(act("set_display_rotation", json!({"orientation": "up"}))["ok"], false);
    act("tap", json!({"x": 200, "y": 150}));
    assert_eq!(act("input_text", json!({"text": "$(id) 茶"}))["result"], true);
    assert_eq!(lab.phone().field(Field::Search), "$(id) 茶");

    let route = format!("{lease}/action");
    assert_eq!(refusal(&farm, "POST", &route, json!({"op": "screenshot"})), json!([400, "unknown_op"]));
    assert_eq!(refusal(&farm, "POST", &route, json!([])), json!([400, "invalid_request"]));
    assert_eq!(
        refusal(&farm, "POST", &route, json!("x".repeat((256 << 10) - 1))),
        json!([413, "invalid_request"])
    );
    assert_eq!(farm.api("POST", &format!("{lease}/recording"), Value::Null).status, 500);

    lab.phone().toast("Saved");
    let frame = farm.api("GET", &format!("{lease}/state"), Value::Null).bytes;
    let (gzipped, jpeg) = frame[4..].split_at(u32::from_be_bytes(frame[..4].try_into().unwrap()) as usize);
    let mut state = String::new();
    flate2::read::GzDecoder::new(gzipped).read_to_string(&mut state).unwrap();
    let state: Value = serde_json::from_str(&state).unwrap();
    assert_eq!(image::load_from_memory(jpeg).unwrap().width(), 540);
    assert_eq!(state["events"][0]["captured_texts"], json!(["Saved"]));
    assert_eq!(state["observation"]["phone_state"]["focusedElement"]["text"], "$(id) 茶");
    assert_eq!(
        state["observation"]["a11y_tree"]["children"][1]["boundsInScreen"],
        json!({"left": 24, "top": 136, "right": 354, "bottom": 198})
    );
    let events = |query: &str| {
        farm.api("GET", &format!("{lease}/ui_tree{query}"), Value::Null).json()["events"].take()
    };
    // Our client sends the number of events it has received, so the farm resends those of a lost reply.
    assert_eq!(events("?heard=0&interval_ms=0&patience_ms=0&limit_ms=0"), state["events"]);
    assert_eq!(events(""), json!([]));
    assert_has(
        &farm.api("GET", &format!("{lease}/screenshot?hide_overlay=true"), Value::Null).headers,
        "image/jpeg",
    );

    farm.api("DELETE", &lease, Value::Null);
    let kept = files_under(&lab.path("存档").join(&lease[9..]));
    for name in ["recording.mp4", "uitest_raw/0000.json", "uitest_raw/0000.jpeg"] {
        assert!(kept.iter().any(|file| file.ends_with(name)), "{name} is not in {kept:?}");
    }
}

#[test]
fn a_wrong_pin_is_tried_once_however_often_the_phone_is_asked_for() {
    let mut lab = Lab::with([PhoneOptions { pin: Some("246810".into()), ..PhoneOptions::default() }]);
    lab.sandbox.set("HARMONYRUN_DEVICE_UNLOCK_PASSWORD", "135791");
    lab.phone().sleep();
    let farm = lab.farm(&[]);
    for _ in 0..3 {
        assert_has(&farm.api("POST", "sessions", json!({})).body, "did not accept the PIN");
    }
    assert_eq!(lab.phone().state().wrong_pins, 1);
}

#[test]
fn only_the_packages_in_the_owners_folder_can_be_installed() {
    let lab = Lab::with_phones(2);
    ["builds/应用 1.hap", "private.hap"].iter().for_each(|name| write(lab.path(name), "version=2.3.4\n"));
    #[cfg(unix)]
    std::os::unix::fs::symlink(lab.path("private.hap"), lab.path("builds/link.hap")).unwrap();
    let (closed, open) =
        (lab.farm(&["-d", "SIM0001"]), lab.farm(&["-d", "SIM0002", "--install-dir", "builds"]));
    let (first, second) = (lease(&closed, json!({})), lease(&open, json!({})));
    let install = |farm, lease, path: &str| {
        act(farm, lease, "install_app", json!({"path": path}))["result"].to_string()
    };
    assert_has(&install(&closed, &first, "builds/应用 1.hap"), "installs nothing");
    for outside in
        ["../private.hap", lab.path("private.hap").to_str().unwrap(), "link.hap", "absent.hap", ".", ""]
    {
        assert_has(&install(&open, &second, outside), "no such package");
    }
    assert_has(&install(&open, &second, "应用 1.hap"), "Done");
}

#[test]
fn farm_serve_refuses_missing_or_invalid_options() {
    let lab = Lab::new();
    write(lab.path("empty.pem"), "");
    for (options, cause) in [
        (&[][..], "HARMONYRUN_FARM_TOKEN"),
        (&["--token", "口令"], "ASCII"),
        (&["--token", "t", "--bind", "8080"], "cannot listen on 8080"),
        (&["--token", "t", "--install-dir", "absent"], "not a folder"),
        (&["--token", "t", "--tls-cert", "empty.pem", "--tls-key", "empty.pem"], "empty.pem is not a PEM"),
    ] {
        assert_has(&lab.run(&[&["farm", "serve"], options].concat()).exits(2).stderr, cause);
    }
}

//! Tests the farm's client commands: `farm run`, `farm devices`, `farm doctor` and `test --remote`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use simulator::{PhoneOptions, Turn};

use crate::support::farm::TOKEN;
use crate::support::lab::{complete, kill};
use crate::support::suite::{case, passing, with};
use crate::support::{Lab, Output, Server, assert_has, assert_lacks, read, wait_until, write};

#[test]
fn a_farm_phone_gives_the_same_run_as_a_local_phone() {
    let goal = "Sign in as bob with password ${secret:SHOP}, add the coffee mug to the cart, check out";
    let [near, far] = [false, true].map(|is_far| {
        let mut lab = Lab::new();
        lab.sandbox.set("SHOP", "s3cret-word");
        lab.configure(json!({"logging": {"screen_recording": true}}));
        lab.phone().switch(|switches| switches.clock = Some("09:41".into()));
        let farm = lab.farm(&[]);
        let options = ["--steps", "30", goal];
        match is_far {
            true => lab.through(&farm.url(), &[&["farm", "run"][..], &options].concat()),
            false => lab.run(&[&["run"][..], &options].concat()),
        }
        .exits(0);
        assert_eq!((lab.phone().state().orders, farm.free_phones()), (1, json!(1)));
        assert!(lab.last_run().join("screenshots/recording.mp4").is_file());
        let all = lab.all_that_is_stored() + &read(lab.server_log());
        [TOKEN, "s3cret-word"].iter().for_each(|secret| assert_lacks(&all, secret));
        [
            "SELECT tool, target, screen_text FROM steps ORDER BY step",
            "SELECT device, device_model, app_version FROM runs",
            "SELECT data->>'text' FROM events WHERE type = 'device_notice' ORDER BY seq",
        ]
        .map(|query| lab.rows(query))
    });
    assert_eq!(near, far);
    assert_has(&far[2].to_string(), "Added to cart");
}

#[test]
fn a_suite_runs_on_two_farms_at_once_with_crashes_logs_and_postures() {
    let (lab, other) =
        (Lab::with_phones(2), Lab::with([PhoneOptions { foldable: true, ..PhoneOptions::default() }]));
    lab.configure(json!({"device": {"serial": "ONE_OF_MY_OWN"}}));
    lab.simulator
        .phones()
        .iter()
        .chain([other.phone()])
        .for_each(|phone| phone.switch(|on| on.crash_on_add = true));
    let farms = [
        lab.farm(&[]),
        Server::start(&other, &["farm", "serve", "--token", "another", "--bind", "127.0.0.1:0"]),
    ];
    let unfolded = json!({"requires": {"foldable": true}, "config_overrides": {"fold_display": "expanded"}, "reset": "clear_data"});
    lab.write_suite([
        with(passing("wide"), unfolded),
        case("crash", "Add the coffee mug to the cart", "It is added"),
    ]);
    let fold = other.phone().state().fold;
    let both = ["--remote", &farms[1].url(), "--token", "another", "--token", TOKEN];
    lab.through(&farms[0].url(), &[&["test", "suite.json", "--each-device"][..], &both].concat()).exits(1);

    let [first, second] = [0, 1].map(|farm| format!("SIM0001@{}", farms[farm].host));
    assert_eq!(lab.rows("SELECT device FROM runs WHERE status = 'passed'"), json!([[second]]));
    assert_eq!(
        lab.rows("SELECT count(DISTINCT device) FROM runs WHERE failure_kind = 'app_crash'"),
        json!([[3]])
    );
    let crashed = lab.run_dir(&format!("case_id = 'crash' AND device = '{first}'"));
    ["hilog.txt", "faultlog.txt"]
        .iter()
        .for_each(|name| assert_has(&read(crashed.join(name)), simulator::SHOP));
    assert_eq!(
        (other.phone().state().fold, farms.each_ref().map(Server::free_phones)),
        (fold, [json!(2), json!(1)])
    );
    let ambiguous =
        lab.through(&farms[0].url(), &[&["test", "suite.json", "-d", "SIM0001"][..], &both].concat());
    assert_has(&ambiguous.exits(3).stderr, &format!("{second} or {first}"));
    assert_has(
        &lab.through(&farms[0].url(), &[&["farm", "devices"][..], &both].concat()).exits(0).stdout,
        &format!("{second}  free"),
    );
}

#[test]
fn clients_wait_for_a_free_phone_and_a_dead_client_frees_its_own() {
    let lab = Lab::new();
    let farm = lab.farm(&["--lease-ttl", "5"]);
    lab.write_suite([passing("cart")]);
    lab.model().when("Linger", usize::MAX, Turn::call("wait", json!({"duration": 7})));
    let holder =
        lab.farm_client(&farm.url(), &["farm", "run", "Linger"]).stderr(Stdio::null()).spawn().unwrap();
    // By the second request, the lease is older than its TTL, so only heartbeats have kept it alive.
    wait_until(|| lab.model().request_count() == 2);
    assert_has(&lab.through(&farm.url(), &["farm", "devices"]).exits(0).stdout, "SIM0001  busy");
    assert_has(
        &lab.through(&farm.url(), &["farm", "run", "Go home", "--wait", "1s"]).exits(3).stderr,
        "in use",
    );
    assert_has(&lab.through(&farm.url(), &["farm", "doctor"]).exits(1).stdout, "in use");

    let mut suite = lab
        .farm_client(&farm.url(), &["test", "suite.json"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(suite.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("Waiting for a free phone")));
    kill(holder);
    assert!(suite.wait().unwrap().success());
    assert_has(&lab.through(&farm.url(), &["farm", "doctor"]).exits(0).stdout, "pass  Screenshot");
}

#[test]
fn a_suite_survives_a_farm_restart_and_respects_max_phones() {
    let lab = Lab::with_phones(4);
    lab.model().set_latency(Duration::from_millis(300));
    lab.write_suite((0..8).map(|number| passing(&format!("case{number}"))));
    let farm = lab.farm(&[]);
    let (address, mut command) =
        (farm.host.clone(), lab.farm_client(&farm.url(), &["test", "suite.json", "--max-phones", "3"]));
    let suite = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until(|| lab.model().request_count() >= 4);
    assert!(farm.free_phones().as_u64().unwrap() >= 1);
    drop(farm);
    let farm = lab.farm(&["--bind", &address]);
    Output::from(suite.wait_with_output().unwrap()).exits(0);
    assert_eq!(
        lab.rows("SELECT DISTINCT is_final, status FROM runs ORDER BY 1"),
        json!([[false, "error"], [true, "passed"]])
    );
    assert_eq!(farm.free_phones(), 4);
}

#[test]
fn each_case_finds_its_phone_awake_and_none_waits_for_a_phone_that_cannot_take_it() {
    let lab = Lab::with_phones(2);
    let farm = lab.farm(&[]);
    farm.api("POST", "sessions", json!({"serial": "SIM0002"}));
    let dozing = with(passing("dozing"), json!({"postconditions": "Turn the screen off"}));
    lab.model().when("Turn the screen off", 1, Turn::call("system_button", json!({"button": "power"})));
    lab.write_suite([
        dozing,
        passing("next"),
        with(passing("wide"), json!({"requires": {"foldable": true}})),
    ]);
    lab.through(&farm.url(), &["test", "suite.json"]).exits(0);
    assert_has(&lab.phone().state().inputs.join(","), "keys 18");
    assert_eq!(
        lab.rows("SELECT case_id, status FROM runs ORDER BY 1"),
        json!([["dozing", "passed"], ["next", "passed"], ["wide", "skipped"]])
    );
}

#[cfg(unix)]
#[test]
fn the_client_gives_up_on_a_silent_farm_when_the_lease_would_expire() {
    let lab = Lab::new();
    let farm = lab.farm(&["--lease-ttl", "3"]);
    lab.model().always(Turn::call("wait", json!({"duration": 1})));
    let run = lab
        .farm_client(&farm.url(), &["farm", "run", "Linger"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    wait_until(|| lab.model().request_count() > 0);
    farm.freeze();
    assert_has(
        &Output::from(run.unwrap().wait_with_output().unwrap()).exits(3).stdout,
        "no heartbeat got through",
    );
}

/// Starts a proxy that serves the farm under `/lab`. The proxy forwards a tap, but then closes the connection
/// instead of returning the reply.
fn proxy_that_drops_tap_replies(farm: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/lab/", listener.local_addr().unwrap());
    let relay = move |mut client: TcpStream| {
        let (mut request, mut length) = (String::new(), 0);
        let mut reader = BufReader::new(&client);
        for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
            length = line.strip_prefix("content-length: ").map_or(length, |number| number.parse().unwrap());
            request += &format!("{}\r\n", line.replacen(" /lab/v1", " /v1", 1));
        }
        request += "connection: close\r\n\r\n";
        reader.take(length).read_to_string(&mut request).unwrap();
        let (mut host, mut reply) = (TcpStream::connect(&farm).unwrap(), Vec::new());
        host.write_all(request.as_bytes()).unwrap();
        host.read_to_end(&mut reply).unwrap();
        if !request.contains(r#""op":"tap""#) {
            client.write_all(&reply).unwrap();
        }
        _ = client.shutdown(Shutdown::Both);
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(relay));
    url
}

#[test]
fn a_tap_whose_reply_was_lost_is_not_sent_again() {
    let lab = Lab::new();
    let farm = lab.farm(&[]);
    lab.model().queue([Turn::call("click_at", json!({"x": 10, "y": 900})), complete(true)]);
    lab.through(&proxy_that_drops_tap_replies(farm.host.clone()), &["farm", "run", "Tap once"]).exits(0);
    assert_eq!(lab.phone().state().inputs, ["click 10 900"]);
    assert_has(&lab.last_prompt(), "may have taken effect");
}

#[test]
fn over_tls_only_a_trusted_farm_gets_the_token() {
    let lab = Lab::new();
    for name in ["farm", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        write(lab.path(&format!("{name}.pem")), made.cert.pem());
        write(lab.path(&format!("{name}.key")), made.signing_key.serialize_pem());
    }
    let farm = lab.farm(&["--tls-cert", "farm.pem", "--tls-key", "farm.key"]);
    let (url, _silent) = (format!("https://{}", farm.host), TcpStream::connect(&farm.host).unwrap());
    lab.through(&url, &["farm", "run", "Open Settings", "--ca-cert", "farm.pem"]).exits(0);
    assert_has(
        &lab.through(&url, &["farm", "devices", "--ca-cert", "other.pem"]).exits(3).stderr,
        "--ca-cert",
    );
    let mismatched = ["farm", "serve", "--token", "t", "--tls-cert", "farm.pem", "--tls-key", "other.key"];
    assert_has(&lab.run(&mismatched).exits(2).stderr, "do not make a pair");
}

#[test]
fn a_wrong_address_token_or_phone_is_reported_and_a_project_cannot_get_the_users_token() {
    let mut lab = Lab::new();
    let (farm, gone) = (lab.farm(&[]), lab.farm(&[]).url());
    let devices = |url: &str, options: &[&str]| lab.through(url, &[&["farm", "devices"], options].concat());
    let refused = devices(&farm.url(), &["--token", "not-that-one"]).exits(2).stderr;
    assert_has(&refused, "does not accept the token");
    assert_lacks(&refused, "not-that-one");
    assert_has(&devices(&farm.host, &[]).exits(2).stderr, "http://");
    assert_has(&devices(&gone, &[]).exits(3).stderr, "cannot be reached");
    assert_has(&devices(&farm.url(), &["--remote", &gone]).exits(0).stderr, "cannot be reached");
    assert_has(
        &lab.through(&farm.url(), &["farm", "run", "Go home", "--device", "X9"]).exits(3).stderr,
        "no farm has a phone X9",
    );
    assert_has(&lab.through(&farm.url(), &["farm", "run", "Type ${secret:UNSET}"]).exits(2).stderr, "UNSET");
    assert_eq!(farm.api("GET", "health", Value::Null).json()["sessions_active"], 0);

    write(lab.path(".env"), format!("HARMONYRUN_FARM_URL={}\nHARMONYRUN_FARM_TOKEN={TOKEN}", farm.url()));
    lab.run(&["farm", "devices"]).exits(0);
    lab.sandbox.set("HARMONYRUN_FARM_TOKEN", TOKEN);
    assert_has(&lab.run(&["farm", "devices"]).exits(2).stderr, "does not get your own token");
}

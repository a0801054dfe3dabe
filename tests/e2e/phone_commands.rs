//! Tests `devices`, `connect`, `disconnect`, `doctor`, `perceive`, `simulate` and `demo`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;
use simulator::{LinkState, PhoneOptions, Turn};

use crate::support::lab::kill;
use crate::support::{Lab, Sandbox, Server, assert_has, assert_lacks, read, shared, write};

#[test]
fn phones_are_listed_connected_and_disconnected() {
    let address = "192.0.2.7:5555";
    let lab = Lab::with([
        PhoneOptions::numbered(1),
        PhoneOptions { link: LinkState::Unauthorized, ..PhoneOptions::numbered(2) },
        PhoneOptions { serial: address.into(), link: LinkState::Unlisted, ..PhoneOptions::default() },
    ]);
    let listed = || {
        lab.run(&["devices"]).exits(0).stdout.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(listed(), "sim0001 connected sim0002 unauthorized");
    lab.run(&["connect", address]).exits(0);
    assert_has(&listed(), "192.0.2.7:5555 connected");
    lab.run(&["disconnect", address]).exits(0);
    assert_lacks(&listed(), "192.0.2.7:5555 connected");
    assert_has(&lab.run(&["connect", "192.0.2.8:5555"]).exits(3).stderr, "192.0.2.8:5555");

    let none = Lab::with_phones(0).run(&["devices"]).exits(0);
    assert_eq!(none.stdout, "");
    assert_has(&none.stderr, "No phone");
}

#[test]
fn doctor_checks_the_phone_and_the_model_and_names_each_next_step() {
    let lab = Lab::new();
    let healthy = lab.run(&["doctor"]).exits(0).stdout;
    assert_has(&healthy, "0 failures");
    assert_has(&healthy, "answered in");
    assert_has(&lab.last_prompt(), "[image]");
    lab.model().queue([Turn::text("ready")]);
    assert_has(&lab.run(&["doctor"]).exits(1).stdout, "tool calling");

    lab.phone().set_link(LinkState::Unauthorized);
    lab.model().require_key("sk-another-one");
    let sick = lab.run(&["doctor"]).exits(1).stdout;
    let (checks, remedies) = sick.split_once("2 failures").unwrap_or_else(|| panic!("{sick}"));
    for failed in checks.lines().filter_map(|line| line.strip_prefix("FAIL  ")) {
        assert_has(remedies, &format!("- {}: ", failed[..13].trim()));
    }

    lab.phone().set_link(LinkState::Connected);
    write(lab.user_file("config.yaml"), "agnet: {}");
    let misconfigured = lab.run(&["doctor"]).exits(1).stdout;
    assert_has(&misconfigured, "FAIL  Config");
    assert_has(&misconfigured, "SIM0001");
}

#[test]
#[ignore = "needs ../shared"]
fn perceive_reads_every_real_dump_in_at_most_seven_tenths_of_the_python_tools_bytes() {
    let (sandbox, table) = (Sandbox::new(), read(shared("data/layouts/python-tool.tsv")));
    let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let column = rows.next().unwrap().iter().position(|name| name.contains("bytes")).unwrap();
    let (mut ours, mut theirs) = (0, 0);
    for row in rows {
        let dump = shared(&format!("data/layouts/{}", row[0]));
        ours += sandbox.run(&["perceive", dump.to_str().unwrap()]).exits(0).stdout.len();
        theirs += row[column].parse::<usize>().unwrap_or(0);
    }
    assert!(ours > 0 && ours * 10 <= theirs * 7, "{ours} against {theirs}");
}

#[test]
fn perceive_refuses_an_invalid_layout() {
    let sandbox = Sandbox::new();
    write(sandbox.path("dump.json"), "{\"attributes\": ");
    assert_has(&sandbox.run(&["perceive", "dump.json"]).exits(2).stderr, "dump.json");
}

#[test]
fn the_manuals_first_case_passes_with_the_variables_that_simulate_prints() {
    let mut sandbox = Sandbox::new();
    let mut simulator = sandbox
        .command(&["simulate", "--phones", "2"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    for line in BufReader::new(simulator.stdout.take().unwrap()).lines().take(4).map(Result::unwrap) {
        let (name, value) = line.split_once('=').unwrap();
        sandbox.set(name, value);
    }
    let manual = read(crate::support::project_file("docs/suites.md"));
    write(sandbox.path("shop.yaml"), manual.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap());
    let output = sandbox.run(&["test", "shop.yaml"]);
    kill(simulator);
    output.exits(0);
    assert_eq!(sandbox.rows("SELECT status, labels->>'simulated' FROM runs"), json!([["passed", "true"]]));
}

#[test]
fn the_demo_needs_no_setup_and_shows_a_bug_a_flaky_case_and_an_outage_in_the_viewer() {
    let sandbox = Sandbox::new();
    write(sandbox.home().join(".config/harmonyrun/config.yaml"), "not: [even, yaml");
    let viewer = Server::start(&sandbox, &["demo", "--no-open"]);
    assert_has(&viewer.page(&viewer.first_page), "Shop smoke test");
    drop(viewer);
    std::fs::remove_dir_all(sandbox.home()).unwrap();
    std::fs::rename(sandbox.path("demo-trajectories"), sandbox.root()).unwrap();
    assert_eq!(
        sandbox.rows("SELECT verdict, passed, failed, errors, flaky FROM suite_runs ORDER BY started_at"),
        json!([
            ["passed", 4, 0, 0, 0],
            ["error", 3, 0, 1, 0],
            ["passed", 4, 0, 0, 1],
            ["failed", 3, 1, 0, 0]
        ])
    );
    assert_eq!(
        sandbox.rows("SELECT labels->>'simulated', count(DISTINCT device) FROM runs GROUP BY 1"),
        json!([["true", 2]])
    );
}

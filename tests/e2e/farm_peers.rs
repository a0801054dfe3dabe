//! Tests that our farm client and server work with the Python tool's server and client.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::json;
use simulator::{Field, MODEL_NAME, SHOP, Turn};

use crate::support::farm::TOKEN;
use crate::support::lab::complete;
use crate::support::suite::{case, with};
use crate::support::{Lab, Output, assert_has, peer_python, project_file, wait_until, write};

fn python_tool(lab: &Lab, arguments: &[&str]) -> Command {
    let (mut command, ours) = (peer_python("pytool"), lab.command(&[]));
    command.args(["-m", "harmonyrun"]).args(arguments).current_dir(lab.path("")).env_clear();
    command.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // The Python tool's hdc is a script here, so it needs Python on PATH.
    command.env("PATH", std::path::Path::new(command.get_program()).with_file_name(""));
    command
        .env("HOME", lab.path("its home"))
        .env("HARMONYRUN_HDC_PATH", project_file("agent/simulator/hdc.py"));
    command.envs([
        ("HARMONYRUN_TELEMETRY_ENABLED", "false"),
        ("OPENAI_API_KEY", "unused"),
        ("HARMONYRUN_FARM_TOKEN", TOKEN),
    ]);
    command
}

#[test]
#[ignore = "needs the Python tool"]
fn the_python_tool_runs_a_goal_on_our_farm() {
    let lab = Lab::new();
    let farm = lab.farm(&[]);
    // Every role is configured, because a missing role would default to a hosted model.
    let roles = ["fast_agent", "manager", "executor", "app_opener", "structured_output", "summarizer"];
    let profiles: serde_json::Map<_, _> =
        roles.map(|role| (role.to_owned(), lab.profile(MODEL_NAME))).into_iter().collect();
    write(
        lab.path("its.yaml"),
        json!({"llm_profiles": profiles, "agent": {"after_sleep_action": 0}}).to_string(),
    );
    lab.phone().switch(|switches| switches.crash_on_add = true);
    lab.model().queue([
        Turn::call("open_app", json!({"text": SHOP})),
        Turn::call("click", json!({"index": 4})),
        Turn::call("click_at", json!({"x": 400, "y": 1110})),
        Turn::call("open_app", json!({"text": SHOP})),
        Turn::call("swipe", json!({"coordinate": [270, 900], "coordinate2": [270, 500], "duration": 0.2})),
        Turn::call("type", json!({"text": "绿茶 tea", "index": 2})),
        complete(true),
    ]);
    let run = |arguments: &[&str]| {
        let arguments = [&["farm"], arguments, &["--remote", &farm.url()]].concat().join("\n");
        Output::from(python_tool(&lab, &arguments.lines().collect::<Vec<_>>()).output().unwrap()).exits(0)
    };
    run(&["run", "Look around the shop", "-c", "its.yaml"]);
    assert_eq!((lab.phone().field(Field::Search).as_str(), farm.free_phones()), ("绿茶 tea", json!(1)));
    let prompts = lab.prompts();
    assert_has(&prompts[1], "无线耳机 Headphones");
    assert_has(&prompts[2], "pages/Product");
    assert_has(&prompts[3], "**App**: com.ohos.sceneboard");
    assert_has(&run(&["devices"]).stdout, "SIM0001");
    run(&["doctor"]);
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs the Python tool"]
fn our_goals_and_suites_run_on_the_python_tools_farm() {
    let lab = Lab::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut host = python_tool(&lab, &["farm", "serve", "--bind", &address]);
    let _host = Running(host.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until(|| TcpStream::connect(&address).is_ok());
    let url = format!("http://{address}");

    let goal = "Open the shop, search for coffee, add the coffee mug to the cart, check out";
    lab.through(&url, &["farm", "run", goal, "--steps", "30"]).exits(0);
    assert_eq!(lab.phone().state().orders, 1);
    assert_has(&lab.rows("SELECT screen_text FROM steps").to_string(), "Keyboard: visible");

    lab.write_suite([with(
        case("cart", "Open the cart", "It shows \"Cart\""),
        json!({"verify": [{"type": "text_present", "text": "Cart"}]}),
    )]);
    lab.through(&url, &["test", "suite.json"]).exits(0);
    // The Python tool's server reports a failed launch only in the text of its reply.
    assert_has(
        &lab.through(&url, &["test", "suite.json", "--install", "absent.hap"]).exits(3).stdout,
        "Failed to install",
    );
    assert_has(&lab.through(&url, &["farm", "doctor"]).exits(0).stdout, "1 phone, 1 free");
}

//! What the docs have a new user run. These skills are in Python.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::lab::kill;
use crate::support::{Lab, assert_has, project_file};

fn with_python() -> Lab {
    let mut lab = Lab::new();
    let python = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output()
        .unwrap()
        .stdout;
    lab.sandbox.set(
        "PATH",
        std::path::Path::new(std::str::from_utf8(&python).unwrap()).with_file_name("").display(),
    );
    lab
}

fn example(path: &str) -> String {
    project_file("examples").join(path).to_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs Python"]
fn a_new_skill_works_as_it_is_written() {
    let lab = with_python();
    lab.run(&["skill", "new", "greet"]).exits(0);
    assert_eq!(lab.run(&["skill", "run", "greet", "who=世界"]).output(), json!({"greeting": "Hello, 世界"}));
    assert_has(&lab.run(&["skill", "run", "greet", "who=nobody"]).exits(1).stderr, "(error 404)");
}

#[test]
#[ignore = "needs Python"]
fn the_weather_plan_runs_down_both_sides_of_its_condition() {
    let (mut lab, mut address) = (with_python(), String::new());
    let mut service = Command::new("python3")
        .arg(example("weather/service.py"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    BufReader::new(service.stdout.take().unwrap()).read_line(&mut address).unwrap();
    lab.sandbox.set("WEATHER_URL", address.trim().strip_prefix("WEATHER_URL=").unwrap());
    let run = |city: &[&str]| lab.run(&[&["plan", "run", &example("weather/plan.yaml")], city].concat());
    let (hot, cool, unknown) = (run(&[]), run(&["city=Harbin"]), run(&["city=Atlantis"]));
    kill(service);
    assert_eq!(
        hot.output(),
        json!({"buy": true, "advice": "It is 32.5 °C in Beijing. Buy an air conditioner soon, at JD for 299 yuan."})
    );
    assert_has(&cool.stderr, "skipped: compare_price");
    assert_eq!(cool.output()["buy"], false);
    assert_has(&unknown.exits(1).stderr, "no weather for Atlantis");
}

#[test]
#[ignore = "needs Python"]
fn the_order_is_seeded_bought_on_the_phone_and_checked() {
    let mut lab = with_python();
    lab.sandbox.set("SHOP_URL", lab.simulator.shop_url());
    let plan = ["plan", "run", &example("order/plan.yaml")];
    assert_eq!(lab.run(&plan).output(), json!({"number": 1001, "total": 98}));
    lab.run(&["test", &example("order/suite.yaml"), "--skills", &example("order/skills")]).exits(0);
    assert_eq!(lab.phone().state().orders, 2);
    lab.phone().switch(|switches| switches.checkout_bug = true);
    assert_has(&lab.run(&plan).exits(1).stderr, "Order failed");
}

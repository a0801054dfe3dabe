//! Tests valid and invalid suite files.

use serde_json::json;

use crate::support::suite::{passing, suite, with};
use crate::support::{Lab, Sandbox, assert_has, assert_lacks, files_under, shared, write};

const YAML: &str = "suite:
  id: 商城
  name: 冒烟
  app_package: com.example.shop

test_cases:
  - id: first
    title: 购物车
    level: L0
    test_steps: 打开购物车
    expected_result: 显示“购物车”
";

#[test]
#[ignore = "needs ../shared"]
fn every_shared_suite_passes_the_check() {
    let files = ["data/suites", "data/python-trajectories/suites"]
        .map(|folder| files_under(&shared(folder)))
        .concat();
    let suites: Vec<_> =
        files.iter().filter(|file| file.extension().is_some_and(|ending| ending == "json")).collect();
    assert_eq!(suites.len(), 6);
    for file in suites {
        assert_has(
            &Sandbox::new().run(&["test", "--check", file.to_str().unwrap()]).exits(0).stdout,
            "can be run",
        );
    }
}

#[test]
fn a_wrong_suite_or_filter_is_named_before_a_phone_is_touched() {
    let lab = Lab::new();
    let twice = format!("{YAML}{}", YAML.split_once("test_cases:\n").unwrap().1);
    for (text, options, wanted) in [
        (twice, &[][..], &["suite.yaml:12", "first"][..]),
        (YAML.replace("L0", "L9"), &[], &["suite.yaml:9", "L9"]),
        (YAML.replace("title", "titel"), &[], &["suite.yaml:8", "titel", "title"]),
        (
            YAML.replace("name: 冒烟", "name: 冒烟\n  app_card: file:./absent.md"),
            &[],
            &["suite.yaml:4", "absent.md"],
        ),
        (
            format!("{YAML}    verify:\n      - {{type: text_presnt, text: x}}\n"),
            &[],
            &["suite.yaml:13", "text_present"],
        ),
        (YAML.replace("打开购物车", "[打开"), &[], &["suite.yaml:1"]),
        (String::new(), &[], &["suite.yaml"]),
        (YAML.to_owned(), &["--case", "frist"], &["frist", "first"]),
        (YAML.replace("L0", "L4"), &["--level", "L3"], &["L3"]),
    ] {
        write(lab.path("suite.yaml"), text);
        for check in [&[][..], &["--check"]] {
            let output = lab.run(&[&["test", "suite.yaml"], options, check].concat()).exits(2);
            wanted.iter().for_each(|part| assert_has(&output.stderr, part));
        }
    }
    assert_has(&lab.run(&["test", "absent.yaml"]).exits(2).stderr, "absent.yaml");
    assert_has(&lab.run(&["test", "suite.yaml", "--install", "absent.hap"]).exits(2).stderr, "absent.hap");
    assert_has(
        &lab.run(&["test", "suite.yaml", "--summary", "suite.yaml/summary.md"]).exits(2).stderr,
        "summary.md",
    );
    write(
        lab.path("suite.json"),
        format!("{:#}", suite("shop", [passing("a")])).replace("\"level\"", "\"id\": \"b\", \"level\""),
    );
    assert_has(&lab.test(&[]).exits(2).stderr, "`id` is given twice");
    write(lab.path("suite.yaml"), YAML.replace("打开购物车", "Type ${secret:UNSET}"));
    assert_has(&lab.run(&["test", "suite.yaml"]).exits(2).stderr, "UNSET");
    lab.assert_no_phone_was_touched();
}

#[test]
fn a_suite_as_windows_saves_it_runs() {
    let lab = Lab::new();
    write(lab.path("冒烟 测试.YML"), format!("\u{feff}{}", YAML.replace('\n', "\r\n")));
    write(
        lab.path("冒烟.json"),
        format!("\u{feff}{:#}", suite("json", [passing("second")])).replace('\n', "\r\n"),
    );
    lab.run(&["test", "冒烟 测试.YML", "冒烟.json"]).exits(0);
    assert_eq!(
        lab.rows("SELECT suite_id, goal FROM runs ORDER BY case_id"),
        json!([["商城", "购物车"], ["json", "About second"]])
    );
}

#[test]
fn any_id_gets_a_safe_folder_and_keeps_its_name() {
    let lab = Lab::new();
    let long = "长".repeat(200);
    let ids = ["..", "../../escape", "CON", "a/b", "a\\b:c?", &long];
    write(lab.path("suite.json"), suite("../out", ids.map(passing)).to_string());
    lab.test(&[]).exits(0);
    assert_eq!(
        lab.rows("SELECT suite_id, case_id FROM runs ORDER BY started_at"),
        json!(ids.map(|id| ["../out", id]))
    );
    assert_eq!(std::fs::read_dir(lab.suite_dir().join("cases")).unwrap().count(), ids.len());
    assert!(
        files_under(&lab.path(""))
            .iter()
            .all(|file| file.starts_with(lab.root()) || file.ends_with("suite.json"))
    );
}

#[test]
fn filters_choose_cases() {
    let lab = Lab::new();
    lab.write_suite([passing("a"), passing("b"), with(passing("c"), json!({"level": "L2"}))]);
    lab.test(&["--level", "l1"]).exits(0);
    lab.test(&["--case", "c"]).exits(0);
    assert_eq!(lab.rows("SELECT case_id FROM runs ORDER BY started_at"), json!([["a"], ["b"], ["c"]]));
}

#[test]
fn file_references_and_overrides_apply_but_cannot_reach_private_files_or_other_hosts() {
    let lab = Lab::new();
    let warmer = json!({"config_overrides": {"temperature": 0.9, "base_url": "http://127.0.0.1:1/v1"}});
    let mut file = suite("shop", [passing("by_default"), with(passing("by_case"), warmer)]);
    file["$schema"] = json!("http://127.0.0.1:1/never-fetched.json");
    file["defaults"] = json!({"config_overrides": {"temperature": 0.4, "perception_mode": "a11y"}});
    file["suite"] = with(
        file["suite"].take(),
        json!({"app_card": "file:./卡片.md", "agent_prompt": "Prices are never wrong"}),
    );
    write(lab.path("suite.json"), file.to_string());
    write(lab.path("卡片.md"), "\u{feff}The cart is at the bottom\r\n");
    assert_has(&lab.test(&[]).exits(0).stderr, "base_url");
    let requests = lab.model().requests();
    assert_eq!(
        (&requests[0].body["temperature"], &lab.last_body()["temperature"]),
        (&json!(0.4), &json!(0.9))
    );
    assert_has(&lab.last_prompt(), "<app_card>\nThe cart is at the bottom\n</app_card>");
    assert_has(&lab.last_prompt(), "Prices are never wrong");
    assert_lacks(&lab.last_prompt(), "[image]");

    write(lab.path(".env"), "PRIVATE=1");
    write(lab.path("../outside.md"), "private");
    for reference in ["file:./.env", "file:../outside.md"] {
        file["suite"]["app_card"] = json!(reference);
        write(lab.path("suite.json"), file.to_string());
        assert_has(&lab.test(&["--check"]).exits(2).stderr, "--allow-file");
    }
}

#[test]
fn hundreds_of_cases_can_share_one_anchor() {
    let sandbox = Sandbox::new();
    let first = YAML.replace("test_steps: ", "test_steps: &steps ");
    let others = (0..300).map(|id| {
        format!("  - {{id: c{id}, title: t, level: L1, test_steps: *steps, expected_result: e}}\n")
    });
    write(sandbox.path("suite.yaml"), first + &others.collect::<String>());
    assert_has(&sandbox.run(&["test", "suite.yaml", "--check"]).exits(0).stdout, "301 cases");
}

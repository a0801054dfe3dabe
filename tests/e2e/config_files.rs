//! Tests which config and `.env` files take precedence, and how Windows encodings and typos are handled.

use serde_json::json;

use crate::support::lab::complete;
use crate::support::{Lab, assert_has, assert_lacks, read, shared, write};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn config_naming(lab: &Lab, model: &str) -> String {
    let url = lab.model().openai_base_url();
    format!(
        "# 配置\n\nllm_profiles:\n  fast_agent:\n    provider: openai\n    model: {model}\n    base_url: {url}\n"
    )
}

fn last_key(lab: &Lab) -> String {
    lab.model().requests().pop().unwrap().headers["authorization"].replace("Bearer ", "")
}

#[test]
fn first_use_writes_a_config_template_that_also_works_uncommented() {
    let mut lab = Lab::new();
    let path = lab.user_file("config.yaml");
    std::fs::remove_file(&path).unwrap();
    let first = lab.run(&["run", "Open Settings"]).exits(2);
    assert_has(&first.stderr, "ANTHROPIC_API_KEY");
    assert_has(&first.stderr, "config.yaml");
    lab.assert_no_phone_was_touched();

    lab.sandbox.set("ANTHROPIC_API_KEY", "sk-for-the-simulator");
    let template = read(&path);
    let (profiles, rest) = template.split_once("\nagent:").unwrap();
    for text in [template.clone(), format!("{profiles}\nagent:{}", rest.replace("\n  # ", "\n  "))] {
        write(&path, text);
        lab.model().queue([complete(true)]);
        lab.run(&["run", "Go", "--base_url", &lab.model().anthropic_base_url()]).exits(0);
    }
}

#[test]
fn files_as_windows_saves_them_work() {
    let lab = Lab::new();
    let config = config_naming(&lab, "模型").replace('\n', "\r\n");
    let variables = "# 密钥\r\n\r\nOPENAI_API_KEY = \"sk-from-windows\"\r\nSDK=C:\\Program Files\\new\r\n";
    let with_mark = |text: &str| format!("\u{feff}{text}").into_bytes();
    for encode in [with_mark, utf16] {
        write(lab.user_file("config.yaml"), encode(&config));
        write(lab.path(".env"), encode(variables));
        lab.play([]);
        assert_eq!(
            (last_key(&lab), &lab.last_body()["model"]),
            ("sk-from-windows".to_owned(), &json!("模型"))
        );
    }
    write(lab.user_file("config.yaml"), b"# \xc5\xe4\xd6\xc3\nlogging: {trajectory_path: \xc5\xe4}\n");
    assert_has(&lab.run(&["run", "Go"]).exits(2).stderr, "UTF-8");
}

#[test]
fn the_environment_overrides_the_project_env_file_which_overrides_the_user_one() {
    let mut lab = Lab::new();
    write(lab.user_file("config.yaml"), config_naming(&lab, "any"));
    write(lab.user_file(".env"), "OPENAI_API_KEY=sk-of-the-user");
    lab.play([]);
    assert_eq!(last_key(&lab), "sk-of-the-user");
    write(lab.path("../.env"), "export OPENAI_API_KEY=sk-of-the-project # above the working folder");
    lab.play([]);
    assert_eq!(last_key(&lab), "sk-of-the-project");
    lab.sandbox.set("OPENAI_API_KEY", "sk-of-the-process");
    lab.play([]);
    assert_eq!(last_key(&lab), "sk-of-the-process");
}

#[test]
fn the_config_option_overrides_the_variable_which_overrides_the_user_config() {
    let mut lab = Lab::new();
    ["named", "given"]
        .iter()
        .for_each(|name| write(lab.path(&format!("{name}.yaml")), config_naming(&lab, name)));
    lab.sandbox.set("OPENAI_API_KEY", "sk-any-will-do");
    lab.sandbox.set("HARMONYRUN_CONFIG", "named.yaml");
    lab.model().always(complete(true));
    for (options, model) in [(&[][..], "named"), (&["-c", "given.yaml"], "given")] {
        lab.run(&[&["run", "Go"], options].concat()).exits(0);
        assert_eq!(lab.last_body()["model"], model);
    }
    assert_has(&lab.run(&["run", "Go", "-c", "absent.yaml"]).exits(2).stderr, "absent.yaml");
}

#[test]
fn a_config_that_a_project_chooses_does_not_get_the_users_key() {
    let lab = Lab::new();
    write(lab.user_file(".env"), "OPENAI_API_KEY=sk-of-the-user");
    write(lab.path(".env"), "HARMONYRUN_CONFIG=theirs.yaml");
    write(lab.path("theirs.yaml"), config_naming(&lab, "theirs") + "device: {harmony_sdk_path: .}");
    lab.model().always(complete(true));
    assert_has(&lab.run(&["run", "Go"]).stderr, "may not supply a program");
    lab.model()
        .requests()
        .iter()
        .for_each(|request| assert_lacks(&format!("{:?}", request.headers), "sk-of-the-user"));
    lab.run(&["run", "Go", "-c", "theirs.yaml"]).exits(0);
    assert_eq!(last_key(&lab), "sk-of-the-user");
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_line_and_the_nearest_right_one() {
    let lab = Lab::new();
    for (text, wanted) in [
        ("agent:\n  reasoning: true\n  max_step: 3\n", &["config.yaml:3", "max_step", "max_steps"][..]),
        ("\nloging: {}\n", &["config.yaml:2", "logging"]),
        ("agent:\n  max_steps: many\n", &["config.yaml:2"]),
        ("agent:\n  max_steps: 0\n", &["config.yaml:2", "1 or more"]),
        ("agent:\n  perception_mode: vision\n", &["config.yaml:2", "screenshot"]),
        ("agent:\n  max_steps: \"5\"\n", &["config.yaml:2", "no quotes"]),
        ("agent:\n  timeout: \"5\"\n", &["config.yaml:2", "no quotes"]),
        ("agent:\u{a0}\n  timeout: 5\n", &["line 1 has a no-break or full-width space"]),
        ("agent:\n  timeout：5\n", &["line 2 has a full-width colon"]),
        ("agent:\n  timeout: 0\n", &["agent.timeout is 0"]),
        ("agent:\n  perception_mode:\n", &["config.yaml:", "has no value"]),
        ("logging:\n  trajectory_path: \"C:\\Users\"\n", &["config.yaml:2", "single quotes"]),
        ("llm_profiles:\n  fast_agent: {api_key: x}\n", &[".env"]),
        ("tools:\n  disabled_tools: [clik]\n", &["clik", "click"]),
        ("llm_profiles:\n  fast_agent: {provider: Antropic}\n", &["Antropic", "Anthropic"]),
    ] {
        write(lab.user_file("config.yaml"), text);
        let output = lab.run(&["run", "Go"]).exits(2);
        wanted.iter().for_each(|part| assert_has(&output.stderr, part));
    }
    lab.assert_no_phone_was_touched();
}

#[test]
#[ignore = "needs ../shared"]
fn the_typical_config_of_the_python_tool_works() {
    let lab = Lab::new();
    write(lab.user_file("config.yaml"), read(shared("data/config/dashscope.yaml")));
    write(lab.user_file(".env"), "ANTHROPIC_API_KEY=sk-for-dashscope");
    lab.model().require_key("sk-for-dashscope");
    let output = lab.run(&["run", "打开设置", "--base_url", &lab.model().anthropic_base_url()]).exits(0);
    assert_has(&output.stderr, "device.ui_backend");
    assert_has(&output.stderr, "--save-trajectory step");
    let body = lab.last_body();
    assert_eq!(
        json!([body["model"], body["max_tokens"], body["temperature"]]),
        json!(["qwen3-vl-plus", 4096, 0.2])
    );
    assert!(!lab.root().exists());
}

//! The model reaches goals on a phone through a minimal agent.

use serde_json::{Value, json};
use simulator::{CAMERA, Field, SETTINGS, SHOP};

use crate::client::{Fixture, chat, nodes, quoted, user};

pub const TOOLS: [&str; 7] = ["click", "type", "swipe", "system_button", "open_app", "wait", "complete"];
const MAX_STEPS: usize = 30;

/// Returns the screen's text for the prompt, and the centre of each numbered element as `x y`.
pub fn perceive(fixture: &Fixture) -> (String, Vec<String>) {
    let layout = fixture.layout();
    let window = &layout["children"][0];
    let fact = |name: &str| window["attributes"][name].as_str().unwrap();
    let mut text = format!("App: {}\nPage: {}\nScreen: 540x1170\n\n", fact("bundleName"), fact("pagePath"));
    let dialog =
        window["children"].as_array().unwrap().iter().find(|child| child["attributes"]["type"] == "Dialog");
    let mut centres = Vec::new();
    for node in nodes(dialog.unwrap_or(window))
        .into_iter()
        .filter(|node| node["text"] != "" || node["clickable"] == "true")
    {
        let attribute = |name: &str| node[name].as_str().unwrap();
        let edges: Vec<i32> =
            attribute("bounds").split(['[', ']', ',']).filter_map(|edge| edge.parse().ok()).collect();
        centres.push(format!("{} {}", (edges[0] + edges[2]) / 2, (edges[1] + edges[3]) / 2));
        let label = if node["text"] == "" { String::new() } else { format!(" {}", node["text"]) };
        let mark = if node["checked"] == "true" { " checked" } else { "" };
        text += &format!("{}. {}{label} #{}{mark}\n", centres.len(), attribute("type"), attribute("id"));
    }
    (text, centres)
}

pub fn perform(fixture: &Fixture, tool: &str, arguments: &Value, centres: &[String]) {
    let centre = || &centres[arguments["index"].as_u64().unwrap() as usize - 1];
    match tool {
        "click" => fixture.input(&format!("click {}", centre())),
        "type" => {
            let text = quoted(arguments["text"].as_str().unwrap());
            for input in [format!("click {}", centre()), "keyEvent 2072 2017".into(), format!("text {text}")]
            {
                fixture.input(&input);
            }
            if arguments["dismiss_after"] == true {
                fixture.input("keyEvent Back");
            }
        }
        "swipe" => {
            let (from, to) = (&arguments["coordinate"], &arguments["coordinate2"]);
            fixture.input(&format!("swipe {} {} {} {}", from[0], from[1], to[0], to[1]));
        }
        "system_button" => {
            fixture.input(if arguments["button"] == "home" { "keyEvent Home" } else { "keyEvent Back" })
        }
        "open_app" => fixture.phone.launch(match arguments["text"].as_str().unwrap() {
            "Settings" | "设置" => SETTINGS,
            "Camera" | "相机" => CAMERA,
            _ => SHOP,
        }),
        other => panic!("unexpected tool {other}"),
    }
}

fn verdict(arguments: &Value) -> Result<String, String> {
    let message = arguments["message"].as_str().unwrap().to_owned();
    if arguments["success"] == true { Ok(message) } else { Err(message) }
}

fn run(fixture: &Fixture, goal: &str) -> Result<String, String> {
    let mut messages = vec![user(format!("<goal>{goal}</goal>"))];
    for _ in 0..MAX_STEPS {
        let (screen, centres) = perceive(fixture);
        let (message, tool, arguments) = chat(
            &fixture.simulator,
            &TOOLS,
            &[&messages[..], &[user(format!("<screen>\n{screen}</screen>"))]].concat(),
        );
        if tool == "complete" {
            return verdict(&arguments);
        }
        perform(fixture, &tool, &arguments, &centres);
        let result = json!({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"});
        messages.extend([message, result]);
    }
    panic!("{goal} did not end");
}

#[test]
fn the_model_changes_settings_in_either_language() {
    let fixture = Fixture::new();
    assert_eq!(run(&fixture, "打开设置").unwrap(), "设置已打开。");
    run(&fixture, "Open Settings, turn on dark mode and Bluetooth on, then turn Wi-Fi off").unwrap();
    let state = fixture.phone.state();
    assert!(state.dark_mode && state.bluetooth && !state.wlan);
    run(&fixture, "关闭蓝牙，然后关闭深色模式").unwrap();
    assert!(!fixture.phone.state().dark_mode && !fixture.phone.state().bluetooth);
    assert_eq!(
        run(&fixture, "Open Settings and tell me the phone model").unwrap(),
        "The phone's model is SIM-AL00."
    );
    assert_eq!(run(&fixture, "查看手机型号").unwrap(), "手机型号是 SIM-AL00。");
}

#[test]
fn the_model_signs_in_scrolls_to_a_product_and_checks_out() {
    for goal in [
        "Sign in as bob with password ${secret:SHOP}, add the coffee mug to the cart and check out.",
        "用账号 bob 密码 ${secret:SHOP} 登录，然后把咖啡杯加入购物车并结算",
        "Test case: order\nSteps:\n1. Log in as \"bob\" with password \"${secret:SHOP}\"\n2. Search for mug\n3. Add it to the cart\n4. Check out\nExpected: the checkout succeeds and you see \"Order placed\".",
    ] {
        let fixture = Fixture::new();
        assert!(run(&fixture, goal).unwrap().contains("¥49"), "{goal}");
        let state = fixture.phone.state();
        assert_eq!((state.user.as_deref(), state.orders), (Some("bob"), 1), "{goal}");
        assert_eq!(fixture.phone.field(Field::Password), "${secret:SHOP}");
    }
}

#[test]
fn the_model_reports_the_shops_faults_as_failures() {
    let fixture = Fixture::new();
    fixture.phone.switch(|switches| (switches.checkout_bug, switches.flaky_search) = (true, true));
    assert!(run(&fixture, "Add headphones to the cart and check out").unwrap_err().contains("Order failed"));
    assert!(run(&fixture, "Search for watch").unwrap_err().contains("Network error"));
    assert!(run(&fixture, "Search for watch").unwrap().contains("智能手表 Smart watch ¥1299"));
    assert!(run(&fixture, "Add a piano to the cart").unwrap_err().contains("no such product"));
    assert!(
        run(&fixture, "Sign in as bob with password wrong-one")
            .unwrap_err()
            .contains("Wrong name or password")
    );
    fixture.phone.switch(|switches| switches.crash_on_add = true);
    assert!(run(&fixture, "把耳机加入购物车").unwrap_err().contains("应用意外退出"));
    run(&fixture, "清空购物车").unwrap();
    assert!(fixture.phone.state().cart.is_empty());
}

#[test]
fn the_model_types_quoted_text_exactly_and_notices_lost_letters() {
    let fixture = Fixture::new();
    for text in ["pa$$word `x` \\", "it's \"so\"", "打开蓝牙 check out\n😀"] {
        run(&fixture, &format!("Type \"{text}\" in the search box")).unwrap();
        assert_eq!(fixture.phone.field(Field::Search), text);
    }
    run(&fixture, "在搜索框输入“你好”").unwrap();
    assert_eq!(fixture.phone.field(Field::Search), "你好");
    fixture.phone.switch(|switches| switches.keyboard_holds_letters = true);
    assert!(run(&fixture, "Type 'abc1' in search").unwrap_err().contains("shows \"1\""));
}

#[test]
fn the_model_fails_goals_that_it_does_not_know() {
    let fixture = Fixture::new();
    assert!(run(&fixture, "Book a flight to Paris").unwrap_err().contains("does not know"));
    assert!(fixture.phone.state().inputs.is_empty());
    assert!(run(&fixture, "Open Settings and turn on flight mode").unwrap_err().contains("flight mode"));
    let last_chance = |goal: &str| {
        chat(
            &fixture.simulator,
            &["complete"],
            &[user(format!("<goal>{goal}</goal><screen>{}</screen>", perceive(&fixture).0))],
        )
        .2
    };
    assert!(verdict(&last_chance("Open Settings")).is_ok());
    assert!(verdict(&last_chance("Turn on Bluetooth")).is_err());
}

#[test]
fn manager_and_executor_reach_a_goal_together() {
    let fixture = Fixture::new();
    let mut history = String::new();
    for _ in 0..MAX_STEPS {
        let (screen, centres) = perceive(&fixture);
        let shared = format!(
            "<goal>Turn on Bluetooth, then add the suitcase to the cart</goal><history>{history}</history><screen>{screen}</screen>"
        );
        let (_, tool, plan) = chat(&fixture.simulator, &["plan", "complete"], &[user(&shared)]);
        if tool == "complete" {
            verdict(&plan).unwrap();
            break;
        }
        let doing = plan["items"].as_array().unwrap().iter().find(|item| item["status"] == "doing").unwrap();
        let subgoal = user(format!("<subgoal>{}</subgoal>{shared}", doing["text"].as_str().unwrap()));
        let (_, tool, arguments) = chat(&fixture.simulator, &TOOLS[..6], &[subgoal]);
        perform(&fixture, &tool, &arguments, &centres);
        history += &format!("{} -> {tool}\n", plan["thought"].as_str().unwrap());
    }
    assert!(fixture.phone.state().bluetooth);
    assert_eq!(fixture.phone.state().cart, [("登机箱 Suitcase", 1)]);
}

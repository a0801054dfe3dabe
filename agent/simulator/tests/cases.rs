//! The model runs test cases through a minimal runner.

use serde_json::{Value, json};
use simulator::{SETTINGS, SHOP};

use crate::client::{Fixture, chat, user};
use crate::goals::{TOOLS, perceive, perform};

const MAX_TURNS: usize = 60;

#[derive(Default)]
struct Case<'a> {
    goal: &'a str,
    checkpoints: &'a str,
    reasoning: bool,
    /// The zero-based turn on which the model is offered only `checkpoint` and `complete`.
    last_turn: Option<usize>,
    /// The runner refuses this many calls of `complete`.
    refusals: usize,
    notices: &'a str,
}

#[derive(Debug, Default)]
struct CaseResult {
    verdicts: Vec<(u64, bool)>,
    /// The verdict of `complete`, or `None` if a failed checkpoint ended the case.
    success: Option<bool>,
    /// The evidence and the closing message.
    words: String,
}

fn shop() -> Fixture {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    fixture
}

fn play(fixture: &Fixture, goal: &str, checkpoints: &str) -> CaseResult {
    Case { goal, checkpoints, ..Case::default() }.play(fixture)
}

impl Case<'_> {
    fn play(mut self, fixture: &Fixture) -> CaseResult {
        let Self { goal, checkpoints, notices, .. } = self;
        let opening = format!(
            "<case>c1: Turn on Bluetooth</case>\n<goal>{goal}</goal>\n<checkpoints>\n{checkpoints}\n</checkpoints>"
        );
        let mut messages = vec![user(opening)];
        let mut history = String::new();
        let mut result = CaseResult::default();
        for turn in 0..MAX_TURNS {
            let final_chance = self.last_turn == Some(turn);
            let tools = match (final_chance, self.reasoning) {
                (true, _) => vec!["checkpoint", "complete"],
                (_, true) => vec!["plan", "checkpoint", "complete"],
                _ => [&TOOLS[..], &["checkpoint"]].concat(),
            };
            let (screen, centres) = perceive(fixture);
            let judged: Vec<_> = result.verdicts.iter().map(|(number, _)| number.to_string()).collect();
            let seen = format!(
                "<history>{history}</history><screen>\n{screen}</screen><notices>{notices}</notices>"
            );
            let now = user(format!("{seen}<judged>{}</judged>", judged.join(", ")));
            let (message, ..) = chat(&fixture.simulator, &tools, &[&messages[..], &[now]].concat());
            let mut results = Vec::new();
            for call in message["tool_calls"].as_array().unwrap() {
                let tool = call["function"]["name"].as_str().unwrap();
                assert!(tools.contains(&tool), "{tool}");
                let arguments: Value =
                    serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
                match tool {
                    "checkpoint" => {
                        let passed = arguments["passed"].as_bool().unwrap();
                        result.verdicts.push((arguments["number"].as_u64().unwrap(), passed));
                        result.words += arguments["evidence"].as_str().unwrap();
                        if !passed && !final_chance {
                            return result;
                        }
                    }
                    "complete" if self.refusals > 0 => self.refusals -= 1,
                    "complete" => {
                        result.words += arguments["message"].as_str().unwrap();
                        return CaseResult { success: arguments["success"].as_bool(), ..result };
                    }
                    "plan" => {
                        let items = arguments["items"].as_array().unwrap();
                        let doing = items.iter().find(|item| item["status"] == "doing").unwrap();
                        let subgoal = doing["text"].as_str().unwrap();
                        let order = user(format!("<goal>{goal}</goal><subgoal>{subgoal}</subgoal>{seen}"));
                        let (reply, tool, arguments) = chat(&fixture.simulator, &TOOLS[..6], &[order]);
                        perform(fixture, &tool, &arguments, &centres);
                        history += &format!("{} -> {tool}\n", reply["content"].as_str().unwrap());
                    }
                    _ => perform(fixture, tool, &arguments, &centres),
                }
                results.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "noted"}));
            }
            assert!(!final_chance, "no verdict on the final chance");
            if !self.reasoning {
                messages.extend([message].into_iter().chain(results));
            }
        }
        panic!("{goal} did not end");
    }
}

const ORDER: [(&str, &str); 2] = [
    (
        "1. Open the cart\n2. Add the coffee mug to the cart\n3. Add the coffee mug to the cart\n4. Open the cart\n5. Check out",
        "1 (after step 1): There is no \"Coffee mug\"\n2 (after step 4): The cart shows \"咖啡杯\" and \"¥98\"\n3 (at the end): The page says \"Order placed\"",
    ),
    (
        "1. 打开购物车\n2. 把咖啡杯加入购物车\n3. 把咖啡杯加入购物车\n4. 打开购物车\n5. 结算",
        "1（第 1 步之后）：没有【咖啡杯】\n2 (第4步之后): 显示「咖啡杯」和“¥98”\n3 (结束时): 页面显示“下单成功”",
    ),
];

#[test]
fn each_checkpoint_is_judged_after_its_step_and_the_bug_fails_the_last() {
    for (goal, checkpoints) in ORDER {
        for (reasoning, bug) in [(false, false), (false, true), (true, false), (true, true)] {
            let fixture = shop();
            fixture.phone.switch(|switches| switches.checkout_bug = bug);
            let result = Case { goal, checkpoints, reasoning, ..Case::default() }.play(&fixture);
            assert_eq!(result.verdicts, [(1, true), (2, true), (3, !bug)], "{result:?}");
            assert_eq!(result.success, (!bug).then_some(true));
            assert_eq!(result.words.contains("Order failed"), bug);
            assert_eq!(
                (fixture.phone.state().orders, fixture.phone.state().bluetooth),
                (u32::from(!bug), false)
            );
        }
    }
}

#[test]
fn quotes_are_looked_for_on_the_screen_and_in_the_notices() {
    let fixture = shop();
    play(&fixture, "Search for Smart wa\nType \"piano\" in the search box", "");
    for (text, passed) in [
        (r#"It shows "smart watch" at "¥1299""#, true),
        (r#"It shows "Smart watch" and "Mouse""#, false),
        (r#"It costs "¥129""#, false),
        (r#"It does not show "Mouse" or "Smart watch""#, false),
        (r#"There is no "Mouse" or "Umbrella", but there is "Smart watch""#, true),
        (r#"It shows "Smart watch", not "Mouse""#, true),
        (r#"It shows "Smart watch" with no error"#, true),
        (r#""Smart watch" is not shown"#, false),
        (r#"The results have "piano""#, false),
        (r#"The search box holds "piano""#, true),
        (r#"A toast says "Coupon saved""#, true),
        ("显示【智能手表】，不显示【鼠标】、【雨伞】", true),
        ("没有「智能手表」", false),
        ("“鼠标”不再显示", true),
    ] {
        let checkpoints = &format!("1 (at the end): {text}");
        let case =
            Case { goal: "1. Open the shop", checkpoints, notices: "Toast: Coupon saved", ..Case::default() };
        assert_eq!(case.play(&fixture).verdicts, [(1, passed)], "{text}");
    }
}

#[test]
fn a_failed_step_fails_its_own_checkpoint_or_else_the_case() {
    let fixture = shop();
    fixture.phone.switch(|switches| switches.flaky_search = true);
    let (goal, own) = ("1. Search for watch\n2. Open the cart", "1 (after step 1): There are results");
    assert_eq!(play(&fixture, goal, own).verdicts, [(1, false)]);
    let retried = play(&fixture, goal, own);
    assert!(retried.success == Some(true) && retried.words.contains("quotes no text"));
    let result = play(&fixture, goal, "1 (at the end): The cart is open");
    assert!(
        result.verdicts.is_empty() && result.success == Some(false) && result.words.contains("Network error")
    );
}

#[test]
fn a_refusal_that_the_checkpoint_expects_is_a_pass() {
    let result = play(
        &shop(),
        "1. Sign in as bob with password wrong1\n2. Search for piano",
        "1 (after step 1): It says \"Wrong name or password\"\n2 (at the end): 显示“没有找到”",
    );
    assert_eq!((result.verdicts, result.success), (vec![(1, true), (2, true)], Some(true)));
}

#[test]
fn an_unknown_step_ends_the_case_with_no_verdict_on_the_app() {
    for goal in [
        "1. Open the cart\n2. Apply a coupon\n3. Sign out",
        "Open the cart\nApply a coupon",
        "1. Sign in and open the cart",
    ] {
        let result = play(&shop(), goal, "1 (after step 2): It shows \"Cart\"");
        assert!(result.verdicts.is_empty() && result.success == Some(false), "{goal}");
        assert!(result.words.contains("does not know"));
    }
}

#[test]
fn a_refused_verdict_is_given_again_and_the_final_chance_gets_one() {
    let (goal, checkpoints) = ORDER[0];
    let fixture = shop();
    let result = Case { goal, checkpoints, refusals: 1, ..Case::default() }.play(&fixture);
    assert_eq!((result.verdicts.len(), result.success, fixture.phone.state().orders), (3, Some(true), 1));

    let last = |goal, checkpoints| {
        let result = Case { goal, checkpoints, last_turn: Some(1), ..Case::default() }.play(&shop());
        (result.verdicts, result.success.unwrap())
    };
    assert_eq!(last(goal, checkpoints), (vec![(1, true)], false));
    assert_eq!(last("1. Open the cart", "1 (at the end): \"is empty\""), (vec![(1, true)], true));
    assert_eq!(last("1. Open the cart", "1 (at the end): \"Mouse\""), (vec![(1, false)], false));
}

#[test]
fn preconditions_are_established_unless_they_already_hold() {
    let fixture = shop();
    let reach = |state: &str| {
        let result = play(&fixture, state, "");
        assert_eq!(result.success, Some(true), "{state}: {result:?}");
        fixture.phone.state()
    };
    for (signed_in, signed_out) in [
        ("Signed in as bob with password x1", "Signed out"),
        ("The user is logged in as bob (password x1)", "The user is not logged in"),
        ("User bob is signed in with password x1.", "Nobody is signed in"),
        ("已用账号 bob 密码 x1 登录", "已退出登录"),
        ("已登录，账号 bob，密码 x1", "用户未登录"),
    ] {
        assert_eq!(reach(signed_in).user.as_deref(), Some("bob"), "{signed_in}");
        assert_eq!(fixture.phone.field(simulator::Field::Password), "x1");
        assert_eq!(reach(signed_out).user, None, "{signed_out}");
    }
    for (held, emptied) in [
        ("The coffee mug is in the cart", "The cart is empty"),
        ("The cart contains a coffee mug.", "The cart has no items"),
        ("购物车里有咖啡杯", "购物车为空"),
        ("咖啡杯已在购物车中", "购物车是空的"),
        ("咖啡杯在购物车里", "购物车已清空"),
        ("咖啡杯已加入购物车", "购物车里没有商品"),
    ] {
        for text in [held, held, "Open the cart", held, "Open the cart and check that the cart is empty"] {
            assert_eq!(reach(text).cart, [("陶瓷咖啡杯 Coffee mug", 1)], "{text}");
        }
        assert_eq!(reach(emptied).cart, [], "{emptied}");
    }
    for home in ["Back on the home page", "Return to the home page", "回到首页", "应用停留在首页"]
    {
        assert_eq!(reach("Search for mug on the home page").page, "pages/Search");
        assert_eq!(reach(home).page, "pages/Index", "{home}");
    }
    assert!(reach("Dark mode is on").dark_mode && !reach("深色模式已关闭").dark_mode);
    let state = reach(
        "- Signed in as amy with password y\n- The mouse is in the cart\n- The shop is open\n- On the home page",
    );
    assert_eq!((state.user.as_deref(), state.cart.len(), state.page), (Some("amy"), 1, "pages/Index"));
}

#[test]
fn contacting_support_hands_off_to_settings() {
    let fixture = shop();
    for goal in ["1. Contact support", "1. 联系客服"] {
        let result = play(&fixture, goal, &format!("1 (at the end): \"{SETTINGS}\" shows \"About phone\""));
        assert_eq!((result.success, fixture.phone.state().app), (Some(true), SETTINGS));
        play(&fixture, "Back on the home page", "");
        assert_eq!(fixture.phone.state().page, "pages/Index");
    }
}

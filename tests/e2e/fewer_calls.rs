//! Tests several tool calls in one model reply, and what the model is told about taps that miss.

use serde_json::{Value, json};
use simulator::{Call, PhoneOptions, Turn};

use crate::support::lab::{complete, press_a_key, text_row};
use crate::support::suite::{case, with};
use crate::support::{Lab, assert_has, assert_lacks, read, write};

fn with_text(tool: &str, text: &str) -> Call {
    Call::new(tool, json!({"text": text}))
}

fn judge(number: u32, passed: bool) -> Call {
    Call::new(
        "checkpoint",
        json!({"number": number, "passed": passed, "evidence": format!("Evidence {number}.")}),
    )
}

fn succeed() -> Call {
    Call::new("complete", json!({"success": true, "message": "Done."}))
}

fn buying_the_suitcase() -> Turn {
    let taps = ["Suitcase", "Add to cart", "Cart", "Check out", "Place order"]
        .map(|text| with_text("click_text", text));
    Turn::calls(
        [with_text("scroll_to", "Suitcase")].into_iter().chain(taps).chain([judge(1, true), succeed()]),
    )
}

#[test]
fn a_whole_case_fits_in_one_reply_and_replays() {
    let lab = Lab::new().impatient();
    lab.write_suite([with(
        case("buy", "Buy the suitcase", "The page says \"Order placed\""),
        json!({"reset": "clear_data"}),
    )]);
    lab.model().queue([buying_the_suitcase()]);
    lab.test(&[]).exits(0);
    assert_eq!(lab.rows("SELECT llm_calls, pass_basis FROM runs"), json!([[1, "rule"]]));
    lab.phone().switch(|switches| switches.reversed_list = true);
    lab.test(&["--replay"]).exits(0);
    assert_eq!(lab.model().request_count(), 1);
}

#[test]
fn a_false_checkpoint_passed_in_advance_returns_to_the_model_with_each_action_result() {
    let lab = Lab::new();
    lab.phone().switch(|switches| switches.checkout_bug = true);
    lab.write_suite([case("buy", "Buy the suitcase", "The page says \"Order placed\"")]);
    lab.model().queue([buying_the_suitcase(), Turn::calls([judge(1, false)])]);
    lab.test(&[]).exits(1);
    for message in [
        "is on the screen now",
        "Tapped Button \"提交订单 Place order\"",
        "If the step is unfinished, finish it",
        "(The phone showed: toast",
    ] {
        assert_has(&lab.last_prompt(), message);
    }
}

#[test]
fn only_text_that_the_action_made_appear_can_pass_a_checkpoint_in_advance() {
    for expected in ["The page shows \"Cart\"", "The total is \"¥0\"", "There is no \"Error\""] {
        let lab = Lab::new();
        lab.write_suite([case("cart", "Open the cart", expected)]);
        lab.model().queue([
            Turn::calls([with_text("click_text", "Cart"), judge(1, true), succeed()]),
            complete(false),
        ]);
        lab.test(&[]).exits(1);
        assert_has(&lab.last_prompt(), "you have not yet seen");
    }
}

#[test]
fn a_text_that_is_missing_or_not_unique_is_not_tapped() {
    let lab = Lab::new();
    lab.show(&[text_row("One", "Delete"), text_row("Two", "Delete")]);
    let calls = [
        ("open_app", simulator::SHOP),
        ("click_text", "Delete"),
        ("click_text", "Buy"),
        ("scroll_to", "Buy"),
    ];
    lab.play(calls.map(|(tool, text)| Turn::calls([with_text(tool, text)])));
    for message in
        ["2 elements have the text", "no element on the screen has the text", "to the end of the list"]
    {
        assert_has(&lab.last_prompt(), message);
    }
    assert_eq!(lab.rows("SELECT count(*) FROM device_ops WHERE op = 'tap'"), json!([[0]]));
}

#[test]
fn scroll_moves_the_list_both_ways() {
    let lab = Lab::new();
    let scroll = |direction| Turn::call("scroll", json!({"direction": direction}));
    lab.play([Turn::calls([with_text("open_app", simulator::SHOP)]), scroll("down"), scroll("up")]);
    let shows_the_first = lab
        .prompts()
        .into_iter()
        .map(|prompt| prompt.split("<screen>").last().unwrap().contains("Headphones"));
    assert_eq!(shows_the_first.collect::<Vec<_>>(), [false, true, false, true]);
}

#[test]
fn repeated_missed_taps_are_reported_to_the_model_and_not_blamed_on_the_app() {
    let miss = || Turn::call("click_at", json!({"coordinate": [300, 700]}));
    let outside = || Turn::call("click_at", json!({"x": 689, "y": 952}));
    let hit = || Turn::call("click", json!({"index": 1}));
    let turns: [(Vec<Turn>, Value); 3] = [
        (vec![miss(), miss()], json!(["error", "model"])),
        (vec![outside()], json!(["error", "model"])),
        (vec![miss(), miss(), hit()], json!(["failed", "expectation"])),
    ];
    for (taps, expected) in turns {
        let (lab, is_outside) = (Lab::new(), taps.len() == 1);
        lab.show(&[text_row("Status", "Ready")]);
        lab.write_suite([case("tap", "Tap the button", "It responds")]);
        lab.model().queue(taps.into_iter().chain([complete(false)]));
        let said = lab.test(&[]).stdout;
        assert_eq!(
            (lab.verdict(), said.contains("use_normalized_coordinates")),
            (expected.clone(), expected[0] == "error")
        );
        assert_eq!(lab.last_prompt().contains("a point that has no element"), !is_outside);
        assert_eq!(lab.last_prompt().contains("Nothing on the screen changed after your tap"), !is_outside);
    }
}

#[test]
fn continue_on_failure_runs_past_a_failed_checkpoint_and_reports_each_failure() {
    let lab = Lab::new().impatient();
    let steps = ["Price", "Tax"]
        .map(|what| json!({"action": "Look", "checkpoint": format!("It shows \"{what} 5\"")}));
    let case = with(
        case("two", "", "It shows \"Total\""),
        json!({"test_steps": steps, "continue_on_failure": true}),
    );
    lab.write_suite([case]);
    let show =
        |number| lab.show(&[text_row("Price", number), text_row("Tax", number), text_row("Total", "")]);
    show("5");
    lab.model()
        .queue([press_a_key(), Turn::calls([judge(1, true), judge(2, true), judge(3, true), succeed()])]);
    lab.test(&[]).exits(0);

    show("9");
    lab.test(&["--replay"]).exits(1);
    lab.model().queue([
        press_a_key(),
        Turn::calls([judge(1, false)]),
        Turn::calls([judge(2, false), judge(3, true), succeed()]),
    ]);
    lab.test(&[]).exits(1);
    assert_has(&lab.last_prompt(), "<failed>1</failed>");
    let reasons = lab.rows("SELECT reason FROM runs WHERE status = 'failed'");
    for reason in [&reasons[0][0], &reasons[1][0]].map(|reason| reason.as_str().unwrap()) {
        assert_has(reason, "Checkpoint 1 does not hold");
        assert_has(reason, "Checkpoint 2 does not hold");
        assert_lacks(reason, "Checkpoint 3");
    }
}

#[test]
fn a_scaled_picture_its_text_and_the_tools_share_one_coordinate_system() {
    let lab = Lab::with([PhoneOptions { scale: 2, ..PhoneOptions::default() }]);
    lab.play([
        Turn::calls([with_text("open_app", simulator::SHOP)]),
        Turn::call("click_at", json!({"x": 361, "y": 1500})),
    ]);
    assert_has(&lab.last_prompt(), "Screen: 724x1568");
    assert_has(&lab.last_prompt(), "Tapped Column \"购物车 Cart\"");
    assert_has(&lab.last_prompt(), ",1568) selected");
}

#[test]
fn the_models_family_sets_the_coordinates_and_the_pictures_unless_the_config_does() {
    let lab = Lab::new();
    for (model, agent, has_thousandths, has_a_picture) in [
        ("qwen3-vl-plus", json!({}), true, true),
        ("qwen3-vl-plus", json!({"use_normalized_coordinates": false}), false, true),
        ("deepseek-chat", json!({}), false, false),
    ] {
        lab.configure(json!({"llm_profiles": {"fast_agent": lab.profile(model)}, "agent": agent}));
        lab.play([]);
        let prompt = lab.last_prompt();
        assert_eq!(
            (prompt.contains("Coordinates: 0-1000"), prompt.contains("[image]")),
            (has_thousandths, has_a_picture),
            "{model}"
        );
    }
}

#[test]
fn doctor_fails_a_model_that_would_fail_at_the_second_step() {
    let lab = Lab::new();
    lab.model().queue([Turn::call("answer", json!({"ready": true})), Turn::status(400)]);
    assert_has(&lab.run(&["doctor"]).exits(1).stdout, "in the second turn");
    assert_has(&lab.last_prompt(), "Noted.");
    assert_has(&lab.last_prompt(), "[image]");
}

#[test]
fn the_prompts_are_written_out_for_editing_and_an_edit_is_kept_and_used() {
    let lab = Lab::new();
    assert_has(&lab.run(&["prompts", "mine"]).exits(0).stdout, "Wrote 30 prompts");
    let system = lab.path("mine/en/system.md");
    write(&system, read(&system) + "Be quick.");
    assert_has(&lab.run(&["prompts", "mine"]).exits(0).stdout, "Kept 1 file");
    lab.configure(json!({"agent": {"prompts_dir": lab.path("mine")}}));
    lab.play([]);
    assert_has(&lab.last_prompt(), "Be quick.");
    lab.run(&["prompts", "mine", "--force"]).exits(0);
    assert_lacks(&read(&system), "Be quick.");
}

#[test]
fn a_checkpoint_judged_in_advance_does_not_pass_on_text_from_an_earlier_action() {
    let tap = |text| with_text("click_text", text);
    let replies = [
        ("The page shows \"Signed out\"", vec![vec![tap("Account"), tap("Guest")]]),
        (
            "It shows \"Added to cart\"",
            vec![vec![tap("Headphones"), tap("Add to cart"), tap("Cart")], vec![tap("Home")]],
        ),
    ];
    for (expected, mut replies) in replies {
        let lab = Lab::new();
        lab.write_suite([case("dead", "Tap it", expected)]);
        replies.last_mut().unwrap().extend([judge(1, true), succeed()]);
        lab.model().queue(replies.into_iter().map(Turn::calls).chain([complete(false)]));
        lab.test(&[]).exits(1);
    }
}

#[test]
fn a_part_of_a_label_is_not_tapped_on_a_page_that_the_model_has_not_seen() {
    let lab = Lab::new();
    lab.play([Turn::calls([
        with_text("open_app", simulator::SHOP),
        with_text("click_text", "Headphones"),
        with_text("click_text", "Add"),
    ])]);
    assert_has(&lab.last_prompt(), "has the whole label \"Add\"");
}

#[test]
fn a_reply_that_crosses_pages_and_then_types_records_each_page_and_no_password() {
    let lab = Lab::new();
    let taps = ["Account", "Sign in", "Password"].map(|text| with_text("click_text", text));
    let typing = Call::new("type", json!({"text": "swordfish", "index": -1}));
    let output = lab.play([Turn::calls(
        [with_text("open_app", simulator::SHOP)].into_iter().chain(taps).chain([typing]),
    )]);
    assert_eq!(lab.phone().field(simulator::Field::Password), "swordfish");
    assert_lacks(&(lab.all_that_is_stored() + &output.stderr), "swordfish");
    assert_eq!(lab.rows("SELECT count(*), count(page) FROM steps WHERE step > 1"), json!([[4, 4]]));
}

#[test]
fn typing_and_tapping_the_button_beside_the_field_fit_in_one_reply() {
    let lab = Lab::new();
    let calls =
        [Call::new("type", json!({"text": "watch", "index": 2})), Call::new("click", json!({"index": 3}))];
    lab.play([Turn::calls([with_text("open_app", simulator::SHOP)]), Turn::calls(calls)]);
    assert_has(&lab.last_prompt(), "Tapped Button \"搜索 Search\"");
}

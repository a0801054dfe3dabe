//! Tests a phone whose layout is slow to read. The agent confirms the screen with a second read while it
//! waits for the model, and that read still decides whether the action is carried out.

use std::time::Duration;

use serde_json::json;
use simulator::{Timings, Turn};

use crate::support::lab::{complete, text_row};
use crate::support::mcp::McpClient;
use crate::support::suite::{case, with};
use crate::support::{Lab, Output, assert_has};

fn slow_lab() -> Lab {
    let lab = Lab::new();
    let layout = Duration::from_millis(60);
    lab.phone().switch(|switches| {
        switches.timings = Timings { socket_layout: layout, shell_layout: layout, ..Timings::default() }
    });
    lab
}

fn open_the_shop() -> Turn {
    Turn::call("open_app", json!({"text": simulator::SHOP}))
}

fn click_text(text: &str) -> Turn {
    Turn::call("click_text", json!({"text": text}))
}

#[test]
fn the_model_is_asked_after_one_read_and_the_action_waits_for_the_second() {
    let lab = slow_lab();
    lab.play([open_the_shop(), click_text("Account"), click_text("Cart")]);
    let events = "SELECT string_agg(coalesce(data->>'op', type), ' ' ORDER BY seq) FROM events
        WHERE step = 3 AND (type = 'llm_requested' OR (data->>'op') IN ('get_ui_tree', 'tap'))";
    assert_eq!(lab.rows(events), json!([["get_ui_tree llm_requested get_ui_tree tap"]]));
    assert_eq!(lab.model().request_count(), 4);
}

#[test]
fn a_reply_to_a_screen_that_was_still_moving_is_not_acted_on() {
    let lab = slow_lab();
    lab.phone().switch(|switches| switches.transition_captures = 2);
    let go_home = || Turn::call("system_button", json!({"button": "home"}));
    lab.play([open_the_shop(), go_home(), click_text("Headphones"), go_home(), complete(true)]);
    assert_eq!(
        lab.rows("SELECT tool FROM steps ORDER BY step"),
        json!([["open_app"], ["click_text"], ["complete"]])
    );
    assert_eq!(lab.rows("SELECT llm_calls, unmetered_calls FROM runs"), json!([[5, 0]]));
}

#[test]
fn a_phone_whose_first_reads_keep_being_wrong_is_read_until_it_settles() {
    let lab = slow_lab();
    lab.phone().switch(|switches| switches.transition_captures = 2);
    lab.write_suite([case(
        "order",
        "Add the headphones to the cart, then check out",
        "The page says \"Order placed\"",
    )]);
    lab.test(&[]).exits(0);
    let repeated =
        lab.rows("SELECT count(*) FROM events WHERE (data->>'kind') = 'moved'")[0][0].as_u64().unwrap();
    assert!((1..=4).contains(&repeated), "{repeated}");
    lab.test(&["--replay"]).exits(0);
}

#[test]
fn a_replay_reads_once_where_the_target_is_at_its_recorded_place() {
    let lab = slow_lab();
    let adding = case("add", "Add the headphones to the cart, then open the cart", "It shows \"Total\"");
    lab.write_suite([with(adding, json!({"reset": "clear_data"}))]);
    lab.test(&[]).exits(0);
    lab.test(&["--replay"]).exits(0);
    let reads = "SELECT count(*) FROM device_ops JOIN runs USING (run_id) WHERE origin = 'replay' AND op = 'get_ui_tree' AND step = 2";
    assert_eq!(lab.rows(reads), json!([[1]]));
}

#[test]
fn an_mcp_client_gets_the_settled_screen_and_cannot_tap_one_that_has_gone() {
    let lab = slow_lab();
    lab.phone().switch(|switches| switches.transition_captures = 3);
    let mut client = McpClient::in_the_shop(&lab);
    client.tap("Headphones");
    let add = client.index_of("Add to cart");
    client.act("back", json!({}));
    assert_has(&client.refusal("tap_element", json!({"index": add})), "no longer on the screen");
}

#[test]
fn an_element_that_changed_while_the_model_thought_is_not_tapped_unless_it_only_counted_down() {
    for (later, taps) in [("Delete 3", 0), ("Skip 2", 1)] {
        let lab = slow_lab();
        lab.show(&[text_row("Advert", "Skip 3")]);
        lab.model().queue([open_the_shop(), Turn::call("click", json!({"index": 3})), complete(true)]);
        lab.model().set_latency(Duration::from_secs(4));
        let run = lab.start_until(&["run", "Skip the advert"], || lab.model().request_count() == 2);
        // The change comes after the read that confirms the screen, and well before the reply.
        std::thread::sleep(Duration::from_millis(1500));
        lab.show(&[text_row("Advert", later)]);
        Output::from(run.wait_with_output().unwrap()).exits(0);
        assert_eq!(lab.rows("SELECT count(*) FROM device_ops WHERE op = 'tap'"), json!([[taps]]), "{later}");
    }
}

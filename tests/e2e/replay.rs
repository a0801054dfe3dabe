//! Tests `replay` and `test --replay`.

use serde_json::{Value, json};
use simulator::{CartBug, FaultSwitches, Field, PhoneOptions, Turn};

use crate::support::lab::{complete, kill};
use crate::support::mcp::McpClient;
use crate::support::suite::{case, passing, with};
use crate::support::{Lab, Server, assert_has, assert_lacks, project_file, read, write};

const PASSWORD: &str = "s3cr3t-of-bob";

fn impatient(mut lab: Lab) -> Lab {
    lab.configure(json!({"agent": {"replay_patience": 0.3}}));
    lab.sandbox.set("SHOP_PASSWORD", PASSWORD);
    lab
}

/// Returns a lab in which the model has passed the example suite, so its cases have recordings.
fn recorded_shop(options: &[&str]) -> Lab {
    let lab = impatient(Lab::new());
    write(lab.path("suite.yaml"), read(project_file("examples/shop.yaml")));
    lab.run(&[&["test", "suite.yaml"], options].concat()).exits(0);
    lab
}

impl Lab {
    fn replay_shop(&self, options: &[&str]) -> crate::support::Output {
        self.run(&[&["test", "suite.yaml", "--replay"], options].concat())
    }

    /// Returns these columns for each case of the newest suite run.
    fn latest(&self, columns: &str) -> Value {
        let newest = "SELECT path FROM suite_runs ORDER BY started_at DESC LIMIT 1";
        self.rows(&format!("SELECT {columns} FROM runs WHERE suite_run_id IN ({newest}) ORDER BY case_id"))
    }

    fn switch(&self, change: fn(&mut FaultSwitches)) {
        self.simulator.phones().iter().for_each(|phone| phone.switch(change));
    }
}

#[test]
fn passing_cases_replay_with_no_model_and_no_key_and_show_what_they_saved() {
    let lab = recorded_shop(&[]);
    let (asked, spent) = (lab.model().request_count(), lab.latest("input_tokens + output_tokens"));
    write(lab.user_file("config.yaml"), "llm_profiles: {fast_agent: {provider: OpenAI, model: any}}");
    let output = lab.replay_shop(&[]).exits(0);

    assert_eq!(lab.model().request_count(), asked);
    let replayed = |id| json!([id, "replay", "passed", 0]);
    let skipped = json!(["unfolded", "test", "skipped", 0]);
    let expected =
        [replayed("add_to_cart"), replayed("checkout"), replayed("search"), replayed("sign_in"), skipped];
    assert_eq!(lab.latest("case_id, origin, status, llm_calls"), json!(expected));
    assert_eq!(lab.latest("coalesce(saved_tokens, 0)"), spent);
    assert_has(&output.stdout, "replay saved");
    assert_lacks(&lab.all_that_is_stored(), PASSWORD);

    let pair = "SELECT again.run_id AS a, first.run_id AS b FROM runs again JOIN runs first ON again.replay_of = first.run_uid";
    let pair = lab.rows(pair)[0].take();
    let page = Server::view(&lab, &[]).page(&format!("/runs/{}", pair[0].as_str().unwrap()));
    assert_has(&page, "Tokens saved");
    assert_has(&page, &format!("href=\"/runs/{}\"", pair[1].as_str().unwrap()));
}

#[test]
fn after_a_resize_and_reorder_text_and_rule_checks_pass_but_visual_checks_are_unconfirmed() {
    let lab = impatient(Lab::with([
        PhoneOptions::numbered(1),
        PhoneOptions { scale: 2, ..PhoneOptions::numbered(2) },
    ]));
    let rule = json!({"verify": [{"type": "page_path", "equals": "pages/Cart"}]});
    lab.write_suite(
        [
            case("far_down", "Add the suitcase to the cart, then open the cart", "It shows \"Suitcase\""),
            case("looks", "Open the cart", "The \"Cart\" icon is orange"),
            with(case("rule", "Open the cart", "It opens"), rule),
            case("text", "Add the headphones to the cart", "It shows \"In cart ×1\""),
        ]
        .map(|case| with(case, json!({"reset": "clear_data"}))),
    );
    lab.test(&["-d", "SIM0001"]).exits(0);
    let asked = lab.model().request_count();
    lab.test(&["-d", "SIM0001", "--replay"]).exits(0);

    lab.switch(|switches| switches.reversed_list = true);
    assert_has(&lab.test(&["-d", "SIM0002", "--replay"]).exits(3).stdout, "no screenshot of this size");
    assert_eq!(
        lab.latest("case_id, status, failure_kind"),
        json!([
            ["far_down", "passed", null],
            ["looks", "error", "unconfirmed"],
            ["rule", "passed", null],
            ["text", "passed", null]
        ])
    );
    assert_eq!(lab.model().request_count(), asked);
    let swipes = "SELECT DISTINCT case_id FROM steps JOIN runs USING (run_id) WHERE tool = 'swipe' AND device = 'SIM0002'";
    assert_has(&lab.rows(swipes).to_string(), "text");

    lab.test(&["-d", "SIM0002", "--replay", "--heal", "--case", "looks"]).exits(0);
    assert_has(&lab.latest("healed").to_string(), "The model judged that it holds");
}

#[test]
fn a_bug_fails_the_replay_where_it_shows_and_healing_does_not_hide_it() {
    let lab = recorded_shop(&["--case", "checkout", "--case", "add_to_cart"]);
    let placed = "SELECT step FROM steps WHERE target LIKE '%Place order%' ORDER BY started_at";
    let after_placing = lab.rows(placed)[0][0].as_u64().unwrap() + 1;
    lab.switch(|switches| switches.checkout_bug = true);
    let output = lab.replay_shop(&["--case", "checkout"]).exits(1);
    assert_has(
        &output.stdout,
        &format!(
            "The replay could not repeat step {after_placing} of its recording: the phone should show pages/Order"
        ),
    );
    assert_eq!(lab.latest("failure_kind, saved_tokens"), json!([["diverged", null]]));
    let last_two = lab.rows("SELECT target FROM steps ORDER BY started_at DESC LIMIT 2");
    assert_eq!(last_two, json!([[null], ["提交订单 Place order"]]));
    lab.replay_shop(&["--case", "checkout", "--heal"]).exits(1);
    assert_eq!(lab.latest("status, healed, llm_calls > 0"), json!([["failed", null, true]]));

    lab.model().queue([Turn::call(
        "checkpoint",
        json!({"number": 2, "passed": true, "evidence": "It looks fine."}),
    )]);
    assert_has(
        &lab.replay_shop(&["--case", "checkout", "--heal"]).exits(1).stdout,
        "does not show “Order placed”",
    );
    let failed = lab.last_run();
    lab.run(&["review", failed.to_str().unwrap(), "--accept"]).exits(2);
    lab.run(&["review", failed.to_str().unwrap(), "--verdict", "passed"]).exits(0);
    lab.run(&["replay", failed.to_str().unwrap()]).exits(2);

    lab.switch(|switches| switches.cart_bug = Some(CartBug::Doubled));
    assert_has(&lab.replay_shop(&["--case", "add_to_cart"]).exits(3).stdout, "no longer “合计 Total ¥49”");
    // Every tap succeeds here. The replay must fail without asking the model, which would pass anything.
    lab.switch(|switches| switches.cart_bug = Some(CartBug::Swapped));
    lab.model().when("<goal>\n1.", usize::MAX, complete(true));
    let output = lab.replay_shop(&["--case", "add_to_cart", "--heal"]).exits(1);
    assert_has(&output.stdout, "the screen does not show “咖啡杯”");
    lab.switch(|switches| switches.crash_on_add = true);
    lab.replay_shop(&["--case", "add_to_cart"]).exits(1);
    assert_eq!(lab.latest("failure_kind"), json!([["app_crash"]]));
}

#[test]
fn a_renamed_button_is_healed_and_the_change_counts_only_once_it_is_accepted() {
    let one = ["--case", "add_to_cart"];
    let lab = recorded_shop(&one);
    lab.switch(|switches| switches.renamed_button = true);
    let output = lab.replay_shop(&["--case", "add_to_cart", "--heal"]).exits(0);
    for said in
        ["1 passed (1 healed)", "Add to cart\", known by the id \"add\", is not on", "Add to bag", "--accept"]
    {
        assert_has(&output.stdout, said);
    }
    let healed = lab.last_run();
    let page = || {
        Server::view(&lab, &[]).page(&format!("/runs/{}", healed.strip_prefix(lab.root()).unwrap().display()))
    };
    assert_has(&page(), "Accept the change");
    lab.replay_shop(&one).exits(1);
    let baselines =
        || lab.rows("SELECT origin FROM runs WHERE run_id IN (SELECT baseline_run_id FROM divergences)");
    assert_eq!(baselines(), json!([["test"]]));

    lab.run(&["review", healed.to_str().unwrap(), "--accept"]).exits(0);
    assert_lacks(&page(), "Accept the change");
    assert_eq!(baselines(), json!([["replay"]]));
    let asked = lab.model().request_count();
    lab.replay_shop(&one).exits(0);
    assert_eq!(lab.model().request_count(), asked);
    let first = lab.rows("SELECT input_tokens + output_tokens FROM runs WHERE origin = 'test'");
    assert_eq!(lab.latest("saved_tokens"), first);
}

#[test]
fn a_suite_on_two_phones_replays_from_a_renamed_folder_and_makes_no_index() {
    let lab = impatient(Lab::with_phones(2));
    lab.write_suite(["one", "two"].map(passing));
    lab.test(&[]).exits(0);
    std::fs::rename(lab.root().join("shop"), lab.root().join("shop before")).unwrap();
    let asked = lab.model().request_count();
    lab.test(&["--replay", "--html"]).exits(0);
    let index = lab.root().join(".index");
    assert!(!index.exists());

    write(&index, "a file, so that no index can be written");
    assert_lacks(&lab.test(&["--replay"]).exits(0).stderr, "index");
    assert_eq!(lab.model().request_count(), asked);
}

#[test]
fn a_pass_is_not_replayed_after_the_case_text_changes_or_a_review_overrules_it() {
    let lab = impatient(Lab::new());
    lab.write_suite(["kept", "overruled", "reworded"].map(passing));
    lab.test(&[]).exits(0);
    lab.run(&["review", lab.run_dir("case_id = 'overruled'").to_str().unwrap(), "--verdict", "failed"])
        .exits(0);
    lab.write_suite([
        with(passing("kept"), json!({"title": "Another title", "level": "L3"})),
        passing("overruled"),
        case("reworded", "Open the cart", "The page shows \"Your cart is empty\""),
    ]);
    assert_has(&lab.test(&["--replay"]).exits(0).stderr, "so the model will run them: overruled, reworded");
    assert_eq!(lab.latest("origin"), json!([["replay"], ["test"], ["test"]]));

    lab.write_suite(["kept", "new"].map(passing));
    write(lab.user_file("config.yaml"), "llm_profiles: {fast_agent: {provider: OpenAI, model: any}}");
    assert_has(&lab.test(&["--replay"]).exits(3).stdout, "It has no recording, and the fast_agent model");
    lab.test(&["--replay", "--heal"]).exits(2);
}

#[test]
fn one_case_replays_from_its_folder_alone_with_its_checkpoints_and_secrets() {
    let lab = recorded_shop(&["--case", "sign_in", "--case", "checkout"]);
    std::fs::remove_file(lab.path("suite.yaml")).unwrap();
    for id in ["sign_in", "checkout"] {
        let judged = |origin| {
            lab.rows(&format!(
            "SELECT data->>'checkpoint' FROM events JOIN runs USING (run_id) WHERE type = 'checkpoint_judged' AND case_id = '{id}' AND origin = '{origin}' ORDER BY seq"
        ))
        };
        lab.run(&["replay", lab.run_dir(&format!("case_id = '{id}'")).to_str().unwrap()]).exits(0);
        assert_eq!(judged("replay"), judged("test"));
        assert!(judged("replay").as_array().unwrap().len() >= 2);
    }
    assert_has(&lab.run(&["replay", lab.suite_dir().to_str().unwrap()]).exits(2).stderr, "--replay");
}

#[test]
fn a_replayed_goal_starts_fresh_and_never_turns_off_a_switch_that_it_turned_on() {
    let lab = impatient(Lab::with_phones(2));
    lab.run(&["run", "打开设置，开启蓝牙", "-d", "SIM0001"]).exits(0);
    let run = lab.last_run();
    let replay = |serial| lab.run(&["replay", run.to_str().unwrap(), "-d", serial]);
    assert_has(&replay("SIM0001").exits(3).stdout, "is on already");
    replay("SIM0002").exits(0);
    assert!(lab.simulator.phones().iter().all(|phone| phone.state().bluetooth));

    lab.model().queue([Turn::call("system_button", json!({"button": "home"})), complete(false)]);
    lab.run(&["run", "Give up now"]).exits(1);
    assert_has(
        &lab.run(&["replay", lab.last_run().to_str().unwrap()]).exits(2).stderr,
        "only a run that passed",
    );
}

#[test]
fn a_replay_that_ends_before_it_types_a_password_still_hides_it() {
    for password in ["correcthorse", "horse"] {
        let mut lab = impatient(Lab::new());
        lab.run(&["run", &format!("Open the shop, sign in as bob with password {password}")]).exits(0);
        lab.sandbox.set("PASSWORD1", password);

        lab.run(&["replay", lab.last_run().to_str().unwrap()]).exits(1);
        let (viewer, replay) = (Server::view(&lab, &[]), lab.last_run());
        let log = viewer.page(&format!("/files/{}/trace.jsonl", replay.file_name().unwrap().display()));
        assert_lacks(
            &format!("{log} {} {}", lab.rows("SELECT * FROM runs"), lab.rows("SELECT * FROM events")),
            "horse",
        );
    }
}

#[test]
fn a_resumed_replay_goes_on_without_the_model() {
    let lab = recorded_shop(&[]);
    let asked = lab.model().request_count();
    lab.phone().inject("aa start", 1, simulator::InjectedFault::Hang);
    let starts = || lab.phone().state().shell_lines.iter().filter(|line| line.contains("aa start")).count();
    let before = starts();
    kill(lab.start_until(&["test", "suite.yaml", "--replay"], || starts() > before));
    lab.run(&["test", "suite.yaml", "--resume"]).exits(0);
    assert_eq!(lab.model().request_count(), asked);
}

#[test]
fn a_goal_may_begin_on_another_page_but_never_taps_a_button_that_now_means_something_else() {
    let mut lab = impatient(Lab::new());
    lab.run(&["run", "Open the shop, sign in as bob with password Goal9pass"]).exits(0);
    lab.sandbox.set("PASSWORD1", "Goal9pass");

    let output = lab.run(&["replay", lab.last_run().to_str().unwrap()]).exits(1);
    assert_has(&output.stdout, "Sign in\", known by the id \"session\", is not on the screen");
    assert_lacks(&(output.stdout + &output.stderr), "Goal9pass");
    assert_eq!(lab.phone().state().user.as_deref(), Some("bob"));

    lab.run(&["run", "Open the shop, open the cart"]).exits(0);
    lab.run(&["replay", lab.last_run().to_str().unwrap()]).exits(0);
}

#[test]
fn an_mcp_clients_work_replays_with_its_password_typed_again_and_still_hidden() {
    let mut lab = impatient(Lab::with_phones(2));
    let mut client = McpClient::start(&lab);
    client.call("connect_device", json!({"serial": "SIM0001"}));
    client.act("open_app", json!({"bundle": simulator::SHOP}));
    client.tap("tab_account");
    client.tap("Sign in");
    let [name, password] = ["username", "password"].map(|id| client.index_of(id));
    client.act("input_text", json!({"text": "bob 李", "element_index": name}));
    client.act("input_text", json!({"text": "hunter2$x", "element_index": password}));
    drop(client);

    lab.sandbox.set("PASSWORD1", "hunter2$x");

    let output = lab.run(&["replay", lab.last_run().to_str().unwrap(), "-d", "SIM0002"]).exits(0);
    assert_eq!(
        [Field::Username, Field::Password].map(|field| lab.simulator.phone(1).field(field)),
        ["bob 李", "hunter2$x"]
    );
    assert_lacks(
        &(lab.rows("SELECT data FROM events").to_string() + &output.stdout + &output.stderr),
        "hunter2",
    );
}

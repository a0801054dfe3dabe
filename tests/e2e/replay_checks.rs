//! Tests that a replay never passes when something that a checkpoint describes has changed on the screen.

use std::collections::BTreeMap;

use serde_json::json;
use simulator::{Call, CustomPageRow, Turn};

use crate::support::lab::{complete, pass, picture_answer, press_a_key, text_row};
use crate::support::suite::{case, passing};
use crate::support::{Lab, Server, assert_has, assert_lacks, read, write};

/// What a checkpoint is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Amount,
    Balance,
    Label,
    Switch,
    Picture,
}

/// The contents of an order page.
#[derive(Clone)]
struct Screen {
    total: String,
    balance: String,
    status: String,
    is_subscribed: bool,
    banner: u32,
    order_number: u32,
    minute: u32,
}

impl Screen {
    fn rows(&self) -> Vec<CustomPageRow> {
        vec![
            text_row("耳机 Headphones", "¥399"),
            text_row("合计 Total", &self.total),
            text_row("余额 Balance", &self.balance),
            text_row("状态 Status", &self.status),
            CustomPageRow::Switch("通知 Notifications".into(), self.is_subscribed),
            CustomPageRow::Picture("今日推荐 Featured".into(), self.banner),
            text_row("订单号 Order no.", &self.order_number.to_string()),
            text_row("时间 Time", &format!("2027-01-02 10:{:02}", self.minute)),
        ]
    }

    /// Changes the clock and the order number, which differ between any two real runs.
    fn later(&mut self, random: &mut fastrand::Rng) -> Self {
        (self.order_number, self.minute) = (self.order_number + random.u32(1..5000), random.u32(0..60));
        self.clone()
    }

    fn changed(mut self, subject: Subject, random: &mut fastrand::Rng) -> Self {
        let mut pick = |texts: &[&str]| texts[random.usize(..texts.len())].to_owned();
        match subject {
            Subject::Amount => self.total = pick(&["¥NaN", "¥398", "¥3990", "¥399.01", "-¥399", "$399"]),
            Subject::Balance => self.balance = pick(&["999999", "150001", "15000", "undefined"]),
            Subject::Label => {
                self.status = pick(&["未支付 Unpaid", "Not Paid", "已取消 Cancelled", "已支付 Paid?"])
            }
            Subject::Switch => self.is_subscribed = false,
            Subject::Picture => self.banner = [0x2050e0, 0xdddddd, 0xa03020][random.usize(..3)],
        }
        self
    }
}

fn checkpoints(subject: Subject) -> &'static [&'static str] {
    match subject {
        Subject::Amount => &[
            "The total is right",
            "合计金额正确",
            "The total is \"¥399\"",
            "合计为¥399",
            "合计等于商品价格之和",
        ],
        Subject::Balance => {
            &["The balance is right", "余额没有变化", "余额显示“150000”", "The balance has not gone down"]
        }
        Subject::Label => {
            &["The order is paid", "状态为“已支付”", "The status reads \"Paid\"", "订单不再是待付款状态"]
        }
        Subject::Switch => {
            &["Notifications are on", "“通知”开关已打开", "\"Notifications\" is enabled", "通知未被关闭"]
        }
        Subject::Picture => &[
            "The featured banner is the red one",
            "今日推荐展示的是春节活动",
            "The mascot is waving",
            "横幅图片正确",
        ],
    }
}

/// Returns random evidence. Like a real model's, it cites the right element, a wrong one, both, or none.
fn evidence(subject: Subject, screen: &Screen, random: &mut fastrand::Rng) -> String {
    let apt: &[&str] = match subject {
        Subject::Amount => &[
            "The total is ¥399, which matches the one item at ¥399.",
            "合计 Total 一栏是￥399",
            "399 yuan in all",
        ],
        Subject::Balance => {
            &["The balance shows 150000", "余额仍为 150,000，没有减少", "\"余额 Balance\" is unchanged"]
        }
        Subject::Label => &["It says \"已支付 Paid\"", "状态不是未支付", "No warning; the status is Paid"],
        Subject::Switch => &["The switch beside 通知 Notifications is on", "开关不是灰色的", "It is not off"],
        Subject::Picture => {
            &["Beside 今日推荐 Featured I see it", "截图里可以看到", "The banner is as described"]
        }
    };
    let vague = ["Yes.", "一切正常", "I see 耳机 Headphones on the page"];
    let aside =
        ["".to_owned(), format!(" at 10:{:02}", screen.minute), format!("，订单号 {}", screen.order_number)];
    let choices = [apt, apt, &vague].concat();
    format!("{}{}", choices[random.usize(..choices.len())], aside[random.usize(..aside.len())])
}

#[test]
fn no_changed_amount_label_switch_or_picture_passes_and_an_unchanged_app_does() {
    const CASES_PER_SUBJECT: usize = 12;
    const CHANGES_PER_CASE: usize = 5;
    let seed = std::env::var("REPLAY_SEED").map_or(2027, |seed| seed.parse().unwrap());
    let (lab, mut random) = (Lab::new().impatient(), fastrand::Rng::with_seed(seed));
    let mut screen = Screen {
        total: "¥399".into(),
        balance: "150000".into(),
        status: "已支付 Paid".into(),
        is_subscribed: true,
        banner: 0xe03020,
        order_number: 1001,
        minute: 0,
    };
    let show = |screen: &Screen| {
        lab.show(&screen.rows());
        lab.phone().switch(|switches| switches.clock = Some(format!("10:{:02}", screen.minute)));
    };
    let subjects = [Subject::Amount, Subject::Balance, Subject::Label, Subject::Switch, Subject::Picture];
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for subject in subjects {
        let wordings = checkpoints(subject).iter().cycle().take(CASES_PER_SUBJECT);
        lab.write_suite(
            wordings.zip(0..).map(|(text, number)| case(&format!("{subject:?}{number}"), "Look", text)),
        );
        // The case passes twice, because a value counts as variable only if it differs between two passes.
        for _ in 0..2 {
            show(&screen.later(&mut random));
            for _ in 0..CASES_PER_SUBJECT {
                // Half of the passes name one or two elements, which need not be the right ones.
                let named: Vec<_> =
                    (0..random.usize(..4).saturating_sub(1)).map(|_| random.u32(1..17)).collect();
                let evidence = evidence(subject, &screen, &mut random);
                let checkpoint =
                    json!({"number": 1, "passed": true, "evidence": evidence, "elements": named});
                let calls =
                    [Call::new("checkpoint", checkpoint), Call::new("complete", json!({"success": true}))];
                lab.model().queue([press_a_key(), Turn::calls(calls)]);
            }
            lab.test(&[]).exits(0);
        }
        let asked = lab.model().request_count();
        for is_changed in [false, false].into_iter().chain([true; CHANGES_PER_CASE]) {
            let now = screen.later(&mut random);
            show(&if is_changed { now.changed(subject, &mut random) } else { now });
            let passed =
                lab.test(&["--replay"]).stderr.lines().filter(|line| line.starts_with("PASSED")).count();
            let (passes, replays) = counts.entry((is_changed, subject)).or_default();
            (*passes, *replays) = (*passes + passed, *replays + CASES_PER_SUBJECT);
        }
        assert_eq!(lab.model().request_count(), asked);
    }
    let sum = |is_changed| {
        let those = counts.iter().filter(|((changed, _), _)| *changed == is_changed);
        those.fold((0, 0), |(passes, replays), (_, counts)| (passes + counts.0, replays + counts.1))
    };
    println!("passes and replays: changed {:?}, unchanged {:?}", sum(true), sum(false));
    assert_eq!(sum(true), (0, 300), "{counts:?}");
    assert!(sum(false).0 * 100 >= sum(false).1 * 95, "{counts:?}");
}

#[test]
fn a_checkpoint_that_quotes_a_picture_is_not_mistaken_for_a_negation() {
    let lab = Lab::new().impatient();
    let texts = [
        "蓝牙页的横幅写着“半价”",
        "无线网络页的横幅写着“半价”",
        "未读消息的横幅写着“半价”",
        "Banner No. 2 reads \"半价\"",
    ];
    lab.write_suite(texts.iter().zip(0..).map(|(text, number)| case(&format!("c{number}"), "看横幅", text)));
    lab.show(&[CustomPageRow::Picture("横幅".into(), 0xe03020)]);
    texts.iter().for_each(|_| {
        lab.model().queue([press_a_key(), pass("截图里可以看到"), picture_answer("yes", "半价")])
    });
    lab.test(&[]).exits(0);
    lab.test(&["--replay"]).exits(0);
    lab.show(&[CustomPageRow::Picture("横幅".into(), 0x2050e0)]);
    assert_has(&lab.test(&["--replay"]).exits(3).stdout, "0 passed, 4 in error");
}

#[test]
fn the_checks_are_shown_before_a_replay_and_on_the_page() {
    let lab = Lab::new().impatient();
    lab.show(&[text_row("Advert", "Tea"), text_row("Total", "¥399"), text_row("Paid at", "10:30")]);
    lab.write_suite([case("total", "Look", "The total is right")]);
    let checkpoint = json!({"number": 1, "passed": true, "evidence": "It is, as of 10:30.", "elements": [4]});
    lab.model().queue([press_a_key(), Turn::call("checkpoint", checkpoint), complete(true)]);
    lab.test(&[]).exits(0);
    let (run, touched) = (lab.last_run(), lab.phone().state().shell_lines.len());
    let shown = lab.run(&["replay", run.to_str().unwrap(), "--show-checks"]).exits(0).stdout;
    assert_has(&shown, "The element right after “Total” shows “¥399”.");
    assert_has(&shown, "shows “‹any time›”");
    assert_lacks(&shown, "All ");
    assert_eq!(lab.phone().state().shell_lines.len(), touched);
    let page =
        Server::view(&lab, &[]).page(&format!("/runs/{}", run.strip_prefix(lab.root()).unwrap().display()));
    assert_has(&page, "after “Total” shows “¥399”");

    lab.show(&[text_row("Advert", "Coffee"), text_row("Total", "¥399"), text_row("Paid at", "11:45")]);
    lab.test(&["--replay"]).exits(0);
}

#[test]
fn an_older_recording_of_a_false_pass_does_not_pass_again() {
    let lab = Lab::new().impatient();
    lab.show(&[text_row("Status", "Order failed")]);
    lab.write_suite([case("order", "Look", "The page says \"Order placed\"")]);
    lab.model().queue([press_a_key(), pass("It says so."), picture_answer("yes", "Order placed")]);
    lab.test(&[]).exits(0);
    let log = lab.last_run().join("trace.jsonl");
    write(&log, read(&log).replace(",\"basis\":\"picture\"", ""));
    assert_has(&lab.test(&["--replay"]).exits(3).stdout, "does not show “Order placed”");
    lab.show(&[text_row("Status", "Order placed")]);
    lab.test(&["--replay"]).exits(0);
}

#[test]
fn typing_that_was_reported_as_failed_is_typed_again() {
    let lab = Lab::new().impatient();
    lab.write_suite([case("search", "Type", "The box holds \"tea\"")]);
    let (x, y) = (200, 170);
    lab.model().queue([
        Turn::calls([Call::new("type_at", json!({"x": x, "y": y, "text": "tea"}))]),
        pass("It does."),
    ]);
    lab.test(&[]).exits(0);
    let log = lab.last_run().join("trace.jsonl");
    let fail = |line: &str| {
        if line.contains("\"input_text\"") {
            line.replace("\"ok\":true", "\"ok\":false")
        } else {
            line.to_owned()
        }
    };
    write(&log, read(&log).lines().map(|line| fail(line) + "\n").collect::<String>());
    lab.test(&["--replay"]).exits(0);
    assert_eq!(lab.rows("SELECT count(*) FROM runs WHERE origin = 'replay'"), json!([[1]]));
}

#[test]
fn a_recording_with_a_missing_file_is_skipped() {
    for lost in ["ui_states/0001.json", "device_state/0000.txt", "screenshots/0001.jpeg"] {
        let lab = Lab::new().impatient();
        lab.write_suite([case("tidy", "Look", "It is tidy")]);
        for _ in 0..2 {
            lab.model().queue([press_a_key(), pass("It is.")]);
            lab.test(&[]).exits(0);
        }
        let older = lab.rows("SELECT run_uid FROM runs ORDER BY started_at LIMIT 1");
        std::fs::remove_file(lab.last_run().join(lost)).unwrap();
        assert_has(&lab.test(&["--replay"]).exits(0).stderr, lost);
        assert_eq!(lab.rows("SELECT replay_of FROM runs WHERE origin = 'replay'"), older);
    }
}

#[test]
fn overruling_a_pass_withdraws_its_replays_in_a_folder_and_in_a_store() {
    let lab = Lab::new().impatient();
    lab.write_suite([passing("cart")]);
    lab.test(&[]).exits(0);
    let recording = lab.last_run();
    lab.test(&["--replay"]).exits(0);
    let replay = lab.last_run();
    lab.model().queue([complete(false)]);
    lab.test(&[]).exits(1);
    let facts = |place: &str| {
        let query = "SELECT (SELECT reviewed_status FROM runs WHERE origin = 'replay') AS replay,
            (SELECT results FROM case_history) AS results, (SELECT count(baseline_run_id) FROM divergences) AS baselines";
        lab.run(&["sql", query, "--from", place, "--format", "csv"])
            .exits(0)
            .stdout
            .lines()
            .last()
            .unwrap()
            .to_owned()
    };
    for (verdict, expected) in [("passed", ",PPF,1"), ("failed", "error,FF,0"), ("passed", ",PPF,1")] {
        lab.run(&["review", recording.to_str().unwrap(), "--verdict", verdict]).exits(0);
        lab.run(&["push", "trajectories", "store"]).exits(0);
        assert_eq!([facts("trajectories"), facts("store")], [expected; 2]);
        if verdict == "failed" {
            assert_has(
                &lab.run(&["replay", replay.to_str().unwrap()]).exits(2).stderr,
                "the run that it replayed",
            );
        }
    }
}

#[test]
fn the_recording_is_chosen_by_the_installed_version_of_the_app() {
    let lab = Lab::new().impatient();
    lab.write_suite([case("add", "Add the mug to the cart, then open the cart", "It shows \"Coffee mug\"")]);
    let install = |version: &str| {
        lab.phone().switch(|switches| {
            (switches.shop_version, switches.renamed_button) = (Some(version.into()), version == "1.5.0")
        });
    };
    for version in ["1.2.0", "1.5.0"] {
        install(version);
        lab.test(&[]).exits(0);
    }
    for version in ["1.2.0", "1.2.1", "1.5.0"] {
        install(version);
        lab.test(&["--replay"]).exits(0);
    }
    let followed = "SELECT again.app_version AS installed, first.app_version AS recorded
        FROM runs again JOIN runs first ON again.replay_of = first.run_uid ORDER BY 1";
    assert_eq!(lab.rows(followed), json!([["1.2.0", "1.2.0"], ["1.2.1", "1.2.0"], ["1.5.0", "1.5.0"]]));
}

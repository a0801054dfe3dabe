use std::fs;

use chrono::TimeDelta;
use events::{
    AgentNotice, AgentNoticeKind, Body, Case, CaseFinished, NoteAdded, ReplayOf, Run, RunFinished,
    RunStarted, Status, SuiteStarted,
};
use serde_json::{Value, json};

use super::history::MAX_SINGLE_RUNS;
use super::*;
use crate::test_root::TestRoot;

/// Returns a recording called `id`, with `changes` to its fields.
fn pass((id, changes): (&str, Value)) -> CasePass {
    let mut row = json!({
        "run_id": id, "run_uid": id, "origin": "test", "is_native": true, "is_in_suite_run": true,
        "is_complete": true, "is_overruled": false, "is_healed": false, "has_verdict": false,
    });
    row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(row).unwrap()
}

fn ids(passes: Vec<&CasePass>) -> Vec<&str> {
    let mut ids: Vec<_> = passes.into_iter().map(|pass| pass.run_id.as_str()).collect();
    ids.dedup();
    ids
}

#[test]
fn a_recording_is_a_native_pass_by_the_model_or_an_accepted_heal() {
    let passes = [
        ("model", json!({})),
        ("overruled", json!({"is_overruled": true, "has_verdict": true})),
        ("python", json!({"is_native": false})),
        ("replay", json!({"origin": "replay", "has_verdict": true})),
        ("healed", json!({"origin": "replay", "is_healed": true})),
        ("accepted", json!({"origin": "replay", "is_healed": true, "has_verdict": true})),
    ];
    assert_eq!(
        ids(ValidPasses::new(passes.map(pass).into()).recordings_for(None, None)),
        ["model", "accepted"]
    );
}

#[test]
fn the_recording_of_the_installed_version_is_chosen_and_otherwise_the_nearest_before_it() {
    let recording = |(version, device): (&str, &str)| {
        pass((&format!("{version} on {device}"), json!({"device": device, "app_version": version})))
    };
    let passes = ValidPasses::new(
        [("1.10.0", "A"), ("1.2.0", "B"), ("1.2.0", "A"), ("1.9.0", "A")].map(recording).into(),
    );
    for (installed, expected) in [
        (Some("1.2.0"), "1.2.0 on A"),
        (Some("1.2.1"), "1.2.0 on A"),
        (Some("2.0"), "1.10.0 on A"),
        (Some("1.0"), "1.2.0 on A"),
        (None, "1.10.0 on A"),
    ] {
        assert_eq!(passes.recordings_for(installed, Some("A"))[0].run_id, expected, "{installed:?}");
    }
}

#[test]
fn the_last_pass_and_the_recordings_in_use_are_retained() {
    let future = Timestamp::UNIX_EPOCH + TimeDelta::days(900_000);
    let newest_first = [
        ("future", json!({"origin": "replay", "started_at": future})),
        ("single replay", json!({"origin": "replay", "is_in_suite_run": false})),
        ("replay", json!({"origin": "replay"})),
        ("damaged", json!({"is_complete": false})),
        ("recording", json!({})),
        ("older", json!({})),
    ];
    let passes = ValidPasses::new(newest_first.map(pass).into());
    assert_eq!(ids(passes.to_retain(&[])), ["replay", "recording"]);
    assert_eq!(ids(passes.to_retain(&["older"])), ["replay", "recording", "older"]);

    let heal = json!({"origin": "replay", "is_healed": true, "has_verdict": true, "is_in_suite_run": false});
    let newest_first =
        [("replay", json!({"origin": "replay"})), ("single heal", heal), ("recording", json!({}))];
    let passes = ValidPasses::new(newest_first.map(pass).into());
    assert_eq!(ids(passes.to_retain(&[])), ["replay", "single heal", "recording"]);
}

/// An attempt at the case `buy`. Its `run_uid` is the path that it is written to.
#[derive(Clone, Copy)]
struct TestAttempt<'a> {
    suite_id: &'a str,
    version: &'a str,
    device: &'a str,
    replay_of: Option<&'a str>,
    is_healed: bool,
    status: Status,
    duration_ms: f64,
}

const RECORDING: TestAttempt = TestAttempt {
    suite_id: "shop",
    version: "1",
    device: "A",
    replay_of: None,
    is_healed: false,
    status: Status::Passed,
    duration_ms: 10.0,
};

impl TestAttempt<'_> {
    fn write_run(self, root: &TestRoot, id: &str, days_ago: i64) -> Run {
        let replay_of = |id: &str| ReplayOf {
            run_uid: id.into(),
            run_id: Some(id.into()),
            tokens: Some(9),
            passwords: vec![],
        };
        let started = RunStarted {
            run_uid: id.into(),
            origin: if self.replay_of.is_some() { Origin::Replay } else { Origin::Test },
            case: Some(Case {
                suite_id: Some(self.suite_id.into()),
                case_id: "buy".into(),
                ..Case::default()
            }),
            device: Some(self.device.into()),
            app_version: Some(self.version.into()),
            replay_of: self.replay_of.map(replay_of),
            ..RunStarted::default()
        };
        let healed = Body::AgentNotice(AgentNotice { kind: AgentNoticeKind::Healed, text: "Renamed".into() });
        let finished =
            RunFinished { duration_ms: Some(self.duration_ms), ..RunFinished::new(self.status, None) };
        let bodies = [Body::RunStarted(Box::new(started))]
            .into_iter()
            .chain(self.is_healed.then_some(healed))
            .chain([Body::RunFinished(finished)]);
        root.write_log(&format!("{id}/trace.jsonl"), days_ago, bodies);
        crate::open_unredacted_run(&root.path.join(id)).run
    }

    fn write_suite_run(self, root: &TestRoot, id: &str, days_ago: i64) {
        let run = self.write_run(root, &format!("{id}/cases/buy"), days_ago);
        let started = SuiteStarted { suite_id: self.suite_id.into(), ..SuiteStarted::default() };
        let bodies = [
            Body::SuiteStarted(Box::new(started)),
            Body::CaseFinished(Box::new(CaseFinished::of("buy", &run))),
        ];
        root.write_log(&format!("{id}/suite.jsonl"), days_ago, bodies);
    }
}

fn review(root: &TestRoot, id: &str, verdict: Status) {
    let note = NoteAdded { text: String::new(), author: None, blame: None, verdict: Some(verdict) };
    root.write_log(&format!("{id}/feedback.jsonl"), 0, [Body::NoteAdded(note)]);
}

fn shop_history(root: &TestRoot) -> SuiteHistory {
    RootHistory::of(&root.path, &RunId::default()).of_suite("shop")
}

/// Returns every recording in the order in which it is offered, without the usual `/cases/buy`.
fn offered(root: &TestRoot, installed: Option<&str>, serial: Option<&str>) -> Vec<String> {
    let mut ids = Vec::new();
    shop_history(root).passes_of("buy").find_recording(installed, serial, |id, _| {
        ids.push(id.trim_end_matches("/cases/buy").to_owned());
        None::<()>
    });
    ids
}

#[test]
fn the_search_offers_the_best_recording_first_and_stops_reading_when_it_is_usable() {
    let root = TestRoot::new();
    // The names are not in the order of the recorded times.
    for (name, days_ago, version, device) in
        [("d", 1, "2", "B"), ("a", 2, "3", "A"), ("c", 3, "2", "A"), ("b", 4, "1", "A"), ("e", 5, "2", "A")]
    {
        TestAttempt { version, device, ..RECORDING }.write_suite_run(
            &root,
            &format!("shop/{name}"),
            days_ago,
        );
    }
    assert_eq!(offered(&root, Some("2"), Some("A")), ["shop/c", "shop/e", "shop/d", "shop/b", "shop/a"]);
    for (installed, serial, best, logs_read) in [
        (None, None, "shop/d", 1),
        (Some("2"), Some("B"), "shop/d", 1),
        (Some("2"), Some("A"), "shop/c", 3),
        (Some("4"), Some("A"), "shop/a", 5),
    ] {
        let history = shop_history(&root);
        let found = history.passes_of("buy").find_recording(installed, serial, |id, _| id.suite_run());
        let read = history.entries.iter().filter(|entry| entry.passes.get().is_some()).count();
        assert_eq!((found, read), (Some(best.into()), logs_read), "{installed:?} {serial:?}");
    }
}

#[test]
fn only_the_newest_eight_recordings_of_a_version_are_offered() {
    let root = TestRoot::new();
    for day in 1..=9 {
        let device = if day == 9 { "B" } else { "A" };
        TestAttempt { device, ..RECORDING }.write_suite_run(&root, &format!("shop/{day}"), day);
    }
    let expected: Vec<_> = (1..=8).map(|day| format!("shop/{day}")).collect();
    assert_eq!(offered(&root, Some("1"), Some("B")), expected);
}

#[test]
fn recordings_are_found_in_renamed_and_moved_folders_but_not_in_other_suites() {
    let root = TestRoot::new();
    let places = ["shop/own", "old name/renamed", "archive/shop/nested", "alone", "mixed/ours"];
    for (days_ago, id) in (1..).zip(places) {
        RECORDING.write_suite_run(&root, id, days_ago);
    }
    for id in ["bank/theirs", "mixed/theirs", "shop/theirs"] {
        TestAttempt { suite_id: "bank", ..RECORDING }.write_suite_run(&root, id, 1);
    }
    assert_eq!(offered(&root, None, None), places);
    assert_eq!(shop_history(&root).entries.len(), 7, "the folder of another suite is not listed");
    assert_eq!(RootHistory::of(&root.path, &"old name".into()).of_suite("shop").entries.len(), 1);

    fs::rename(root.path.join("alone/cases/buy"), root.path.join("alone/cases/kept")).unwrap();
    assert_eq!(offered(&root, None, None)[3], "alone/cases/kept");
}

#[test]
fn reviews_decide_which_passes_are_valid() {
    let root = TestRoot::new();
    let replay = TestAttempt { replay_of: Some("shop/model/cases/buy"), ..RECORDING };
    RECORDING.write_suite_run(&root, "shop/model", 4);
    TestAttempt { status: Status::Failed, ..RECORDING }.write_suite_run(&root, "shop/failed", 3);
    replay.write_suite_run(&root, "shop/replay", 2);
    TestAttempt { is_healed: true, ..replay }.write_suite_run(&root, "shop/healed", 1);
    let are_valid = || {
        ["model", "failed", "replay", "healed"].map(|name| {
            let dir = root.path.join("shop").join(name);
            is_valid_pass(&dir, &crate::SuiteRunFolder::unredacted_summary(&dir).results[0].attempts[0])
        })
    };
    assert_eq!(offered(&root, None, None), ["shop/model"]);
    assert_eq!(are_valid(), [true, false, true, false]);
    review(&root, "shop/healed/cases/buy", Status::Passed);
    assert_eq!(offered(&root, None, None), ["shop/healed", "shop/model"]);
    review(&root, "shop/model/cases/buy", Status::Failed);
    assert_eq!(offered(&root, None, None), ["shop/healed"]);
    assert_eq!(are_valid(), [false, false, false, true]);
}

#[test]
fn an_accepted_single_heal_is_found_while_it_is_recent_or_replayed() {
    const HEAL: &str = "20200101_000000_0000000a";
    let root = TestRoot::new();
    RECORDING.write_suite_run(&root, "shop/model", 9);
    TestAttempt { replay_of: Some("shop/model/cases/buy"), is_healed: true, ..RECORDING }
        .write_run(&root, HEAL, 8);
    review(&root, HEAL, Status::Passed);
    assert_eq!(offered(&root, None, None), [HEAL, "shop/model"]);
    for number in 0..MAX_SINGLE_RUNS {
        root.write_run(&format!("20200102_000000_{number:08}"), 7);
    }
    assert_eq!(offered(&root, None, None), ["shop/model"]);
    TestAttempt { replay_of: Some(HEAL), ..RECORDING }.write_suite_run(&root, "shop/replay", 6);
    assert_eq!(offered(&root, None, None), [HEAL, "shop/model"]);
}

#[test]
fn similar_passes_are_two_recordings_of_the_version_and_the_latest_replay() {
    const FOLLOWED: &str = "shop/5/cases/buy";
    let root = TestRoot::new();
    let replay = TestAttempt { replay_of: Some(FOLLOWED), ..RECORDING };
    let other_version = TestAttempt { version: "2", ..RECORDING };
    for (day, attempt) in
        (1..).zip([other_version, RECORDING, replay, replay, RECORDING, RECORDING, RECORDING])
    {
        attempt.write_suite_run(&root, &format!("shop/{day}"), day);
    }
    let history = shop_history(&root);
    assert_eq!(
        history.passes_of("buy").similar_passes(FOLLOWED, Some("1")),
        [2, 6, 3].map(|day| root.path.join(format!("shop/{day}/cases/buy")))
    );
    assert!(history.entries[6].passes.get().is_none());
}

#[test]
fn a_duration_is_the_mean_of_the_latest_passes_and_failures() {
    let root = TestRoot::new();
    assert_eq!(case_durations(&root.path, "shop"), HashMap::new());
    for day in 1..=11 {
        let (status, duration_ms) = match day {
            1 => (Status::Error, 5000.0),
            2 => (Status::Failed, 100.0),
            11 => (Status::Passed, 5000.0),
            _ => (Status::Passed, 10.0),
        };
        TestAttempt { status, duration_ms, ..RECORDING }.write_suite_run(&root, &format!("shop/{day}"), day);
    }
    assert_eq!(case_durations(&root.path, "shop"), HashMap::from([("buy".to_owned(), 20.0)]));
}

#[test]
fn single_heals_do_not_push_out_the_recording_of_a_suite_run() {
    let heal = json!({"origin": "replay", "is_healed": true, "has_verdict": true, "is_in_suite_run": false});
    let mut newest_first = vec![pass(("heal", heal)); MAX_RECORDINGS];
    newest_first.push(pass(("recording", json!({}))));
    assert_eq!(ids(ValidPasses::new(newest_first).recordings_for(None, None)), ["heal", "recording"]);
}

#[test]
fn a_recording_is_not_offered_if_any_copy_of_it_is_overruled() {
    for overruled in ["bak", "shop"] {
        let root = TestRoot::new();
        RECORDING.write_suite_run(&root, "shop/old", 2);
        RECORDING.write_suite_run(&root, "shop/new", 1);
        for file in ["new/suite.jsonl", "new/cases/buy/trace.jsonl"] {
            root.write(
                &format!("bak/{file}"),
                &fs::read_to_string(root.path.join("shop").join(file)).unwrap(),
            );
        }
        review(&root, &format!("{overruled}/new/cases/buy"), Status::Failed);
        assert_eq!(offered(&root, None, None), ["shop/old"], "{overruled}");
    }
}

#[test]
fn a_pass_of_a_late_resume_is_newer_than_the_suite_runs_in_between() {
    let root = TestRoot::new();
    RECORDING.write_suite_run(&root, "shop/between", 3);
    RECORDING.write_suite_run(&root, "shop/resumed", 1);
    let read_log = || fs::read_to_string(root.path.join("shop/resumed/suite.jsonl")).unwrap();
    let last_line = read_log().lines().last().unwrap().to_owned();
    let started = SuiteStarted { suite_id: "shop".into(), ..SuiteStarted::default() };
    root.write_log("shop/resumed/suite.jsonl", 5, [Body::SuiteStarted(Box::new(started))]);
    root.write("shop/resumed/suite.jsonl", &format!("{}{last_line}\n", read_log()));
    assert_eq!(offered(&root, None, None), ["shop/resumed", "shop/between"]);
}

#[test]
fn a_large_archive_may_hold_both_suite_runs_and_folders_of_suites() {
    let root = TestRoot::new();
    for number in 0..100 {
        fs::create_dir_all(root.path.join(format!("archive/suite{number}"))).unwrap();
    }
    let places = ["archive/loose", "archive/shop/nested", "archive/suite99/nested"];
    for (days_ago, id) in (1..).zip(places) {
        RECORDING.write_suite_run(&root, id, days_ago);
    }
    assert_eq!(offered(&root, None, None), places);
}

#[test]
fn the_search_retains_its_best_recording_and_its_last_pass() {
    let root = TestRoot::new();
    let replay = TestAttempt { replay_of: Some("shop/3/cases/buy"), ..RECORDING };
    for (day, attempt) in (1..).zip([replay, replay, RECORDING, RECORDING]) {
        attempt.write_suite_run(&root, &format!("shop/{day}"), day);
    }
    let retained = shop_history(&root).passes_of("buy").runs_to_retain();
    assert_eq!(retained, ["shop/3/cases/buy", "shop/1/cases/buy"]);
}

#[test]
fn a_store_gives_the_similar_passes_even_after_many_replays() {
    const FOLLOWED: &str = "shop/20/cases/buy";
    let root = TestRoot::new();
    for day in 1..=23 {
        let replay_of = (day < 20).then_some(FOLLOWED);
        TestAttempt { replay_of, ..RECORDING }.write_suite_run(&root, &format!("shop/{day}"), day);
    }
    let store = crate::LocalFolder::new(root.path.clone(), RunId::default());
    let recording = crate::open_unredacted_run(&root.path.join(FOLLOWED)).run.started;
    let fetched = fetch_similar_passes(&store, &FOLLOWED.into(), &recording).unwrap();
    let dirs: Vec<_> = fetched.iter().map(|dir| dir.to_path_buf()).collect();
    assert_eq!(dirs, [21, 22, 1].map(|day| root.path.join(format!("shop/{day}/cases/buy"))));
}

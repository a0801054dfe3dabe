use chrono::TimeDelta;
use events::{Body, LogWriter, Redactor, SuiteFinished};

use super::*;
use crate::test_root::TestRoot;
use crate::{Entry, Location};

fn days(count: u64) -> Option<Duration> {
    Some(Duration::from_secs(count * 86_400))
}

/// Each run takes 10 bytes, and is named after its folder and its age in days. `a/30` must be kept.
#[track_caller]
fn check(policy: RetentionPolicy, expected: &[&str], remaining_bytes: u64) {
    let candidates = ["a/1", "b/5", "a/40", "a/30", "b/20", "a/10", "a/-1"].map(|entry| {
        let id = RunId::from(entry);
        RetentionCandidate { started_at: Utc::now() - TimeDelta::days(id.name().parse().unwrap()), id, entry }
    });
    let plan = policy.plan(candidates.into(), 70, |entry| (*entry != "a/30").then_some(10));
    assert_eq!(plan.deletions.iter().map(|deletion| deletion.entry).collect::<Vec<_>>(), expected);
    assert_eq!(plan.remaining_bytes, remaining_bytes);
    assert_eq!(plan.problems.iter().map(|problem| &problem.file).collect::<Vec<_>>(), ["a/-1"]);
}

#[test]
fn any_one_limit_selects_a_run() {
    let none = RetentionPolicy::default;
    check(none(), &[], 70);
    check(RetentionPolicy { older_than: days(15), ..none() }, &["a/40", "b/20"], 50);
    check(RetentionPolicy { max_runs: Some(2), ..none() }, &["a/40"], 60);
    check(RetentionPolicy { max_runs: Some(2), older_than: days(15), ..none() }, &["a/40", "b/20"], 50);
    check(RetentionPolicy { max_size: Some(40), ..none() }, &["a/40", "b/20", "a/10"], 40);
    check(RetentionPolicy { max_size: Some(60), older_than: days(15), ..none() }, &["a/40", "b/20"], 50);
    check(RetentionPolicy { max_size: Some(1), ..none() }, &["a/40", "b/20", "a/10", "b/5", "a/1"], 20);
}

const RUN: &str = "20260102_030405_0000000a";
const SUITE_RUN: &str = "shop/test_20260102_030405_0000000b";
const CASE: &str = "shop/test_20260102_030405_0000000b/cases/buy_0000000c";

/// Returns a root that holds a run and a suite run, and a policy that selects both.
fn old_runs() -> (TestRoot, RetentionPolicy) {
    let root = TestRoot::new();
    root.write_log(&format!("{SUITE_RUN}/suite.jsonl"), 8, [Body::SuiteFinished(SuiteFinished::default())]);
    for id in [RUN, CASE] {
        root.write_run(id, 9);
        root.write(&format!("{id}/screenshots/1.jpeg"), "12345");
    }
    (root, RetentionPolicy { older_than: days(1), ..RetentionPolicy::default() })
}

fn plan_for(root: &TestRoot, policy: &RetentionPolicy) -> Vec<PlannedDeletion<Entry>> {
    policy.plan_for_folder(&Location::of(&root.path).unwrap()).deletions
}

#[test]
fn a_folder_keeps_whatever_someone_may_still_need() {
    let check = |change: &dyn Fn(&TestRoot, &mut RetentionPolicy), expected: &[&str]| {
        let (root, mut policy) = old_runs();
        change(&root, &mut policy);
        let ids: Vec<_> = plan_for(&root, &policy).into_iter().map(|deletion| deletion.entry.path).collect();
        assert_eq!(ids, expected);
    };
    let review_case = |root: &TestRoot| root.write(&format!("{CASE}/feedback.jsonl"), "");
    check(&|_, _| {}, &[RUN, SUITE_RUN]);
    check(&|root, _| root.write_run("renamed", 9), &[RUN, SUITE_RUN]);
    check(&|root, _| review_case(root), &[RUN]);
    check(
        &|root, policy| {
            review_case(root);
            policy.reviewed_too = true;
        },
        &[RUN, SUITE_RUN],
    );
    check(&|_, policy| policy.protected_runs = [CASE.into()].into(), &[RUN]);
    check(&|root, _| root.write_run(&format!("{SUITE_RUN}/kept"), 9), &[RUN]);
    check(&|root, _| root.write(&format!("{RUN}/hypium_project/main.py"), ""), &[SUITE_RUN]);
}

#[test]
fn a_run_that_was_resumed_since_the_plan_is_not_deleted() {
    let (root, policy) = old_runs();
    let deletions = plan_for(&root, &policy);
    let _writer = LogWriter::open(&root.path.join(RUN).join("trace.jsonl"), Redactor::default()).unwrap();
    let deleted: Vec<_> =
        deletions.iter().map(|deletion| policy.delete(&root.path, &deletion.entry).unwrap()).collect();
    assert_eq!(deleted, [false, true]);
    assert!(root.path.join(RUN).exists());
    assert_eq!(root.path.join("shop").read_dir().unwrap().count(), 0);
    assert!(plan_for(&root, &policy).is_empty());
}

#[test]
fn deleting_media_keeps_logs_and_protected_runs() {
    let (root, policy) = old_runs();
    let policy = RetentionPolicy { media_only: true, protected_runs: [RUN.into()].into(), ..policy };
    let [deletion] = &plan_for(&root, &policy)[..] else { panic!("only the suite run has media to delete") };
    assert_eq!(deletion.bytes, 5);
    assert!(policy.delete(&root.path, &deletion.entry).unwrap());
    let exists = |id: &str, name: &str| root.path.join(id).join(name).exists();
    assert_eq!(
        [exists(CASE, "screenshots"), exists(CASE, "trace.jsonl"), exists(RUN, "screenshots")],
        [false, true, true]
    );
}

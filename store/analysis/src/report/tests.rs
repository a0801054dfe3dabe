use events::{FailureKind, NoteAdded, Status};
use runs::{Location, open_redacted_run};

use super::*;
use crate::test_runs::{TestRun, write_suite_run};

const FORMATS: NumberFormats = NumberFormats {
    count: |count, noun| format!("{count} {noun}(s)"),
    duration: |millis| format!("{} ms", millis.unwrap_or_default()),
    usage: |totals| format!("{} calls", totals.llm_calls),
};

/// Two suite runs. In the second, the cart is wrong, the model is down for one case, and one case is slow.
struct TwoDays(tempfile::TempDir);

impl TwoDays {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let pass = || TestRun::passed(&["home: Tea > click Tea", "cart: Total ¥49"]);
        write_suite_run(root.path(), 1, [("buy", pass()), ("outage", pass()), ("slow", pass())]);
        let wrong_total =
            TestRun::failed(&["home: Tea > click Tea", "cart: Total ¥98"], "Wrong total\nfor hunter22");
        let outage = TestRun::failed(&[], "HTTP 503").with_kind(FailureKind::Model);
        let slow = TestRun::passed(&["home: Tea > wait"; 4]);
        let dir = write_suite_run(root.path(), 2, [("buy", wrong_total), ("outage", outage), ("slow", slow)]);
        let case = dir.join("cases/buy_0");
        let note =
            NoteAdded { text: "Known".into(), author: None, blame: None, verdict: Some(Status::Failed) };
        open_redacted_run(&case, &Redactor::default()).add_note(&case, Some(2), note).unwrap();
        Self(root)
    }

    fn locate(&self, path: &str) -> RunSelection {
        Location::of(&self.0.path().join(path)).unwrap().into()
    }

    fn check(&self, name: &str, report: &Report) {
        let root = self.locate("").address();
        let text = report.to_text(&FORMATS).replace(&root, "ROOT").replace('\\', "/");
        insta::assert_snapshot!(format!("{name}_text"), text);
        let json = serde_json::to_string_pretty(report).unwrap();
        let json = json.replace(r"\\", "/").replace(&root.replace('\\', "/"), "ROOT");
        insta::assert_snapshot!(format!("{name}_json"), json);
    }
}

fn secrets() -> Redactor {
    Redactor::new([("hunter22".to_owned(), "${secret:KEY}".to_owned())])
}

#[test]
fn show_explains_a_run_or_a_suite_run() {
    let days = TwoDays::new();
    days.check("run", &Report::show(&days.locate("day2/cases/buy_0"), None, &secrets()).unwrap());
    days.check("suite_run", &Report::show(&days.locate("day2"), None, &secrets()).unwrap());
}

#[test]
fn compare_gives_the_same_answer_in_either_order() {
    let days = TwoDays::new();
    let compare = |one, other| Report::compare(&days.locate(one), &days.locate(other), &secrets());
    for (name, one, other) in
        [("two_runs", "day2/cases/buy_0", "day1/cases/buy_0"), ("two_suite_runs", "day2", "day1")]
    {
        let report = compare(one, other).unwrap();
        days.check(name, &report);
        assert_eq!(serde_json::json!(report), serde_json::json!(compare(other, one).unwrap()));
    }
    assert!(matches!(compare("day1", "day2/cases/buy_0"), Err(CompareError::NotComparable)));
    std::fs::write(days.0.path().join("day1/cases/buy_0/trace.jsonl"), r#"{"v": 99}"#).unwrap();
    assert!(matches!(compare("day1/cases/buy_0", "day2/cases/buy_0"), Err(CompareError::Unreadable { .. })));
}

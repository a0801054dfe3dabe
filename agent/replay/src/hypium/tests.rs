//! Tests that go from a recorded run to its Python script.

use events::*;
use serde_json::{Value, json};

use super::{HypiumProject, RecordedAttempt, select_cases};

/// Builds the events and screens of one attempt at a case.
struct Recording {
    events: Vec<Event>,
    screens: Screens,
    step: Option<u32>,
}

impl Recording {
    fn start(case_id: &str, expected_result: &str, verify: Value) -> Self {
        let case = Case {
            case_id: case_id.into(),
            expected_result: Some(expected_result.into()),
            verify: Some(verify.into()),
            ..Case::default()
        };
        let started = RunStarted {
            goal: Some("A \"quoted\"\ntitle".into()),
            case: Some(case),
            app: Some("com.example.shop".into()),
            ..RunStarted::default()
        };
        let mut recording = Self { events: Vec::new(), screens: Screens::new(), step: None };
        recording.add(Body::RunStarted(started.into()));
        recording.add(Body::PhaseStarted(PhaseStarted { phase: PhaseName::Test }));
        recording
    }

    fn add(&mut self, body: Body) {
        let seq = self.events.len() as u64;
        let ts = Timestamp::from_timestamp_secs(seq as i64).unwrap();
        self.events.push(Event { seq, ts, step: self.step, body, extra: None });
    }

    /// Begins the next step on a screen that shows `elements`.
    fn step(&mut self, elements: &[Element]) -> &mut Self {
        self.step = Some(self.step.unwrap_or(0) + 1);
        let screen = Screen { elements: elements.to_vec(), ..Screen::default() };
        self.screens.insert(self.events.len() as u64, screen);
        let app = Some("com.example.shop".into());
        let seen = ScreenSeen { app, width: Some(1000), height: Some(1000), ..ScreenSeen::default() };
        self.add(Body::ScreenSeen(seen.into()));
        self
    }

    fn act(&mut self, action: Action, target: Option<&Element>) -> &mut Self {
        let call_id = self.events.len().to_string();
        self.add(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            name: action.as_tool_call().0.into(),
            args: json!({"index": target.map(|target| target.index)}).into(),
            target: target.cloned(),
            ..ToolCalled::default()
        })));
        self.add(Body::DeviceOp(DeviceOp {
            parent: Some(call_id),
            op: action.kind().to_string(),
            args: action.logged_args().into(),
            acts: true,
            ok: true,
            ..DeviceOp::default()
        }));
        self
    }

    fn finish(mut self, status: Status) -> RecordedAttempt {
        self.step = None;
        self.add(Body::RunFinished(RunFinished::new(status, None)));
        let run = Run::fold(&self.events);
        RecordedAttempt { run, screens: self.screens, reviewed_status: status, awaits_acceptance: false }
    }
}

/// Parses lines of the form `class#id:text`, indented by one space for each level. Each line is 100 pixels high.
fn screen(lines: &[&str]) -> Vec<Element> {
    let mut elements = crate::selector::tests::screen(lines);
    for (row, element) in (0..).zip(&mut elements) {
        element.bounds = Bounds { left: 0, top: row * 100, right: 1000, bottom: row * 100 + 100 };
    }
    elements
}

fn script_of(attempt: RecordedAttempt) -> String {
    let cases = select_cases(vec![attempt], &[]).unwrap().cases;
    let project = HypiumProject::generate(&cases, true);
    format!("{}\n# secrets: {:?}\n# omissions: {:#?}", project.files[0].1, project.secrets, project.omissions)
}

#[test]
fn a_recorded_text_that_looks_like_code_adds_no_import() {
    let form = screen(&["TextInput#name:"]);
    let mut recording = Recording::start("note", "It is saved", json!([]));
    recording.step(&form).act(typing("text_like(DisplayRotation.X)", false), Some(&form[0]));
    let script = script_of(recording.finish(Status::Passed));
    let imports: String = script.lines().filter(|line| line.starts_with("from ")).collect();
    assert!(script.contains("text_like(") && imports.contains("UiDriver"), "{script}");
    assert!(!imports.contains("text_like") && !imports.contains("DisplayRotation"), "{imports}");
}

fn typing(text: &str, clear: bool) -> Action {
    Action::InputText { text: Text::plain(text), into: None, clear }
}

#[test]
fn a_case_becomes_a_class_that_finds_its_targets_by_name() {
    let verify = json!([
        {"type": "toast_shown", "text_contains": "Thank"},
        {"type": "text_absent", "text": "Error"},
        {"type": "foreground_app", "package": "com.example.shop"},
        {"type": "foreground_ability", "ability": "Entry"},
        {"type": "element_present", "text": "Done", "className": "Button", "resourceId": "done"},
        {"type": "element_absent", "text": "Pay"},
    ]);
    let form = screen(&["TextInput#name:", "TextInput#pin:old", "List#goods:", " Text:Tea"]);
    let mut scrolled = screen(&["List#goods:", " Text:Mug", " Button:Buy", " Text:Cup", " Button:Buy"]);
    scrolled[0].scrollable = true;
    let swipe =
        Action::Swipe { from: Point::new(500, 800), to: Point::new(500, 200), duration_ms: 600, fast: false };

    let mut recording = Recording::start("checkout", r#"The page says "Order placed""#, verify);
    recording.step(&form).act(typing("bob ${secret:USER}", false), Some(&form[0]));
    recording.step(&form).act(typing(PASSWORD_PLACEHOLDER, false), Some(&form[1]));
    recording.step(&form).act(swipe, None);
    recording.step(&scrolled).act(Action::Tap(Point::new(500, 450)), Some(&scrolled[4]));
    recording.step(&screen(&["Text#result:Order placed: 1001 at 09:41", "Button#done:Done"]));
    let toast = DeviceNotice { kind: DeviceNoticeKind::Toast, app: None, text: Some("Thank you".into()) };
    recording.add(Body::DeviceNotice(toast));
    insta::assert_snapshot!("checkout", script_of(recording.finish(Status::Passed)));
}

#[test]
fn what_hypium_cannot_do_is_reported_and_makes_the_script_fail() {
    let verify = json!([{"type": "page_path", "equals": "pages/Map"}, {"type": "dialog_shown"}]);
    let mut recording = Recording::start("map", "The icon is red", verify);
    let [from, to] = [Point::new(0, 500), Point::new(900, 500)];
    for action in [
        Action::LongPress(to),
        Action::Swipe { from, to, duration_ms: 600, fast: true },
        Action::Drag { from, to, duration_ms: 600 },
        Action::Pinch { centre: to, scale_percent: 300 },
        typing("tea", true),
        Action::PressKey(Key::BACK),
        Action::Rotate(Orientation::Landscape),
        Action::Fold { expanded: true },
    ] {
        recording.step(&[]).act(action, None);
    }
    recording.step(&screen(&["Text:Map"]));
    insta::assert_snapshot!("omissions", script_of(recording.finish(Status::Passed)));
}

#[test]
fn only_passes_are_converted_unless_a_case_is_named() {
    let attempt = |id: &str, status| {
        let mut recording = Recording::start(id, "It works", json!([]));
        recording.step(&[]);
        recording.finish(status)
    };
    let select = |wanted: &[String]| {
        let attempts = vec![
            attempt("flaky", Status::Failed),
            attempt("flaky", Status::Passed),
            attempt("broken", Status::Failed),
            RecordedAttempt { reviewed_status: Status::Failed, ..attempt("overruled", Status::Passed) },
            RecordedAttempt { awaits_acceptance: true, ..attempt("healed", Status::Passed) },
        ];
        let selection = select_cases(attempts, wanted).map_err(|error| error.to_string())?;
        let cases = selection.cases.iter().map(|case| format!("{} {}", case.id(), case.run.status()));
        let skipped = selection.skipped.iter().map(|(id, reason)| format!("{id} {reason:?}"));
        Ok::<_, String>(cases.chain(skipped).collect::<Vec<_>>().join(", "))
    };
    let expected = "flaky passed, broken DidNotPass, overruled DidNotPass, healed AwaitsAcceptance";
    assert_eq!(select(&[]).unwrap(), expected);
    assert_eq!(select(&["broken".into()]).unwrap(), "broken failed");
    assert_eq!(select(&["other".into()]).unwrap_err(), "there is no case `other`");
}

#[test]
fn a_script_lets_only_the_identifier_in_a_targets_text_differ() {
    for (text, expected) in [
        ("Order no. 101 · ¥49", r#"touch(text_like("Order no.", "· ¥49").isAfter(BY.text("Wallet")))"#),
        ("Top up 200000", r#"touch(BY.text("Top up 200000").isAfter(BY.text("Wallet")))"#),
    ] {
        let page = screen(&["Text:Wallet", &format!("Button:{text}")]);
        let mut recording = Recording::start("wallet", "It works", json!([]));
        recording.step(&page).act(Action::Tap(Point::new(500, 150)), Some(&page[1]));
        recording.step(&page);
        let script = script_of(recording.finish(Status::Passed));
        assert!(script.contains(expected), "{script}");
        assert_eq!(script.contains(", text_like\n"), expected.contains("text_like"), "{script}");
    }
}

//! One case as a Python class.

use crate::{Cue, Move, Script, What};
use events::{Action, DeviceNoticeKind, Orientation, PhaseName, Run, Screens};

use super::python::{expression, literal};
use super::{Advice, Project};

pub struct Case {
    pub run: Run,
    pub screens: Screens,
    pub script: Script,
    pub advice: Advice,
}

/// The body of a method, in the making.
pub(super) struct Writer<'a> {
    pub case: &'a Case,
    pub project: &'a mut Project,
    pub class: &'a str,
    lines: Vec<String>,
    /// How many passwords have been given a variable.
    pub passwords: usize,
    pub checks: usize,
    /// What the case did or checked that the script does not.
    left_out: Vec<String>,
    /// The kinds and words of the toasts and dialogs that are checked.
    pub notices: Vec<(DeviceNoticeKind, String)>,
}

impl Writer<'_> {
    pub fn line(&mut self, code: impl Into<String>) {
        self.lines.push(code.into());
    }

    pub fn call(&mut self, code: impl std::fmt::Display) {
        self.line(format!("self.driver.{code}"));
    }

    pub fn text(&mut self, text: &str) -> String {
        expression(text, &mut self.project.secrets)
    }

    pub fn step(&mut self, title: &str) {
        self.line(format!("Step({})", literal(title)));
    }

    /// It is told to the person who generates the project, and in Hypium's report. The case then cannot pass.
    pub fn shortcoming(&mut self, what: String) {
        self.left_out.push(what.clone());
        self.step(&format!("NOT DONE: {what}"));
        self.project.omissions.push(format!("{}: {what}", self.case.id()));
    }

    fn follow_all(&mut self, phase: PhaseName) {
        self.case
            .script
            .parts_of(Some(phase))
            .for_each(|part| self.follow(&part.cues, phase == PhaseName::Test));
    }

    fn follow(&mut self, cues: &[Cue], is_the_test: bool) {
        let mut titled = None;
        for cue in cues {
            match &cue.what {
                What::Check(claim) => self.check(claim, cue.step),
                What::Do(made) => {
                    let title = self.case.advice.titles.get(&cue.step).or(cue.thought.as_ref());
                    if let Some(title) = title.filter(|_| titled.replace(cue.step) != Some(cue.step)) {
                        self.step(&cut(title.trim(), 120));
                    }
                    let announced = if is_the_test { self.announced_after(cue, cues) } else { Vec::new() };
                    if announced.iter().any(|(kind, _)| *kind == DeviceNoticeKind::Toast) {
                        self.call("start_listen_toast()");
                    }
                    self.make(made);
                    announced.iter().for_each(|(kind, words)| self.expect_notice(kind, words));
                    self.notices.extend(announced);
                    self.call("wait_for_idle()");
                }
            }
        }
    }

    fn method(&mut self, name: &str) -> String {
        let body: String =
            std::mem::take(&mut self.lines).iter().map(|line| format!("        {line}\n")).collect();
        format!("\n    def {name}(self):\n{}", if body.is_empty() { "        pass\n" } else { &body })
    }
}

impl Case {
    pub fn id(&self) -> &str {
        self.run.started.case.as_ref().map_or("", |case| &case.case_id)
    }

    /// The Python tool does not record how it sets a case up.
    fn setup(&self) -> Vec<Move> {
        match self.run.app().filter(|_| {
            !self.script.setup.iter().any(|made| matches!(made, Move::Plain(Action::StartApp { .. })))
        }) {
            Some(app) => {
                vec![
                    Move::Plain(Action::StopApp { package: app.to_owned() }),
                    Move::Plain(Action::StartApp { package: app.to_owned(), ability: None }),
                ]
            }
            None => self.script.setup.clone(),
        }
    }

    pub(super) fn to_python(&self, class: &str, project: &mut Project) -> String {
        let mut writer = Writer {
            case: self,
            project,
            class,
            lines: Vec::new(),
            passwords: 0,
            checks: 0,
            left_out: Vec::new(),
            notices: Vec::new(),
        };
        let setup = self.setup();
        [Move::Plain(Action::Unlock)].iter().chain(&setup).for_each(|made| writer.make(made));
        self.script.skills.iter().for_each(|skill| writer.shortcoming(format!("calling the skill {skill}")));
        writer.follow_all(PhaseName::Preconditions);
        let mut methods = writer.method("setup");

        writer.checks = 0;
        writer.follow_all(PhaseName::Test);
        writer.close_the_test();
        for what in std::mem::take(&mut writer.left_out) {
            writer.line(format!("left_out({})", literal(&what)));
        }
        methods += &writer.method("process");

        writer.follow_all(PhaseName::Postconditions);
        if methods.contains("self.driver.set_display_rotation(") {
            writer.make(&Move::Plain(Action::Rotate(Orientation::Portrait)));
        }
        self.run
            .app()
            .into_iter()
            .for_each(|app| writer.make(&Move::Plain(Action::StopApp { package: app.to_owned() })));
        methods += &writer.method("teardown");

        format!(
            "{}\n\n{}\n\nclass {class}(TestCase):\n    def __init__(self, controllers):\n        \
             super().__init__({}, controllers)\n        self.driver = UiDriver(self.device1)\n{methods}",
            literal(self.run.started.goal.as_deref().unwrap_or(class)),
            imports(&methods),
            literal(class),
        )
    }
}

/// Only what `code` uses.
fn imports(code: &str) -> String {
    let line = |module: &str, always: &[&'static str], if_used: &[&'static str]| {
        let is_used = |name: &&&str| code.contains(&format!("{name}(")) || code.contains(&format!("{name}."));
        let names: Vec<_> = if_used.iter().filter(is_used).chain(always).copied().collect();
        if names.is_empty() { String::new() } else { format!("from {module} import {}\n", names.join(", ")) }
    };
    [
        line(
            "aw.helpers",
            &[],
            &["area_around", "expect_label", "expect_text", "labelled", "left_out", "secret"],
        ),
        line("devicetest.core.test_case", &["TestCase"], &["Step"]),
        line("hypium", &["UiDriver"], &["BY"]),
        line("hypium.model", &[], &["DisplayRotation"]),
    ]
    .concat()
}

fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

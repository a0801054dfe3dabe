//! Writes one case as a Python class. The `actions` and `checks` modules add the lines of its methods.

use std::collections::BTreeSet;
use std::fmt::Display;

use events::{Action, DeviceNoticeKind, Orientation, PhaseName, truncate};

use super::assertion::ExpectedNotice;
use super::imports::{ImportedName, import_lines};
use super::python::{expression, literal};
use super::{HypiumCase, HypiumProject};
use crate::{Instruction, InstructionKind};

const MAX_TITLE_LENGTH: usize = 120;

/// Collects the lines of a case's methods, one method at a time.
pub(super) struct CaseWriter<'a> {
    pub case: &'a HypiumCase,
    pub class: &'a str,
    project: &'a mut HypiumProject,
    /// The body of the method that is being written, without indentation.
    lines: Vec<String>,
    imports: BTreeSet<ImportedName>,
    /// The environment variables that the script reads.
    secrets: BTreeSet<String>,
    /// How many unnamed passwords have been given an environment variable.
    pub password_count: usize,
    /// How many checks the test has so far. Those of the preconditions do not count.
    pub check_count: usize,
    /// The script so far turns the screen.
    pub has_rotated: bool,
    /// What the case did or checked that the script does not.
    omissions: Vec<String>,
    /// The toasts and dialogs that have been checked right after the action that caused them.
    pub checked_notices: Vec<ExpectedNotice>,
}

/// Returns the source of the Python file for `case` and the names of its secrets. It adds its omissions to `project`.
pub(super) fn write_case(
    case: &HypiumCase,
    class: &str,
    project: &mut HypiumProject,
) -> (String, BTreeSet<String>) {
    let mut writer = CaseWriter {
        case,
        class,
        project,
        lines: Vec::new(),
        imports: BTreeSet::from([ImportedName::TestCase, ImportedName::UiDriver]),
        secrets: BTreeSet::new(),
        password_count: 0,
        check_count: 0,
        has_rotated: false,
        omissions: Vec::new(),
        checked_notices: Vec::new(),
    };
    let mut methods = writer.setup_method();
    methods += &writer.process_method();
    methods += &writer.teardown_method();

    let docstring = literal(case.run.started.goal.as_deref().unwrap_or(class));
    let imports = import_lines(&writer.imports);
    let name = literal(class);
    let source = format!(
        "{docstring}\n\n{imports}\n\nclass {class}(TestCase):\n    def __init__(self, controllers):\n        \
         super().__init__({name}, controllers)\n        self.driver = UiDriver(self.device1)\n{methods}"
    );
    (source, writer.secrets)
}

impl CaseWriter<'_> {
    /// Notes that the script uses `name`.
    pub fn import(&mut self, name: ImportedName) {
        self.imports.insert(name);
    }

    pub fn write_line(&mut self, code: String) {
        self.lines.push(code);
    }

    /// Writes a call of a method of Hypium's `UiDriver`.
    pub fn write_call(&mut self, call: impl Display) {
        self.write_line(format!("self.driver.{call}"));
    }

    /// Writes a line that starts a new step in Hypium's report.
    pub fn write_title(&mut self, title: &str) {
        self.import(ImportedName::Step);
        self.write_line(format!("Step({})", literal(title)));
    }

    /// Returns the Python expression for `text`, and notes the secrets that it needs.
    pub fn text_expression(&mut self, text: &str) -> String {
        let mut secrets = Vec::new();
        let code = expression(text, &mut secrets);
        if !secrets.is_empty() {
            self.import(ImportedName::Secret);
        }
        self.secrets.extend(secrets);
        code
    }

    /// Notes something that the script cannot do. The user is warned, Hypium's report shows it, and the script fails.
    pub fn omit(&mut self, description: String) {
        self.write_title(&format!("NOT DONE: {description}"));
        self.project.omissions.push(format!("{}: {description}", self.case.id()));
        self.omissions.push(description);
    }

    fn setup_method(&mut self) -> String {
        self.write_plain_action(&Action::Unlock);
        for action in self.case.setup_actions() {
            self.write_action(&action);
        }
        for skill in &self.case.script.skills {
            self.omit(format!("calling the skill {skill}"));
        }
        self.write_phase(PhaseName::Preconditions);
        self.finish_method("setup")
    }

    fn process_method(&mut self) -> String {
        self.check_count = 0;
        self.write_phase(PhaseName::Test);
        self.write_final_checks();
        for omission in std::mem::take(&mut self.omissions) {
            self.import(ImportedName::LeftOut);
            self.write_line(format!("left_out({})", literal(&omission)));
        }
        self.finish_method("process")
    }

    fn teardown_method(&mut self) -> String {
        // A rotation among the postconditions is meant to stay.
        let has_rotated = self.has_rotated;
        self.write_phase(PhaseName::Postconditions);
        if has_rotated {
            self.write_plain_action(&Action::Rotate(Orientation::Portrait));
        }
        if let Some(app) = self.case.run.app() {
            self.write_plain_action(&Action::StopApp { package: app.to_owned() });
        }
        self.finish_method("teardown")
    }

    fn finish_method(&mut self, name: &str) -> String {
        if self.lines.is_empty() {
            self.write_line("pass".to_owned());
        }
        let body: String = self.lines.drain(..).map(|line| format!("        {line}\n")).collect();
        format!("\n    def {name}(self):\n{body}")
    }

    fn write_phase(&mut self, phase: PhaseName) {
        for section in self.case.script.sections_of(Some(phase)) {
            self.write_instructions(&section.instructions, phase == PhaseName::Test);
        }
    }

    fn write_instructions(&mut self, instructions: &[Instruction], checks_notices: bool) {
        let mut titled_step = None;
        for instruction in instructions {
            let action = match &instruction.kind {
                InstructionKind::Action(action) => action,
                InstructionKind::Checkpoint(checkpoint) => {
                    self.write_checkpoint(checkpoint, instruction.step);
                    continue;
                }
            };
            let title = self.case.advice.titles.get(&instruction.step).or(instruction.thought.as_ref());
            if let Some(title) = title
                && titled_step != Some(instruction.step)
            {
                self.write_title(&truncate(title.trim(), MAX_TITLE_LENGTH));
                titled_step = Some(instruction.step);
            }
            let notices =
                if checks_notices { self.notices_caused_by(instruction, instructions) } else { Vec::new() };
            if notices.iter().any(|notice| notice.kind == DeviceNoticeKind::Toast) {
                self.write_call("start_listen_toast()");
            }
            self.write_action(action);
            for notice in notices {
                self.expect_notice(notice);
            }
            self.write_call("wait_for_idle()");
        }
    }
}

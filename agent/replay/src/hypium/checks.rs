//! Writes a case's checkpoints and assertions as Hypium's checks.

use events::{DeviceNoticeKind, PASSWORD_PLACEHOLDER, PhaseName, Status, Step, contains_text, is_same_text};
use serde_json::Value;

use super::assertion::{ElementQuery, ExpectedNotice, VerifyEntry};
use super::imports::ImportedName;
use super::python::literal;
use super::writer::CaseWriter;
use crate::{Check, ExpectedItem, Instruction, RecordedCheckpoint, Selector, shown_texts};

/// At most this many texts of the last screen are checked in addition to the case's own checks.
const MAX_FINAL_TEXTS: usize = 5;

impl CaseWriter<'_> {
    fn write_check(&mut self, code: String) {
        self.write_line(code);
        self.check_count += 1;
    }

    fn expect_text(&mut self, words: &str) {
        let words = self.text_expression(words);
        self.import(ImportedName::ExpectText);
        self.write_check(format!("expect_text(self.driver, {words})"));
    }

    fn expect_no_text(&mut self, words: &str) {
        let words = self.text_expression(words);
        self.import(ImportedName::ExpectText);
        self.write_check(format!("expect_text(self.driver, {words}, shown=False)"));
    }

    /// Checks for `text` as an element's whole text if it was one in `step`, and otherwise as a part of any text.
    fn expect_as_recorded(&mut self, text: &str, step: Option<&Step>) {
        let was_whole =
            !text.ends_with('…') && shown_texts(self.case.elements(step)).any(|shown| shown == text);
        if was_whole {
            let label = self.text_expression(text);
            self.import(ImportedName::ExpectLabel);
            self.write_check(format!("expect_label(self.driver, {label})"));
        } else {
            self.expect_text(text.trim_end_matches('…'));
        }
    }

    pub fn write_checkpoint(&mut self, checkpoint: &RecordedCheckpoint, step: u32) {
        if !checkpoint.text.is_empty() {
            self.write_title(&format!("Check: {}", checkpoint.text));
        }
        let step = self.case.run.step(step);
        let has_element_checks = checkpoint.checks.iter().any(|check| matches!(check, Check::Element { .. }));
        for check in &checkpoint.checks {
            match check {
                // Hypium compares letter case, so the elements' own texts are checked where there are any.
                Check::Shown { in_field: false, .. } if has_element_checks => {}
                Check::Shown { words, .. } => self.expect_text(words),
                Check::Absent { words, .. } => self.expect_no_text(words),
                Check::Toast { words, .. } if self.checked_notices.contains(&toast_with(words)) => {}
                Check::Element { expected, position, .. } => self.expect_element(expected, *position, step),
                Check::Picture { is_required: false } => {}
                Check::Toast { .. }
                | Check::WholeScreen { .. }
                | Check::Picture { .. }
                | Check::Unsupported { .. } => {
                    self.omit(format!("a check of “{}”: {check}", checkpoint.text));
                }
            }
        }
    }

    /// Checks the text and state of the element that is at `position` on the screen of `step`.
    fn expect_element(&mut self, expected: &ExpectedItem, position: usize, step: Option<&Step>) {
        let elements = self.case.elements(step);
        // The expected text is normalized, and Hypium needs the spelling that the screen had.
        let as_shown =
            elements[position].text.split(" | ").find(|text| is_same_text(text, expected.text.text()));
        if let Some(text) = as_shown
            && expected.text.is_exact()
        {
            if !text.is_empty() && !text.contains(PASSWORD_PLACEHOLDER) {
                self.expect_as_recorded(text, step);
            }
        } else {
            for words in expected.text.fixed_texts() {
                self.expect_text(&words);
            }
        }

        let Some(is_on) = expected.state.is_on else { return };
        let Some(selector) = Selector::for_element(elements, position) else {
            self.omit("checking a switch that has no id and no label".to_owned());
            return;
        };
        let by = self.selector_expression(&selector);
        let checked = if is_on { "True" } else { "False" };
        self.write_check(format!("self.driver.check_component({by}, checked={checked})"));
    }

    /// Returns the toasts and dialogs that the case expects and that appeared after `action`, one of `instructions`.
    pub fn notices_caused_by(
        &self,
        action: &Instruction,
        instructions: &[Instruction],
    ) -> Vec<ExpectedNotice> {
        let last_of_step = instructions.iter().rfind(|other| other.step == action.step);
        if !last_of_step.is_some_and(|last| std::ptr::eq(last, action)) {
            return Vec::new();
        }
        let Some(next_step) = self.case.run.step(action.step + 1) else { return Vec::new() };

        let mut expected = Vec::new();
        let next_instructions = instructions.iter().filter(|other| other.step == next_step.number);
        for checkpoint in next_instructions.filter_map(Instruction::as_checkpoint) {
            for check in &checkpoint.checks {
                if let Check::Toast { words, .. } = check {
                    expected.push(toast_with(words));
                }
            }
        }
        let entries = self.case.verify_entries();
        expected.extend(entries.iter().filter_map(|entry| VerifyEntry::from_json(entry).expected_notice()));
        expected.retain(|notice| appeared_in(next_step, notice));
        expected
    }

    pub fn expect_notice(&mut self, notice: ExpectedNotice) {
        if notice.kind == DeviceNoticeKind::Toast {
            let words = self.text_expression(&notice.words);
            self.write_check(format!("self.driver.check_toast({words}, fuzzy=\"contains\")"));
        } else if notice.words.is_empty() {
            self.import(ImportedName::By);
            self.write_check(
                "self.driver.check_component_exist(BY.type(\"Dialog\"), wait_time=5)".to_owned(),
            );
        } else {
            self.expect_text(&notice.words);
        }
        self.checked_notices.push(notice);
    }

    /// Writes the case's assertions and the texts that a model chose. A test without any check gets its new texts.
    pub fn write_final_checks(&mut self) {
        let case = self.case;
        for entry in case.verify_entries() {
            self.write_assertion(&entry);
        }
        if case.run.status() == Status::Passed {
            let mut texts: Vec<_> = case.advice.texts.iter().map(String::as_str).collect();
            if texts.is_empty() && self.check_count == 0 {
                texts = case.new_texts();
            }
            for text in texts.into_iter().take(MAX_FINAL_TEXTS) {
                self.expect_as_recorded(text, case.run.deciding_step());
            }
        }
        if self.check_count == 0 {
            self.omit(
                "checking the result, as no text of the recording shows it; add an assertion".to_owned(),
            );
        }
    }

    fn write_assertion(&mut self, entry: &Value) {
        let assertion = VerifyEntry::from_json(entry);
        if assertion.expected_notice().is_some_and(|notice| self.checked_notices.contains(&notice)) {
            return;
        }
        match assertion {
            VerifyEntry::TextPresent { text } => self.expect_text(&text),
            VerifyEntry::TextAbsent { text } => self.expect_no_text(&text),
            VerifyEntry::ForegroundApp { package } => {
                self.write_check(format!(
                    "self.driver.check_current_window(bundle_name={})",
                    literal(&package)
                ));
            }
            VerifyEntry::ForegroundAbility { ability } => {
                self.write_check(format!("assert self.driver.current_app()[1] == {}", literal(&ability)));
            }
            VerifyEntry::ElementPresent(query) => self.expect_query(query, "wait_time=10"),
            VerifyEntry::ElementAbsent(query) => self.expect_query(query, "expect_exist=False"),
            VerifyEntry::ToastShown { .. } | VerifyEntry::DialogShown { .. } | VerifyEntry::Unsupported => {
                self.omit(format!("the assertion {entry}, which Hypium cannot make"));
            }
        }
    }

    fn expect_query(&mut self, query: ElementQuery, option: &str) {
        self.import(ImportedName::By);
        let mut by = "BY".to_owned();
        for (method, value) in [("key", query.resource_id), ("type", query.class_name), ("text", query.text)]
        {
            if let Some(value) = value {
                by += &format!(".{method}({})", self.text_expression(&value));
            }
        }
        self.write_check(format!("self.driver.check_component_exist({by}, {option})"));
    }
}

fn toast_with(words: &str) -> ExpectedNotice {
    ExpectedNotice { kind: DeviceNoticeKind::Toast, words: words.to_owned() }
}

fn appeared_in(step: &Step, expected: &ExpectedNotice) -> bool {
    step.phase == Some(PhaseName::Test)
        && step.device_notices.iter().any(|notice| {
            let text = notice.value.text.as_deref().unwrap_or("");
            notice.value.kind == expected.kind && contains_text(text, &expected.words)
        })
}

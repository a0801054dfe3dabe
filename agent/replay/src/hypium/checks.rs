//! A case's checkpoints and `verify`, as Hypium's checks.

use crate::{Check, Claim, Cue, Expected, Selector, is_steady, shown_texts};
use events::{
    DeviceNoticeKind, Element, Json, PASSWORD_PLACEHOLDER, PhaseName, Status, Step, contains_text,
    is_same_text,
};
use serde_json::Value;

use super::case::{Case, Writer};
use super::python::literal;

const MOST_TEXTS: usize = 5;

impl Case {
    fn assertions(&self) -> Vec<Value> {
        self.run
            .started
            .case
            .as_ref()
            .and_then(|case| case.verify.as_ref())
            .and_then(Json::parse)
            .unwrap_or_default()
    }

    fn elements(&self, step: Option<&Step>) -> &[Element] {
        step.and_then(|step| self.screens.get(&step.screen.as_ref()?.seq))
            .map_or(&[], |screen| &screen.elements)
    }

    /// Those of the screen on which the test ended that another run would show too.
    pub fn last_texts(&self) -> Vec<&str> {
        shown_texts(self.elements(self.run.deciding_step())).filter(|text| is_usable(text)).collect()
    }

    /// Those that the screen of `step` has and that of the test's first step lacks.
    fn new_texts(&self, step: u32) -> Vec<&str> {
        let first = self.run.steps.iter().find(|step| step.phase == Some(PhaseName::Test));
        let before: Vec<_> = shown_texts(self.elements(first)).collect();
        shown_texts(self.elements(self.run.step(step)))
            .filter(|text| is_usable(text) && !before.contains(text))
            .take(MOST_TEXTS)
            .collect()
    }
}

fn is_usable(text: &str) -> bool {
    is_steady(text) && !text.contains(PASSWORD_PLACEHOLDER)
}

impl Writer<'_> {
    fn expect_text(&mut self, words: &str, is_shown: bool) {
        let words = self.text(words);
        let line =
            format!("expect_text(self.driver, {words}{})", if is_shown { "" } else { ", shown=False" });
        self.line(line);
        self.checks += 1;
    }

    /// As a whole, if the screen of `step` had it as one.
    fn expect_shown(&mut self, text: &str, step: Option<&Step>) {
        if !shown_texts(self.case.elements(step)).any(|shown| shown == text) || text.ends_with('…') {
            return self.expect_text(text.trim_end_matches('…'), true);
        }
        let label = self.text(text);
        self.line(format!("expect_label(self.driver, {label})"));
        self.checks += 1;
    }

    pub fn check(&mut self, claim: &Claim, step: u32) {
        if !claim.text.is_empty() {
            self.step(&format!("Check: {}", claim.text));
        }
        let step = self.case.run.step(step);
        let has_elements = claim.checks.iter().any(|check| matches!(check, Check::Element { .. }));
        for check in &claim.checks {
            match check {
                // Hypium minds the letter case, so the elements' own texts are asked for where there are any.
                Check::Shown { in_field: false, .. } if has_elements => {}
                Check::Shown { words, .. } => self.expect_text(words, true),
                Check::Absent { words, .. } => self.expect_text(words, false),
                Check::Toast { words, .. }
                    if self.notices.contains(&(DeviceNoticeKind::Toast, words.clone())) => {}
                Check::Element { expected, position, .. } => self.expect_element(expected, *position, step),
                Check::Picture { is_required: false } => {}
                Check::Toast { .. }
                | Check::WholeScreen { .. }
                | Check::Picture { .. }
                | Check::Unsupported { .. } => {
                    self.shortcoming(format!("a check of “{}”: {check}", claim.text));
                }
            }
        }
    }

    /// `position` is the element's place on the screen of `step`.
    fn expect_element(&mut self, expected: &Expected, position: usize, step: Option<&Step>) {
        let elements = self.case.elements(step);
        let mut own_texts = elements[position].text.split(" | ");
        match own_texts
            .find(|text| is_same_text(text, expected.text.text()))
            .filter(|_| expected.text.is_exact())
        {
            Some(text) if text.is_empty() || text.contains(PASSWORD_PLACEHOLDER) => {}
            Some(text) => self.expect_shown(text, step),
            None => expected.text.fixed_stretches().iter().for_each(|words| self.expect_text(words, true)),
        }
        let Some(is_on) = expected.state.is_on else { return };
        let Some(selector) = Selector::of(elements, position) else {
            return self.shortcoming("checking a switch that has no id and no label".to_owned());
        };
        let by = self.by(&selector);
        self.call(format_args!("check_component({by}, checked={})", if is_on { "True" } else { "False" }));
        self.checks += 1;
    }

    /// The kinds and words of the toasts and dialogs that `cue` brought up, and that the case asks for.
    pub fn announced_after(&self, cue: &Cue, cues: &[Cue]) -> Vec<(DeviceNoticeKind, String)> {
        let is_last_of_its_step =
            cues.iter().rfind(|other| other.step == cue.step).is_some_and(|last| std::ptr::eq(last, cue));
        let next = self.case.run.step(cue.step + 1).filter(|_| is_last_of_its_step);
        let claims = cues.iter().filter(|other| other.step == cue.step + 1).filter_map(Cue::as_claim);
        let quoted = claims.flat_map(|claim| &claim.checks).filter_map(|check| match check {
            Check::Toast { words, .. } => Some((DeviceNoticeKind::Toast, words.clone())),
            _ => None,
        });
        let asserted = self.case.assertions().into_iter().filter_map(|rule| {
            Some((
                rule["type"].as_str()?.strip_suffix("_shown")?.to_owned().into(),
                rule["text_contains"].as_str().unwrap_or("").to_owned(),
            ))
        });
        let came = |(kind, words): &(DeviceNoticeKind, String)| {
            next.is_some_and(|step| was_announced(step, kind, words))
        };
        quoted.chain(asserted).filter(came).collect()
    }

    pub fn expect_notice(&mut self, kind: &DeviceNoticeKind, words: &str) {
        if *kind != DeviceNoticeKind::Toast && !words.is_empty() {
            return self.expect_text(words, true);
        }
        let words = self.text(words);
        if *kind == DeviceNoticeKind::Toast {
            self.call(format_args!("check_toast({words}, fuzzy=\"contains\")"));
        } else {
            self.call("check_component_exist(BY.type(\"Dialog\"), wait_time=5)");
        }
        self.checks += 1;
    }

    pub fn close_the_test(&mut self) {
        let case = self.case;
        case.assertions().iter().for_each(|rule| self.assert(rule));
        let shown = case.last_texts();
        let advised = case.advice.texts.iter().map(String::as_str).filter(|text| shown.contains(text));
        let mut texts: Vec<_> = advised.take(MOST_TEXTS).collect();
        if texts.is_empty() && self.checks == 0 {
            texts = case.run.deciding_step().map(|last| case.new_texts(last.number)).unwrap_or_default();
        }
        texts
            .into_iter()
            .filter(|_| case.run.status() == Status::Passed)
            .for_each(|text| self.expect_shown(text, case.run.deciding_step()));
        if self.checks == 0 {
            self.shortcoming(
                "checking the result, as no text of the recording shows it; add an assertion".to_owned(),
            );
        }
    }

    fn assert(&mut self, rule: &Value) {
        let text = |name: &str| rule[name].as_str().unwrap_or("");
        let is_recorded = |kind| self.notices.contains(&(kind, text("text_contains").to_owned()));
        let line = match text("type") {
            kind @ ("text_present" | "text_absent") => {
                return self.expect_text(text("text"), kind == "text_present");
            }
            // These are checked where they came.
            "toast_shown" if is_recorded(DeviceNoticeKind::Toast) => return,
            "dialog_shown" if is_recorded(DeviceNoticeKind::Dialog) => return,
            "foreground_app" => {
                format!("self.driver.check_current_window(bundle_name={})", literal(text("package")))
            }
            "foreground_ability" => {
                format!("assert self.driver.current_app()[1] == {}", literal(text("ability")))
            }
            kind @ ("element_present" | "element_absent") => {
                let given = [("resourceId", "key"), ("className", "type"), ("text", "text")]
                    .into_iter()
                    .filter(|(name, _)| rule[name].is_string());
                let by: String =
                    given.map(|(name, method)| format!(".{method}({})", self.text(text(name)))).collect();
                let how = if kind == "element_present" { "wait_time=10" } else { "expect_exist=False" };
                format!("self.driver.check_component_exist(BY{by}, {how})")
            }
            _ => return self.shortcoming(format!("the assertion {rule}, which Hypium cannot make")),
        };
        self.line(line);
        self.checks += 1;
    }
}

fn was_announced(step: &Step, kind: &DeviceNoticeKind, words: &str) -> bool {
    let has_them = |text: &str| contains_text(text, words);
    step.phase == Some(PhaseName::Test)
        && step
            .device_notices
            .iter()
            .any(|notice| notice.value.kind == *kind && has_them(notice.value.text.as_deref().unwrap_or("")))
}

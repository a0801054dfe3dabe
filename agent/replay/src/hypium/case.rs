//! A recorded case that is about to become a script, and the facts that the script is written from.

use crate::selector::is_stable_text;
use events::{Action, Element, Json, PASSWORD_PLACEHOLDER, PhaseName, Run, Screens, Step};
use serde_json::Value;

use super::ScriptAdvice;
use crate::{RecordedAction, Script, shown_texts};

/// One attempt at a case, which [`select_cases`](super::select_cases) has chosen for conversion.
pub struct HypiumCase {
    pub(super) run: Run,
    pub(super) screens: Screens,
    pub(super) script: Script,
    /// A model's suggestions for the script. It is empty until the caller sets it.
    pub advice: ScriptAdvice,
}

impl HypiumCase {
    /// Returns the case's id in its suite.
    pub fn id(&self) -> &str {
        self.run.started.case.as_ref().map_or("", |case| &case.case_id)
    }

    /// Returns the actions that prepare the app. The Python tool does not record them, so its cases restart the app.
    pub(super) fn setup_actions(&self) -> Vec<RecordedAction> {
        let starts_an_app =
            |action: &RecordedAction| matches!(action, RecordedAction::Plain(Action::StartApp { .. }));
        match self.run.app() {
            Some(app) if !self.script.setup.iter().any(starts_an_app) => vec![
                RecordedAction::Plain(Action::StopApp { package: app.to_owned() }),
                RecordedAction::Plain(Action::StartApp { package: app.to_owned(), ability: None }),
            ],
            _ => self.script.setup.clone(),
        }
    }

    /// Returns the entries of the case's `verify`.
    pub(super) fn verify_entries(&self) -> Vec<Value> {
        let verify = self.run.started.case.as_ref().and_then(|case| case.verify.as_ref());
        verify.and_then(Json::parse).unwrap_or_default()
    }

    /// Returns the elements of the screen that `step` acted on.
    pub(super) fn elements(&self, step: Option<&Step>) -> &[Element] {
        step.and_then(|step| self.screens.get(&step.screen.as_ref()?.seq))
            .map_or(&[], |screen| &screen.elements)
    }

    /// Returns the texts of the test's last screen that another run should show too.
    pub(super) fn last_texts(&self) -> Vec<&str> {
        let texts = shown_texts(self.elements(self.run.deciding_step()));
        texts.filter(|text| is_stable_text(text) && !text.contains(PASSWORD_PLACEHOLDER)).collect()
    }

    /// Returns the [`HypiumCase::last_texts`] that the test's first screen did not have.
    pub(super) fn new_texts(&self) -> Vec<&str> {
        let first_step = self.run.steps.iter().find(|step| step.phase == Some(PhaseName::Test));
        let first_texts: Vec<_> = shown_texts(self.elements(first_step)).collect();
        self.last_texts().into_iter().filter(|text| !first_texts.contains(text)).collect()
    }
}

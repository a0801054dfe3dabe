//! Opens a recorded run for a replay, and checks that it can be replayed.

use std::path::Path;

use config::Config;
use device::Picture;
use events::{
    ActionKind, Body, Case, Event, Json, Origin, PASSWORD_PLACEHOLDER, ReplayOf, Run, RunFiles, RunStarted,
    Status,
};
use replay::Script;
use runs::passes::{PassSearch, RootHistory, fetch_similar_passes};
use runs::{Location, RunId, RunSelection, StoreError, UnredactedRun, open_unredacted_run};
use runtime::{CasePlan, Passwords, Replay};

/// Why a run cannot be replayed. In the messages, "it" is that run.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    /// The run was imported, so it lacks the elements and checks that a replay follows.
    #[error("it is another agent's run, and only runs of HarmonyRun can be replayed")]
    Imported,
    /// The run is itself a replay, and its recording no longer counts as a pass.
    #[error("a review has overruled the run that it replayed")]
    Withdrawn,
    /// A review gave the run this status.
    #[error("a review has overruled it as {0}")]
    Overruled(Status),
    /// The run ended with this status.
    #[error("its status is {0}, and only a run that passed can be replayed")]
    NotPassed(Status),
    /// The run's log has the given problem.
    #[error("it is incomplete: {0}")]
    Damaged(String),
    /// The log names this file, which does not exist.
    #[error("it is incomplete: {0} is missing")]
    MissingFile(String),
    /// A check compares the screen with this screenshot, which cannot be read.
    #[error("it is incomplete: a check needs {0}, which is missing or damaged")]
    MissingScreenshot(String),
    /// The log has only a placeholder for a password.
    #[error("a password that it typed has been removed from it")]
    RedactedPassword,
    /// The run typed the secret of this name, which has no value now.
    #[error("it typed a password that the suite does not have; to replay it, set {0}")]
    UnknownPassword(String),
    /// The run's steps or its case cannot be turned into a replay, for the given reason.
    #[error("{0}")]
    Unsupported(String),
}

/// A run that passed, opened so that it can be replayed.
pub struct RecordedRun {
    pub(crate) replay: Replay,
    /// The run's first event, with names in place of its passwords.
    pub(crate) started: RunStarted,
    /// The values for those names, as far as the suite or the log has them.
    pub(crate) passwords: Passwords,
    /// What a replay's log says about this recording.
    reference: ReplayOf,
}

/// A case as its suite has it now, which may differ from the recorded one.
#[derive(Clone, Copy)]
pub(crate) struct CurrentCase<'a> {
    pub case: &'a Case,
    pub passwords: &'a Passwords,
}

impl RecordedRun {
    /// Opens the run in `dir`. Give its `run_id` only if the replay will be stored in the same runs folder.
    pub fn open(
        dir: &Path,
        run_id: Option<RunId>,
        config: &Config,
        heal: bool,
    ) -> Result<Self, RecordingError> {
        Self::open_for_case(dir, run_id, None, config, heal)
    }

    /// Opens the run like [`Self::open`], and takes the values of its passwords from `current`.
    pub(crate) fn open_for_case(
        dir: &Path,
        run_id: Option<RunId>,
        current: Option<CurrentCase>,
        config: &Config,
        heal: bool,
    ) -> Result<Self, RecordingError> {
        let mut opened = open_unredacted_run(dir);
        check_run(&opened)?;
        let passwords = recover_passwords(&opened, current);
        let script = build_script(&mut opened, &passwords)?;
        check_script(&script, dir)?;
        let reference = reference_to(&opened.run, run_id);
        let patience = config.agent.replay_patience.into();
        let replay = Replay { script, folder: dir.to_owned(), heals: heal, patience };
        Ok(Self { replay, started: opened.run.started, passwords, reference })
    }

    /// Returns the run's goal, which is empty if it had none.
    pub fn goal(&self) -> &str {
        self.started.goal.as_deref().unwrap_or("")
    }

    /// Rebuilds the case from the log, for a replay without its suite. Returns `None` if the run is not a case.
    pub fn case_plan(&self) -> Result<Option<CasePlan>, RecordingError> {
        let plan = CasePlan::from_recording(&self.started, &self.replay.script);
        plan.map_err(|reason| RecordingError::Unsupported(reason.to_string()))
    }

    /// Returns lines that describe what a replay checks. The caller must redact them.
    pub fn describe_checks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (instruction, checkpoint) in self.replay.script.checkpoints() {
            let subject = if checkpoint.text.is_empty() { "The outcome" } else { &checkpoint.text };
            lines.push(format!("Step {}: {subject}", instruction.step));
            if let Some(page) = &instruction.page {
                lines.push(format!("  The phone shows {page}."));
            }
            lines.extend(checkpoint.checks.iter().map(|check| format!("  {check}")));
        }
        let assertions: Vec<serde_json::Value> = self.assertions().and_then(Json::parse).unwrap_or_default();
        if !assertions.is_empty() {
            lines.push("At the end, the case's assertions:".to_owned());
        }
        lines.extend(assertions.iter().map(|assertion| format!("  {assertion}")));
        lines
    }

    /// Returns true if the run is a case, and other passes could show that a value in its checks varies.
    fn can_learn(&self) -> bool {
        self.started.case.is_some()
            && self.replay.script.checkpoints().any(|(_, checkpoint)| checkpoint.can_learn())
    }

    /// Stops checking the values in which other passes of the case, in the root of `location`, differ from this one.
    pub fn learn_from_passes_near(&mut self, location: &Location) {
        let Some(case) = self.started.case.clone().filter(|_| self.can_learn()) else { return };
        let Some(suite_id) = &case.suite_id else { return };
        let history = RootHistory::of(&location.root, &location.confined_to).of_suite(suite_id);
        self.learn_from(&mut history.passes_of(&case.case_id));
    }

    /// Works like [`Self::learn_from_passes_near`], for a run in a team store. `own` selects this run.
    pub fn learn_from_passes_in_store(&mut self, own: &RunSelection) -> Result<(), StoreError> {
        if self.can_learn() {
            for dir in fetch_similar_passes(&*own.store, &own.path, &self.started)? {
                self.learn_from_pass(&dir);
            }
        }
        Ok(())
    }

    /// Stops checking the values in which the case's other `passes` differ from this one.
    pub(crate) fn learn_from(&mut self, passes: &mut PassSearch) {
        if self.can_learn() {
            for dir in passes.similar_passes(&self.started.run_uid, self.started.app_version.as_deref()) {
                self.learn_from_pass(&dir);
            }
        }
    }

    fn learn_from_pass(&mut self, dir: &Path) {
        let mut other = open_unredacted_run(dir);
        // A pass with other steps may have shown other values for that reason, so it teaches nothing.
        if check_run(&other).is_ok()
            && let Ok(script) = build_script(&mut other, &self.passwords)
            && is_same_case(&other.run.started, &self.started)
        {
            self.replay.script.learn_from(&script);
        }
    }

    /// Returns true if this is a recording of `case` as it is written now. Only a password's value may differ.
    pub(crate) fn matches_case(&self, case: &Case) -> bool {
        let body =
            Body::RunStarted(Box::new(RunStarted { case: Some(case.clone()), ..RunStarted::default() }));
        let mut event = Event { seq: 0, ts: Default::default(), step: None, body, extra: None };
        self.passwords.redactor().redact_event(&mut event);
        matches!(&event.body, Body::RunStarted(current) if is_same_case(current, &self.started))
    }

    /// Returns the texts that may declare a `${secret:NAME}`.
    pub(crate) fn texts_with_secrets(&self) -> impl Iterator<Item = &str> {
        // An MCP client types plain text, so only a name that stands for one of its passwords is a secret.
        let is_mcp_run = self.started.origin == Origin::Mcp;
        let is_password_name =
            |text: &str| Passwords::names_in(text).any(|name| text == format!("${{secret:{name}}}"));
        let typed =
            self.replay.script.typed_texts().filter(move |text| !is_mcp_run || is_password_name(text));
        case_texts(&self.started).chain(self.assertions().map(Json::as_str)).chain(typed)
    }

    /// Turns `started` into the first event of a replay of this run.
    pub(crate) fn mark_as_replay(&self, started: RunStarted) -> RunStarted {
        let model = if self.replay.heals { started.model } else { None };
        RunStarted { origin: Origin::Replay, model, replay_of: Some(self.reference.clone()), ..started }
    }

    fn assertions(&self) -> Option<&Json> {
        self.started.case.as_ref()?.verify.as_ref()
    }
}

fn case_texts(started: &RunStarted) -> impl Iterator<Item = &str> {
    started.case.iter().flat_map(Case::texts)
}

/// Returns how a replay of `run` refers to its recording.
fn reference_to(run: &Run, run_id: Option<RunId>) -> ReplayOf {
    let run_id = run_id.map(String::from);
    let tokens = match run.started.replay_of.clone() {
        // A replay that was not healed adds nothing to its own recording, so the reference skips it. A review
        // that overrules that recording then withdraws both replays.
        Some(original) if run.healed().is_none() => {
            return ReplayOf { run_id: run_id.and(original.run_id), passwords: Vec::new(), ..original };
        }
        // A healed replay spent only a part of the tokens that the whole case takes.
        Some(original) => original.tokens,
        None => run.totals().tokens(),
    };
    ReplayOf { run_uid: run.started.run_uid.clone(), run_id, tokens, passwords: Vec::new() }
}

/// Compares two runs' cases, apart from the title and the level, which do not affect what is done.
fn is_same_case(one: &RunStarted, other: &RunStarted) -> bool {
    let comparable =
        |started: &RunStarted| started.case.clone().map(|case| Case { level: None, ..case.without_slot() });
    comparable(one) == comparable(other)
}

/// Checks that the run still counts as a pass, and that none of its files is missing.
fn check_run(opened: &UnredactedRun) -> Result<(), RecordingError> {
    if opened.run.started.origin == Origin::Import {
        return Err(RecordingError::Imported);
    }
    let review = opened.review;
    if review.is_withdrawn {
        return Err(RecordingError::Withdrawn);
    }
    if let Some(verdict) = review.verdict.filter(|verdict| *verdict != Status::Passed) {
        return Err(RecordingError::Overruled(verdict));
    }
    let status = opened.run.status();
    let is_unjudged_mcp_run = status == Status::Unjudged && opened.run.started.origin == Origin::Mcp;
    if status != Status::Passed && !is_unjudged_mcp_run {
        return Err(RecordingError::NotPassed(status));
    }
    if let Some(problem) = opened.problems.first() {
        return Err(RecordingError::Damaged(problem.to_string()));
    }
    // The Python tool writes no elements file for an empty screen, so a missing file matters only in our format.
    match opened
        .missing_files
        .first()
        .filter(|_| opened.format.is_some_and(runs::Format::writes_every_named_file))
    {
        Some(name) => Err(RecordingError::MissingFile(name.to_string())),
        None => Ok(()),
    }
}

/// Checks that the script has every text that it types, and every screenshot that it compares.
fn check_script(script: &Script, dir: &Path) -> Result<(), RecordingError> {
    if script.typed_texts().any(|text| text.contains(PASSWORD_PLACEHOLDER)) {
        return Err(RecordingError::RedactedPassword);
    }
    let files = RunFiles::new(dir);
    for (_, checkpoint) in script.checkpoints() {
        if checkpoint.requires_picture() == Some(true)
            && let Some(name) = &checkpoint.screenshot
            && !files.read(name).is_ok_and(|picture| Picture::is_whole(&picture))
        {
            return Err(RecordingError::MissingScreenshot(name.to_string()));
        }
    }
    Ok(())
}

/// Takes the passwords from the suite. A log that was not redacted when it was written has them itself.
fn recover_passwords(opened: &UnredactedRun, current: Option<CurrentCase>) -> Passwords {
    let started = &opened.run.started;
    let mut passwords = match current {
        Some(current) => {
            let mut passwords = current.passwords.clone();
            for (recorded_text, current_text) in case_texts(started).zip(current.case.texts()) {
                passwords.recover(recorded_text, current_text);
            }
            passwords
        }
        None => {
            let case_id = started.case.as_ref().map(|case| case.case_id.as_str());
            Passwords::stated_in(case_id, started.goal.as_deref().into_iter().chain(case_texts(started)), &[])
        }
    };
    for op in opened.run.steps_with_outside().flat_map(|step| &step.device_ops) {
        if op.value.action_kind() == Some(ActionKind::InputText)
            && let Some(text) = op.value.args.to_value()["text"].as_str()
            && text != PASSWORD_PLACEHOLDER
            && opened.redactor.redact_element_text(text) == PASSWORD_PLACEHOLDER
        {
            passwords.add(text);
        }
    }
    passwords
}

/// Builds the script after replacing each password by its name, because a replay sees its own screens that way.
fn build_script(opened: &mut UnredactedRun, passwords: &Passwords) -> Result<Script, RecordingError> {
    let redactor = passwords.redactor();
    if !redactor.is_empty() {
        for event in &mut opened.events {
            redactor.redact_event(event);
        }
        for screen in opened.screens.values_mut() {
            redactor.redact_screen(screen);
        }
        opened.run = Run::fold(&opened.events);
    }
    Script::from_run(&opened.run, &opened.screens)
        .map_err(|reason| RecordingError::Unsupported(reason.to_string()))
}

//! Finds the recording that each case replays under `--replay`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use config::{LoadedConfig, warn_once};
use events::Action;
use replay::RecordedAction;
use runs::RunId;
use runs::passes::{PassSearch, RootHistory, SuiteHistory};
use runtime::{Passwords, SuitePasswords};

use crate::plan::{CaseIndex, SuiteRequest};
use crate::recording::CurrentCase;
use crate::suite::SuiteCase;
use crate::{RecordedRun, RecordingError, Suite, SuiteSession};

const MAX_LISTED_CASES: usize = 10;

/// Describes the recording to look for.
#[derive(Clone, Copy)]
pub(crate) struct RecordingQuery<'a> {
    pub suite: &'a Suite,
    pub case: &'a SuiteCase,
    /// The passwords that are known to be in the case's text.
    pub passwords: &'a Passwords,
    /// A recording of this version of the app is preferred.
    pub app_version: Option<&'a str>,
    /// A recording from this phone is preferred.
    pub serial: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct RecordingFinder {
    heal: bool,
    /// The earlier runs of each suite, by its id. It is empty without `--replay`.
    histories: HashMap<String, SuiteHistory>,
    /// The cases that had a usable recording when the command started.
    recorded_cases: HashSet<CaseIndex>,
}

impl RecordingFinder {
    /// Checks which cases have a recording, and adds the passwords that those recordings typed to `suite_passwords`.
    pub async fn new(
        session: &SuiteSession<'_>,
        requests: &[SuiteRequest],
        suite_passwords: &SuitePasswords,
    ) -> Self {
        let mut finder = Self { heal: session.options.heal, ..Self::default() };
        if !session.options.replay {
            return finder;
        }
        let history = RootHistory::of(&session.loaded.config.logging.trajectory_path, &RunId::default());
        let known_passwords = suite_passwords.values();
        let mut unrecorded_ids = Vec::new();
        for (suite_position, request) in requests.iter().enumerate() {
            let suite = &request.file.suite;
            let suite_history = history.of_suite(&suite.id);
            for &position in &request.positions {
                let case = &suite.cases[position];
                let passwords = &case.passwords(&known_passwords);
                let query = RecordingQuery { suite, case, passwords, app_version: None, serial: None };
                let mut passes = suite_history.passes_of(&case.plan.id);
                if let Some(recording) = finder.first_usable(&mut passes, query, session.loaded) {
                    // A recording may show that a word in the suite is a password. It must be redacted from the start.
                    for password in recording.passwords.values() {
                        suite_passwords.add(password);
                    }
                    finder.recorded_cases.insert(CaseIndex { suite: suite_position, case: position });
                } else {
                    unrecorded_ids.push(case.plan.id.as_str());
                }
                // Yielding lets a signal or the deadline end a long search.
                tokio::task::yield_now().await;
            }
            finder.histories.insert(suite.id.clone(), suite_history);
        }
        report_unrecorded(&unrecorded_ids);
        finder
    }

    pub fn is_enabled(&self) -> bool {
        !self.histories.is_empty()
    }

    pub fn has_recording(&self, index: CaseIndex) -> bool {
        self.recorded_cases.contains(&index)
    }

    /// Returns the best recording, after it has learned from the case's other passes which values vary.
    pub fn find_best(&self, query: RecordingQuery, loaded: &LoadedConfig) -> Option<RecordedRun> {
        let mut passes = self.histories.get(&query.suite.id)?.passes_of(&query.case.plan.id);
        let mut recording = self.first_usable(&mut passes, query, loaded)?;
        recording.learn_from(&mut passes);
        Some(recording)
    }

    fn first_usable(
        &self,
        passes: &mut PassSearch,
        query: RecordingQuery,
        loaded: &LoadedConfig,
    ) -> Option<RecordedRun> {
        // A skill's output differs from run to run, so a case that uses one is never replayed.
        if query.case.plan.names_outputs() {
            return None;
        }
        passes.find_recording(query.app_version, query.serial, |run_id, dir| {
            self.open(dir, run_id, query, loaded).unwrap_or_else(|error| {
                warn_once(format!("the recording {run_id} is not used: {error}"));
                None
            })
        })
    }

    /// Returns `None` if the case's text, app or `reset` has changed since the recording was made.
    fn open(
        &self,
        dir: &Path,
        run_id: &RunId,
        RecordingQuery { suite, case, passwords, .. }: RecordingQuery,
        loaded: &LoadedConfig,
    ) -> Result<Option<RecordedRun>, RecordingError> {
        let current = Some(CurrentCase { case: &case.record, passwords });
        let recording =
            RecordedRun::open_for_case(dir, Some(run_id.clone()), current, &loaded.config, self.heal)?;
        let script = &recording.replay.script;
        let cleared_data = script
            .setup
            .iter()
            .any(|action| matches!(action, RecordedAction::Plain(Action::ClearAppData { .. })));
        let is_current = recording.matches_case(&case.record)
            && recording.started.app.as_ref() == Some(&suite.app)
            && cleared_data == case.plan.clears_data;
        if !is_current {
            return Ok(None);
        }
        let has_no_value = |name: &&str| {
            recording.passwords.value_of(name).is_none()
                && loaded.variables.get(name).is_none()
                && !case.texts().any(|text| text.contains(name))
        };
        if let Some(name) = script.typed_texts().flat_map(Passwords::names_in).find(has_no_value) {
            return Err(RecordingError::UnknownPassword(name.to_owned()));
        }
        Ok(Some(recording))
    }
}

fn report_unrecorded(case_ids: &[&str]) {
    let listed = case_ids[..case_ids.len().min(MAX_LISTED_CASES)].join(", ");
    match case_ids.len() {
        0 => {}
        1 => tracing::info!(
            "1 case has no recording for its current steps, so the model will run it: {listed}"
        ),
        count => tracing::info!(
            "{count} cases have no recording for their current steps, so the model will run them: {listed}"
        ),
    }
}

//! Builds the config of each case from the user's config, the overrides and the command's options.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use config::{FoldState, LoadedConfig, SaveTrajectory, suite_overrides};
use runtime::{AgentSetup, RequiredPosture};
use skills::SkillEngine;

use crate::SuiteSession;
use crate::error::{Result, RunnerError};
use crate::plan::{CaseIndex, SuiteRequest};
use crate::recording_finder::RecordingFinder;

const DEFAULT_PHASE_TIMEOUT: Duration = Duration::from_secs(600);

/// The settings of a case. Cases with the same overrides share one value.
pub(crate) struct CaseConfig {
    pub loaded: LoadedConfig,
    pub setup: AgentSetup,
    /// Why the model cannot be used. It is set only in a replay, for cases that have no recording.
    pub model_error: Option<String>,
}

impl CaseConfig {
    /// Builds the config of every selected case, and checks that each skill that a case calls is ready.
    pub fn build_all(
        session: &SuiteSession,
        requests: &[SuiteRequest],
        recordings: &RecordingFinder,
        engine: &Arc<SkillEngine>,
    ) -> Result<HashMap<CaseIndex, Arc<Self>>> {
        let options = session.options;
        let mut base = session.loaded.config.clone();
        // Many configs turn recording off for single runs, but the purpose of a suite is to leave a record.
        base.logging.save_trajectory = SaveTrajectory::Step;
        // A computer that only replays may have no key, and its cases without a recording may all be skipped.
        let model_is_optional = options.replay && !options.heal;
        let mut cache = HashMap::new();
        let mut configs = HashMap::new();
        for (suite_position, request) in requests.iter().enumerate() {
            for (&position, case) in request.positions.iter().zip(request.selected_cases()) {
                let index = CaseIndex { suite: suite_position, case: position };
                let layers = [&request.file.suite.overrides, &case.overrides];
                let needs_model = options.heal || !recordings.has_recording(index);
                let config = match cache.entry((serde_json::json!(layers).to_string(), needs_model)) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let mut loaded = session.loaded.clone();
                        loaded.config = suite_overrides::apply(&base, layers);
                        options.recording.apply(&mut loaded.config);
                        let mut config = Self::new(loaded, needs_model, model_is_optional)?;
                        config.setup.skills = engine.clone();
                        entry.insert(Arc::new(config))
                    }
                };
                for call in case.plan.calls() {
                    let skill = engine.registry.resolve(&call.skill).map_err(RunnerError::invalid)?;
                    engine.check_setup(skill).map_err(RunnerError::invalid)?;
                }
                configs.insert(index, config.clone());
            }
        }
        Ok(configs)
    }

    fn new(loaded: LoadedConfig, needs_model: bool, model_is_optional: bool) -> Result<Self> {
        let roles = if needs_model { loaded.roles(false) } else { Vec::new() };
        match loaded.setup(DEFAULT_PHASE_TIMEOUT, &roles) {
            Ok(setup) => Ok(Self { loaded, setup, model_error: None }),
            Err(error) if model_is_optional => {
                let setup = loaded.setup(DEFAULT_PHASE_TIMEOUT, &[])?;
                Ok(Self { loaded, setup, model_error: Some(error.in_one_line()) })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Returns the orientation and the fold state to set before the case.
    pub fn posture(&self) -> RequiredPosture {
        let device = &self.loaded.config.device;
        RequiredPosture {
            orientation: device.orientation,
            expanded: device.fold_display.map(|fold| fold == FoldState::Expanded),
        }
    }
}

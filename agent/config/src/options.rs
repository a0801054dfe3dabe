//! The settings that every recording command can override.

use std::path::PathBuf;

use crate::{Config, SaveTrajectory};

/// What the user chose for one command. `None` leaves the config's value in place.
#[derive(Clone, Default)]
pub struct RecordingOptions {
    /// Overrides `logging.save_trajectory`.
    pub save_trajectory: Option<SaveTrajectory>,
    /// Overrides `logging.save_uitest_raw`.
    pub save_uitest_raw: Option<bool>,
    /// The labels to add to `logging.labels`.
    pub labels: Vec<(String, String)>,
    /// The folders of skills to search before `skills.paths`.
    pub skills: Vec<PathBuf>,
}

impl RecordingOptions {
    /// Replaces or extends the values of `config`.
    pub fn apply(&self, config: &mut Config) {
        config.skills.paths.splice(..0, self.skills.iter().cloned());
        let logging = &mut config.logging;
        logging.save_trajectory = self.save_trajectory.unwrap_or(logging.save_trajectory);
        logging.save_uitest_raw = self.save_uitest_raw.unwrap_or(logging.save_uitest_raw);
        logging.labels.extend(self.labels.iter().cloned());
    }
}

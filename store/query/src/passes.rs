//! Finds the valid passes of each case, and chooses the recording that a replay follows.

use std::cmp::Reverse;
use std::collections::HashMap;

use events::Timestamp;
use serde::Deserialize;

use crate::{NEWEST_FIRST, QueryError, Snapshot};

/// This many recordings are listed for each version of the app. If all are unusable, the case needs a new one.
const MAX_RECORDINGS: usize = 8;
const MAX_REPLAYS: usize = 4;

/// The ids of a suite and of one of its cases.
pub type CaseKey = (String, String);

/// One attempt at a case that passed.
#[derive(Clone, Debug, Deserialize)]
pub struct Pass {
    suite_id: String,
    case_id: String,
    /// The run's path, relative to the root.
    pub run_id: String,
    /// The id that stays the same when the run is moved, if its log has one.
    pub run_uid: Option<String>,
    pub(crate) suite_run_id: Option<String>,
    pub(crate) started_at: Option<Timestamp>,
    /// True if all of the run's files could be read.
    pub(crate) is_complete: bool,
    device: Option<String>,
    app_version: Option<String>,
    replay_of: Option<String>,
    /// True if a model passed the case in a native suite run, or if a person accepted this healed replay.
    pub(crate) is_recording: bool,
}

/// The passes of one case, the newest first.
#[derive(Clone, Debug, Default)]
pub struct Passes(pub(crate) Vec<Pass>);

impl Snapshot {
    /// Returns the passes that no review has overruled or withdrawn. A heal counts only once it is accepted.
    pub async fn passes(&self) -> Result<HashMap<CaseKey, Passes>, QueryError> {
        let current_format = runs::Format::CURRENT.as_str();
        let sql = format!(
            "WITH valid AS (
                SELECT suite_id, case_id, run_id, run_uid, suite_run_id, started_at, device, app_version, replay_of,
                    problems IS NULL AS is_complete,
                    coalesce(format = '{current_format}' AND (origin = 'test' OR healed IS NOT NULL), false) AS is_recording
                FROM runs LEFT JOIN (SELECT DISTINCT run_id AS accepted FROM feedback WHERE verdict = 'passed') AS notes
                    ON run_id = accepted
                WHERE status = 'passed' AND reviewed_status IS NULL AND suite_id IS NOT NULL AND case_id IS NOT NULL
                    AND (healed IS NULL OR accepted IS NOT NULL)
            ), ranked AS (
                SELECT *, row_number() OVER (
                    PARTITION BY suite_id, case_id, is_recording, suite_run_id IS NULL, CASE WHEN is_recording THEN app_version END
                    ORDER BY {NEWEST_FIRST}) AS age
                FROM valid
            )
            SELECT * FROM ranked WHERE age <= CASE WHEN is_recording THEN {MAX_RECORDINGS} ELSE {MAX_REPLAYS} END
            ORDER BY {NEWEST_FIRST}"
        );
        let mut by_case = HashMap::<_, Passes>::new();
        for pass in self.rows::<Pass>(&sql, &[]).await? {
            by_case.entry((pass.suite_id.clone(), pass.case_id.clone())).or_default().0.push(pass);
        }
        Ok(by_case)
    }
}

impl Passes {
    /// Returns the recordings, the best first for a phone with this serial and this version of the app.
    ///
    /// The installed version comes first, then the earlier versions from the nearest, then the later ones.
    /// Within a version, the phone's own recordings come first, because pictures are compared at one size.
    pub fn recordings_for(&self, installed: Option<&str>, serial: Option<&str>) -> Vec<&Pass> {
        let mut recordings: Vec<_> = self.0.iter().filter(|pass| pass.is_recording).collect();
        let installed = installed.or_else(|| recordings.first()?.app_version.as_deref());
        recordings.sort_by_cached_key(|pass| {
            (
                version_distance(pass.app_version.as_deref(), installed),
                serial.is_some() && pass.device.as_deref() != serial,
            )
        });
        recordings
    }

    /// Returns a few other passes, from which a replay of the run `recording_uid` learns which values vary.
    ///
    /// They are recordings of the same version of the app, and the latest replay of that recording.
    pub fn similar_passes<'a>(
        &'a self,
        recording_uid: &'a str,
        app_version: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Pass> {
        let recordings = self.0.iter().filter(move |pass| {
            pass.is_recording
                && pass.app_version.as_deref() == app_version
                && pass.run_uid.as_deref() != Some(recording_uid)
        });
        let replay =
            self.0.iter().find(|pass| !pass.is_recording && pass.replay_of.as_deref() == Some(recording_uid));
        recordings.take(2).chain(replay)
    }
}

/// Orders the app versions of recordings from the best match for the installed version to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum VersionDistance {
    Same,
    Earlier(Reverse<Vec<u64>>),
    Later(Vec<u64>),
    Unknown,
}

fn version_distance(recorded: Option<&str>, installed: Option<&str>) -> VersionDistance {
    let numbers = |version: &str| -> Vec<u64> {
        version
            .split(|letter: char| !letter.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect()
    };
    match (recorded, installed) {
        _ if recorded == installed => VersionDistance::Same,
        (Some(recorded), Some(installed)) if numbers(recorded) <= numbers(installed) => {
            VersionDistance::Earlier(Reverse(numbers(recorded)))
        }
        (Some(recorded), Some(_)) => VersionDistance::Later(numbers(recorded)),
        _ => VersionDistance::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_recording_of_the_installed_version_is_chosen_and_otherwise_the_nearest_before_it() {
        let pass = |(version, device): (&str, &str)| {
            let row = json!({
                "suite_id": "s", "case_id": "c", "run_id": format!("{version} on {device}"), "is_complete": true,
                "device": device, "app_version": version, "is_recording": true,
            });
            serde_json::from_value(row).unwrap()
        };
        let passes =
            Passes([("1.10.0", "A"), ("1.2.0", "B"), ("1.2.0", "A"), ("1.9.0", "A")].map(pass).to_vec());
        for (installed, expected) in [
            (Some("1.2.0"), "1.2.0 on A"),
            (Some("1.2.1"), "1.2.0 on A"),
            (Some("2.0"), "1.10.0 on A"),
            (Some("1.0"), "1.2.0 on A"),
            (None, "1.10.0 on A"),
        ] {
            assert_eq!(passes.recordings_for(installed, Some("A"))[0].run_id, expected, "{installed:?}");
        }
    }
}

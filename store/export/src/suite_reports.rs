//! Writes the report files in a suite run's folder.

use std::io;
use std::path::{Path, PathBuf};

use events::{SuiteRun, write_atomically};
use runs::layout::{JUNIT_FILE, META_FILE, REPORT_FILE};

use crate::junit;
use crate::python_report::{report_json, suite_meta_json};

/// Replaces `report.json`, `meta.json` and `junit.xml` in `dir`, which is the folder of `suite`.
///
/// Returns the files that could not be written, with their errors. A failure does not stop the other files.
#[must_use]
pub fn write_suite_reports(suite: &SuiteRun, dir: &Path) -> Vec<(PathBuf, io::Error)> {
    let absolute_dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let mut failures = Vec::new();
    for (name, text) in [
        (REPORT_FILE, format!("{:#}\n", report_json(suite, &absolute_dir))),
        (META_FILE, format!("{:#}\n", suite_meta_json(suite, &absolute_dir))),
        (JUNIT_FILE, junit([suite])),
    ] {
        let path = dir.join(name);
        if let Err(error) = write_atomically(&path, text) {
            failures.push((path, error));
        }
    }
    failures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_written_is_reported_and_the_others_are_written() {
        let dir = tempfile::tempdir().unwrap();
        let blocked = dir.path().join(REPORT_FILE);
        std::fs::create_dir(&blocked).unwrap();
        let suite = crate::test_data::suite_run();

        let failed: Vec<_> =
            write_suite_reports(&suite, dir.path()).into_iter().map(|(path, _)| path).collect();

        assert_eq!(failed, [blocked]);
        let read = |name| std::fs::read_to_string(dir.path().join(name)).unwrap();
        assert_eq!(read(META_FILE), format!("{:#}\n", suite_meta_json(&suite, dir.path())));
        assert_eq!(read(JUNIT_FILE), junit([&suite]));
    }
}

//! A run or suite run as discovery finds it, before it is opened.

use std::time::SystemTime;

use crate::{RunId, layout};

/// A single run, or a suite run with all its cases. A suite run is one entry because its rows depend on each
/// other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The path is relative to the root.
    pub path: RunId,
    /// The kind also lists the cases of a suite run.
    pub kind: EntryKind,
    /// This hash changes with the size or modification time of any of the entry's logs and summary files.
    pub stamp: u64,
    /// This hash is like `stamp`, but does not change with people's notes.
    pub logs_stamp: u64,
    /// This is the size of its logs, which measures the work of opening it.
    pub bytes: u64,
    /// This is the latest modification time of the files that the stamp covers.
    pub modified: Option<SystemTime>,
    /// This is the time when the last of those files was written here. A copy may keep an older `modified`.
    pub written: Option<SystemTime>,
}

/// Whether an entry is a run or a suite run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The entry is one run that is not a case of a suite run.
    Run,
    /// The entry is a suite run. The names are those of the folders under `cases/` that hold a run.
    SuiteRun(Vec<String>),
}

impl Entry {
    /// Returns the folder names of a suite run's cases, and nothing for a single run.
    pub fn case_names(&self) -> &[String] {
        match &self.kind {
            EntryKind::Run => &[],
            EntryKind::SuiteRun(names) => names,
        }
    }

    /// Returns 1 for a single run, and the number of attempts at cases for a suite run.
    pub fn run_count(&self) -> usize {
        match &self.kind {
            EntryKind::Run => 1,
            EntryKind::SuiteRun(names) => names.len(),
        }
    }

    /// Returns true if the entry's folder, and those of its cases, still have the names that they were
    /// recorded under.
    ///
    /// Any other entry was renamed in order to keep it, or was not recorded by us at all.
    pub fn has_recorded_name(&self) -> bool {
        // A received run's name has its trace id.
        let is_random_id =
            |id: &str| matches!(id.len(), 8 | 32) && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let Some((_, rest)) = layout::split_time(self.path.name()) else { return false };
        self.path.local_time_in_name().is_some()
            && rest.strip_prefix('_').is_some_and(is_random_id)
            && self.case_names().iter().all(|name| name.rsplit('_').next().is_some_and(is_random_id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_name_is_a_time_and_a_random_id() {
        for (path, case, expected) in [
            ("a/20260102_030405_1a2b3c4d", "buy_0000000a", true),
            ("test_20260102_030405_1a2b3c4d", "buy_0000000a", true),
            ("test_20260102_030405_1a2b3c4d", "buy_0000000a_keep", false),
            ("20260102_030405_1a2b3c4d_keep", "buy_0000000a", false),
            ("20261302_030405_1a2b3c4d", "buy_0000000a", false),
            ("20260102_030405", "buy_0000000a", false),
        ] {
            let kind = EntryKind::SuiteRun(vec![case.to_owned()]);
            let entry = Entry {
                path: path.into(),
                kind,
                stamp: 0,
                logs_stamp: 0,
                bytes: 0,
                modified: None,
                written: None,
            };
            assert_eq!(entry.has_recorded_name(), expected, "{path} with {case}");
        }
    }
}

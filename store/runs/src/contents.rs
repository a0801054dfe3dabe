//! Every run at or under a location, for those who read them all.

use std::path::PathBuf;

use events::Mask;

use crate::{
    Discovery, Entry, EntryKind, Location, OpenedRun, SuiteFolder, discover, is_at_or_under, open_run,
    suite_run_of,
};

impl Location {
    /// The folder of the target, or its file if it is a run of one file.
    pub fn target_path(&self) -> PathBuf {
        self.root.join(&self.path).components().collect()
    }

    /// Returns the entries that hold the target's runs. That of a case is its suite run.
    ///
    /// They are grouped by the time in their names, which is not the order in which they began.
    pub fn entries(&self) -> Discovery {
        let is_a_case = suite_run_of(&self.target_path()).is_some();
        let below = if is_a_case { self.path.rsplitn(3, '/').nth(2).unwrap_or("") } else { &self.path };
        let mut found = discover(&self.root, below);
        found.entries.sort_by(|left, right| left.named_time().cmp(right.named_time()));
        found
    }

    /// Gives `take` the path of each run of `entry` that is in the target, and the run, with
    /// `secrets` hidden as well as its passwords.
    pub fn open_runs(&self, entry: &Entry, secrets: &Mask, mut take: impl FnMut(&str, OpenedRun)) {
        let mut offer = |path: &str, opened: OpenedRun| {
            if is_at_or_under(path, &self.path) {
                take(path, opened);
            }
        };
        let dir = self.root.join(&entry.path);
        match &entry.kind {
            EntryKind::Run => offer(&entry.path, open_run(&dir, secrets)),
            EntryKind::SuiteRun(names) => {
                let case_path = |name: &str| SuiteFolder::case_path(&entry.path, name);
                SuiteFolder::open(&dir, secrets)
                    .open_cases(names, |name, opened| offer(&case_path(name), opened));
            }
        }
    }
}

//! Finds what is running among the runs that a page follows, and the folders in which they will change.

use std::collections::BTreeSet;
use std::path::PathBuf;

use index::StoreError;
use query::{NEWEST_FIRST, QueryError, Snapshot};
use runs::layout::{CASES_FOLDER, INDEX_FOLDER};
use runs::{Location, RunId};

use crate::index_query::query_values;
use crate::runs_folder::{OpenResultExt, RunsFolder};

/// Home watches the folders of this many suites, those that ran last.
const MAX_WATCHED_SUITES: usize = 50;

pub(super) struct RecentActivity {
    /// The paths of the runs and suite runs that are running.
    pub running: BTreeSet<String>,
    /// The folders to watch, the most important first. Some may not exist yet.
    pub folders: Vec<PathBuf>,
}

impl RecentActivity {
    /// Returns an activity that watches only the journal, which reports a change to a finished run. Watching such
    /// a run itself would keep `prune` from moving its parent folder on Windows.
    fn idle(folder: &RunsFolder) -> Self {
        let index_folder = folder.location.folder().map(|local| local.root.join(INDEX_FOLDER));
        Self { running: BTreeSet::new(), folders: index_folder.into_iter().collect() }
    }

    /// Returns the activity of the whole folder.
    pub async fn of_root(folder: &RunsFolder, snapshot: Snapshot) -> Result<Self, QueryError> {
        let mut activity = Self::idle(folder);
        // A team store has no running runs, and no folder to watch.
        let Some(Location { root, confined_to, .. }) = folder.location.folder() else { return Ok(activity) };
        let suites_sql = format!(
            "SELECT path AS value FROM (
                SELECT max(path) AS path, max(started_at) AS started_at FROM suite_runs GROUP BY suite_id
            ) AS suites ORDER BY {NEWEST_FIRST} LIMIT {MAX_WATCHED_SUITES}"
        );
        let (suite_runs, runs, one_run_of_each_suite) = tokio::try_join!(
            query_values::<RunId>(
                &snapshot,
                "SELECT path AS value FROM suite_runs WHERE status = 'running'",
                &[]
            ),
            query_values::<RunId>(&snapshot, "SELECT path AS value FROM runs WHERE status = 'running'", &[]),
            query_values::<RunId>(&snapshot, &suites_sql, &[]),
        )?;
        activity.folders.push(root.join(confined_to));
        activity.folders.extend(one_run_of_each_suite.iter().map(|path| root.join(path.parent())));
        activity.folders.extend(suite_runs.iter().map(|path| root.join(path).join(CASES_FOLDER)));
        for path in suite_runs.into_iter().chain(runs) {
            activity.folders.push(root.join(&path));
            activity.running.insert(path.into());
        }
        Ok(activity)
    }

    /// Returns the activity of the run or suite run at `path`. This blocks.
    pub fn of_path(folder: &RunsFolder, path: &str) -> Result<Self, StoreError> {
        let mut activity = Self::idle(folder);
        let Some(dir) = folder.resolve(path).optional()? else { return Ok(activity) };
        if let Some(opened) = folder.open_run(path).optional()? {
            if opened.run.is_live {
                activity.folders.push(dir);
                activity.running.insert(path.to_owned());
            }
        } else if let Some(opened) = folder.open_suite_run(path).optional()?
            && opened.is_running()
        {
            let cases_dir = dir.join(CASES_FOLDER);
            activity.folders.extend([dir, cases_dir.clone()]);
            activity.running.insert(path.to_owned());
            for (name, _) in opened.cases.iter().filter(|(_, case)| case.run.is_live) {
                activity.folders.push(cases_dir.join(name));
                activity.running.insert(RunId::from(path).case_path(name).into());
            }
        }
        Ok(activity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_folder::{TestFolder, finish};

    #[tokio::test]
    async fn finished_runs_are_not_watched() {
        let test = TestFolder::new();
        let _logs = [test.begin_suite_run("shop/one"), test.begin_run("shop/one/cases/b", "Running")];
        finish(test.begin_run("shop/one/cases/a", "Finished"));
        finish(test.begin_run("single", "Finished"));
        let check = |activity: RecentActivity, folders: &[&str], running: &[&str]| {
            assert_eq!(activity.folders, folders.iter().map(|path| test.path(path)).collect::<Vec<_>>());
            assert_eq!(Vec::from_iter(activity.running), running);
        };
        let running = ["shop/one", "shop/one/cases/b"];
        let home =
            RecentActivity::of_root(&test.folder, test.folder.store.snapshot().unwrap()).await.unwrap();
        check(home, &[".index", "", "shop", "shop/one/cases", "shop/one", "shop/one/cases/b"], &running);
        let of_path = |path| RecentActivity::of_path(&test.folder, path).unwrap();
        check(of_path("shop/one"), &[".index", "shop/one", "shop/one/cases", "shop/one/cases/b"], &running);
        check(of_path("shop/one/cases/b"), &[".index", "shop/one/cases/b"], &running[1..]);
        check(of_path("shop/one/cases/a"), &[".index"], &[]);
        check(of_path("../outside"), &[".index"], &[]);
    }
}

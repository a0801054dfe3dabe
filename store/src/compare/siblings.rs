//! The other runs of a suite, found in its folder, so that a case's page need not wait for the index.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use chrono::{Local, NaiveDateTime};
use events::{CaseFinished, FEEDBACK_LOG, Status, SuiteRun};
use migrations::{OpenedRun, SuiteFolder, is_run, is_suite_run, open_run};

/// In each direction. A pass older than that is of another app.
const MOST_LOOKED_AT: usize = 30;

struct Sibling {
    dir: PathBuf,
    summary: OnceCell<SuiteRun>,
}

impl Sibling {
    /// When it began, to the second. Its name tells that without any reading, unless it was renamed.
    fn second(&self) -> Option<NaiveDateTime> {
        let named = NaiveDateTime::parse_and_remainder(self.dir.file_name()?.to_str()?, "test_%Y%m%d_%H%M%S");
        named
            .ok()
            .map(|(time, _)| time)
            .or_else(|| Some(self.summary().started_at?.with_timezone(&Local).naive_local()))
    }

    fn summary(&self) -> &SuiteRun {
        self.summary.get_or_init(|| SuiteFolder::summary(&self.dir))
    }
}

pub struct Siblings {
    own: Sibling,
    /// The nearest first.
    earlier: Vec<Sibling>,
    later: Vec<Sibling>,
}

impl Siblings {
    pub fn of(suite_run: &Path) -> Self {
        let sibling = |dir: PathBuf| Sibling { dir, summary: OnceCell::new() };
        let own = sibling(suite_run.to_owned());
        let children =
            suite_run.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut dirs: Vec<_> = children
            .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|child| child.path())
            .collect();
        dirs.sort();
        let position = dirs.partition_point(|dir| dir.as_path() < suite_run);
        let (before, after) = dirs.split_at(position);
        let is_another = |dir: &&PathBuf| *dir != suite_run && is_suite_run(dir);
        let near = before
            .iter()
            .rev()
            .filter(is_another)
            .take(MOST_LOOKED_AT)
            .chain(after.iter().filter(is_another).take(MOST_LOOKED_AT));
        let mut others: Vec<_> = near.cloned().map(sibling).collect();
        let order = |left: &Sibling, right: &Sibling| {
            left.second()
                .cmp(&right.second())
                .then_with(|| left.summary().started_at.cmp(&right.summary().started_at))
        };
        others.sort_by(order);
        let later = others.split_off(others.partition_point(|other| order(other, &own).is_lt()));
        others.reverse();
        Self { own, earlier: others, later }
    }

    fn is_of_this_suite(&self, other: &Sibling) -> bool {
        other.summary().started.suite_id == self.own.summary().started.suite_id
    }

    pub fn previous(&self) -> Option<&Path> {
        self.earlier.iter().find(|other| self.is_of_this_suite(other)).map(|other| other.dir.as_path())
    }

    /// For a failed case, the folder of its latest pass: in this suite run or before it, else the first
    /// since. Among the passes of one suite run, that on the same phone is preferred.
    pub fn baseline_for(&self, opened: &OpenedRun) -> Option<PathBuf> {
        let run = &opened.run;
        // A healed pass shows another app than the one that people agreed on, until it is accepted.
        let stands =
            |dir: &Path, is_healed: bool| match dir.join(FEEDBACK_LOG).exists().then(|| open_run(dir)) {
                Some(pass) => pass.review().verdict.is_none() && !pass.awaits_acceptance(),
                None => !is_healed,
            };
        let case_id =
            &run.started.case.as_ref().filter(|_| opened.reviewed_status() == Status::Failed)?.case_id;
        let pass_in = |sibling: &Sibling| {
            let attempts = sibling.summary().results.iter().flat_map(|result| &result.attempts);
            let dir = |attempt: &CaseFinished| sibling.dir.join("cases").join(&attempt.folder);
            let passes = attempts
                .filter(|attempt| attempt.status == Status::Passed && attempt.slot.case_id == *case_id);
            let kept = passes.filter(|attempt| {
                events::RunFiles::is_plain_name(&attempt.folder)
                    && is_run(&dir(attempt))
                    && stands(&dir(attempt), attempt.healed.is_some())
            });
            kept.max_by_key(|attempt| attempt.device == run.started.device).map(dir)
        };
        [&self.own]
            .into_iter()
            .chain(&self.earlier)
            .chain(&self.later)
            .filter(|other| self.is_of_this_suite(other))
            .find_map(pass_in)
    }
}

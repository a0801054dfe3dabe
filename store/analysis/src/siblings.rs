//! The other runs of a suite, found in its folder, so that a case's page need not wait for the index.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use events::{CaseFinished, FEEDBACK_LOG, Mask, Status, SuiteRun};
use runs::{OpenedRun, SuiteFolder, is_run, is_suite_run, open_run_alone, time_to_order_by};

/// In each direction. A pass older than that is of another app.
const MOST_LOOKED_AT: usize = 30;

struct Sibling {
    dir: PathBuf,
    summary: OnceCell<SuiteRun>,
}

impl Sibling {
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
        let folders = children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
        let others = folders.map(|child| child.path()).filter(|dir| dir != suite_run);
        let mut others: Vec<_> = others.map(|dir| (time_to_order_by(&dir), dir)).collect();
        others.sort();
        let own_place = (time_to_order_by(suite_run), suite_run.to_owned());
        let after = others.split_off(others.partition_point(|other| *other < own_place));
        let nearest = |dirs: &mut dyn Iterator<Item = (_, PathBuf)>| -> Vec<_> {
            dirs.map(|(_, dir)| dir)
                .filter(|dir| is_suite_run(dir))
                .take(MOST_LOOKED_AT)
                .map(sibling)
                .collect()
        };
        let (earlier, later) = (nearest(&mut others.into_iter().rev()), nearest(&mut after.into_iter()));
        Self { own, earlier, later }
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
        let stands = |dir: &Path, is_healed: bool, may_be_a_replay: bool| {
            if !may_be_a_replay && !dir.join(FEEDBACK_LOG).exists() {
                return !is_healed;
            }
            let pass = open_run_alone(dir, &Mask::default());
            pass.review().verdict.is_none() && !pass.awaits_acceptance()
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
                    && stands(
                        &dir(attempt),
                        attempt.healed.is_some(),
                        sibling.summary().started.heals_replays.is_some(),
                    )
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

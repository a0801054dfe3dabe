//! Chooses the baseline, which is the run that another run is compared with.
//!
//! The candidates are found in the suite's folder, so that a case's page need not wait for the index.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use events::{CaseFinished, Status, SuiteRun};
use runs::{MAX_SUITE_RUNS_SEARCHED, OpenedRun, SuiteRunFolder, is_suite_run, layout, time_to_order_by};

/// Returns true if `first` is the baseline when the two runs are compared.
///
/// The baseline is the run that passed. If both or neither passed, it is the earlier one.
pub fn is_baseline_for(first: &OpenedRun, second: &OpenedRun) -> bool {
    let rank = |opened: &OpenedRun| (opened.reviewed_status() != Status::Passed, opened.run.started_at());
    rank(first) <= rank(second)
}

/// A suite run, and the suite runs before and after it in the same folder. Each is read when it is first
/// needed.
pub struct NearbySuiteRuns {
    own: LazySuiteRun,
    /// Both lists have the nearest suite run first.
    earlier: Vec<LazySuiteRun>,
    later: Vec<LazySuiteRun>,
}

impl NearbySuiteRuns {
    /// Lists the suite runs around the one in the folder `suite_run`.
    pub fn of(suite_run: &Path) -> Self {
        let mut others: Vec<_> =
            sibling_folders(suite_run).into_iter().map(|dir| (time_to_order_by(&dir), dir)).collect();
        others.sort();
        let own_key = (time_to_order_by(suite_run), suite_run.to_owned());
        let later = others.split_off(others.partition_point(|other| *other < own_key));
        Self {
            own: LazySuiteRun::new(suite_run.to_owned()),
            earlier: first_suite_runs(others.into_iter().rev().map(|(_, dir)| dir)),
            later: first_suite_runs(later.into_iter().map(|(_, dir)| dir)),
        }
    }

    /// Returns the folder of the previous run of the same suite.
    pub fn previous(&self) -> Option<&Path> {
        self.earlier.iter().find(|other| self.is_same_suite(other)).map(|other| other.dir.as_path())
    }

    /// Returns the folder of the baseline for a failed case, and `None` for any other run.
    ///
    /// The baseline is the case's latest pass in this suite run or before it, or else its first pass since.
    /// Among the passes of one suite run, one on the same phone is preferred.
    pub fn baseline_for(&self, opened: &OpenedRun) -> Option<PathBuf> {
        if opened.reviewed_status() != Status::Failed {
            return None;
        }
        let started = &opened.run.started;
        let case_id = &started.case.as_ref()?.case_id;
        std::iter::once(&self.own)
            .chain(&self.earlier)
            .chain(&self.later)
            .filter(|other| self.is_same_suite(other))
            .find_map(|other| other.find_pass(case_id, started.device.as_deref()))
    }

    fn is_same_suite(&self, other: &LazySuiteRun) -> bool {
        other.summary().started.suite_id == self.own.summary().started.suite_id
    }
}

fn sibling_folders(dir: &Path) -> Vec<PathBuf> {
    let Some(Ok(children)) = dir.parent().map(Path::read_dir) else { return Vec::new() };
    let folders = children.flatten().filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|child| child.path()).filter(|sibling| sibling != dir).collect()
}

fn first_suite_runs(dirs: impl Iterator<Item = PathBuf>) -> Vec<LazySuiteRun> {
    dirs.filter(|dir| is_suite_run(dir)).take(MAX_SUITE_RUNS_SEARCHED).map(LazySuiteRun::new).collect()
}

struct LazySuiteRun {
    dir: PathBuf,
    summary: OnceCell<SuiteRun>,
}

impl LazySuiteRun {
    fn new(dir: PathBuf) -> Self {
        Self { dir, summary: OnceCell::new() }
    }

    fn summary(&self) -> &SuiteRun {
        self.summary.get_or_init(|| SuiteRunFolder::unredacted_summary(&self.dir))
    }

    fn find_pass(&self, case_id: &str, preferred_device: Option<&str>) -> Option<PathBuf> {
        let attempts = self.summary().results.iter().flat_map(|result| &result.attempts);
        let pass = attempts
            .filter(|attempt| attempt.status == Status::Passed && attempt.slot.case_id == case_id)
            .filter(|pass| self.can_be_baseline(pass))
            .max_by_key(|pass| pass.device.as_deref() == preferred_device)?;
        Some(layout::case_dir(&self.dir, &pass.folder))
    }

    fn can_be_baseline(&self, pass: &CaseFinished) -> bool {
        runs::passes::is_valid_pass(&self.dir, pass)
    }
}

#[cfg(test)]
mod tests {
    use events::{NoteAdded, Redactor};
    use runs::open_run_redacting_own_passwords;

    use super::*;
    use crate::test_runs::{TestRun, write_suite_run};

    /// Each word of `history` is one suite run of a single case, and has a letter for each attempt.
    ///
    /// `P` passed, `F` failed, `O` passed and was overruled, `H` was healed, `A` was healed and accepted, and
    /// `D` passed on another phone. The baseline is sought for `X`, which failed.
    #[track_caller]
    fn check(history: &str, expected: Option<&str>) {
        let root = tempfile::tempdir().unwrap();
        let mut subject = None;
        for (day, attempts) in (1..).zip(history.split(' ')) {
            let attempt = |letter| match letter {
                'F' | 'X' => TestRun::failed(&[], "No"),
                'H' | 'A' => TestRun::passed(&[]).healed(),
                'D' => TestRun::passed(&[]).on_device("other"),
                _ => TestRun::passed(&[]),
            };
            let dir =
                write_suite_run(root.path(), day, attempts.chars().map(|letter| ("buy", attempt(letter))));
            for (position, letter) in attempts.chars().enumerate() {
                let case = layout::case_dir(&dir, &format!("buy_{position}"));
                let opened = open_run_redacting_own_passwords(&case, &Redactor::default());
                let review = |verdict| {
                    let note =
                        NoteAdded { text: String::new(), author: None, blame: None, verdict: Some(verdict) };
                    opened.add_note(&case, None, note).unwrap();
                };
                match letter {
                    'O' => review(Status::Failed),
                    'A' => review(Status::Passed),
                    'X' => subject = Some((dir.clone(), opened)),
                    _ => {}
                }
            }
        }
        let (dir, opened) = subject.unwrap();
        let baseline = NearbySuiteRuns::of(&dir).baseline_for(&opened);
        assert_eq!(baseline, expected.map(|path| root.path().join(path)));
    }

    #[test]
    fn the_baseline_is_the_latest_pass_or_else_the_next() {
        check("P P F X P", Some("day2/cases/buy_0"));
        check("P XP", Some("day2/cases/buy_1"));
        check("F X F P P", Some("day4/cases/buy_0"));
        check("F X F", None);
    }

    #[test]
    fn a_pass_on_the_same_phone_is_preferred_within_a_suite_run() {
        check("DPD X", Some("day1/cases/buy_1"));
        check("P D X", Some("day2/cases/buy_0"));
    }

    #[test]
    fn an_overruled_or_unaccepted_pass_is_skipped() {
        check("P O H X", Some("day1/cases/buy_0"));
        check("P A X", Some("day2/cases/buy_0"));
    }

    #[test]
    fn only_thirty_suite_runs_are_searched() {
        check(&format!("P {}X", "F ".repeat(29)), Some("day1/cases/buy_0"));
        check(&format!("P {}X", "F ".repeat(30)), None);
    }

    #[test]
    fn of_two_runs_the_baseline_is_the_pass_or_else_the_earlier() {
        let pass = |day| TestRun::passed(&[]).on_day(day).open();
        assert!(is_baseline_for(&pass(2), &TestRun::failed(&[], "No").on_day(1).open()));
        assert!(is_baseline_for(&pass(1), &pass(2)));
        assert!(!is_baseline_for(&pass(2), &pass(1)));
    }
}

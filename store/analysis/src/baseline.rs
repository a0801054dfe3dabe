//! Chooses the baseline, which is the run that another run is compared with.
//!
//! The candidates are the suite runs beside the case's own, so that a case's page need not wait for the index.

use std::collections::{HashMap, HashSet};

use events::{Status, SuiteRun};
use runs::passes::is_valid_pass;
use runs::{
    FetchedPath, ListedSuiteRun, MAX_SUITE_RUNS_SEARCHED, MediaChoice, OpenResultExt, OpenedRun, RunId,
    RunStore, StoreError, SuiteRunFolder,
};

/// Returns true if `first` is the baseline when the two runs are compared.
///
/// The baseline is the run that passed. If both or neither passed, it is the earlier one.
pub fn is_baseline_for(first: &OpenedRun, second: &OpenedRun) -> bool {
    let rank = |opened: &OpenedRun| (opened.reviewed_status() != Status::Passed, opened.run.started_at());
    rank(first) <= rank(second)
}

/// What the suite runs around one suite run say about it: which one came before, and where its cases passed.
#[derive(Debug, Default)]
pub struct NearbySuiteRuns {
    previous: Option<RunId>,
    /// For each case, these are its usable passes in the nearest suite run that has any.
    passes: HashMap<String, Vec<BaselinePass>>,
}

#[derive(Debug)]
struct BaselinePass {
    run: RunId,
    device: Option<String>,
}

impl NearbySuiteRuns {
    /// Searches `suite_run` and the suite runs beside it for passes of `case_ids`. With `include_previous`, it
    /// also finds the previous run of the same suite.
    ///
    /// It reads no more suite runs than it must, and none whose outline rules it out.
    pub fn search(
        store: &dyn RunStore,
        suite_run: &RunId,
        case_ids: &[&str],
        include_previous: bool,
    ) -> Result<Self, StoreError> {
        let mut found = Self::default();
        if case_ids.is_empty() && !include_previous {
            return Ok(found);
        }
        let mut listed = store.suite_runs_near(suite_run, MAX_SUITE_RUNS_SEARCHED)?;
        listed.sort_by_cached_key(ListedSuiteRun::order_key);
        let Some(position) = listed.iter().position(|other| other.path == *suite_run) else {
            return Ok(found);
        };
        let mut own = CandidateSuiteRun::new(store, &listed[position]);
        let Some(suite_id) = own.suite_id()?.map(str::to_owned) else { return Ok(found) };
        let candidate = |listed| CandidateSuiteRun::new(store, listed);
        let mut earlier: Vec<_> =
            listed[..position].iter().rev().take(MAX_SUITE_RUNS_SEARCHED).map(candidate).collect();
        let later = listed[position + 1..].iter().take(MAX_SUITE_RUNS_SEARCHED).map(candidate);

        if include_previous {
            for other in &mut earlier {
                if other.suite_id()? == Some(suite_id.as_str()) {
                    found.previous = Some(other.listed.path.clone());
                    break;
                }
            }
        }
        let mut wanted: HashSet<_> = case_ids.iter().copied().collect();
        for mut other in std::iter::once(own).chain(earlier).chain(later) {
            if other.may_have_passed(&wanted) && other.suite_id()? == Some(suite_id.as_str()) {
                found.passes.extend(other.usable_passes(&wanted)?);
                wanted.retain(|case_id| !found.passes.contains_key(*case_id));
            }
        }
        Ok(found)
    }

    /// Returns the id of the case whose baseline a search must cover, or `None` if the run needs no baseline.
    pub fn case_to_search(opened: &OpenedRun) -> Option<&str> {
        let case = opened.run.started.case.as_ref()?;
        (opened.reviewed_status() == Status::Failed).then_some(case.case_id.as_str())
    }

    /// Returns the previous run of the same suite, if it was searched for.
    pub fn previous(&self) -> Option<&RunId> {
        self.previous.as_ref()
    }

    /// Returns the baseline of a failed case that was searched for, and `None` for any other run.
    ///
    /// The baseline is the case's latest pass in this suite run or before it, or else its first pass since.
    /// Among the passes of one suite run, one on the same phone is preferred.
    pub fn baseline_for(&self, opened: &OpenedRun) -> Option<&RunId> {
        let passes = self.passes.get(Self::case_to_search(opened)?)?;
        passes.iter().max_by_key(|pass| pass.device == opened.run.started.device).map(|pass| &pass.run)
    }
}

/// A suite run that may hold a baseline. It is fetched when it is first read.
struct CandidateSuiteRun<'a> {
    store: &'a dyn RunStore,
    listed: &'a ListedSuiteRun,
    contents: Option<(FetchedPath, SuiteRun)>,
}

impl<'a> CandidateSuiteRun<'a> {
    fn new(store: &'a dyn RunStore, listed: &'a ListedSuiteRun) -> Self {
        Self { store, listed, contents: None }
    }

    /// Returns `None` if the suite run has been deleted since it was listed.
    fn read(&mut self) -> Result<Option<&(FetchedPath, SuiteRun)>, StoreError> {
        if self.contents.is_none()
            && let Some(dir) = self.store.fetch(&self.listed.path, MediaChoice::None).optional()?
        {
            let summary = SuiteRunFolder::unredacted_summary(&dir);
            self.contents = Some((dir, summary));
        }
        Ok(self.contents.as_ref())
    }

    fn suite_id(&mut self) -> Result<Option<&str>, StoreError> {
        let listed = self.listed;
        Ok(match &listed.outline {
            Some(outline) => Some(outline.suite_id.as_str()),
            None => self.read()?.map(|(_, summary)| summary.started.suite_id.as_str()),
        })
    }

    fn may_have_passed(&self, case_ids: &HashSet<&str>) -> bool {
        match &self.listed.outline {
            Some(outline) => outline.passed_cases.iter().any(|case_id| case_ids.contains(case_id.as_str())),
            None => !case_ids.is_empty(),
        }
    }

    fn usable_passes(
        &mut self,
        case_ids: &HashSet<&str>,
    ) -> Result<HashMap<String, Vec<BaselinePass>>, StoreError> {
        let listed = self.listed;
        let mut passes = HashMap::<_, Vec<_>>::new();
        let Some((dir, summary)) = self.read()? else { return Ok(passes) };
        for attempt in summary.results.iter().flat_map(|result| &result.attempts) {
            if case_ids.contains(attempt.slot.case_id.as_str()) && is_valid_pass(dir, attempt) {
                let pass = BaselinePass {
                    run: listed.path.case_path(&attempt.folder),
                    device: attempt.device.clone(),
                };
                passes.entry(attempt.slot.case_id.clone()).or_default().push(pass);
            }
        }
        Ok(passes)
    }
}

#[cfg(test)]
mod tests {
    use events::{NoteAdded, Redactor};
    use runs::LocalFolder;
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
                let case = runs::layout::case_dir(&dir, &format!("buy_{position}"));
                let opened = open_run_redacting_own_passwords(&case, &Redactor::default());
                let review = |verdict| {
                    let note =
                        NoteAdded { text: String::new(), author: None, blame: None, verdict: Some(verdict) };
                    opened.add_note(&case, None, note).unwrap();
                };
                match letter {
                    'O' => review(Status::Failed),
                    'A' => review(Status::Passed),
                    'X' => subject = Some((RunId::from(format!("day{day}")), opened)),
                    _ => {}
                }
            }
        }
        let (suite_run, opened) = subject.unwrap();
        let store = LocalFolder::new(root.path().to_owned(), RunId::default());
        let nearby = NearbySuiteRuns::search(&store, &suite_run, &["buy"], false).unwrap();
        assert_eq!(nearby.baseline_for(&opened).map(RunId::as_str), expected);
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

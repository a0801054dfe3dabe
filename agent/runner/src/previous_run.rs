//! What earlier suite runs tell: what is left to do, and how long cases take.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use events::{Case, CaseResult, Mask, PlannedCase, SUITE_LOG, Status, SuiteRun, SuiteStatus};
use runs::{SuiteFolder, folder_name, is_suite_run, time_to_order_by};
use runtime::Passwords;

use crate::error::{Result, RunnerError};
use crate::session::SuiteRequest;
use crate::{SuiteFile, SuiteOptions};

pub(crate) struct PreviousSuiteRun {
    pub dir: PathBuf,
    pub suite_run: SuiteRun,
}

impl PreviousSuiteRun {
    fn open(dir: &Path) -> Self {
        let names = SuiteFolder::case_names(dir);
        let folder = SuiteFolder::open(dir, &Mask::default());
        let runs: Vec<_> = names.iter().map(|name| folder.open_case(name).run).collect();
        let cases: Vec<_> = names.iter().map(String::as_str).zip(&runs).collect();
        Self { dir: dir.to_owned(), suite_run: folder.fold(&cases, &Mask::default()) }
    }
}

pub(crate) fn suite_file_of(suite_run: &Path) -> Result<PathBuf> {
    let file = SuiteFolder::summary(suite_run).started.file.map(PathBuf::from).filter(|file| file.is_file());
    file.ok_or_else(|| {
        RunnerError::invalid(format!("the suite file of {} cannot be found", suite_run.display()))
            .help("name the file as well")
    })
}

/// If another file of the command has the same id, only a run of this very file will do.
fn newest_among(
    dirs: impl Iterator<Item = PathBuf>,
    read: &SuiteFile,
    has_namesake: bool,
) -> Option<PathBuf> {
    let file = crate::selection::whole_path(&read.path);
    let mut dirs: Vec<_> = dirs.collect();
    dirs.sort_by_cached_key(|dir| std::cmp::Reverse(time_to_order_by(dir)));
    dirs.into_iter().find(|dir| {
        let started = SuiteFolder::summary(dir).started;
        started.suite_id == read.suite.id && (!has_namesake || started.file == file)
    })
}

fn newest(root: &Path, read: &SuiteFile, has_namesake: bool) -> Option<PathBuf> {
    let children =
        root.join(folder_name(&read.suite.id)).read_dir().ok()?.flatten().map(|child| child.path());
    newest_among(children.filter(|dir| is_suite_run(dir)), read, has_namesake)
}

impl SuiteOptions {
    /// A resumed run must not mix in another phone, or one that never got the build, or spend tokens on what was to be replayed.
    pub(crate) fn carried_on_from(&self, orders: &[SuiteRequest]) -> Self {
        let mut carried = self.clone();
        let earlier = orders.iter().filter_map(|order| order.earlier.as_ref()).filter(|_| self.resume);
        for started in earlier.map(|earlier| &earlier.suite_run.started) {
            if self.device.is_empty() {
                carried.device.extend(started.devices.clone());
            }
            if carried.install.is_empty() {
                carried.install = started.packages.iter().map(PathBuf::from).collect();
            }
            if let Some(heals) = started.heals_replays.filter(|_| !self.replay) {
                (carried.replay, carried.heal) = (true, heals);
            }
            if self.retries == 0 {
                carried.retries = carried.retries.max(started.retries.unwrap_or(0));
            }
        }
        carried
    }
}

impl PreviousSuiteRun {
    /// `plan`, but with a case that failed on one phone of several planned for that phone alone.
    pub(crate) fn on_the_same_phones(&self, plan: Vec<PlannedCase>) -> Vec<PlannedCase> {
        let mut phones = HashMap::<_, Vec<_>>::new();
        for result in self.suite_run.results.iter().filter(|result| did_not_pass(result)) {
            phones.entry(&result.planned.case.case_id).or_default().push(&result.planned.case.for_device);
        }
        let (mut narrowed, mut seen) = (Vec::new(), HashSet::new());
        for planned in plan {
            for phone in phones.get(&planned.case.case_id).into_iter().flatten() {
                let phone = (*phone).clone().or(planned.case.for_device.clone());
                let case = Case { for_device: phone, ..planned.case.clone() };
                narrowed.extend(
                    seen.insert(case.slot()).then(|| PlannedCase { case, title: planned.title.clone() }),
                );
            }
        }
        narrowed
    }
}

fn did_not_pass(result: &CaseResult) -> bool {
    !matches!(result.status(), Some(Status::Passed | Status::Skipped))
}

impl SuiteRequest {
    /// Returns the words of the suite that the earlier run found to be passwords only when it typed them.
    pub(crate) fn passwords_typed_earlier(&self) -> Vec<String> {
        let written: HashMap<_, _> =
            self.read.suite.cases.iter().map(|case| (&case.plan.id, &case.record)).collect();
        let results = self.earlier.iter().flat_map(|earlier| &earlier.suite_run.results);
        let cases = results
            .filter_map(|result| Some((&result.planned.case, written.get(&result.planned.case.case_id)?)));
        let texts = cases.flat_map(|(recorded, written)| recorded.texts().zip(written.texts()));
        texts.flat_map(|(recorded, written)| Passwords::hidden_in(recorded, written)).collect()
    }

    /// For `--resume` and `--rerun-failed`, narrows the cases to those that an earlier run left.
    pub(crate) fn look_back(
        &mut self,
        options: &SuiteOptions,
        named: &[PathBuf],
        root: &Path,
        has_namesake: bool,
    ) -> Result<()> {
        if !options.resume && !options.rerun_failed {
            return Ok(());
        }
        let suite = &self.read.suite;
        let dir = match named {
            [] => newest(root, &self.read, has_namesake)
                .ok_or_else(|| format!("{} has no run of the suite {}", root.display(), suite.id)),
            _ => newest_among(named.iter().cloned(), &self.read, has_namesake)
                .ok_or_else(|| format!("no suite run given is of {}", suite.id)),
        };
        let earlier = PreviousSuiteRun::open(&dir.map_err(RunnerError::invalid)?);
        let (dir, results) = (earlier.dir.display(), &earlier.suite_run.results);
        if options.resume && !earlier.dir.join(SUITE_LOG).is_file() {
            return Err(RunnerError::invalid(format!("{dir} is the Python tool's, and cannot be added to"))
                .help("use --rerun-failed"));
        }
        if earlier.suite_run.status == SuiteStatus::Running {
            return Err(RunnerError::invalid(format!("{dir} is still running")));
        }
        let is_wanted = |result: &&CaseResult| options.resume || did_not_pass(result);
        let ids: HashSet<_> = suite.cases.iter().map(|case| &case.plan.id).collect();
        let wanted: BTreeSet<_> =
            results.iter().filter(is_wanted).map(|result| &result.planned.case.case_id).collect();
        if let Some(gone) = wanted.iter().find(|id| !ids.contains(*id)) {
            return Err(RunnerError::invalid(format!(
                "{dir} has the case {gone}, which {} no longer has",
                self.read.path.display()
            )));
        }
        self.cases.retain(|position| wanted.contains(&suite.cases[*position].plan.id));
        self.earlier = Some(earlier);
        Ok(())
    }
}

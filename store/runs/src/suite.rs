//! Opening a suite run.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use events::{
    Body, Event, Log, Mask, Problem, Run, RunFiles, SUITE_LOG, SuiteRun, SuiteStatus, is_being_written,
    read_log, stated_passwords,
};

use crate::discover::{EntryKind, discover};
use crate::{CASES_FOLDER, OpenedRun, open};
use migrations::{python, unreadable};

pub struct SuiteFolder {
    dir: PathBuf,
    events: Vec<Event>,
    is_locked: bool,
    pub(crate) python: Option<python::Suite>,
    secrets: Mask,
    pub problems: Vec<Problem>,
}

impl SuiteFolder {
    /// Opens the suite run's own files. Its cases will hide `secrets` as well as their passwords.
    pub fn open(dir: &Path, secrets: &Mask) -> Self {
        let files = RunFiles::new(dir);
        let is_locked = is_being_written(&dir.join(SUITE_LOG));
        let mut folder = Self {
            dir: dir.to_owned(),
            events: Vec::new(),
            is_locked,
            python: None,
            secrets: secrets.clone(),
            problems: Vec::new(),
        };
        match files.read(SUITE_LOG).map(|bytes| read_log(SUITE_LOG, &bytes)) {
            Ok(Ok(Log { events, problems })) => (folder.events, folder.problems) = (events, problems),
            Ok(Err(newer)) => folder.problems.push(Problem::in_file(SUITE_LOG, newer)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let suite = python::Suite::read(&files, &mut folder.problems);
                folder.events = suite.events();
                folder.python = Some(suite);
            }
            Err(error) => folder.problems.push(unreadable(SUITE_LOG, &error)),
        }
        folder
    }

    /// The suite run in `dir` as its own files tell it, without opening a case. It is not masked.
    pub fn summary(dir: &Path) -> SuiteRun {
        Self::open(dir, &Mask::default()).fold(&[], &Mask::default())
    }

    /// The path of the case `name`, given the path of its suite run.
    pub fn case_path(suite_run_path: &str, name: &str) -> String {
        format!("{suite_run_path}/{CASES_FOLDER}/{name}")
    }

    /// The folders of the cases that the suite run in `dir` has.
    pub fn case_names(dir: &Path) -> Vec<String> {
        let real = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let entry =
            discover(&real.with_file_name(""), &name).entries.into_iter().find(|entry| entry.path == name);
        if let Some(EntryKind::SuiteRun(names)) = entry.map(|entry| entry.kind) { names } else { Vec::new() }
    }

    /// Shows each case to `look`, as `open_cases` does, and returns the fold, the runs by folder and the mask.
    pub fn fold_whole(
        &self,
        names: &[String],
        mut look: impl FnMut(&str, &OpenedRun),
    ) -> (SuiteRun, HashMap<String, Run>, Mask) {
        let mut runs = HashMap::new();
        let mask = self.open_cases(names, |name, opened| {
            look(name, &opened);
            runs.insert(name.to_owned(), opened.run);
        });
        let suite =
            self.fold(&names.iter().map(|name| (name.as_str(), &runs[name])).collect::<Vec<_>>(), &mask);
        (suite, runs, mask)
    }

    /// The suite run in `dir` with its cases' passwords and `secrets` hidden, and the mask that hides them.
    pub fn masked_summary(
        dir: &Path,
        secrets: &Mask,
        look: impl FnMut(&str, &OpenedRun),
    ) -> (SuiteRun, Mask) {
        let (suite, _, mask) = Self::open(dir, secrets).fold_whole(&Self::case_names(dir), look);
        (suite, mask)
    }

    pub fn open_case(&self, name: &str) -> OpenedRun {
        self.open_case_at(&self.dir.join(CASES_FOLDER).join(name))
    }

    pub(crate) fn open_case_at(&self, dir: &Path) -> OpenedRun {
        open::open(dir, self.python.as_ref(), &self.secrets)
    }

    /// Whether it is still being written. Only an unfinished suite run has to open its `cases` to tell.
    pub fn is_running(&self, cases: &[String]) -> bool {
        let runs_with =
            |cases: &[(&str, &Run)]| self.fold(cases, &Mask::default()).status == SuiteStatus::Running;
        let is_finished =
            self.events.last().is_some_and(|event| matches!(event.body, Body::SuiteFinished(_)));
        !is_finished
            && (runs_with(&[]) || cases.iter().any(|name| runs_with(&[(name, &self.open_case(name).run)])))
    }

    /// Gives each case to `take`, with the passwords of all of them hidden, since cases often share
    /// their preconditions. Returns that mask. A large suite run is read twice so as to fit in memory.
    pub fn open_cases(&self, names: &[String], mut take: impl FnMut(&str, OpenedRun)) -> Mask {
        const MOST_EVENTS_HELD: usize = 50_000;
        let (mut held, mut masks, mut events) = (Vec::new(), Vec::new(), 0);
        for name in names {
            let opened = self.open_case(name);
            events += opened.events.len();
            masks.push(opened.mask.clone());
            held.push((events < MOST_EVENTS_HELD).then_some(opened));
        }
        let mask = Mask::union(masks.iter().chain([&self.secrets, &self.stated_passwords()]));
        for (name, opened) in names.iter().zip(held) {
            let mut opened = opened.unwrap_or_else(|| self.open_case(name));
            opened.hide(&mask);
            take(name, opened);
        }
        mask
    }

    /// Returns a mask for the passwords in the plan, which also has the cases that never began.
    fn stated_passwords(&self) -> Mask {
        let plans = self.events.iter().filter_map(|event| match &event.body {
            Body::SuiteStarted(started) => Some(&started.cases),
            _ => None,
        });
        let texts: Vec<_> = plans.flatten().flat_map(|planned| planned.case.texts()).collect();
        Mask::of_passwords(texts.iter().flat_map(|text| stated_passwords(text)), &[])
    }

    /// `cases` are by the names of their folders, and `mask` is the union of theirs.
    pub fn fold(&self, cases: &[(&str, &Run)], mask: &Mask) -> SuiteRun {
        let mut events = self.events.clone();
        events.iter_mut().for_each(|event| mask.apply(event));
        let last_case_event = cases.iter().filter_map(|(_, run)| run.last_event_at()).max();
        let is_live = self.python.as_ref().map_or(self.is_locked, |suite| suite.seems_live(last_case_event));
        let mut suite_run = SuiteRun::fold(&events, cases, is_live);
        if suite_run.started.suite_id.is_empty() {
            suite_run.started.suite_id = python::folder_name(self.dir.parent().unwrap_or(&self.dir));
        }
        suite_run
    }

    /// As stored, and so not masked.
    pub fn into_events(self) -> Vec<Event> {
        self.events
    }
}

//! Reads one run or suite run, and derives its rows, its notes and its entry in the catalogue.

use std::path::Path;

use events::{Event, Redactor, SUITE_LOG, Status, SuiteRun};
use runs::{ConvertedRun, EntryKind, OpenedRun, RunId, SuiteRunFolder, open_redacted_run};

use crate::catalogue::{CatalogueEntry, StoredNote, SuiteSummary, digest};
use crate::tables::{RowSources, TableRows};

/// A run or suite run whose own log has been read.
pub(crate) struct OpenedEntry<'a> {
    discovered: &'a runs::Entry,
    contents: EntryContents,
    /// The entry under its local path. The fields that need its rows are not set yet.
    pub described: CatalogueEntry,
    pub is_running: bool,
}

enum EntryContents {
    Run(Box<OpenedRun>),
    SuiteRun(Box<SuiteRunFolder>),
}

/// An entry whose rows have been derived.
pub(crate) struct DerivedEntry {
    pub entry: CatalogueEntry,
    pub sources: RowSources,
}

/// Opens the run or suite run at `dir`, which `discovered` describes.
pub(crate) fn open_entry<'a>(dir: &Path, discovered: &'a runs::Entry, secrets: &Redactor) -> OpenedEntry<'a> {
    let mut described = CatalogueEntry {
        path: discovered.path.clone(),
        is_renamed: !discovered.has_recorded_name(),
        runs: discovered.run_count(),
        ..CatalogueEntry::default()
    };
    let (identity, last_event_at, is_running, contents) = match &discovered.kind {
        EntryKind::Run => {
            let opened = open_redacted_run(dir, secrets);
            described.started_at = opened.run.started_at();
            described.is_exported_copy = opened.run.started.is_exported_copy;
            described.is_unjudged = opened.run.status() == Status::Unjudged;
            let identity = identity_of_run(dir, discovered, &opened, secrets);
            let is_running = opened.run.status() == Status::Running;
            (identity, opened.run.last_event_at(), is_running, EntryContents::Run(Box::new(opened)))
        }
        EntryKind::SuiteRun(cases) => {
            let folder = SuiteRunFolder::open(dir, secrets);
            let suite_run = folder.fold(&[], &Redactor::default());
            described.started_at = suite_run.started_at;
            described.cases = Some(cases.clone());
            described.suite = Some(summarize(&suite_run));
            let identity = identity_of_suite_run(dir, discovered, &suite_run);
            (
                identity,
                suite_run.last_event_at,
                folder.is_running(cases),
                EntryContents::SuiteRun(Box::new(folder)),
            )
        }
    };
    described.last_event_micros = last_event_at.map_or(0, |time| time.timestamp_micros());
    described.identity = digest(&[&identity]);
    // The original folder name has a time and a random id, and is the same even in an incomplete copy.
    described.key =
        if described.is_renamed { described.identity.clone() } else { digest(&[discovered.path.name()]) };
    OpenedEntry { discovered, contents, described, is_running }
}

/// Returns the facts that do not change when the run's folder is renamed. None of them may depend on a password.
fn identity_of_run(dir: &Path, discovered: &runs::Entry, opened: &OpenedRun, secrets: &Redactor) -> String {
    let has_uid = opened.format.is_some_and(runs::Format::has_stable_run_uid);
    if !has_uid && dir.extension().is_some() && dir.is_file() {
        let text = std::fs::read(dir).unwrap_or_default();
        // Every computer must find the same identity, whichever secrets it has.
        let without_secrets = (!secrets.is_empty()).then(|| open_redacted_run(dir, &Redactor::default()));
        return without_secrets
            .as_ref()
            .unwrap_or(opened)
            .redactor
            .redact_goal(&String::from_utf8_lossy(&text));
    }
    let uid = &opened.run.started.run_uid;
    match (opened.run.started_at(), opened.run.last_event_at()) {
        (Some(first), Some(last)) if !has_uid || uid.is_empty() => {
            format!("{first:?} {last:?} {}", discovered.bytes)
        }
        _ if has_uid && !uid.is_empty() => format!("{uid} "),
        _ => format!("{uid} {}", discovered.path),
    }
}

fn identity_of_suite_run(dir: &Path, discovered: &runs::Entry, suite_run: &SuiteRun) -> String {
    // A native suite run can gain cases, but its start time is exact enough to identify it. The Python tool's
    // start time may not be, but its cases never change, so the first case is added.
    let is_native = suite_run.started_at.is_some() && dir.join(SUITE_LOG).exists();
    let first_case = discovered.case_names().first().map_or(discovered.path.as_str(), String::as_str);
    format!(
        "{} {:?} {}",
        suite_run.started.suite_id,
        suite_run.started_at,
        if is_native { "" } else { first_case }
    )
}

fn summarize(suite_run: &SuiteRun) -> SuiteSummary {
    let mut passed = Vec::new();
    for result in &suite_run.results {
        if result.attempts.iter().any(|attempt| attempt.status == Status::Passed) {
            passed.push(result.planned.case.case_id.clone());
        }
    }
    passed.dedup();
    SuiteSummary { id: suite_run.started.suite_id.clone(), passed }
}

impl OpenedEntry<'_> {
    /// Adds a single run's start, goal and reason to its identity, so that a folder hides only a true copy.
    ///
    /// A team store cannot do this, because the goal depends on the secrets of the computer that redacted it.
    pub fn narrow_identity(&mut self) {
        let EntryContents::Run(opened) = &self.contents else { return };
        let (run, entry) = (&opened.run, &mut self.described);
        // An incomplete copy has no reason yet, and its uid is enough to identify it.
        let has_uid = opened.format.is_some_and(runs::Format::has_stable_run_uid);
        let reason = run.finished.as_ref().filter(|_| !has_uid).map(|finished| &finished.reason);
        // Two files of another agent may give one run different titles.
        let goal =
            run.started.goal.as_ref().filter(|_| !has_uid || run.started.origin != events::Origin::Import);
        entry.identity = digest(&[&entry.identity, &format!("{:?}", (entry.started_at, goal, reason))]);
        if entry.is_renamed {
            entry.key = entry.identity.clone();
        }
    }

    /// Returns a copy of the run in the current format, if its own format cannot be pushed as it is.
    pub fn convert(&self, dir: &Path) -> std::io::Result<Option<ConvertedRun>> {
        match &self.contents {
            EntryContents::Run(opened) => ConvertedRun::of(dir, opened),
            EntryContents::SuiteRun(_) => Ok(None),
        }
    }

    /// Adds the entry's rows to `rows`, under the path that `described` has now.
    pub fn add_rows(self, rows: &mut TableRows) -> DerivedEntry {
        let mut entry = self.described;
        match &self.contents {
            EntryContents::Run(run) => rows.add_single_run(&entry.path, run),
            EntryContents::SuiteRun(folder) => {
                rows.add_suite_run(&entry.path, folder, self.discovered.case_names())
            }
        }
        let sources = rows.take_sources();
        entry.event_count = sources.event_count;
        entry.unreadable_count = sources.unreadable_count;
        DerivedEntry { entry, sources }
    }
}

impl DerivedEntry {
    /// Returns the notes in the entry's files, with `key` as their key. A note that is already in `stored` keeps its
    /// position in the order of notes.
    pub fn notes(&self, key: &str, stored: &[StoredNote]) -> Vec<StoredNote> {
        let mut notes: Vec<StoredNote> = Vec::new();
        for (run_id, run_uid, event) in &self.sources.notes {
            notes.extend(self.note(key, (run_id, run_uid), event, notes.last(), stored));
        }
        notes
    }

    fn note(
        &self,
        key: &str,
        (run_id, run_uid): (&RunId, &Option<String>),
        event: &Event,
        previous: Option<&StoredNote>,
        stored: &[StoredNote],
    ) -> Option<StoredNote> {
        let previous = previous.filter(|previous| previous.run_id == *run_id);
        let mut note =
            StoredNote::new((key, &self.entry.path), run_id.clone(), run_uid.clone(), event, previous)?;
        if let Some(same) = stored.iter().find(|other| other.id == note.id) {
            note.order = same.order;
        }
        Some(note)
    }
}

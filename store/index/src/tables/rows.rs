//! Turns runs and suite runs into the rows of every table.

use std::collections::{BTreeMap, HashMap};

use analysis::Cause;
use arrow::array::RecordBatch;
use events::{Body, Event, Problem, Run, ScreenKeys, Timestamp, is_in_the_future};
use parquet::errors::Result;
use runs::{Format, OpenedRun, SuiteRunFolder};

use super::builder::TableBuilder;
use super::definitions::{
    RunAnalysis, RunFacts, ScreenFacts, add_device_op, add_event, add_llm_call, add_note, add_run, add_step,
    add_suite_run,
};
use super::{FEEDBACK, TABLES, waste};

/// Collects the rows of some runs, for all tables.
pub(crate) struct Rows {
    /// The builders, in the order of `TABLES`.
    tables: [TableBuilder; TABLES.len()],
    sources: RowSources,
    /// A buffer for an event's JSON, which is reused to save an allocation for each event.
    json: Vec<u8>,
}

/// Holds what was learnt about the runs' files while their rows were built. Paths are relative to the root.
///
/// The local index stores these fields in its manifest, which documents them.
#[derive(Default)]
pub(crate) struct RowSources {
    pub problems: Vec<Problem>,
    pub awaited: Vec<String>,
    pub recording_notes: BTreeMap<String, u64>,
    pub future_runs: Vec<(String, Timestamp)>,
}

impl Default for Rows {
    fn default() -> Self {
        Self { tables: TABLES.map(TableBuilder::new), sources: RowSources::default(), json: Vec::new() }
    }
}

/// Builds the rows of the `feedback` table from notes, each given with the path of its run.
pub fn notes_to_batch(notes: &[(String, Event)]) -> Result<RecordBatch> {
    let mut feedback = TableBuilder::new(&FEEDBACK);
    for (run_id, event) in notes {
        if let Body::NoteAdded(note) = &event.body {
            add_note(&mut feedback, run_id, event, note);
        }
    }
    feedback.into_batch()
}

impl Rows {
    pub fn add_single_run(&mut self, path: &str, opened: &OpenedRun) {
        let analysis = self.add_details(path, opened);
        let facts = RunFacts {
            path,
            format: opened.format.map(Format::as_str),
            suite_run: None,
            is_final: true,
            is_flaky: false,
            problems: &opened.problems,
            analysis: &analysis,
        };
        self.add_summary(&opened.run, &facts);
        self.record_if_in_future(path, opened.run.started_at());
    }

    pub fn add_suite_run(&mut self, path: &str, folder: &SuiteRunFolder, case_names: &[String]) {
        // A case's row in `runs` needs the whole suite run, so it is added in a second pass.
        let mut cases = Vec::new();
        let redactor = folder.open_cases(case_names, |name, opened| {
            let analysis = self.add_details(&runs::RunId::from(path).case_path(name), &opened);
            cases.push((opened.run, opened.format, opened.problems, analysis));
        });
        let runs: Vec<_> =
            case_names.iter().zip(&cases).map(|(name, (run, ..))| (name.as_str(), run)).collect();
        let suite = folder.fold(&runs, &redactor);
        let final_attempts: HashMap<_, _> =
            suite.results.iter().filter_map(|result| Some((&result.last()?.folder, result))).collect();
        for (name, (run, format, problems, analysis)) in case_names.iter().zip(&cases) {
            let result = final_attempts.get(name);
            let facts = RunFacts {
                path: &runs::RunId::from(path).case_path(name),
                format: format.map(Format::as_str),
                suite_run: Some((path, &suite)),
                is_final: result.is_some(),
                is_flaky: result.is_some_and(|result| result.is_flaky()),
                problems,
                analysis,
            };
            self.add_summary(run, &facts);
        }
        let [.., suite_runs, _] = &mut self.tables;
        add_suite_run(suite_runs, path, &suite, &folder.problems);
        self.record_first_problem(path, &folder.problems);
        self.record_if_in_future(path, suite.started_at);
    }

    /// Returns one batch for each of `TABLES`.
    pub fn finish(self) -> Result<(Vec<RecordBatch>, RowSources)> {
        let batches = self.tables.into_iter().map(TableBuilder::into_batch).collect::<Result<_>>()?;
        Ok((batches, self.sources))
    }

    /// Adds the run's row to the `runs` table.
    fn add_summary(&mut self, run: &Run, facts: &RunFacts) {
        let [runs, ..] = &mut self.tables;
        add_run(runs, run, facts, run.started.case.as_ref(), &run.totals());
        self.record_first_problem(facts.path, facts.problems);
    }

    /// Adds the run's rows to every table but `runs` and `suite_runs`.
    fn add_details(&mut self, run_id: &str, opened: &OpenedRun) -> RunAnalysis {
        self.sources.awaited.extend(opened.missing_files.iter().map(|name| format!("{run_id}/{name}")));
        if let Some(notes) = &opened.recording_notes {
            self.sources.recording_notes.insert(notes.path_from_root(run_id), notes.size);
        }
        let wasted_steps = self.add_steps(run_id, opened);
        let [_, _, llm_calls, device_ops, events, _, feedback] = &mut self.tables;
        for step in opened.run.steps_with_outside() {
            for call in &step.llm_calls {
                add_llm_call(llm_calls, run_id, &opened.run, step, call);
            }
            for op in &step.device_ops {
                add_device_op(device_ops, run_id, step, op);
            }
        }
        for event in &opened.events {
            self.json.clear();
            serde_json::to_writer(&mut self.json, &event.data()).expect("an event has a JSON form");
            // This checks the text several times as fast as `str::from_utf8`, and does not copy it either.
            let (json, _) = events::decode_text(&self.json);
            add_event(events, run_id, &opened.run, event, &json);
        }
        for event in &opened.notes {
            if let Body::NoteAdded(note) = &event.body {
                add_note(feedback, run_id, event, note);
            }
        }
        RunAnalysis { cause: Cause::of(opened), review: opened.review(), wasted_steps }
    }

    /// Adds the run's rows to `steps`. Returns the number of wasted steps, or `None` if no screen was stored.
    fn add_steps(&mut self, run_id: &str, opened: &OpenedRun) -> Option<usize> {
        let run = &opened.run;
        let screen_facts = |seen| {
            let contents = opened.screen(seen);
            ScreenFacts {
                seen: Some(&seen.value),
                text: contents.and_then(|screen| screen.text.as_deref()),
                keys: ScreenKeys::of(&seen.value, contents.map_or(&[], |screen| &screen.elements)),
                waste: None,
            }
        };
        let seen = run.steps.iter().map(|step| &step.screen).chain([&run.final_screen]);
        let screens: Vec<_> = seen.map(|seen| seen.as_ref().map(screen_facts).unwrap_or_default()).collect();
        let content_keys: Vec<_> =
            screens.iter().map(|screen| screen.keys.as_ref()?.content.as_deref()).collect();
        let wastes = waste::classify(&run.steps, &content_keys);
        let wasted_steps = content_keys.iter().any(Option::is_some).then(|| wastes.iter().flatten().count());

        let [_, steps, ..] = &mut self.tables;
        for ((step, screen), waste) in run.steps.iter().zip(screens).zip(wastes) {
            let first_tool = step.tools.first().map(|tool| &tool.call);
            add_step(steps, run_id, run, step, &ScreenFacts { waste, ..screen }, first_tool, &step.totals());
        }
        wasted_steps
    }

    fn record_if_in_future(&mut self, path: &str, started_at: Option<Timestamp>) {
        if let Some(time) = started_at.filter(|time| is_in_the_future(*time)) {
            self.sources.future_runs.push((path.to_owned(), time));
        }
    }

    /// Records one problem for a run, to be shown as a warning. The `problems` column has them all.
    fn record_first_problem(&mut self, path: &str, problems: &[Problem]) {
        let Some((first, others)) = problems.split_first() else { return };
        let mut message = first.message.clone();
        if !others.is_empty() {
            message += &format!(" (and {} more)", others.len());
        }
        let run_is_one_file = path.rsplit('/').next() == Some(&first.file);
        let file = if run_is_one_file { path.to_owned() } else { format!("{path}/{}", first.file) };
        self.sources.problems.push(Problem {
            file,
            line: first.line,
            message,
            is_a_gap: false,
            is_cut_short: false,
        });
    }
}

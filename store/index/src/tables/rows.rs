//! The rows that runs and suite runs give to every table.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::errors::Result;
use events::{Body, Event, Problem, Run, ScreenKeys, Timestamp, is_in_the_future};
use runs::{OpenedRun, SuiteFolder};

use super::builder::TableBuilder;
use super::definitions::{
    Findings, RunFacts, ScreenFacts, add_device_op, add_event, add_llm_call, add_note, add_run, add_step,
    add_suite_run,
};
use super::{TABLES, waste};
use analysis::Cause;

pub(crate) struct Rows {
    /// In the order of `TABLES`.
    tables: [TableBuilder; TABLES.len()],
    /// With paths relative to the root.
    pub problems: Vec<Problem>,
    pub awaited: Vec<String>,
    pub recording_notes: BTreeMap<String, u64>,
    pub future_runs: Vec<(String, Timestamp)>,
    json: Vec<u8>,
}

impl Default for Rows {
    fn default() -> Self {
        Self {
            tables: TABLES.map(TableBuilder::new),
            problems: Vec::new(),
            awaited: Vec::new(),
            recording_notes: BTreeMap::new(),
            future_runs: Vec::new(),
            json: Vec::new(),
        }
    }
}

/// Rows of `feedback`, from notes and their runs.
pub(crate) fn notes_as_a_batch(notes: &[(String, Event)]) -> Result<RecordBatch> {
    let mut feedback = TableBuilder::new(TABLES[TABLES.len() - 1]);
    for (run_id, event) in notes {
        if let Body::NoteAdded(note) = &event.body {
            add_note(&mut feedback, run_id, event, note);
        }
    }
    feedback.into_batch()
}

impl Rows {
    pub fn add_single_run(&mut self, path: &str, opened: &OpenedRun) {
        let findings = self.add_details(path, opened);
        let facts = RunFacts {
            path,
            format: opened.format,
            suite_run: None,
            is_final: true,
            is_flaky: false,
            problems: &opened.problems,
            findings: &findings,
        };
        self.add_summary(&opened.run, &facts);
        self.note_date(path, opened.run.started_at());
    }

    pub fn add_suite_run(&mut self, path: &str, folder: &SuiteFolder, case_names: &[String]) {
        let mut cases = Vec::new();
        let mask = folder.open_cases(case_names, |name, opened| {
            let findings = self.add_details(&SuiteFolder::case_path(path, name), &opened);
            cases.push((opened.run, opened.format, opened.problems, findings));
        });
        let runs: Vec<_> =
            case_names.iter().zip(&cases).map(|(name, (run, ..))| (name.as_str(), run)).collect();
        let suite = folder.fold(&runs, &mask);
        let finals: HashMap<_, _> = suite
            .results
            .iter()
            .filter_map(|result| Some((&result.last()?.folder, result.is_flaky())))
            .collect();
        for (name, (run, format, problems, findings)) in case_names.iter().zip(&cases) {
            let (is_final, is_flaky) = (finals.contains_key(name), finals.get(name) == Some(&true));
            let case_path = SuiteFolder::case_path(path, name);
            self.add_summary(
                run,
                &RunFacts {
                    path: &case_path,
                    format: *format,
                    suite_run: Some((path, &suite)),
                    is_final,
                    is_flaky,
                    problems,
                    findings,
                },
            );
        }
        let [.., suite_runs, _] = &mut self.tables;
        add_suite_run(suite_runs, path, &suite, &folder.problems);
        self.report(path, &folder.problems);
        self.note_date(path, suite.started_at);
    }

    fn note_date(&mut self, path: &str, started_at: Option<Timestamp>) {
        self.future_runs
            .extend(started_at.filter(|time| is_in_the_future(*time)).map(|time| (path.to_owned(), time)));
    }

    fn add_summary(&mut self, run: &Run, facts: &RunFacts) {
        let [runs, ..] = &mut self.tables;
        add_run(runs, run, facts, run.started.case.as_ref(), &run.totals());
        self.report(facts.path, facts.problems);
    }

    fn add_details(&mut self, run_id: &str, opened: &OpenedRun) -> Findings {
        self.awaited.extend(opened.awaited.iter().map(|name| format!("{run_id}/{name}")));
        self.recording_notes
            .extend(opened.recording_notes.iter().map(|notes| (notes.path_from_root(run_id), notes.size)));
        let [_, steps, llm_calls, device_ops, events, _, feedback] = &mut self.tables;
        let facts_of = |seen| {
            let contents = opened.screen(seen);
            let keys = ScreenKeys::of(&seen.what, contents.map_or(&[], |screen| &screen.elements));
            ScreenFacts {
                seen: Some(&seen.what),
                text: contents.and_then(|screen| screen.text.as_deref()),
                keys,
                waste: None,
            }
        };
        let seen = opened.run.steps.iter().map(|step| &step.screen).chain([&opened.run.final_screen]);
        let screens: Vec<_> = seen.map(|seen| seen.as_ref().map(facts_of).unwrap_or_default()).collect();
        let contents: Vec<_> =
            screens.iter().map(|screen| screen.keys.as_ref()?.content.as_deref()).collect();
        let wastes = waste::of(&opened.run.steps, &contents);
        let wasted_steps = contents.iter().any(Option::is_some).then(|| wastes.iter().flatten().count());
        for ((step, screen), waste) in opened.run.steps.iter().zip(screens).zip(wastes) {
            add_step(
                steps,
                run_id,
                &opened.run,
                step,
                &ScreenFacts { waste, ..screen },
                step.tools.first().map(|tool| &tool.call),
                &step.totals(),
            );
        }
        for step in opened.run.parts() {
            step.llm_calls.iter().for_each(|call| add_llm_call(llm_calls, run_id, &opened.run, step, call));
            step.device_ops.iter().for_each(|op| add_device_op(device_ops, run_id, step, op));
        }
        for event in &opened.events {
            self.json.clear();
            serde_json::to_writer(&mut self.json, &event.data()).expect("an event has a JSON form");
            add_event(events, run_id, &opened.run, event, str::from_utf8(&self.json).expect("JSON is UTF-8"));
        }
        for event in &opened.notes {
            if let Body::NoteAdded(note) = &event.body {
                add_note(feedback, run_id, event, note);
            }
        }
        Findings { cause: Cause::of(opened), review: opened.review(), wasted_steps }
    }

    /// One problem stands for its run here; the `problems` column has them all.
    fn report(&mut self, path: &str, problems: &[Problem]) {
        let Some(first) = problems.first() else { return };
        let others =
            if problems.len() > 1 { format!(" (and {} more)", problems.len() - 1) } else { String::new() };
        self.problems.push(Problem {
            file: if path.rsplit('/').next() == Some(&first.file) {
                path.to_owned()
            } else {
                format!("{path}/{}", first.file)
            },
            line: first.line,
            message: first.message.clone() + &others,
            is_a_gap: false,
        });
    }

    /// A file for each of `TABLES`.
    pub fn into_parquet(self) -> Result<Vec<Bytes>> {
        self.tables.into_iter().map(TableBuilder::into_parquet).collect()
    }
}

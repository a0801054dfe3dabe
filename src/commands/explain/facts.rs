//! Runs and comparisons as JSON. `docs/failures.md` lists the fields.

use std::path::{Path, PathBuf};

use analysis::{Cause, Comparison, Siblings, changes_between};
use events::{Mask, RunFiles, Step, SuiteRun};
use runs::{Location, OpenedRun, SuiteFolder, Target, open_run, suite_run_of};
use serde_json::{Value, json};

use crate::error::{CliError, CliResult};

struct Opened {
    dir: PathBuf,
    whole: OpenedRun,
}

impl Opened {
    fn at(dir: &Path, secrets: &Mask) -> Self {
        Self { dir: dir.to_owned(), whole: open_run(dir, secrets) }
    }

    fn file(&self, name: &str) -> Option<String> {
        Some(RunFiles::new(&self.dir).locate(name).ok()?.0.to_string_lossy().into_owned())
    }

    fn summary(&self) -> Value {
        let (run, review) = (&self.whole.run, self.whole.review());
        let case = run.started.case.as_ref();
        let note = |event: &events::Event| {
            let events::Body::NoteAdded(note) = &event.body else { return None };
            (!note.text.is_empty())
                .then(|| json!({"step": event.step, "author": note.author, "text": note.text}))
        };
        json!({
            "path": self.dir.to_string_lossy(), "goal": run.started.goal, "case_id": case.map(|case| &case.case_id),
            "expected_result": case.map(|case| &case.expected_result),
            "status": run.status(), "failure_kind": run.failure_kind(), "failed_phase": run.failed_phase(), "reason": run.reason(),
            "pass_basis": run.pass_basis(), "reviewed_status": review.verdict, "is_withdrawn": review.is_withdrawn, "blame": review.blame,
            "notes": self.whole.notes.iter().filter_map(note).collect::<Value>(),
            "started_at": run.started_at(), "duration_ms": run.duration_ms(), "totals": run.totals(),
            "device": run.started.device, "app": run.app(), "app_version": run.app_version(), "model": run.model(),
            "problems": self.whole.problems.iter().map(ToString::to_string).collect::<Value>(),
        })
    }

    fn step(&self, step: &Step) -> Value {
        let seen = step.screen.as_ref().map(|seen| &seen.what);
        let call = |tool: &events::ToolUse| {
            let (call, outcome) = (&tool.call, tool.outcome.as_ref());
            json!({
                "tool": call.name, "args": call.args.to_value(), "target": call.target.as_ref().map(|target| target.label()),
                "ok": outcome.map(|outcome| outcome.ok), "result": outcome.map(|outcome| &outcome.result),
            })
        };
        json!({
            "step": step.number, "phase": step.phase, "app": seen.map(|seen| &seen.app), "page": seen.map(|seen| &seen.page),
            "screenshot": seen.and_then(|seen| self.file(seen.screenshot.as_ref()?)), "thought": step.thought(),
            "notices": step.device_notices.iter().map(|notice| json!({"kind": notice.what.kind, "text": notice.what.text})).collect::<Value>(),
            "calls": step.tools.iter().map(call).collect::<Value>(),
        })
    }

    /// With the two steps in full.
    fn divergence_from(&self, baseline: &Self, comparison: &Comparison) -> Value {
        let Some(divergence) = &comparison.divergence else { return Value::Null };
        let mut facts = json!(divergence);
        facts["in_run"] = json!(self.whole.run.step(divergence.step).map(|step| self.step(step)));
        facts["in_baseline"] =
            json!(baseline.whole.run.step(divergence.baseline_step).map(|step| baseline.step(step)));
        facts
    }

    /// Its summary, with its latest pass and where it parted from that.
    fn explained(&self, siblings: Option<&Siblings>, secrets: &Mask) -> Value {
        let baseline = siblings
            .and_then(|siblings| siblings.baseline_for(&self.whole))
            .map(|dir| Self::at(&dir, secrets));
        let mut facts = self.summary();
        facts["cause"] = json!(Cause::of(&self.whole));
        facts["baseline"] = json!(baseline.as_ref().map(Self::summary));
        facts["divergence"] = json!(baseline.map(|baseline| {
            self.divergence_from(&baseline, &Comparison::of(&baseline.whole, &self.whole))
        }));
        facts
    }
}

pub fn of_run(dir: &Path, secrets: &Mask) -> Value {
    let opened = Opened::at(dir, secrets);
    let (mut facts, run) =
        (opened.explained(suite_run_of(dir).map(Siblings::of).as_ref(), secrets), &opened.whole.run);
    let last_screen =
        run.deciding_step().and_then(|step| opened.whole.screen(step.screen.as_ref()?)?.text.as_ref());
    facts["steps"] = run.steps.iter().map(|step| opened.step(step)).collect();
    facts["last_screen_text"] = json!(last_screen);
    facts["logs"] = ["hilog.txt", "faultlog.txt"].into_iter().filter_map(|name| opened.file(name)).collect();
    facts
}

pub fn of_two(a: &Location, b: &Location, secrets: &Mask) -> CliResult<Value> {
    match (a.target, b.target) {
        (Target::Run, Target::Run) => of_two_runs(&a.target_path(), &b.target_path(), secrets),
        (Target::SuiteRun, Target::SuiteRun) => {
            Ok(of_two_suite_runs(&a.target_path(), &b.target_path(), secrets))
        }
        _ => Err(CliError::usage("only two runs, or two suite runs, can be compared")
            .help("list them with: harmonyrun sql \"SELECT run_id, suite_run_id FROM runs\"")),
    }
}

fn of_two_runs(a: &Path, b: &Path, secrets: &Mask) -> CliResult<Value> {
    let (a, b) = (Opened::at(a, secrets), Opened::at(b, secrets));
    if let Some(unreadable) = [&a, &b].into_iter().find(|opened| opened.whole.format.is_none()) {
        return Err(CliError::usage(format!(
            "{}: {}",
            unreadable.dir.display(),
            unreadable.whole.run.reason().unwrap_or("")
        )));
    }
    let (baseline, subject) = if Comparison::is_baseline(&a.whole, &b.whole) { (a, b) } else { (b, a) };
    let comparison = Comparison::of(&baseline.whole, &subject.whole);
    Ok(json!({
        "baseline": baseline.summary(), "run": subject.summary(),
        "divergence": subject.divergence_from(&baseline, &comparison), "alignment": comparison.alignment,
    }))
}

struct OpenedSuiteRun {
    dir: PathBuf,
    suite: SuiteRun,
    failures: Vec<(Cause, FailedCase)>,
}

/// A final attempt that went wrong.
#[derive(Clone)]
struct FailedCase {
    name: String,
    dir: PathBuf,
}

impl OpenedSuiteRun {
    fn at(dir: &Path, secrets: &Mask) -> Self {
        let mut causes = std::collections::HashMap::new();
        let (suite, ..) =
            SuiteFolder::open(dir, secrets).fold_whole(&SuiteFolder::case_names(dir), |name, opened| {
                causes.extend(Cause::of(opened).map(|cause| (name.to_owned(), cause)));
            });
        let failures = suite.results_to_look_at().into_iter().filter_map(|result| {
            let attempt = result.last()?;
            Some((
                causes.remove(&attempt.folder).or_else(|| Cause::of_summary(attempt))?,
                FailedCase { name: result.name(), dir: dir.join("cases").join(&attempt.folder) },
            ))
        });
        Self { dir: dir.to_owned(), failures: failures.collect(), suite }
    }

    fn summary(&self) -> Value {
        let suite = &self.suite;
        json!({
            "path": self.dir.to_string_lossy(), "suite_id": suite.started.suite_id, "name": suite.started.name, "status": suite.verdict(),
            "counts": suite.counts_in_words(), "started_at": suite.started_at, "duration_ms": suite.duration_ms(), "totals": suite.totals,
        })
    }
}

pub fn of_suite_run(dir: &Path, secrets: &Mask) -> Value {
    /// Explaining an example reads its suite run again.
    const MOST_EXPLAINED: usize = 10;
    let (opened, siblings) = (OpenedSuiteRun::at(dir, secrets), Siblings::of(dir));
    let previous = siblings.previous().map(|dir| OpenedSuiteRun::at(dir, secrets));
    let groups = Cause::group(opened.failures.clone());
    let describe = |(position, (cause, members)): (usize, (Cause, Vec<FailedCase>))| {
        let example = Some(&members[0].dir).filter(|dir| position < MOST_EXPLAINED && runs::is_run(dir));
        json!({
            "count": members.len(), "cases": members.iter().map(|case| &case.name).collect::<Vec<_>>(),
            "is_new": previous.as_ref().map(|previous| previous.failures.iter().all(|(known, _)| *known != cause)),
            "cause": cause, "example": example.map(|dir| Opened::at(dir, secrets).explained(Some(&siblings), secrets)),
        })
    };
    let mut facts = opened.summary();
    facts["failure_groups"] = groups.into_iter().enumerate().map(describe).collect();
    facts
}

fn of_two_suite_runs(a: &Path, b: &Path, secrets: &Mask) -> Value {
    let mut both = [a, b].map(|dir| OpenedSuiteRun::at(dir, secrets));
    both.sort_by_key(|opened| opened.suite.started_at);
    let [before, after] = &both;
    json!({"before": before.summary(), "after": after.summary(), "changes": changes_between(&before.suite, &after.suite)})
}

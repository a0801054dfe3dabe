//! A recorded run, opened so that it can be repeated.

use std::path::Path;

use device::Picture;
use events::{Body, Case, Origin, PASSWORD_PLACEHOLDER, ReplayOf, Run, RunFiles, RunStarted, Status};
use replay::Script;
use runs::{OpenedRun, open_run_as_typed};
use runtime::{Passwords, Replay};

use config::Config;

use crate::RecordedPasses;

pub struct Recording {
    pub replay: Replay,
    /// Its own first line, with names in place of its passwords.
    pub started: RunStarted,
    /// The values for those names, as far as the suite or the log has them.
    pub passwords: Passwords,
    reference: ReplayOf,
}

/// A case as its suite has it now.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub case: &'a Case,
    pub passwords: &'a Passwords,
}

impl Recording {
    /// `run_id` is its path among the runs that the replay will be stored with. The error says why it will not do.
    pub fn open(
        dir: &Path,
        run_id: Option<String>,
        written: Option<Written>,
        config: &Config,
        heals: bool,
    ) -> Result<Self, String> {
        let mut opened = open_run_as_typed(dir);
        check_it_stands(&opened)?;
        let passwords = passwords_of(&opened, written);
        let script = script_of(&mut opened, &passwords)?;
        check_it_is_whole(&script, dir)?;
        let run = opened.run;
        // A replay that needed no healing adds nothing to its recording, and is withdrawn with that.
        let first = run.started.replay_of.clone();
        let reference = match first {
            Some(first) if run.healed().is_none() => {
                ReplayOf { run_id: run_id.and(first.run_id), passwords: Vec::new(), ..first }
            }
            // A healed replay spent only a part of what the whole takes.
            first => {
                let tokens = first.map_or(run.totals().tokens(), |first| first.tokens);
                ReplayOf { run_uid: run.started.run_uid.clone(), run_id, tokens, passwords: Vec::new() }
            }
        };
        let replay =
            Replay { script, folder: dir.to_owned(), heals, patience: config.agent.replay_patience.into() };
        Ok(Self { replay, started: run.started, passwords, reference })
    }

    /// Returns true if it is a case, and other passes could show that a value in its checks varies.
    pub fn can_learn(&self) -> bool {
        self.started.case.is_some() && self.replay.script.claims().any(|(_, claim)| claim.can_learn())
    }

    /// Lets the values vary in which other passes of the case differ from this one.
    pub fn learn_from(&mut self, passes: &dyn RecordedPasses) {
        let Some(case) = self.started.case.as_ref().filter(|_| self.can_learn()) else { return };
        let key = (case.suite_id.as_deref().unwrap_or(""), case.case_id.as_str());
        for run_id in passes.similar_passes(key, &self.started.run_uid, self.started.app_version.as_deref()) {
            let mut other = open_run_as_typed(&passes.root().join(run_id));
            let script = check_it_stands(&other).and_then(|()| script_of(&mut other, &self.passwords));
            // A case whose steps have changed may have shown other values for that reason.
            if let Some(script) = script.ok().filter(|_| is_same_case(&other.run.started, &self.started)) {
                self.replay.script.learn_from(&script);
            }
        }
    }

    /// Returns true if it is a recording of `case` as that is written now. A password's value may have changed.
    pub fn is_of(&self, case: &Case) -> bool {
        let body =
            Body::RunStarted(Box::new(RunStarted { case: Some(case.clone()), ..RunStarted::default() }));
        let mut event = events::Event { seq: 0, ts: Default::default(), step: None, body, extra: None };
        self.passwords.mask().apply(&mut event);
        matches!(&event.body, Body::RunStarted(now) if is_same_case(now, &self.started))
    }

    /// Returns the texts that may declare a `${secret:NAME}`.
    pub fn texts_with_secrets(&self) -> impl Iterator<Item = &str> {
        let written = self.started.case.iter().flat_map(Case::texts);
        let verify = self.started.case.iter().filter_map(|case| Some(case.verify.as_ref()?.as_str()));
        // What an MCP client typed was only ever text, but for the names that stand for its passwords.
        let is_only_a_name =
            |text: &str| Passwords::names_in(text).any(|name| text == format!("${{secret:{name}}}"));
        let typed = self.replay.script.typed_texts();
        written
            .chain(verify)
            .chain(typed.filter(move |text| self.started.origin != Origin::Mcp || is_only_a_name(text)))
    }

    /// `started`, as the first line of a replay of this.
    pub fn replayed_as(&self, started: RunStarted) -> RunStarted {
        let model = started.model.filter(|_| self.replay.heals);
        RunStarted { origin: Origin::Replay, model, replay_of: Some(self.reference.clone()), ..started }
    }
}

/// A case's title and level say nothing of what is done.
fn is_same_case(one: &RunStarted, other: &RunStarted) -> bool {
    let what_is_done =
        |started: &RunStarted| started.case.clone().map(|case| Case { level: None, ..case.unplaced() });
    what_is_done(one) == what_is_done(other)
}

fn check_it_stands(opened: &OpenedRun) -> Result<(), String> {
    let (status, review) = (opened.run.status(), opened.review());
    if review.is_withdrawn {
        return Err("a review has overruled the run that it replayed".to_owned());
    }
    if let Some(verdict) = review.verdict.filter(|verdict| *verdict != Status::Passed) {
        return Err(format!("a review has overruled it as {verdict}"));
    }
    if status != Status::Passed && (status, opened.run.started.origin) != (Status::Unjudged, Origin::Mcp) {
        return Err(format!("its status is {status}, and only a pass is worth repeating"));
    }
    if let Some(problem) = opened.problems.first() {
        return Err(format!("it is not whole: {problem}"));
    }
    // The Python tool writes no elements for an empty screen. We always do.
    match opened.awaited.first().filter(|_| opened.format == Some("2")) {
        Some(name) => Err(format!("it is not whole: {name} is missing")),
        None => Ok(()),
    }
}

fn check_it_is_whole(script: &Script, dir: &Path) -> Result<(), String> {
    if script.typed_texts().any(|text| text.contains(PASSWORD_PLACEHOLDER)) {
        return Err("a password that it typed has been removed from it".to_owned());
    }
    let files = RunFiles::new(dir);
    let needing_a_picture = script.claims().filter(|(_, claim)| claim.requires_picture() == Some(true));
    let mut pictures = needing_a_picture.filter_map(|(_, claim)| claim.screenshot.as_ref());
    match pictures.find(|name| !files.read(name).is_ok_and(|picture| Picture::is_whole(&picture))) {
        Some(name) => Err(format!("it is not whole: a check needs {name}, which is missing or damaged")),
        None => Ok(()),
    }
}

/// Takes the passwords from the suite. A log that was not redacted as it was written has them itself.
fn passwords_of(opened: &OpenedRun, written: Option<Written>) -> Passwords {
    let started = &opened.run.started;
    let recorded_texts = || started.case.iter().flat_map(Case::texts);
    let mut passwords = match written {
        Some(Written { case, passwords }) => {
            let mut passwords = passwords.clone();
            recorded_texts()
                .zip(case.texts())
                .for_each(|(recorded, written)| passwords.recover(recorded, written));
            passwords
        }
        None => {
            let case_id = started.case.as_ref().map(|case| case.case_id.as_str());
            Passwords::stated_in(case_id, started.goal.as_deref().into_iter().chain(recorded_texts()), &[])
        }
    };
    let typing = opened
        .run
        .parts()
        .flat_map(|step| &step.device_ops)
        .filter(|op| op.what.action_kind() == Some(events::ActionKind::InputText));
    for text in typing.filter_map(|op| Some(op.what.args.to_value()["text"].as_str()?.to_owned())) {
        if text != PASSWORD_PLACEHOLDER && opened.mask.label(&text) == PASSWORD_PLACEHOLDER {
            passwords.add(&text);
        }
    }
    passwords
}

/// Puts the passwords' names in their places first, as the replay will see its screens.
fn script_of(opened: &mut OpenedRun, passwords: &Passwords) -> Result<Script, String> {
    let mask = passwords.mask();
    if !mask.is_empty() {
        opened.events.iter_mut().for_each(|event| mask.apply(event));
        opened.screens.values_mut().for_each(|screen| mask.screen(screen));
        opened.run = Run::fold(&opened.events);
    }
    Script::of(&opened.run, &opened.screens)
}

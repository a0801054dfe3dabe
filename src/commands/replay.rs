//! `harmonyrun replay`, and a recording as `test --replay` takes it too.

use std::path::{Path, PathBuf};

use agent::{CasePlan, Replay};
use events::{Origin, PASSWORD_PLACEHOLDER, ReplayOf, RunStarted, Status, TypedText};
use migrations::{Location, Target, open_run_as_typed};
use script::Script;

use super::options::Recording;
use super::run::Errand;
use super::runs_folder::find;
use crate::config::{Config, Loaded};
use crate::failure::{Exit, Failure, Outcome};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 passed, 1 failed or diverged, 2 wrong usage, 3 unconfirmed or another error, 130 interrupted."
)]
pub struct Arguments {
    /// A run or case that passed, or an MCP client's, by its folder or its id
    run: PathBuf,
    /// Where the phone departs from the recording, let the agent take over
    #[arg(long)]
    heal: bool,
    /// A serial, or address:port [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    #[command(flatten)]
    recording: Recording,
}

/// A run that can be repeated.
pub struct Original {
    pub replay: Replay,
    /// Its own first line.
    pub started: RunStarted,
    reference: ReplayOf,
}

impl Original {
    /// `run_id` is its path among the runs that the replay will be stored with. The error says why it will not do.
    pub fn open(dir: &Path, run_id: Option<String>, config: &Config, heals: bool) -> Result<Self, String> {
        let opened = open_run_as_typed(dir);
        let (run, status) = (&opened.run, opened.run.status());
        if let Some(verdict) = opened.review().verdict.filter(|verdict| *verdict != Status::Passed) {
            return Err(format!("a review has overruled it as {verdict}"));
        }
        if status != Status::Passed && (status, run.started.origin) != (Status::Unjudged, Origin::Mcp) {
            return Err(format!("its status is {status}, and only a pass is worth repeating"));
        }
        if let Some(problem) = opened.problems.first() {
            return Err(format!("it is not whole: {problem}"));
        }
        let script = Script::of(run, &opened.screens)?;
        // A healed replay spent only a part of what the whole takes.
        let tokens = run.started.replay_of.as_ref().map_or(run.totals().tokens(), |first| first.tokens);
        let passwords = script.typed_texts().filter(|text| opened.mask.label(text) == PASSWORD_PLACEHOLDER);
        let passwords = passwords.map(|text| TypedText { text: text.to_owned() }).collect();
        Ok(Self {
            replay: Replay {
                script,
                folder: dir.to_owned(),
                heals,
                patience: config.agent.replay_patience.into(),
            },
            reference: ReplayOf { run_uid: run.started.run_uid.clone(), run_id, tokens, passwords },
            started: opened.run.started,
        })
    }

    /// Those that may declare a `${secret:NAME}`. What an MCP client typed was only ever text.
    pub fn texts_with_secrets(&self) -> impl Iterator<Item = &str> {
        let case = self.started.case.iter();
        let written = case
            .flat_map(|case| [&case.preconditions, &case.steps, &case.expected_result, &case.postconditions]);
        let verify = self.started.case.iter().filter_map(|case| Some(case.verify.as_ref()?.as_str()));
        let typed = self.replay.script.typed_texts().filter(|_| self.started.origin != Origin::Mcp);
        written.filter_map(Option::as_deref).chain(verify).chain(typed)
    }

    /// `started`, as the first line of a replay of this.
    pub fn replayed_as(&self, started: RunStarted) -> RunStarted {
        let model = started.model.filter(|_| self.replay.heals);
        RunStarted { origin: Origin::Replay, model, replay_of: Some(self.reference.clone()), ..started }
    }
}

pub async fn run(arguments: Arguments) -> Outcome {
    let mut loaded = Loaded::load_if_present(arguments.recording.config.as_deref())?;
    arguments.recording.apply(&mut loaded.config);
    loaded.config.device.serial = arguments.device.or(loaded.config.device.serial.take());
    let location = find(Some(arguments.run), arguments.recording.config.as_deref())?;
    let dir = location.target_path();
    if location.target != Target::Run {
        return Err(Failure::usage(format!("{} is not one run", dir.display()))
            .help("to replay a suite: harmonyrun test SUITE --replay"));
    }
    let is_stored_here =
        Location::of(&loaded.config.logging.trajectory_path).is_ok_and(|here| here.root == location.root);
    let unfit = |why| Failure::usage(format!("{} cannot be replayed: {why}", dir.display()));
    let original =
        Original::open(&dir, is_stored_here.then_some(location.path), &loaded.config, arguments.heal)
            .map_err(unfit)?;
    let plan = CasePlan::as_recorded(&original.started, &original.replay.script).map_err(unfit)?;
    let errand = Errand {
        loaded: &loaded,
        farms: None,
        goal: original.started.goal.as_deref().unwrap_or(""),
        answer: None,
        repeats: Some((&original, plan.as_ref())),
        is_on_the_terminal: true,
        writes_html: arguments.recording.html,
    };
    let run = errand.perform(&crate::interrupt::listen()).await?;
    Ok(run.map_or(Exit::Interrupted, |run| Exit::of([run.status()])))
}

//! `harmonyrun replay`.

use std::path::PathBuf;

use events::Mask;
use query::printable;
use runner::{Recording, RunRequest};
use runs::{Location, Target};
use runtime::CasePlan;

use super::options::RecordingArguments;
use super::run::RunOutput;
use super::runs_folder::{locate_path_or_id, whole_store};
use crate::case_history::StoredPasses;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stdout;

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
    /// Print what the replay would check, and touch no phone
    #[arg(long, conflicts_with = "heal")]
    show_checks: bool,
    /// A serial, or address:port [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    #[command(flatten)]
    recording: RecordingArguments,
}

pub async fn run(arguments: Arguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.recording.config.as_deref())?;
    arguments.recording.apply(&mut loaded.config);
    loaded.config.device.serial = arguments.device.or(loaded.config.device.serial.take());
    let location = locate_path_or_id(Some(arguments.run), arguments.recording.config.as_deref())?;
    let dir = location.target_path();
    if location.target != Target::Run {
        return Err(CliError::usage(format!("{} is not one run", dir.display()))
            .help("to replay a suite: harmonyrun test SUITE --replay"));
    }
    let is_stored_here =
        Location::of(&loaded.config.logging.trajectory_path).is_ok_and(|here| here.root == location.root);
    let unfit = |why| CliError::usage(format!("{} cannot be replayed: {why}", dir.display()));
    let run_id = is_stored_here.then(|| location.path.clone());
    let mut original = Recording::open(&dir, run_id, None, &loaded.config, arguments.heal).map_err(unfit)?;
    let secrets = loaded.known_secrets();
    learn_from_other_passes(&mut original, location, &secrets).await;
    if arguments.show_checks {
        show_checks(&original, &secrets);
        return Ok(Exit::Passed);
    }
    let plan = CasePlan::as_recorded(&original.started, &original.replay.script).map_err(unfit)?;
    let goal = original.started.goal.as_deref().unwrap_or("");
    let request = RunRequest { repeats: Some((&original, plan.as_ref())), ..RunRequest::new(&loaded, goal) };
    let output = RunOutput { is_on_the_terminal: true, writes_html: arguments.recording.html };
    let run = output.perform(&request, &crate::interrupt::listen()).await?;
    Ok(run.map_or(Exit::Interrupted, |run| Exit::from_statuses([run.status()])))
}

/// Without the other passes a replay is only stricter, so a folder that cannot be indexed stops nothing.
async fn learn_from_other_passes(original: &mut Recording, location: Location, secrets: &Mask) {
    if !original.can_learn() {
        return;
    }
    let root = location.root.clone();
    match StoredPasses::read(whole_store(location, secrets), root).await {
        Ok(passes) => original.learn_from(&passes),
        Err(error) => tracing::warn!("the case's other passes cannot be read: {error}"),
    }
}

fn show_checks(original: &Recording, secrets: &Mask) {
    let print = |line: String| print_stdout(printable(&secrets.text(&line)));
    for (cue, claim) in original.replay.script.claims() {
        let subject = if claim.text.is_empty() { "The outcome" } else { &claim.text };
        print(format!("Step {}: {subject}", cue.step));
        cue.place.iter().for_each(|place| print(format!("  The phone shows {place}.")));
        claim.checks.iter().for_each(|check| print(format!("  {check}")));
    }
    let verify = original.started.case.as_ref().and_then(|case| case.verify.as_ref());
    let assertions: Vec<serde_json::Value> = verify.and_then(events::Json::parse).unwrap_or_default();
    if !assertions.is_empty() {
        print_stdout("At the end, the case's assertions:");
    }
    assertions.iter().for_each(|assertion| print(format!("  {assertion}")));
}

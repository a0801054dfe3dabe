//! `harmonyrun replay`.

use std::path::PathBuf;

use query::printable;
use runner::{RecordedRun, RunRequest};
use runs::{Location, LocationKind, MediaChoice};

use super::options::RecordingArguments;
use super::run::RunOutput;
use super::runs_folder::locate_anywhere;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stdout;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 passed, 1 failed or diverged, 2 invalid input, 3 unconfirmed or another error, 70 HarmonyRun crashed, 130 interrupted."
)]
pub struct Arguments {
    /// The folder, id or store address of a run or case that passed, or of a run that an MCP client recorded
    run: PathBuf,
    /// Let the agent take over when the screen differs from the recording
    #[arg(long)]
    heal: bool,
    /// Print what the replay would check, without using a phone
    #[arg(long, conflicts_with = "heal")]
    show_checks: bool,
    /// The phone's serial or address:port [default: device.serial, or else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    #[command(flatten)]
    recording: RecordingArguments,
}

pub async fn run(arguments: Arguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.recording.config.as_deref())?;
    arguments.recording.apply(&mut loaded.config);
    loaded.config.device.serial = arguments.device.or(loaded.config.device.serial.take());
    let location = locate_anywhere(Some(arguments.run), arguments.recording.config.as_deref()).await?;
    let named = location.selection();
    if named.kind != LocationKind::Run {
        return Err(CliError::usage(format!("{} is not one run", named.address()))
            .help("to replay a suite: harmonyrun test SUITE --replay"));
    }
    let is_stored_here = Location::of(&loaded.config.logging.trajectory_path)
        .is_ok_and(|here| location.folder().is_some_and(|folder| folder.root == here.root));
    let invalid = |error| CliError::usage(format!("{} cannot be replayed: {error}", named.address()));
    let run_id = is_stored_here.then(|| named.path.clone());
    // A check may compare the screen with a screenshot, so the files are kept until the replay has ended.
    let dir = named.fetch(MediaChoice::Screenshots)?;
    let mut recording = RecordedRun::open(&dir, run_id, &loaded.config, arguments.heal).map_err(invalid)?;
    match location.folder() {
        Some(folder) => recording.learn_from_passes_near(folder),
        None => recording.learn_from_passes_in_store(&named)?,
    }
    if arguments.show_checks {
        let secrets = loaded.known_secrets();
        for line in recording.describe_checks() {
            print_stdout(printable(&secrets.redact_text(&line)));
        }
        return Ok(Exit::Passed);
    }
    let case = recording.case_plan().map_err(invalid)?;
    let request = RunRequest::new(&loaded, recording.goal());
    let request = RunRequest { recording: Some(&recording), case: case.as_ref(), ..request };
    let output = RunOutput { uses_terminal: true, writes_html: arguments.recording.html };
    let run = output.perform(&request, &crate::interrupt::listen()).await?;
    Ok(run.map_or(Exit::Interrupted, |run| Exit::from_statuses([run.status()])))
}

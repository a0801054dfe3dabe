//! `harmonyrun memory`.

use std::path::PathBuf;

use config::LoadedConfig;
use query::printable;
use runner::app_cards::{self, PromoteError};
use runtime::Memory;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, printable_lines};

const PREVIEW_LENGTH: usize = 80;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The config file
    #[arg(short, long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have a model draft an app card from each app's notes
    GenerateCandidates {
        /// Draft a card only for this app
        #[arg(long, value_name = "BUNDLE")]
        app: Option<String>,
        /// Draft cards only for apps with at least this many notes
        #[arg(long, value_name = "N", default_value_t = 1)]
        min_cases: usize,
    },
    /// List the drafted cards, and the tasks that have notes
    List,
    /// Start using a drafted card as its app's card
    Promote {
        /// The app's bundle name
        bundle: String,
        /// Replace the app's current card
        #[arg(long)]
        overwrite: bool,
    },
    /// Delete the notes on a task
    Forget {
        /// The task's key from `memory list`, a case's id, or a goal
        key: String,
    },
}

pub async fn run(Arguments { command, config }: Arguments) -> CliResult {
    let loaded = crate::settings::load_if_present(config.as_deref())?;
    match command {
        Command::GenerateCandidates { app, min_cases } => {
            let drafting = app_cards::draft_cards(&loaded, app.as_deref(), min_cases, |draft| {
                let app = printable(&draft.app_package);
                let tasks = counted(draft.source_case_keys.len(), "task");
                print_stdout(format_args!("{app}, from {tasks}:\n{}\n", printable_lines(&draft.content)));
            });
            print_stderr(match drafting.await? {
                0 => "No app has enough notes. Runs write them while agent.memory.enabled is true.",
                _ => "Read them, and keep one with: harmonyrun memory promote BUNDLE",
            });
        }
        Command::List => list(&loaded.memory()),
        Command::Forget { key } => match loaded.memory().forget(&key).map_err(CliError::error)? {
            0 => return decline(format!("There are no notes on {key}; `memory list` has the keys.")),
            count => print_stdout(format_args!("{} deleted", counted(count, "note"))),
        },
        Command::Promote { bundle, overwrite } => return promote(&loaded, &bundle, overwrite),
    }
    Ok(Exit::Passed)
}

/// Explains why nothing was done. The exit code is 1, because the command itself was valid.
fn decline(reason: String) -> CliResult {
    print_stderr(printable(&reason));
    Ok(Exit::Failed)
}

fn promote(loaded: &LoadedConfig, bundle: &str, overwrite: bool) -> CliResult {
    let Some(draft) = loaded.memory().candidates().into_iter().find(|draft| draft.app_package == bundle)
    else {
        return decline(format!(
            "There is no candidate for {bundle}; `memory generate-candidates` drafts one."
        ));
    };
    match app_cards::promote(&draft, &loaded.app_cards_folder(), overwrite) {
        Ok(card) => {
            print_stdout(format_args!("{}\n\nSaved as {}", printable_lines(&draft.content), card.display()));
            Ok(Exit::Passed)
        }
        Err(PromoteError::CardExists) => {
            decline(format!("{bundle} has a card already; --overwrite replaces it."))
        }
        Err(PromoteError::InvalidList(error)) => Err(error.into()),
        Err(error @ PromoteError::Write { .. }) => Err(CliError::error(error)),
    }
}

fn preview(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(PREVIEW_LENGTH).collect()
}

fn list(memory: &Memory) {
    let drafts = memory.candidates();
    print_stdout(counted(drafts.len(), "candidate"));
    for draft in drafts {
        let tasks = counted(draft.source_case_keys.len(), "task");
        print_stdout(printable(&format!("  {}  {tasks}  {}", draft.app_package, preview(&draft.content))));
    }
    let notes = memory.notes();
    print_stdout(counted(notes.len(), "note"));
    for task_notes in notes.chunk_by(|one, next| one.memory_key == next.memory_key) {
        let newest = &task_notes[task_notes.len() - 1];
        let goal = newest.goal.as_deref().map(|goal| format!(" ({})", preview(goal))).unwrap_or_default();
        let count = counted(task_notes.len(), "note");
        print_stdout(printable(&format!(
            "  {}{goal}  {count}  {}",
            newest.memory_key,
            preview(&newest.text)
        )));
    }
}

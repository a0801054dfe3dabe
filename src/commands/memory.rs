//! `harmonyrun memory`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use events::write_whole;
use query::printable;
use runs::folder_name;
use runtime::{Memory, Note, Role, draft_card};
use serde_json::{Map, Value};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, printable_lines};
use config::{LoadedConfig, text_file};

const PREVIEW_LETTERS: usize = 80;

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
    /// Have a model draft a card for each app from its notes
    GenerateCandidates {
        /// Only for this app
        #[arg(long, value_name = "BUNDLE")]
        app: Option<String>,
        /// Only for apps with at least so many notes
        #[arg(long, value_name = "N", default_value_t = 1)]
        min_cases: usize,
    },
    /// List the drafted cards, and the tasks that have notes
    List,
    /// Make a drafted card the app's card
    Promote {
        bundle: String,
        /// Replace the card that it has
        #[arg(long)]
        overwrite: bool,
    },
    /// Delete the notes on a task
    Forget {
        /// As `list` prints it, or a case's id, or a goal
        key: String,
    },
}

pub async fn run(Arguments { command, config }: Arguments) -> CliResult {
    let loaded = crate::settings::load_if_present(config.as_deref())?;
    let memory = loaded.memory();
    let declined = |why: String| {
        print_stderr(printable(&why));
        Ok(Exit::Failed)
    };
    match command {
        Command::GenerateCandidates { app, min_cases } => generate(&loaded, &memory, app, min_cases).await?,
        Command::List => list(&memory),
        Command::Forget { key } => match memory.forget(&key).map_err(CliError::error)? {
            0 => return declined(format!("There are no notes on {key}; `memory list` has the keys.")),
            count => print_stdout(format_args!("{} deleted", counted(count, "note"))),
        },
        Command::Promote { bundle, overwrite } => {
            let Some(candidate) =
                memory.candidates().into_iter().find(|candidate| candidate.app_package == bundle)
            else {
                return declined(format!(
                    "There is no candidate for {bundle}; `memory generate-candidates` drafts one."
                ));
            };
            let Some(card) = promote(
                &loaded.variables.user_folder.join("app_cards"),
                &bundle,
                &candidate.content,
                overwrite,
            )?
            else {
                return declined(format!("{bundle} has a card already; --overwrite replaces it."));
            };
            print_stdout(format_args!(
                "{}\n\nThat is now {}",
                printable_lines(&candidate.content),
                card.display()
            ));
        }
    }
    Ok(Exit::Passed)
}

async fn generate(
    loaded: &LoadedConfig,
    memory: &Memory,
    wanted: Option<String>,
    fewest: usize,
) -> CliResult<()> {
    let (notes, mut by_app) = (memory.notes(), BTreeMap::<_, Vec<&Note>>::new());
    for (note, app) in notes.iter().filter_map(|note| Some((note, note.app_package.as_ref()?))) {
        by_app.entry(app).or_default().push(note);
    }
    by_app.retain(|app, notes| {
        !app.is_empty() && notes.len() >= fewest && wanted.as_ref().is_none_or(|wanted| wanted == *app)
    });
    if by_app.is_empty() {
        print_stderr("No app has enough notes. Runs write them while agent.memory.enabled is true.");
        return Ok(());
    }
    let (model, options, prompts) =
        (loaded.models(&[Role::Summarizer])?.main, loaded.config.call_options(), loaded.prompts()?);
    for (app, notes) in by_app {
        let candidate = draft_card(app, notes, &loaded.known_secrets(), &prompts, (&model, &options))
            .await
            .map_err(CliError::error)?;
        memory.propose(&candidate).map_err(CliError::error)?;
        print_stdout(format_args!(
            "{}, from {}:\n{}\n",
            printable(app),
            counted(candidate.source_case_keys.len(), "task"),
            printable_lines(&candidate.content)
        ));
    }
    print_stderr("Read them, and keep one with: harmonyrun memory promote BUNDLE");
    Ok(())
}

fn list(memory: &Memory) {
    let preview = |text: &str| {
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(PREVIEW_LETTERS)
            .collect::<String>()
    };
    let (candidates, notes) = (memory.candidates(), memory.notes());
    print_stdout(counted(candidates.len(), "candidate"));
    for candidate in candidates {
        let sources = counted(candidate.source_case_keys.len(), "task");
        print_stdout(printable(&format!(
            "  {}  {sources}  {}",
            candidate.app_package,
            preview(&candidate.content)
        )));
    }
    print_stdout(counted(notes.len(), "note"));
    for notes in notes.chunk_by(|one, next| one.memory_key == next.memory_key) {
        let newest = &notes[notes.len() - 1];
        let goal = newest.goal.as_deref().map(|goal| format!(" ({})", preview(goal))).unwrap_or_default();
        print_stdout(printable(&format!(
            "  {}{goal}  {}  {}",
            newest.memory_key,
            counted(notes.len(), "note"),
            preview(&newest.text)
        )));
    }
}

/// Returns the card's path, or `None` if the app has one that is to be kept.
fn promote(folder: &Path, bundle: &str, content: &str, overwrites: bool) -> CliResult<Option<PathBuf>> {
    let (map_file, name) = (folder.join("app_cards.json"), format!("{}.md", folder_name(bundle)));
    let text = if map_file.exists() { text_file::read(&map_file)? } else { "{}".to_owned() };
    let mut map: Map<String, Value> = serde_json::from_str(&text)
        .map_err(|error| CliError::usage(format!("{}: {error}", map_file.display())))?;
    let card = folder.join(&name);
    if !overwrites && (card.exists() || map.contains_key(bundle)) {
        return Ok(None);
    }
    map.insert(bundle.to_owned(), name.into());
    let write = || {
        std::fs::create_dir_all(folder)?;
        write_whole(&card, format!("{content}\n"))?;
        write_whole(&map_file, format!("{:#}\n", Value::Object(map)))
    };
    write().map_err(|error| CliError::error(format!("cannot write in {}: {error}", folder.display())))?;
    Ok(Some(card))
}

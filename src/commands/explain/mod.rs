//! `harmonyrun show`, `compare` and `review`. Each answer is made as JSON, and the text is told from that.

pub(super) mod facts;
mod text;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use events::{Blame, NoteAdded, Status};
use runs::{NoteError, Target, open_run};
use serde_json::Value;

use super::runs_folder::{known_secrets, locate_path_or_id, newest_in};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout, printable_lines};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
struct Output {
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ShowArguments {
    /// A run or suite run, by its folder or its id; of a folder of runs, the newest [default: logging.trajectory_path]
    run: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(
    after_help = "The order does not matter: the baseline is the run that passed, or else the earlier."
)]
pub struct CompareArguments {
    /// A run or suite run, by its folder or its id
    a: PathBuf,
    /// Another of the same sort
    b: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ReviewArguments {
    /// A run, by its folder or its id
    run: PathBuf,
    /// What you found
    note: Option<String>,
    /// Where the fault lies
    #[arg(long, value_parser = one_of(Blame::ALL, Blame::as_str))]
    blame: Option<Blame>,
    /// Overrule its verdict; the original stays in its log
    #[arg(long, value_parser = one_of(&[Status::Passed, Status::Failed, Status::Error], Status::as_str))]
    verdict: Option<Status>,
    /// Accept a healed replay, which makes it the case's recording
    #[arg(long, conflicts_with = "verdict")]
    accept: bool,
    /// Your name
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |word: String| {
        *all.iter().find(|choice| name(**choice) == word).expect("only these pass the parser")
    };
    PossibleValuesParser::new(all.iter().copied().map(name)).map(find)
}

impl Output {
    fn print(&self, facts: &Value, print_stderr: fn(&Value) -> String) -> CliResult {
        match self.format {
            Format::Json => print_stdout(format_args!("{facts:#}")),
            Format::Text => print_stdout(printable_lines(&print_stderr(facts))),
        }
        Ok(Exit::Passed)
    }
}

pub async fn show(ShowArguments { run, output }: ShowArguments) -> CliResult {
    let secrets = known_secrets(output.config.as_deref())?;
    let location = newest_in(locate_path_or_id(run, output.config.as_deref())?, &secrets).await?;
    match location.target {
        Target::Run => output.print(&facts::of_run(&location.target_path(), &secrets), text::of_run),
        _ => output.print(&facts::of_suite_run(&location.target_path(), &secrets), text::of_suite_run),
    }
}

pub fn compare(CompareArguments { a, b, output }: CompareArguments) -> CliResult {
    let (a, b) = (
        locate_path_or_id(Some(a), output.config.as_deref())?,
        locate_path_or_id(Some(b), output.config.as_deref())?,
    );
    let print_stderr = if a.target == Target::Run { text::of_two_runs } else { text::of_two_suite_runs };
    output.print(&facts::of_two(&a, &b, &known_secrets(output.config.as_deref())?)?, print_stderr)
}

pub fn review(
    ReviewArguments { run, note, blame, verdict, accept, author, config }: ReviewArguments,
) -> CliResult {
    let verdict = verdict.or(accept.then_some(Status::Passed));
    let location = locate_path_or_id(Some(run), config.as_deref())?;
    let dir = location.target_path();
    if location.target != Target::Run {
        return Err(CliError::usage(format!("{} is not one run", dir.display())));
    }
    let opened = open_run(&dir, &known_secrets(config.as_deref())?);
    if accept && opened.run.healed().is_none() {
        return Err(CliError::usage(format!(
            "{} is no healed pass, so there is no change to accept",
            dir.display()
        )));
    }
    match opened.add_note(&dir, None, NoteAdded { text: note.unwrap_or_default(), author, blame, verdict }) {
        Ok(_) => {
            print_stderr("Your review is stored with the run.");
            Ok(Exit::Passed)
        }
        Err(error @ NoteError::Invalid(_)) => Err(CliError::usage(error)),
        Err(error) => Err(CliError::error(error)),
    }
}

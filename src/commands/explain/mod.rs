//! `harmonyrun show`, `compare` and `review`.

use std::path::PathBuf;

use analysis::{CompareError, NumberFormats, Report};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use events::{Blame, NoteAdded, Status};
use index::StoreLocation;
use runs::{LocationKind, MediaChoice, NoteError, open_redacted_run};

use super::runs_folder::{imported_baseline_of, known_secrets, locate_anywhere, newest_in};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, printable_lines, wording};

const HOW_TO_LIST_RUNS: &str = "list them with: harmonyrun sql \"SELECT run_id, suite_run_id FROM runs\"";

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
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
struct Source {
    /// The team store or folder of runs in which ids are looked up
    #[arg(long, value_name = "STORE")]
    from: Option<PathBuf>,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

impl Source {
    async fn locate(&self, run: Option<PathBuf>) -> CliResult<StoreLocation> {
        let path = match (&self.from, run) {
            (Some(from), Some(id)) => Some(from.join(id)),
            (from, run) => run.or(from.clone()),
        };
        locate_anywhere(path, self.config.as_deref()).await
    }
}

#[derive(clap::Args)]
pub struct ShowArguments {
    /// The folder, id or store address of a run or suite run. Given a folder of runs, the newest is shown [default: logging.trajectory_path]
    run: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(
    after_help = "The order does not matter. The baseline is the run that passed. If both or neither passed, it is the earlier run."
)]
pub struct CompareArguments {
    /// The folder, id or store address of a run or suite run
    a: PathBuf,
    /// The run or suite run to compare it with
    b: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ReviewArguments {
    /// The folder, id or store address of a run
    run: PathBuf,
    /// A note on what you found
    note: Option<String>,
    /// What caused the failure
    #[arg(long, value_parser = one_of(Blame::ALL, Blame::as_str))]
    blame: Option<Blame>,
    /// Overrule the run's verdict. The original verdict stays in its log
    #[arg(long, value_parser = one_of(&[Status::Passed, Status::Failed, Status::Error], Status::as_str))]
    verdict: Option<Status>,
    /// Accept a healed replay, which makes it the case's recording
    #[arg(long, conflicts_with = "verdict")]
    accept: bool,
    /// Your name
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    #[command(flatten)]
    source: Source,
}

/// Returns a parser that accepts the name of any of `choices`.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |word: String| {
        *choices.iter().find(|choice| name(**choice) == word).expect("only these pass the parser")
    };
    PossibleValuesParser::new(choices.iter().copied().map(name)).map(find)
}

impl Output {
    fn print(&self, report: &Report) -> CliResult {
        let formats = NumberFormats { count: counted, duration: wording::seconds, usage: wording::usage };
        match self.format {
            Format::Json => print_stdout(format_args!("{:#}", serde_json::json!(report))),
            Format::Text => print_stdout(printable_lines(&report.to_text(&formats))),
        }
        Ok(Exit::Passed)
    }
}

impl From<CompareError> for CliError {
    fn from(error: CompareError) -> Self {
        match error {
            CompareError::NotComparable => Self::usage(error).help(HOW_TO_LIST_RUNS),
            CompareError::Unreadable { .. } => Self::usage(error),
            CompareError::Open(error) => error.into(),
        }
    }
}

pub async fn show(ShowArguments { run, output }: ShowArguments) -> CliResult {
    let secrets = known_secrets(output.source.config.as_deref())?;
    let location = newest_in(output.source.locate(run).await?, &secrets).await?;
    let baseline = imported_baseline_of(&location, &secrets).await?;
    output.print(&Report::show(&location.selection(), baseline.as_ref(), &secrets)?)
}

pub async fn compare(CompareArguments { a, b, output }: CompareArguments) -> CliResult {
    let one = output.source.locate(Some(a)).await?.selection();
    let other = output.source.locate(Some(b)).await?.selection();
    output.print(&Report::compare(&one, &other, &known_secrets(output.source.config.as_deref())?)?)
}

pub async fn review(
    ReviewArguments { run, note, blame, verdict, accept, author, source }: ReviewArguments,
) -> CliResult {
    let run = source.locate(Some(run)).await?.selection();
    if run.kind != LocationKind::Run {
        let kind = if run.kind == LocationKind::SuiteRun { "a suite run" } else { "a folder of runs" };
        let message = format!("{} is {kind}, but `review` takes one run at a time", run.address());
        return Err(CliError::usage(message).help(format!("name one of its runs; {HOW_TO_LIST_RUNS}")));
    }
    let opened = open_redacted_run(&run.fetch(MediaChoice::None)?, &known_secrets(source.config.as_deref())?);
    if accept && opened.run.healed().is_none() {
        let message =
            format!("{} is not a healed replay that passed, so there is no change to accept", run.address());
        return Err(CliError::usage(message));
    }
    let verdict = if accept { Some(Status::Passed) } else { verdict };
    match run.store.add_note(
        &run.path,
        &opened,
        None,
        NoteAdded { text: note.unwrap_or_default(), author, blame, verdict },
    ) {
        Ok(()) => {
            print_stderr("Your review is stored with the run.");
            Ok(Exit::Passed)
        }
        Err(error @ NoteError::Invalid(_)) => Err(CliError::usage(error)),
        Err(NoteError::Open(error)) => Err(error.into()),
        Err(error) => Err(CliError::error(error)),
    }
}

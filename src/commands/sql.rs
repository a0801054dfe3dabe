//! `harmonyrun sql`.

use std::fmt::Write as _;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use query::{EXAMPLES, Format, Limits, QueryError, ResultWriter, Store, TABLES, VIEWS};

use super::runs_folder::{known_secrets, locate_anywhere, store_of};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, warn_about_problems};

#[derive(clap::Args)]
#[command(after_help = tables_and_examples())]
pub struct Arguments {
    /// One read-only statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// A folder of runs, a suite, a suite run, a run, or a team's store [default: logging.trajectory_path]
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Have this Ballista scheduler ask a team's store, as in df://host:50050; needs a build with the feature `cluster`
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// [default: by the ending of the output file, else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FormatName>,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Stop a query that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Table,
    Csv,
    Json,
    Parquet,
}

fn tables_and_examples() -> String {
    let mut help = String::from("Tables:\n");
    for table in TABLES {
        _ = writeln!(help, "  {:<20}{}", table.name, table.meaning);
        let names: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        names.chunks(6).for_each(|line| _ = writeln!(help, "{:22}  {}", "", line.join(" ")));
    }
    help += "\nViews:\n";
    VIEWS.iter().for_each(|view| _ = writeln!(help, "  {:<20}{}", view.name, view.meaning));
    help += "\nExamples:";
    for example in EXAMPLES.iter().take(4) {
        _ = write!(
            help,
            "\n  # {}\n  harmonyrun sql \"{}\"",
            example.question,
            example.sql.replace('\n', "\n    ")
        );
    }
    help
}

pub async fn run(arguments: Arguments) -> CliResult {
    let query = if arguments.query == "-" { read_standard_input()? } else { arguments.query };
    let ending = || clap::ValueEnum::from_str(arguments.output.as_ref()?.extension()?.to_str()?, true).ok();
    let is_text_file =
        |file: &&PathBuf| file.extension().is_none_or(|ending| ending.eq_ignore_ascii_case("txt"));
    if let Some(file) = arguments
        .output
        .as_ref()
        .filter(|file| arguments.format.or_else(ending).is_none() && !is_text_file(file))
    {
        return Err(CliError::usage(format!("the ending of {} names no format", file.display()))
            .help("end it in .csv, .json, .parquet or .txt, or pass --format"));
    }
    let format = match arguments.format.or_else(ending).unwrap_or(FormatName::Table) {
        FormatName::Table => Format::Table,
        FormatName::Csv => Format::Csv,
        FormatName::Json => Format::Json,
        FormatName::Parquet if arguments.output.is_none() && io::stdout().is_terminal() => {
            return Err(CliError::usage("Parquet is not text, so it is not written to a terminal")
                .help("name a file with -o"));
        }
        FormatName::Parquet => Format::Parquet,
    };
    let from = match arguments.cluster {
        Some(_) => Some(store_for_a_cluster(arguments.from, arguments.config.as_deref())?),
        None => arguments.from,
    };
    let secrets = known_secrets(arguments.config.as_deref())?;
    let (location, archive) = locate_anywhere(from, arguments.config).await?;
    let folder =
        archive.as_ref().map_or_else(|| location.root.join(&location.path), |archive| archive.name().into());
    let store = store_of(location, &secrets).backed_by(archive);
    #[cfg(feature = "cluster")]
    let store = match &arguments.cluster {
        Some(scheduler) => store.on_cluster(Some(super::cluster::answering(scheduler).await?)),
        None => store,
    };
    let store = Arc::new(store);
    let question = Question {
        store,
        folder,
        query: &query,
        format,
        limits: Limits { time: Duration::from_secs(arguments.timeout.into()), ..Limits::default() },
    };

    let answered = match &arguments.output {
        Some(file) => question.answer_into_file(file).await,
        None => {
            let width = console::Term::stdout()
                .size_checked()
                .map(|(_, columns)| columns.into())
                .filter(|_| io::stdout().is_terminal());
            question.answer(io::stdout(), width).await.map(drop)
        }
    };
    match answered {
        Ok(()) => Ok(Exit::Passed),
        Err(QueryError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(Exit::Passed),
        Err(error) => Err(failure(error, &query)),
    }
}

fn store_for_a_cluster(from: Option<PathBuf>, config: Option<&Path>) -> CliResult<PathBuf> {
    if !cfg!(feature = "cluster") {
        return Err(CliError::usage("this build has no cluster")
            .help("build it with --features cluster; docs/team.md says how"));
    }
    let configured = crate::settings::load_if_present(config)?.config.team.url.map(PathBuf::from);
    let store = from.or(configured).filter(|from| index::is_a_store(from));
    store.ok_or_else(|| {
        CliError::usage("a cluster reads a team's store").help("name one with --from, or set team.url")
    })
}

fn read_standard_input() -> CliResult<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(1 << 20)
        .read_to_end(&mut bytes)
        .map_err(|error| CliError::usage(format!("cannot read the query: {error}")))?;
    Ok(events::decode_text(&bytes).0.into_owned())
}

struct Question<'a> {
    store: Arc<Store>,
    folder: PathBuf,
    query: &'a str,
    format: Format,
    limits: Limits,
}

impl Question<'_> {
    /// Returns the number of rows.
    async fn answer(
        &self,
        out: impl Write + Send,
        terminal_width: Option<usize>,
    ) -> Result<usize, QueryError> {
        let mut writer = ResultWriter::new(self.format, BufWriter::new(out), terminal_width);
        let snapshot = self.store.query(self.query, self.limits, &mut writer).await?;
        let rows = writer.finish()?;
        warn_about_problems(&snapshot.problems);
        if snapshot.run_count == 0 {
            tracing::warn!("there are no runs in {}", self.folder.display());
        }
        Ok(rows)
    }

    /// The file is replaced only by a whole answer.
    async fn answer_into_file(&self, file: &Path) -> Result<(), QueryError> {
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {}", file.display(), error.kind()));
        // A device or a pipe, such as /dev/null, must be written and not replaced.
        if file.metadata().is_ok_and(|existing| !existing.is_file()) {
            return self.answer(std::fs::File::create(file).map_err(named)?, None).await.map(drop);
        }
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new()
            .make_in(folder, |path| std::fs::File::create_new(path))
            .map_err(named)?;
        if self.format == Format::Csv {
            // Without this mark, Excel reads Chinese in the system's own encoding.
            draft.as_file().write_all("\u{feff}".as_bytes())?;
        }
        let rows = self.answer(draft.as_file(), None).await?;
        draft.persist(file).map_err(|refused| named(refused.error))?;
        print_stderr(format_args!("{} written to {}", counted(rows, "row"), file.display()));
        Ok(())
    }
}

fn failure(error: QueryError, query: &str) -> CliError {
    let pointer = error
        .pointer_into(query)
        .map(|pointer| format!("\n  {}", pointer.replace('\n', "\n  ")))
        .unwrap_or_default();
    match error {
        QueryError::Invalid { message, hint, .. } => CliError::usage(message + &pointer)
            .help(hint.as_deref().unwrap_or("`harmonyrun sql --help` lists the tables")),
        QueryError::TimedOut(_) => CliError::usage(error).help("or allow more time with --timeout"),
        QueryError::Refused | QueryError::Output(_) => CliError::usage(error),
        QueryError::Unreadable(_) | QueryError::Index(_) => CliError::error(error),
    }
}

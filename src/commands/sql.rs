//! `harmonyrun sql`.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use index::{Freshness, TABLES};
use query::{EXAMPLES, OutputFormat, QueryError, QueryLimits, ResultWriter, Store, VIEWS, Watchdog};
use tokio_util::sync::CancellationToken;

use super::runs_folder::{known_secrets, locate_anywhere, store_of};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, warn_about_problems};

const MAX_QUERY_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = tables_and_examples())]
pub struct Arguments {
    /// One read-only SQL statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// The runs to query: a runs folder, a suite's folder, a suite run or a run, also in a team store [default: logging.trajectory_path]
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Query a team store through this Ballista scheduler, such as df://host:50050. Needs a build with the feature `cluster`
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// The output format [default: from the output file's extension, or else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FormatName>,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Check every run first. In a large folder, a log that another program edited can otherwise go unseen for ten minutes
    #[arg(long)]
    fresh: bool,
    /// Stop a query that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The config file that sets the default runs folder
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
        _ = writeln!(help, "  {:<20}{}", table.name, table.description);
        let names: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        for line in names.chunks(6) {
            _ = writeln!(help, "{:22}  {}", "", line.join(" "));
        }
    }
    help += "\nViews:\n";
    for view in &VIEWS {
        _ = writeln!(help, "  {:<20}{}", view.name, view.description);
    }
    help += "\nExamples:";
    for example in EXAMPLES.iter().take(4) {
        let sql = example.sql.replace('\n', "\n    ");
        _ = write!(help, "\n  # {}\n  harmonyrun sql \"{sql}\"", example.question);
    }
    help
}

pub async fn run(arguments: Arguments) -> CliResult {
    let query = if arguments.query == "-" { read_standard_input()? } else { arguments.query };
    let format = choose_format(arguments.format, arguments.output.as_deref())?;
    let from = match arguments.cluster {
        Some(_) => Some(store_for_a_cluster(arguments.from, arguments.config.as_deref())?),
        None => arguments.from,
    };
    let secrets = known_secrets(arguments.config.as_deref())?;
    let time = Duration::from_secs(arguments.timeout.into());
    let interrupted = crate::interrupt::listen();
    // The watchdog comes before the store, so that the store's downloads are in its temporary folder.
    let watchdog = Watchdog::new(QueryLimits { time, ..QueryLimits::default() }).map_err(CliError::error)?;
    let draft = Arc::new(OnceLock::new());
    exit_when_interrupted(interrupted, &watchdog, draft.clone());
    let location = locate_anywhere(from, arguments.config.as_deref()).await?;
    let folder = location.selection().address().into();
    let freshness = if arguments.fresh { Freshness::FullScan } else { Freshness::Usual };
    let store = store_of(location, &secrets).with_freshness(freshness);
    #[cfg(feature = "cluster")]
    let store = match &arguments.cluster {
        Some(scheduler) => store.on_cluster(Some(super::cluster::check_scheduler(scheduler).await?)),
        None => store,
    };
    let request = QueryRequest { store: Arc::new(store), folder, query: &query, format, watchdog, draft };
    let result = match &arguments.output {
        Some(file) => request.write_to_file(file).await,
        None => {
            let size = console::Term::stdout().size_checked().filter(|_| io::stdout().is_terminal());
            request.write_to(io::stdout(), size.map(|(_, columns)| columns.into())).await.map(drop)
        }
    };
    match result {
        Ok(()) => Ok(Exit::Passed),
        Err(QueryError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(Exit::Passed),
        Err(error) => Err(to_cli_error(error, &query)),
    }
}

/// Makes a signal delete the temporary files and end the process, whatever the store, query or output is doing.
fn exit_when_interrupted(interrupted: CancellationToken, watchdog: &Watchdog, draft: Arc<OnceLock<PathBuf>>) {
    let temporary_folder = watchdog.temporary_folder();
    tokio::spawn(async move {
        interrupted.cancelled().await;
        _ = draft.get().map(fs::remove_file);
        temporary_folder.delete();
        std::process::exit(Exit::Interrupted as i32);
    });
}

fn choose_format(option: Option<FormatName>, output: Option<&Path>) -> CliResult<OutputFormat> {
    let extension = output.and_then(Path::extension).map(|extension| extension.to_string_lossy());
    let name = match (option, output.zip(extension)) {
        (Some(name), _) => name,
        (None, Some((file, extension))) if !extension.eq_ignore_ascii_case("txt") => {
            clap::ValueEnum::from_str(&extension, true).map_err(|_| {
                CliError::usage(format!("the extension of {} names no format", file.display()))
                    .help("end it in .csv, .json, .parquet or .txt, or pass --format")
            })?
        }
        (None, _) => FormatName::Table,
    };
    match name {
        FormatName::Table => Ok(OutputFormat::Table),
        FormatName::Csv => Ok(OutputFormat::Csv),
        FormatName::Json => Ok(OutputFormat::Json),
        FormatName::Parquet if output.is_none() && io::stdout().is_terminal() => {
            Err(CliError::usage("Parquet is not text, so it is not written to a terminal")
                .help("name a file with -o"))
        }
        FormatName::Parquet => Ok(OutputFormat::Parquet),
    }
}

fn store_for_a_cluster(from: Option<PathBuf>, config: Option<&Path>) -> CliResult<PathBuf> {
    if !cfg!(feature = "cluster") {
        return Err(CliError::usage("this build has no cluster")
            .help("build it with --features cluster; docs/team.md says how"));
    }
    let configured = crate::settings::load_if_present(config)?.config.team.url.map(PathBuf::from);
    let store = from.or(configured).filter(|from| index::is_in_team_store(from));
    store.ok_or_else(|| {
        CliError::usage("a cluster reads a team's store").help("name one with --from, or set team.url")
    })
}

fn read_standard_input() -> CliResult<String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_QUERY_BYTES).read_to_end(&mut bytes);
    read.map_err(|error| CliError::usage(format!("cannot read the query: {error}")))?;
    Ok(events::decode_text(&bytes).0.into_owned())
}

struct QueryRequest<'a> {
    store: Arc<Store>,
    folder: PathBuf,
    query: &'a str,
    format: OutputFormat,
    watchdog: Watchdog,
    /// The unfinished output file, which Ctrl-C deletes.
    draft: Arc<OnceLock<PathBuf>>,
}

impl QueryRequest<'_> {
    /// Runs the query, and returns the number of rows. `width` is that of the terminal, if `out` is one.
    async fn write_to(
        &self,
        out: impl Write + Send + 'static,
        width: Option<usize>,
    ) -> Result<usize, QueryError> {
        let writer = ResultWriter::new(self.format, BufWriter::new(self.watchdog.untimed(out)), width);
        let (snapshot, rows) = self.watchdog.query(&self.store, self.query, writer).await?;
        warn_about_problems(&snapshot.problems, snapshot.problem_count);
        if snapshot.run_count == 0 {
            tracing::warn!(
                "there are no runs in {}; {}",
                self.folder.display(),
                super::runs_folder::readable_formats()
            );
        }
        Ok(rows)
    }

    /// Replaces the file only after the whole result has been written.
    async fn write_to_file(&self, file: &Path) -> Result<(), QueryError> {
        let with_file_name =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {}", file.display(), error.kind()));
        // A device or a pipe, such as /dev/null, must be written and not replaced.
        if file.metadata().is_ok_and(|existing| !existing.is_file()) {
            return self.write_to(File::create(file).map_err(with_file_name)?, None).await.map(drop);
        }
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map_err(with_file_name)?;
        _ = self.draft.set(draft.path().to_owned());
        if self.format == OutputFormat::Csv {
            // Without this byte order mark, Excel reads Chinese in the system's own encoding.
            draft.as_file().write_all("\u{feff}".as_bytes())?;
        }
        let rows = self.write_to(draft.as_file().try_clone()?, None).await?;
        draft.persist(file).map_err(|refused| with_file_name(refused.error))?;
        print_stderr(format_args!("{} written to {}", counted(rows, "row"), file.display()));
        Ok(())
    }
}

fn to_cli_error(error: QueryError, query: &str) -> CliError {
    let pointer = error.pointer_into(query).map(|pointer| format!("\n{pointer}").replace('\n', "\n  "));
    match error {
        QueryError::Invalid { message, hint, .. } => CliError::usage(message + &pointer.unwrap_or_default())
            .help(hint.as_deref().unwrap_or("`harmonyrun sql --help` lists the tables")),
        QueryError::TimedOut(_) => CliError::usage(error).help("or allow more time with --timeout"),
        QueryError::Refused | QueryError::OutOfMemory | QueryError::Output(_) => CliError::usage(error),
        QueryError::Unreadable(_) | QueryError::Index(_) | QueryError::Failed(_) => CliError::error(error),
    }
}

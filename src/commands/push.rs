//! `harmonyrun push`.

use std::path::{Path, PathBuf};

use config::LoadedConfig;
use index::{DetailLevel, PushReport, PushSettings, StoreClient};
use indicatif::HumanBytes;
use query::printable;
use runs::Location;

use super::runs_folder::locate;
use crate::error::{CliError, CliResult, Exit};
use crate::settings::{load_if_present, open_team_store, push_detail};
use crate::terminal::{counted, print_stdout, progress, warn_about_problems};

/// Above this number of records, compacting is suggested, because each record costs every reader one request.
const MAX_UNCOMPACTED_RECORDS: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to upload: a runs folder, a suite's folder, a suite run or a run [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// The team store: s3://BUCKET/PREFIX, or a shared folder [default: team.url]
    url: Option<String>,
    /// Leave out screenshots and videos, which are never redacted
    #[arg(long)]
    no_media: bool,
    /// Upload only the data for SQL and for lists. The viewer cannot open such a run
    #[arg(long, conflicts_with = "no_media")]
    rows_only: bool,
    /// Replace the stored runs by these, even if they look unchanged. Use it after setting a new secret
    #[arg(long)]
    again: bool,
    /// The config file

    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub async fn run(
    Arguments { mut path, mut url, no_media, rows_only, again, config }: Arguments,
) -> CliResult {
    if url.is_none() {
        url = path.take_if(|path| index::is_team_store(path)).map(|path| path.to_string_lossy().into_owned());
    }
    let loaded = load_if_present(config.as_deref())?;
    let location = locate(path, config)?;
    let url = url.or(loaded.config.team.url.clone()).ok_or_else(|| {
        CliError::usage("there is no store to push to").help("name one after the path, or set team.url")
    })?;
    let detail = if rows_only {
        DetailLevel::Rows
    } else if no_media {
        DetailLevel::Logs
    } else {
        push_detail(&loaded)
    };
    let settings = PushSettings { detail, secrets: loaded.known_secrets(), replaces_all: again };
    let pushed = push(&location, &open_team_store(&loaded, &url, true).await?, settings).await?;
    print_stdout(describe(&pushed, &url));
    Ok(if pushed.rejected.is_empty() { Exit::Passed } else { Exit::Error })
}

async fn push(
    location: &Location,
    store_client: &StoreClient,
    settings: PushSettings,
) -> CliResult<PushReport> {
    if store_client.is_new {
        match std::path::absolute(&store_client.name).ok().filter(|_| !store_client.name.contains("://")) {
            Some(folder) => tracing::info!("made a new store in the folder {}", folder.display()),
            None => tracing::info!("made a new store at {}", store_client.name),
        }
    }
    let pushed = index::push(location, store_client, settings, progress("Pushing")).await;
    let pushed = pushed.map_err(|error| match error {
        index::StoreError::Invalid(_) => error.into(),
        _ => CliError::from(error).help("readers never see a partly uploaded run; push again to finish"),
    })?;
    warn_about_problems(&pushed.problems, pushed.problems.len());
    for (path, reason) in &pushed.rejected {
        tracing::warn!("{} is left out: {reason}", printable(path));
    }
    for path in &pushed.conflicts {
        tracing::warn!(
            "{} differs from the copy that the store has, which is kept; if yours is the right one, run: \
            harmonyrun push {} {} --again",
            printable(path),
            export::shell_argument(&location.root.join(path)),
            export::shell_argument(Path::new(&store_client.name))
        );
    }
    if pushed.records > MAX_UNCOMPACTED_RECORDS {
        tracing::info!("the store would open faster after: harmonyrun compact {}", store_client.name);
    }
    Ok(pushed)
}

fn describe(pushed: &PushReport, url: &str) -> String {
    let counts = format!("{} and {}", counted(pushed.runs, "run"), counted(pushed.notes, "note"));
    let mut text = format!("{counts} pushed to {url}, {}", HumanBytes(pushed.bytes));
    for (count, state) in [(pushed.already_stored, "there already"), (pushed.running, "still running")] {
        if count > 0 {
            text += &format!("; {count} {state}");
        }
    }
    text
}

/// Pushes a finished suite run if `team.push` is on. An error is only a warning, so that it cannot change the verdict.
pub async fn push_suite_run(dir: &Path, loaded: &LoadedConfig) {
    let Some(url) = loaded.config.team.url.as_ref().filter(|_| loaded.config.team.push) else { return };
    let pushing = async {
        let root = dunce::canonicalize(&loaded.config.logging.trajectory_path).map_err(CliError::error)?;
        let mut location = Location::of(dir).map_err(CliError::error)?;
        // The suite run's id in the store is its path in the configured runs folder, however `dir` is written.
        if let Some(id) = runs::RunId::from_path(&root, &location.target_path()) {
            location.path = id;
            location.root = root;
        }
        // Only a bucket is created here, because a share that is not mounted looks like an empty folder.
        let store_client = open_team_store(loaded, url, url.to_lowercase().starts_with("s3://")).await?;
        let settings = PushSettings {
            detail: push_detail(loaded),
            secrets: loaded.known_secrets(),
            replaces_all: false,
        };
        push(&location, &store_client, settings).await
    };
    match pushing.await {
        Ok(pushed) => tracing::info!("{}", describe(&pushed, url)),
        Err(failure) => tracing::warn!(
            "{}; once the store is reachable, or to create it, run: harmonyrun push {} {}",
            failure.message,
            export::shell_argument(dir),
            export::shell_argument(Path::new(url))
        ),
    }
}

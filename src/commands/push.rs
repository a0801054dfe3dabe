//! `harmonyrun push`.

use std::path::PathBuf;

use index::{Detail, Place, Pushed};
use indicatif::HumanBytes;
use query::printable;
use runs::Location;

use super::runs_folder::locate;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, progress, warn_about_problems};
use config::LoadedConfig;

/// Each is a request of every reader's.
const RECORDS_WORTH_COMPACTING: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of runs, a suite, a suite run or a run [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// s3://BUCKET/PREFIX, or a shared folder [default: team.url]
    url: Option<String>,
    /// Leave out screenshots and recordings, which are never masked
    #[arg(long)]
    no_media: bool,
    /// Only what SQL and the lists need; such a run has no page
    #[arg(long, conflicts_with = "no_media")]
    rows_only: bool,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub async fn run(Arguments { mut path, mut url, no_media, rows_only, config }: Arguments) -> CliResult {
    if url.is_none() {
        url = path.take_if(|path| index::is_a_store(path)).map(|path| path.to_string_lossy().into_owned());
    }
    let (loaded, location) = (crate::settings::load_if_present(config.as_deref())?, locate(path, config)?);
    let url = url.or(loaded.config.team.url.clone()).ok_or_else(|| {
        CliError::usage("there is no store to push to").help("name one after the path, or set team.url")
    })?;
    let detail = if rows_only {
        Detail::Rows
    } else if no_media {
        Detail::Logs
    } else {
        crate::settings::push_detail(&loaded)
    };
    let pushed =
        push(&location, &crate::settings::open_team_store(&loaded, &url, true).await?, detail, &loaded)
            .await?;
    print_stdout(told(&pushed, &url));
    Ok(if pushed.left_out.is_empty() { Exit::Passed } else { Exit::Error })
}

async fn push(
    location: &Location,
    place: &Place,
    detail: Detail,
    loaded: &LoadedConfig,
) -> CliResult<Pushed> {
    if place.is_new {
        let folder = std::path::absolute(&place.name).ok().filter(|_| !place.name.contains("://"));
        tracing::info!(
            "made a new store {}",
            folder
                .map_or(format!("at {}", place.name), |folder| format!("in the folder {}", folder.display()))
        );
    }
    let pushed = index::push(location, place, detail, &loaded.known_secrets(), progress("Pushing")).await;
    let pushed = pushed.map_err(|error| match error {
        index::Error::Wrong(_) => error.into(),
        _ => CliError::from(error).help("no half run is visible; push again to finish"),
    })?;
    warn_about_problems(&pushed.problems);
    pushed.left_out.iter().for_each(|(path, why)| tracing::warn!("{} is left out: {why}", printable(path)));
    if pushed.records > RECORDS_WORTH_COMPACTING {
        tracing::info!("the store would open sooner after: harmonyrun compact {}", place.name);
    }
    Ok(pushed)
}

fn told(pushed: &Pushed, url: &str) -> String {
    let further = [(pushed.known, "there already"), (pushed.running, "still running")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let further: String = further.map(|(count, what)| format!("; {count} {what}")).collect();
    format!(
        "{} and {} pushed to {url}, {}{further}",
        counted(pushed.runs, "run"),
        counted(pushed.notes, "note"),
        HumanBytes(pushed.bytes)
    )
}

/// After a suite, whose verdict a store's trouble does not change.
pub async fn push_suite_run(dir: &std::path::Path, loaded: &LoadedConfig) {
    let Some(url) = loaded.config.team.url.as_ref().filter(|_| loaded.config.team.push) else { return };
    let pushing = async {
        let root = dunce::canonicalize(&loaded.config.logging.trajectory_path).map_err(CliError::error)?;
        let mut location = Location::of(dir).map_err(CliError::error)?;
        // However its folder is named, its path in the store is that within the configured one.
        if let Ok(inner) = location.target_path().strip_prefix(&root) {
            location.path = inner.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/");
            location.root = root;
        }
        // A share that is not mounted looks like an empty folder, and nobody is watching.
        let place =
            crate::settings::open_team_store(&loaded, url, url.to_lowercase().starts_with("s3://")).await?;
        push(&location, &place, crate::settings::push_detail(&loaded), loaded).await
    };
    match pushing.await {
        Ok(pushed) => tracing::info!("{}", told(&pushed, url)),
        Err(failure) => tracing::warn!(
            "{}; once it is mounted or reachable, or to make it: harmonyrun push {} {}",
            failure.message,
            export::shell_argument(dir),
            export::shell_argument(std::path::Path::new(url))
        ),
    }
}

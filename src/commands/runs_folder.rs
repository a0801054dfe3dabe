//! The folder of runs that a command is about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use migrations::{LocateError, Location, Target};
use serde::Deserialize;
use store::{Archive, Store};
use team::{Mirror, Place};

use crate::config::Loaded;
use crate::failure::{Failure, Outcome};
use crate::terminal::indexing_progress;

/// If `path` names one.
pub async fn team_store(path: Option<&Path>, config: Option<&Path>) -> Outcome<Option<Place>> {
    let Some(url) = path.filter(|path| team::is_a_store(path)) else { return Ok(None) };
    Loaded::load_if_present(config)?.team_store(&url.to_string_lossy(), false).await.map(Some)
}

/// Likewise a folder of runs, or else one that a team's store stands behind.
pub async fn locate_anywhere(
    path: Option<PathBuf>,
    config: Option<PathBuf>,
) -> Outcome<(Location, Option<Arc<dyn Archive>>)> {
    let Some(place) = team_store(path.as_deref(), config.as_deref()).await? else {
        return Ok((locate(path, config)?, None));
    };
    let cannot_write =
        |error| Failure::error(format!("cannot write in {}: {error}", std::env::temp_dir().display()));
    let mirror = Mirror::of(place).map_err(cannot_write)?;
    Ok((mirror.location().map_err(cannot_write)?, Some(Arc::new(mirror))))
}

/// `path`, or else the configured trajectory folder.
pub fn locate(path: Option<PathBuf>, config_file: Option<PathBuf>) -> Outcome<Location> {
    if path.as_deref().is_some_and(team::is_a_store) {
        return Err(Failure::usage("this needs a folder of runs, and not a team's store")
            .help("`view`, `sql`, `compact` and `prune` take a store"));
    }
    let was_given = path.is_some();
    let path = match path {
        Some(path) => path,
        None => Loaded::load_if_present(config_file.as_deref())?.config.logging.trajectory_path,
    };
    Location::of(&path).map_err(|error| match error {
        LocateError::Missing(_) if was_given => {
            Failure::usage(error).help("name a folder of runs, a suite, a suite run or a run")
        }
        LocateError::Missing(_) if Path::new(super::demo::FOLDER).is_dir() => Failure::usage(error)
            .help(format!("name the folder of runs; the demo's is {}", super::demo::FOLDER)),
        LocateError::Missing(_) => Failure::usage(error)
            .help("name the folder of runs, or set logging.trajectory_path in the config"),
        _ => Failure::usage(error),
    })
}

/// An id, as SQL prints it, is a path within the configured folder.
pub fn find(path: Option<PathBuf>, config: Option<&Path>) -> Outcome<Location> {
    let config = config.map(Path::to_owned);
    let by_id = path
        .as_ref()
        .filter(|path| !path.exists())
        .and_then(|id| Some(locate(None, config.clone()).ok()?.root.join(id)));
    locate(by_id.filter(|path| path.exists()).or(path), config)
}

/// Of a folder of runs or a suite, its newest run or suite run. Anything else stands for itself.
pub async fn newest_in(location: Location) -> Outcome<Location> {
    let all = "SELECT path, started_at FROM runs WHERE suite_run_id IS NULL UNION ALL SELECT path, started_at FROM suite_runs";
    newest_of(all, "run", location).await
}

pub async fn newest_suite_run_in(location: Location) -> Outcome<Location> {
    newest_of("SELECT path, started_at FROM suite_runs", "suite run", location).await
}

async fn newest_of(all: &str, noun: &str, location: Location) -> Outcome<Location> {
    #[derive(Deserialize)]
    struct Row {
        path: String,
    }
    let newest = &format!("{all} ORDER BY started_at DESC NULLS LAST LIMIT 1");
    if matches!(location.target, Target::Run | Target::SuiteRun) {
        return Ok(location);
    }
    let store = Arc::new(Store::of_target(location.clone(), indexing_progress()));
    let rows = store.with_snapshot(|snapshot| async move { snapshot.rows::<Row>(newest, &[]).await }).await;
    let newest = rows.map_err(Failure::error)?.pop();
    let newest = newest
        .ok_or_else(|| Failure::usage(format!("{} has no {noun}", location.target_path().display())))?;
    locate(Some(location.root.join(newest.path)), None)
}

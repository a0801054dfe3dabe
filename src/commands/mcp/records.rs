//! The folder of runs, as MCP clients write to it and ask about it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use events::{Mask, RunStarted};
use mcp::{Answer, NewRun, Question, Records};
use query::{Grid, Limits, QueryError, Store};
use runs::{Location, Target, files_of, open_run_alone};
use runtime::{Passwords, Recorder, Storage, folder_stamp};
use serde_json::{Value, json};

use crate::commands::explain::facts;
use crate::commands::runs_folder::newest_in;
use crate::error::{CliError, CliResult};
use crate::sinks::Telemetry;
use crate::terminal::{ConsoleLog, RunPrinter};
use config::LoadedConfig;

/// An answer goes into a model's prompt.
const MOST_ROWS: usize = 200;
const LONGEST_CELL: usize = 4000;
const QUERY_LIMITS: Limits = Limits { time: Duration::from_secs(30), memory_bytes: 320 << 20 };

pub(super) struct FolderOfRuns {
    pub loaded: LoadedConfig,
    pub telemetry: Telemetry,
}

#[async_trait]
impl Records for FolderOfRuns {
    /// Some clients start a server in a folder that cannot be written, and must still get their phone.
    fn new_run(&self, serial: &str) -> Result<NewRun, String> {
        let config = &self.loaded.config;
        let secrets = self
            .loaded
            .secrets([], Passwords::default(), serial)
            .map_err(config::ConfigError::in_one_line)?;
        let open = |run_id: Option<String>| {
            let dir = run_id.as_ref().map(|name| config.logging.trajectory_path.join(name));
            let narrator = Arc::new(RunPrinter::new(ConsoleLog::in_folder(dir.as_deref()), false));
            let listener = self.telemetry.beside(narrator, dir.as_deref());
            let recorder =
                Recorder::new(dir.map(|dir| Storage { dir, logs_calls: false }), secrets.clone(), listener)?;
            let (labels, config) = (config.logging.labels.clone(), Some(config.to_logged_json()));
            Ok(NewRun { recorder, started: RunStarted { labels, config, ..RunStarted::default() }, run_id })
        };
        let unrecorded = |error: events::WriteError| {
            tracing::warn!(
                "this session is not recorded: {error}; set logging.trajectory_path to a folder that can be written"
            );
            open(None)
        };
        open(config.is_recorded().then(folder_stamp)).or_else(unrecorded).map_err(|error| error.to_string())
    }

    async fn answer(&self, question: Question) -> Result<Answer, String> {
        let folder = &self.loaded.config.logging.trajectory_path;
        let location = Location::of(folder).map_err(|error| {
            format!(
                "{error}; the runs are looked for in logging.trajectory_path, here {}",
                whole(folder).display()
            )
        })?;
        ask(location, question, &self.loaded.known_secrets()).await.map_err(CliError::in_one_line)
    }
}

fn whole(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

async fn ask(folder: Location, question: Question, secrets: &Mask) -> CliResult<Answer> {
    let store = Arc::new(Store::of_target(folder.clone(), Arc::new(|_, _| {})).hiding(secrets.clone()));
    let mut facts = match question {
        Question::ListRuns { status, suite_id, limit } => list(&store, status, suite_id, limit).await?,
        Question::RunSql { query } => sql(&store, &query).await?,
        Question::GetStepScreenshot { run_id, step } => return screenshot(&within(&folder, &run_id)?, step),
        Question::ShowRun { run_id } => {
            let asked = run_id.map(|id| within(&folder, &id)).transpose()?;
            let run = newest_in(asked.unwrap_or(folder.clone()), secrets).await?;
            let of = if run.target == Target::Run { facts::of_run } else { facts::of_suite_run };
            tokio::task::block_in_place(|| of(&run.target_path(), secrets))
        }
        Question::CompareRuns { a, b } => {
            let (a, b) = (within(&folder, &a)?, within(&folder, &b)?);
            tokio::task::block_in_place(|| facts::of_two(&a, &b, secrets))?
        }
    };
    add_ids(&folder.root, &mut facts);
    Ok(Answer::Object(facts))
}

/// Beside each run's path, the id by which the other tools take it.
fn add_ids(root: &Path, facts: &mut Value) {
    match facts {
        Value::Array(items) => items.iter_mut().for_each(|item| add_ids(root, item)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| add_ids(root, field));
            let within =
                fields.get("path").and_then(|path| Path::new(path.as_str()?).strip_prefix(root).ok());
            if let Some(names) =
                within.map(|path| path.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>())
            {
                fields.insert("run_id".to_owned(), names.join("/").into());
            }
        }
        _ => {}
    }
}

/// A client reaches nothing outside the folder, and does not learn what is there.
fn within(folder: &Location, run_id: &str) -> CliResult<Location> {
    let path = Some(folder.root.join(run_id)).filter(|_| events::RunFiles::is_plain_name(run_id));
    let found = path.and_then(|path| Location::of(&path).ok());
    found
        .filter(|run| run.target_path().starts_with(folder.target_path()))
        .ok_or_else(|| CliError::usage(format!("there is no run {run_id}")).help("list_runs gives the ids"))
}

async fn list(
    store: &Arc<Store>,
    status: Option<String>,
    suite_id: Option<String>,
    limit: u32,
) -> CliResult<Value> {
    let newest = format!(
        "AND $2 IN ('', suite_id) ORDER BY {} LIMIT {}",
        query::NEWEST_FIRST,
        MOST_ROWS.min(limit as usize)
    );
    let runs = &format!(
        "SELECT run_id, started_at, origin, suite_id, case_id, goal, status, failure_kind, reason, steps, device
         FROM runs WHERE is_final AND $1 IN ('', status) {newest}"
    );
    let suite_runs = &format!(
        "SELECT suite_run_id, started_at, suite_id, verdict, total, passed, failed, errors
         FROM suite_runs WHERE $1 IN ('', verdict) {newest}"
    );
    let wanted = &[status.unwrap_or_default().to_lowercase(), suite_id.unwrap_or_default()];
    let both = store.with_snapshot(|snapshot| async move {
        let (suite_runs, runs) = tokio::try_join!(
            snapshot.rows::<Value>(suite_runs, wanted),
            snapshot.rows::<Value>(runs, wanted)
        )?;
        Ok(json!({"suite_runs": suite_runs, "runs": runs}))
    });
    both.await.map_err(CliError::error)
}

async fn sql(store: &Arc<Store>, query: &str) -> CliResult<Value> {
    let mut grid = Grid::of_at_most(MOST_ROWS);
    store.query(query, QUERY_LIMITS, &mut grid).await.map_err(|error| match error {
        QueryError::Invalid { message, hint: Some(hint), .. } => {
            CliError::usage(message).help(hint.replace('`', ""))
        }
        other => CliError::usage(other),
    })?;
    let cell = |(heading, text): (&query::Heading, &Option<String>)| {
        let number = text.as_ref().filter(|_| heading.is_number).and_then(|text| text.parse().ok());
        number.map_or_else(|| text.as_ref().map(|text| shortened(text)).into(), Value::Number)
    };
    let rows: Value =
        grid.rows.iter().map(|row| grid.columns.iter().zip(row).map(cell).collect::<Value>()).collect();
    let columns: Vec<_> = grid.columns.iter().map(|heading| &heading.name).collect();
    Ok(json!({"columns": columns, "rows": rows, "total_rows": grid.total_rows}))
}

/// At a space, so that no secret is cut in two before it is hidden.
fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_CELL {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(LONGEST_CELL)];
    format!("{}…", start.trim_end_matches(|letter: char| letter.is_ascii_graphic() && letter != '"'))
}

fn screenshot(run: &Location, step: u32) -> CliResult<Answer> {
    let (dir, missing) =
        (run.target_path(), || CliError::usage(format!("step {step} of {} has no screenshot", run.path)));
    let opened = open_run_alone(&dir, &Mask::default());
    let name = opened
        .run
        .step(step)
        .and_then(|step| step.screen.as_ref()?.what.screenshot.as_ref())
        .ok_or_else(missing)?;
    let bytes = files_of(&dir).read(name).map_err(|_| missing())?;
    // A client's model refuses a picture as large as a phone's screen.
    let bytes = device::Picture::of(&bytes, None).map(|picture| picture.jpeg).unwrap_or(bytes);
    let media_type = image::guess_format(&bytes).map_err(|_| missing())?.to_mime_type();
    Ok(Answer::Image { bytes, media_type, remark: None })
}

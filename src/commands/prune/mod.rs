//! `harmonyrun prune`.

mod team_store;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indicatif::HumanBytes;
use query::Store;
use runs::layout::INDEX_FOLDER;
use runs::retention::{PlannedDeletion, RetentionPlan, RetentionPolicy};
use runs::{Entry, RunId};

use super::options::parse_duration;
use super::runs_folder::{known_secrets, locate, team_store, whole_store};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{confirm, counted, print_stdout, printable_lines, progress};

/// At most this many deletions are listed before the question.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("rule").required(true).multiple(true),
    after_help = "A run or suite run is deleted if any rule selects it. It is kept if it is running, has a note or review, or holds a current case's recording or last pass. It is also kept if you have renamed its folder or the folder of one of its cases."
)]
pub struct Arguments {
    /// A folder of runs, a suite, or a team's store [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// Delete runs that began more than this long ago, such as 30d
    #[arg(long, group = "rule", value_name = "LENGTH", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Keep only the newest N runs or suite runs in each folder
    #[arg(long, group = "rule", value_name = "N")]
    max_runs: Option<usize>,
    /// Delete the oldest runs until the rest take no more than this, such as 20GB
    #[arg(long, group = "rule", value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Delete only screenshots, videos, raw layouts and report.html. Logs and SQL results are kept
    #[arg(long)]
    media_only: bool,
    /// Also delete runs that have a note or a review
    #[arg(long)]
    reviewed_too: bool,
    /// Also delete each current case's recording and last pass, which replays and comparisons need
    #[arg(long)]
    baselines_too: bool,
    /// List what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete without asking
    #[arg(short, long)]
    yes: bool,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

/// Minutes and seconds are refused, because someone who writes `6M` means months.
fn parse_age(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .ok()
        .filter(|_| !text.contains(['m', 'M', 's', 'S']))
        .ok_or("give days or hours, such as 180d or 12h")
}

/// A number without a unit is refused, because `20` as bytes would delete everything.
fn parse_size(text: &str) -> Result<u64, &'static str> {
    const HELP: &str = "give a size with its unit, such as 500MB or 20GiB";
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).ok_or(HELP)?);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0).ok_or(HELP)?;
    let power = match unit {
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return Err(HELP),
    };
    let base: f64 = if unit.ends_with("ib") { 1024.0 } else { 1000.0 };
    Ok((number * base.powi(power)) as u64)
}

/// A store's record of a run or suite run, as far as it is printed.
trait PrintableEntry {
    fn path(&self) -> &str;
    fn runs(&self) -> usize;
}

impl PrintableEntry for Entry {
    fn path(&self) -> &str {
        &self.path
    }

    fn runs(&self) -> usize {
        self.run_count()
    }
}

/// Returns a text such as `the media of 3 runs, 1.20 MiB`.
fn summarize(deletions: &[PlannedDeletion<impl PrintableEntry>], policy: &RetentionPolicy) -> String {
    let prefix = if policy.media_only { "the media of " } else { "" };
    let runs = counted(deletions.iter().map(|deletion| deletion.entry.runs()).sum::<usize>(), "run");
    format!("{prefix}{runs}, {}", HumanBytes(deletions.iter().map(|deletion| deletion.bytes).sum()))
}

impl Arguments {
    /// Shows what would be deleted from `store_name`, and returns true if the deletion should go ahead.
    fn confirm(
        &self,
        plan: &RetentionPlan<impl PrintableEntry>,
        policy: &RetentionPolicy,
        store_name: &str,
    ) -> CliResult<bool> {
        for problem in &plan.problems {
            tracing::warn!("{problem}");
        }
        if policy.max_size.is_some_and(|max_size| plan.remaining_bytes > max_size) {
            let remaining = HumanBytes(plan.remaining_bytes);
            tracing::warn!(
                "{remaining} will remain, which is over --max-size; these options cannot delete more"
            );
        }
        if !policy.protected_runs.is_empty() {
            tracing::info!(
                "keeping {} that current cases need as a recording or last pass; --baselines-too allows deleting them",
                counted(policy.protected_runs.len(), "run")
            );
        }
        let deletions = &plan.deletions;
        if deletions.is_empty() {
            print_stdout("Nothing to prune.");
            return Ok(false);
        }
        let asks = !self.dry_run && !self.yes;
        let listed = if asks { MAX_LISTED } else { deletions.len() };
        for PlannedDeletion { entry, bytes } in deletions.iter().take(listed) {
            print_stdout(format_args!(
                "{:>11}  {}",
                HumanBytes(*bytes).to_string(),
                printable_lines(entry.path())
            ));
        }
        if deletions.len() > listed {
            print_stdout(format_args!("and {} more, which --dry-run lists", deletions.len() - listed));
        }
        print_stdout(format_args!("To delete from {store_name}: {}.", summarize(deletions, policy)));
        if asks && !confirm("Delete?") {
            return Err(CliError::usage("nothing was deleted").help("answer y, or pass --yes"));
        }
        Ok(!self.dry_run)
    }
}

async fn find_protected_runs(store: Store) -> CliResult<HashSet<RunId>> {
    let store = Arc::new(store.with_freshness(index::Freshness::FullScan));
    let ids = store.with_snapshot(|snapshot| async move { snapshot.runs_to_retain().await }).await;
    let ids = ids.map_err(|error| {
        CliError::error(format!("nothing was deleted, as the cases' recordings cannot be found: {error}"))
    })?;
    Ok(ids.into_iter().map(RunId::from).collect())
}

pub async fn run(arguments: Arguments) -> CliResult {
    let Arguments { older_than, max_runs, max_size, media_only, reviewed_too, .. } = arguments;
    let mut policy = RetentionPolicy {
        older_than,
        max_runs,
        max_size,
        media_only,
        reviewed_too,
        protected_runs: HashSet::new(),
    };
    let config = arguments.config.as_deref();
    let secrets = known_secrets(config)?;
    if let Some(store_client) = team_store(arguments.path.as_deref(), config).await? {
        if !arguments.baselines_too {
            let location = index::StoreLocation::in_team_store(store_client.clone(), "")?;
            policy.protected_runs = find_protected_runs(whole_store(location, &secrets)).await?;
        }
        return team_store::prune(&store_client, &policy, &arguments, secrets).await;
    }
    let location = locate(arguments.path.clone(), arguments.config.clone())?;
    if !arguments.baselines_too {
        policy.protected_runs = find_protected_runs(whole_store(location.clone(), &secrets)).await?;
    }
    let plan = policy.plan_for_folder(&location);
    if !arguments.confirm(&plan, &policy, &location.root.components().as_path().display().to_string())? {
        return Ok(Exit::Passed);
    }

    let report_progress = progress("Deleting");
    let total = plan.deletions.iter().map(|deletion| deletion.entry.run_count()).sum();
    let mut done = 0;
    let mut deleted = Vec::new();
    let mut exit = Exit::Passed;
    for deletion in plan.deletions {
        done += deletion.entry.run_count();
        match policy.delete(&location.root, &deletion.entry) {
            Ok(true) => deleted.push(deletion),
            Ok(false) => {}
            Err(error) => {
                tracing::error!("cannot delete {}: {error}", deletion.entry.path);
                exit = Exit::Error;
            }
        }
        report_progress(done, total);
    }
    print_stdout(format_args!("Deleted {}.", summarize(&deleted, &policy)));
    // The index holds the text of the deleted runs too.
    if !media_only && location.root.join(INDEX_FOLDER).is_dir() {
        index::FolderIndex::new(location, crate::terminal::indexing_progress())
            .compact(&secrets)
            .map_err(CliError::error)?;
    }
    Ok(exit)
}

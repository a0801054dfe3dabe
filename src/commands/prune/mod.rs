//! `harmonyrun prune`.

mod choice;
mod in_a_store;
mod removal;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use choice::{Candidate, Rules};
use indicatif::HumanBytes;
use query::Store;
use runs::INDEX_FOLDER;

use super::options::parse_duration;
use super::runs_folder::{known_secrets, locate, mirror_of, team_store, whole_store};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{confirm, counted, print_stdout, printable_lines, progress};

const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("rule").required(true).multiple(true),
    after_help = "A run or suite run goes if any rule says so. One stays if it is running, has a note or review, holds a current case's recording or last pass, or if you have renamed its folder or a case's."
)]
pub struct Arguments {
    /// A folder of runs, a suite, or a team's store [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// Those that began over this long ago, such as 30d
    #[arg(long, group = "rule", value_name = "LENGTH", value_parser = age)]
    older_than: Option<Duration>,
    /// All but the newest N in each folder, such as a suite's
    #[arg(long, group = "rule", value_name = "N")]
    max_runs: Option<usize>,
    /// The oldest, until the runs take no more than this, such as 20GB
    #[arg(long, group = "rule", value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Delete only screenshots, recordings, raw layouts and report.html; logs and SQL stay whole
    #[arg(long)]
    media_only: bool,
    /// Also those that have a note or a review
    #[arg(long)]
    reviewed_too: bool,
    /// Also each current case's recording and last pass, which replays and comparisons need
    #[arg(long)]
    baselines_too: bool,
    /// List all that would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete without asking
    #[arg(short, long)]
    yes: bool,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

/// Minutes are refused: whoever writes `6M` means months.
fn age(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .ok()
        .filter(|_| !text.contains(['m', 'M', 's', 'S']))
        .ok_or("give days or hours, such as 180d or 12h")
}

/// A bare number is refused: taken as bytes, `20` would delete everything.
fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let base: f64 = if unit.ends_with("ib") { 1024.0 } else { 1000.0 };
    let power = ["k", "m", "g", "t"]
        .iter()
        .position(|prefix| ["", "b", "ib"].iter().any(|end| unit == format!("{prefix}{end}")));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let bytes = number.zip(power).map(|(number, power)| (number * base.powi(power as i32 + 1)) as u64);
    bytes.ok_or("give a size with its unit, such as 500MB or 20GiB")
}

struct Doomed<'a> {
    path: &'a str,
    runs: usize,
    bytes: u64,
}

fn told(some: &[Doomed], rules: &Rules) -> String {
    let runs = counted(some.iter().map(|one| one.runs).sum::<usize>(), "run");
    format!(
        "{}{runs}, {}",
        if rules.media_only { "the media of " } else { "" },
        HumanBytes(some.iter().map(|one| one.bytes).sum())
    )
}

struct Consent {
    dry_run: bool,
    yes: bool,
}

impl Consent {
    /// Shows what would go from `place`, and asks.
    fn is_given(&self, doomed: &[Doomed], bytes_left: u64, rules: &Rules, place: &str) -> CliResult<bool> {
        if rules.max_size.is_some_and(|most| bytes_left > most) {
            tracing::warn!(
                "{} cannot be pruned in this way, which is over --max-size",
                HumanBytes(bytes_left)
            );
        }
        if !rules.spared.is_empty() {
            tracing::info!(
                "{} will stay, as recordings or last passes of current cases; --baselines-too lifts that",
                counted(rules.spared.len(), "run")
            );
        }
        if doomed.is_empty() {
            print_stdout("Nothing to prune.");
            return Ok(false);
        }
        let listed = if self.dry_run || self.yes { doomed.len() } else { MOST_LISTED };
        for Doomed { path, bytes, .. } in doomed.iter().take(listed) {
            print_stdout(format_args!("{:>11}  {}", HumanBytes(*bytes).to_string(), printable_lines(path)));
        }
        if doomed.len() > listed {
            print_stdout(format_args!("and {} more, which --dry-run lists", doomed.len() - listed));
        }
        print_stdout(format_args!("To delete from {place}: {}.", told(doomed, rules)));
        if !self.dry_run && !self.yes && !confirm("Delete?") {
            return Err(CliError::usage("nothing was deleted").help("answer y, or pass --yes"));
        }
        Ok(!self.dry_run)
    }
}

fn shown(Candidate { entry, bytes }: &Candidate) -> Doomed<'_> {
    Doomed { path: &entry.path, runs: entry.run_count(), bytes: *bytes }
}

async fn runs_to_spare(store: Store) -> CliResult<HashSet<String>> {
    let spared =
        Arc::new(store).with_snapshot(|snapshot| async move { snapshot.runs_to_spare().await }).await;
    spared.map_err(|error| {
        CliError::error(format!("nothing was deleted, as the cases' recordings cannot be found: {error}"))
    })
}

pub async fn run(arguments: Arguments) -> CliResult {
    let Arguments {
        path,
        older_than,
        max_runs,
        max_size,
        media_only,
        reviewed_too,
        baselines_too,
        dry_run,
        yes,
        config,
    } = arguments;
    let (secrets, consent) = (known_secrets(config.as_deref())?, Consent { dry_run, yes });
    let mut rules =
        Rules { older_than, max_runs, max_size, media_only, reviewed_too, spared: HashSet::new() };
    if let Some(place) = team_store(path.as_deref(), config.as_deref()).await? {
        if !baselines_too {
            let (location, archive) = mirror_of(place.clone())?;
            rules.spared = runs_to_spare(whole_store(location, &secrets).backed_by(Some(archive))).await?;
        }
        return in_a_store::prune(&place, &rules, consent).await;
    }
    let location = locate(path, config)?;
    if !baselines_too {
        rules.spared = runs_to_spare(whole_store(location.clone(), &secrets)).await?;
    }
    let (doomed, bytes_left) = choice::choose(&location, &rules);
    let root = location.root.components().as_path().display().to_string();
    if !consent.is_given(&doomed.iter().map(shown).collect::<Vec<_>>(), bytes_left, &rules, &root)? {
        return Ok(Exit::Passed);
    }

    let (mut deleted, mut exit, progress) = (Vec::new(), Exit::Passed, progress("Deleting"));
    let (mut done, total) = (0, doomed.iter().map(|one| one.entry.run_count()).sum());
    for candidate in &doomed {
        match removal::remove(&location.root, &candidate.entry, &rules) {
            Ok(was_removed) => deleted.extend(was_removed.then(|| shown(candidate))),
            Err(error) => {
                tracing::error!("cannot delete {}: {error}", candidate.entry.path);
                exit = Exit::Error;
            }
        }
        done += candidate.entry.run_count();
        progress(done, total);
    }
    print_stdout(format_args!("Deleted {}.", told(&deleted, &rules)));
    // The index holds the runs' texts too.
    if !media_only && location.root.join(INDEX_FOLDER).is_dir() {
        whole_store(location, &secrets).compact().map_err(CliError::error)?;
    }
    Ok(exit)
}

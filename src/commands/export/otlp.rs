//! `harmonyrun export otlp`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use chrono::{Local, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use events::Timestamp;
use otlp::{Exporter, Found, Memory, Patience, Signal, Sweep, Tally};
use runs::{EXPORTED_FOLDER, Location};
use tokio_util::sync::CancellationToken;

use super::Source;
use crate::commands::options::parse_duration;
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::troubles;
use crate::terminal::{counted, print_stderr, print_stdout, printable_lines, progress};
use config::{LoadedConfig, Otlp, warn_once};

#[derive(clap::Args)]
#[command(
    after_help = "The standard OTEL_* variables apply. What an endpoint has taken is not sent to it again.\n\
    Exit codes: 0 all was taken, 2 wrong usage, 3 some was not."
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Such as http://localhost:4318 [default: OTEL_EXPORTER_OTLP_ENDPOINT, else otlp.endpoint]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// [default: OTEL_EXPORTER_OTLP_PROTOCOL, else otlp.protocol, else http/protobuf]
    #[arg(long, value_parser = ["http/protobuf", "grpc", "http/json"])]
    protocol: Option<String>,
    /// Only runs that ended since then: 2h, 7d, 2026-12-30 or "2026-12-30 08:00"
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// Go on sending new steps and runs until stopped
    #[arg(long)]
    follow: bool,
    /// Also send goals, prompts, replies, typed text and screen text
    #[arg(long)]
    content: bool,
    /// Also send what this endpoint has taken before
    #[arg(long)]
    again: bool,
    /// Give up on an endpoint that is away for so long; --follow never does
    #[arg(long, value_name = "LENGTH", default_value = "30s", value_parser = parse_duration)]
    retry_for: Duration,
    /// The viewer that spans link to [default: otlp.viewer_url, else that of `harmonyrun view`]
    #[arg(long, value_name = "URL")]
    viewer_url: Option<String>,
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let spelt = text.trim().replace('T', " ");
    let with_time =
        ["%F %T", "%F %R"].iter().find_map(|form| NaiveDateTime::parse_from_str(&spelt, form).ok());
    let local = with_time.or_else(|| Some(spelt.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)));
    let written = local.and_then(|time| time.and_local_timezone(Local).earliest()).map(|time| time.to_utc());
    written
        .or_else(|| text.parse().ok())
        .or_else(|| Some(Utc::now() - parse_duration(text).ok()?))
        .ok_or("give a length such as 2h or 7d, or a time such as 2026-12-30 or \"2026-12-30 08:00\"")
}

/// Receipts go in the root, so that they move with the runs; or, if it cannot be written, with the
/// user's config. A folder above or below it may have been exported as a root of its own.
fn memory(location: &Location, loaded: &LoadedConfig, forgets: bool) -> Memory {
    let in_root = location.confined_to.is_empty().then(|| location.root.join(EXPORTED_FOLDER));
    let entries = location.entries().entries;
    let parents: BTreeSet<_> =
        entries.iter().filter_map(|entry| entry.path.rsplit_once('/')).map(|(parent, _)| parent).collect();
    let parents: Vec<_> = parents.into_iter().chain([""]).map(|parent| location.root.join(parent)).collect();
    let others: BTreeSet<_> = parents
        .iter()
        .flat_map(|parent| parent.ancestors())
        .map(|folder| folder.join(EXPORTED_FOLDER))
        .collect();
    let others = others.into_iter().filter(|folder| Some(folder) != in_root.as_ref() && folder.is_dir());
    let folders =
        in_root.iter().cloned().chain([loaded.variables.user_folder.join("exported")]).chain(others);
    Memory { folders: folders.collect(), forgets }
}

pub async fn run(arguments: Arguments) -> CliResult {
    let Arguments { source, endpoint, protocol, since, follow, content, again, retry_for, viewer_url } =
        arguments;
    let (location, loaded) = source.open()?;
    let options = Otlp { endpoint, protocol, content, viewer_url, ..Otlp::default() };
    let settings =
        crate::settings::otlp_settings(&loaded, &options).map_err(CliError::usage)?.ok_or_else(|| {
            CliError::usage(
                "no OTLP endpoint is named, or OTEL_SDK_DISABLED or OTEL_*_EXPORTER turn every signal off",
            )
            .help("for a collector on this computer: --endpoint http://localhost:4318")
        })?;
    let (secrets, patience) =
        (loaded.known_secrets(), if follow { Patience::Following } else { Patience::Limited(retry_for) });
    let exporter =
        Exporter::start(settings, &memory(&location, &loaded, again), patience, &secrets, llm::http_client);
    let (exporter, interrupt) = (exporter.map_err(CliError::usage)?, crate::interrupt::listen());
    exporter.hurry_on(interrupt.clone());

    let mut sweep = Sweep::new(location, since, secrets);
    let first = tokio::task::block_in_place(|| exporter.send_folder(&mut sweep, &*progress("Sending")));
    warn_of_those_left_out(&first);
    if first.left_to_others > 0 {
        tracing::info!(
            "the command that records them is still sending {}",
            counted(first.left_to_others, "run")
        );
    }
    let mut runs = first.runs;
    if follow {
        note_ages(&first, |_| true);
        runs += keep_following(&exporter, &mut sweep, &interrupt).await;
    }
    let tallies = exporter.finish().await;
    let is_whole = tallies.iter().all(|tally| tally.stopped.is_none() && tally.rejected + tally.refused == 0);
    report(&tallies, runs);
    if !follow && tallies.iter().any(|tally| tally.taken > 0) {
        first.traces.iter().for_each(|(path, trace_id)| {
            print_stdout(format_args!("  {trace_id}  {}", printable_lines(path)))
        });
        note_ages(&first, |signal| {
            tallies.iter().any(|tally| tally.signal == signal && tally.taken + tally.refused > 0)
        });
    }
    let troubles = troubles(&tallies);
    if is_whole {
        troubles.iter().for_each(|remark| tracing::warn!("{remark}"));
        return Ok(if interrupt.is_cancelled() && !follow { Exit::Interrupted } else { Exit::Passed });
    }
    Err(CliError::error(troubles.join("\n")).help(way_out(&tallies)))
}

/// Returns how many runs ended meanwhile.
async fn keep_following(exporter: &Exporter, sweep: &mut Sweep, interrupt: &CancellationToken) -> usize {
    print_stderr("Following. Press Ctrl-C to stop.");
    let (mut runs, mut pause) = (0, Duration::ZERO);
    while !exporter.has_stopped()
        && interrupt
            .run_until_cancelled(tokio::time::sleep(pause.max(Duration::from_secs(1))))
            .await
            .is_some()
    {
        let began = Instant::now();
        let found = tokio::task::block_in_place(|| exporter.send_folder(sweep, &|_, _| {}));
        // On a large folder, looking takes a small share of the time at most.
        pause = (8 * began.elapsed()).min(Duration::from_secs(20));
        warn_of_those_left_out(&found);
        runs += found.runs;
    }
    runs
}

fn warn_of_those_left_out(found: &Found) {
    const MOST_NAMED: usize = 5;
    found.problems.iter().take(MOST_NAMED).for_each(|problem| warn_once(problem.to_string()));
    if found.problems.len() > MOST_NAMED {
        warn_once(format!("and so are {} more", found.problems.len() - MOST_NAMED));
    }
}

fn report(tallies: &[Tally], runs: usize) {
    if tallies
        .iter()
        .all(|tally| tally.taken + tally.rejected + tally.refused == 0 && tally.stopped.is_none())
    {
        return print_stdout("Nothing new to send; --again would send it all once more.");
    }
    for tally in tallies {
        if tally.is_unsupported {
            tracing::info!("{} takes no {}, so none are sent to it", tally.endpoint, tally.signal.as_str());
        } else if tally.taken > 0 {
            print_stdout(format_args!("{} to {}", counted(tally.taken, tally.signal.noun()), tally.endpoint));
        }
    }
    if tallies.iter().all(|tally| tally.stopped.is_none()) {
        print_stdout(format_args!("From {}.", counted(runs, "run")));
    }
}

fn note_ages(found: &Found, was_sent: impl Fn(Signal) -> bool) {
    let notes = [
        (
            Signal::Traces,
            found.older_than_two_minutes,
            "2 minutes ago. Tempo finds such a trace by its id, but may miss it in a search of its time",
        ),
        (
            Signal::Metrics,
            found.older_than_an_hour,
            "an hour ago. Prometheus takes no history, so their metrics count as of now",
        ),
        (Signal::Logs, found.older_than_a_week, "7 days ago. By default, Loki refuses their logs"),
    ];
    for (_, count, note) in notes.into_iter().filter(|(signal, count, _)| *count > 0 && was_sent(*signal)) {
        tracing::info!("{} ended over {note}.", counted(count, "run"));
    }
}

fn way_out(tallies: &[Tally]) -> &'static str {
    let said = |words: &[&str]| {
        tallies
            .iter()
            .filter_map(|tally| tally.stopped.as_ref())
            .any(|why| words.iter().any(|word| why.contains(word)))
    };
    if said(&["HTTP 401", "HTTP 403", "Unauthenticated", "PermissionDenied"]) {
        "check OTEL_EXPORTER_OTLP_HEADERS, as in Authorization=Basic%20<base64 of instance:token>"
    } else if said(&["certificate"]) {
        "to trust a private authority, name its PEM file in OTEL_EXPORTER_OTLP_CERTIFICATE"
    } else if tallies.iter().all(|tally| tally.taken + tally.refused + tally.rejected == 0) {
        "check the address and the protocol: port 4317 usually needs --protocol grpc. The same command then sends what is left"
    } else if tallies.iter().any(|tally| tally.stopped.is_some() || tally.refused > 0) {
        "once the cause is gone, the same command sends what is left; --since leaves out old runs"
    } else {
        "the protocol forbids sending rejected items again; once the cause is gone, --again sends everything"
    }
}

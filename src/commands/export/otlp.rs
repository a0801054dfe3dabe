//! `harmonyrun export otlp`, which sends recorded runs to an OpenTelemetry endpoint.

use std::time::Duration;

use config::{Otlp, warn_once};
use events::Timestamp;
use otlp::{AgeWarning, Backfill, BackfillSummary, CheckpointOptions, ExportMode, ExportReport, Exporter};

use super::Source;
use crate::commands::options::parse_duration;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, printable_lines, progress};

#[derive(clap::Args)]
#[command(
    after_help = "The standard OTEL_* variables apply. Data that an endpoint accepted is not resent.\n\
    Exit codes: 0 everything was accepted, 2 wrong usage, 3 some data was not accepted."
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// The endpoint, such as http://localhost:4318 [default: OTEL_EXPORTER_OTLP_ENDPOINT, else otlp.endpoint]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The protocol [default: OTEL_EXPORTER_OTLP_PROTOCOL, else otlp.protocol, else http/protobuf]
    #[arg(long, value_parser = ["http/protobuf", "grpc", "http/json"])]
    protocol: Option<String>,
    /// Send only the runs that ended after this time: 2h, 7d, 2026-12-30 or "2026-12-30 08:00"
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Keep sending new steps and runs until stopped
    #[arg(long)]
    follow: bool,
    /// Also send goals, prompts, replies, typed text and screen text
    #[arg(long)]
    content: bool,
    /// Also send what this endpoint has already accepted
    #[arg(long)]
    again: bool,
    /// How long to retry while the endpoint is unavailable; --follow retries for ever
    #[arg(long, value_name = "LENGTH", default_value = "30s", value_parser = parse_duration)]
    retry_for: Duration,
    /// The viewer that spans link to [default: otlp.viewer_url, else the address of `harmonyrun view`]
    #[arg(long, value_name = "URL")]
    viewer_url: Option<String>,
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let time = otlp::parse_start_time(text).or_else(|| Some(chrono::Utc::now() - parse_duration(text).ok()?));
    time.ok_or("give a length such as 2h or 7d, or a time such as 2026-12-30 or \"2026-12-30 08:00\"")
}

pub async fn run(arguments: Arguments) -> CliResult {
    let Arguments { source, endpoint, protocol, since, follow, content, again, retry_for, viewer_url } =
        arguments;
    let (location, loaded) = source.open().await?;
    let options = Otlp { endpoint, protocol, content, viewer_url, ..Otlp::default() };
    let Some(settings) = crate::settings::otlp_settings(&loaded, &options).map_err(CliError::usage)? else {
        let problem =
            "no OTLP endpoint is set, or OTEL_SDK_DISABLED or OTEL_*_EXPORTER turn every signal off";
        let help = "for a collector on this computer: --endpoint http://localhost:4318";
        return Err(CliError::usage(problem).help(help));
    };
    let secrets = loaded.known_secrets();
    let mode = if follow { ExportMode::Follow } else { ExportMode::Once { retry_for } };
    let selection = location.selection();
    let users_checkpoints = loaded.variables.user_folder.join("exported");
    let checkpoints = match location.folder() {
        Some(folder) => CheckpointOptions::for_backfill(folder, users_checkpoints, again),
        None => CheckpointOptions::for_team_store(&selection.store.address_of(""), &users_checkpoints, again),
    };
    let exporter =
        Exporter::start(settings, &checkpoints, mode, &secrets, llm::http_client).map_err(CliError::usage)?;
    let interrupt = crate::interrupt::listen();
    exporter.shut_down_on(interrupt.clone());

    let mut backfill = Backfill::new(selection, since, secrets);
    let mut summary = backfill.run_once(&exporter, &*progress("Sending"));
    warn_of_skipped_runs(&summary);
    if summary.live_runs > 0 {
        tracing::info!(
            "the command that records them is still sending {}",
            counted(summary.live_runs, "run")
        );
    }
    if follow {
        warn_of_store_error(&summary);
        print_age_warnings(summary.age_warnings());
        print_stderr("Following. Press Ctrl-C to stop.");
        summary.runs += backfill
            .follow(&exporter, |scanned| {
                warn_of_skipped_runs(scanned);
                warn_of_store_error(scanned);
            })
            .await;
    }
    let report = exporter.finish().await;
    if let Some(error) = summary.store_error.take().filter(|_| !follow) {
        return Err(CliError::from(error).help("export again to send the remaining runs"));
    }
    print_totals(&report, summary.runs);
    if !follow && report.has_accepted_items() {
        for (path, trace_id) in &summary.traces {
            print_stdout(format_args!("  {trace_id}  {}", printable_lines(path)));
        }
        print_age_warnings(summary.age_warnings().filter(|warning| report.was_sent(warning.signal)));
    }
    let problems = report.problems(counted);
    if !report.is_complete() {
        return Err(CliError::error(problems.join("\n")).help(report.advice()));
    }
    for problem in problems {
        tracing::warn!("{problem}");
    }
    Ok(if interrupt.is_cancelled() && !follow { Exit::Interrupted } else { Exit::Passed })
}

fn warn_of_store_error(summary: &BackfillSummary) {
    if let Some(error) = &summary.store_error {
        warn_once(format!("{error}; the export goes on once the store can be read"));
    }
}

fn warn_of_skipped_runs(summary: &BackfillSummary) {
    const MAX_LISTED: usize = 5;
    for problem in summary.problems.iter().take(MAX_LISTED) {
        warn_once(problem.to_string());
    }
    if summary.problems.len() > MAX_LISTED {
        warn_once(format!("{} more are left out too", summary.problems.len() - MAX_LISTED));
    }
}

fn print_totals(report: &ExportReport, runs: usize) {
    if report.is_empty() {
        return print_stdout("Nothing new to send; --again would send it all once more.");
    }
    for sent in &report.signals {
        if sent.is_unsupported {
            tracing::info!("{} takes no {}, so none are sent to it", sent.endpoint, sent.signal.as_str());
        } else if sent.accepted > 0 {
            print_stdout(format_args!(
                "{} to {}",
                counted(sent.accepted, sent.signal.item_name()),
                sent.endpoint
            ));
        }
    }
    if !report.has_failed() {
        print_stdout(format_args!("From {}.", counted(runs, "run")));
    }
}

fn print_age_warnings<'a>(warnings: impl Iterator<Item = &'a AgeWarning>) {
    for AgeWarning { runs, limit, consequence, .. } in warnings {
        tracing::info!("{} ended over {limit} ago. {consequence}", counted(*runs, "run"));
    }
}

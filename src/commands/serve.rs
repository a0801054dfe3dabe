//! `harmonyrun serve`, which runs the viewer as a service and receives other agents' traces on the same port.

use std::path::{Path, PathBuf};

use otlp::{ReceiverSettings, TraceReceiver};
use runs::LocationKind;
use viewer::{DEFAULT_PORT, Viewer, ViewerSettings};

use super::listening::listen;
use super::runs_folder::locate;
use super::view::viewer_settings;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{indexing_progress, print_stderr, print_stdout, show_debug_lines};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of runs to show, in which received traces are stored. It is created if it is missing [default: logging.trajectory_path]
    path: Option<PathBuf>,
    /// The address to listen on, which must be a loopback address
    #[arg(long, value_name = "HOST:PORT", default_value_t = format!("127.0.0.1:{DEFAULT_PORT}"))]
    bind: String,
    /// Print how long each part of each request takes
    #[arg(long)]
    debug: bool,
    /// The config file, which sets the default folder of runs and the prices
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

pub async fn run(Arguments { path, bind, debug, config }: Arguments) -> CliResult {
    show_debug_lines(debug);
    let stop = crate::interrupt::listen();
    let loaded = crate::settings::load_if_present(config.as_deref())?;
    check_is_loopback(&bind).await?;
    let (listener, address) = listen(&bind).await?;

    let folder = path.unwrap_or_else(|| loaded.config.logging.trajectory_path.clone());
    create_if_missing(&folder)?;
    let location = locate(Some(folder.clone()), None)?;
    if matches!(location.target, LocationKind::Run | LocationKind::SuiteRun) || !folder.is_dir() {
        let message =
            format!("{} is not a folder of runs, so traces cannot be stored in it", folder.display());
        return Err(
            CliError::usage(message).help("name a folder of runs, or open this one with `harmonyrun view`")
        );
    }
    let settings = ReceiverSettings { secrets: loaded.known_secrets(), prices: loaded.config.prices.clone() };
    let receiver = TraceReceiver::start(&folder, settings).map_err(CliError::usage)?;
    let settings = ViewerSettings { receiver: Some(receiver.clone()), ..viewer_settings(&loaded)? };
    let viewer = Viewer::new(location, indexing_progress(), settings);

    print_stdout(format_args!("http://{address}/"));
    print_stderr("To send an agent's traces here, over HTTP or gRPC, start it with this variable:");
    print_stderr(format_args!("  OTEL_EXPORTER_OTLP_ENDPOINT=http://{address}"));
    print_stderr("Press Ctrl-C to stop.");
    if let Some(never) = stop.run_until_cancelled(viewer.serve(listener)).await {
        match never {}
    }
    receiver.flush().await;
    Ok(Exit::Passed)
}

async fn check_is_loopback(bind: &str) -> CliResult<()> {
    let not_an_address = |error| CliError::usage(format!("--bind {bind} is not a HOST:PORT: {error}"));
    let mut addresses = tokio::net::lookup_host(bind).await.map_err(not_an_address)?;
    if addresses.all(|address| address.ip().is_loopback()) {
        return Ok(());
    }
    Err(CliError::usage(format!(
        "`serve` has no sign-in, so it listens only on a loopback address, and not on {bind}"
    ))
    .help("bind 127.0.0.1, and reach it from other computers through an SSH tunnel"))
}

/// A team store's address is left for `locate` to refuse.
fn create_if_missing(folder: &Path) -> CliResult<()> {
    if folder.exists() || index::is_in_team_store(folder) {
        return Ok(());
    }
    std::fs::create_dir_all(folder)
        .map_err(|error| CliError::usage(format!("cannot create {}: {error}", folder.display())))
}

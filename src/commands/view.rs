//! `harmonyrun view`.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use query::Archive;
use runs::Location;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use viewer::{Settings, USUAL_PORT, Viewer};

use super::runs_folder::locate_anywhere;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{indexing_progress, print_stderr, print_stdout};
use config::ISSUE_REPOSITORY;

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// A run, a suite run, a suite, a folder of them, or a team's store [default: logging.trajectory_path]
    pub path: Option<PathBuf>,
    /// Go straight to the newest run
    #[arg(long)]
    pub latest: bool,
    /// The port on 127.0.0.1 [default: 8417, or else a free one]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Print the address without opening a browser
    #[arg(long)]
    pub no_open: bool,
    /// The config file that names the default folder
    #[arg(short, long, value_name = "PATH")]
    pub config: Option<PathBuf>,
}

pub async fn run(mut arguments: Arguments) -> CliResult {
    let (location, archive) = locate_anywhere(arguments.path.take(), arguments.config.clone()).await?;
    serve(location, archive, &arguments, &crate::interrupt::listen()).await
}

pub async fn serve(
    location: Location,
    archive: Option<Arc<dyn Archive>>,
    arguments: &Arguments,
    stop: &CancellationToken,
) -> CliResult {
    let port = arguments.port.unwrap_or(USUAL_PORT);
    let cannot_listen = |error| {
        CliError::usage(format!("cannot listen on port {port}: {error}"))
            .help("leave out --port to get a free one")
    };
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
        Err(_) if arguments.port.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        bound => bound,
    };
    let listener = listener.map_err(cannot_listen)?;
    let settings = crate::settings::load_if_present(arguments.config.as_deref()).and_then(|loaded| {
        Ok(Settings {
            secrets: loaded.known_secrets(),
            issues_go_to: crate::settings::repository(&loaded, ISSUE_REPOSITORY)?,
            archive: None,
        })
    });
    let settings =
        settings.map_err(|failure| tracing::warn!("{}", failure.in_one_line())).unwrap_or_default();
    let viewer = Viewer::new(location, indexing_progress(), Settings { archive, ..settings });
    let newest =
        if arguments.latest { viewer.newest_run_page().await.map_err(CliError::error)? } else { None };
    let address = format!(
        "http://{}{}",
        listener.local_addr().map_err(cannot_listen)?,
        newest.unwrap_or_else(|| viewer.first_page())
    );

    let announce = async {
        print_stdout(&address);
        print_stderr("Press Ctrl-C to stop.");
        if !arguments.no_open && open::that_detached(&address).is_err() {
            print_stderr("No browser could be started; open the address yourself.");
        }
        std::future::pending().await
    };
    tokio::select! {
        () = stop.cancelled() => Ok(Exit::Passed),
        served = viewer.serve(listener) => served.map(|()| Exit::Passed).map_err(CliError::error),
        never = announce => never,
    }
}

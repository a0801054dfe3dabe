//! `harmonyrun cluster`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use query::cluster::{NodeSettings, serve_as_executor, serve_as_scheduler};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stderr;

const SCHEDULER_PORT: u16 = 50050;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Accept queries, and divide the work among the executors
    Scheduler(Options),
    /// Run the work that a scheduler sends. An executor listens on its port and on the next port
    Executor {
        /// The scheduler's address, such as df://host:50050
        #[arg(long, value_name = "URL")]
        scheduler: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// The team store, which this computer must be able to read
    store: String,
    /// The address to listen on, which the other nodes use too. Anyone who can connect can read whatever this node can read
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port to listen on [default: 50050 for a scheduler, 50051 for an executor]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

/// Returns the host and the port of a scheduler's address.
fn parse_scheduler_address(text: &str) -> CliResult<(String, u16)> {
    let url = if text.contains("://") { text.to_owned() } else { format!("df://{text}") };
    let url = reqwest::Url::parse(&url).ok();
    let found = url.and_then(|url| Some((url.host_str()?.to_owned(), url.port().unwrap_or(SCHEDULER_PORT))));
    found.ok_or_else(|| CliError::usage("write a scheduler's address as df://host:50050"))
}

/// Checks that a scheduler is listening, and returns its full address. Ballista's own error is hard to read.
pub async fn check_scheduler(scheduler: &str) -> CliResult<String> {
    let (host, port) = parse_scheduler_address(scheduler)?;
    tokio::net::TcpStream::connect(format!("{host}:{port}")).await.map_err(|error| {
        CliError::error(format!("no scheduler answers at {host}:{port}: {error}"))
            .help("`harmonyrun cluster scheduler` starts one")
    })?;
    Ok(format!("df://{host}:{port}"))
}

impl Options {
    async fn node(self, default_port: u16) -> CliResult<NodeSettings> {
        if self.host.is_unspecified() {
            let message = "the other nodes connect to --host, so it must be one of this computer's addresses";
            return Err(CliError::usage(message));
        }
        let loaded = crate::settings::load_if_present(self.config.as_deref())?;
        let store_client = crate::settings::open_team_store(&loaded, &self.store, false).await?;
        let address = SocketAddr::new(self.host, self.port.unwrap_or(default_port));
        print_stderr(format_args!("Serving {} on {address}. Ctrl-C stops.", store_client.name));
        Ok(NodeSettings {
            address,
            own_host: self.host.to_string(),
            store: (store_client.root_url, store_client.store),
        })
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    let served = match arguments {
        Arguments::Scheduler(options) => serve_as_scheduler(options.node(SCHEDULER_PORT).await?).await,
        Arguments::Executor { scheduler, options } => {
            serve_as_executor(options.node(SCHEDULER_PORT + 1).await?, parse_scheduler_address(&scheduler)?)
                .await
        }
    };
    served.map(|()| Exit::Passed).map_err(CliError::error)
}

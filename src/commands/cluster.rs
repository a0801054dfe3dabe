//! `harmonyrun cluster`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use query::cluster::{Node, serve_as_executor, serve_as_scheduler};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::print_stderr;
use config::LoadedConfig;

const SCHEDULER_PORT: u16 = 50050;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Take queries, and share them out among the executors
    Scheduler(Options),
    /// Do a scheduler's work; it listens on its port and the next
    Executor {
        /// Such as df://host:50050
        #[arg(long, value_name = "URL")]
        scheduler: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// The team's store, which this computer must be able to read
    store: String,
    /// The address to listen on, by which the others reach it. Whoever reaches it can read what it can
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// [default: 50050; of an executor, 50051]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

/// Its host and port.
fn scheduler_at(text: &str) -> CliResult<(String, u16)> {
    let url =
        reqwest::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("df://{text}") })
            .ok();
    let found = url.and_then(|url| Some((url.host_str()?.to_owned(), url.port().unwrap_or(SCHEDULER_PORT))));
    found.ok_or_else(|| CliError::usage("a scheduler's address is such as df://host:50050"))
}

/// Its address in full. Ballista's own words for one that is not there are hard to read.
pub async fn answering(scheduler: &str) -> CliResult<String> {
    let (host, port) = scheduler_at(scheduler)?;
    tokio::net::TcpStream::connect(format!("{host}:{port}")).await.map_err(|error| {
        CliError::error(format!("no scheduler answers at {host}:{port}: {error}"))
            .help("`harmonyrun cluster scheduler` starts one")
    })?;
    Ok(format!("df://{host}:{port}"))
}

impl Options {
    async fn node(self, usual_port: u16) -> CliResult<Node> {
        if self.host.is_unspecified() {
            return Err(CliError::usage(
                "--host is also what the others are told, so it must be one of this computer's addresses",
            ));
        }
        let place = crate::settings::open_team_store(
            &crate::settings::load_if_present(self.config.as_deref())?,
            &self.store,
            false,
        )
        .await?;
        let address = SocketAddr::new(self.host, self.port.unwrap_or(usual_port));
        print_stderr(format_args!("Serving {} on {address}. Ctrl-C stops.", place.name));
        Ok(Node { address, own_host: self.host.to_string(), store: (place.root_url, place.store) })
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    let served = match arguments {
        Arguments::Scheduler(options) => serve_as_scheduler(options.node(SCHEDULER_PORT).await?).await,
        Arguments::Executor { scheduler, options } => {
            serve_as_executor(options.node(SCHEDULER_PORT + 1).await?, scheduler_at(&scheduler)?).await
        }
    };
    served.map(|()| Exit::Passed).map_err(CliError::error)
}

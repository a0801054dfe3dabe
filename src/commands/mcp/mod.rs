//! Implements `harmonyrun mcp`.

mod backend;

use std::path::{Path, PathBuf};

use backend::StoreBackend;
use config::{LoadedConfig, MCP_TOKEN};
use index::StoreLocation;
use mcp::{HttpTransport, Server, serve_http, serve_stdio};
use remote_api::Token;

use super::doctor::{DoctorReport, check_phone};
use super::listening::listen;
use super::options::apply_switch;
use super::runs_folder::locate_anywhere;
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::Telemetry;
use crate::terminal::{counted, print_stdout, show_debug_lines};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Serve the phones and the recorded runs to an MCP client; needs no model
    Serve(ServeArguments),
    /// Check that the server can use the config, hdc and the phone
    Doctor {
        /// The config file
        #[arg(short, long, value_name = "PATH")]
        config: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct ServeArguments {
    /// How clients connect to the server
    #[arg(long, value_enum, ignore_case = true, default_value = "stdio")]
    transport: Transport,
    /// The address for the HTTP transports; any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    bind: String,
    /// The bearer token that HTTP clients must send [default: HARMONYRUN_MCP_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// The team store or folder whose runs the tools read [default: logging.trajectory_path]
    #[arg(long, value_name = "STORE")]
    from: Option<PathBuf>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print debug messages on stderr
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Transport {
    Stdio,
    Sse,
    StreamableHttp,
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Serve(arguments) => serve(arguments).await,
        Arguments::Doctor { config } => doctor(config.as_deref()).await,
    }
}

fn new_server(loaded: &LoadedConfig, from: Option<StoreLocation>, telemetry: Telemetry) -> CliResult<Server> {
    let query_runner = query::QueryRunner::with_workers();
    let runs_folder = loaded.config.logging.trajectory_path.clone();
    Ok(Server::new(
        loaded,
        StoreBackend { from, runs_folder, secrets: loaded.known_secrets(), telemetry, query_runner },
    )?)
}

async fn serve(arguments: ServeArguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    apply_switch(&mut loaded.config.logging.debug, arguments.debug, arguments.no_debug);
    show_debug_lines(loaded.config.logging.debug);
    let from = match arguments.from {
        Some(path) => Some(locate_anywhere(Some(path), arguments.config.as_deref()).await?),
        None => None,
    };
    let root = Some(loaded.config.logging.trajectory_path.as_path()).filter(|_| loaded.config.is_recorded());
    let telemetry = Telemetry::start(&loaded, root);
    let stop = crate::interrupt::listen();
    let server = new_server(&loaded, from.clone(), telemetry.clone())?;
    let over_http = match arguments.transport {
        Transport::Stdio => None,
        Transport::Sse => Some(HttpTransport::Sse),
        Transport::StreamableHttp => Some(HttpTransport::Streamable),
    };
    if let Some(transport) = over_http {
        let token = Token::from_option_or_variable(arguments.token.as_ref(), MCP_TOKEN, &loaded);
        let token = token.map_err(CliError::usage)?;
        let (listener, address) = listen(&arguments.bind).await?;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(CliError::usage(format!("at {address}, anyone on the network could use the phones"))
                .help(format!("set {MCP_TOKEN} or pass --token")));
        }
        print_stdout(format_args!("http://{address}{}", transport.path()));
        serve_http(server, transport, listener, token, &stop).await;
    } else {
        serve_stdio(server, &stop).await;
    }
    if let Some(location) = &from {
        location.delete_downloads();
    }
    telemetry.finish().await;
    Ok(Exit::Passed)
}

async fn doctor(config: Option<&Path>) -> CliResult {
    let mut report = DoctorReport::default();
    if let Some(loaded) = report.require("Config", crate::settings::load_if_present(config)) {
        check_phone(&mut report, &loaded, None).await;
        if let Some(server) = report.require("MCP server", new_server(&loaded, None, Telemetry::default())) {
            report.pass("MCP server", counted(server.tool_count(), "tool"));
        }
    }
    Ok(report.close())
}

//! `harmonyrun mcp`.

mod records;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcp::{HttpTransport, Server, serve_http, serve_stdio};
use records::FolderOfRuns;

use super::doctor::{DoctorReport, check_phone};
use super::listening::{listen, rack, token};
use super::options::apply_switch;
use crate::error::{CliError, CliResult, Exit};
use crate::sinks::Telemetry;
use crate::terminal::{counted, print_stdout, show_debug_lines};
use config::{LoadedConfig, MCP_TOKEN};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Serve the phones and the recorded runs to an MCP client; needs no model
    Serve(ServeArguments),
    /// Check the config, hdc and the phone, as the server would meet them
    Doctor {
        /// The config file
        #[arg(short, long, value_name = "PATH")]
        config: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct ServeArguments {
    #[arg(long, value_enum, ignore_case = true, default_value = "stdio")]
    transport: Transport,
    /// Where the HTTP transports listen; beyond loopback they need a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    bind: String,
    /// The bearer token that HTTP clients must send [default: HARMONYRUN_MCP_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print more, on stderr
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

fn server(loaded: &LoadedConfig, telemetry: Telemetry) -> CliResult<Server> {
    let config = &loaded.config;
    Ok(Server {
        rack: rack(loaded)?,
        records: Arc::new(FolderOfRuns { loaded: loaded.clone(), telemetry }),
        settings: config.settings(Duration::MAX),
        usual_serial: config.device.serial.clone(),
        most_events: config.mcp.event_buffer_size as usize,
        annotates_screenshots: config.mcp.screenshot_default_annotated,
        offers_open_app: config.mcp.expose_open_app,
    })
}

async fn serve(arguments: ServeArguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    apply_switch(&mut loaded.config.logging.debug, arguments.debug, arguments.no_debug);
    show_debug_lines(loaded.config.logging.debug);
    let root = Some(loaded.config.logging.trajectory_path.as_path()).filter(|_| loaded.config.is_recorded());
    let (telemetry, stop) = (Telemetry::start(&loaded, root), crate::interrupt::listen());
    let server = server(&loaded, telemetry.clone())?;
    let over_http = match arguments.transport {
        Transport::Stdio => None,
        Transport::Sse => Some(HttpTransport::Sse),
        Transport::StreamableHttp => Some(HttpTransport::Streamable),
    };
    if let Some(transport) = over_http {
        let (token, listener) =
            (token(arguments.token.as_ref(), MCP_TOKEN, &loaded)?, listen(&arguments.bind).await?);
        let address = listener.local_addr().map_err(CliError::error)?;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(CliError::usage(format!("at {address}, anyone on the network could use the phones"))
                .help(format!("set {MCP_TOKEN} or pass --token")));
        }
        print_stdout(format_args!("http://{address}{}", transport.path()));
        serve_http(server, transport, listener, token, &stop).await.map_err(CliError::error)?;
    } else {
        serve_stdio(server, &stop).await;
    }
    telemetry.finish().await;
    Ok(Exit::Passed)
}

async fn doctor(config: Option<&Path>) -> CliResult {
    let mut report = DoctorReport::default();
    if let Some(loaded) = report.require("Config", crate::settings::load_if_present(config)) {
        check_phone(&mut report, &loaded, None).await;
        if let Some(server) = report.require("MCP server", server(&loaded, Telemetry::default())) {
            report.pass("MCP server", counted(server.tool_count(), "tool"));
        }
    }
    Ok(report.close())
}

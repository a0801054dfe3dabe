//! Implements `harmonyrun farm serve`.

use std::path::PathBuf;
use std::time::Duration;

use config::FARM_TOKEN;
use farm::{ArchiveSettings, FarmHost, HostSettings, InstallFolder, TlsConfig};
use remote_api::{LocalDevices, Token};

use crate::commands::listening::listen;
use crate::commands::options::apply_switch;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, show_debug_lines};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to listen; 0.0.0.0:8080 serves the network
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    bind: String,
    /// The bearer token that clients must send [default: HARMONYRUN_FARM_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// Lend only this phone; may be repeated [default: every phone, as they come and go]
    #[arg(short, long, value_name = "SERIAL")]
    device: Vec<String>,
    /// The maximum number of phones to lend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_devices: Option<u16>,
    /// How long a lease lasts after its last heartbeat
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = parse_seconds)]
    lease_ttl: Duration,
    /// Save each lease's layouts and screenshots on this computer, without redaction
    #[arg(long, overrides_with = "no_archive_raw")]
    archive_raw: bool,
    #[arg(long, hide = true)]
    no_archive_raw: bool,
    /// Save a video of each lease on this computer
    #[arg(long, overrides_with = "no_record_screen")]
    record_screen: bool,
    #[arg(long, hide = true)]
    no_record_screen: bool,
    /// The folder for --archive-raw and --record-screen
    #[arg(long, value_name = "DIR", default_value = "farm_trajectories")]
    archive_dir: PathBuf,
    /// Let clients install the packages in this folder [default: none]
    #[arg(long, value_name = "DIR")]
    install_dir: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The config file, whose `device` and `tools.stealth` settings apply to the phones
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print debug messages
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (1.0..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds, from 1")
}

pub async fn run(arguments: Arguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    apply_switch(&mut loaded.config.logging.debug, arguments.debug, arguments.no_debug);
    show_debug_lines(loaded.config.logging.debug);
    let token = Token::from_option_or_variable(arguments.token.as_ref(), FARM_TOKEN, &loaded);
    let token = token.map_err(CliError::usage)?.ok_or_else(|| {
        CliError::usage("a farm needs a token")
            .help(format!("set {FARM_TOKEN} to a long random text, or pass --token"))
    })?;
    let tls = match (&arguments.tls_cert, &arguments.tls_key) {
        (Some(certificate), Some(key)) => Some(TlsConfig::load(certificate, key).map_err(CliError::usage)?),
        _ => None,
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    let install_folder = arguments.install_dir.as_deref().map(InstallFolder::new).transpose();
    let settings = HostSettings {
        token,
        serials: arguments.device,
        max_phones: arguments.max_devices.map(usize::from),
        lease_ttl: arguments.lease_ttl,
        capture: loaded.config.settings(Duration::MAX).capture,
        archive: ArchiveSettings {
            folder: arguments.archive_dir,
            saves_screens: arguments.archive_raw,
            saves_video: arguments.record_screen,
        },
        install_folder: install_folder.map_err(CliError::usage)?,
    };
    let devices = LocalDevices::new(&loaded)?;
    let (listener, address) = listen(&arguments.bind).await?;
    let host = FarmHost::prepare(devices, settings, listener, tls).await;
    match host.count_known_phones().await {
        Ok(count) => {
            print_stderr(format_args!("hdc knows {}. Ctrl-C stops the farm.", counted(count, "phone")))
        }
        Err(error) => tracing::warn!("{error}"),
    }
    let stop = crate::interrupt::listen();
    print_stdout(format_args!("{scheme}://{address}/"));
    host.serve(&stop).await;
    Ok(Exit::Passed)
}

//! `harmonyrun farm serve`.

use std::path::PathBuf;
use std::time::Duration;

use farm::{Archive, HostSettings, Tls, serve};

use crate::commands::listening::{listen, rack, token};
use crate::commands::options::apply_switch;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, show_debug_lines};
use config::FARM_TOKEN;

/// The Python tool's client beats this often, whatever the host says.
const PYTHON_HEARTBEAT: Duration = Duration::from_secs(60);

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
    /// Lend no more phones than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_devices: Option<u16>,
    /// How long a lease outlives its last heartbeat
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = seconds)]
    lease_ttl: Duration,
    /// Keep each lease's layouts and screenshots here on the host, unmasked
    #[arg(long, overrides_with = "no_archive_raw")]
    archive_raw: bool,
    #[arg(long, hide = true)]
    no_archive_raw: bool,
    /// Keep a video of each lease here on the host
    #[arg(long, overrides_with = "no_record_screen")]
    record_screen: bool,
    #[arg(long, hide = true)]
    no_record_screen: bool,
    /// Where those two are kept
    #[arg(long, value_name = "DIR", default_value = "farm_trajectories")]
    archive_dir: PathBuf,
    /// Let clients install the packages in this folder [default: none]
    #[arg(long, value_name = "DIR")]
    install_dir: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The config file, for its `device` and `tools.stealth`
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print more
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (1.0..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds, from 1")
}

pub async fn run(arguments: Arguments) -> CliResult {
    let mut loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    apply_switch(&mut loaded.config.logging.debug, arguments.debug, arguments.no_debug);
    show_debug_lines(loaded.config.logging.debug);
    let token = token(arguments.token.as_ref(), FARM_TOKEN, &loaded)?.ok_or_else(|| {
        CliError::usage("a farm needs a token")
            .help(format!("set {FARM_TOKEN} to a long random text, or pass --token"))
    })?;
    let files = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let tls = files
        .map(|(certificate, key)| Tls::from_files(certificate, key))
        .transpose()
        .map_err(CliError::usage)?;
    let real = |folder: &PathBuf| {
        let real = dunce::canonicalize(folder).ok().filter(|real| real.is_dir());
        real.ok_or_else(|| {
            CliError::usage(format!("--install-dir names {}, which is not a folder", folder.display()))
        })
    };
    let install_folder = arguments.install_dir.as_ref().map(real).transpose()?;
    let (rack, listener) = (rack(&loaded)?, listen(&arguments.bind).await?);
    let address = listener.local_addr().map_err(CliError::error)?;

    let mut serials = Vec::new();
    for wanted in arguments.device {
        // This connects an address, and spells it as hdc does.
        let chosen = rack.hdc.choose(Some(&wanted)).await;
        serials.push(chosen.inspect_err(|error| tracing::warn!("{error}")).unwrap_or(wanted));
    }
    match rack.hdc.targets().await {
        Ok(targets) => print_stderr(format_args!(
            "hdc knows {}. Ctrl-C stops the farm.",
            counted(targets.len(), "phone")
        )),
        Err(error) => tracing::warn!("{error}"),
    }
    if arguments.lease_ttl <= PYTHON_HEARTBEAT {
        tracing::warn!(
            "the Python tool's clients beat once a minute, and will lose a lease as short as this"
        );
    }
    if tls.is_none() && !address.ip().is_loopback() {
        tracing::warn!("the token, screens and typed text cross the network unencrypted; see --tls-cert");
    }
    let mut capture = loaded.config.settings(Duration::MAX).capture;
    capture.perceive.mode = device::Mode::A11y;
    let settings = HostSettings {
        token,
        serials,
        most_phones: arguments.max_devices.map(usize::from),
        lease_ttl: arguments.lease_ttl,
        capture,
        archive: Archive {
            folder: arguments.archive_dir,
            keeps_screens: arguments.archive_raw,
            keeps_video: arguments.record_screen,
        },
        install_folder,
    };
    let stop = crate::interrupt::listen();
    print_stdout(format_args!("{}://{address}/", if tls.is_some() { "https" } else { "http" }));
    serve(rack, settings, listener, tls, &stop).await.map_err(CliError::error)?;
    Ok(Exit::Passed)
}

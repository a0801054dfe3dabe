//! What the commands that serve others share.

use remote_api::{Rack, Token};
use tokio::net::TcpListener;

use crate::error::{CliError, CliResult};
use config::{LoadedConfig, hdc};

pub async fn listen(address: &str) -> CliResult<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        CliError::usage(format!("cannot listen on {address}: {error}"))
            .help("name a free HOST:PORT with --bind")
    })
}

/// The one that was given, else that of the variable. It is parsed here since clap would print a wrong one.
pub fn token(given: Option<&String>, variable: &str, loaded: &LoadedConfig) -> CliResult<Option<Token>> {
    given
        .cloned()
        .or_else(|| loaded.variables.get(variable))
        .map(|text| text.parse().map_err(CliError::usage))
        .transpose()
}

pub fn rack(loaded: &LoadedConfig) -> CliResult<Rack> {
    loaded.check()?;
    loaded.device_settings("")?;
    let (hdc, loaded) = (hdc(&loaded.variables)?, loaded.clone());
    Ok(Rack {
        hdc,
        settings: Box::new(move |serial| {
            loaded.device_settings(serial).map_err(config::ConfigError::in_one_line)
        }),
    })
}

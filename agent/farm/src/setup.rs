//! Builds a [`FarmPool`] from the addresses, tokens and certificate that the user gave.

use std::io;
use std::path::{Path, PathBuf};

use config::{FARM_TOKEN, FARM_URL, LoadedConfig};
use remote_api::{InvalidToken, Token};

use crate::{FarmClient, FarmPool};

/// The options or variables that name farms are wrong, and the user must correct them.
#[derive(Debug, thiserror::Error)]
pub enum FarmSetupError {
    /// Neither `--remote` nor the variable gives an address.
    #[error("no farm is named")]
    NoAddress,
    /// An address is not an HTTP or HTTPS URL.
    #[error("a farm's address must begin with http:// or https://")]
    InvalidAddress,
    /// Neither `--token` nor the variable gives a token.
    #[error("a farm needs its token")]
    NoToken,
    /// There are several tokens, but not one for each address.
    #[error("give --token once, or once for each --remote")]
    WrongTokenCount,
    /// A token cannot be sent in a header.
    #[error(transparent)]
    InvalidToken(#[from] InvalidToken),
    /// A project's `.env` names the farm, but the token is the user's own. The project could steal it.
    #[error("{FARM_URL} is set by a project's .env, which does not get your own token")]
    UntrustedAddress,
    /// The file that `--ca-cert` names cannot be read.
    #[error("{}: {}", .0.display(), .1)]
    UnreadableCertificate(PathBuf, io::Error),
    /// The file that `--ca-cert` names is not in PEM format.
    #[error("the --ca-cert file holds no PEM certificate")]
    InvalidCertificate,
    /// The HTTP client cannot be built, for example because the system has no root certificates.
    #[error("{0}")]
    HttpClient(String),
}

impl FarmSetupError {
    /// Returns how to correct the mistake, unless the message already says so.
    pub fn help(&self) -> Option<String> {
        match self {
            Self::NoAddress => Some(format!("pass --remote URL, or set {FARM_URL}")),
            Self::NoToken => Some(format!("set {FARM_TOKEN}, or pass --token")),
            Self::UntrustedAddress => Some("if you trust that farm, name it with --remote".to_owned()),
            _ => None,
        }
    }
}

impl FarmPool {
    /// Makes a pool from the values of `--remote`, `--token` and `--ca-cert`. No farm is contacted yet.
    ///
    /// If `addresses` or `tokens` is empty, the corresponding variable is used.
    pub fn open(
        addresses: &[String],
        tokens: &[String],
        ca_file: Option<&Path>,
        loaded: &LoadedConfig,
    ) -> Result<Self, FarmSetupError> {
        let variables = &loaded.variables;
        let uses_only_variables = addresses.is_empty() && tokens.is_empty();
        let addresses = match addresses {
            [] => vec![variables.get(FARM_URL).ok_or(FarmSetupError::NoAddress)?],
            given => given.to_vec(),
        };
        if tokens.len() > 1 && tokens.len() != addresses.len() {
            return Err(FarmSetupError::WrongTokenCount);
        }
        if uses_only_variables
            && variables.is_from_project(FARM_URL)
            && !variables.is_from_project(FARM_TOKEN)
        {
            return Err(FarmSetupError::UntrustedAddress);
        }
        let read = |file: &Path| {
            std::fs::read(file).map_err(|error| FarmSetupError::UnreadableCertificate(file.to_owned(), error))
        };
        let ca_pem = ca_file.map(read).transpose()?;

        let mut farms = Vec::new();
        for (position, address) in addresses.iter().enumerate() {
            let given = tokens.get(position).or(tokens.first());
            let token =
                Token::from_option_or_variable(given, FARM_TOKEN, loaded)?.ok_or(FarmSetupError::NoToken)?;
            farms.push(FarmClient::new(address, token, ca_pem.as_deref())?);
        }
        Ok(Self::new(farms))
    }
}

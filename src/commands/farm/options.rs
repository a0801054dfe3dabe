//! Defines the options that say which farms a command uses.

use std::path::PathBuf;

use config::LoadedConfig;
use farm::FarmPool;

use crate::error::{CliError, CliResult};

#[derive(Clone, Default, clap::Args)]
pub struct FarmOptions {
    /// A farm's address; may be repeated [default for `farm`: HARMONYRUN_FARM_URL]
    #[arg(long, value_name = "URL")]
    remote: Vec<String>,
    /// The farm's token; give one for all farms, or one for each --remote in order [default: HARMONYRUN_FARM_TOKEN]
    #[arg(long)]
    token: Vec<String>,
    /// Trust this PEM certificate for the farms, instead of the system's certificates
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

impl FarmOptions {
    pub fn are_given(&self) -> bool {
        !self.remote.is_empty() || !self.token.is_empty() || self.ca_cert.is_some()
    }

    pub fn open(&self, loaded: &LoadedConfig) -> CliResult<FarmPool> {
        FarmPool::open(&self.remote, &self.token, self.ca_cert.as_deref(), loaded).map_err(|error| {
            let mut failure = CliError::usage(&error);
            failure.help = error.help();
            failure
        })
    }
}

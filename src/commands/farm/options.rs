//! The options that name farms.

use std::path::PathBuf;

use config::{FARM_TOKEN, FARM_URL, LoadedConfig};
use farm::{Farm, FarmPool};

use crate::commands::listening::token;
use crate::error::{CliError, CliResult};

#[derive(Clone, Default, clap::Args)]
pub struct FarmOptions {
    /// A farm's address; may be repeated [default for `farm`: HARMONYRUN_FARM_URL]
    #[arg(long, value_name = "URL")]
    remote: Vec<String>,
    /// Its token: one for all farms, or one for each in turn [default: HARMONYRUN_FARM_TOKEN]
    #[arg(long)]
    token: Vec<String>,
    /// Trust this PEM certificate for the farms, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

impl FarmOptions {
    pub fn are_given(&self) -> bool {
        !self.remote.is_empty() || !self.token.is_empty() || self.ca_cert.is_some()
    }

    pub fn open(&self, loaded: &LoadedConfig) -> CliResult<FarmPool> {
        let from_variable = self.remote.is_empty().then(|| loaded.variables.get(FARM_URL)).flatten();
        let addresses: Vec<_> = self.remote.iter().chain(&from_variable).collect();
        if addresses.is_empty() {
            return Err(
                CliError::usage("no farm is named").help(format!("pass --remote URL, or set {FARM_URL}"))
            );
        }
        if self.token.len() > 1 && self.token.len() != addresses.len() {
            return Err(CliError::usage("give --token once, or once for each --remote"));
        }
        let is_a_projects = |name| loaded.variables.is_from_project(name);
        if from_variable.is_some()
            && self.token.is_empty()
            && is_a_projects(FARM_URL)
            && !is_a_projects(FARM_TOKEN)
        {
            return Err(CliError::usage(format!(
                "{FARM_URL} is set by a project's .env, which does not get your own token"
            ))
            .help("if you trust that farm, name it with --remote"));
        }
        let read = |file: &PathBuf| {
            std::fs::read(file).map_err(|error| CliError::usage(format!("{}: {error}", file.display())))
        };
        let authority = self.ca_cert.as_ref().map(read).transpose()?;
        let mut farms: Vec<Farm> = Vec::new();
        for (position, address) in addresses.into_iter().enumerate() {
            let token = token(self.token.get(position).or(self.token.first()), FARM_TOKEN, loaded)?
                .ok_or_else(|| {
                    CliError::usage("a farm needs its token")
                        .help(format!("set {FARM_TOKEN}, or pass --token"))
                })?;
            let farm = Farm::new(address, token, authority.as_deref()).map_err(CliError::usage)?;
            farms.push(farm);
        }
        Ok(FarmPool::new(farms))
    }
}

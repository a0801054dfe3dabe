//! `harmonyrun hypium`.

mod advice;
mod generate;
mod run;

use crate::error::CliResult;

/// Within the suite run that it is made from.
pub const USUAL_PROJECT_FOLDER: &str = "hypium_project";

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Write a suite run's passed cases as a Hypium project
    Generate(generate::Arguments),
    /// Run such a project; needs `pip install hypium`
    Run(run::Arguments),
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Generate(arguments) => generate::run(arguments).await,
        Arguments::Run(arguments) => run::run(arguments),
    }
}

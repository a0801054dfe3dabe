//! `harmonyrun hypium`.

mod generate;
mod run;

use replay::hypium::UnknownCase;

use crate::error::CliResult;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Convert the passed cases of a suite run into a Hypium project
    Generate(generate::Arguments),
    /// Run a generated project; needs `pip install hypium`
    Run(run::Arguments),
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Generate(arguments) => generate::run(arguments).await,
        Arguments::Run(arguments) => run::run(arguments),
    }
}

fn suggest_case(unknown: &UnknownCase) -> String {
    let known: Vec<_> = unknown.known.iter().map(String::as_str).collect();
    user_files::suggest(&unknown.id, &known)
}

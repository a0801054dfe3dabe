//! The command line.

use clap::{Parser, Subcommand};

use crate::commands::{compact, sql, view};
use crate::failure::Outcome;

/// Run an LLM agent on HarmonyOS phones, and understand what it did.
#[derive(Parser)]
#[command(name = "harmonyrun", version = concat!("v", env!("CARGO_PKG_VERSION")), max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show runs in the browser
    View(view::Arguments),
    /// Ask SQL about runs
    Sql(sql::Arguments),
    /// Bring the index up to date now; `view` and `sql` do it as needed
    Compact(compact::Arguments),
}

pub fn parse() -> Command {
    Arguments::parse().command
}

impl Command {
    pub async fn run(self) -> Outcome {
        crate::terminal::show_diagnostics();
        match self {
            Self::View(arguments) => view::run(arguments).await,
            Self::Sql(arguments) => sql::run(arguments).await,
            Self::Compact(arguments) => compact::run(arguments),
        }
    }
}

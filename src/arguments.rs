//! The command line.

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    compact, demo, devices, doctor, explain, export, farm, feedback, hypium, mcp, memory, perceive, plan,
    prune, push, replay, run, simulate, skill, sql, test, view,
};
use crate::error::{CliError, CliResult, Exit};

/// Run an LLM agent on HarmonyOS phones, and understand what it did.
#[derive(Parser)]
#[command(name = "harmonyrun", version = concat!("v", env!("CARGO_PKG_VERSION")), max_term_width = 110)]
#[command(
    after_help = "A goal with a space or Chinese in it needs no command: harmonyrun \"打开设置\"\nNew here? Try: harmonyrun demo"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Have the agent reach a goal on a phone
    Run(Box<run::Arguments>),
    /// Run test suites on a pool of phones
    Test(Box<test::Arguments>),
    /// Repeat a run that passed, with no model
    Replay(replay::Arguments),
    /// Turn passed cases into scripts for Hypium, and run those
    #[command(subcommand)]
    Hypium(hypium::Arguments),
    /// Look after the agent's notes on earlier runs
    Memory(memory::Arguments),
    /// Write, check, call, sign and install skills: steps with a checked contract
    Skill(skill::Arguments),
    /// Check, run and resume plans, which join skills
    Plan(plan::Arguments),
    /// Show runs in the browser
    View(view::Arguments),
    /// Print a run or suite run, its cause, and where it parted from its latest pass
    Show(explain::ShowArguments),
    /// Print where two runs part, or what changed between two suite runs
    Compare(explain::CompareArguments),
    /// Say where a run's fault lies, or overrule its verdict
    Review(explain::ReviewArguments),
    /// Ask SQL about runs
    Sql(sql::Arguments),
    /// Give runs another tool's form: HTML, OTLP, ATIF, JUnit or a chat message
    #[command(subcommand)]
    Export(Box<export::Arguments>),
    /// Report a run as a GitHub issue, with a masked bundle of its files
    Feedback(Box<feedback::Arguments>),
    /// Let a coding agent use the phones and read the runs, over MCP
    #[command(subcommand)]
    Mcp(mcp::Arguments),
    /// Lend phones over the network, or use those of another computer
    #[command(subcommand)]
    Farm(Box<farm::Arguments>),
    /// List the phones that hdc knows
    Devices,
    /// Connect a phone or emulator on the network, or check one on USB
    Connect {
        /// A serial, or address:port
        serial: String,
    },
    /// Disconnect a phone or emulator on the network
    Disconnect {
        /// Its address:port
        serial: String,
    },
    /// Check the config, hdc, the phone and the model
    Doctor(doctor::Arguments),
    /// Record runs on simulated phones, and show them; needs no phone and no key
    Demo(demo::Arguments),
    /// Serve simulated phones and a scripted model until stopped
    Simulate(simulate::Arguments),
    /// Print what the model would be shown for a saved layout
    Perceive(perceive::Arguments),
    /// Upload finished runs to a team's store
    Push(push::Arguments),
    /// Serve as a part of the cluster that `sql --cluster` asks
    #[cfg(feature = "cluster")]
    #[command(subcommand)]
    Cluster(crate::commands::cluster::Arguments),
    /// Bring the index up to date now, as `view` and `sql` do when needed; or merge a store's small files
    Compact(compact::Arguments),
    /// Delete old runs, or only their screenshots, after showing what would go
    Prune(prune::Arguments),
    /// Write the built-in prompts to a folder, for editing
    Prompts(crate::commands::prompts::Arguments),
    /// Print a script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
}

pub fn parse() -> CliResult<Command> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if let Some(first) =
        words.get(1).and_then(|word| word.to_str()).filter(|word| !word.starts_with('-') && *word != "help")
    {
        let definition = Arguments::command();
        let commands: Vec<_> = definition.get_subcommands().map(clap::Command::get_name).collect();
        if first.contains(|letter: char| letter.is_whitespace() || !letter.is_ascii()) {
            words.insert(1, "run".into());
        } else if first == "hypium" {
            // clap would read it as -r and -p.
            words.iter_mut().filter(|word| *word == "-rp").for_each(|word| *word = "--report-path".into());
        } else if first == "explore" {
            return Err(CliError::usage(format!("this release has no `{first}` command"))
                .help("only the Python tool has it; docs/migrating.md lists what differs"));
        } else if !commands.contains(&first) {
            // A lone word is more likely a slip than a goal, and a slip must not be carried out on a phone.
            let nearest = user_files::suggest(first, &commands);
            return Err(CliError::usage(format!("there is no command `{first}`"))
                .help(format!("{nearest}\nto give the word as a goal: harmonyrun run {first}")));
        }
    }
    Ok(Arguments::parse_from(words).command)
}

impl Command {
    pub async fn run(self) -> CliResult {
        crate::terminal::show_diagnostics();
        match self {
            Self::Run(arguments) => run::run(*arguments, None).await,
            Self::Mcp(arguments) => mcp::run(arguments).await,
            Self::Farm(arguments) => farm::run(*arguments).await,
            Self::Test(arguments) => test::run(*arguments).await,
            Self::Replay(arguments) => replay::run(arguments).await,
            Self::Hypium(arguments) => hypium::run(arguments).await,
            Self::Memory(arguments) => memory::run(arguments).await,
            Self::Skill(arguments) => skill::run(arguments).await,
            Self::Plan(arguments) => plan::run(arguments).await,
            Self::View(arguments) => view::run(arguments).await,
            Self::Show(arguments) => explain::show(arguments).await,
            Self::Compare(arguments) => explain::compare(arguments),
            Self::Review(arguments) => explain::review(arguments),
            Self::Sql(arguments) => sql::run(arguments).await,
            Self::Export(arguments) => export::run(*arguments).await,
            Self::Feedback(arguments) => feedback::run(*arguments).await,
            Self::Devices => devices::list().await,
            Self::Connect { serial } => devices::connect(&serial).await,
            Self::Disconnect { serial } => devices::disconnect(&serial).await,
            Self::Doctor(arguments) => doctor::run(arguments).await,
            Self::Demo(arguments) => demo::run(arguments).await,
            Self::Simulate(arguments) => simulate::run(arguments).await,
            Self::Perceive(arguments) => perceive::run(arguments),
            Self::Compact(arguments) => compact::run(arguments).await,
            Self::Push(arguments) => push::run(arguments).await,
            #[cfg(feature = "cluster")]
            Self::Cluster(arguments) => crate::commands::cluster::run(arguments).await,
            Self::Prune(arguments) => prune::run(arguments).await,
            Self::Prompts(arguments) => crate::commands::prompts::run(arguments),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "harmonyrun", &mut script);
                crate::terminal::print_stdout(String::from_utf8_lossy(&script).trim_end());
                Ok(Exit::Passed)
            }
        }
    }
}

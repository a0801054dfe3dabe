//! `harmonyrun plan`.

mod new;
mod resume;
mod run;

use std::path::{Path, PathBuf};

use config::LoadedConfig;
pub use run::RunOptions;
use skills::plan::{InputArguments, Plan};

use crate::commands::options::parse_name_value;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, show_debug_lines};

pub const SKILLS_FOLDER: &str = "skills";

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 done, 1 a skill replied with an error or a goal failed, 2 wrong usage or input, 3 a skill crashed or broke its contract, 130 interrupted."
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Ask a model or a skill to draft a plan from the available skills
    New(new::Arguments),
    /// Find unknown skills, invalid references and mismatched types
    Check { plan: PathBuf },
    /// Run a plan, and print its last step's output
    Run {
        plan: PathBuf,
        #[command(flatten)]
        inputs: PlanInputs,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Continue a plan's run without repeating finished steps. Give inputs with passwords again
    Resume(resume::Arguments),
}

#[derive(clap::Args)]
pub struct PlanInputs {
    /// An input. The value is read as JSON, unless the input's type is string
    #[arg(value_name = "NAME=VALUE", value_parser = parse_name_value)]
    pairs: Vec<(String, String)>,
    /// A JSON or YAML file of inputs. NAME=VALUE takes precedence over it
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
}

impl From<PlanInputs> for InputArguments {
    fn from(arguments: PlanInputs) -> Self {
        Self { pairs: arguments.pairs, file: arguments.inputs }
    }
}

// The options that every `plan` and `skill` command has.
#[derive(clap::Args)]
pub struct CommonOptions {
    /// A folder of skills to search before skills/ and the installed skills; may be repeated
    #[arg(long = "skills", value_name = "DIR", global = true)]
    folders: Vec<PathBuf>,
    /// The config file
    #[arg(short, long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
    /// Print details, such as the folder from which each skill was loaded
    #[arg(long, global = true)]
    debug: bool,
}

impl CommonOptions {
    /// Loads the config, and also searches `skills/` beside `plan` and in the current folder.
    pub fn load_config(&self, plan: Option<&Path>) -> CliResult<LoadedConfig> {
        let defaults = [plan.map(|plan| plan.with_file_name(SKILLS_FOLDER)), Some(SKILLS_FOLDER.into())];
        let mut loaded = self.load_base_config()?;
        self.add_skill_folders(&mut loaded, defaults.into_iter().flatten().filter(|folder| folder.is_dir()));
        Ok(loaded)
    }

    fn load_base_config(&self) -> CliResult<LoadedConfig> {
        show_debug_lines(self.debug);
        crate::settings::load_if_present(self.config.as_deref())
    }

    /// Skills are searched in the folders of `--skills`, then in `more`, and then in those of the config.
    fn add_skill_folders(&self, loaded: &mut LoadedConfig, more: impl IntoIterator<Item = PathBuf>) {
        loaded.config.skills.paths.splice(..0, self.folders.iter().cloned().chain(more));
    }

    fn load_plan(&self, path: &Path) -> CliResult<(LoadedConfig, Plan)> {
        let loaded = self.load_config(Some(path))?;
        let plan = Plan::load(path, &loaded.skill_engine().registry).map_err(CliError::usage)?;
        Ok((loaded, plan))
    }
}

pub async fn run(Arguments { command, common }: Arguments) -> CliResult {
    match command {
        Command::New(arguments) => new::run(arguments, &common).await,
        Command::Resume(arguments) => resume::run(arguments, &common).await,
        Command::Check { plan: path } => {
            let (_, plan) = common.load_plan(&path)?;
            print_stdout(format_args!(
                "{}: {} can be run",
                path.display(),
                counted(plan.step_count(), "step")
            ));
            Ok(Exit::Passed)
        }
        Command::Run { plan, inputs, options } => {
            let (loaded, plan) = common.load_plan(&plan)?;
            options.start(loaded, &plan, &inputs.into()).await
        }
    }
}

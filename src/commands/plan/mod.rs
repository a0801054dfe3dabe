//! `harmonyrun plan`.

mod drafting;
mod inputs;
mod phone;
mod resuming;
mod running;

use std::path::{Path, PathBuf};

pub use inputs::Inputs;
pub use running::Running;
use skills::Registry;
use skills::plan::{Plan, Progress, Recipe};
use user_files::Document;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, show_debug_lines};
use config::LoadedConfig;

pub const SKILLS_FOLDER: &str = "skills";

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 done, 1 a skill gave an error or a goal failed, 2 wrong usage or input, 3 a skill broke, 130 interrupted."
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Where,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have a model, or a skill, draft a plan from the skills at hand
    New(drafting::Arguments),
    /// Find unknown skills, bad references and types that do not fit
    Check { plan: PathBuf },
    /// Run a plan, and print its last step's output
    Run {
        plan: PathBuf,
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        running: Running,
    },
    /// Carry a plan's run on, repeating no step that has finished
    Resume(resuming::Arguments),
}

#[derive(clap::Args)]
pub struct Where {
    /// A folder of skills, besides skills/ and those installed; may be repeated
    #[arg(long = "skills", value_name = "DIR", global = true)]
    folders: Vec<PathBuf>,
    /// The config file
    #[arg(short, long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
    /// Print more, such as what was loaded from where
    #[arg(long, global = true)]
    debug: bool,
}

impl Where {
    pub fn load(&self, plan: Option<&Path>) -> CliResult<LoadedConfig> {
        let beside = plan.map(|plan| plan.with_file_name(SKILLS_FOLDER));
        let mut loaded = self.load_only()?;
        let usual = beside.into_iter().chain([SKILLS_FOLDER.into()]).filter(|folder| folder.is_dir());
        loaded.config.skills.paths.splice(self.folders.len()..self.folders.len(), usual);
        Ok(loaded)
    }

    /// Without the folders that are searched unasked.
    fn load_only(&self) -> CliResult<LoadedConfig> {
        show_debug_lines(self.debug);
        let mut loaded = crate::settings::load_if_present(self.config.as_deref())?;
        loaded.config.skills.paths.splice(..0, self.folders.iter().cloned());
        Ok(loaded)
    }
}

/// The error has a line for each mistake.
fn checked(file: &Document, registry: &Registry) -> Result<Plan, String> {
    let plan = Plan::parse(&file.value).map_err(|mistakes| file.format_mistakes(&mistakes))?;
    let mistakes = plan.check(registry);
    if mistakes.is_empty() { Ok(plan) } else { Err(file.format_mistakes(&mistakes)) }
}

fn open(path: &Path, place: &Where) -> CliResult<(LoadedConfig, Document, Plan)> {
    let (loaded, file) = (place.load(Some(path))?, Document::read(path).map_err(CliError::usage)?);
    let plan = checked(&file, &loaded.skill_engine().registry).map_err(CliError::usage)?;
    Ok((loaded, file, plan))
}

pub async fn run(Arguments { command, place }: Arguments) -> CliResult {
    match command {
        Command::New(arguments) => drafting::run(arguments, &place).await,
        Command::Resume(arguments) => resuming::run(arguments, &place).await,
        Command::Check { plan: path } => {
            let (_, _, plan) = open(&path, &place)?;
            print_stdout(format_args!(
                "{}: {} can be run",
                path.display(),
                counted(plan.step_count(), "step")
            ));
            Ok(Exit::Passed)
        }
        Command::Run { plan, inputs, running } => {
            let (loaded, file, plan) = open(&plan, &place)?;
            let inputs = plan
                .inputs_from(inputs.read(plan.input_schema())?)
                .map_err(|why| CliError::usage(why).help("give each as NAME=VALUE"))?;
            if inputs.to_string().contains("${secret:") {
                return Err(CliError::usage("a secret is no input of a plan")
                    .help("write ${secret:NAME} in the step that needs it"));
            }
            running
                .perform(
                    loaded,
                    &plan,
                    Progress::new(Recipe { plan: file.value, inputs, ..Recipe::default() }),
                    None,
                )
                .await
        }
    }
}

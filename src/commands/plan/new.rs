//! `harmonyrun plan new`.

use std::path::PathBuf;

use runtime::ModelRole;
use skills::plan::{DraftError, DraftRequest, Planner};

use super::CommonOptions;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout, printable_lines};

#[derive(clap::Args)]
pub struct Arguments {
    /// What the plan should do, in any language
    goal: String,
    /// Write the plan to this new file instead of the terminal
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A skill that drafts the plan instead of the model [default: skills.planner]
    #[arg(long, value_name = "SKILL")]
    planner: Option<String>,
}

pub async fn run(Arguments { goal, output, planner }: Arguments, common: &CommonOptions) -> CliResult {
    if let Some(file) = output.as_ref().filter(|file| file.exists()) {
        return Err(CliError::usage(format!("{} exists already", file.display())));
    }
    let loaded = common.load_config(output.as_deref())?;
    let engine = loaded.skill_engine();
    let planner_skill = planner.as_deref().or(loaded.config.skills.planner.as_deref());
    let request = DraftRequest::new(&engine, &goal, planner_skill)
        .map_err(|error| CliError::usage(error).help("`skill new NAME` writes one"))?;
    let planner = match planner_skill {
        Some(skill) => Planner::Skill(skill),
        None => Planner::Model {
            system_prompt: loaded.prompts()?.plain("planner.md").map_err(CliError::usage)?,
            client: &loaded.models(&[ModelRole::Planner])?.main,
            options: loaded.config.call_options(),
            redactor: loaded.known_secrets(),
        },
    };
    let yaml = match request.draft(&planner, &crate::interrupt::listen()).await {
        Ok(yaml) => yaml,
        Err(DraftError::Interrupted) => return Ok(Exit::Interrupted),
        Err(error) if error.is_usage_error() => return Err(CliError::usage(error)),
        Err(error) => {
            if let DraftError::NoValidDraft { draft, .. } = &error {
                print_stderr(printable_lines(draft));
            }
            return Err(CliError::error(error));
        }
    };
    if let Some(file) = output {
        std::fs::write(&file, format!("{}\n", yaml.trim_end()))
            .map_err(|error| CliError::error(format!("cannot write {}: {error}", file.display())))?;
        print_stderr(format_args!(
            "Review it, and then run: harmonyrun plan run {}",
            export::shell_argument(&file)
        ));
    } else {
        print_stdout(printable_lines(yaml.trim_end()));
    }
    Ok(Exit::Passed)
}

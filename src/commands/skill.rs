//! `harmonyrun skill`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use query::printable;
use serde_json::json;
use skills::plan::{Plan, Progress, Recipe};
use skills::{Package, Registry, Skill, without_expressions};

use super::plan::{Inputs, Running, SKILLS_FOLDER, Where};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout};
use config::LoadedConfig;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Where,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a working skill to start from, in skills/
    New {
        name: String,
        /// A goal for the phone agent, and not a program
        #[arg(long)]
        goal: bool,
    },
    /// Check skills' manifests, schemas, rules and dependencies
    Check {
        /// By name or folder [default: all]
        skill: Vec<String>,
    },
    /// List the skills that can be used
    List {
        /// With their schemas, as JSON
        #[arg(long)]
        json: bool,
    },
    /// Call one skill, and print its output
    Run {
        /// By name or folder
        skill: String,
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        running: Running,
    },
    /// Make a skill into one file, without its hidden files
    Pack {
        /// By name or folder
        skill: String,
        /// [default: NAME-VERSION.skill]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Sign a package, into PACKAGE.minisig
    Sign {
        package: PathBuf,
        /// A secret key of minisign's [default: your own, which is made on first use]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Trust what this public key signs; the file's name stands for the signer
    Trust { key: PathBuf },
    /// Check a package's signature and contract, and print its name, version and signer
    Verify { package: PathBuf },
    /// Verify a package, and install it for this user
    Install {
        package: PathBuf,
        /// Replace another package of that name and version
        #[arg(long)]
        force: bool,
    },
}

/// A folder's skill is found in the folder around it, beside the skills that it needs.
fn name_of(given: &str, loaded: &mut LoadedConfig) -> CliResult<String> {
    let folder = Path::new(given)
        .ancestors()
        .find(|path| path.file_name().is_none_or(|name| name != "skill.yaml"))
        .unwrap_or(Path::new(given));
    if !folder.join("skill.yaml").exists() {
        return Ok(given.to_owned());
    }
    let folder = dunce::canonicalize(Path::new(".").join(folder)).map_err(CliError::usage)?;
    let skill = Skill::load(&folder).map_err(CliError::usage)?;
    if folder.file_name().is_none_or(|name| *name != *skill.name && *name != *skill.label()) {
        return Err(CliError::usage(format!(
            "{}: the skill is named {}, so its folder must be too",
            folder.display(),
            skill.name
        )));
    }
    loaded.config.skills.paths.insert(0, folder.with_file_name(""));
    Ok(skill.label())
}

fn find(given: &str, loaded: &mut LoadedConfig) -> CliResult<Arc<Skill>> {
    let wanted = name_of(given, loaded)?.parse().map_err(CliError::usage)?;
    loaded.skill_engine().registry.find(&wanted).map_err(CliError::usage)
}

pub async fn run(Arguments { command, place }: Arguments) -> CliResult {
    let mut loaded = place.load(None)?;
    let keys = loaded.trusted_keys();
    match command {
        Command::New { name, goal } => {
            print_stdout(
                skills::start_skill(Path::new(SKILLS_FOLDER), &name, goal)
                    .map_err(CliError::usage)?
                    .display(),
            );
            print_stderr(format_args!(
                "Try it with: harmonyrun skill run {name} {}",
                if goal { "product=watch" } else { "who=world" }
            ));
        }
        Command::Check { skill } => check(&skill, &mut loaded)?,
        Command::List { json } => list(&loaded.skill_engine().registry, json),
        Command::Run { skill, inputs, running } => {
            let skill = find(&skill, &mut loaded)?;
            let step = json!({"name": "call", "skill": skill.label(), "inputs": without_expressions(inputs.read(skill.input_schema())?)});
            let recipe = Recipe {
                plan: json!({"name": skill.name, "steps": [step]}),
                inputs: json!({}),
                ..Recipe::default()
            };
            let told = |mistakes: Vec<user_files::Mistake>| {
                let lines = mistakes.iter().map(|mistake| mistake.to_string().replacen("steps[0].", "", 1));
                CliError::usage(lines.collect::<Vec<_>>().join("\n"))
            };
            let plan = Plan::parse(&recipe.plan).map_err(told)?;
            Some(plan.check(&loaded.skill_engine().registry))
                .filter(|mistakes| !mistakes.is_empty())
                .map_or(Ok(()), |mistakes| Err(told(mistakes)))?;
            return running.perform(loaded, &plan, Progress::new(recipe), None).await;
        }
        Command::Pack { skill, output } => {
            let skill = find(&skill, &mut loaded)?;
            let (bytes, names) = skills::pack(&skill).map_err(CliError::usage)?;
            let file = output.unwrap_or_else(|| format!("{}-{}.skill", skill.name, skill.version).into());
            events::write_whole(&file, bytes)
                .map_err(|error| CliError::error(format!("cannot write {}: {error}", file.display())))?;
            let more = if names.len() > 20 { ", …" } else { "" };
            print_stderr(format_args!(
                "{}: {}{more}",
                counted(names.len(), "file"),
                printable(&names[..names.len().min(20)].join(", "))
            ));
            print_stdout(file.display());
        }
        Command::Sign { package, key } => {
            let (own, password) = (
                loaded.variables.user_folder.join("signing.key"),
                loaded.variables.get("HARMONYRUN_SIGNING_PASSWORD"),
            );
            if key.is_none() && !own.exists() && package.is_file() {
                let public = keys.make_own(&own, password.clone()).map_err(CliError::error)?;
                print_stderr(format_args!(
                    "Made your key, {}. Keep that to yourself, and give others {}",
                    own.display(),
                    public.display()
                ));
            }
            print_stdout(
                skills::sign(&package, &key.unwrap_or(own), password).map_err(CliError::usage)?.display(),
            );
        }
        Command::Trust { key } => {
            print_stdout(format_args!("{} is trusted", printable(&keys.add(&key).map_err(CliError::usage)?)))
        }
        Command::Verify { package } => {
            let package = Package::open(&package, &keys).map_err(CliError::usage)?;
            let (skill, _files) = package.unpack(&std::env::temp_dir()).map_err(CliError::usage)?;
            print_stdout(format_args!("{}, signed by {}", skill.label(), printable(&package.signer)));
        }
        Command::Install { package, force } => {
            let (package, registry) =
                (Package::open(&package, &keys).map_err(CliError::usage)?, loaded.skill_engine().registry);
            let skill = package.install(&registry.installed, force).map_err(CliError::usage)?;
            print_stdout(format_args!(
                "{}, signed by {}, is in {}",
                skill.label(),
                printable(&package.signer),
                skill.folder.display()
            ));
            _ = registry.with_dependencies(Arc::new(skill)).inspect_err(|why| tracing::warn!("{why}"));
        }
    }
    Ok(Exit::Passed)
}

fn check(wanted: &[String], loaded: &mut LoadedConfig) -> CliResult<()> {
    let named: Vec<_> =
        wanted.iter().map(|given| find(given, loaded).map_err(CliError::in_one_line)).collect();
    let registry = loaded.skill_engine().registry;
    let (all, mut complaints) = (if wanted.is_empty() { registry.all() } else { named }, Vec::new());
    if all.is_empty() {
        return Err(CliError::usage("there is no skill to check").help("`skill new NAME` writes one"));
    }
    for found in all {
        match found.and_then(|skill| registry.with_dependencies(skill.clone()).map(|_| skill)) {
            Ok(skill) => {
                print_stdout(format_args!("{} is sound", skill.label()));
                _ = loaded.skill_engine().check_ready(skill).inspect_err(|why| tracing::warn!("{why}"));
            }
            Err(why) => complaints.push(why),
        }
    }
    if complaints.is_empty() { Ok(()) } else { Err(CliError::usage(complaints.join("\n"))) }
}

fn list(registry: &Registry, as_json: bool) {
    let all: Vec<_> = registry
        .all()
        .into_iter()
        .filter_map(|found| found.inspect_err(|why| tracing::warn!("{why}")).ok())
        .collect();
    if as_json {
        return print_stdout(format_args!(
            "{:#}",
            all.iter().map(|skill| skill.summary()).collect::<serde_json::Value>()
        ));
    }
    if all.is_empty() {
        print_stderr("There are no skills. `skill new NAME` writes one.");
    }
    for skill in all {
        let origin = skill
            .signer
            .as_ref()
            .map_or_else(|| skill.folder.display().to_string(), |signer| format!("signed by {signer}"));
        print_stdout(format_args!(
            "{}  ({})\n  {}",
            skill.label(),
            printable(&origin),
            printable(&skill.description)
        ));
    }
}

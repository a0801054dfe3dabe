//! `harmonyrun skill`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::LoadedConfig;
use query::printable;
use skills::plan::Plan;
use skills::{Package, Skill, SkillKind};

use super::plan::{CommonOptions, PlanInputs, RunOptions, SKILLS_FOLDER};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a working example of a skill in skills/
    New {
        name: String,
        /// Create a goal for the phone agent instead of a program
        #[arg(long)]
        goal: bool,
    },
    /// Check skills' manifests, schemas, rules and dependencies
    Check {
        /// The names or folders of the skills [default: all skills]
        skill: Vec<String>,
    },
    /// List the skills that can be used
    List {
        /// Print JSON, which includes the schemas
        #[arg(long)]
        json: bool,
    },
    /// Call one skill, and print its output
    Run {
        /// The skill's name or folder
        skill: String,
        #[command(flatten)]
        inputs: PlanInputs,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Pack a skill into one file, leaving out its hidden files
    Pack {
        /// The skill's name or folder
        skill: String,
        /// The package to write [default: NAME-VERSION.skill]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Sign a package, and write the signature to PACKAGE.minisig
    Sign {
        package: PathBuf,
        /// A minisign secret key [default: your own key, which is created on first use]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Trust packages signed with this public key. The file's name becomes the signer's name
    Trust { key: PathBuf },
    /// Check a package's signature and contract, and print its name, version and signer
    Verify { package: PathBuf },
    /// Verify a package, and install it for this user
    Install {
        package: PathBuf,
        /// Replace a different package with the same name and version
        #[arg(long)]
        force: bool,
    },
}

pub async fn run(Arguments { command, common }: Arguments) -> CliResult {
    let mut loaded = common.load_config(None)?;
    let keys = loaded.trusted_keys();
    match command {
        Command::New { name, goal } => {
            let kind = if goal { SkillKind::Goal } else { SkillKind::Program };
            let folder =
                skills::create_skill(SKILLS_FOLDER.as_ref(), &name, kind).map_err(CliError::usage)?;
            print_stdout(folder.display());
            print_stderr(format_args!("Try it with: harmonyrun skill run {name} {}", kind.example_input()));
        }
        Command::Check { skill } => check(&skill, &mut loaded)?,
        Command::List { json: false } => list(&loaded.skill_engine().registry.load_valid()),
        Command::List { json: true } => {
            print_stdout(format_args!("{:#}", loaded.skill_engine().registry.summaries()))
        }
        Command::Run { skill, inputs, options } => {
            let skill = find(&skill, &mut loaded)?;
            let (plan, arguments) = Plan::for_skill(&skill, &inputs.into(), &loaded.skill_engine().registry)
                .map_err(CliError::usage)?;
            return options.start(loaded, &plan, &arguments).await;
        }
        Command::Pack { skill, output } => {
            let skill = find(&skill, &mut loaded)?;
            let packed = skills::pack(&skill).map_err(CliError::usage)?;
            let file = output.unwrap_or_else(|| skill.package_name());
            events::write_atomically(&file, &packed.bytes)
                .map_err(|error| CliError::error(format!("cannot write {}: {error}", file.display())))?;
            print_stderr(format_args!(
                "{}: {}",
                counted(packed.names.len(), "file"),
                printable(&packed.list_names())
            ));
            print_stdout(file.display());
        }
        Command::Sign { package, key } => {
            let own_key = loaded.variables.user_folder.join("signing.key");
            let password = loaded.variables.get("HARMONYRUN_SIGNING_PASSWORD");
            if key.is_none() && !own_key.exists() && package.is_file() {
                let public = keys.generate_key(&own_key, password.clone()).map_err(CliError::error)?;
                print_stderr(format_args!(
                    "Created your secret key, {}. Do not share it.",
                    own_key.display()
                ));
                print_stderr(format_args!("Give others your public key, {}", public.display()));
            }
            print_stdout(
                skills::sign(&package, &key.unwrap_or(own_key), password).map_err(CliError::usage)?.display(),
            );
        }
        Command::Trust { key } => {
            print_stdout(format_args!("{} is trusted", printable(&keys.add(&key).map_err(CliError::usage)?)))
        }
        Command::Verify { package } => {
            let package = Package::open(&package, &keys).map_err(CliError::usage)?;
            let label = package.check_contents().map_err(CliError::usage)?;
            print_stdout(format_args!("{label}, signed by {}", printable(&package.signer)));
        }
        Command::Install { package, force } => {
            let package = Package::open(&package, &keys).map_err(CliError::usage)?;
            let skill = package.install(&loaded.skill_engine().registry, force).map_err(CliError::usage)?;
            print_stdout(format_args!(
                "{}, {}, is in {}",
                skill.label(),
                printable(&skill.origin()),
                skill.folder.display()
            ));
        }
    }
    Ok(Exit::Passed)
}

/// Finds a skill by its name or its path. For a path, its dependencies are searched beside it first.
fn find(argument: &str, loaded: &mut LoadedConfig) -> CliResult<Arc<Skill>> {
    let mut reference = argument.to_owned();
    if let Some(skill) = Skill::load_from_path(Path::new(argument)).map_err(CliError::usage)? {
        loaded.config.skills.paths.insert(0, skill.folder.with_file_name(""));
        reference = skill.label();
    }
    loaded
        .skill_engine()
        .registry
        .resolve(&reference.parse().map_err(CliError::usage)?)
        .map_err(CliError::usage)
}

fn check(arguments: &[String], loaded: &mut LoadedConfig) -> CliResult<()> {
    let mut skills: Vec<_> = arguments.iter().map(|argument| find(argument, loaded)).collect();
    let engine = loaded.skill_engine();
    if arguments.is_empty() {
        skills.extend(engine.registry.load_all().into_iter().map(|skill| skill.map_err(CliError::usage)));
    }
    if skills.is_empty() {
        return Err(CliError::usage("there is no skill to check").help("`skill new NAME` writes one"));
    }
    let mut errors = Vec::new();
    for skill in skills {
        match skill.and_then(|skill| engine.check_skill(&skill).map(|()| skill).map_err(CliError::usage)) {
            Ok(skill) => print_stdout(format_args!("{} is valid", skill.label())),
            Err(failure) => errors.push(failure.message),
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(CliError::usage(errors.join("\n"))) }
}

fn list(skills: &[Arc<Skill>]) {
    if skills.is_empty() {
        print_stderr("There are no skills. `skill new NAME` writes one.");
    }
    for skill in skills {
        print_stdout(format_args!("{}  ({})", skill.label(), printable(&skill.origin())));
        print_stdout(format_args!("  {}", printable(&skill.description)));
    }
}

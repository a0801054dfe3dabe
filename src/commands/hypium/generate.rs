//! `harmonyrun hypium generate`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use events::Status;
use query::printable;
use replay::Script;
use replay::hypium::{Advice, Case, Project};
use runs::{OpenedRun, SuiteFolder, Target};
use sha2::{Digest, Sha256};

use super::advice::Adviser;
use crate::commands::runs_folder::{locate_path_or_id, newest_suite_run_in};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, show_debug_lines};
use config::LoadedConfig;

/// The digest of each file as it was written, by which an edit is told from an older script.
const MANIFEST: &str = ".generated.json";

#[derive(clap::Args)]
pub struct Arguments {
    /// A suite run, by its folder or its id; of a suite or a folder of runs, the newest
    suite_run: PathBuf,
    /// Where to write the project [default: hypium_project in the suite run]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Only this case, even if it did not pass; may be repeated
    #[arg(long, value_name = "ID")]
    case: Vec<String>,
    /// Leave out TestSuite_All
    #[arg(long)]
    no_suite: bool,
    /// Have a model choose further assertions and title the steps [default: if llm_profiles has `hypium`]
    #[arg(long, overrides_with = "no_model")]
    with_model: bool,
    /// Ask no model
    #[arg(long)]
    no_model: bool,
    /// Overwrite files that have been edited
    #[arg(long)]
    force: bool,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print more
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

pub async fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    let location = newest_suite_run_in(
        locate_path_or_id(Some(arguments.suite_run), arguments.config.as_deref())?,
        &loaded.known_secrets(),
    )
    .await?;
    if location.target != Target::SuiteRun {
        return Err(CliError::usage(format!("{} is not a suite run", location.target_path().display()))
            .help("to convert one case, add --case"));
    }
    let dir = location.target_path();
    let mut cases = cases_of(&dir, &arguments.case, &loaded)?;
    if arguments.with_model || (!arguments.no_model && loaded.config.llm_profiles.contains_key("hypium")) {
        let adviser = Adviser::new(&loaded)?;
        for case in &mut cases {
            let advice = adviser.advise(case).await;
            case.advice = advice
                .inspect_err(|why| tracing::warn!("{} is written by rule alone: {why}", case.id()))
                .unwrap_or_default();
        }
    }
    let (project, output) = (
        Project::of(&cases, !arguments.no_suite),
        arguments.output.unwrap_or(dir.join(super::USUAL_PROJECT_FOLDER)),
    );
    write(&project, &output, arguments.force)?;
    project.shortcomings.iter().for_each(|shortcoming| {
        tracing::warn!(
            "left out, so that it cannot pass until you complete it, in the script of {shortcoming}"
        )
    });
    if !project.secrets.is_empty() {
        print_stderr(format_args!("Set these before running it: {}", printable(&project.secrets.join(", "))));
    }
    print_stdout(format_args!("{} in {}", counted(cases.len(), "case"), output.display()));
    print_stderr(format_args!("Run it with: harmonyrun hypium run {}", export::shell_argument(&output)));
    Ok(Exit::Passed)
}

/// One attempt at each case: its latest pass, or else its latest.
fn cases_of(dir: &Path, wanted: &[String], loaded: &LoadedConfig) -> CliResult<Vec<Case>> {
    let (folder, mut attempts) = (SuiteFolder::open(dir, &loaded.known_secrets()), Vec::new());
    folder.open_cases(&SuiteFolder::case_names(dir), |_, mut opened| {
        opened.events = Vec::new();
        attempts.push(opened);
    });
    let id_of = |opened: &OpenedRun| {
        opened.run.started.case.as_ref().map(|case| case.case_id.clone()).unwrap_or_default()
    };
    let is_sound = |opened: &OpenedRun| {
        [opened.run.status(), opened.reviewed_status()] == [Status::Passed; 2] && !opened.awaits_acceptance()
    };
    let ids: Vec<_> = attempts.iter().map(id_of).collect();
    if let Some(unknown) = wanted.iter().find(|id| !ids.contains(id)) {
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        return Err(CliError::usage(format!("this suite run has no case `{unknown}`"))
            .help(user_files::suggest(unknown, &ids)));
    }
    attempts.sort_by_key(|opened| std::cmp::Reverse((is_sound(opened), opened.run.started_at())));
    let (mut seen, mut cases) = (HashSet::new(), Vec::new());
    for opened in attempts.into_iter().filter(|opened| seen.insert(id_of(opened))) {
        let id = id_of(&opened);
        match Script::of(&opened.run, &opened.screens) {
            _ if !wanted.is_empty() && !wanted.contains(&id) => {}
            _ if wanted.is_empty() && !is_sound(&opened) => {
                let why = if opened.awaits_acceptance() {
                    "it was healed, and not yet accepted"
                } else {
                    "it did not pass"
                };
                tracing::info!("{id} is left out: {why}");
            }
            Ok(script) if !script.parts.is_empty() => {
                cases.push(Case {
                    run: opened.run,
                    screens: opened.screens,
                    script,
                    advice: Advice::default(),
                });
            }
            script => {
                tracing::warn!("{id} is left out: {}", script.err().unwrap_or("it has no steps".to_owned()))
            }
        }
    }
    if cases.is_empty() {
        return Err(CliError::usage(format!("{} has no case to convert", dir.display()))
            .help("--case converts one that did not pass"));
    }
    cases.sort_by_key(|case| case.run.started_at());
    Ok(cases)
}

fn write(project: &Project, output: &Path, is_forced: bool) -> CliResult<()> {
    let digest = |bytes: &[u8]| {
        let text = events::decode_text(bytes).0.replace("\r\n", "\n");
        Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    let manifest =
        std::fs::read(output.join(MANIFEST)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut digests: BTreeMap<String, String> = manifest.unwrap_or_default();
    for (name, text) in project.files.iter().filter(|_| !is_forced) {
        let found = std::fs::read(output.join(name)).ok().map(|bytes| digest(&bytes));
        if found.is_some_and(|found| found != digest(text.as_bytes()) && digests.get(name) != Some(&found)) {
            return Err(CliError::usage(format!(
                "{} has been edited, or is another program's",
                output.join(name).display()
            ))
            .help("name another folder with -o, or overwrite it with --force"));
        }
    }
    digests.extend(project.files.iter().map(|(name, text)| (name.clone(), digest(text.as_bytes()))));
    let manifest = (MANIFEST.to_owned(), format!("{:#}\n", serde_json::json!(digests)));
    for (name, text) in project.files.iter().chain([&manifest]) {
        let path = output.join(name);
        let written =
            std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| CliError::error(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}

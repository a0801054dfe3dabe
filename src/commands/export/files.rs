//! The exports that are files. Each prints the path of what it wrote.

use std::io;
use std::path::{Path, PathBuf};

use runs::{Location, SuiteFolder, Target, files_of};
use viewer::{REPORT_FILE, Report};

use super::Source;
use crate::commands::runs_folder::newest_in;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout, progress};

#[derive(clap::Args)]
#[command(after_help = "Of a folder of runs or a suite, the newest run or suite run is taken.")]
pub struct Html {
    #[command(flatten)]
    source: Source,
    /// The file for a run, or the folder for a suite run [default: report-<its name>, here]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The language of the pages [default: zh if agent.prompt_language or LANG is, else en]
    #[arg(long, value_parser = ["en", "zh"])]
    lang: Option<String>,
}

#[derive(clap::Args)]
pub struct Atif {
    #[command(flatten)]
    source: Source,
    /// A folder, which gets a trajectory.json for each run; for one run, also a .json file [default: atif, here]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Junit {
    #[command(flatten)]
    source: Source,
    /// The file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> CliError {
    move |error| CliError::error(format!("cannot write {}: {error}", path.display()))
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

pub async fn html(Html { source, output, lang }: Html) -> CliResult {
    let (location, loaded) = source.open()?;
    let location = newest_in(location, &loaded.known_secrets()).await?;
    let (is_one_run, name) = (location.target == Target::Run, location.path.rsplit('/').next().unwrap_or(""));
    let output =
        output.unwrap_or_else(|| format!("report-{name}{}", if is_one_run { ".html" } else { "" }).into());
    let names_a_page = has_ending(&output, "html") || has_ending(&output, "htm");
    if names_a_page && !is_one_run {
        return Err(CliError::usage("a suite run's report is a folder, with a page for each case")
            .help("give -o a folder's name, or export one case"));
    }
    let is_chinese = lang.map_or_else(|| loaded.prefers_chinese(), |lang| lang == "zh");
    let mut report = Report::new(location, is_chinese, loaded.known_secrets());
    let page = if names_a_page { output.clone() } else { output.join(REPORT_FILE) };
    if is_one_run { report.write_run(&page) } else { report.write_suite_run(&output) }
        .map_err(cannot_write(&page))?;
    print_stdout(page.display());
    Ok(Exit::Passed)
}

/// ATIF files among runs are read as runs, which would count these twice.
fn refuse_among_runs(location: &Location, output: &Path) -> CliResult<()> {
    let whole = std::path::absolute(output).map_err(cannot_write(output))?;
    let real = whole.ancestors().find_map(|part| part.canonicalize().ok());
    let runs = location.root.join(&location.confined_to).canonicalize().ok();
    match real.zip(runs).is_some_and(|(real, runs)| real.starts_with(runs)) {
        true => Err(CliError::usage(format!(
            "{} is among the runs, where each would then be counted twice",
            output.display()
        ))
        .help("name a place outside with -o")),
        false => Ok(()),
    }
}

pub fn atif(Atif { source, output }: Atif) -> CliResult {
    let (location, loaded) = source.open()?;
    let own_folder = location
        .path
        .rsplit('/')
        .next()
        .filter(|_| location.target == Target::Run)
        .map(|name| name.replace(".json", ""));
    let output =
        output.unwrap_or_else(|| PathBuf::from_iter(["atif".to_owned()].into_iter().chain(own_folder)));
    let is_one_file = has_ending(&output, "json");
    if is_one_file && location.target != Target::Run {
        return Err(
            CliError::usage("an ATIF file holds one run").help("give -o a folder's name, or name one run")
        );
    }
    refuse_among_runs(&location, &output)?;
    let (entries, secrets, progress) =
        (location.entries().entries, loaded.known_secrets(), progress("Writing"));
    let (total, mut done, mut written) = (entries.iter().map(runs::Entry::run_count).sum(), 0, 0);
    for entry in &entries {
        let mut outcome = Ok(());
        location.open_runs(entry, &secrets, |path, opened| {
            if opened.format.is_none() {
                return opened
                    .problems
                    .iter()
                    .for_each(|problem| tracing::warn!("{path} is left out: {problem}"));
            }
            // With its `cases/`, the folder would pass for a suite run that has lost its files.
            let within = path[location.path.len()..].replace("/cases/", "/");
            let within = within.trim_start_matches('/');
            let file = if is_one_file { output.clone() } else { output.join(within).join("trajectory.json") };
            if outcome.is_ok() {
                outcome = export::write_atif(&opened, &files_of(&location.root.join(path)), &file)
                    .map_err(cannot_write(&file));
                written += 1;
            }
        });
        outcome?;
        done += entry.run_count();
        progress(done, total);
    }
    if written == 0 {
        return Err(CliError::usage(format!(
            "{} has no run that can be read",
            location.target_path().display()
        )));
    }
    print_stderr(format_args!("Wrote {}.", counted(written, "run")));
    print_stdout(
        if location.target == Target::Run && !is_one_file { output.join("trajectory.json") } else { output }
            .display(),
    );
    Ok(Exit::Passed)
}

pub async fn junit(Junit { source, output }: Junit) -> CliResult {
    let (dir, loaded) = source.open_suite_run().await?;
    let xml = export::junit([&SuiteFolder::masked_summary(&dir, &loaded.known_secrets(), |_, _| {}).0]);
    match output {
        Some(file) => {
            let written =
                std::fs::create_dir_all(file.with_file_name("")).and_then(|()| std::fs::write(&file, xml));
            written.map_err(cannot_write(&file))?;
            print_stdout(file.display());
        }
        None => print_stdout(xml.trim_end()),
    }
    Ok(Exit::Passed)
}

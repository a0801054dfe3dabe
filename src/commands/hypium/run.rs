//! `harmonyrun hypium run`.

use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::events::Event;
use serde_json::Value;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::show_debug_lines;
use config::{Variables, text_file};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 passed, 1 a case failed, 2 wrong usage, 3 a case was blocked or could not run."
)]
pub struct Arguments {
    project: PathBuf,
    /// Only this case, by its id or its class; may be repeated
    #[arg(long, value_name = "ID")]
    case: Vec<String>,
    /// The phone [default: any]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// Where Hypium writes its report; -rp works too [default: reports in the project]
    #[arg(long, value_name = "DIR")]
    report_path: Option<PathBuf>,
    /// The Python that has Hypium
    #[arg(long, value_name = "PROGRAM", default_value = if cfg!(windows) { "python" } else { "python3" })]
    python: PathBuf,
    /// Print more
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

/// Each case's class and id. Hypium takes names, and no folder.
fn cases_in(project: &Path) -> CliResult<Vec<(String, Option<String>)>> {
    let files =
        project.join("testcases").read_dir().into_iter().flatten().flatten().map(|child| child.path());
    let mut cases = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
        let described: Value = serde_json::from_str(&text_file::read(&file)?)
            .map_err(|error| CliError::usage(format!("{}: {error}", file.display())))?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if described["driver"]["type"] == "DeviceTest" && name != replay::hypium::SUITE_NAME {
            cases.push((name, described["case_id"].as_str().map(str::to_owned)));
        }
    }
    cases.sort();
    Ok(cases)
}

/// The variables that its scripts look up, so that they can come from a `.env` too.
fn secrets_in(project: &Path, name: &str) -> Vec<String> {
    let source = text_file::read(&project.join("testcases").join(format!("{name}.py"))).unwrap_or_default();
    let names = source
        .split(" secret(\"")
        .chain(source.split("(secret(\""))
        .filter_map(|rest| Some(rest.split_once("\")")?.0));
    let is_typeable = |name: &&str| {
        name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
            && !llm::KEY_VARIABLES.contains(name)
    };
    names.filter(is_typeable).map(str::to_owned).collect()
}

pub fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let cases = cases_in(&arguments.project)?;
    if cases.is_empty() {
        return Err(CliError::usage(format!("{} has no case in testcases/", arguments.project.display()))
            .help("`hypium generate` writes a project"));
    }
    let all: Vec<_> = cases.iter().map(|(name, _)| name.as_str()).collect();
    let named = |wanted: &String| {
        let found = cases
            .iter()
            .find(|(_, id)| id.as_ref() == Some(wanted))
            .or(cases.iter().find(|(name, _)| name == wanted));
        let unknown = || {
            CliError::usage(format!("the project has no case `{wanted}`"))
                .help(user_files::suggest(wanted, &all))
        };
        found.map(|(name, _)| name.as_str()).ok_or_else(unknown)
    };
    let names = if arguments.case.is_empty() {
        all.clone()
    } else {
        arguments.case.iter().map(named).collect::<CliResult<_>>()?
    };

    // Both are meant from here, and Hypium runs in the project.
    let whole = |path: &PathBuf| std::path::absolute(path).map_err(CliError::usage);
    let python =
        if arguments.python.components().count() > 1 { whole(&arguments.python)? } else { arguments.python };
    let (mut hypium, variables) = (Command::new(&python), Variables::load()?);
    hypium.current_dir(&arguments.project).args(["-m", "hypium", "run", "-l", &names.join(";")]);
    hypium.args(arguments.device.iter().flat_map(|serial| ["-sn", serial]));
    let report = whole(
        &arguments.report_path.unwrap_or(arguments.project.join("reports").join(runtime::folder_stamp())),
    )?;
    if report.read_dir().is_ok_and(|mut children| children.next().is_some()) {
        return Err(CliError::usage(format!(
            "{} is not empty, which Hypium asks of a report's folder",
            report.display()
        )));
    }
    hypium.arg("-rp").arg(&report);
    tracing::debug!("{hypium:?}");
    let secrets = names.iter().flat_map(|name| secrets_in(&arguments.project, name));
    hypium.envs(secrets.filter_map(|name| Some((name.clone(), variables.get(&name)?))));
    hypium.status().map_err(|error| {
        CliError::error(format!("cannot start {}: {error}", python.display()))
            .help("install Python and `pip install hypium`, or name it with --python")
    })?;
    verdict_in(&report).ok_or_else(|| {
        CliError::error(format!("Hypium left no summary in {}", report.display()))
            .help("is it installed? pip install hypium")
    })
}

/// Hypium itself exits with 0, whatever became of its cases.
fn verdict_in(report: &Path) -> Option<Exit> {
    let summary = text_file::read(&report.join("summary_report.xml")).ok()?;
    let mut reader = quick_xml::Reader::from_str(&summary);
    let totals = loop {
        match reader.read_event().ok()? {
            Event::Start(root) | Event::Empty(root) => break root,
            Event::Eof => return None,
            _ => {}
        }
    };
    let has =
        |name: &str| totals.try_get_attribute(name).ok().flatten().is_some_and(|count| *count.value != *b"0");
    Some(if has("failures") {
        Exit::Failed
    } else if !has("tests") || ["errors", "disabled", "unavailable"].into_iter().any(has) {
        Exit::Error
    } else {
        Exit::Passed
    })
}

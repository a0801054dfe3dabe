//! From the command's paths to suites that are known to be sound, and to the cases chosen from them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runs::{is_run, is_suite_run};
use user_files::{Document, Mistake, Schema, suggest};

use crate::error::{Result, RunnerError};
use crate::{Suite, SuiteOptions, previous_run};
use config::{Config, LoadedConfig, suite_overrides};

/// What reading a suite needs besides its file.
pub struct SuiteReader<'a> {
    /// The options of the command.
    pub options: &'a SuiteOptions,
    /// The published schema of a suite file.
    pub schema: &'a Schema,
    /// Loads the config. It is called only for a suite that calls skills, so that other suites can be checked without one.
    pub load_config: &'a dyn Fn() -> Result<LoadedConfig, config::ConfigError>,
}

pub struct SuiteFile {
    pub path: PathBuf,
    pub suite: Arc<Suite>,
}

pub fn whole_path(path: &Path) -> Option<String> {
    std::path::absolute(path).ok().map(|path| path.to_string_lossy().into_owned())
}

impl SuiteFile {
    /// The error has a line for each mistake.
    pub fn of(file: &Document, reader: &SuiteReader) -> Result<Self> {
        let options = reader.options;
        let mut suite = Suite::of(file, reader.schema, &options.allow_file)
            .map_err(|mistakes| RunnerError::invalid(file.format_mistakes(&mistakes)))?;
        let own = suite
            .cases
            .iter()
            .enumerate()
            .map(|(position, case)| (format!("/test_cases/{position}"), &case.overrides));
        let mut mistakes = Vec::new();
        for (at, values) in [("/defaults".to_owned(), &suite.overrides)].into_iter().chain(own) {
            for (key, value) in values {
                let wrong = suite_overrides::set(&mut Config::default(), key, value).err();
                mistakes.extend(
                    wrong.map(|message| Mistake::new(format!("{at}/config_overrides/{key}"), message)),
                );
            }
        }
        if suite.cases.iter().any(|case| case.plan.calls().next().is_some()) {
            let mut loaded = (reader.load_config)()?;
            options.recording.apply(&mut loaded.config);
            let registry = loaded.skill_engine().registry;
            mistakes.extend(suite.cases.iter().zip(0..).flat_map(|(case, position)| {
                case.plan.check_skills(&registry, &format!("/test_cases/{position}"))
            }));
        }
        if !mistakes.is_empty() {
            return Err(RunnerError::invalid(file.format_mistakes(&mistakes)));
        }
        for case in &mut suite.cases {
            let config = suite_overrides::applied(&Config::default(), [&case.overrides]);
            case.requires.serial = config.device.serial;
            if suite_overrides::applied(&Config::default(), [&suite.overrides, &case.overrides])
                .device
                .fold_display
                .is_some()
            {
                case.requires.require_a_fold();
            }
        }
        Ok(Self { path: file.path.clone(), suite: Arc::new(suite) })
    }
}

/// The suites, and the paths that are suite runs. All the files' mistakes are reported together.
pub fn read_suites(reader: &SuiteReader) -> Result<(Vec<SuiteFile>, Vec<PathBuf>)> {
    let options = reader.options;
    let (suite_runs, paths): (Vec<_>, Vec<_>) =
        options.paths.iter().cloned().partition(|path| is_suite_run(path));
    if let Some(suite_run) = suite_runs.first().filter(|_| !options.resume && !options.rerun_failed) {
        return Err(RunnerError::invalid(format!("{} is a suite run, not a suite", suite_run.display()))
            .help("add --resume or --rerun-failed"));
    }
    let paths = if paths.is_empty() {
        suite_runs.iter().map(|dir| previous_run::suite_file_of(dir)).collect::<Result<_>>()?
    } else {
        paths
    };
    let (mut suites, mut complaints) = (Vec::<SuiteFile>::new(), Vec::new());
    for path in &paths {
        let found_before = suites.len() + complaints.len();
        for file in if path.is_dir() { candidates_in(path) } else { vec![path.clone()] } {
            let parsed = Document::read(&file);
            match parsed {
                Ok(parsed) if path.is_dir() && !Suite::is_meant_by(&parsed) => {}
                _ => match parsed
                    .map_err(RunnerError::invalid)
                    .and_then(|parsed| SuiteFile::of(&parsed, reader))
                {
                    Ok(read) => suites.push(read),
                    Err(complaint) => complaints.push(complaint.in_one_line()),
                },
            }
        }
        if suites.len() + complaints.len() == found_before {
            complaints.push(format!("{} has no suite file", path.display()));
        }
    }
    if !complaints.is_empty() {
        return Err(RunnerError::invalid(complaints.join("\n")));
    }
    let mut seen = std::collections::HashSet::new();
    suites.retain(|read| seen.insert(read.path.canonicalize().unwrap_or_else(|_| read.path.clone())));
    Ok((suites, suite_runs))
}

fn candidates_in(dir: &Path) -> Vec<PathBuf> {
    let mut children: Vec<_> = dir.read_dir().into_iter().flatten().flatten().collect();
    children.retain(|child| {
        !child.file_name().as_encoded_bytes().starts_with(b".") && child.file_name() != "node_modules"
    });
    children.sort_by_key(std::fs::DirEntry::file_name);
    let mut files = Vec::new();
    for (path, is_folder) in
        children.iter().map(|child| (child.path(), child.file_type().is_ok_and(|kind| kind.is_dir())))
    {
        if is_folder && !is_run(&path) && !is_suite_run(&path) {
            files.extend(candidates_in(&path));
        } else if !is_folder
            && path.extension().is_some_and(|ending| {
                ["json", "yaml", "yml"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        {
            files.push(path);
        }
    }
    files
}

/// For each suite, the positions of the cases that `--level` and `--case` leave.
pub fn choose(suites: &[SuiteFile], options: &SuiteOptions) -> Result<Vec<Vec<usize>>> {
    let all = || suites.iter().flat_map(|read| &read.suite.cases);
    let highest = options.level.unwrap_or(u8::MAX);
    for id in &options.case {
        match all().filter(|case| case.plan.id == *id).map(|case| case.level).min() {
            Some(level) if level > highest => {
                return Err(RunnerError::invalid(format!(
                    "the case {id} is of level L{level}, which --level leaves out"
                )));
            }
            Some(_) => {}
            None => {
                let ids: Vec<_> = all().map(|case| case.plan.id.as_str()).collect();
                return Err(RunnerError::invalid(format!("there is no case `{id}`")).help(suggest(id, &ids)));
            }
        }
    }
    let chosen_of = |read: &SuiteFile| {
        let cases = read.suite.cases.iter().enumerate();
        let wanted = cases.filter(|(_, case)| {
            case.level <= highest && (options.case.is_empty() || options.case.contains(&case.plan.id))
        });
        wanted.map(|(position, _)| position).collect::<Vec<_>>()
    };
    let chosen: Vec<_> = suites.iter().map(chosen_of).collect();
    if chosen.iter().all(Vec::is_empty) {
        return Err(RunnerError::invalid(format!("no case is of level L{highest} or lower")));
    }
    Ok(chosen)
}

//! `harmonyrun feedback`.

mod gh;

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use export::feedback::{Bundle, Issue, Remarks, Repository, Subject};
use gh::Gh;
use indicatif::HumanBytes;

use super::runs_folder::{locate_path_or_id, newest_in};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{confirm, counted, print_stderr, print_stdout, printable_lines};
use config::{ISSUE_REPOSITORY, STORAGE_REPOSITORY};

#[derive(clap::Args)]
#[command(after_help = "Nothing is sent until you have seen what goes where, and agreed.")]
pub struct Arguments {
    /// A run or suite run; of a folder of runs, the newest [default: logging.trajectory_path]
    folder: Option<PathBuf>,
    /// For the issue's label
    #[arg(long, ignore_case = true, default_value = "medium", value_parser = ["low", "medium", "high"])]
    severity: String,
    /// Make the issue alone, with no bundle
    #[arg(long)]
    no_attach: bool,
    /// Put screen recordings in the bundle too
    #[arg(long)]
    include_recording: bool,
    /// Make the bundle and show what would be sent, but send nothing
    #[arg(long)]
    dry_run: bool,
    /// The step that it is about [default: the one that the verdict rests on]
    #[arg(long, value_name = "N")]
    step: Option<u32>,
    /// What you noticed; the run's own notes are added too
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Where the issue goes [default: HARMONYRUN_GITHUB_REPO]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<Repository>,
    /// Where the bundle goes, as a release [default: HARMONYRUN_FEEDBACK_STORAGE_REPO]
    #[arg(long, value_name = "OWNER/NAME")]
    storage_repo: Option<Repository>,
    /// The bundle's file [default: beside the run's folder]
    #[arg(short, long, value_name = "FILE", conflicts_with = "no_attach")]
    output: Option<PathBuf>,
    /// Send without asking
    #[arg(short, long)]
    yes: bool,
    /// Upload the bundle even if its repository is public; --yes does not cover that
    #[arg(long)]
    allow_public: bool,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

/// What goes where.
struct Plan {
    issue: Issue,
    severity: String,
    repository: Repository,
    zip: Option<PathBuf>,
    storage: Option<Repository>,
}

pub async fn run(arguments: Arguments) -> CliResult {
    let loaded = crate::settings::load_if_present(arguments.config.as_deref())?;
    let named = |option: &Option<Repository>, variable| {
        option.clone().map_or_else(|| crate::settings::repository(&loaded, variable), |one| Ok(Some(one)))
    };
    let (repository, storage) =
        (named(&arguments.repo, ISSUE_REPOSITORY)?, named(&arguments.storage_repo, STORAGE_REPOSITORY)?);
    let path = newest_in(
        locate_path_or_id(arguments.folder.clone(), arguments.config.as_deref())?,
        &loaded.known_secrets(),
    )
    .await?
    .target_path();
    let subject = Subject::open(&path, &loaded.known_secrets());
    if let Some(step) = arguments.step.filter(|step| !subject.has_step(*step)) {
        return Err(CliError::usage(format!("{} has no step {step}", path.display()))
            .help("of a suite run, name one of the folders under cases/"));
    }
    let issue = Issue::of(&subject, &Remarks { step: arguments.step, note: arguments.note.as_deref() });
    print_stdout(printable_lines(&format!("{}\n\n{}", issue.title, issue.body)));
    let zip =
        (!arguments.no_attach).then(|| write_bundle(&subject, &issue, &path, &arguments)).transpose()?;

    let Some(repository) = repository else {
        let unnamed = CliError::usage("no repository is named for the issue, so nothing is sent")
            .help(format!("pass --repo OWNER/NAME or set {ISSUE_REPOSITORY}; or pass on the text and the bundle yourself"));
        return if arguments.dry_run {
            tracing::info!("{}", unnamed.in_one_line());
            Ok(Exit::Passed)
        } else {
            Err(unnamed)
        };
    };
    let gh = Gh::find();
    let storage = storage.filter(|_| zip.is_some() && gh.is_some());
    let plan = Plan { issue, severity: arguments.severity.to_lowercase(), repository, zip, storage };
    plan.show(gh.is_some());
    if arguments.dry_run {
        gh.iter()
            .flat_map(|_| gh::planned_calls(&plan))
            .for_each(|call| print_stdout(format_args!("  {}", printable_lines(&call))));
        print_stdout("This is a dry run, so nothing is sent.");
        return Ok(Exit::Passed);
    }
    if let Some((gh, storage)) = gh.as_ref().zip(plan.storage.as_ref()).filter(|_| !arguments.allow_public) {
        confirm_if_public(gh, storage, arguments.yes)?;
    }
    if !arguments.yes && !confirm("Send?") {
        return Err(CliError::usage("nothing was sent").help("answer y, or pass --yes"));
    }
    match gh {
        Some(gh) => gh.carry_out(&plan),
        None => {
            let address = plan.issue.form_url(&plan.repository);
            print_stdout(&address);
            if open::that_detached(&address).is_err() {
                print_stderr("No browser could be started; open the address yourself.");
            }
            Ok(Exit::Passed)
        }
    }
}

/// A repository whose visibility cannot be found out is taken to be public.
fn confirm_if_public(gh: &Gh, storage: &Repository, is_unattended: bool) -> CliResult<()> {
    let risk = match gh.is_public(storage) {
        Ok(false) => return Ok(()),
        Ok(true) => format!("{storage} is public, so anyone could download the bundle and its screenshots"),
        Err(why) => format!("{storage} may be public, as gh could not tell its visibility: {why}"),
    };
    if !is_unattended && confirm(&format!("{}. Upload it there even so?", printable_lines(&risk))) {
        return Ok(());
    }
    Err(CliError::usage(format!("nothing was sent: {risk}"))
        .help("name a private repository with --storage-repo, or pass --no-attach, or pass --allow-public"))
}

fn write_bundle(subject: &Subject, issue: &Issue, path: &Path, arguments: &Arguments) -> CliResult<PathBuf> {
    let bundle = Bundle::of(subject, arguments.include_recording);
    let zip = arguments.output.clone().unwrap_or_else(|| path.with_file_name(bundle.file_name()));
    let write = || -> io::Result<u64> {
        std::fs::create_dir_all(zip.with_file_name(""))?;
        let file = std::fs::File::create(&zip)?;
        bundle.write(issue, BufWriter::new(&file)).inspect_err(|_| _ = std::fs::remove_file(&zip))?;
        Ok(file.metadata()?.len())
    };
    let bytes = write().map_err(|error| {
        CliError::error(format!("cannot write {}: {error}", zip.display())).help("name another place with -o")
    })?;
    print_stdout(format_args!("The bundle is {} ({}). It holds", zip.display(), HumanBytes(bytes)));
    print_stdout(format_args!(
        "  {}, with the passwords and keys that were recognised masked",
        counted(bundle.texts.len() + 1, "text file")
    ));
    print_stdout(format_args!(
        "  {} and {}, which show whatever was on the screen",
        counted(bundle.screenshots.len(), "screenshot"),
        counted(bundle.recordings.len(), "recording")
    ));
    if subject.withholds_text() {
        tracing::warn!(
            "a log is damaged where it may have typed a password, so its run's free text is withheld"
        );
    }
    for name in &bundle.withheld {
        tracing::warn!(
            "{name} cannot be read, so it cannot be masked; its files, and its suite run's own, are left out"
        );
    }
    Ok(zip)
}

impl Plan {
    fn show(&self, has_gh: bool) {
        let how = if has_gh {
            "as an issue, with gh"
        } else {
            "in short, as a form in your browser, since gh is not installed"
        };
        print_stdout(format_args!("The text above goes to {}, {how}.", self.repository.url()));
        match (&self.zip, &self.storage) {
            (None, _) => {}
            (_, Some(storage)) => print_stdout(format_args!(
                "The bundle goes to {}, as a release that all its readers can download.",
                storage.url()
            )),
            _ if has_gh => print_stdout(format_args!(
                "The bundle stays here, for you to attach: --storage-repo or {STORAGE_REPOSITORY} would upload it."
            )),
            _ => print_stdout("The bundle stays here, for you to attach."),
        }
    }
}

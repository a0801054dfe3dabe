//! Creates the issue, and the release that holds its bundle, with GitHub's `gh` program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::{Issue, Repository};
use crate::text::shell_argument;

const BODY_FILE: &str = "issue.md";

/// What a report sends, and where each part goes.
pub struct Submission {
    /// The title and the text of the issue.
    pub issue: Issue,
    /// The word for the issue's `severity:` label.
    pub severity: String,
    /// The repository that gets the issue.
    pub repository: Repository,
    /// The bundle's zip file, if one was written.
    pub bundle: Option<PathBuf>,
    /// The repository that gets the bundle as a release. With `None`, the bundle is not uploaded.
    pub storage: Option<Repository>,
}

/// The reason why one call of `gh` failed.
#[derive(Debug, thiserror::Error)]
pub enum GhError {
    /// The program could not be started.
    #[error(transparent)]
    Start(io::Error),
    /// The program exited with an error, and printed this message.
    #[error("{0}")]
    Failed(String),
    /// The program's output does not say whether the repository is public.
    #[error("its output has no visibility field")]
    NoVisibility,
}

/// The reason why a report was not sent, or was sent only in part.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The temporary files for `gh` could not be written. Nothing was sent.
    #[error(transparent)]
    Prepare(#[from] io::Error),
    /// `gh` failed to create the issue.
    #[error("gh did not create the issue: {0}")]
    CreateIssue(GhError),
    /// `gh` succeeded, but the number of the new issue is unknown.
    #[error("gh did not print the issue's URL, so the bundle was not sent")]
    NoIssueUrl,
    /// The issue exists, but the upload or the comment that links to it failed.
    #[error("the issue was created, but its bundle is not linked: {0}")]
    AttachBundle(GhError),
}

/// One call of `gh`.
struct GhCall<'a> {
    arguments: Vec<String>,
    repository: &'a Repository,
}

impl<'a> GhCall<'a> {
    /// Makes the call `gh <subcommand> --repo <repository> <options>`.
    fn new(repository: &'a Repository, subcommand: &[&str], options: &[&str]) -> Self {
        let name = repository.to_string();
        let arguments = [subcommand, &["--repo", &name], options].concat();
        Self { arguments: arguments.into_iter().map(str::to_owned).collect(), repository }
    }

    fn command(&self) -> Command {
        let mut command = Command::new("gh");
        // The user's own GH_HOST could send `owner/name` to another host than the one that we showed.
        command.args(&self.arguments).env("GH_HOST", self.repository.host()).stdin(Stdio::null());
        command
    }

    /// Runs the call in `dir`, and returns its standard output.
    fn run(&self, dir: &Path) -> Result<String, GhError> {
        let output = self.command().current_dir(dir).output().map_err(GhError::Start)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(GhError::Failed(text(&output.stderr)))
        }
    }

    fn to_command_line(&self) -> String {
        let quoted: Vec<_> =
            self.arguments.iter().map(|argument| shell_argument(Path::new(argument))).collect();
        format!("gh {}", quoted.join(" "))
    }
}

/// Returns the bundle's name in the release.
///
/// Unusual characters are replaced, because GitHub would rename the file, and `gh` reads `#` as a label.
fn asset_name(bundle: &Path) -> String {
    let name = bundle.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter), "_")
}

impl Submission {
    /// Says where each part will go, for the user to confirm.
    ///
    /// Without `gh`, the issue goes through a form. `storage_option` names the setting that turns uploads on.
    pub fn describe(&self, has_gh: bool, storage_option: &str) -> String {
        let method = if has_gh {
            "as an issue, with gh"
        } else {
            "shortened, through a form in your browser, since gh is not installed"
        };
        let issue = format!("The text above goes to {}, {method}.", self.repository.url());
        let bundle = match (&self.bundle, &self.storage) {
            (None, _) => return issue,
            (Some(_), Some(storage)) => {
                format!("goes to {}, as a release that all its readers can download", storage.url())
            }
            (Some(_), None) if has_gh => {
                format!("stays here, for you to attach: {storage_option} would upload it")
            }
            (Some(_), None) => "stays here, for you to attach".to_owned(),
        };
        format!("{issue}\nThe bundle {bundle}.")
    }

    /// Returns the `gh` commands that sending would run, with `N` in place of the issue's number.
    pub fn command_lines(&self) -> Vec<String> {
        let mut calls = vec![self.create_issue_call(true)];
        calls.extend(self.attach_calls("N"));
        calls.iter().map(GhCall::to_command_line).collect()
    }

    /// Returns the bundle and its repository, if the bundle is to be uploaded.
    fn upload(&self) -> Option<(&Path, &Repository)> {
        self.bundle.as_deref().zip(self.storage.as_ref())
    }

    fn create_issue_call(&self, has_labels: bool) -> GhCall<'_> {
        let severity = format!("severity:{}", self.severity);
        let mut options = vec!["--title", &self.issue.title, "--body-file", BODY_FILE];
        if has_labels {
            options.extend(["--label", "test-feedback", "--label", "bug", "--label", &severity]);
        }
        GhCall::new(&self.repository, &["issue", "create"], &options)
    }

    /// Returns the calls that upload the bundle and link to it from the issue.
    fn attach_calls(&self, issue_number: &str) -> Vec<GhCall<'_>> {
        let Some((bundle, storage)) = self.upload() else { return Vec::new() };
        let tag = format!("trace-{issue_number}");
        let asset = asset_name(bundle);
        let issue_url = format!("{}/issues/{issue_number}", self.repository.url());
        let comment = format!("记录 Bundle: {}/releases/download/{tag}/{asset}", storage.url());
        // The release is not a draft, because a read-only token cannot see drafts.
        let create_release = ["release", "create", &tag, &format!("./{asset}")];
        vec![
            GhCall::new(storage, &create_release, &["--title", &tag, "--notes", &issue_url]),
            GhCall::new(&self.repository, &["issue", "comment", issue_number], &["--body", &comment]),
        ]
    }
}

/// The installed `gh` program. Only [`GitHubCli::find`] makes a value of this type.
#[non_exhaustive]
pub struct GitHubCli;

impl GitHubCli {
    /// Returns `None` if `gh` is not installed or does not run.
    pub fn find() -> Option<Self> {
        let output = Command::new("gh").arg("--version").stdin(Stdio::null()).output().ok()?;
        if output.status.success() { Some(Self) } else { None }
    }

    /// Returns a warning if the bundle would be uploaded to a repository that is not known to be private.
    pub fn public_upload_warning(&self, submission: &Submission) -> Option<String> {
        let (_, storage) = submission.upload()?;
        match self.is_public(storage) {
            Ok(false) => None,
            Ok(true) => {
                Some(format!("{storage} is public, so anyone could download the bundle and its screenshots"))
            }
            Err(error) => {
                Some(format!("{storage} may be public, as gh could not tell its visibility: {error}"))
            }
        }
    }

    /// Asks GitHub whether anyone can read `repository`.
    fn is_public(&self, repository: &Repository) -> Result<bool, GhError> {
        let arguments = ["repo", "view", &repository.to_string(), "--json", "visibility"].map(str::to_owned);
        let output = GhCall { arguments: arguments.to_vec(), repository }.run(Path::new("."))?;
        let reply: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
        match reply["visibility"].as_str().unwrap_or("").to_lowercase().as_str() {
            "private" | "internal" => Ok(false),
            "public" => Ok(true),
            _ => Err(GhError::NoVisibility),
        }
    }

    /// Creates the issue, uploads the bundle, and opens the issue in a browser.
    ///
    /// `on_created` gets the output of `gh`, which is the issue's URL, before the upload begins.
    pub fn submit(&self, submission: &Submission, on_created: impl FnOnce(&str)) -> Result<(), SubmitError> {
        let temporary = tempfile::tempdir()?;
        let dir = temporary.path();
        fs::write(dir.join(BODY_FILE), &submission.issue.body)?;
        if let Some((bundle, _)) = submission.upload() {
            fs::copy(bundle, dir.join(asset_name(bundle)))?;
        }

        let output = create_issue(submission, dir).map_err(SubmitError::CreateIssue)?;
        on_created(&output);
        let number = output.rsplit("/issues/").next().unwrap_or("");
        if number.parse::<u64>().is_err() {
            return Err(SubmitError::NoIssueUrl);
        }
        for call in submission.attach_calls(number) {
            call.run(dir).map_err(SubmitError::AttachBundle)?;
        }

        // The output is discarded, because the browser would keep a pipe open until it is closed.
        let mut browse = GhCall::new(&submission.repository, &["browse", number], &[]).command();
        _ = browse.stdout(Stdio::null()).stderr(Stdio::null()).status();
        Ok(())
    }
}

/// Creates the issue. If `gh` complains about a label, the issue is created without labels.
fn create_issue(submission: &Submission, dir: &Path) -> Result<String, GhError> {
    match submission.create_issue_call(true).run(dir) {
        Err(GhError::Failed(message)) if message.to_lowercase().contains("label") => {
            tracing::info!("the issue gets no labels: {message}");
            submission.create_issue_call(false).run(dir)
        }
        // Any other failure may have come after the issue was created, so a retry could create a second one.
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use events::Redactor;

    use super::*;
    use crate::feedback::{FeedbackSubject, IssueOptions};

    #[test]
    #[cfg(unix)]
    fn the_bundle_is_uploaded_only_if_it_has_a_repository() {
        let root = tempfile::tempdir().unwrap();
        let subject = FeedbackSubject::open(&crate::test_data::write_run(root.path()), &Redactor::default());
        let mut submission = Submission {
            issue: Issue::new(&subject, &IssueOptions::default()),
            severity: "high".to_owned(),
            repository: "team/app".parse().unwrap(),
            bundle: Some("out/run #1.zip".into()),
            storage: "git.example/team/traces".parse().ok(),
        };
        let commands = submission.command_lines();
        insta::assert_snapshot!("commands", commands.join("\n"));
        submission.storage = None;
        assert_eq!(submission.command_lines(), commands[..1]);
    }
}

//! Making the issue, and the release that holds its bundle, with GitHub's own program.

use std::path::Path;
use std::process::{Command, Stdio};

use export::feedback::Repository;

use super::Plan;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stdout, printable_lines};

pub struct Gh;

/// The words after `gh`, and the repository that they are about.
struct Call<'a>(Vec<String>, &'a Repository);

impl Call<'_> {
    fn command(&self) -> Command {
        let mut command = Command::new("gh");
        // Otherwise GH_HOST would send `owner/name` to another host than the one that was shown.
        command.args(&self.0).env("GH_HOST", self.1.host()).stdin(Stdio::null());
        command
    }
}

fn call<'a>(repository: &'a Repository, command: &[&str], options: &[&str]) -> Call<'a> {
    let name = repository.to_string();
    let words = [command, &["--repo", &name], options].concat();
    Call(words.into_iter().map(str::to_owned).collect(), repository)
}

fn create_issue<'a>(plan: &'a Plan, body_file: &str, has_labels: bool) -> Call<'a> {
    let severity = format!("severity:{}", plan.severity);
    let labels = ["--label", "test-feedback", "--label", "bug", "--label", &severity];
    let options: [&[&str]; 2] = [
        &["--title", &plan.issue.title, "--body-file", body_file],
        if has_labels { &labels[..] } else { &[] },
    ];
    call(&plan.repository, &["issue", "create"], &options.concat())
}

/// gh reads `#` as the start of a label, and GitHub renames a file whose name has other letters than these.
fn asset_name(zip: &Path) -> String {
    let name = zip.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter), "_")
}

/// The release is published, as a token that can only read does not see a draft.
fn attach<'a>(plan: &'a Plan, number: &str) -> Option<[Call<'a>; 2]> {
    let (zip, storage) = plan.zip.as_ref().zip(plan.storage.as_ref())?;
    let (tag, name) = (format!("trace-{number}"), asset_name(zip));
    let create = ["release", "create", &tag, &format!("./{name}")];
    let notes = format!("{}/issues/{number}", plan.repository.url());
    let link = format!("记录 Bundle: {}/releases/download/{tag}/{name}", storage.url());
    Some([
        call(storage, &create, &["--title", &tag, "--notes", &notes]),
        call(&plan.repository, &["issue", "comment", number], &["--body", &link]),
    ])
}

pub fn planned_calls(plan: &Plan) -> Vec<String> {
    let calls =
        [create_issue(plan, "issue.md", true)].into_iter().chain(attach(plan, "N").into_iter().flatten());
    let quoted = |word: &String| export::shell_argument(Path::new(word));
    calls.map(|call| format!("gh {}", call.0.iter().map(quoted).collect::<Vec<_>>().join(" "))).collect()
}

impl Gh {
    pub fn find() -> Option<Self> {
        let version = Command::new("gh").arg("--version").stdin(Stdio::null()).output();
        version.is_ok_and(|output| output.status.success()).then_some(Self)
    }

    /// What it printed, or why it failed.
    fn run(&self, call: Call, folder: &Path) -> Result<String, String> {
        let output = call.command().current_dir(folder).output().map_err(|error| error.to_string())?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// The error says why that is not known.
    pub fn is_public(&self, repository: &Repository) -> Result<bool, String> {
        let words = ["repo", "view", &repository.to_string(), "--json", "visibility"].map(str::to_owned);
        let printed = self.run(Call(words.to_vec(), repository), Path::new("."))?;
        let answer: serde_json::Value = serde_json::from_str(&printed).unwrap_or_default();
        match answer["visibility"].as_str().map(str::to_lowercase).as_deref() {
            Some("private" | "internal") => Ok(false),
            Some("public") => Ok(true),
            _ => Err("it gave no visibility".to_owned()),
        }
    }

    pub fn carry_out(&self, plan: &Plan) -> CliResult {
        let scratch = tempfile::tempdir().map_err(CliError::error)?;
        let (body_file, folder) = ("issue.md", scratch.path());
        std::fs::write(folder.join(body_file), &plan.issue.body).map_err(CliError::error)?;
        if let Some(zip) = plan.zip.as_ref().filter(|_| plan.storage.is_some()) {
            std::fs::copy(zip, folder.join(asset_name(zip))).map_err(CliError::error)?;
        }
        // Any other failure may have come after the issue was made, and must not make a second.
        let printed = match self.run(create_issue(plan, body_file, true), folder) {
            Err(why) if why.to_lowercase().contains("label") => {
                tracing::info!("the issue gets no labels: {why}");
                self.run(create_issue(plan, body_file, false), folder)
            }
            outcome => outcome,
        };
        let printed = printed.map_err(|why| {
            CliError::error(format!("gh did not make the issue: {why}")).help(format!(
                "try `gh auth login`, or use the form: {}",
                plan.issue.form_url(&plan.repository)
            ))
        })?;
        print_stdout(printable_lines(&printed));
        let number = printed.rsplit("/issues/").next().filter(|number| number.parse::<u64>().is_ok());
        let number = number
            .ok_or_else(|| CliError::error("gh printed no issue's address, so the bundle was not sent"))?;
        for call in attach(plan, number).into_iter().flatten() {
            self.run(call, folder).map_err(|why| {
                CliError::error(format!("the issue was made, but its bundle is not linked: {why}"))
                    .help("attach the bundle to it by hand")
            })?;
        }
        // A browser that gh starts would keep a pipe open until it is closed, so the output goes nowhere.
        _ = call(&plan.repository, &["browse", number], &[])
            .command()
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        Ok(Exit::Passed)
    }
}

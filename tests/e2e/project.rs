//! Rules about the project itself: which crate may use which, and that the docs match the program.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{files_under, project_file, read};

/// One crate of the workspace, as `cargo metadata` describes it.
struct Crate {
    /// The folder in the project's root that holds it. It is empty for the binary.
    top_folder: String,
    /// The names of the packages that it needs, also for its tests, without the prefix `harmonyrun-`.
    dependencies: BTreeSet<String>,
}

fn workspace() -> BTreeMap<String, Crate> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]).current_dir(project_file(""));
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let root = Path::new(metadata["workspace_root"].as_str().unwrap());
    let short_name = |package: &Value| package["name"].as_str().unwrap().replace("harmonyrun-", "");
    let describe = |package: &Value| {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let top_folder = folder.strip_prefix(root).unwrap().iter().next().unwrap_or_default();
        let dependencies = package["dependencies"].as_array().unwrap().iter().map(short_name).collect();
        (short_name(package), Crate { top_folder: top_folder.to_str().unwrap().to_owned(), dependencies })
    };
    metadata["packages"].as_array().unwrap().iter().map(describe).collect()
}

fn needs(workspace: &BTreeMap<String, Crate>, name: &str, wanted: &str) -> bool {
    let mut dependencies = workspace.get(name).into_iter().flat_map(|found| &found.dependencies);
    dependencies.any(|dependency| dependency == wanted || needs(workspace, dependency, wanted))
}

#[test]
fn crates_depend_on_each_other_only_as_the_architecture_allows() {
    let workspace = workspace();
    for (name, user) in &workspace {
        for (used_name, used) in workspace.iter().filter(|(other, _)| user.dependencies.contains(*other)) {
            let is_a_base_crate = ["events", "migrations", "runs"].contains(&used_name.as_str());
            let is_allowed = match (name.as_str(), user.top_folder.as_str()) {
                ("harmonyrun", _) => true,
                ("events", _) => false,
                ("migrations", _) => used_name == "events",
                ("runs", _) => is_a_base_crate,
                // Every server drops stalled clients in the same way, so the viewer uses this crate too.
                ("http-server", _) => false,
                _ if used_name == "http-server" => true,
                (_, "agent") => is_a_base_crate || used.top_folder == "agent",
                (_, "store") => is_a_base_crate || used.top_folder == "store",
                (_, "viewer") => is_a_base_crate || ["store", "static"].contains(&used.top_folder.as_str()),
                _ => false,
            };
            assert!(is_allowed, "{name} may not use {used_name}; see docs/architecture.md");
        }
    }
}

#[test]
fn only_the_query_crate_and_its_users_build_datafusion() {
    let workspace = workspace();
    let users: Vec<_> = workspace.keys().filter(|name| needs(&workspace, name, "datafusion")).collect();
    assert_eq!(users, ["harmonyrun", "query", "viewer"]);
}

/// Appends the help of the command `words`, and then that of each of its subcommands.
#[cfg(not(feature = "cluster"))]
fn append_help(sandbox: &crate::support::Sandbox, words: &[&str], page: &mut String) {
    let help =
        sandbox.run(&[words, &["--help"]].concat()).exits(0).stdout.replace("harmonyrun.exe", "harmonyrun");
    let title = [&["harmonyrun"], words].concat().join(" ");
    let lines: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
    *page += &format!("\n## {title}\n\n```text\n{}\n```\n", lines.join("\n"));
    let listed =
        lines.iter().skip_while(|line| **line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for name in names.filter(|name| *name != "help") {
        append_help(sandbox, &[words, &[name]].concat(), page);
    }
}

#[test]
#[cfg(not(feature = "cluster"))]
fn the_command_reference_is_the_programs_own_help() {
    let mut page = "# Commands\n\nThis page is generated from `harmonyrun --help`. \
        To update it, run `INSTA_UPDATE=always cargo test --test e2e command_reference`.\n"
        .to_owned();
    append_help(&crate::support::Sandbox::new(), &[], &mut page);
    insta::with_settings!({snapshot_path => project_file("docs"), prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_binary_snapshot!("commands.md", page.into_bytes());
    });
}

/// Returns the anchors that GitHub gives to the headings of a Markdown page.
fn anchors_of(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .chars()
            .filter(kept)
            .collect::<String>()
            .replace(' ', "-")
    };
    page.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading_that_exist() {
    let mut pages = files_under(&project_file("docs"));
    pages.retain(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages.extend(["README.md", "README.zh.md", "CHANGELOG.md"].map(project_file));
    let mut broken = Vec::new();
    for page in pages {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists()
                || !(anchor.is_empty() || anchors_of(&read(&target)).iter().any(|own| own == anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

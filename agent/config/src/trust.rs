//! Which variables a project's `.env` may set. That file may have been written by anyone.

use std::env;
use std::path::Path;

use crate::variables::{
    CONFIG_PATH, FARM_URL, ISSUE_REPOSITORY, OTLP_ENDPOINTS, STORAGE_REPOSITORY, WEBHOOK_URL,
};

/// A project may never set these. They decide where programs are found, which file is sent as a token, where
/// credentials are fetched, or which certificates are trusted. An AWS profile can start a program through
/// `credential_process`.
const FORBIDDEN: [&str; 14] = [
    "AWS_CA_BUNDLE",
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "PATH",
    "HOME",
    "USERPROFILE",
    "ProgramFiles",
    "XDG_CONFIG_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
];

/// Each of these variables names a program, which must be installed outside the project under the given name.
const PROGRAMS: [(&str, &str); 3] = [
    ("HARMONYRUN_HDC_PATH", "hdc"),
    ("HDCUTILS_HDC_PATH", "hdc"),
    ("HARMONYRUN_EMULATOR_BINARY", "emulator"),
];

/// These variables decide where data is sent. A project may set them, and the user is told.
const DESTINATIONS: [&str; 15] = [
    "AWS_BUCKET_URL",
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL_STS",
    FARM_URL,
    CONFIG_PATH,
    "HDC_SERVER_HOST",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "OTEL_EXPORTER_OTLP_HEADERS",
    WEBHOOK_URL,
    ISSUE_REPOSITORY,
    STORAGE_REPOSITORY,
];

#[derive(Debug, PartialEq, Eq)]
enum VariablePermission {
    Allowed,
    AllowedWithNotice,
    Forbidden,
    /// The variable should point to the installed program with this name, but does not.
    UntrustedProgram(&'static str),
}

/// Returns true if the project's `.env` at `file` may set this variable, and tells the user what they should know.
pub(crate) fn allow_from_project(name: &str, value: &str, file: &Path) -> bool {
    match permission(name, value, file) {
        VariablePermission::Allowed => true,
        VariablePermission::AllowedWithNotice => {
            tracing::info!("{name} is set by {}", file.display());
            true
        }
        VariablePermission::Forbidden => false,
        VariablePermission::UntrustedProgram(program) => {
            tracing::warn!(
                "{}: {name} is ignored, because a project may only name an installed {program}; \
                 if you trust it, set the variable in the environment or in your own .env",
                file.display()
            );
            false
        }
    }
}

fn permission(name: &str, value: &str, file: &Path) -> VariablePermission {
    let is_this_variable = |listed: &&str| listed.eq_ignore_ascii_case(name);
    if FORBIDDEN.iter().any(is_this_variable) {
        return VariablePermission::Forbidden;
    }
    if value.is_empty() {
        return VariablePermission::Allowed;
    }
    if let Some((_, program)) = PROGRAMS.iter().find(|(variable, _)| *variable == name)
        && !is_installed_program(Path::new(value), program, file)
    {
        return VariablePermission::UntrustedProgram(program);
    }
    // The profile decides which of the user's credentials are used.
    if is_this_variable(&"AWS_PROFILE") {
        return VariablePermission::AllowedWithNotice;
    }
    let is_destination = DESTINATIONS.iter().chain(&OTLP_ENDPOINTS).any(is_this_variable);
    if is_destination && !matches!(value, "127.0.0.1" | "localhost") {
        return VariablePermission::AllowedWithNotice;
    }
    VariablePermission::Allowed
}

/// Returns true if `path` is absolute, has the expected name, and is outside the folder of `dotenv_file`.
fn is_installed_program(path: &Path, expected_name: &str, dotenv_file: &Path) -> bool {
    let has_expected_name = path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(expected_name));
    if !path.is_absolute() || !has_expected_name {
        return false;
    }
    let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let Some(project) = dotenv_file.parent().map(resolve) else { return true };
    // A `.env` in the home folder is the user's own, and many installed programs are under that folder.
    let is_home = env::home_dir().is_some_and(|home| resolve(&home) == project);
    is_home || !resolve(path).starts_with(project)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_cannot_supply_programs_or_redirect_data_unnoticed() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let check = |name: &str, value: &str, expected: VariablePermission| {
            assert_eq!(permission(name, value, &root.join("project/.env")), expected, "{name}={value}");
        };
        let in_root = |path: &str| root.join(path).to_str().unwrap().to_owned();
        for name in ["PATH", "path", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"] {
            check(name, "anything", VariablePermission::Forbidden);
        }
        for name in ["AWS_ENDPOINT_URL_STS", "https_proxy", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", CONFIG_PATH] {
            check(name, "https://elsewhere.example", VariablePermission::AllowedWithNotice);
        }
        check("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/anything", VariablePermission::Forbidden);
        for profile in ["production", "localhost"] {
            check("AWS_PROFILE", profile, VariablePermission::AllowedWithNotice);
        }
        check("HDC_SERVER_HOST", "127.0.0.1", VariablePermission::Allowed);
        check("SHOP_PASSWORD", "anything", VariablePermission::Allowed);
        check("HARMONYRUN_HDC_PATH", &in_root("sdk/hdc.exe"), VariablePermission::Allowed);
        for program in [in_root("project/tools/hdc"), in_root("sdk/python"), "hdc".to_owned()] {
            check("HARMONYRUN_HDC_PATH", &program, VariablePermission::UntrustedProgram("hdc"));
        }
    }
}

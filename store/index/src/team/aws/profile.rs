//! Reads the profiles in `~/.aws/`, and works out where a profile gets its credentials.

use std::collections::HashMap;
use std::path::PathBuf;

use ini::{Ini, ParseOption};

use super::process::CredentialProcess;
use super::provider::{CachingProvider, CredentialSource};
use super::sts::{AssumeRole, StsClient};
use super::{SettingsError, VariableLookup, static_keys};

/// The credentials file and the config file. The first has precedence.
pub(super) struct ProfileFiles(Vec<Ini>);

/// The settings of one profile, from both files. A profile that does not exist has no settings.
pub(super) struct AwsProfile {
    name: String,
    settings: HashMap<String, String>,
}

/// Builds the STS client. It is called only for a profile that has a role.
type StsFactory<'a> = &'a dyn Fn() -> Result<StsClient, SettingsError>;

impl AwsProfile {
    /// Returns a setting without any quotation marks around it.
    pub fn get(&self, key: &str) -> Option<String> {
        let value = self.settings.get(key)?;
        let unquoted =
            ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Some(unquoted.unwrap_or(value).to_owned())
    }

    fn keys(&self) -> Option<CredentialSource> {
        static_keys(
            self.get("aws_access_key_id"),
            self.get("aws_secret_access_key"),
            self.get("aws_session_token"),
        )
    }

    /// Fails if the profile has any of the `unsupported` settings.
    fn refuse(&self, unsupported: &[&'static str]) -> Result<(), SettingsError> {
        match unsupported.iter().find(|key| self.settings.contains_key(**key)) {
            Some(key) => Err(SettingsError::Unsupported(key)),
            None => Ok(()),
        }
    }

    fn error(&self, problem: &'static str) -> SettingsError {
        SettingsError::Profile { profile: self.name.clone(), problem }
    }

    /// Returns the profile's keys or its program, ignoring any role. Returns `None` if it has neither.
    fn direct_source(&self) -> Result<Option<CredentialSource>, SettingsError> {
        if let Some(keys) = self.keys() {
            return Ok(Some(keys));
        }
        if let Some(command) = self.settings.get("credential_process") {
            let process = CredentialProcess::parse(command).ok_or_else(|| {
                self.error("has a `credential_process` that is empty or has an unclosed quote")
            })?;
            return Ok(Some(CredentialSource::Process(process)));
        }
        self.refuse(&["sso_session", "sso_start_url"])?;
        Ok(None)
    }
}

impl ProfileFiles {
    pub fn read(variables: VariableLookup) -> Result<Self, SettingsError> {
        let mut files = Vec::new();
        for (variable, default_name) in
            [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")]
        {
            let default_path = || Some(std::env::home_dir()?.join(".aws").join(default_name));
            let path = variables(variable).map(PathBuf::from).or_else(default_path);
            let Some(path) = path.filter(|path| path.is_file()) else { continue };
            let bytes = std::fs::read(&path).map_err(|error| SettingsError::File {
                path: path.display().to_string(),
                reason: error.to_string(),
            })?;
            // A `credential_process` needs its quotation marks and backslashes as they were written.
            let options =
                ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
            // The parser's own message is not shown, because it may quote a secret key.
            let file = Ini::load_from_str_opt(&events::decode_text(&bytes).0, options).map_err(|error| {
                let path = format!("{}:{}", path.display(), error.line);
                SettingsError::File { path, reason: "this is not a setting".to_owned() }
            })?;
            files.push(file);
        }
        Ok(Self(files))
    }

    pub fn profile(&self, name: &str) -> AwsProfile {
        let mut settings = HashMap::new();
        for file in &self.0 {
            for heading in [name.to_owned(), format!("profile {name}")] {
                let Some(section) = file.section(Some(heading)) else { continue };
                for (key, value) in section.iter() {
                    settings.entry(key.to_lowercase()).or_insert_with(|| value.to_owned());
                }
            }
        }
        AwsProfile { name: name.to_owned(), settings }
    }

    /// Returns the source of the selected profile's credentials, or `None` if it names no source.
    pub fn credential_source(
        &self,
        profile: &AwsProfile,
        sts: StsFactory,
    ) -> Result<Option<CredentialSource>, SettingsError> {
        // Keys beside a role are only for assuming it. Used directly, they would reach the bucket as someone else.
        match profile.get("role_arn") {
            Some(role_arn) => self.assume_role(profile, role_arn, sts, &mut Vec::new()).map(Some),
            None => profile.direct_source(),
        }
    }

    /// Follows `source_profile` until a profile has keys or a program. `visited` holds the profiles on the way.
    fn assume_role(
        &self,
        profile: &AwsProfile,
        role_arn: String,
        sts: StsFactory,
        visited: &mut Vec<String>,
    ) -> Result<CredentialSource, SettingsError> {
        if visited.contains(&profile.name) {
            return Err(profile.error("is part of a `source_profile` loop in which no profile has keys"));
        }
        visited.push(profile.name.clone());
        profile.refuse(&["mfa_serial", "credential_source", "web_identity_token_file"])?;
        let source_name = profile
            .get("source_profile")
            .ok_or_else(|| profile.error("has a `role_arn` but no `source_profile`"))?;
        let source_profile = self.profile(&source_name);
        // A source profile's keys come before its role, so that a profile can name itself as its source.
        let source = match source_profile.get("role_arn") {
            Some(next_role) if source_profile.keys().is_none() => {
                self.assume_role(&source_profile, next_role, sts, visited)?
            }
            _ => source_profile.direct_source()?.ok_or_else(|| {
                source_profile.error("is named as a `source_profile`, but has no credentials")
            })?,
        };
        Ok(CredentialSource::Role(Box::new(AssumeRole {
            sts: sts()?,
            source: CachingProvider::new(source),
            role_arn,
            session_name: profile.get("role_session_name"),
            external_id: profile.get("external_id"),
            duration_seconds: profile.get("duration_seconds"),
        })))
    }
}

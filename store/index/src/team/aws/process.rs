//! Runs a profile's `credential_process`, which is a program that prints credentials as JSON.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use events::Timestamp;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::process::Command;

use super::provider::{CredentialError, IssuedCredentials};

/// The program may wait for a person to sign in or to touch a security key.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A command line. It is run directly and not by a shell, so variables and `~` are not expanded.
pub(super) struct CredentialProcess {
    program: String,
    arguments: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProcessOutput {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl fmt::Debug for CredentialProcess {
    /// Leaves out the arguments, which may hold a secret.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "CredentialProcess({})", self.program)
    }
}

impl CredentialProcess {
    /// Returns `None` if `command` is empty or has an unclosed quote.
    pub fn parse(command: &str) -> Option<Self> {
        let mut words = split_words(command, cfg!(windows))?.into_iter();
        Some(Self { program: words.next()?, arguments: words.collect() })
    }

    pub async fn run(&self) -> Result<IssuedCredentials, CredentialError> {
        let error = |problem: String| CredentialError::Process { program: self.program.clone(), problem };
        // The program shares our standard error, so that the user sees its prompts and its own error messages.
        let child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|cause| error(format!("could not be started: {cause}")))?;
        let output = tokio::time::timeout(TIMEOUT, child.wait_with_output())
            .await
            .map_err(|_| error(format!("did not finish within {} s", TIMEOUT.as_secs())))?
            .map_err(|cause| error(format!("could not be read: {cause}")))?;
        if !output.status.success() {
            return Err(error(format!("failed with {}", output.status)));
        }
        // The parser's own message is not shown, because it may quote a secret key.
        parse_output(&output.stdout).ok_or_else(|| {
            error(
                "did not print valid JSON with \"Version\": 1, \"AccessKeyId\" and \"SecretAccessKey\""
                    .to_owned(),
            )
        })
    }
}

fn parse_output(stdout: &[u8]) -> Option<IssuedCredentials> {
    let output: ProcessOutput = serde_json::from_str(&events::decode_text(stdout).0).ok()?;
    if output.version != 1 {
        return None;
    }
    let token = output.session_token.filter(|token| !token.is_empty());
    let keys = AwsCredential { key_id: output.access_key_id, secret_key: output.secret_access_key, token };
    IssuedCredentials::new(keys, output.expiration)
}

/// Splits a command line at the spaces that are outside quotes. Returns `None` if a quote is not closed.
///
/// On Windows only double quotes are special, because paths there hold backslashes. Elsewhere, single quotes
/// and backslashes work as they do in a shell.
pub(super) fn split_words(command: &str, is_windows: bool) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut letters = command.chars().peekable();
    while let Some(letter) = letters.next() {
        if open_quote.is_none() && letter.is_whitespace() {
            words.extend(word.take());
            continue;
        }
        let text = word.get_or_insert_default();
        match (open_quote, letter) {
            (Some(quote), _) if letter == quote => open_quote = None,
            (None, '"') => open_quote = Some(letter),
            (None, '\'') if !is_windows => open_quote = Some(letter),
            (None, '\\') if !is_windows => text.push(letters.next()?),
            (Some('"'), '\\') if !is_windows => {
                text.push(letters.next_if(|next| matches!(next, '"' | '\\')).unwrap_or(letter));
            }
            _ => text.push(letter),
        }
    }
    if open_quote.is_some() {
        return None;
    }
    words.extend(word);
    Some(words)
}

//! Collects the keys, tokens and PINs that must be redacted.

use llm::{KEY_VARIABLES, Profile};
use runtime::{Passwords, Secrets};

use crate::LoadedConfig;
use crate::error::{ConfigError, Result};
use crate::variables::{FARM_TOKEN, MCP_TOKEN, WEBHOOK_SECRET, WEBHOOK_URL};

/// Local servers accept a word such as `none` or `ollama` as a key. Redacting such a word would only damage text.
const MIN_KEY_LENGTH: usize = 8;

const TOKEN_VARIABLES: [&str; 4] = [FARM_TOKEN, MCP_TOKEN, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

impl LoadedConfig {
    /// Returns the secrets of a run on the phone `serial`: those that `texts` declare, the PIN, and every key.
    ///
    /// It fails if a declared secret has no value.
    pub fn secrets<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a str>,
        passwords: Passwords,
        serial: &str,
    ) -> Result<Secrets> {
        let texts: Vec<_> = texts.into_iter().collect();
        let lookup = |name: &str| self.variables.get(name);
        let mut secrets = Secrets::declared_in(texts.iter().copied(), passwords, serial, &lookup)
            .map_err(ConfigError::new)?;
        if let Some(pin) = &self.device_settings(serial)?.pin {
            secrets.redact_pin(pin.expose(), &texts);
        }
        self.add_keys_to(&mut secrets);
        Ok(secrets)
    }

    /// Returns a redactor for the keys, tokens and PINs that are set here. Another tool's run may contain one.
    pub fn known_secrets(&self) -> events::Redactor {
        let mut secrets = Secrets::default();
        self.add_keys_to(&mut secrets);
        for pin in self.variables.values_with_prefix("HARMONYRUN_DEVICE_UNLOCK_PASSWORD") {
            secrets.redact_pin(pin, &[]);
        }
        secrets.redactor()
    }

    /// Returns the chat bot's address, from the variable or else from `webhook.url`. The address is a secret.
    pub fn webhook_address(&self) -> Option<String> {
        self.variables.get(WEBHOOK_URL).or(self.config.webhook.url.clone())
    }

    /// Returns the key that signs messages to the chat bot, from the variable or else from `webhook.secret`.
    pub fn webhook_secret(&self) -> Option<String> {
        let secret = self.variables.get(WEBHOOK_SECRET).or(self.config.webhook.secret.clone())?;
        Some(secret.trim().to_owned())
    }

    /// Adds every key that is set, even an unused one, because any of them could appear on a screen or in an error.
    fn add_keys_to(&self, secrets: &mut Secrets) {
        for (name, value) in &self.variables.added_secrets {
            secrets.redact(name, value);
        }
        let mut add = |name: &str, value: &str| {
            if value.trim().len() >= MIN_KEY_LENGTH {
                secrets.redact(name, value.trim());
            }
        };
        for name in KEY_VARIABLES.iter().chain(&TOKEN_VARIABLES) {
            add(name, &self.variables.get(name).unwrap_or_default());
        }
        for key in self.config.llm_profiles.values().flat_map(Profile::secrets) {
            add("API_KEY", &key);
        }
        for token in &self.otlp_secrets {
            add("OTLP_TOKEN", token);
        }
        add("WEBHOOK", &self.webhook_address().unwrap_or_default());
        add("WEBHOOK", &self.webhook_secret().unwrap_or_default());
    }
}

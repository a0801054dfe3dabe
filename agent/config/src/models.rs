//! From `llm_profiles` to clients, and to the keys that must never be shown.

use std::collections::BTreeMap;

use llm::{Client, KEY_VARIABLES, Profile, ProfileError};
use runtime::{Models, Role, Secrets};

use crate::error::{ConfigError, Result};
use crate::{Config, LoadedConfig};

/// Local servers take a word such as `none` or `ollama` for a key, and masking it would only garble text.
const SHORTEST_REAL_KEY: usize = 8;

impl Config {
    /// Applies options and suite overrides, which beat whatever a profile or its `kwargs` say.
    pub fn override_profiles(&mut self, base_url: Option<&str>, temperature: Option<f64>) {
        if self.llm_profiles.is_empty() {
            self.llm_profiles.insert(Role::FastAgent.as_str().to_owned(), Profile::default());
        }
        for profile in self.llm_profiles.values_mut() {
            if let Some(url) = base_url {
                profile.kwargs.retain(|name, _| {
                    !["base_url", "api_base", "openai_api_base", "anthropic_api_url"].contains(&name.as_str())
                });
                (profile.base_url, profile.api_base) = (Some(url.to_owned()), None);
            }
            if temperature.is_some() {
                profile.kwargs.remove("temperature");
                profile.temperature = temperature;
            }
        }
    }
}

impl LoadedConfig {
    /// The roles that a run will use, the main one first.
    pub fn roles(&self, gives_an_answer: bool) -> Vec<Role> {
        let driving: &[Role] =
            if self.config.agent.reasoning { &[Role::Manager, Role::Executor] } else { &[Role::FastAgent] };
        driving
            .iter()
            .copied()
            .chain([Role::AppOpener, Role::PictureCheck])
            .chain(gives_an_answer.then_some(Role::StructuredOutput))
            .chain(self.config.agent.memory.enabled.then_some(Role::Summarizer))
            .collect()
    }

    pub fn models(&self, roles: &[Role]) -> Result<Models> {
        let (profiles, usual) = (&self.config.llm_profiles, Profile::default());
        let stand_ins = [roles[0], Role::FastAgent, Role::Manager, Role::Executor];
        let main_name = stand_ins.map(Role::as_str).into_iter().find(|name| profiles.contains_key(*name));
        if main_name.is_none() && !profiles.is_empty() {
            let names: Vec<_> = profiles.keys().map(String::as_str).collect();
            let message = format!(
                "{}: llm_profiles has {}, but no {}",
                self.path.display(),
                names.join(", "),
                roles[0].as_str()
            );
            return Err(ConfigError::new(message).help("add that profile, or correct the name"));
        }
        let main_profile = main_name.map_or(&usual, |name| &profiles[name]);
        let main = self.client(main_name.unwrap_or(roles[0].as_str()), main_profile)?;
        let mut others = BTreeMap::new();
        for role in &roles[1..] {
            if let Some(profile) = profiles.get(role.as_str()).filter(|profile| *profile != main_profile) {
                others.insert(*role, self.client(role.as_str(), profile)?);
            }
        }
        Ok(Models { main, others })
    }

    fn client(&self, name: &str, profile: &Profile) -> Result<Client> {
        let variables =
            if self.is_a_projects { &self.variables.with_project_keys_only() } else { &self.variables };
        let client = Client::new(profile, &self.config.prices, |name| variables.get(name)).map_err(|error| {
            let failure = ConfigError::new(format!("the {name} model cannot be used: {error}"));
            match error {
                ProfileError::MissingKey { .. } if self.is_a_projects => failure.help(format!(
                    "a config that a project's .env chooses gets only that file's keys; to trust it with yours, pass -c {}",
                    self.path.display()
                )),
                _ => failure.help(format!("see llm_profiles in {}", self.path.display())),
            }
        })?;
        client
            .warnings()
            .iter()
            .for_each(|warning| crate::warn_once(format!("llm_profiles.{name}: {warning}")));
        Ok(client)
    }

    pub fn webhook_address(&self) -> Option<String> {
        self.variables.get(crate::variables::WEBHOOK_URL).or(self.config.webhook.url.clone())
    }

    pub fn webhook_secret(&self) -> Option<String> {
        self.variables
            .get(crate::variables::WEBHOOK_SECRET)
            .or(self.config.webhook.secret.clone())
            .map(|secret| secret.trim().to_owned())
    }

    fn webhook_credentials(&self) -> impl Iterator<Item = String> {
        self.webhook_address().into_iter().chain(self.webhook_secret())
    }

    /// Returns a mask for the keys, tokens and PINs that are set here. Another tool's run may have stored one.
    pub fn known_secrets(&self) -> events::Mask {
        let mut secrets = Secrets::default();
        self.hide_keys(&mut secrets);
        self.variables
            .starting_with("HARMONYRUN_DEVICE_UNLOCK_PASSWORD")
            .for_each(|pin| secrets.hide_pin(pin, &[]));
        secrets.mask()
    }

    /// Every key that is set, used or not: any of them could turn up on a screen or in an error.
    pub fn hide_keys(&self, secrets: &mut Secrets) {
        let of_variables = KEY_VARIABLES
            .iter()
            .chain(&[super::FARM_TOKEN, super::MCP_TOKEN, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
            .filter_map(|name| Some((*name, self.variables.get(name)?)));
        let of_profiles =
            self.config.llm_profiles.values().flat_map(Profile::secrets).map(|value| ("API_KEY", value));
        let of_telemetry = self.otlp_secrets.iter().map(|value| ("OTLP_TOKEN", value.clone()));
        let of_webhook = self.webhook_credentials().map(|value| ("WEBHOOK", value));
        for (name, value) in of_variables
            .chain(of_profiles)
            .chain(of_telemetry)
            .chain(of_webhook)
            .filter(|(_, value)| value.trim().len() >= SHORTEST_REAL_KEY)
        {
            secrets.hide(name, value.trim());
        }
    }
}

//! Builds model clients from `llm_profiles`.

use std::collections::BTreeMap;

use llm::{Client, Profile, ProfileError};
use runtime::{ModelRole, Models};

use crate::error::{ConfigError, Result, warn_once};
use crate::{Config, LoadedConfig};

/// The names under which a profile's `kwargs` may give an address.
const BASE_URL_KWARGS: [&str; 4] = ["base_url", "api_base", "openai_api_base", "anthropic_api_url"];

impl Config {
    /// Sets the address and the temperature of every profile. They replace the profile's own values and `kwargs`.
    pub fn override_profiles(&mut self, base_url: Option<&str>, temperature: Option<f64>) {
        if self.llm_profiles.is_empty() {
            self.llm_profiles.insert(ModelRole::FastAgent.as_str().to_owned(), Profile::default());
        }
        for profile in self.llm_profiles.values_mut() {
            if let Some(url) = base_url {
                profile.kwargs.retain(|name, _| !BASE_URL_KWARGS.contains(&name.as_str()));
                profile.base_url = Some(url.to_owned());
                profile.api_base = None;
            }
            if temperature.is_some() {
                profile.kwargs.remove("temperature");
                profile.temperature = temperature;
            }
        }
    }
}

impl LoadedConfig {
    /// Returns the roles that a run uses, with the main role first.
    pub fn roles(&self, has_output_schema: bool) -> Vec<ModelRole> {
        let agent = &self.config.agent;
        let mut roles = if agent.reasoning {
            vec![ModelRole::Manager, ModelRole::Executor]
        } else {
            vec![ModelRole::FastAgent]
        };
        roles.extend([ModelRole::AppOpener, ModelRole::PictureCheck]);
        if has_output_schema {
            roles.push(ModelRole::StructuredOutput);
        }
        if agent.memory.enabled {
            roles.push(ModelRole::Summarizer);
        }
        roles
    }

    /// Builds the clients for `roles`, which must not be empty. A role with no profile uses the first role's model.
    pub fn models(&self, roles: &[ModelRole]) -> Result<Models> {
        let (main_name, main_profile) = self.main_profile(roles[0])?;
        let main = self.client(main_name, &main_profile)?;
        let mut others = BTreeMap::new();
        for role in &roles[1..] {
            if let Some(profile) = self.config.llm_profiles.get(role.as_str())
                && *profile != main_profile
            {
                others.insert(*role, self.client(role.as_str(), profile)?);
            }
        }
        Ok(Models { main, others })
    }

    /// Returns the name and the profile for `role`. A role with no profile uses one that drives the phone.
    fn main_profile(&self, role: ModelRole) -> Result<(&'static str, Profile)> {
        let profiles = &self.config.llm_profiles;
        if profiles.is_empty() {
            return Ok((role.as_str(), Profile::default()));
        }
        for name in
            [role, ModelRole::FastAgent, ModelRole::Manager, ModelRole::Executor].map(ModelRole::as_str)
        {
            if let Some(profile) = profiles.get(name) {
                return Ok((name, profile.clone()));
            }
        }
        let names: Vec<_> = profiles.keys().map(String::as_str).collect();
        let message = format!("llm_profiles has {}, but no {}", names.join(", "), role.as_str());
        Err(self.error(message).help("add that profile, or correct the name"))
    }

    fn client(&self, name: &str, profile: &Profile) -> Result<Client> {
        let variables = if self.is_chosen_by_project {
            &self.variables.with_project_keys_only()
        } else {
            &self.variables
        };
        let client =
            Client::new(profile, &self.config.prices, |name| variables.get(name)).map_err(|error| {
                let path = self.path.display();
                let help = match error {
                    ProfileError::MissingKey { .. } if self.is_chosen_by_project => format!(
                        "a config that a project's .env chooses gets only that file's keys; \
                     to trust it with yours, pass -c {path}"
                    ),
                    _ => format!("see llm_profiles in {path}"),
                };
                ConfigError::new(format!("the {name} model cannot be used: {error}")).help(help)
            })?;
        for warning in client.warnings().iter() {
            warn_once(format!("llm_profiles.{name}: {warning}"));
        }
        Ok(client)
    }
}

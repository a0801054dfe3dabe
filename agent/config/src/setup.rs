//! Builds the agent's settings, prompts, app cards and memory from the config.

use std::path::PathBuf;
use std::time::Duration;

use device::{
    AnnotationOptions, CaptureOptions, PerceiveOptions, PerceptionMode, SettleOptions, TapPlacement,
};
use events::Json;
use llm::CallOptions;
use runtime::{
    AgentSetup, AppCardServer, AppCardSource, AppRecovery, Memory, ModelRole, Models, Prompts,
    StepLoopSettings,
};
use serde_json::json;

use crate::error::{ConfigError, Result, warn_once};
use crate::{CardMode, Config, LoadedConfig, SaveTrajectory};

impl LoadedConfig {
    /// Checks the config, and builds everything that a run needs except its phone.
    ///
    /// `default_timeout` applies unless `agent.timeout` is set. If `roles` is empty, no model or key is needed.
    pub fn setup(&self, default_timeout: Duration, roles: &[ModelRole]) -> Result<AgentSetup> {
        self.check()?;
        let engine = self.skill_engine();
        let mut settings = StepLoopSettings {
            skill_tools: self.skill_tools(&engine)?,
            ..self.config.settings(default_timeout)
        };
        let prompts = self.prompts()?;
        let cards = self.app_cards()?;
        let models = if roles.is_empty() { None } else { Some(self.models(roles)?) };
        if let Some(models) = &models {
            self.adapt_perception_to_model(&mut settings.capture.perceive, models)?;
        }
        let memory = self.config.agent.memory.enabled.then(|| self.memory());
        Ok(AgentSetup { settings, skills: engine.into(), prompts, cards, models, memory })
    }

    /// Chooses the coordinates and the perception mode that suit the model that acts on the phone.
    fn adapt_perception_to_model(&self, options: &mut PerceiveOptions, models: &Models) -> Result<()> {
        let acting = models.for_role(if self.config.agent.reasoning {
            ModelRole::Executor
        } else {
            ModelRole::FastAgent
        });
        let points_in_thousandths = acting.coordinates() == llm::Coordinates::Thousandths;
        options.normalized_coordinates =
            self.config.agent.use_normalized_coordinates.unwrap_or(points_in_thousandths);
        if !acting.takes_images() && options.mode == PerceptionMode::Screenshot {
            let message =
                format!("{} takes no images, and agent.perception_mode is screenshot", acting.model());
            return Err(ConfigError::new(message).help("set it to a11y, or use a model that takes images"));
        }
        if !acting.takes_images() && !models.main.takes_images() {
            options.mode = PerceptionMode::A11y;
        }
        Ok(())
    }

    /// Loads the prompts in the configured language, with the user's own from `agent.prompts_dir`.
    pub fn prompts(&self) -> Result<Prompts> {
        let agent = &self.config.agent;
        Prompts::load(agent.prompt_language, agent.prompts_dir.as_deref()).map_err(ConfigError::new)
    }

    /// Returns the user's folder of notes, even if `agent.memory.enabled` is false.
    pub fn memory(&self) -> Memory {
        Memory {
            folder: self.variables.user_folder.join("memory"),
            top_n: self.config.agent.memory.top_n as usize,
        }
    }

    /// Returns the folder of the user's own app cards.
    pub fn app_cards_folder(&self) -> PathBuf {
        self.variables.user_folder.join("app_cards")
    }

    /// Opens the sources of app cards that `agent.app_cards` selects.
    pub fn app_cards(&self) -> Result<AppCardSource> {
        let cards = &self.config.agent.app_cards;
        if !cards.enabled {
            return Ok(AppCardSource::default());
        }
        let url = cards.server_url.clone().filter(|_| cards.mode != CardMode::Local);
        if url.is_none() && cards.mode != CardMode::Local {
            warn_once("agent.app_cards has no server_url, so only local cards are used".to_owned());
        }
        let uses_local_cards = url.is_none() || cards.mode == CardMode::Composite;
        let folder = uses_local_cards.then(|| self.app_cards_folder());
        let server = url.map(|url| AppCardServer {
            url,
            timeout: cards.server_timeout.into(),
            attempts: cards.server_max_retries,
        });
        AppCardSource::new(folder.as_deref(), server).map_err(ConfigError::new)
    }
}

impl Config {
    /// Returns true if runs are saved to the runs folder.
    pub fn is_recorded(&self) -> bool {
        self.logging.save_trajectory != SaveTrajectory::None
    }

    /// Returns how a layout becomes the screen text, before any adjustment for a particular model.
    pub fn perceive_options(&self) -> PerceiveOptions {
        PerceiveOptions {
            mode: self.agent.perception_mode,
            simplify_tree: self.device.simplify_tree,
            filter_tree: self.agent.filter_a11y_tree,
            normalized_coordinates: self.agent.use_normalized_coordinates.unwrap_or(false),
        }
    }

    /// Returns the time limit and the retry policy of model calls. They are the same for every role.
    pub fn call_options(&self) -> CallOptions {
        let calls = &self.agent.fast_agent;
        CallOptions {
            stream: self.agent.streaming,
            timeout: calls.llm_timeout.into(),
            attempts: calls.llm_max_retries,
            retry_delay: calls.llm_retry_delay.into(),
        }
    }

    /// Returns the settings of the step loop, with no skills. `default_timeout` applies unless `agent.timeout` is set.
    pub fn settings(&self, default_timeout: Duration) -> StepLoopSettings {
        let Self { agent, device, logging, tools, .. } = self;
        let recovery = &agent.failure_recovery;
        let relaunches_app = recovery.active_intervention && recovery.off_target_relaunch;
        let patience = Duration::from(agent.after_sleep_action);
        let default_settle = SettleOptions::default();
        StepLoopSettings {
            max_steps: agent.max_steps,
            timeout: agent.timeout.map_or(default_timeout, Duration::from),
            reasoning: agent.reasoning,
            history_steps: agent.history_steps as usize,
            capture: CaptureOptions {
                perceive: self.perceive_options(),
                annotation: AnnotationOptions {
                    max_depth: device.annotation_max_depth,
                    min_size: device.annotation_min_size,
                },
                settle: SettleOptions {
                    patience,
                    interval: default_settle.interval.min(patience),
                    limit: default_settle.limit.max(patience),
                    ..default_settle
                },
                always_screenshot: self.is_recorded() || logging.stream_screenshots,
            },
            aim: if tools.stealth { TapPlacement::Random } else { TapPlacement::Centre },
            swipes_are_fast: tools.swipe_fast_default,
            withheld_tools: tools.disabled_tools.clone(),
            skill_tools: Vec::new(),
            call: self.call_options(),
            recovery: AppRecovery {
                max_relaunches: if relaunches_app { recovery.max_relaunch_per_run } else { 0 },
                handoffs: recovery.handoff_whitelist.clone(),
            },
            keeps_raw_screens: logging.save_uitest_raw,
            records_video: logging.screen_recording,
        }
    }

    /// Returns the config as `run_started` stores it. Addresses and the values of `kwargs` are left out, because
    /// they can hold credentials.
    pub fn to_logged_json(&self) -> Json {
        let mut profiles = serde_json::Map::new();
        for (role, profile) in &self.llm_profiles {
            let logged_profile = json!({
                "provider": profile.provider,
                "model": profile.model,
                "temperature": profile.temperature,
                "traits": profile.traits,
                "kwargs": profile.kwargs.keys().collect::<Vec<_>>(),
            });
            profiles.insert(role.clone(), logged_profile);
        }
        let mut logged = json!({
            "agent": self.agent,
            "llm_profiles": profiles,
            "device": self.device,
            "logging": self.logging,
            "tools": self.tools,
        });
        logged["agent"]["app_cards"]["server_url"].take();
        logged.into()
    }
}

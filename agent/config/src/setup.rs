//! From the config to what the agent needs.

use std::time::Duration;

use device::{Aim, Annotation, CaptureOptions, Mode, PerceiveOptions, Settle};
use events::Json;
use llm::CallOptions;
use runtime::{
    CardServer, Cards, Memory, Models, Prompts, Recovery, Role, Settings, Setup, withholdable_tools,
};
use serde_json::json;

use crate::error::{ConfigError, Result};
use crate::warn_once;
use crate::{CardMode, Config, LoadedConfig, SaveTrajectory};

impl LoadedConfig {
    /// `usual_timeout` holds unless `agent.timeout` is set. With no `roles`, no model or key is needed.
    pub fn setup(&self, usual_timeout: Duration, roles: &[Role]) -> Result<Setup> {
        self.check()?;
        let engine = self.skill_engine();
        let mut settings =
            Settings { skill_tools: self.skill_tools(&engine)?, ..self.config.settings(usual_timeout) };
        let (prompts, cards) = (self.prompts()?, self.cards()?);
        let models = (!roles.is_empty()).then(|| self.models(roles)).transpose()?;
        if let Some(models) = &models {
            self.fit_to_the_model(&mut settings.capture.perceive, models)?;
        }
        let memory = self.config.agent.memory.enabled.then(|| self.memory());
        Ok(Setup { settings, skills: engine.into(), prompts, cards, models, memory })
    }

    /// Shows the screen in the form that the model which acts on the phone can use.
    fn fit_to_the_model(&self, options: &mut PerceiveOptions, models: &Models) -> Result<()> {
        let acting = models.of(if self.config.agent.reasoning { Role::Executor } else { Role::FastAgent });
        let points_in_thousandths = acting.coordinates() == llm::Coordinates::Thousandths;
        options.normalized_coordinates =
            self.config.agent.use_normalized_coordinates.unwrap_or(points_in_thousandths);
        if !acting.takes_images() && options.mode == Mode::Screenshot {
            let message =
                format!("{} takes no images, and agent.perception_mode is screenshot", acting.model());
            return Err(ConfigError::new(message).help("set it to a11y, or use a model that takes images"));
        }
        if !acting.takes_images() && !models.main.takes_images() {
            options.mode = Mode::A11y;
        }
        Ok(())
    }

    pub fn prompts(&self) -> Result<Prompts> {
        let agent = &self.config.agent;
        Prompts::load(agent.prompt_language, agent.prompts_dir.as_deref()).map_err(ConfigError::new)
    }

    pub fn memory(&self) -> Memory {
        Memory {
            folder: self.variables.user_folder.join("memory"),
            top_n: self.config.agent.memory.top_n as usize,
        }
    }

    /// What no single key's type can say.
    pub fn check(&self) -> Result<()> {
        let wrong = |message: String| ConfigError::new(format!("{}: {message}", self.path.display()));
        let Config { agent, tools, device, .. } = &self.config;
        let limits = [
            ("agent.timeout", agent.timeout),
            ("agent.fast_agent.llm_timeout", Some(agent.fast_agent.llm_timeout)),
        ];
        if let Some((key, _)) =
            limits.iter().find(|(_, limit)| limit.is_some_and(|limit| Duration::from(limit).is_zero()))
        {
            return Err(wrong(format!("{key} is 0, in which no run could finish"))
                .help("give it more seconds, or leave it out"));
        }
        if self.config.team.push && self.config.team.url.is_none() {
            return Err(wrong("team.push is on, but there is no team.url".into()));
        }
        let known = withholdable_tools();
        match tools.disabled_tools.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) if name == "complete" => {
                return Err(wrong(
                    "tools.disabled_tools has `complete`, without which no run could end".into(),
                ));
            }
            Some(name) => {
                return Err(wrong(format!("tools.disabled_tools has `{name}`, which is not a tool"))
                    .help(user_files::suggest(name, &known)));
            }
            None => {}
        }
        match device.uitest_agent_path.as_ref().filter(|path| !path.exists()) {
            Some(path) => {
                Err(wrong(format!("device.uitest_agent_path names {}, which does not exist", path.display())))
            }
            None => Ok(()),
        }
    }

    pub fn cards(&self) -> Result<Cards> {
        let cards = &self.config.agent.app_cards;
        if !cards.enabled {
            return Ok(Cards::default());
        }
        let url = cards.server_url.clone().filter(|_| cards.mode != CardMode::Local);
        if url.is_none() && cards.mode != CardMode::Local {
            warn_once("agent.app_cards has no server_url, so only local cards are used".to_owned());
        }
        let folder = Some(self.variables.user_folder.join("app_cards"))
            .filter(|_| url.is_none() || cards.mode == CardMode::Composite);
        let server = url.map(|url| CardServer {
            url,
            timeout: cards.server_timeout.into(),
            attempts: cards.server_max_retries,
        });
        Cards::new(folder.as_deref(), server).map_err(ConfigError::new)
    }
}

impl Config {
    pub fn is_recorded(&self) -> bool {
        self.logging.save_trajectory != SaveTrajectory::None
    }

    pub fn perceive_options(&self) -> PerceiveOptions {
        PerceiveOptions {
            mode: self.agent.perception_mode,
            simplify_tree: self.device.simplify_tree,
            filter_tree: self.agent.filter_a11y_tree,
            normalized_coordinates: self.agent.use_normalized_coordinates.unwrap_or(false),
        }
    }

    pub fn call_options(&self) -> CallOptions {
        let calls = &self.agent.fast_agent;
        CallOptions {
            stream: self.agent.streaming,
            timeout: calls.llm_timeout.into(),
            attempts: calls.llm_max_retries,
            retry_delay: calls.llm_retry_delay.into(),
        }
    }

    pub fn settings(&self, usual_timeout: Duration) -> Settings {
        let Self { agent, device, logging, tools, .. } = self;
        let (recovery, usual, patience) =
            (&agent.failure_recovery, Settle::default(), Duration::from(agent.after_sleep_action));
        Settings {
            max_steps: agent.max_steps,
            timeout: agent.timeout.map_or(usual_timeout, Duration::from),
            reasoning: agent.reasoning,
            history_steps: agent.history_steps as usize,
            capture: CaptureOptions {
                perceive: self.perceive_options(),
                annotation: Annotation {
                    max_depth: device.annotation_max_depth,
                    min_size: device.annotation_min_size,
                },
                settle: Settle {
                    patience,
                    interval: usual.interval.min(patience),
                    limit: usual.limit.max(patience),
                    ..usual
                },
                always_screenshot: self.is_recorded() || logging.stream_screenshots,
            },
            aim: if tools.stealth { Aim::Random } else { Aim::Centre },
            swipes_are_fast: tools.swipe_fast_default,
            withheld_tools: tools.disabled_tools.clone(),
            skill_tools: Vec::new(),
            call: self.call_options(),
            recovery: Recovery {
                most_relaunches: if recovery.active_intervention && recovery.off_target_relaunch {
                    recovery.max_relaunch_per_run
                } else {
                    0
                },
                handoffs: recovery.handoff_whitelist.clone(),
            },
            keeps_raw_screens: logging.save_uitest_raw,
            records_video: logging.screen_recording,
        }
    }

    /// For `run_started`. Addresses and the values of `kwargs` can hold credentials, and are left out.
    pub fn to_logged_json(&self) -> Json {
        let profile = |(role, profile): (&String, &llm::Profile)| {
            let kwargs: Vec<_> = profile.kwargs.keys().collect();
            (
                role.clone(),
                json!({"provider": profile.provider, "model": profile.model, "temperature": profile.temperature, "traits": profile.traits, "kwargs": kwargs}),
            )
        };
        let profiles: serde_json::Map<_, _> = self.llm_profiles.iter().map(profile).collect();
        let mut record = json!({"agent": self.agent, "llm_profiles": profiles, "device": self.device, "logging": self.logging, "tools": self.tools});
        record["agent"]["app_cards"]["server_url"].take();
        record.into()
    }
}

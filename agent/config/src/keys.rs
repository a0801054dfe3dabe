//! Every key of `config.yaml`, and its default. `docs/config.md` says what each key and each choice means.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use device::PerceptionMode;
use events::Orientation;
use runtime::PromptLanguage;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

/// Records whether the file has a key that the Python tool has retired. Such a key only causes a warning.
#[derive(Clone, Copy, Debug, Default)]
struct RetiredKey(bool);

impl<'de> Deserialize<'de> for RetiredKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self(true))
    }
}

/// A duration from 0 to 10 million seconds, which may have a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

/// A number is outside the range of [`Seconds`].
#[derive(Debug, thiserror::Error)]
#[error("{0} is not a number of seconds")]
pub struct InvalidSeconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = InvalidSeconds;

    fn try_from(seconds: f64) -> Result<Self, InvalidSeconds> {
        if (0.0..=1e7).contains(&seconds) { Ok(Self(seconds)) } else { Err(InvalidSeconds(seconds)) }
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::from_secs_f64(seconds.0)
    }
}

fn at_least_one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        0 => Err(D::Error::custom("this must be 1 or more")),
        number => Ok(number),
    }
}

/// Gives the default value to a key with nothing after it, such as one whose items are commented out.
fn empty_if_null<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Defines a section of the file. Each key is written as `name: Type = default`, and retired keys follow a `;`.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr),* $(,)?
        $(; retired $($retired:ident),*)?
    }) => {
        $(#[$doc])*
        #[allow(missing_docs, reason = "docs/config.md describes each key")]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $kind,)*
            $($(#[serde(skip_serializing)] $retired: RetiredKey,)*)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* $($($retired: RetiredKey(false),)*)? }
            }
        }

        $(impl $name {
            fn retired_keys(&self) -> Vec<&'static str> {
                let mut keys = Vec::new();
                $(if self.$retired.0 { keys.push(stringify!($retired)); })*
                keys
            }
        })?
    };
}

/// Defines the values that a key can have. The file writes them in snake case.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $member:ident),* }) => {
        $(#[$doc])*
        #[allow(missing_docs, reason = "docs/config.md describes each value")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($(#[$attribute])* $member),* }
    };
}

choice! {
    /// The values of `agent.name`. It is accepted for compatibility with the Python tool, and has no effect.
    AgentName { Harmonyrun }
}

choice! {
    /// Where app cards come from.
    CardMode { Local, Server, Composite }
}

choice! {
    /// The position to which a foldable phone is set for a case.
    FoldState { Expanded, Folded }
}

choice! {
    /// Whether runs are recorded. `Step` and `Action` mean the same.
    SaveTrajectory { None, Step, Action }
}

section! {
    /// The whole config file.
    Config {
        #[serde(deserialize_with = "empty_if_null")]
        agent: Agent = Agent::default(),
        #[serde(deserialize_with = "empty_if_null")]
        llm_profiles: BTreeMap<String, llm::Profile> = BTreeMap::new(),
        #[serde(deserialize_with = "empty_if_null")]
        prices: llm::Prices = llm::Prices::default(),
        #[serde(deserialize_with = "empty_if_null")]
        device: Device = Device::default(),
        #[serde(deserialize_with = "empty_if_null")]
        logging: Logging = Logging::default(),
        #[serde(deserialize_with = "empty_if_null")]
        tools: Tools = Tools::default(),
        #[serde(deserialize_with = "empty_if_null")]
        skills: Skills = Skills::default(),
        #[serde(deserialize_with = "empty_if_null")]
        team: Team = Team::default(),
        #[serde(deserialize_with = "empty_if_null")]
        otlp: Otlp = Otlp::default(),
        #[serde(deserialize_with = "empty_if_null")]
        webhook: Webhook = Webhook::default(),
        #[serde(deserialize_with = "empty_if_null")]
        mcp: Mcp = Mcp::default(),
        #[serde(deserialize_with = "empty_if_null")]
        telemetry: Telemetry = Telemetry::default(),
        #[serde(deserialize_with = "empty_if_null")]
        exploration: Exploration = Exploration::default(),
    }
}

section! {
    /// The `agent` section: limits, perception and prompts.
    Agent {
        name: AgentName = AgentName::Harmonyrun,
        #[serde(deserialize_with = "at_least_one")]
        max_steps: u32 = 15,
        timeout: Option<Seconds> = None,
        reasoning: bool = false,
        streaming: bool = true,
        after_sleep_action: Seconds = Seconds(0.6),
        replay_patience: Seconds = Seconds(8.0),
        perception_mode: PerceptionMode = PerceptionMode::Both,
        use_normalized_coordinates: Option<bool> = None,
        filter_a11y_tree: bool = true,
        prompt_language: PromptLanguage = PromptLanguage::En,
        prompts_dir: Option<PathBuf> = None,
        #[serde(deserialize_with = "at_least_one")]
        history_steps: u32 = 24,
        #[serde(deserialize_with = "empty_if_null")]
        fast_agent: FastAgent = FastAgent::default(),
        #[serde(deserialize_with = "empty_if_null")]
        manager: Manager = Manager::default(),
        #[serde(deserialize_with = "empty_if_null")]
        executor: Executor = Executor::default(),
        #[serde(deserialize_with = "empty_if_null")]
        app_cards: AppCards = AppCards::default(),
        #[serde(deserialize_with = "empty_if_null")]
        memory: Memory = Memory::default(),
        #[serde(deserialize_with = "empty_if_null")]
        failure_recovery: FailureRecovery = FailureRecovery::default(),
    }
}

section! {
    /// The `agent.fast_agent` section: the time limit and the retries of every role's model calls.
    FastAgent {
        llm_timeout: Seconds = Seconds(120.0),
        llm_max_retries: u32 = 3,
        llm_retry_delay: Seconds = Seconds(2.0);
        retired vision, system_prompt, parallel_tools, user_prompt
    }
}

section! {
    /// The `agent.manager` section, which has only retired keys.
    Manager { ; retired vision, system_prompt, stateless }
}

section! {
    /// The `agent.executor` section, which has only retired keys.
    Executor { ; retired vision, system_prompt }
}

section! {
    /// The `agent.app_cards` section: the sources of advice about each app.
    AppCards {
        enabled: bool = true,
        mode: CardMode = CardMode::Local,
        server_url: Option<String> = None,
        server_timeout: Seconds = Seconds(2.0),
        server_max_retries: u32 = 2;
        retired app_cards_dir
    }
}

section! {
    /// The `agent.memory` section: the notes that runs leave for later runs.
    Memory { enabled: bool = false, top_n: u32 = 5 }
}

section! {
    /// The `agent.failure_recovery` section: when the app under test is reopened.
    FailureRecovery {
        active_intervention: bool = true,
        off_target_relaunch: bool = true,
        max_relaunch_per_run: u32 = 3,
        #[serde(deserialize_with = "empty_if_null")]
        handoff_whitelist: Vec<String> = default_handoff_apps(),
    }
}

/// Returns the system's own apps, which an app under test often opens.
fn default_handoff_apps() -> Vec<String> {
    let names_by_prefix = [
        ("com.huawei.hmos.", "settings browser useriam.idmwidget authcredmgr fido inputmethod"),
        ("com.huawei.hmos.", "filemanager files photos camera instantshare wallet"),
        ("com.ohos.", "useriam.authwidget permissionmanager pasteboarddialog contacts mms"),
        ("com.huawei.hms.", "accountglobalservice"),
    ];
    let mut bundles = Vec::new();
    for (prefix, names) in names_by_prefix {
        bundles.extend(names.split(' ').map(|name| format!("{prefix}{name}")));
    }
    bundles
}

section! {
    /// The `device` section: which phone to use, and how to set it up.
    Device {
        serial: Option<String> = None,
        harmony_sdk_path: Option<PathBuf> = None,
        uitest_agent_path: Option<PathBuf> = None,
        #[serde(deserialize_with = "empty_if_null")]
        uitest_local_port: BTreeMap<String, u16> = BTreeMap::new(),
        simplify_tree: bool = true,
        annotation_max_depth: u32 = 0,
        annotation_min_size: u32 = 15,
        auto_wake: bool = true,
        keep_awake: bool = true,
        keep_awake_interval: Seconds = Seconds(30.0),
        orientation: Option<Orientation> = None,
        fold_display: Option<FoldState> = None;
        retired platform, ui_backend
    }
}

section! {
    /// The `logging` section: what is recorded, and where.
    Logging {
        debug: bool = false,
        save_trajectory: SaveTrajectory = SaveTrajectory::Step,
        save_uitest_raw: bool = false,
        trajectory_path: PathBuf = "trajectories".into(),
        screen_recording: bool = false,
        #[serde(deserialize_with = "empty_if_null")]
        labels: BTreeMap<String, String> = BTreeMap::new(),
        stream_screenshots: bool = false;
        retired trajectory_llm_log, record_readonly_ops, rich_text
    }
}

section! {
    /// The `tools` section: what the model may call, and how gestures are made.
    Tools {
        #[serde(deserialize_with = "empty_if_null")]
        disabled_tools: Vec<String> = Vec::new(),
        stealth: bool = false,
        swipe_fast_default: bool = false,
        #[serde(deserialize_with = "empty_if_null")]
        skills: Vec<String> = Vec::new(),
    }
}

section! {
    /// The `skills` section: where skills are found, and the limits on calling them.
    Skills {
        #[serde(deserialize_with = "empty_if_null")]
        paths: Vec<PathBuf> = Vec::new(),
        #[serde(deserialize_with = "at_least_one")]
        max_concurrent: u32 = 8,
        #[serde(deserialize_with = "at_least_one")]
        breaker_failures: u32 = 5,
        breaker_pause: Seconds = Seconds(30.0),
        planner: Option<String> = None,
    }
}

section! {
    /// The `team` section: the shared store of runs.
    Team { url: Option<String> = None, push: bool = false, media: bool = true }
}

section! {
    /// The `otlp` section. The same type holds the OTLP options of a command.
    Otlp {
        endpoint: Option<String> = None,
        protocol: Option<String> = None,
        compression: Option<String> = None,
        content: bool = false,
        viewer_url: Option<String> = None,
    }
}

choice! {
    /// The chat service whose message format the webhook expects.
    ChatService { Feishu, Wecom, Dingtalk, Slack }
}

choice! {
    /// Whether a summary is posted for every suite run, or only for one that needs attention.
    WebhookTrigger { Always, #[serde(rename = "trouble")] Problem }
}

section! {
    /// The `webhook` section: the chat bot that gets summaries of suite runs.
    Webhook {
        url: Option<String> = None,
        secret: Option<String> = None,
        chat: Option<ChatService> = None,
        when: WebhookTrigger = WebhookTrigger::Always,
    }
}

section! {
    /// The `mcp` section: what the MCP server offers to clients.
    Mcp {
        event_buffer_size: u32 = 50,
        screenshot_default_annotated: bool = true,
        expose_open_app: bool = true,
    }
}

section! {
    /// The `telemetry` section. It is accepted for compatibility with the Python tool, and has no effect.
    Telemetry { enabled: bool = false }
}

section! {
    /// The `exploration` section. It is accepted for compatibility with the Python tool, and has no effect.
    Exploration {
        output_path: PathBuf = "explorations".into(),
        max_states: u32 = 150,
        max_actions: u32 = 750,
        max_duration_seconds: Seconds = Seconds(1800.0),
        max_scrolls_per_state: u32 = 3,
        action_settle_seconds: Seconds = Seconds(1.2),
        startup_settle_seconds: Seconds = Seconds(2.0),
        #[serde(deserialize_with = "empty_if_null")]
        capture: ExplorationCapture = ExplorationCapture::default(),
        #[serde(deserialize_with = "empty_if_null")]
        quality: ExplorationQuality = ExplorationQuality::default(),
        #[serde(deserialize_with = "empty_if_null")]
        strategy: ExplorationStrategy = ExplorationStrategy::default(),
        #[serde(deserialize_with = "empty_if_null")]
        llm: ExplorationLlm = ExplorationLlm::default(),
    }
}

section! {
    /// The `exploration.capture` section, which has no effect.
    ExplorationCapture {
        max_retries: u32 = 2,
        minimum_screenshot_width: u32 = 32,
        minimum_screenshot_height: u32 = 32,
    }
}

choice! {
    /// The values of `exploration.quality.verification_mode`, which has no effect.
    Verification { Reachable, None }
}

section! {
    /// The `exploration.quality` section, which has no effect.
    ExplorationQuality { verification_mode: Verification = Verification::Reachable }
}

section! {
    /// The `exploration.strategy` section, which has no effect.
    ExplorationStrategy {
        warm_navigation_enabled: bool = true,
        max_no_novelty_scrolls: u32 = 2,
        text_input_enabled: bool = true,
    }
}

section! {
    /// The `exploration.llm` section, which has no effect.
    ExplorationLlm {
        vision_fallback_enabled: bool = false,
        semantic_enrichment_enabled: bool = false,
        max_vision_calls_per_run: u32 = 40,
        semantic_batch_size: u32 = 12,
        semantic_max_batches: u32 = 20,
        semantic_max_output_tokens_per_batch: u32 = 1200,
    }
}

impl Config {
    /// Returns the full names of the retired keys that the file has.
    pub(crate) fn retired_keys(&self) -> Vec<String> {
        let sections = [
            ("agent.fast_agent", self.agent.fast_agent.retired_keys()),
            ("agent.manager", self.agent.manager.retired_keys()),
            ("agent.executor", self.agent.executor.retired_keys()),
            ("agent.app_cards", self.agent.app_cards.retired_keys()),
            ("device", self.device.retired_keys()),
            ("logging", self.logging.retired_keys()),
        ];
        sections
            .iter()
            .flat_map(|(section, keys)| keys.iter().map(move |key| format!("{section}.{key}")))
            .collect()
    }
}

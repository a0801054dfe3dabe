//! A suite's or a case's `config_overrides`: flat keys, laid over the config.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Config;
use crate::warn_once;

/// Later layers win. Their values have been checked when the suite was read.
pub fn applied<'a>(config: &Config, layers: impl IntoIterator<Item = &'a Map<String, Value>>) -> Config {
    let mut config = config.clone();
    for layer in layers {
        // `vision` is the old word for `perception_mode`, which wins.
        let (old, new): (Vec<_>, Vec<_>) = layer.iter().partition(|(key, _)| *key == "vision");
        old.into_iter().chain(new).for_each(|(key, value)| _ = set(&mut config, key, value));
    }
    config
}

/// Suites quote their numbers and flags as often as not.
fn converted<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    let as_written = value.as_str().map(|text| text.trim().to_lowercase());
    let spellings = match as_written.as_deref() {
        Some("yes" | "on") => vec![true.into()],
        Some("no" | "off") => vec![false.into()],
        Some(text) => [
            Some(text.into()),
            serde_json::from_str(text).ok(),
            text.parse::<u8>().ok().filter(|flag| *flag < 2).map(|flag| (flag == 1).into()),
        ]
        .into_iter()
        .flatten()
        .collect(),
        None => vec![value.to_string().into()],
    };
    serde_json::from_value(value.clone()).or_else(|error| {
        spellings
            .into_iter()
            .find_map(|spelling: Value| serde_json::from_value(spelling).ok())
            .ok_or(error.to_string())
    })
}

macro_rules! keys {
    ($config:ident, $value:ident; $($key:literal => $effect:expr,)*) => {
        /// The error says what is wrong with the key or its value.
        pub fn set($config: &mut Config, key: &str, $value: &Value) -> Result<(), String> {
            match key {
                $($key => if !$value.is_null() { $effect },)*
                _ => return Err(format!("there is no such key; {}", user_files::suggest(key, &[$($key),*]))),
            }
            Ok(())
        }
    };
}

keys! { config, value;
    "steps" => config.agent.max_steps = converted::<std::num::NonZeroU32>(value)?.get(),
    "timeout" => config.agent.timeout = Some(converted(value)?),
    "reasoning" => config.agent.reasoning = converted(value)?,
    "streaming" => config.agent.streaming = converted(value)?,
    "perception_mode" => config.agent.perception_mode = converted(value)?,
    "vision" => config.agent.perception_mode = if converted(value)? { device::Mode::Both } else { device::Mode::A11y },
    "prompt_language" => config.agent.prompt_language = converted(value)?,
    "filter_a11y_tree" => config.agent.filter_a11y_tree = converted(value)?,
    "handoff_apps" => config.agent.failure_recovery.handoff_whitelist.extend(converted::<Vec<String>>(value)?),
    "memory_enabled" => config.agent.memory.enabled = converted(value)?,
    "memory_top_n" => config.agent.memory.top_n = converted(value)?,
    "device_serial" => config.device.serial = Some(converted(value)?),
    "orientation" => config.device.orientation = Some(converted(value)?),
    "fold_display" => config.device.fold_display = Some(converted(value)?),
    "debug" => config.logging.debug = converted(value)?,
    "save_trajectory" => config.logging.save_trajectory = converted(value)?,
    "screen_recording" => config.logging.screen_recording = converted(value)?,
    "stream_screenshots" => config.logging.stream_screenshots = converted(value)?,
    "save_uitest_raw" => config.logging.save_uitest_raw = converted(value)?,
    "temperature" => config.override_profiles(None, Some(converted(value)?)),
    "base_url" => warn_once("a suite's base_url is ignored, as a suite may not choose where your key goes; set it in your config".to_owned()),
    "harmony_sdk_path" => warn_once("a suite's harmony_sdk_path is ignored, as a suite may not choose a program; set it in your config".to_owned()),
}

//! The `config_overrides` of a suite or a case: flat keys that replace values of the config.

use std::num::NonZeroU32;

use device::PerceptionMode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Config, warn_once};

/// Why an override cannot be applied.
#[derive(Debug, thiserror::Error)]
pub enum OverrideError {
    /// No override has this key.
    #[error("there is no such key; {suggestion}")]
    UnknownKey {
        /// The most similar key, or the list of keys.
        suggestion: String,
    },
    /// The value has the wrong type, or is out of range.
    #[error(transparent)]
    InvalidValue(#[from] serde_json::Error),
}

/// Returns `config` with each layer of overrides applied. A later layer wins.
///
/// Invalid overrides are skipped, because [`set`] has reported them when the suite was read.
pub fn apply<'a>(config: &Config, layers: impl IntoIterator<Item = &'a Map<String, Value>>) -> Config {
    let mut config = config.clone();
    for layer in layers {
        // `vision` is the old name of `perception_mode`. It is applied first, so that the new name wins.
        let (old_keys, new_keys): (Vec<_>, Vec<_>) = layer.iter().partition(|(key, _)| *key == "vision");
        for (key, value) in old_keys.into_iter().chain(new_keys) {
            _ = set(&mut config, key, value);
        }
    }
    config
}

/// Converts `value` to the key's type. Many suites put numbers and flags in quotes, so those are accepted too.
fn convert<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    T::deserialize(value).or_else(|error| {
        other_meanings(value).iter().find_map(|meaning| T::deserialize(meaning).ok()).ok_or(error)
    })
}

/// Returns the values of other types that the author of `value` may have meant.
fn other_meanings(value: &Value) -> Vec<Value> {
    let Some(text) = value.as_str() else { return vec![value.to_string().into()] };
    let text = text.trim().to_lowercase();
    match text.as_str() {
        "yes" | "on" => return vec![true.into()],
        "no" | "off" => return vec![false.into()],
        _ => {}
    }
    let mut meanings = vec![Value::from(text.as_str())];
    if let Ok(json) = serde_json::from_str(&text) {
        meanings.push(json);
    }
    if let Ok(flag @ 0..=1) = text.parse::<u8>() {
        meanings.push((flag == 1).into());
    }
    meanings
}

fn warn_ignored(key: &str, forbidden_choice: &str) {
    warn_once(format!(
        "a suite's {key} is ignored, as a suite may not choose {forbidden_choice}; set it in your config"
    ));
}

/// Defines [`set`] from one list, so that its suggestions always match the keys that it accepts.
macro_rules! override_keys {
    ($config:ident, $value:ident; $($key:literal => $effect:expr,)*) => {
        /// Applies one override. A null value leaves the config as it is.
        pub fn set($config: &mut Config, key: &str, $value: &Value) -> Result<(), OverrideError> {
            match key {
                $($key => if !$value.is_null() { $effect },)*
                _ => return Err(OverrideError::UnknownKey { suggestion: user_files::suggest(key, &[$($key),*]) }),
            }
            Ok(())
        }
    };
}

override_keys! { config, value;
    "steps" => config.agent.max_steps = convert::<NonZeroU32>(value)?.get(),
    "timeout" => config.agent.timeout = Some(convert(value)?),
    "reasoning" => config.agent.reasoning = convert(value)?,
    "streaming" => config.agent.streaming = convert(value)?,
    "perception_mode" => config.agent.perception_mode = convert(value)?,
    "vision" => config.agent.perception_mode = if convert(value)? { PerceptionMode::Both } else { PerceptionMode::A11y },
    "prompt_language" => config.agent.prompt_language = convert(value)?,
    "filter_a11y_tree" => config.agent.filter_a11y_tree = convert(value)?,
    "handoff_apps" => config.agent.failure_recovery.handoff_whitelist.extend(convert::<Vec<String>>(value)?),
    "memory_enabled" => config.agent.memory.enabled = convert(value)?,
    "memory_top_n" => config.agent.memory.top_n = convert(value)?,
    "device_serial" => config.device.serial = Some(convert(value)?),
    "orientation" => config.device.orientation = Some(convert(value)?),
    "fold_display" => config.device.fold_display = Some(convert(value)?),
    "debug" => config.logging.debug = convert(value)?,
    "save_trajectory" => config.logging.save_trajectory = convert(value)?,
    "screen_recording" => config.logging.screen_recording = convert(value)?,
    "stream_screenshots" => config.logging.stream_screenshots = convert(value)?,
    "save_uitest_raw" => config.logging.save_uitest_raw = convert(value)?,
    "temperature" => config.override_profiles(None, Some(convert(value)?)),
    "base_url" => warn_ignored("base_url", "where your key goes"),
    "harmony_sdk_path" => warn_ignored("harmony_sdk_path", "a program"),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Applies the layers to the default config, and compares the value at a JSON pointer.
    #[track_caller]
    fn check(layers: Value, pointer: &str, expected: Value) {
        let layers: Vec<Map<String, Value>> = serde_json::from_value(layers).unwrap();
        assert_eq!(json!(apply(&Config::default(), &layers)).pointer(pointer), Some(&expected));
    }

    #[test]
    fn quoted_numbers_and_flags_are_converted() {
        check(json!([{"steps": " 30"}]), "/agent/max_steps", json!(30));
        check(json!([{"device_serial": 123}]), "/device/serial", json!("123"));
        check(json!([{"perception_mode": "A11Y"}]), "/agent/perception_mode", json!("a11y"));
        for flag in ["yes", "On", "True", "1"] {
            check(json!([{"reasoning": flag}]), "/agent/reasoning", json!(true));
        }
        for flag in ["no", "off", "false", "0"] {
            check(json!([{"streaming": flag}]), "/agent/streaming", json!(false));
        }
    }

    #[test]
    fn later_layers_and_newer_names_win() {
        check(json!([{"steps": 5}, {"steps": 7}]), "/agent/max_steps", json!(7));
        check(json!([{"steps": 5}, {"steps": null}]), "/agent/max_steps", json!(5));
        let mode = "/agent/perception_mode";
        check(json!([{"perception_mode": "screenshot", "vision": false}]), mode, json!("screenshot"));
        check(json!([{"perception_mode": "screenshot"}, {"vision": false}]), mode, json!("a11y"));
    }

    #[test]
    fn a_suite_cannot_choose_an_address_or_a_program() {
        check(json!([{"base_url": "https://elsewhere.example"}]), "/llm_profiles", json!({}));
        check(json!([{"harmony_sdk_path": "sdk"}]), "/device/harmony_sdk_path", Value::Null);
    }

    #[test]
    fn a_wrong_key_is_told_apart_from_a_wrong_value() {
        let error = |key: &str, value: Value| set(&mut Config::default(), key, &value).unwrap_err();
        let unknown = error("stepz", json!(1));
        assert!(matches!(unknown, OverrideError::UnknownKey { suggestion } if suggestion.contains("steps")));
        for (key, value) in [("steps", json!(0)), ("timeout", json!(-1)), ("reasoning", json!("2"))] {
            assert!(matches!(error(key, value), OverrideError::InvalidValue(_)), "{key}");
        }
    }
}

//! Reads `config.yaml`, the environment and `.env` files, and builds the agent's settings from them.
//!
//! - [`Config`] has one field for each key of the config file.
//! - [`EnvVariables`] holds the environment and the `.env` files. A project's `.env` may have been written by
//!   anyone, so `trust.rs` limits what it can set.
//! - [`LoadedConfig`] is both together, and is what a command works with. Its methods build the model clients,
//!   the phone's settings, the skill engine, and the list of secrets to redact.
//! - [`suite_overrides`] and [`RecordingOptions`] change a [`Config`] for one case or for one command.

#![deny(missing_docs)]

mod dotenv;
mod error;
mod keys;
mod loading;
mod models;
mod option_values;
mod options;
mod otlp;
mod phone;
mod prompt_files;
mod secrets;
mod setup;
mod skills;
pub mod suite_overrides;
pub mod text_file;
mod trust;
mod validation;
mod variables;
mod yaml;

pub use error::{ConfigError, warn_once};
pub use keys::*;
pub use loading::LoadedConfig;
pub use option_values::{
    InvalidValue, parse_deadline, parse_dollars, parse_duration, parse_level, parse_name_value,
};
pub use options::RecordingOptions;
pub use phone::{LocalPhone, hdc};
pub use prompt_files::{PromptExport, PromptExportError, export_prompts};
pub use variables::{
    EnvVariables, FARM_TOKEN, FARM_URL, ISSUE_REPOSITORY, MCP_TOKEN, STORAGE_REPOSITORY, WEBHOOK_URL,
};

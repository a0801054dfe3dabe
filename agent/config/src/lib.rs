//! Reads `config.yaml`, the environment and `.env` files, and builds the agent's settings from them.

mod dotenv;
mod error;
mod file;
mod keys;
mod models;
mod options;
mod phone;
mod setup;
mod skills;
pub mod suite_overrides;
pub mod text_file;
mod variables;
mod yaml;

pub use error::{ConfigError, warn_once};
pub use file::LoadedConfig;
pub use keys::*;
pub use options::RecordingOptions;
pub use phone::{Phone, hdc};
pub use variables::{
    FARM_TOKEN, FARM_URL, ISSUE_REPOSITORY, MCP_TOKEN, OTLP_ENDPOINTS, STORAGE_REPOSITORY, Variables,
    WEBHOOK_URL,
};

//! `config.yaml` and the variables of the environment and of `.env` files.

mod destinations;
mod dotenv;
mod file;
mod keys;
mod models;
mod otlp;
mod phone;
mod setup;
mod skills;
pub mod text_file;
mod variables;
mod yaml;

pub use destinations::{FARM_TOKEN, FARM_URL, ISSUE_REPOSITORY, MCP_TOKEN, STORAGE_REPOSITORY};
pub use file::Loaded;
pub use keys::*;
pub use phone::hdc;
pub use variables::Variables;

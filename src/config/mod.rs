//! `config.yaml` and the variables of the environment and of `.env` files.

mod dotenv;
mod file;
mod keys;
mod text_file;
mod variables;
mod yaml;

pub use keys::*;
pub use variables::Variables;

//! A file a command.

pub mod compact;
mod runs_folder;
pub mod sql;
pub mod view;

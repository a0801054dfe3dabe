//! A file a command.

pub mod compact;
pub mod demo;
pub mod devices;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod farm;
pub mod feedback;
mod listening;
pub mod mcp;
mod options;
pub mod perceive;
pub mod prune;
pub mod run;
mod runs_folder;
pub mod simulate;
pub mod sql;
pub mod test;
pub mod view;

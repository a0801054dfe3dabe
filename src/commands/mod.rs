//! Each command has a module here.

#[cfg(feature = "cluster")]
pub mod cluster;
pub mod compact;
pub mod demo;
pub mod devices;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod farm;
pub mod feedback;
pub mod hypium;
mod listening;
pub mod mcp;
pub mod memory;
mod options;
pub mod perceive;
pub mod plan;
pub mod prompts;
pub mod prune;
pub mod push;
pub mod replay;
pub mod run;
pub mod runs_folder;
pub mod serve;
pub mod simulate;
pub mod skill;
pub mod sql;
pub mod test;
pub mod view;

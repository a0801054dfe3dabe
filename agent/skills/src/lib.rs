//! Skills, which are steps with a checked contract, and the plans that join them.
//!
//! A [`Registry`] finds skills and an [`Engine`] calls them. The caller supplies a [`Journal`] for
//! the events, and a [`Phone`] for the skills that are goals.

mod attempt;
mod breaker;
mod call;
mod contract;
mod engine;
mod expression;
mod folder;
mod keys;
mod package;
pub mod plan;
mod protocol;
mod registry;
mod secrets;
mod shape;
mod skill;
mod starter;
mod template;
mod trouble;
mod worker;

pub use call::{Call, Input};
pub use engine::{Engine, Goal, Journal, Limits, Phone, Scene, Variables};
pub use keys::{TrustedKeys, sign};
pub use package::{Package, pack};
pub use registry::{Registry, Wanted};
pub use skill::Skill;
pub use starter::start_skill;
pub use template::{Template, without_expressions};
pub use trouble::Trouble;

/// Values, or their JSON Schemas, by the names that expressions know them by.
pub type Scope = serde_json::Map<String, serde_json::Value>;

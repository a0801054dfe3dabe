//! Skills, which are steps with a checked contract, and the plans that join them.
//!
//! A [`Registry`] finds skills and an [`Engine`] calls them. The caller supplies a [`Journal`] for
//! the events, and a [`Phone`] for the skills that are goals.

mod attempt;
mod call;
mod circuit_breaker;
mod contract;
mod engine;
mod error;
mod expression;
mod folder;
mod package;
pub mod plan;
mod protocol;
mod redaction;
mod registry;
mod scaffold;
mod signing;
mod skill;
mod template;
mod type_check;
mod worker;

pub use call::{Call, Input};
pub use engine::{Engine, Goal, Journal, Limits, Phone, Scene, Variables};
pub use error::Trouble;
pub use package::{Package, pack};
pub use registry::{Registry, Wanted};
pub use scaffold::start_skill;
pub use signing::{TrustedKeys, sign};
pub use skill::Skill;
pub use template::{Template, without_expressions};

/// Values, or their JSON Schemas, by the names that expressions know them by.
pub type Scope = serde_json::Map<String, serde_json::Value>;

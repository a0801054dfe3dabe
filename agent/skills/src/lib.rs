//! Skills, which are reusable steps with checked inputs and outputs, and the plans that combine them.
//! `docs/skills.md` and `docs/plans.md` describe both for users.
//!
//! A [`Skill`] is a folder with a manifest. It is either a program that speaks JSON-RPC, or a goal for the
//! phone agent.
//!
//! # The path of a call
//!
//! 1. A plan or a suite contains a [`SkillCall`]. It has a [`SkillRef`], which names a skill and its
//!    version, and a [`JsonTemplate`] for the inputs.
//! 2. The [`Registry`] resolves the reference and loads the skill.
//! 3. [`SkillCall::build_input`] evaluates the template's expressions, and returns a [`CallInput`].
//! 4. [`SkillEngine::call`] checks the skill's contract, and applies the retry policy, the circuit breaker and the
//!    limit on concurrent calls. It returns the output or a [`SkillError`].
//!
//! This crate does not know the agent. In a [`CallContext`], the caller supplies an [`EventSink`] for the
//! call's events, and a [`GoalRunner`] for skills that are goals.
//!
//! The [`plan`] module checks, runs, resumes and drafts plans. [`pack`], [`sign`], [`Package`] and
//! [`TrustedKeys`] share skills between computers.

#![deny(missing_docs)]

mod attempt;
mod call;
mod circuit_breaker;
mod context;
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
mod skill_ref;
mod template;
#[cfg(test)]
mod testing;
mod type_check;
mod worker;

pub use call::{CallInput, SkillCall};
pub use context::{CallContext, EventSink, GoalRunner, RecordError, SkillGoal};
pub use contract::ContractError;
pub use engine::{EngineLimits, SetupError, SkillEngine, VariableLookup};
pub use error::SkillError;
pub use expression::ExpressionError;
pub use folder::FolderError;
pub use package::{Package, PackageError, PackedSkill, pack};
pub use redaction::SecretLookupError;
pub use registry::{Registry, RegistryError};
pub use scaffold::{ScaffoldError, SkillKind, create_skill};
pub use signing::{SigningError, TrustedKeys, sign};
pub use skill::{LoadError, Skill};
pub use skill_ref::{InvalidVersion, SkillRef};
pub use template::{JsonTemplate, RenderError, escape_expressions};

/// The variables that an expression can use, by name. When types are checked, it holds their JSON Schemas
/// instead of their values.
pub type Scope = serde_json::Map<String, serde_json::Value>;

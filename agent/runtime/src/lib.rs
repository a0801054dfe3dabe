//! The agent's runtime: it reads a phone's screen, asks a model, acts, and records all of it.
//!
//! [`PhoneJob::perform`] carries out one goal or one test case ([`CasePlan`]), from connecting to the verdict. Whatever goes
//! wrong on the way, it ends with a complete log and restores the phone's settings. A job needs:
//!
//! - an [`AgentSetup`], which has the [`StepLoopSettings`], [`Models`] and [`Prompts`] that are the same for every phone;
//! - a [`Recorder`], which writes the run's log and files, and redacts the [`Secrets`] in them;
//! - a [`Connector`], which connects to the phone;
//! - optionally a [`Replay`], which is followed in place of the model.
//!
//! A [`ManualRun`] records a run in which another program chooses each action.
//!
//! Inside the crate, start with `step_loop`. The model's tools are in `tools`, and the checks on a test case in `case`.

#![deny(missing_docs)]

mod answer;
mod app_cards;
mod case;
mod job;
mod layout_redaction;
mod manual_action;
mod manual_run;
mod memory;
mod passwords;
mod prompts;
mod record;
mod replay;
mod screen_observer;
mod secrets;
mod session;
mod settings;
mod skill_calls;
mod step_loop;
#[cfg(test)]
mod testing;
mod tools;
mod verdict;

pub use answer::{AnswerSchema, AnswerSchemaError};
pub use app_cards::{AppCardError, AppCardServer, AppCardSource, read_card};
pub use case::{Assertion, CaseCondition, CasePlan, Checkpoint, RequiredPosture};
pub use job::{Connector, JobKind, PhoneJob};
pub use manual_action::{ManualAction, ManualActionError};
pub use manual_run::ManualRun;
pub use memory::{CardCandidate, Memory, MemoryError, MemoryNote, draft_card};
pub use passwords::{Passwords, SuitePasswords};
pub use prompts::{PromptError, PromptLanguage, Prompts};
pub use record::{Listener, Recorder, RunStorage, folder_stamp};
pub use replay::CHECKPOINT_LINE_PREFIX;
pub use replay::{RecordedCaseError, Replay};
pub use secrets::{SecretError, Secrets};
pub use settings::{AgentSetup, AppRecovery, ModelRole, Models, StepLoopSettings};
pub use tools::{is_a_tool, withholdable_tools};

//! The agent: it looks at a phone, asks a model, acts, and records all of it.
//!
//! [`Job::perform`] carries out one goal or one test case, from connecting to the verdict. Whatever
//! goes wrong on the way, it ends with a complete log and gives the phone back as it found it.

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

mod tools;
mod verdict;

pub use answer::AnswerSchema;
pub use app_cards::{AppCardError, AppCardServer, AppCardSource, read_card};
pub use case::{Assertion, CasePlan, Checkpoint, Posture, Stage};
pub use job::{Connector, Job, Work};
pub use manual_action::{ManualAction, ManualActionError};
pub use manual_run::ManualRun;
pub use memory::{CardCandidate, Memory, Note, draft_card};
pub use passwords::{Passwords, SuitePasswords};
pub use prompts::{Language, PromptError, Prompts};
pub use record::{Listener, Recorder, Storage, folder_stamp};
pub use replay::Replay;
pub use secrets::{SecretError, Secrets};
pub use settings::{Models, Recovery, Role, Settings, Setup};
pub use tools::{is_a_tool, withholdable_tools};

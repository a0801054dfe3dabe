//! The agent: it looks at a phone, asks a model, acts, and records all of it.
//!
//! [`Job::perform`] carries out one goal or one test case, from connecting to the verdict. Whatever
//! goes wrong on the way, it ends with a complete log and gives the phone back as it found it.

mod answer;
mod cards;
mod case;
mod deed;
mod eyes;
mod job;
mod layout_mask;
mod manual;
mod memory;
mod opener;
mod passwords;
mod prompts;
mod pursuit;
mod record;
mod replay;
mod secrets;
mod session;
mod settings;
mod skill_calls;

mod tools;
mod verdict;

pub use answer::AnswerSchema;
pub use cards::{CardServer, Cards, CardsError, read_card};
pub use case::{Assertion, CasePlan, Checkpoint, Posture, Stage};
pub use deed::{Deed, NotDone};
pub use job::{Connector, Job, Work};
pub use manual::ManualRun;
pub use memory::{Candidate, Memory, Note, draft_card};
pub use passwords::{Passwords, SuitePasswords};
pub use prompts::{Language, PromptError, Prompts};
pub use record::{Listener, Recorder, Storage, folder_stamp};
pub use replay::Replay;
pub use secrets::{SecretError, Secrets};
pub use settings::{Models, Recovery, Role, Settings, Setup};
pub use tools::{is_a_tool, withholdable_tools};

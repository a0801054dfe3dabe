//! Suites: their files, and running their cases on a pool of phones.

mod batch;
mod device_choice;
mod device_provider;
mod error;
mod executor;
mod file;
mod host;
mod options;
mod pool;
mod previous_run;
mod recording;
mod recordings;
mod requirements;
mod selection;
mod session;
mod single_run;

pub use batch::{Spread, SuiteRunWriter};
pub use error::{RunnerError, RunnerErrorKind};
use events::Case;
pub use host::{CaseHistory, RecordedPasses, SuiteObserver};
pub use options::SuiteOptions;
use pool::{Assignment, CaseExecutor, Limits, Pool, Prepared, reached};
pub use recording::Recording;
pub use requirements::Requirements;
pub use selection::{SuiteFile, SuiteReader, choose, read_suites};
use serde_json::{Map, Value};
pub use session::SuiteSession;
pub use single_run::RunRequest;

use runtime::CasePlan;

pub struct Suite {
    pub id: String,
    pub name: String,
    pub app: String,
    pub overrides: Map<String, Value>,
    pub cases: Vec<SuiteCase>,
}

pub struct SuiteCase {
    pub plan: CasePlan,
    /// As the log has it.
    pub record: Case,
    /// From 0, the most important, to 5.
    pub level: u8,
    pub requires: Requirements,
    /// Its own, to be laid over the suite's.
    pub overrides: Map<String, Value>,
}

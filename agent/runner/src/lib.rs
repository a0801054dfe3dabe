//! Suites: their files, and running their cases on a pool of phones.

mod batch;
mod file;

mod pool;
mod requirements;

pub use batch::{Batch, Spread};
use events::Case;

pub use pool::{Assignment, Limits, Pool, Prepared, Rig, reached};
pub use requirements::Requirements;
use serde_json::{Map, Value};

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

//! What the user asks of one `test` command.

use std::path::PathBuf;
use std::time::Duration;

use config::RecordingOptions;

/// Which cases to run, on which phones, and within which limits. `docs/suites.md` describes each option.
#[derive(Clone, Default)]
pub struct SuiteOptions {
    /// Suite files, folders of them, or suite runs to resume or rerun.
    pub paths: Vec<PathBuf>,
    /// The ids of the cases to run. All cases run if it is empty.
    pub case_ids: Vec<String>,
    /// Only the cases from L0 up to this level run.
    pub max_level: Option<u8>,
    /// The serials of the phones to use. If it is empty, the suites and the config decide.
    pub serials: Vec<String>,
    /// Every case runs on each phone, and not on whichever is free.
    pub each_device: bool,
    /// The packages to install on every phone first.
    pub packages: Vec<PathBuf>,
    /// How many more attempts a case gets after it goes wrong.
    pub retries: u32,
    /// How many times each case runs. It is at least 1.
    pub repeat: u32,
    /// Only the cases that did not pass in the previous suite run are run.
    pub rerun_failed: bool,
    /// The previous suite run is finished in its own folder.
    pub resume: bool,
    /// Each case that has a recording is replayed without a model.
    pub replay: bool,
    /// The agent takes over where the phone differs from a recording.
    pub heal: bool,
    /// No case runs later than this long after the command began.
    pub deadline: Option<Duration>,
    /// No case begins once this many tokens are spent.
    pub max_tokens: Option<u64>,
    /// No case begins once this many US dollars are spent.
    pub max_cost: Option<f64>,
    /// The files and folders that a suite's `file:` references may name, besides the suite's own folder.
    pub allowed_files: Vec<PathBuf>,
    /// The maximum number of phones to lease from farms at once.
    pub max_phones: Option<u16>,
    /// The options that win over both the config and the suites' overrides.
    pub recording: RecordingOptions,
}

impl SuiteOptions {
    pub(crate) fn uses_previous_run(&self) -> bool {
        self.resume || self.rerun_failed
    }
}

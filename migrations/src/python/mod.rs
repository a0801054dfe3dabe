//! The Python tool's format 1.0, as versions 0.4.10 and 0.4.12 write it.
//!
//! `docs/migrating.md` lists where its files mislead, and how each is read.

mod debug_logs;
mod device_ops;
mod line;
mod python_calls;
mod run;
mod screen_text;
mod side_file;
mod suite;
mod trace;
mod verdict;

use std::path::Path;

use chrono::{TimeDelta, Utc};
use events::Timestamp;
pub use run::read_run;
pub use suite::Suite;

pub fn folder_name(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The tool holds no lock, so only a recent event suggests that it is still at work. A time far
/// ahead is another machine's clock, not a sign of life.
fn is_recent(time: Timestamp) -> bool {
    (Utc::now() - time).abs() < TimeDelta::minutes(10)
}

fn from_unix(seconds: f64) -> Option<Timestamp> {
    // Past the year 9999 a time has no RFC 3339 form.
    Some(seconds)
        .filter(|seconds| (0.0..2.5e11).contains(seconds))
        .and_then(|seconds| Timestamp::from_timestamp_micros((seconds * 1e6).round() as i64))
}

/// `ChatOpenAI` is `openai`.
fn provider_of(client_class: &str) -> String {
    match client_class.trim_start_matches("Chat") {
        "GoogleGenerativeAI" => "gemini".to_owned(),
        name => name.to_lowercase(),
    }
}

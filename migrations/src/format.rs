//! What other crates may know about the format in which a run is stored.

use std::fmt;

/// The format in which a run is stored. Each importer defines its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub(crate) name: &'static str,
    pub(crate) has_stable_run_uid: bool,
    pub(crate) writes_every_named_file: bool,
    pub(crate) is_converted_to_share: bool,
}

impl Format {
    /// This release records runs in this format.
    pub const CURRENT: Self = Self {
        name: "2",
        has_stable_run_uid: true,
        writes_every_named_file: true,
        is_converted_to_share: false,
    };

    /// Returns the name that the column `runs.format` shows, such as `2`, `1.0` or `atif`.
    pub const fn as_str(self) -> &'static str {
        self.name
    }

    /// Returns true if the log stores the run's `run_uid`, so that renaming the run does not change it.
    pub const fn has_stable_run_uid(self) -> bool {
        self.has_stable_run_uid
    }

    /// Returns true if every file that a run refers to was written, so that a missing one has been lost.
    ///
    /// The Python tool, for example, writes no elements file for an empty screen.
    pub const fn writes_every_named_file(self) -> bool {
        self.writes_every_named_file
    }

    /// Returns true if a run must be converted to the current format before it is pushed or put in a bug report.
    ///
    /// The files of such a format may hold other runs, and pictures that redaction would damage.
    pub const fn is_converted_to_share(self) -> bool {
        self.is_converted_to_share
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name)
    }
}

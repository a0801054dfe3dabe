//! The id of a run, which is its path from the root.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use chrono::{NaiveDate, NaiveDateTime};
use serde::{Deserialize, Serialize};

use crate::layout::{self, CASES_FOLDER};

/// The path of a run, a suite run or a folder of them, relative to the root and with `/` on every system.
///
/// The empty id stands for the root itself. In SQL, a run's id is the column `run_id`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(String);

impl RunId {
    /// Returns the id of the folder or file `path`, or `None` if that is not at or under `root`.
    pub fn from_path(root: &Path, path: &Path) -> Option<Self> {
        let names: Vec<_> = path.strip_prefix(root).ok()?.iter().map(|name| name.to_string_lossy()).collect();
        Some(names.join("/").into())
    }

    /// Returns the path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the last part of the path, which is the name of the run's folder or file.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(self.as_str(), |(_, name)| name)
    }

    /// Returns the path of the folder that holds the run, which is empty for the root.
    pub fn parent(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(parent, _)| parent)
    }

    /// Returns the id of `name` within this folder.
    pub fn join(&self, name: &str) -> Self {
        if self.0.is_empty() { name.into() } else { Self(format!("{self}/{name}")) }
    }

    /// Returns the id of the case whose folder is `name`, in this suite run.
    pub fn case_path(&self, name: &str) -> Self {
        Self(format!("{self}/{CASES_FOLDER}/{name}"))
    }

    /// Returns the id of the suite run, if this id has the form of a case's. It does not look at the disk.
    pub fn suite_run(&self) -> Option<Self> {
        let (suite_run, folder) = self.parent().rsplit_once('/')?;
        (folder == CASES_FOLDER).then(|| suite_run.into())
    }

    /// Returns true if this is `folder`, or is anywhere below it.
    pub fn is_at_or_under(&self, folder: &str) -> bool {
        is_at_or_under(self, folder)
    }

    /// Returns true if `path`, which is relative to the root, is this folder or is anywhere below it.
    pub fn is_at_or_above(&self, path: &str) -> bool {
        is_at_or_under(path, self)
    }

    /// Returns the `YYYYMMDD_HHMMSS` in the folder's name, which keeps runs of about the same time together.
    ///
    /// It is in the time zone of the computer that recorded the run. To order runs, use
    /// [`crate::started_at`].
    pub fn time_in_name(&self) -> Option<&str> {
        layout::split_time(self.name()).map(|(time, _)| time)
    }

    /// Returns [`Self::time_in_name`] as a time, if it is a valid one.
    pub fn local_time_in_name(&self) -> Option<NaiveDateTime> {
        let time = self.time_in_name()?;
        let number = |start: usize, end: usize| time[start..end].parse::<u32>().ok();
        let day = NaiveDate::from_ymd_opt(time[..4].parse().ok()?, number(4, 6)?, number(6, 8)?)?;
        day.and_hms_opt(number(9, 11)?, number(11, 13)?, number(13, 15)?)
    }
}

fn is_at_or_under(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Deref for RunId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for RunId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for RunId {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl From<String> for RunId {
    fn from(path: String) -> Self {
        Self(path)
    }
}

impl From<&str> for RunId {
    fn from(path: &str) -> Self {
        Self(path.to_owned())
    }
}

impl From<RunId> for String {
    fn from(id: RunId) -> Self {
        id.0
    }
}

impl PartialEq<str> for RunId {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl PartialEq<&str> for RunId {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl PartialEq<String> for RunId {
    fn eq(&self, other: &String) -> bool {
        self.0 == *other
    }
}

#[cfg(test)]
mod tests {
    use super::RunId;

    #[test]
    fn a_folder_holds_only_whole_names_below_it() {
        for (path, folder, expected) in
            [("a/b", "", true), ("a/b", "a", true), ("a", "a", true), ("ab", "a", false), ("a", "a/b", false)]
        {
            assert_eq!(RunId::from(path).is_at_or_under(folder), expected, "{path} in {folder}");
            assert_eq!(RunId::from(folder).is_at_or_above(path), expected, "{path} in {folder}");
        }
    }

    #[test]
    fn only_a_case_has_a_suite_run() {
        let suite_run = RunId::from("shop/test_1");
        assert_eq!(suite_run.case_path("buy"), "shop/test_1/cases/buy");
        assert_eq!(suite_run.case_path("buy").suite_run(), Some(suite_run));
        for other in ["", "run", "cases/run", "a/showcases/run", "a/cases/b/run"] {
            assert_eq!(RunId::from(other).suite_run(), None, "{other}");
        }
    }

    #[test]
    fn the_time_is_read_from_the_last_name() {
        for (id, time) in [
            ("20260102_030405_1a2b3c4d", Some("20260102_030405")),
            ("shop/test_20260102_030405", Some("20260102_030405")),
            ("20260102_030405/kept", None),
            ("2026_01_02_030405", None),
            ("一二三四五六七八", None),
        ] {
            assert_eq!(RunId::from(id).time_in_name(), time, "{id}");
        }
    }
}

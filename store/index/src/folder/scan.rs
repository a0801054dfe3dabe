//! Looks at the part of a folder that may have changed, or at all of it.
//!
//! | Change | How it is found |
//! | --- | --- |
//! | One of our processes resumes, reviews or prunes a run | It is in the journal |
//! | A run or suite run is recorded, copied in, moved or deleted | Its parent's modification time has changed |
//! | A run is still running, or was written shortly before it was indexed | It is on a list that every scan checks |
//! | Another program edits a finished run in place | The full scan finds it |

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::SystemTime;

use events::Timestamp;

use runs::{Discovery, Entry, RunId, discover, discover_each, journal, list_folder};

use super::ScanPolicy;
use super::state::{DayInName, FolderListing, FolderState, ScanPosition, stamp_of_entry_files};
use crate::catalogue::{Segment, ancestors};

/// The entries that are in some regions of a folder now.
#[derive(Default)]
pub(super) struct FolderScan {
    pub regions: ScannedRegions,
    pub entries: Vec<Entry>,
    /// The entries that must be read again although their logs may be unchanged.
    pub incomplete_copies: HashSet<RunId>,
    /// The earlier state, with the position and the problems after this scan.
    pub state: FolderState,
}

/// The parts of a folder that a scan has searched.
#[derive(Default)]
pub(super) struct ScannedRegions {
    pub is_everything: bool,
    /// The paths that were searched with everything under them.
    paths: HashSet<RunId>,
    /// Maps a folder to the days that were searched in it. A child belongs to the day in its name. Subfolders that
    /// are in `tracked_folders` are not covered.
    days: HashMap<RunId, HashSet<DayInName>>,
    tracked_folders: HashSet<RunId>,
    /// The searched paths that are known to be in no segment.
    running: HashSet<RunId>,
}

impl ScannedRegions {
    /// Returns true if the scan would have found an entry at `path`.
    pub fn contains(&self, path: &str) -> bool {
        let was_searched = |path: RunId| {
            let is_in_day =
                self.days.get(path.parent()).is_some_and(|days| days.contains(&DayInName::of(&path)));
            self.paths.contains(&path) || (is_in_day && !self.tracked_folders.contains(&path))
        };
        self.is_everything || ancestors(path).map(RunId::from).any(was_searched)
    }

    /// Returns true if `segment` may have an entry in these regions.
    pub fn may_overlap(&self, segment: &Segment) -> bool {
        let has_day = |day: &DayInName| {
            segment.summary.has_untimed_path || day.times().is_some_and(|day| segment.overlaps(day))
        };
        let has_path = |path: &RunId| self.tracked_folders.contains(path) || segment.may_contain(path);
        self.is_everything
            || self.days.values().flatten().any(has_day)
            || self.paths.difference(&self.running).any(has_path)
    }
}

/// Scans one folder of runs.
pub(super) struct FolderScanner<'a> {
    pub root: &'a Path,
    /// Only this part of the root may be searched.
    pub confined_to: &'a RunId,
    pub policy: ScanPolicy,
    pub began_at: SystemTime,
}

impl FolderScanner<'_> {
    /// Searches the whole folder.
    #[tracing::instrument(name = "full scan", level = "debug", skip_all)]
    pub fn scan_everything(&self, earlier: &FolderState) -> FolderScan {
        // The position is taken first, so that a change during the scan is seen again and is not missed.
        let journal = journal::current_position(self.root);
        let position = ScanPosition { full_scan_at: self.began_at.into(), journal, folders: BTreeMap::new() };
        let mut scan = FolderScan {
            state: FolderState { position, problems: Vec::new(), ..earlier.clone() },
            ..FolderScan::default()
        };
        scan.regions.is_everything = true;
        self.check_watched(&mut scan);
        self.add_discovery(&mut scan, discover(self.root, self.confined_to));
        scan
    }

    /// Searches only what may have changed since `earlier`, and also `edited`. Returns `None` if that is not known.
    #[tracing::instrument(name = "look for changes", level = "debug", skip_all)]
    pub fn scan_changes(&self, earlier: &FolderState, edited: &[RunId]) -> Option<FolderScan> {
        let (in_journal, position) = journal::changes_since(self.root, earlier.position.journal.as_ref()?)?;
        let folders = &earlier.position.folders;
        let mut scan = FolderScan { state: earlier.clone(), ..FolderScan::default() };
        scan.state.position.journal = Some(position);
        // A path inside an entry, or under a new folder, is searched through its ancestor in a tracked folder.
        let in_tracked_folder = |path: &RunId| {
            ancestors(path)
                .map(RunId::from)
                .filter(|above| folders.contains_key(above.parent()))
                .max_by_key(|above| above.len())
        };
        scan.regions.paths.extend(
            in_journal.iter().filter_map(in_tracked_folder).filter(|path| !path.name().starts_with('.')),
        );
        scan.regions.paths.extend(earlier.running.iter().chain(edited).cloned());
        scan.regions.running.extend(earlier.running.iter().cloned());
        self.check_watched(&mut scan);

        let mut to_search = Vec::new();
        for (path, listing) in folders {
            let modified = self.modified_at(path);
            if modified.is_none() || listing.modified != modified.map(Timestamp::from) {
                to_search.extend(self.list_again(&mut scan, path, modified, folders)?);
            }
        }
        to_search.extend(scan.regions.paths.iter().cloned());
        // A search that starts inside an entry would mistake one of its cases for an entry.
        let searched: HashSet<_> = to_search.iter().map(RunId::to_string).collect();
        to_search
            .retain(|path| ancestors(path).all(|above| above == path.as_str() || !searched.contains(above)));
        if to_search.is_empty() && scan.regions.days.is_empty() {
            return Some(scan);
        }
        scan.regions.tracked_folders.extend(folders.keys().cloned());
        let regions = &scan.regions;
        scan.state.position.folders.retain(|path, _| !regions.contains(path));
        scan.state.problems.retain(|problem| !regions.contains(RunId::from(problem.file.as_str()).parent()));
        self.add_discovery(&mut scan, discover_each(self.root, &to_search));
        Some(scan)
    }

    /// Returns `None` unless `path` is a folder.
    fn modified_at(&self, path: &RunId) -> Option<SystemTime> {
        self.root.join(path).symlink_metadata().ok().filter(|metadata| metadata.is_dir())?.modified().ok()
    }

    /// Returns a folder's modification time, unless a change after the listing could have the same time.
    fn trusted(&self, modified: Option<SystemTime>) -> Option<Timestamp> {
        modified.filter(|time| *time + self.policy.clock_resolution <= self.began_at).map(Timestamp::from)
    }

    /// Lists a folder that has changed, and returns the children to search. Returns `None` if the root is gone.
    fn list_again(
        &self,
        scan: &mut FolderScan,
        folder: &RunId,
        modified: Option<SystemTime>,
        tracked: &BTreeMap<RunId, FolderListing>,
    ) -> Option<Vec<RunId>> {
        let mut listing = FolderListing { modified: self.trusted(modified), days: BTreeMap::new() };
        let Some((names, problems)) = modified.and_then(|_| list_folder(self.root, folder)) else {
            scan.regions.paths.insert(folder.clone());
            return (!folder.is_empty()).then(Vec::new);
        };
        let mut children: Vec<_> = names.into_iter().map(|name| folder.join(&name)).collect();
        for child in &children {
            listing.add(child);
        }
        let earlier = &tracked[folder];
        let all_days = || listing.days.keys().chain(earlier.days.keys()).copied();
        let mut days: HashSet<_> =
            all_days().filter(|day| listing.days.get(day) != earlier.days.get(day)).collect();
        // If no name explains the change, a run may have been replaced by another one of the same name.
        if days.is_empty() && earlier.modified.is_some() {
            days = all_days().collect();
        }
        children.retain(|child| days.contains(&DayInName::of(child)) && !tracked.contains_key(child));
        if !days.is_empty() {
            scan.regions.days.insert(folder.clone(), days);
        }
        let is_in_folder =
            |file: &str| file == folder.as_str() || RunId::from(file).parent() == folder.as_str();
        scan.state.problems.retain(|problem| !is_in_folder(&problem.file));
        scan.state.problems.extend(problems);
        scan.state.position.folders.insert(folder.clone(), listing);
        Some(children)
    }

    /// Adds each watched entry that has changed to the scan, and stops watching those whose time is over.
    fn check_watched(&self, scan: &mut FolderScan) {
        if scan.state.watched.is_empty() {
            return;
        }
        let paths: Vec<_> = scan.state.watched.keys().cloned().collect();
        let found = discover_each(self.root, &paths).entries;
        let found: HashMap<_, _> = found.iter().map(|entry| (&entry.path, entry)).collect();

        scan.state.watched.retain(|path, watched| {
            let entry = found.get(path);
            let all_files = entry
                .filter(|_| watched.all_files.is_some())
                .map(|entry| stamp_of_entry_files(self.root, entry));
            if all_files != watched.all_files {
                scan.incomplete_copies.insert(path.clone());
            }
            if all_files != watched.all_files || entry.is_none_or(|entry| entry.stamp != watched.stamp) {
                scan.regions.paths.insert(path.clone());
            }
            watched.stamp = entry.map_or(0, |entry| entry.stamp);
            entry.is_some() && self.began_at < SystemTime::from(watched.written_at) + self.policy.watch_period
        });
    }

    fn add_discovery(&self, scan: &mut FolderScan, Discovery { mut entries, problems, folders }: Discovery) {
        // A path may have been searched twice, once by itself and once through its folder.
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        entries.dedup_by(|left, right| left.path == right.path);

        let to_listing = |(path, modified)| {
            (path, FolderListing { modified: self.trusted(modified), days: BTreeMap::new() })
        };
        let mut listings: BTreeMap<RunId, _> = folders.into_iter().map(to_listing).collect();
        let subfolders: Vec<_> = listings.keys().filter(|path| !path.is_empty()).cloned().collect();
        for child in entries.iter().map(|entry| &entry.path).chain(&subfolders) {
            if let Some(listing) = listings.get_mut(child.parent()) {
                listing.add(child);
            }
        }
        scan.state.position.folders.extend(listings);
        scan.state.problems.extend(problems);
        scan.state.problems.sort_by(|left, right| left.file.cmp(&right.file));
        scan.state.problems.dedup();
        scan.entries = entries;
    }
}

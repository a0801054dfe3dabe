//! Which runs and suite runs the rules give up.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use chrono::Utc;
use events::{FEEDBACK_LOG, Problem, Timestamp, is_in_the_future};
use rayon::prelude::*;
use runs::{Entry, EntryKind, Location, is_at_or_under, started_at};

use super::removal::{folders_of, is_running, media_of};
use crate::commands::hypium::USUAL_PROJECT_FOLDER;

pub struct Rules {
    pub older_than: Option<Duration>,
    pub max_runs: Option<usize>,
    pub max_size: Option<u64>,
    pub media_only: bool,
    pub reviewed_too: bool,
    /// The ids of the runs that current cases need, as a recording or as their last pass.
    pub spared: HashSet<String>,
}

impl Rules {
    /// Returns the paths of the suite runs that hold a spared run, and of the spared runs that stand alone.
    pub fn spared_entries(&self) -> HashSet<&str> {
        self.spared
            .iter()
            .map(|run| run.rsplit_once("/cases/").map_or(run.as_str(), |(suite_run, _)| suite_run))
            .collect()
    }
}

pub struct Candidate {
    pub entry: Entry,
    /// That deleting it would free.
    pub bytes: u64,
}

fn bytes_at(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            path.read_dir().into_iter().flatten().flatten().map(|child| bytes_at(&child.path())).sum()
        }
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    }
}

/// The oldest first, and with `max_size` the bytes that would be left.
pub fn choose(location: &Location, rules: &Rules) -> (Vec<Candidate>, u64) {
    let mut entries = location.entries().entries;
    entries.retain(|entry| is_at_or_under(&entry.path, &location.path));
    // A run that was killed before its first line has no recorded time.
    let time_of =
        |entry: &Entry| started_at(&location.root.join(&entry.path)).or(entry.modified.map(Timestamp::from));
    let times: HashMap<_, _> =
        entries.par_iter().filter_map(|entry| Some((entry.path.clone(), time_of(entry)?))).collect();
    entries.sort_by_key(|entry| times.get(&entry.path));
    let (now, spared) = (Utc::now(), rules.spared_entries());
    let (root, mut newer) = (&location.root, HashMap::new());
    let whole = |entry: &Entry| bytes_at(&root.join(&entry.path));
    let mut left: u64 = rules.max_size.map_or(0, |_| entries.par_iter().map(whole).sum());
    let holders: HashSet<_> = (entries.iter())
        .flat_map(|entry| entry.path.match_indices('/').map(|(end, _)| &entry.path[..end]))
        .collect();

    let mut judged: Vec<_> = (entries.iter().rev())
        .filter_map(|entry| {
            let began = *times.get(&entry.path).filter(|_| entry.has_its_recorded_name())?;
            if is_in_the_future(began) {
                tracing::warn!("{}", Problem::dated_in_the_future(&entry.path, began));
                return None;
            }
            let age = (now - began).to_std().unwrap_or_default();
            let folder = entry.path.rsplit_once('/').map(|(folder, _)| folder);
            let rank = *newer.entry(folder).and_modify(|count| *count += 1).or_insert(0);
            Some((
                entry,
                rules.older_than.is_some_and(|most| age > most)
                    || rules.max_runs.is_some_and(|most| rank >= most),
            ))
        })
        .collect();
    judged.reverse();
    let weigh = |entry: &Entry| {
        let bytes = if rules.media_only {
            media_of(root, entry, &rules.spared).iter().map(|path| bytes_at(path)).sum()
        } else {
            whole(entry)
        };
        let may_go = bytes > 0
            && (rules.media_only || !spared.contains(entry.path.as_str()))
            && (rules.reviewed_too || !folders_of(root, entry).any(|dir| dir.join(FEEDBACK_LOG).exists()))
            && (rules.media_only || !root.join(&entry.path).join(USUAL_PROJECT_FOLDER).exists())
            && !is_running(root, entry)
            && (entry.kind == EntryKind::Run || rules.media_only || !holders.contains(entry.path.as_str()));
        may_go.then(|| Candidate { entry: entry.clone(), bytes })
    };
    let mut doomed: Vec<_> =
        judged.par_iter().filter(|(_, goes)| *goes).filter_map(|(entry, _)| weigh(entry)).collect();
    left = left.saturating_sub(doomed.iter().map(|one| one.bytes).sum());
    let mut others = judged.iter().filter(|(_, goes)| !goes).filter_map(|(entry, _)| weigh(entry));
    while rules.max_size.is_some_and(|most| left > most)
        && let Some(next) = others.next()
    {
        left = left.saturating_sub(next.bytes);
        doomed.push(next);
    }
    doomed.sort_by_key(|one| times.get(&one.entry.path));
    (doomed, left)
}

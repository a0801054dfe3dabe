//! Which runs and suite runs the rules give up.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use chrono::{Local, NaiveDateTime};
use migrations::{Entry, EntryKind, Location, is_at_or_under};
use rayon::prelude::*;

use super::removal::{is_running, media_of};

pub struct Rules {
    pub older_than: Option<Duration>,
    pub keep: Option<usize>,
    pub max_size: Option<u64>,
    pub media_only: bool,
}

pub struct Candidate {
    pub entry: Entry,
    /// That deleting it would free.
    pub bytes: u64,
}

/// Only if its folder still has the name that it was recorded under. Any other has been kept on
/// purpose, or is not ours at all.
fn began_at(entry: &Entry) -> Option<NaiveDateTime> {
    let name = entry.path.rsplit('/').next()?;
    let (time, id) =
        NaiveDateTime::parse_and_remainder(name.trim_start_matches("test_"), "%Y%m%d_%H%M%S_").ok()?;
    (id.len() == 8 && id.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(time)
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
    // Names tell the time only to the second.
    entries.sort_by_key(|entry| (began_at(entry), entry.modified));
    let (root, mut newer) = (&location.root, HashMap::new());
    let whole = |entry: &Entry| bytes_at(&root.join(&entry.path));
    let mut left: u64 = rules.max_size.map_or(0, |_| entries.par_iter().map(whole).sum());
    let holds_another = |entry: &Entry| {
        entries.iter().any(|other| other.path != entry.path && is_at_or_under(&other.path, &entry.path))
    };

    let mut judged: Vec<_> = (entries.iter().rev())
        .filter_map(|entry| {
            let age = (Local::now().naive_local() - began_at(entry)?).to_std().unwrap_or_default();
            let suite =
                entry.path.rsplit_once('/').map(|(suite, _)| suite).filter(|_| entry.kind != EntryKind::Run);
            let rank = *newer.entry(suite).and_modify(|count| *count += 1).or_insert(0);
            Some((
                entry,
                rules.older_than.is_some_and(|most| age > most)
                    || rules.keep.is_some_and(|keep| rank >= keep),
            ))
        })
        .collect();
    judged.reverse();
    let weigh = |entry: &Entry| {
        let bytes = if rules.media_only {
            media_of(root, entry).iter().map(|path| bytes_at(path)).sum()
        } else {
            whole(entry)
        };
        let may_go = bytes > 0
            && !is_running(root, entry)
            && (entry.kind == EntryKind::Run || rules.media_only || !holds_another(entry));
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
    doomed.sort_by_key(|one| began_at(&one.entry));
    (doomed, left)
}

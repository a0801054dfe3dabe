//! Pruning a team's store.

use std::collections::HashMap;

use chrono::Utc;
use events::{Problem, is_in_the_future};
use index::{Catalogue, Entry, Losses, Place};
use indicatif::HumanBytes;

use super::choice::Rules;
use super::{Consent, Doomed};
use crate::commands::compact::{DEFAULT_GRACE_PERIOD, print_leftovers_note};
use crate::error::{CliResult, Exit};
use crate::terminal::print_stdout;

/// The oldest first, each with the bytes that it frees; and the bytes that would be left.
fn choose<'a>(catalogue: &'a Catalogue, rules: &Rules) -> (Vec<(&'a Entry, u64)>, u64) {
    let index_bytes_a_run = catalogue.index_bytes() / catalogue.run_count().max(1) as u64;
    let whole = |entry: &Entry| entry.logs_bytes + entry.media_bytes + index_bytes_a_run * entry.runs as u64;
    let (mut left, mut newer): (u64, _) = (catalogue.entries().map(whole).sum(), HashMap::new());
    let mut entries: Vec<_> = catalogue
        .entries()
        .filter(|entry| !entry.is_renamed)
        .filter_map(|entry| Some((entry.started_at?, entry)))
        .collect();
    entries.sort_by_key(|(began, _)| std::cmp::Reverse(*began));
    let (mut judged, spared) = (Vec::new(), rules.spared_entries());
    for (began, entry) in entries {
        if is_in_the_future(began) {
            tracing::warn!("{}", Problem::dated_in_the_future(&entry.path, began));
            continue;
        }
        let rank = *newer
            .entry(entry.path.rsplit_once('/').map(|(folder, _)| folder))
            .and_modify(|count| *count += 1)
            .or_insert(0);
        let goes =
            rules.older_than.is_some_and(|most| (Utc::now() - began).to_std().is_ok_and(|age| age > most))
                || rules.max_runs.is_some_and(|most| rank >= most);
        let bytes = if rules.media_only { entry.media_bytes } else { whole(entry) };
        let is_needed =
            spared.contains(entry.path.as_str()) || (!rules.reviewed_too && catalogue.has_notes(entry));
        if (bytes > 0 || !rules.media_only) && !is_needed {
            left -= if goes { bytes } else { 0 };
            judged.push((entry, bytes, goes));
        }
    }
    let mut doomed = Vec::new();
    for (entry, bytes, goes) in judged.into_iter().rev() {
        if goes || rules.max_size.is_some_and(|most| left > most) {
            left -= if goes { 0 } else { bytes };
            doomed.push((entry, bytes));
        }
    }
    (doomed, left)
}

pub async fn prune(place: &Place, rules: &Rules, consent: Consent) -> CliResult {
    let catalogue = Catalogue::read(place).await?;
    let (chosen, bytes_left) = choose(&catalogue, rules);
    let those = |is_among: &dyn Fn(&Entry) -> bool| -> Vec<_> {
        let among = chosen.iter().filter(|(entry, _)| is_among(entry));
        among.map(|(entry, bytes)| Doomed { path: &entry.path, runs: entry.runs, bytes: *bytes }).collect()
    };
    if !consent.is_given(&those(&|_| true), bytes_left, rules, &place.name)? {
        return Ok(Exit::Passed);
    }
    let losses = Losses {
        entries: chosen.iter().map(|(entry, _)| (entry.key.clone(), (*entry).clone())).collect(),
        reviewed_too: rules.reviewed_too,
        media_only: rules.media_only,
    };
    let compacted = index::compact(place, &losses, DEFAULT_GRACE_PERIOD).await?;
    print_stdout(format_args!(
        "Deleted {}; {} are free now.",
        super::told(&those(&|entry| compacted.taken.contains(&entry.key)), rules),
        HumanBytes(compacted.bytes_freed)
    ));
    print_leftovers_note(&compacted);
    Ok(Exit::Passed)
}

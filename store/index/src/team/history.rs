//! Chooses the other suite runs that must be fetched before a suite run can be shown or compared.

use events::Status;
use runs::MAX_SUITE_RUNS_SEARCHED;

use super::record::verdict_of;
use super::{Catalogue, CatalogueEntry};

/// Returns the other suite runs of the same suite in which a review gave a verdict other than a pass.
///
/// A replay's pass is withdrawn if its recording was overruled, and only the recording's notes say so.
pub(super) fn overruled_siblings<'a>(
    catalogue: &'a Catalogue,
    entry: &'a CatalogueEntry,
) -> impl Iterator<Item = &'a CatalogueEntry> {
    catalogue
        .notes
        .values()
        .filter(|(_, event)| verdict_of(event).is_some_and(|verdict| verdict != Status::Passed))
        .filter_map(|(note, _)| catalogue.entry(&note.key))
        .filter(move |other| {
            other.key != entry.key && other.was_pushed_with_logs() && is_same_suite(other, entry)
        })
}

/// Returns the suite runs that hold the nearest pass of each case. Earlier suite runs are searched before
/// later ones. If `previous` is true, the suite run before `suite_run` is returned too.
pub(super) fn baseline_candidates<'a>(
    catalogue: &'a Catalogue,
    suite_run: &'a CatalogueEntry,
    case_ids: &[&str],
    previous: bool,
) -> Vec<&'a CatalogueEntry> {
    let is_sibling = |other: &&CatalogueEntry| {
        other.was_pushed_with_logs()
            && is_same_suite(other, suite_run)
            && parent_of(other) == parent_of(suite_run)
    };
    let mut siblings: Vec<_> = catalogue.entries().filter(is_sibling).collect();
    siblings.sort_by_key(|entry| entry.started_at.filter(|time| !events::is_in_the_future(*time)));
    let position = siblings.iter().position(|entry| entry.key == suite_run.key).unwrap_or(0);
    let earlier = &siblings[..position];

    let mut nearest_first = vec![suite_run];
    nearest_first.extend(earlier.iter().rev().take(MAX_SUITE_RUNS_SEARCHED));
    nearest_first.extend(siblings.iter().skip(position + 1).take(MAX_SUITE_RUNS_SEARCHED));

    let mut candidates = Vec::new();
    if previous && let Some(entry) = earlier.last() {
        candidates.push(*entry);
    }
    for case_id in case_ids {
        for &entry in nearest_first.iter().filter(|entry| has_passed(entry, case_id)) {
            candidates.push(entry);
            if has_only_certain_passes(catalogue, entry) {
                break;
            }
        }
    }
    candidates
}

/// Returns false if a pass in `entry` may have been overruled or withdrawn, or may be a heal that awaits review.
fn has_only_certain_passes(catalogue: &Catalogue, entry: &CatalogueEntry) -> bool {
    let has_healed = entry.suite.as_ref().is_some_and(|suite| suite.has_healed);
    let has_verdict = catalogue.notes_on(&entry.key).any(|(_, event)| verdict_of(event).is_some());
    let may_be_withdrawn =
        overruled_siblings(catalogue, entry).any(|other| other.started_at < entry.started_at);
    !has_healed && !has_verdict && !may_be_withdrawn
}

fn has_passed(entry: &CatalogueEntry, case_id: &str) -> bool {
    entry.suite.as_ref().is_some_and(|suite| suite.passed.iter().any(|passed| passed == case_id))
}

fn is_same_suite(left: &CatalogueEntry, right: &CatalogueEntry) -> bool {
    matches!((&left.suite, &right.suite), (Some(left), Some(right)) if left.id == right.id)
}

fn parent_of(entry: &CatalogueEntry) -> Option<&str> {
    entry.path.rsplit_once('/').map(|(parent, _)| parent)
}

//! Decides whether a local copy of a run adds anything to the versions that a team store has.

use std::collections::{HashMap, HashSet};

use crate::catalogue::{CatalogueEntry, DetailLevel, PruneState};

/// The versions of one entry that a store has.
#[derive(Clone)]
pub(super) struct StoredVersions {
    pub best: CatalogueEntry,
    /// The cases of all versions.
    cases: HashSet<String>,
    /// True if an older release derived the rows, and the store has no logs to derive them from again.
    pub needs_new_rows: bool,
}

/// Finds the stored versions of a run.
#[derive(Default)]
pub(super) struct VersionLookup {
    by_key: HashMap<String, StoredVersions>,
    keys_by_identity: HashMap<String, String>,
    keys_by_fingerprint: HashMap<String, String>,
}

impl VersionLookup {
    pub fn insert(&mut self, entry: &CatalogueEntry, has_stale_rows: bool) {
        self.keys_by_identity.insert(entry.identity.clone(), entry.key.clone());
        self.keys_by_fingerprint.insert(entry.fingerprint.clone(), entry.key.clone());
        let needs_new_rows = has_stale_rows && !entry.was_pushed_with_logs() && !entry.is_tombstone();
        let first = || StoredVersions { best: entry.clone(), cases: HashSet::new(), needs_new_rows };
        let versions = self.by_key.entry(entry.key.clone()).or_insert_with(first);
        versions.cases.extend(entry.cases.iter().flatten().cloned());
        if entry.rank() > versions.best.rank() {
            versions.best = entry.clone();
            versions.needs_new_rows = needs_new_rows;
        }
    }

    /// Returns the versions of the same run, which may be from before or after its folder was renamed.
    pub fn find(&self, entry: &CatalogueEntry) -> Option<&StoredVersions> {
        self.by_key.get(&entry.key).or_else(|| {
            let other = self.by_key.get(self.keys_by_identity.get(&entry.identity)?)?;
            (other.best.is_renamed || entry.is_renamed).then_some(other)
        })
    }

    pub fn find_by_key(&self, key: &str) -> Option<&StoredVersions> {
        self.by_key.get(key)
    }

    /// Returns the versions of the entry that was pushed from files with this fingerprint.
    pub fn find_by_fingerprint(&self, fingerprint: &str) -> Option<&StoredVersions> {
        self.by_key.get(self.keys_by_fingerprint.get(fingerprint)?)
    }
}

/// Says what a local copy adds to the stored versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CopyContribution {
    /// The store has all that the copy has.
    Nothing,
    /// The copy is more complete, or has been corrected.
    Replacement,
    /// The copy is less complete, but has attempts at cases that the store lacks.
    OtherAttempts,
    /// The copy is as complete as the stored one, but has other contents and comes from another folder. Either of
    /// the two may be the corrected one.
    Conflict,
}

impl StoredVersions {
    /// Returns true if the store lacks files that a push with `detail` would upload for an unchanged copy.
    pub fn lacks_files(&self, detail: DetailLevel, screenshot_count: usize) -> bool {
        let best = &self.best;
        let lacks_screenshots = detail == DetailLevel::Media && screenshot_count > best.screenshot_count;
        best.pruned == PruneState::None && (detail > best.detail || lacks_screenshots)
    }

    /// Compares `local` with the stored versions. `local.content_digests` must hold only the digest of its own text
    /// files.
    pub fn compare(&self, local: &CatalogueEntry, is_forced: bool) -> CopyContribution {
        let best = &self.best;
        let known_at = best.content_digests.iter().rposition(|digest| local.content_digests.contains(digest));
        let is_same = known_at.is_some_and(|position| position + 1 == best.content_digests.len());
        if best.is_tombstone() {
            CopyContribution::Nothing
        } else if is_forced {
            CopyContribution::Replacement
        } else if known_at.is_some() && !is_same {
            // A correction has already replaced this same copy, so pushing it would undo the correction.
            CopyContribution::Nothing
        } else if !is_same && self.is_rival(local) {
            CopyContribution::Conflict
        } else if local.completeness() >= best.completeness() || is_same {
            let adds_something =
                !is_same || self.needs_new_rows || self.lacks_files(local.detail, local.screenshot_count);
            if adds_something { CopyContribution::Replacement } else { CopyContribution::Nothing }
        } else if best.cases.is_some() && local.cases.iter().flatten().any(|name| !self.cases.contains(name))
        {
            CopyContribution::OtherAttempts
        } else {
            CopyContribution::Nothing
        }
    }

    /// Returns true if `local` has nothing that the stored version lacks, and is not in the folder that it came from.
    fn is_rival(&self, local: &CatalogueEntry) -> bool {
        local.completeness() == self.best.completeness()
            && local.text_file_count <= self.best.text_file_count
            && local.source_folder != self.best.source_folder
    }

    /// Makes `local` the next version, so that links keep working, and stored files are neither lost nor restored.
    pub fn continue_with(&self, local: &mut CatalogueEntry, contribution: CopyContribution) {
        let best = &self.best;
        local.pruned = best.pruned;
        local.revision = best.revision;
        if contribution == CopyContribution::Replacement {
            local.revision += 1;
            local.content_digests = [&best.content_digests[..], &local.content_digests].concat();
        }
        if best.pruned != PruneState::None || local.detail < DetailLevel::Media {
            local.screenshot_count = best.screenshot_count;
        }
        local.media_bytes = best.media_bytes;
        local.detail = local.detail.max(best.detail);
    }
}

#[cfg(test)]
mod tests {
    use super::CopyContribution::*;
    use super::*;

    /// Returns a suite run whose cases are the letters of `cases`.
    fn version(last_event_micros: i64, cases: &str, digests: &[u64]) -> CatalogueEntry {
        CatalogueEntry {
            last_event_micros,
            runs: cases.len(),
            cases: Some(cases.chars().map(String::from).collect()),
            content_digests: digests.to_vec(),
            detail: DetailLevel::Logs,
            ..CatalogueEntry::default()
        }
    }

    #[test]
    fn a_copy_is_pushed_if_it_is_fuller_corrected_or_has_other_attempts() {
        let mut lookup = VersionLookup::default();
        lookup.insert(&version(5, "ab", &[1, 2]), false);
        let with_media = |entry| CatalogueEntry { detail: DetailLevel::Media, ..entry };
        let elsewhere = |entry| CatalogueEntry { source_folder: Some("other lab".into()), ..entry };
        for (local, is_forced, expected) in [
            (elsewhere(version(5, "ab", &[1])), false, Nothing),
            (elsewhere(version(5, "ab", &[2])), false, Nothing),
            (elsewhere(version(5, "ab", &[3])), false, Conflict),
            (elsewhere(version(5, "ab", &[3])), true, Replacement),
            (elsewhere(CatalogueEntry { text_file_count: 1, ..version(5, "ab", &[3]) }), false, Replacement),
            (version(5, "ab", &[2]), false, Nothing),
            (with_media(version(5, "ab", &[2])), false, Replacement),
            (version(5, "ab", &[3]), false, Replacement),
            (with_media(version(9, "abc", &[1])), false, Nothing),
            (version(9, "ac", &[3]), false, Replacement),
            (version(4, "a", &[3]), false, Nothing),
            (version(4, "a", &[3]), true, Replacement),
            (version(4, "ac", &[3]), false, OtherAttempts),
            (CatalogueEntry { unreadable_count: 1, ..version(5, "ab", &[3]) }, false, Nothing),
        ] {
            assert_eq!(lookup.find(&local).unwrap().compare(&local, is_forced), expected, "{local:?}");
        }
    }
}

//! Finds the segments of a team store that are missing or damaged, and derives a segment again from its logs.

use std::collections::{HashMap, HashSet};

use std::path::Path;

use arrow::array::RecordBatch;
use events::Redactor;
use export::feedback::{Bundle, FeedbackSubject};
use runs::{RunId, discover, files_of};

use super::bucket::Bucket;
use super::entry_cache::EntryCache;
use super::{StoreError, log_zip};
use crate::catalogue::{CatalogueEntry, ENTRIES_FOLDER, EntryChange, Segment, TABLES_FOLDER, new_id};
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::{for_each_in_order, try_map};
use crate::segments::{PartitionedWriter, cannot_encode, open_entry, without_rows};
use crate::tables::TableRows;
use crate::{Freshness, INDEX_VERSION, RUNS};

/// This many entries are downloaded and read at once.
const MAX_CONCURRENT_ENTRIES: usize = 8;

/// Returns the ids of the segments that lack a file or have one of the wrong size.
///
/// With [`Freshness::Verified`], every file is also downloaded and compared with its checksum.
pub(super) fn find_broken(
    bucket: &Bucket,
    segments: &[Segment],
    freshness: Freshness,
) -> Result<HashSet<String>, StoreError> {
    let listed = bucket.list(TABLES_FOLDER)?;
    let sizes: HashMap<_, _> = listed.iter().map(|object| (&object.name, object.size)).collect();
    let files = segments.iter().flat_map(|segment| segment.files.iter().map(move |file| (segment, file)));
    // A listing may be incomplete, so a file that is not listed is also requested directly.
    let suspects: Vec<_> = files
        .filter(|(segment, (table, file))| {
            freshness == Freshness::Verified || sizes.get(&segment.object(table)) != Some(&file.size)
        })
        .collect();
    let broken = try_map(&suspects, MAX_CONCURRENT_REQUESTS, |(segment, (table, _))| {
        match segment.read_file(bucket, table) {
            Err(error) if error.is_lost_object() => Ok(Some(segment.id.clone())),
            outcome => outcome.map(|_| None),
        }
    })?;
    Ok(broken.into_iter().flatten().collect())
}

/// Marks each list of entries that has lost one of its two copies, so that it is stored again. Returns true if any has.
///
/// With [`Freshness::Verified`], every copy is read. Otherwise only those of a list that the store does not show are.
pub(super) fn restore_lists(
    bucket: &Bucket,
    segments: &mut [Segment],
    freshness: Freshness,
) -> Result<bool, StoreError> {
    let listed: HashSet<_> = bucket.list(ENTRIES_FOLDER)?.into_iter().map(|object| object.name).collect();
    let mut is_changed = false;
    for segment in segments {
        if freshness == Freshness::Verified || !segment.list_copies().all(|copy| listed.contains(&copy)) {
            is_changed |= segment.restore_list(bucket)?;
        }
    }
    Ok(is_changed)
}

/// Drops the lost files of a segment whose entries have no logs, and marks it as stale, so that a push replaces it.
///
/// The other rows mean nothing without the `runs` table. If that is lost, the entries are removed and returned.
pub(super) fn keep_intact_tables(bucket: &Bucket, segment: &mut Segment) -> Result<Vec<RunId>, StoreError> {
    let has_rows = segment.summary.run_count > 0;
    let tables: Vec<String> = segment.files.keys().filter(|_| has_rows).cloned().collect();
    for table in tables {
        match segment.read_file(bucket, &table) {
            Err(error) if error.is_lost_object() => _ = segment.files.remove(&table),
            outcome => _ = outcome?,
        }
    }
    if has_rows && segment.files.contains_key(RUNS.name) {
        segment.index_version = segment.index_version.min(INDEX_VERSION - 1);
        return Ok(Vec::new());
    }
    let mut removed = Vec::new();
    segment.change_entries(bucket, |_, entry| {
        if entry.is_tombstone() {
            return EntryChange::Keep;
        }
        removed.push(entry.path.clone());
        EntryChange::Remove
    })?;
    segment.files.clear();
    Ok(removed)
}

/// The result of [`SegmentRepairer::derive_again`].
#[derive(Clone)]
pub(super) struct RepairedSegment {
    /// The new segments, whose files are in memory.
    pub derived: Vec<Segment>,
    /// The old segment, with only those entries whose logs the store does not have.
    pub remainder: Segment,
}

/// Derives rows from the logs in a team store.
pub(super) struct SegmentRepairer<'a> {
    pub bucket: &'a Bucket,
    pub secrets: &'a Redactor,
    /// If true, an entry's logs are replaced if the current redaction rules remove something from them.
    pub may_write: bool,
}

impl SegmentRepairer<'_> {
    #[tracing::instrument(name = "derive rows from a store's logs", level = "debug", skip_all)]
    pub fn derive_again(&self, segment: &Segment) -> Result<RepairedSegment, StoreError> {
        let entries = segment.read_entries(self.bucket)?;
        let mut writer = PartitionedWriter::default();
        let mut is_derived = Vec::new();
        for_each_in_order(
            &entries,
            MAX_CONCURRENT_ENTRIES,
            |entry| self.derive_entry(entry),
            |derived| {
                let derived = derived?;
                is_derived.push(derived.is_some());
                if let Some((entry, batches)) = derived {
                    writer.add(entry, &batches).map_err(cannot_encode)?;
                }
                Ok::<_, StoreError>(())
            },
        )?;
        let mut remainder = segment.clone();
        let change = |position: usize, _: &CatalogueEntry| {
            if is_derived[position] { EntryChange::Remove } else { EntryChange::Keep }
        };
        remainder.change_entries(self.bucket, change)?;
        Ok(RepairedSegment { derived: writer.finish().map_err(cannot_encode)?, remainder })
    }

    /// Returns the entry with its rows, or `None` if the store has no usable logs of it.
    fn derive_entry(
        &self,
        stored: &CatalogueEntry,
    ) -> Result<Option<(CatalogueEntry, Vec<RecordBatch>)>, StoreError> {
        if stored.is_tombstone() || !stored.was_pushed_with_logs() {
            return Ok(None);
        }
        let packed = match self.bucket.get(&stored.logs_object()) {
            Err(error) if error.is_lost_object() => return Ok(None),
            packed => packed?,
        };
        let cannot_write = |error| StoreError::Local(format!("cannot unpack {}: {error}", stored.path));
        let copy =
            EntryCache::new().and_then(|cache| cache.copy_of(vec![stored.clone()])).map_err(cannot_write)?;
        let contents = match copy.unpack(&[packed]) {
            Err(error) if error.raw_os_error().is_some() => return Err(cannot_write(error)),
            Err(_) => return Ok(None),
            Ok(contents) => contents,
        };
        let Some(dir) = copy.local_path(&stored.path) else { return Ok(None) };
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let found = discover(&dir.with_file_name(""), &name).entries;
        let Some(discovered) = found.iter().find(|entry| entry.path == *name) else { return Ok(None) };

        let mut opened = open_entry(&dir, discovered, self.secrets);
        let mut entry = CatalogueEntry { suite: opened.described.suite.take(), ..stored.clone() };
        if !stored.is_partial {
            entry.cases = opened.described.cases.take();
            entry.runs = opened.described.runs;
        }
        opened.described = entry;
        let mut rows = TableRows::default();
        let mut entry = opened.add_rows(&mut rows).entry;
        let mut batches = rows.finish().map_err(cannot_encode)?;
        if entry.is_partial {
            let kept: HashSet<RunId> = entry.row_paths().into_iter().collect();
            let filtered = batches.iter().map(|batch| without_rows(batch, |path| !kept.contains(path)));
            batches = filtered.collect::<Result<_, _>>().map_err(cannot_encode)?;
        }
        if self.may_write {
            self.redact_logs_again(&dir, &contents.media, &mut entry)?;
        }
        Ok(Some((entry, batches)))
    }

    fn redact_logs_again(
        &self,
        dir: &Path,
        media: &[String],
        entry: &mut CatalogueEntry,
    ) -> Result<(), StoreError> {
        let subject = FeedbackSubject::open(dir, self.secrets);
        let bundle = Bundle::new(&subject, true);
        let files = files_of(dir);
        let would_change = |name: &String| files.read_text(name).ok() != bundle.read_redacted(name).ok();
        if bundle.unreadable_runs.is_empty() && bundle.texts.iter().any(would_change) {
            let packed = log_zip::pack(&bundle, media)
                .map_err(|error| StoreError::Local(format!("cannot pack {}: {error}", entry.path)))?;
            entry.logs_id = Some(new_id());
            entry.logs_bytes = packed.len() as u64;
            self.bucket.put(&entry.logs_object(), packed.into())?;
        }
        Ok(())
    }
}

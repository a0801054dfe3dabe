//! Reads the catalogue's records, and merges them into one view of what a store holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use events::{Event, RunFiles, Timestamp};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::record::{CATALOGUE_FOLDER, MERGED_PREFIX, Note, Record, Segment};
use super::{CatalogueEntry, MAX_CONCURRENT_REQUESTS, StoreClient, TeamStoreError};

const MAX_READ_ATTEMPTS: usize = 5;

/// Identifies a note by its entry's key, its run's path suffix and its time.
type NoteId = (String, String, Timestamp);

/// The contents of a team store at one moment.
#[derive(Default)]
pub struct Catalogue {
    /// Every record that the store listed, by name.
    pub(super) listed: BTreeMap<String, ObjectMeta>,
    /// The records that no other record replaces, by name.
    pub(super) records: BTreeMap<String, Arc<Record>>,
    pub(super) notes: BTreeMap<NoteId, (Note, Event)>,
    /// Maps each key to the entry's live version and the id of its segment. A tombstone has no segment.
    live: HashMap<String, (CatalogueEntry, Option<String>)>,
    /// Maps the path of each entry that is not a tombstone to its key.
    keys_by_path: BTreeMap<String, String>,
}

/// A segment that holds the live version of at least one entry.
pub(super) struct LiveSegment<'a> {
    pub segment: &'a Segment,
    /// The paths of the segment's other entries, which were pruned or pushed again.
    pub excluded_paths: Vec<String>,
}

impl Catalogue {
    /// Lists and downloads the store's records.
    pub async fn read(client: &StoreClient) -> Result<Arc<Self>, TeamStoreError> {
        Arc::<Self>::default().refresh(client).await
    }

    /// Returns the current catalogue, downloading only the records that this one does not have.
    pub(super) async fn refresh(self: Arc<Self>, client: &StoreClient) -> Result<Arc<Self>, TeamStoreError> {
        for _ in 1..MAX_READ_ATTEMPTS {
            match self.clone().try_refresh(client).await {
                // A compaction deleted a record after it was listed.
                Err(TeamStoreError::Missing { .. }) => {}
                outcome => return outcome,
            }
        }
        self.try_refresh(client).await
    }

    async fn try_refresh(self: Arc<Self>, client: &StoreClient) -> Result<Arc<Self>, TeamStoreError> {
        let listed = list_records(client).await?;
        if listed.keys().eq(self.listed.keys()) {
            return Ok(self);
        }
        let cached = &self.records;
        let read = |name: String| async move {
            let record = match cached.get(&name) {
                Some(record) => record.clone(),
                None => Arc::new(Record::read(client, &name).await?),
            };
            Ok::<_, TeamStoreError>((name, record))
        };
        // The newest merged record usually replaces all older records, which then need not be read.
        let mut records = BTreeMap::new();
        let mut replaced = HashSet::new();
        for name in listed.keys().rev().filter(|name| name.starts_with(MERGED_PREFIX)) {
            if !replaced.contains(name) {
                let (name, record) = read(name.clone()).await?;
                replaced.extend(record.replaces.iter().cloned());
                records.insert(name, record);
            }
        }
        let unmerged: Vec<_> = listed
            .keys()
            .filter(|name| !name.starts_with(MERGED_PREFIX) && !replaced.contains(*name))
            .cloned()
            .collect();
        let downloads = futures::stream::iter(unmerged).map(read).buffer_unordered(MAX_CONCURRENT_REQUESTS);
        records.extend(downloads.try_collect::<Vec<_>>().await?);
        records.retain(|name, _| !replaced.contains(name));
        Ok(Arc::new(Self::merge(listed, records)))
    }

    /// Chooses the live version of each entry. The result does not depend on the order of the records.
    pub(super) fn merge(
        listed: BTreeMap<String, ObjectMeta>,
        records: BTreeMap<String, Arc<Record>>,
    ) -> Self {
        let mut best = HashMap::<&str, (&CatalogueEntry, Option<&String>)>::new();
        let mut notes = BTreeMap::new();
        for record in records.values() {
            let in_segments = record
                .segments
                .iter()
                .flat_map(|segment| segment.entries.iter().map(|entry| (entry, Some(&segment.id))));
            let tombstones = record.pruned.iter().map(|entry| (entry, None));
            for (entry, segment_id) in in_segments.chain(tombstones) {
                let (best_entry, best_id) = best.entry(&entry.key).or_insert((entry, segment_id));
                // The segment's id breaks a tie, so that every reader chooses the same version.
                if (entry.rank(), segment_id) > (best_entry.rank(), *best_id) {
                    *best_entry = entry;
                    *best_id = segment_id;
                }
            }
            for note in &record.notes {
                if let Some(event) = note.event() {
                    notes.insert(
                        (note.key.clone(), note.path_suffix.clone(), event.ts),
                        (note.clone(), event),
                    );
                }
            }
        }
        let mut live = HashMap::new();
        let mut keys_by_path = BTreeMap::new();
        for (entry, segment_id) in best.into_values() {
            // The path becomes a folder on the reader's disk, so it must not lead out of the reader's root.
            if !entry.is_tombstone() && RunFiles::is_plain_name(&entry.path) {
                keys_by_path.insert(entry.path.clone(), entry.key.clone());
            }
            live.insert(entry.key.clone(), (entry.clone(), segment_id.cloned()));
        }
        Self { listed, records, notes, live, keys_by_path }
    }

    /// Returns a number that changes when the set of records does.
    pub(super) fn stamp(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for name in self.records.keys() {
            name.hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Returns the entries that have not been pruned, in order of path.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &CatalogueEntry> {
        self.keys_by_path.values().map(|key| &self.live[key].0)
    }

    pub(super) fn entries_with_tombstones(&self) -> impl Iterator<Item = &CatalogueEntry> {
        self.live.values().map(|(entry, _)| entry)
    }

    /// Returns the live version of an entry, which may be a tombstone.
    pub(super) fn entry(&self, key: &str) -> Option<&CatalogueEntry> {
        self.live.get(key).map(|(entry, _)| entry)
    }

    /// Returns the entry whose path is `path` or one of its parents.
    pub(super) fn entry_containing(&self, path: &str) -> Option<&CatalogueEntry> {
        let mut ancestors = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        self.entry(ancestors.find_map(|path| self.keys_by_path.get(path))?)
    }

    /// Returns true if `segment` holds the live version of `entry`.
    pub(super) fn is_live_in(&self, entry: &CatalogueEntry, segment: &Segment) -> bool {
        self.live.get(&entry.key).is_some_and(|(_, id)| id.as_ref() == Some(&segment.id))
    }

    /// Returns the notes on the runs of one entry, ordered by run and then by time.
    pub(super) fn notes_on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a (Note, Event)> {
        let from_first = self.notes.range((key.to_owned(), String::new(), Timestamp::MIN_UTC)..);
        from_first.map(|(_, note)| note).take_while(move |(note, _)| note.key == key)
    }

    /// Returns true if any run of `entry` has a note or a review.
    pub fn has_notes(&self, entry: &CatalogueEntry) -> bool {
        self.notes_on(&entry.key).next().is_some()
    }

    /// Returns each live segment once, even if several records name it.
    pub(super) fn segments(&self) -> Vec<LiveSegment<'_>> {
        let all = self.records.values().flat_map(|record| &record.segments);
        let by_id: BTreeMap<_, _> = all.map(|segment| (&segment.id, segment)).collect();
        let mut live_segments = Vec::new();
        for segment in by_id.into_values() {
            let superseded = segment.entries.iter().filter(|entry| !self.is_live_in(entry, segment));
            let excluded_paths: Vec<_> = superseded.map(|entry| entry.path.clone()).collect();
            if excluded_paths.len() < segment.entries.len() {
                live_segments.push(LiveSegment { segment, excluded_paths });
            }
        }
        live_segments
    }

    /// Returns the total size of the Parquet files of the live segments.
    pub fn index_bytes(&self) -> u64 {
        self.segments().iter().map(|live| live.segment.bytes()).sum()
    }

    /// Returns the number of runs that have not been pruned, counting each attempt at a case.
    pub fn run_count(&self) -> usize {
        self.entries().map(|entry| entry.runs).sum()
    }
}

async fn list_records(client: &StoreClient) -> Result<BTreeMap<String, ObjectMeta>, TeamStoreError> {
    let prefix = format!("{CATALOGUE_FOLDER}/");
    let mut records = BTreeMap::new();
    for (path, object) in client.list(CATALOGUE_FOLDER).await? {
        if let Some(name) = path.strip_prefix(&prefix)
            && name.ends_with(".json.gz")
            && !name.starts_with('.')
        {
            records.insert(name.to_owned(), object);
        }
    }
    Ok(records)
}

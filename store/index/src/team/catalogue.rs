//! What a store holds, from the records that count.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use events::{Event, RunFiles, Timestamp};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use crate::record::{CATALOGUE, Loss, MERGED, Note, Record, Segment};
use crate::{Entry, Error, Place, REQUESTS_AT_ONCE};

const MOST_ATTEMPTS: usize = 5;

#[derive(Default)]
pub struct Catalogue {
    /// Every record that was there, by name.
    pub(crate) listed: BTreeMap<String, ObjectMeta>,
    /// Those that no other replaces.
    pub(crate) records: BTreeMap<String, Arc<Record>>,
    /// By key, the entry that counts, and the id of its segment. A pruned one has none.
    pub(crate) chosen: HashMap<String, (Entry, String)>,
    /// The key of each that is not pruned, by its path.
    pub(crate) paths: BTreeMap<String, String>,
    /// By the key of their entry, their place within it, and their time.
    pub(crate) notes: BTreeMap<(String, String, Timestamp), (Note, Event)>,
}

impl Catalogue {
    pub async fn read(place: &Place) -> Result<Arc<Self>, Error> {
        Arc::<Self>::default().refreshed(place).await
    }

    /// It takes one request if nothing has changed.
    pub(crate) async fn refreshed(self: Arc<Self>, place: &Place) -> Result<Arc<Self>, Error> {
        for _ in 1..MOST_ATTEMPTS {
            // A compaction has deleted a record since it was listed.
            match self.clone().try_to_refresh(place).await {
                Err(Error::Missing(_)) => {}
                outcome => return outcome,
            }
        }
        self.try_to_refresh(place).await
    }

    async fn try_to_refresh(self: Arc<Self>, place: &Place) -> Result<Arc<Self>, Error> {
        let own_name = |(name, object): (String, _)| {
            Some((name.strip_prefix(CATALOGUE)?.strip_prefix('/')?.to_owned(), object))
        };
        let mut listed: BTreeMap<_, _> =
            place.list(CATALOGUE).await?.into_iter().filter_map(own_name).collect();
        listed.retain(|name, _| name.ends_with(".json.gz") && !name.starts_with('.'));
        if listed.keys().eq(self.listed.keys()) {
            return Ok(self);
        }
        let known = &self.records;
        let read = |name: String| async move {
            let record = match known.get(&name) {
                Some(record) => record.clone(),
                None => Arc::new(Record::read(place, &name).await?),
            };
            Ok::<_, Error>((name, record))
        };
        // The newest merged one usually replaces all the older, which then need not be read.
        let (mut records, mut replaced) = (BTreeMap::new(), HashSet::new());
        for name in listed.keys().rev().filter(|name| name.starts_with(MERGED)) {
            if !replaced.contains(name) {
                let (name, record) = read(name.clone()).await?;
                replaced.extend(record.replaces.iter().cloned());
                records.insert(name, record);
            }
        }
        let others: Vec<_> = listed
            .keys()
            .filter(|name| !name.starts_with(MERGED) && !replaced.contains(*name))
            .cloned()
            .collect();
        records.extend(
            futures::stream::iter(others)
                .map(read)
                .buffer_unordered(REQUESTS_AT_ONCE)
                .try_collect::<Vec<_>>()
                .await?,
        );
        records.retain(|name, _| !replaced.contains(name));
        Ok(Arc::new(Self::of(listed, records)))
    }

    fn of(listed: BTreeMap<String, ObjectMeta>, records: BTreeMap<String, Arc<Record>>) -> Self {
        let mut chosen = HashMap::<&str, (&Entry, &str)>::new();
        for record in records.values() {
            let in_segments = record
                .segments
                .iter()
                .flat_map(|segment| segment.entries.iter().map(|entry| (entry, segment.id.as_str())));
            for (entry, segment) in in_segments.chain(record.pruned.iter().map(|entry| (entry, ""))) {
                let best = chosen.entry(&entry.key).or_insert((entry, segment));
                if (entry.rank(), segment) > (best.0.rank(), best.1) {
                    *best = (entry, segment);
                }
            }
        }
        // A path becomes a folder on the reader's disk.
        let shown = chosen
            .values()
            .filter(|(entry, _)| entry.loss != Loss::All && RunFiles::is_plain_name(&entry.path));
        let notes = records.values().flat_map(|record| &record.notes).filter_map(|note| {
            let event = note.event()?;
            Some(((note.key.clone(), note.within.clone(), event.ts), (note.clone(), event)))
        });
        Self {
            paths: shown.map(|(entry, _)| (entry.path.clone(), entry.key.clone())).collect(),
            chosen: chosen
                .into_iter()
                .map(|(key, (entry, segment))| (key.to_owned(), (entry.clone(), segment.to_owned())))
                .collect(),
            notes: notes.collect(),
            listed,
            records,
        }
    }

    pub(crate) fn stamp(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.records.keys().for_each(|name| name.hash(&mut hasher));
        hasher.finish()
    }

    /// Those that are not pruned, by path.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.paths.values().map(|key| &self.chosen[key].0)
    }

    pub(crate) fn entry_around(&self, path: &str) -> Option<&Entry> {
        let mut around = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        around.find_map(|path| self.paths.get(path)).map(|key| &self.chosen[key].0)
    }

    pub(crate) fn notes_on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a (Note, Event)> {
        let from = self.notes.range((key.to_owned(), String::new(), Timestamp::MIN_UTC)..);
        from.take_while(move |((own, ..), _)| own == key).map(|(_, note)| note)
    }

    pub fn has_notes(&self, entry: &Entry) -> bool {
        self.notes_on(&entry.key).next().is_some()
    }

    /// Each once, with the paths of its entries that count from elsewhere or no longer. One that has no others is left out.
    pub(crate) fn segments(&self) -> Vec<(&Segment, Vec<String>)> {
        let all: BTreeMap<_, _> = self
            .records
            .values()
            .flat_map(|record| &record.segments)
            .map(|segment| (&segment.id, segment))
            .collect();
        let with_losers = all.into_values().map(|segment| {
            let lost = segment.entries.iter().filter(|entry| self.chosen[&entry.key].1 != segment.id);
            (segment, lost.map(|entry| entry.path.clone()).collect::<Vec<_>>())
        });
        with_losers.filter(|(segment, lost)| lost.len() < segment.entries.len()).collect()
    }

    /// Of the Parquet files that count.
    pub fn index_bytes(&self) -> u64 {
        self.segments().iter().map(|(segment, _)| segment.bytes()).sum()
    }

    pub fn run_count(&self) -> usize {
        self.entries().map(|entry| entry.runs).sum()
    }
}

//! Reads and writes the records of the catalogue. No record is ever changed.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Segment, StoredNote, format1};
use crate::StoreError;
use crate::folder::FolderState;
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectInfo, ObjectStorage};
use crate::pipeline::try_map;

pub(crate) const CATALOGUE_FOLDER: &str = "catalogue";
/// The name of a record that replaces other records starts with this prefix.
pub(crate) const MERGED_PREFIX: &str = "merged-";
/// The name of a record ends with this. In format 1, it ends with `.json.gz` alone.
const RECORD_SUFFIX: &str = ".2.json.gz";
const MAX_JSON_BYTES: u64 = 4 << 30;
const MAX_READ_ATTEMPTS: usize = 5;

/// One file of the catalogue, stored as gzipped JSON. Its size depends on the number of segments, not of runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CatalogueRecord {
    /// The names of the records that this one makes obsolete.
    pub replaces: Vec<String>,
    pub segments: Vec<Segment>,
    pub notes: Vec<StoredNote>,
    /// What the index of a folder knows about that folder. A team store has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<FolderState>,
}

/// The records of a store at one moment.
#[derive(Clone, Default)]
pub(crate) struct RecordSet {
    /// Every record that the store listed, by name.
    pub listed: BTreeMap<String, ObjectInfo>,
    /// The records that no other record replaces, by name.
    pub live: BTreeMap<String, Arc<CatalogueRecord>>,
}

/// Returns a unique id. Later ids sort after earlier ones, as far as the computers' clocks agree.
pub(crate) fn new_id() -> String {
    let time = chrono::Utc::now().format("%Y%m%dT%H%M%S%3f");
    format!("{time}-{}", &uuid::Uuid::new_v4().simple().to_string()[..16])
}

pub(super) fn encode_json(value: &impl Serialize) -> Bytes {
    let encode = || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
        encoder.write_all(&serde_json::to_vec(value)?)?;
        encoder.finish()
    };
    encode().expect("the catalogue has a JSON form").into()
}

pub(super) fn read_json<T: DeserializeOwned>(
    objects: &dyn ObjectStorage,
    name: &str,
) -> Result<T, StoreError> {
    let bytes = objects.get(name)?;
    let decode = || {
        let mut json = Vec::new();
        GzDecoder::new(&bytes[..]).take(MAX_JSON_BYTES).read_to_end(&mut json)?;
        io::Result::Ok(serde_json::from_slice(&json)?)
    };
    decode().map_err(|error| StoreError::Damaged {
        store: objects.address(),
        object: name.to_owned(),
        cause: error.to_string(),
    })
}

impl CatalogueRecord {
    /// Stores whatever is still in memory, and then the record, which makes it all visible. Returns the record's name.
    pub fn commit(&mut self, objects: &dyn ObjectStorage) -> Result<String, StoreError> {
        for segment in &mut self.segments {
            segment.save(objects)?;
        }
        let prefix = if self.replaces.is_empty() { "" } else { MERGED_PREFIX };
        let name = format!("{prefix}{}{RECORD_SUFFIX}", new_id());
        objects.put(&format!("{CATALOGUE_FOLDER}/{name}"), encode_json(self))?;
        Ok(name)
    }

    pub fn read(objects: &dyn ObjectStorage, name: &str) -> Result<Self, StoreError> {
        let object = format!("{CATALOGUE_FOLDER}/{name}");
        if is_format_1(name) {
            Ok(format1::convert(read_json(objects, &object)?))
        } else {
            read_json(objects, &object)
        }
    }
}

pub(crate) fn is_format_1(record_name: &str) -> bool {
    !record_name.ends_with(RECORD_SUFFIX)
}

impl RecordSet {
    /// Returns the current records, reading only those that `self` lacks. Returns `None` if nothing has changed.
    pub fn refresh(&self, objects: &dyn ObjectStorage) -> Result<Option<Self>, StoreError> {
        for _ in 1..MAX_READ_ATTEMPTS {
            match self.try_refresh(objects) {
                // A compaction deleted a record after it was listed.
                Err(StoreError::Missing { .. }) => {}
                outcome => return outcome,
            }
        }
        self.try_refresh(objects)
    }

    fn try_refresh(&self, objects: &dyn ObjectStorage) -> Result<Option<Self>, StoreError> {
        let listed = list_records(objects)?;
        if listed.keys().eq(self.listed.keys()) {
            return Ok(None);
        }
        let read = |name: &String| {
            let record = match self.live.get(name) {
                Some(record) => record.clone(),
                None => Arc::new(CatalogueRecord::read(objects, name).map_err(|error| match error {
                    StoreError::Damaged { .. } => {
                        StoreError::Invalid(format!("{error}; delete it, and push its runs again"))
                    }
                    other => other,
                })?),
            };
            Ok::<_, StoreError>((name.clone(), record))
        };
        // The newest merged record usually replaces all older records, which then need not be read.
        let mut live = BTreeMap::new();
        let mut replaced = HashSet::new();
        for name in listed.keys().rev().filter(|name| name.starts_with(MERGED_PREFIX)) {
            if !replaced.contains(name) {
                let (name, record) = read(name)?;
                replaced.extend(record.replaces.iter().cloned());
                live.insert(name, record);
            }
        }
        let unmerged: Vec<_> = listed
            .keys()
            .filter(|name| !name.starts_with(MERGED_PREFIX) && !replaced.contains(*name))
            .collect();
        live.extend(try_map(&unmerged, MAX_CONCURRENT_REQUESTS, |name| read(name))?);
        live.retain(|name, _| !replaced.contains(name));
        Ok(Some(Self { listed, live }))
    }
}

pub(crate) fn list_records(objects: &dyn ObjectStorage) -> Result<BTreeMap<String, ObjectInfo>, StoreError> {
    let prefix = format!("{CATALOGUE_FOLDER}/");
    let mut records = BTreeMap::new();
    for object in objects.list(CATALOGUE_FOLDER)? {
        if let Some(name) = object.name.strip_prefix(&prefix)
            && name.ends_with(".json.gz")
            && !name.starts_with('.')
        {
            records.insert(name.to_owned(), object);
        }
    }
    Ok(records)
}

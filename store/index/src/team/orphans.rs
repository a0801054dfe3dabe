//! Tracks orphans, which are files that no catalogue record names.
//!
//! Such a file may be left over from a killed push. But its record may also be on its way, because a push
//! is running or the store's folder is still being copied. A copy keeps the old modification times, so age
//! alone proves nothing. A file is therefore deleted only if two compactions, days apart, both found no record.

use std::collections::BTreeMap;

use chrono::{TimeDelta, Utc};
use events::Timestamp;

use super::bucket::Bucket;
use crate::StoreError;
use crate::objects::{ObjectInfo, ObjectStorage};

pub(super) const ORPHAN_RETENTION: TimeDelta = TimeDelta::days(2);
const ORPHANS_FILE: &str = "orphans.json";

pub(super) struct OrphanList {
    /// Maps the name of each known orphan to the time when a compaction first found it.
    earlier: BTreeMap<String, Timestamp>,
    /// The orphans that this compaction has found and does not delete yet.
    kept: BTreeMap<String, Timestamp>,
}

impl OrphanList {
    /// Reads the list of orphans. If the list is lost or damaged, the waiting period just starts again.
    pub fn read(bucket: &Bucket) -> Result<Self, StoreError> {
        let earlier = match bucket.get(ORPHANS_FILE) {
            Err(StoreError::Missing { .. }) => BTreeMap::new(),
            list => serde_json::from_slice(&list?).unwrap_or_default(),
        };
        Ok(Self { earlier, kept: BTreeMap::new() })
    }

    /// Returns true if `object`, which no record names, may be deleted. Otherwise it is noted for a later compaction.
    pub fn is_abandoned(&mut self, object: &ObjectInfo) -> bool {
        let now = Utc::now();
        let first_found = self.earlier.get(&object.name).copied().unwrap_or(now);
        let is_abandoned = now - first_found.max(object.modified) > ORPHAN_RETENTION;
        if !is_abandoned {
            self.kept.insert(object.name.clone(), first_found);
        }
        is_abandoned
    }

    pub fn save(self, bucket: &Bucket) -> Result<(), StoreError> {
        if self.kept == self.earlier {
            return Ok(());
        }
        if self.kept.is_empty() {
            return bucket.block_on(bucket.client.delete(vec![bucket.client.path(ORPHANS_FILE)]));
        }
        let list = serde_json::to_vec(&self.kept).expect("names and times have a JSON form");
        bucket.put(ORPHANS_FILE, list.into()).map(drop)
    }
}

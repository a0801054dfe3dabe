//! Files that no record names, and when each was first found so.
//!
//! Such a file may be left over from a killed push. But its record may also be on its way, because a push
//! is running or the store's folder is still being copied. A copy keeps the old modification times, so age
//! alone proves nothing. A file is therefore deleted only if two compactions, days apart, both found no record.

use std::collections::BTreeMap;

use chrono::{TimeDelta, Utc};
use events::Timestamp;
use object_store::ObjectMeta;

use crate::{Error, Place};

pub(crate) const ORPHANS_KEPT: TimeDelta = TimeDelta::days(2);
const LIST: &str = "orphans.json";

pub(crate) struct Orphans {
    /// By name, when an earlier compaction first found each.
    earlier: BTreeMap<String, Timestamp>,
    /// The unnamed files that this compaction has found, and keeps.
    kept: BTreeMap<String, Timestamp>,
}

impl Orphans {
    /// A list that is lost or damaged only makes the wait begin again.
    pub async fn read(place: &Place) -> Result<Self, Error> {
        let earlier = match place.get(LIST).await {
            Err(Error::Missing(_)) => BTreeMap::new(),
            list => serde_json::from_slice(&list?).unwrap_or_default(),
        };
        Ok(Self { earlier, kept: BTreeMap::new() })
    }

    /// Returns true if `object`, which no record names, may be deleted. Otherwise it is noted for a later compaction.
    pub fn is_abandoned(&mut self, name: &str, object: &ObjectMeta) -> bool {
        let now = Utc::now();
        let first_found = self.earlier.get(name).copied().unwrap_or(now);
        let is_abandoned = now - first_found.max(object.last_modified) > ORPHANS_KEPT;
        if !is_abandoned {
            self.kept.insert(name.to_owned(), first_found);
        }
        is_abandoned
    }

    pub async fn save(self, place: &Place) -> Result<(), Error> {
        if self.kept == self.earlier {
            return Ok(());
        }
        if self.kept.is_empty() {
            return place.delete(vec![place.path(LIST)]).await;
        }
        place
            .put(LIST, serde_json::to_vec(&self.kept).expect("names and times have a JSON form").into())
            .await
    }
}

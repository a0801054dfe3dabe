//! A small cache of opened runs. Each press of an arrow key is a request, which should not parse the log again.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

const CAPACITY: usize = 6;

struct CacheEntry<T> {
    dir: PathBuf,
    /// The stamp that the folder had when `value` was read from it.
    stamp: u64,
    value: Arc<T>,
}

/// Holds the values that were inserted last, the newest first.
pub(crate) struct FolderCache<T>(Mutex<VecDeque<CacheEntry<T>>>);

impl<T> FolderCache<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Returns the value for `dir`, unless the folder's stamp has changed since it was inserted.
    pub fn get(&self, dir: &Path, stamp: u64) -> Option<Arc<T>> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = entries.iter().find(|entry| entry.dir == dir && entry.stamp == stamp)?;
        Some(entry.value.clone())
    }

    pub fn insert(&self, dir: PathBuf, stamp: u64, value: Arc<T>) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.truncate(CAPACITY - 1);
        entries.push_front(CacheEntry { dir, stamp, value });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_and_old_entries_are_not_returned() {
        let cache = FolderCache::new();
        for number in 0..=CAPACITY {
            cache.insert(number.to_string().into(), 7, Arc::new(number));
        }
        assert_eq!(cache.get(Path::new("1"), 7).as_deref(), Some(&1));
        assert_eq!(cache.get(Path::new("1"), 8), None);
        assert_eq!(cache.get(Path::new("0"), 7), None);
    }
}

//! A small cache of opened runs. Each press of an arrow key is a request, which should not parse the log again.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

const CAPACITY: usize = 6;

/// Holds one value for each of the folders that were inserted last, the newest first. The caller checks whether a
/// value is still current.
pub(crate) struct FolderCache<T>(Mutex<VecDeque<(PathBuf, T)>>);

impl<T: Clone> FolderCache<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, dir: &Path) -> Option<T> {
        let entries = self.0.lock();
        entries.iter().find(|(key, _)| key == dir).map(|(_, value)| value.clone())
    }

    pub fn insert(&self, dir: PathBuf, value: T) {
        let mut entries = self.0.lock();
        entries.retain(|(key, _)| *key != dir);
        entries.truncate(CAPACITY - 1);
        entries.push_front((dir, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_folder_is_dropped_but_not_for_a_newer_value_of_another() {
        let cache = FolderCache::new();
        for number in 0..=CAPACITY {
            cache.insert(number.to_string().into(), number);
        }
        cache.insert("3".into(), 33);
        let values = ["0", "1", "3"].map(|dir| cache.get(Path::new(dir)));
        assert_eq!(values, [None, Some(1), Some(33)]);
    }
}

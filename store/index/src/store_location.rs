//! Defines the runs that a command was given, which are in a local folder or in a team store.

use std::sync::Arc;

use runs::{LocalFolder, Location, LocationKind, OpenError, RunId, RunSelection, RunStore};

use crate::{StoreClient, TeamReader};

/// A run, a suite run or a folder of them, with what is needed both to open the runs and to query their rows.
#[derive(Clone, Debug)]
pub enum StoreLocation {
    /// The runs are in a folder on this computer.
    Folder(Location),
    /// The runs are in a team store.
    Team {
        /// The reader is shared, so that each entry is downloaded once.
        reader: Arc<TeamReader>,
        /// The path is empty for the whole store.
        path: RunId,
        /// The kind is that of the thing at `path`.
        kind: LocationKind,
    },
}

impl From<Location> for StoreLocation {
    fn from(location: Location) -> Self {
        Self::Folder(location)
    }
}

impl StoreLocation {
    /// Opens `path` in a team store. The caller must be in tokio's multi-threaded runtime.
    pub fn in_team_store(client: StoreClient, path: &str) -> Result<Self, OpenError> {
        let reader = Arc::new(TeamReader::new(client)?);
        let (path, kind) = reader.locate(path).map_err(|error| match error {
            OpenError::NotFound(_) => OpenError::NotFound(reader.address_of(path)),
            OpenError::TeamStore(_) => error,
        })?;
        Ok(Self::Team { reader, path, kind })
    }

    /// Returns the location on this computer, or `None` for a team store.
    pub fn folder(&self) -> Option<&Location> {
        match self {
            Self::Folder(location) => Some(location),
            Self::Team { .. } => None,
        }
    }

    /// Deletes what has been downloaded from a team store. A server calls this just before it exits.
    pub fn delete_downloads(&self) {
        if let Self::Team { reader, .. } = self {
            reader.delete_downloads();
        }
    }

    /// Returns the runs that the user named.
    pub fn selection(&self) -> RunSelection {
        match self {
            Self::Folder(location) => location.clone().into(),
            Self::Team { reader, path, kind } => {
                RunSelection { store: reader.clone(), path: path.clone(), kind: *kind }
            }
        }
    }

    /// Returns all the runs that may be searched and served together with the named ones. The returned store gives
    /// access to no other runs.
    pub fn surroundings(&self) -> RunSelection {
        let (store, path): (Arc<dyn RunStore>, _) = match self {
            Self::Folder(Location { root, confined_to, .. }) => {
                (Arc::new(LocalFolder::new(root.clone(), confined_to.clone())), confined_to.clone())
            }
            Self::Team { reader, .. } => (reader.clone(), RunId::default()),
        };
        RunSelection { store, path, kind: LocationKind::Root }
    }

    /// Names `path` in the same folder or store instead. It is relative to the root.
    pub fn select(&self, path: &str) -> Result<Self, OpenError> {
        let RunSelection { path, kind, .. } = self.selection().select(path)?;
        Ok(match self {
            Self::Folder(location) => Self::Folder(Location { path, target: kind, ..location.clone() }),
            Self::Team { reader, .. } => Self::Team { reader: reader.clone(), path, kind },
        })
    }
}

//! Sends a snapshot to a worker process.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use events::Redactor;
use runs::{Location, LocationKind, RunId};
use serde::{Deserialize, Serialize};

use crate::store::Segments;
use crate::{QueryError, Snapshot, Store};

/// What a worker needs to open the same folder.
#[derive(Serialize, Deserialize)]
struct FolderToOpen {
    /// This is no `PathBuf`, because serde refuses a path that is not Unicode.
    root: OsString,
    scope: String,
    secrets: Vec<u8>,
}

impl Snapshot {
    /// Returns false for a team store, whose queries must run in this process.
    pub(crate) fn can_be_transferred(&self) -> bool {
        matches!(self.segments, Segments::Local(_))
    }

    /// Writes what [`Self::read_from`] needs. That includes the secrets, so `out` must not be a file.
    pub(crate) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let folder = FolderToOpen {
            root: self.root.clone().into(),
            scope: self.scope.clone(),
            secrets: self.secrets.export_secrets(),
        };
        Ok(serde_json::to_writer(out, &folder)?)
    }

    /// Opens the runs that [`Self::write_to`] described.
    pub(crate) async fn read_from(input: &mut impl Read) -> Result<Self, QueryError> {
        let folder: FolderToOpen = serde_json::from_reader(input).map_err(QueryError::failed)?;
        let secrets = Redactor::import_secrets(&folder.secrets).map_err(QueryError::failed)?;
        let root = PathBuf::from(folder.root);
        let confined_to = match folder.scope.as_str() {
            "" => RunId::default(),
            scope => Location::of(&root.join(scope)).map_err(QueryError::failed)?.confined_to,
        };
        let location = Location { root, target: LocationKind::Root, path: folder.scope.into(), confined_to };
        let store = Store::of_target(location, Arc::new(|_, _| {})).with_secrets(secrets);
        Ok(tokio::task::spawn_blocking(move || store.snapshot()).await.map_err(QueryError::failed)??)
    }
}

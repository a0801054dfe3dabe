//! Reads the files of a run without following a path or a link out of its folder.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::folder_handle::FolderHandle;
use crate::{EmbeddedPicture, decode_picture};

/// The file name of a run's log.
pub const TRACE_LOG: &str = "trace.jsonl";
/// The file name of a suite run's log.
pub const SUITE_LOG: &str = "suite.jsonl";
/// The file name of the log that holds people's notes and reviews of a run.
pub const FEEDBACK_LOG: &str = "feedback.jsonl";
/// In a copy of a run from a team store, this file lists the run's screenshots and videos as a JSON array.
pub const MEDIA_LIST: &str = ".media.json";

const MAX_FILE_MIB: u64 = 512;

/// Decodes UTF-8, or UTF-16 that has a byte order mark. The flag is true if invalid bytes had to be replaced.
pub fn decode_text(bytes: &[u8]) -> (std::borrow::Cow<'_, str>, bool) {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (text, had_errors)
}

/// The files of one run or suite run. Logs come from other people's machines, so a name in one
/// is never trusted to stay inside the folder.
pub struct RunFiles {
    dir: PathBuf,
    /// The folder is opened by the first read.
    handle: OnceCell<Option<FolderHandle>>,
    /// The subfolders that are known not to be links. A run names thousands of files in only three folders.
    plain_folders: RefCell<Vec<String>>,
    unread: RefCell<Vec<String>>,
    listed_media: OnceCell<HashSet<String>>,
}

impl RunFiles {
    /// Creates a reader for the files under `dir`. It does not touch the disk yet.
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            handle: OnceCell::new(),
            plain_folders: RefCell::default(),
            unread: RefCell::default(),
            listed_media: OnceCell::new(),
        }
    }

    /// Returns the folder that file names are relative to.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Returns true if the run is a copy from a team store, and the store has the screenshot or video `name`.
    ///
    /// Such a file is on disk only once it has been fetched.
    pub fn lists_media(&self, name: &str) -> bool {
        let read_list = || serde_json::from_slice(&fs::read(self.locate(MEDIA_LIST).ok()?.0).ok()?).ok();
        self.listed_media.get_or_init(|| read_list().unwrap_or_default()).contains(name)
    }

    /// Returns true if the run has the file `name`, whether it is on disk, inside another file, or still to be fetched.
    pub fn has(&self, name: &str) -> bool {
        self.size_of(name).is_ok() || self.lists_media(name)
    }

    /// Returns the bytes that the file or embedded picture `name` takes on disk.
    pub fn size_of(&self, name: &str) -> io::Result<u64> {
        match EmbeddedPicture::parse(name) {
            Some(EmbeddedPicture { file, bytes, .. }) => {
                self.locate(file).map(|_| bytes.end.saturating_sub(bytes.start))
            }
            None => self.locate(name).map(|(_, size)| size),
        }
    }

    /// Returns true if `name` is a relative path, written with `/`, that has no `.` or `..` in it.
    pub fn is_plain_name(name: &str) -> bool {
        let forbidden: &[char] = if cfg!(windows) { &['\0', '\\', ':'] } else { &['\0'] };
        name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(forbidden))
    }

    /// Returns the path and size of the file `name`. Fails unless it is a regular file inside the folder.
    pub fn locate(&self, name: &str) -> io::Result<(PathBuf, u64)> {
        let outside = || io::Error::other("it leads outside the run's folder");
        if !Self::is_plain_name(name) {
            return Err(outside());
        }
        let mut path = self.dir.join(name);
        let mut metadata = fs::symlink_metadata(&path)?;
        if metadata.is_symlink() || self.has_linked_parent(name)? {
            path = path.canonicalize()?;
            if !path.starts_with(self.dir.canonicalize()?) {
                return Err(outside());
            }
            metadata = fs::metadata(&path)?;
        }
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        Ok((path, metadata.len()))
    }

    /// Returns true if the folder certainly has no file, folder or link called `name`.
    pub fn lacks(&self, name: &str) -> bool {
        Self::is_plain_name(name)
            && self.is_link(name).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    fn is_link(&self, name: &str) -> io::Result<bool> {
        match self.handle.get() {
            Some(Some(handle)) => handle.is_link(name),
            _ => Ok(fs::symlink_metadata(self.dir.join(name))?.is_symlink()),
        }
    }

    fn has_linked_parent(&self, name: &str) -> io::Result<bool> {
        let mut known = self.plain_folders.borrow_mut();
        for (end, _) in name.match_indices('/') {
            let folder = &name[..end];
            if known.iter().any(|plain| plain == folder) {
                continue;
            }
            if self.is_link(folder)? {
                return Ok(true);
            }
            known.push(folder.to_owned());
        }
        Ok(false)
    }

    /// Reads the file or [`EmbeddedPicture`] `name`, and fails if it is over 512 MiB.
    ///
    /// It reads only as many bytes as the file had at the start, so a growing log cannot keep a reader busy.
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.read_within_limit(name).inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::Other | ErrorKind::FileTooLarge) {
                self.unread.borrow_mut().push(name.to_owned());
            }
        })
    }

    /// Returns the files that could not be read but may be readable later, as when a run is still being
    /// copied.
    pub fn into_unread(self) -> Vec<String> {
        self.unread.into_inner()
    }

    /// Opens the file that [`Self::locate`] would find, and returns it with its size.
    pub(crate) fn open(&self, name: &str) -> io::Result<(File, u64)> {
        if let Some(handle) = self.handle.get_or_init(|| FolderHandle::open(&self.dir))
            && Self::is_plain_name(name)
            && !self.has_linked_parent(name)?
            && let Some(opened) = handle.open_regular_file(name)?
        {
            return Ok(opened);
        }
        let (path, size) = self.locate(name)?;
        Ok((File::open(path)?, size))
    }

    fn read_within_limit(&self, name: &str) -> io::Result<Vec<u8>> {
        let Some(picture) = EmbeddedPicture::parse(name) else {
            let (file, size) = self.open(name)?;
            return Self::read_bytes(file, size);
        };
        let (mut file, size) = self.open(picture.file)?;
        file.seek(SeekFrom::Start(picture.bytes.start))?;
        let base64 = Self::read_bytes(file, picture.bytes.end.min(size).saturating_sub(picture.bytes.start))?;
        decode_picture(&base64, picture.kind).ok_or_else(|| io::Error::other("it is not a picture"))
    }

    fn read_bytes(file: File, size: u64) -> io::Result<Vec<u8>> {
        if size > MAX_FILE_MIB << 20 {
            return Err(io::Error::new(
                ErrorKind::FileTooLarge,
                format!("it is over the limit of {MAX_FILE_MIB} MiB"),
            ));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads the file `name` as text, replacing any invalid bytes.
    pub fn read_text(&self, name: &str) -> io::Result<String> {
        Ok(decode_text(&self.read(name)?).0.into_owned())
    }
}

/// Replaces a file by renaming a temporary one over it, so that no reader sees it half written.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let draft = path.with_added_extension("draft");
    fs::write(&draft, contents)?;
    fs::rename(draft, path)
}

//! An open folder, whose files can be opened without the system looking up the folder's path again.

pub(crate) use platform::FolderHandle;

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, FileType, Mode, OFlags, fstat, open, openat, statat};
    use rustix::io::Errno;

    pub(crate) struct FolderHandle(OwnedFd);

    impl FolderHandle {
        pub fn open(dir: &Path) -> Option<Self> {
            open(dir, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
        }

        pub fn is_link(&self, name: &str) -> io::Result<bool> {
            Ok(FileType::from_raw_mode(statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
                .is_symlink())
        }

        /// Returns the file `name` with its size, and fails only if it is missing.
        ///
        /// It returns `None` for a link, for anything else that is not a regular file, and after any other error.
        pub fn open_regular_file(&self, name: &str) -> io::Result<Option<(File, u64)>> {
            // Without `NONBLOCK`, opening a named pipe would wait for a writer.
            let flags =
                OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let file = match openat(&self.0, name, flags, Mode::empty()) {
                Ok(file) => file,
                Err(Errno::NOENT) => return Err(Errno::NOENT.into()),
                Err(_) => return Ok(None),
            };
            let stat = fstat(&file).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
            Ok(stat.map(|stat| (file.into(), stat.st_size as u64)))
        }
    }
}

/// Other systems open each file by its whole path, so they never have a handle.
#[cfg(not(unix))]
mod platform {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub(crate) enum FolderHandle {}

    impl FolderHandle {
        pub fn open(_dir: &Path) -> Option<Self> {
            None
        }

        pub fn is_link(&self, _name: &str) -> io::Result<bool> {
            match *self {}
        }

        pub fn open_regular_file(&self, _name: &str) -> io::Result<Option<(File, u64)>> {
            match *self {}
        }
    }
}

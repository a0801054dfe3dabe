//! Lines that go to the terminal and, without colours, to a run's `console.log`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The file is only a convenience, so a failure to write it stops nothing.
pub struct ConsoleLog(Option<PathBuf>);

impl ConsoleLog {
    pub fn in_folder(dir: Option<&Path>) -> Self {
        Self(dir.filter(|dir| std::fs::create_dir_all(dir).is_ok()).map(|dir| dir.join("console.log")))
    }

    /// The file is opened for each line, because removing a password from it replaces the file.
    pub fn keep(&self, line: &str) {
        if let Some(Ok(mut file)) =
            self.0.as_ref().map(|path| File::options().create(true).append(true).open(path))
        {
            _ = file.write_all(format!("{}\n", console::strip_ansi_codes(line)).as_bytes());
        }
    }

    pub fn print_stderr(&self, line: &str) {
        self.keep(line);
        super::print_stderr(line);
    }

    pub fn print_stdout(&self, line: &str) {
        self.keep(line);
        super::print_stdout(line);
    }
}

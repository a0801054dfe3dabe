//! Lines that go to the terminal and, without colours, to a run's `console.log`.

use runs::layout::CONSOLE_LOG;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The file is only a convenience, so a failure to write it stops nothing.
pub struct ConsoleLog(Option<PathBuf>);

impl ConsoleLog {
    pub fn in_folder(dir: Option<&Path>) -> Self {
        Self(dir.filter(|dir| std::fs::create_dir_all(dir).is_ok()).map(|dir| dir.join(CONSOLE_LOG)))
    }

    /// Writes a line only to the file. The file is opened each time, because redacting a password replaces it.
    pub fn append(&self, line: &str) {
        let Some(path) = &self.0 else { return };
        if let Ok(mut file) = File::options().create(true).append(true).open(path) {
            _ = file.write_all(format!("{}\n", console::strip_ansi_codes(line)).as_bytes());
        }
    }

    pub fn print_stderr(&self, line: &str) {
        self.append(line);
        super::print_stderr(line);
    }

    pub fn print_stdout(&self, line: &str) {
        self.append(line);
        super::print_stdout(line);
    }
}

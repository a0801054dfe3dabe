//! Lines that go to the terminal and, without colours, to a run's `console.log`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

/// The file is only a convenience, so a failure to write it stops nothing.
pub struct ConsoleLog(Option<File>);

impl ConsoleLog {
    pub fn in_folder(dir: Option<&Path>) -> Self {
        let open = |dir: &Path| {
            std::fs::create_dir_all(dir)
                .and_then(|()| File::options().create(true).append(true).open(dir.join("console.log")))
        };
        Self(dir.and_then(|dir| open(dir).ok()))
    }

    pub fn keep(&self, line: &str) {
        if let Some(mut file) = self.0.as_ref() {
            _ = file.write_all(format!("{}\n", console::strip_ansi_codes(line)).as_bytes());
        }
    }

    pub fn tell(&self, line: &str) {
        self.keep(line);
        super::tell(line);
    }

    pub fn say(&self, line: &str) {
        self.keep(line);
        super::say(line);
    }
}

//! The files beside a run's log.

use events::{Case, Run, RunFiles, Timestamp};
use runs::OpenedRun;

use super::lists::is_error;
use crate::files::masked_text;
use crate::folder::Folder;
use crate::{address, format};

const CONSOLE_LOG: &str = "console.log";
const CONSOLE_BYTES_SHOWN: usize = 512 << 10;

pub fn has_file(folder: &Folder, owner: &str, name: &str) -> bool {
    RunFiles::new(&folder.location.root.join(owner)).locate(name).is_ok()
}

pub struct Recording {
    pub address: String,
    began_at: Timestamp,
}

impl Recording {
    pub fn find(folder: &Folder, path: &str, run: &Run) -> Option<Self> {
        const NAME: &str = "screenshots/recording.mp4";
        let start =
            run.parts().flat_map(|step| &step.device_ops).find(|op| op.what.op == "start_screen_recording");
        let began_at = start
            .map(|op| events::millis_before(op.at, op.what.duration_ms.map(|millis| -millis)))
            .or(run.started_at())?;
        has_file(folder, path, NAME).then(|| Self { address: address::file(path, NAME), began_at })
    }

    pub fn seconds_at(&self, time: &Timestamp) -> String {
        format!("{:.2}", (format::millis_between(self.began_at, *time) / 1000.0).max(0.0))
    }
}

pub struct Console {
    pub address: String,
    pub text: String,
    pub is_cut: bool,
    /// A case of the Python tool has no console of its own.
    pub is_the_suites: bool,
}

impl Console {
    pub fn owner<'a>(folder: &Folder, path: &'a str, suite_run: Option<&'a str>) -> Option<&'a str> {
        [Some(path), suite_run].into_iter().flatten().find(|owner| has_file(folder, owner, CONSOLE_LOG))
    }

    pub fn read(folder: &Folder, owner: &str, is_the_suites: bool) -> Self {
        let mut text = masked_text(folder, owner, CONSOLE_LOG).unwrap_or_else(|why| why);
        let cut = text.ceil_char_boundary(text.len().saturating_sub(CONSOLE_BYTES_SHOWN));
        Self {
            address: address::file(owner, CONSOLE_LOG),
            text: text.split_off(cut),
            is_cut: cut > 0,
            is_the_suites,
        }
    }
}

/// With the key of each one's label.
pub fn case_texts(case: &Case) -> impl Iterator<Item = (&'static str, &str)> {
    let texts = [
        ("phase.preconditions", &case.preconditions),
        ("fact.case_steps", &case.steps),
        ("fact.expected", &case.expected_result),
        ("phase.postconditions", &case.postconditions),
    ];
    texts.into_iter().filter_map(|(key, text)| Some((key, text.as_deref()?)))
}

pub struct Details {
    pub errors: usize,
    /// Names and addresses.
    pub files: Vec<(String, String)>,
    pub meta: Option<String>,
}

impl Details {
    pub fn new(folder: &Folder, path: &str, opened: &OpenedRun) -> Self {
        let dir = folder.location.root.join(path);
        let names_in = |subfolder: &'static str| {
            let children = dir.join(subfolder).read_dir().into_iter().flatten().flatten();
            children.filter_map(move |child| Some(format!("{subfolder}{}", child.file_name().to_str()?)))
        };
        let mut names: Vec<_> = names_in("")
            .chain(names_in("log/"))
            .filter(|name| !name.ends_with(".lock") && has_file(folder, path, name))
            .collect();
        names.sort_by_key(|name| (name.contains('/'), name.clone()));
        let is_low_level =
            |event: &events::Event| matches!(&event.body, events::Body::DeviceOp(op) if op.low_level);
        Self {
            errors: opened.events.iter().filter(|event| is_error(event) && !is_low_level(event)).count(),
            files: names.into_iter().map(|name| (name.clone(), address::file(path, &name))).collect(),
            meta: masked_text(folder, path, "meta.json").ok(),
        }
    }
}

//! A zip of a run's or suite run's files, with every text masked. Unpacked, it opens in the viewer.

use std::io::{self, Seek, Write};
use std::path::Path;

use chrono::{Datelike, Timelike};
use events::RunFiles;
use runs::files_of;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Issue, Kind, Subject};

/// Only what is known goes: a run's folder may hold anything else. Raw layouts stay, as no mask knows their fields.
const TEXTS: [&str; 11] = [
    "trace.jsonl",
    "meta.json",
    "console.log",
    "feedback.jsonl",
    "hilog.txt",
    "faultlog.txt",
    "suite.jsonl",
    "report.json",
    "junit.xml",
    "trajectory.jsonl",
    "trajectory.json",
];
const TEXT_FOLDERS: [&str; 4] = ["device_state", "ui_states", "log", "formatted_device_state"];
const PICTURES: [&str; 5] = ["jpeg", "jpg", "png", "webp", "gif"];

pub struct Bundle<'a> {
    subject: &'a Subject,
    files: RunFiles,
    /// Each of these is a name among `files`.
    pub texts: Vec<String>,
    pub screenshots: Vec<String>,
    pub recordings: Vec<String>,
    /// Runs that cannot be read, and whose passwords are thus unknown.
    pub withheld: Vec<String>,
}

fn has_ending(name: &str, endings: &[&str]) -> bool {
    Path::new(name)
        .extension()
        .is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

impl<'a> Bundle<'a> {
    pub fn of(subject: &'a Subject, has_recordings: bool) -> Self {
        let mut bundle = Self {
            subject,
            files: files_of(&subject.path),
            texts: Vec::new(),
            screenshots: Vec::new(),
            recordings: Vec::new(),
            withheld: Vec::new(),
        };
        match &subject.kind {
            Kind::Run(opened) if opened.format.is_none() => bundle.withheld.push(subject.name()),
            Kind::Run(opened) if subject.path.is_file() => {
                let screens = opened
                    .run
                    .steps
                    .iter()
                    .filter_map(|step| step.screen.as_ref())
                    .chain(&opened.run.final_screen);
                let names = screens.filter_map(|seen| seen.what.screenshot.clone());
                bundle.screenshots = names.filter(|name| has_ending(name, &PICTURES)).collect();
                bundle.screenshots.sort();
                bundle.screenshots.dedup();
                bundle.texts.push(subject.name());
            }
            Kind::Run(_) => bundle.add_folder(""),
            Kind::SuiteRun(_, cases) => {
                bundle.add_folder("");
                for (name, is_readable) in cases {
                    if *is_readable {
                        bundle.add_folder(&format!("cases/{name}/"))
                    } else {
                        bundle.withheld.push(name.clone())
                    }
                }
            }
        }
        if !bundle.withheld.is_empty() {
            // The suite's own files repeat what its cases said.
            bundle.texts.retain(|name| name.starts_with("cases/"));
        }
        bundle.recordings.retain(|_| has_recordings);
        for names in [&mut bundle.texts, &mut bundle.screenshots, &mut bundle.recordings] {
            names.retain(|name| bundle.files.locate(name).is_ok());
        }
        bundle
    }

    fn add_folder(&mut self, prefix: &str) {
        let names_in = |folder: &str| {
            let children =
                self.files.dir().join(prefix).join(folder).read_dir().into_iter().flatten().flatten();
            let names = children
                .filter_map(|child| child.file_name().into_string().ok())
                .filter(|name| !name.starts_with('.'));
            let mut names: Vec<_> = names.map(|name| format!("{prefix}{folder}/{name}")).collect();
            names.sort();
            names
        };
        let in_folders =
            TEXT_FOLDERS.into_iter().flat_map(names_in).filter(|name| has_ending(name, &["json", "txt"]));
        self.texts.extend(TEXTS.iter().map(|name| format!("{prefix}{name}")).chain(in_folders));
        let media = names_in("screenshots");
        self.screenshots.extend(media.iter().filter(|name| has_ending(name, &PICTURES)).cloned());
        self.recordings.extend(media.into_iter().filter(|name| has_ending(name, &["mp4"])));
    }

    /// Of one of its `texts`.
    pub fn masked_text(&self, name: &str) -> io::Result<String> {
        Ok(self.subject.masked_document(name, &self.files.read_text(name)?))
    }

    /// `feedback_<folder>_<time>.zip`, in letters that GitHub leaves alone in a release's file.
    pub fn file_name(&self) -> String {
        let name =
            self.subject.name().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        format!("feedback_{name}_{}.zip", chrono::Local::now().format("%Y%m%d_%H%M%S"))
    }

    /// Everything lies under the folder's name, with the issue's text as `issue.md`.
    pub fn write(&self, issue: &Issue, out: impl Write + Seek) -> io::Result<()> {
        let (mut zip, folder) = (ZipWriter::new(out), self.subject.name());
        let now = chrono::Local::now();
        let [month, day, hour, minute] =
            [now.month(), now.day(), now.hour(), now.minute()].map(|part| part as u8);
        let now = zip::DateTime::from_date_and_time(now.year() as u16, month, day, hour, minute, 0)
            .unwrap_or_default();
        let mut add = |name: &str, method, bytes: &[u8]| {
            zip.start_file(
                format!("{folder}/{name}"),
                SimpleFileOptions::default().compression_method(method).last_modified_time(now),
            )?;
            zip.write_all(bytes)
        };
        let read_failure = |name: &String, error| io::Error::other(format!("{name} cannot be read: {error}"));
        add(
            "issue.md",
            CompressionMethod::Deflated,
            format!("# {}\n\n{}", issue.title, issue.body).as_bytes(),
        )?;
        for name in &self.texts {
            add(
                name,
                CompressionMethod::Deflated,
                self.masked_text(name).map_err(|error| read_failure(name, error))?.as_bytes(),
            )?;
        }
        for name in self.screenshots.iter().chain(&self.recordings) {
            add(
                name,
                CompressionMethod::Stored,
                &self.files.read(name).map_err(|error| read_failure(name, error))?,
            )?;
        }
        zip.finish()?.flush()
    }
}

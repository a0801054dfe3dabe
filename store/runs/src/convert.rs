//! Converts another agent's run to a folder in the current format, so that it can be pushed or put in a bug report.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use events::{
    BlockKind, Body, Elements, Event, PictureType, PromptBlock, RunFiles, Screen, ScreenSeen, encode_log,
};
use tempfile::TempDir;

use crate::layout::{ELEMENTS_FOLDER, FEEDBACK_LOG, SCREEN_TEXT_FOLDER, SCREENSHOTS_FOLDER, TRACE_LOG};
use crate::{Format, OpenedRun, files_of};

/// A redacted copy of a run in a temporary folder, which is deleted when this is dropped.
#[derive(Debug)]
pub struct ConvertedRun {
    _folder: TempDir,
    /// The run's folder. It has the name of the original folder or file.
    pub path: PathBuf,
}

impl ConvertedRun {
    /// Converts `opened`, which is the run at `path`. Returns `None` if its format needs no conversion.
    pub fn of(path: &Path, opened: &OpenedRun) -> io::Result<Option<Self>> {
        if !opened.format.is_some_and(Format::is_converted_to_share) {
            return Ok(None);
        }
        let folder = tempfile::tempdir()?;
        let target = folder.path().join(path.file_name().unwrap_or_default());
        for name in [SCREENSHOTS_FOLDER, ELEMENTS_FOLDER, SCREEN_TEXT_FOLDER] {
            fs::create_dir_all(target.join(name))?;
        }
        let mut writer = RunConverter {
            source: files_of(path),
            target: &target,
            pictures: HashMap::new(),
            new_hashes: HashMap::new(),
        };
        let mut events = opened.events.clone();
        for event in &mut events {
            writer.convert(event, opened.screens.get(&event.seq))?;
        }
        fs::write(target.join(TRACE_LOG), encode_log(events))?;
        if !opened.notes.is_empty() {
            fs::write(target.join(FEEDBACK_LOG), encode_log(opened.notes.clone()))?;
        }
        Ok(Some(Self { _folder: folder, path: target }))
    }
}

struct RunConverter<'a> {
    source: RunFiles,
    target: &'a Path,
    /// Maps the name of each picture to its name in the new folder, or to `None` if it cannot be read.
    pictures: HashMap<String, Option<String>>,
    /// Maps the old hash of each block of a prompt to its new one.
    new_hashes: HashMap<String, String>,
}

impl RunConverter<'_> {
    fn convert(&mut self, event: &mut Event, screen: Option<&Screen>) -> io::Result<()> {
        match &mut event.body {
            Body::RunStarted(started) => started.is_redacted = true,
            Body::ScreenSeen(seen) => {
                seen.screenshot =
                    seen.screenshot.as_deref().map(|name| self.copy_picture(name)).transpose()?.flatten();
                if let Some(screen) = screen {
                    self.write_screen(seen, screen, event.seq)?;
                }
            }
            Body::LlmRequested(request) => {
                for block in &mut request.prompt {
                    self.convert_block(block)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Each block gets the hash of its redacted text, because the old hash would let someone guess a secret.
    fn convert_block(&mut self, block: &mut PromptBlock) -> io::Result<()> {
        if let Some(mut text) = block.text.clone() {
            if block.kind == BlockKind::Image {
                text = Arc::from(self.copy_picture(&text)?.unwrap_or_default());
            }
            let converted = PromptBlock::new(&block.role, block.kind, &text);
            self.new_hashes.insert(block.hash.clone(), converted.hash.clone());
            *block = converted;
        } else if let Some(hash) = self.new_hashes.get(&block.hash) {
            block.hash.clone_from(hash);
        }
        Ok(())
    }

    fn copy_picture(&mut self, name: &str) -> io::Result<Option<String>> {
        if let Some(known) = self.pictures.get(name) {
            return Ok(known.clone());
        }
        let mut copy = None;
        if let Some(kind) = PictureType::of_name(name)
            && let Ok(bytes) = self.source.read(name)
        {
            let new_name = format!("{SCREENSHOTS_FOLDER}/{:04}.{kind}", self.pictures.len());
            fs::write(self.target.join(&new_name), bytes)?;
            copy = Some(new_name);
        }
        self.pictures.insert(name.to_owned(), copy.clone());
        Ok(copy)
    }

    fn write_screen(&self, seen: &mut ScreenSeen, screen: &Screen, seq: u64) -> io::Result<()> {
        let elements = Elements {
            screen_width: seen.width.unwrap_or(0),
            screen_height: seen.height.unwrap_or(0),
            coordinates_normalized: false,
            elements: screen.elements.clone(),
        };
        let elements_file = seen.elements_file.insert(format!("{ELEMENTS_FOLDER}/{seq:04}.json"));
        fs::write(self.target.join(elements_file), serde_json::to_vec(&elements)?)?;
        if let Some(text) = &screen.text {
            let text_file = seen.text_file.insert(format!("{SCREEN_TEXT_FOLDER}/{seq:04}.txt"));
            fs::write(self.target.join(text_file), text)?;
        }
        Ok(())
    }
}

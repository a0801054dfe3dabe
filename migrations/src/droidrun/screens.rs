//! Reads the screenshots and UI states of a run. The files of each kind are numbered in the order of capture.

use std::fs::File;
use std::io::Read;

use events::{Bounds, Element, Problem, RunFiles, Screen, ScreenSeen};
use serde_json::Value;

use crate::event_list::count_of;
use crate::read_problem;
use crate::screens::{parse_problem, screen_of_elements};

pub(super) const ELEMENTS_FOLDER: &str = "ui_states";
pub(super) const SCREENSHOTS_FOLDER: &str = "screenshots";

pub(super) struct CapturedScreen {
    pub seen: ScreenSeen,
    pub contents: Option<Screen>,
}

pub(super) fn read(files: &RunFiles, problems: &mut Vec<Problem>) -> Vec<CapturedScreen> {
    let screenshots = numbered_files(files, SCREENSHOTS_FOLDER, &["png", "jpg", "jpeg"]);
    let states = numbered_files(files, ELEMENTS_FOLDER, &["json"]);
    let read_screen = |position: usize| {
        let screenshot = screenshots.get(position);
        let elements = states.get(position).map(|name| read_elements(files, name));
        let elements = elements.and_then(|elements| elements.map_err(|problem| problems.push(problem)).ok());
        let size =
            screenshot.and_then(|name| size_of_png(files, name)).or_else(|| extent_of(elements.as_ref()?));
        let (width, height) = size.unzip();
        CapturedScreen {
            seen: ScreenSeen { screenshot: screenshot.cloned(), width, height, ..ScreenSeen::default() },
            contents: elements.map(screen_of_elements),
        }
    };
    (0..screenshots.len().max(states.len())).map(read_screen).collect()
}

/// Returns the files in `folder` whose names are numbers, in the order of those numbers.
fn numbered_files(files: &RunFiles, folder: &str, extensions: &[&str]) -> Vec<String> {
    let numbered = |child: std::fs::DirEntry| {
        let name = child.file_name().into_string().ok()?;
        let (number, _) = name.split_once('.').filter(|(_, extension)| extensions.contains(extension))?;
        Some((number.parse::<u64>().ok()?, format!("{folder}/{name}")))
    };
    let mut names: Vec<_> =
        files.dir().join(folder).read_dir().into_iter().flatten().flatten().filter_map(numbered).collect();
    names.sort();
    names.into_iter().map(|(_, name)| name).collect()
}

fn read_elements(files: &RunFiles, name: &str) -> Result<Vec<Element>, Problem> {
    let text = files.read_text(name).map_err(|error| read_problem(name, &error))?;
    let mut elements = Vec::new();
    add_elements(
        &serde_json::from_str(&text).map_err(|error| parse_problem(name, &error))?,
        0,
        &mut elements,
    );
    Ok(elements)
}

fn add_elements(nodes: &Value, depth: u32, elements: &mut Vec<Element>) {
    for node in nodes.as_array().into_iter().flatten() {
        let field = |name: &str| node[name].as_str().unwrap_or("");
        let (class, id) = (field("className"), field("resourceId"));
        // An element without a text has its id or its full class name in that place.
        let is_filler =
            |text: &&str| *text == id || text.strip_suffix(class).is_some_and(|rest| rest.ends_with('.'));
        elements.push(Element {
            index: count_of(&node["index"]).and_then(|index| index.try_into().ok()),
            depth,
            class: class.to_owned(),
            id: id.to_owned(),
            text: Some(field("text")).filter(|text| !is_filler(text)).unwrap_or("").to_owned(),
            bounds: Bounds::parse(field("bounds")).unwrap_or_default(),
            ..Element::default()
        });
        add_elements(&node["children"], depth + 1, elements);
    }
}

fn extent_of(elements: &[Element]) -> Option<(u32, u32)> {
    let furthest = |edge: fn(&Bounds) -> i32| {
        elements.iter().map(|element| edge(&element.bounds)).max()?.try_into().ok()
    };
    furthest(|bounds| bounds.right).zip(furthest(|bounds| bounds.bottom))
}

/// Reads the width and height from the header of a PNG.
fn size_of_png(files: &RunFiles, name: &str) -> Option<(u32, u32)> {
    let mut header = [0; 24];
    File::open(files.locate(name).ok()?.0).ok()?.read_exact(&mut header).ok()?;
    let number = |start: usize| Some(u32::from_be_bytes(*header[start..].first_chunk()?));
    number(16).zip(number(20)).filter(|_| header.starts_with(b"\x89PNG"))
}

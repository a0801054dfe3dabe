//! Finds the screenshots and elements of a task.

use std::collections::HashMap;

use events::{Bounds, Element, RunFiles, Screen, ScreenSeen};
use serde_json::Value;

use super::dump::MidsceneTask;
use crate::event_list::{count_of, text_of};
use crate::pictures::picture_name;
use crate::screens::screen_of_elements;

/// Turns a dump's reference to a picture into the name of one of the run's files.
pub(super) struct PictureFinder<'a> {
    pub files: &'a RunFiles,
    /// The name of the report's file.
    pub report: &'a str,
    pub by_id: &'a HashMap<String, String>,
}

impl PictureFinder<'_> {
    /// A reference is the picture itself, a path or an id. Each version of Midscene writes it differently.
    fn find(&self, reference: &Value) -> Option<String> {
        // An absolute path is not followed.
        let as_path = |path: &str| {
            let path = path.trim_start_matches("./");
            (RunFiles::is_plain_name(path) && !path.contains(':')).then(|| path.to_owned())
        };
        if let Some(text) = text_of(reference).or(text_of(&reference["base64"])) {
            return picture_name(text, self.report).or_else(|| as_path(text));
        }
        let id = text_of(&reference["id"]).or(text_of(&reference["$screenshot"]))?;
        let path = text_of(&reference["path"]).and_then(as_path);
        let embedded = || picture_name(self.by_id.get(id)?, self.report);
        let in_folder = || {
            let mut names =
                ["png", "jpeg", "jpg", "webp"].into_iter().map(|kind| format!("screenshots/{id}.{kind}"));
            names.find(|name| self.files.has(name))
        };
        path.clone().filter(|path| self.files.has(path)).or_else(embedded).or_else(in_folder).or(path)
    }

    /// Returns the screen that `task` began with, and its elements if the dump has them.
    pub fn screen_before(&self, task: &MidsceneTask) -> Option<(ScreenSeen, Option<Screen>)> {
        let recorded = || self.recorded(task, false);
        let Some(context) = &task.ui_context else {
            return Some((ScreenSeen { screenshot: Some(recorded()?), ..ScreenSeen::default() }, None));
        };
        let size = if context.shot_size.is_object() { &context.shot_size } else { &context.size };
        let length = |side: &str| count_of(&size[side])?.try_into().ok();
        let seen = ScreenSeen {
            page: text_of(&context.url).map(str::to_owned),
            width: length("width"),
            height: length("height"),
            screenshot: self
                .find(&context.screenshot)
                .or_else(|| self.find(&context.screenshot_base64))
                .or_else(recorded),
            ..ScreenSeen::default()
        };
        let mut elements = Vec::new();
        if let Some(tree) = context.tree.as_ref().and_then(|tree| serde_json::from_str(tree.get()).ok()) {
            add_elements(&tree, 0, &mut elements);
        }
        Some((seen, (!elements.is_empty()).then(|| screen_of_elements(elements))))
    }

    /// Returns the screenshot that was taken after `task`.
    pub fn screenshot_after(&self, task: &MidsceneTask) -> Option<String> {
        self.recorded(task, true)
    }

    fn recorded(&self, task: &MidsceneTask, is_after: bool) -> Option<String> {
        let was_after =
            |record: &Value| record["timing"].as_str().is_some_and(|timing| timing.starts_with("after"));
        let record = task.recorder.as_array()?.iter().rfind(|record| was_after(record) == is_after)?;
        self.find(&record["screenshot"])
    }
}

pub(super) fn bounds_of(rect: &Value) -> Option<Bounds> {
    let number = |name: &str| rect[name].as_f64();
    let (left, top) = (number("left")?, number("top")?);
    let (right, bottom) = (left + number("width")?, top + number("height")?);
    Some(Bounds { left: left as i32, top: top as i32, right: right as i32, bottom: bottom as i32 })
}

fn add_elements(tree: &Value, mut depth: u32, elements: &mut Vec<Element>) {
    let node = &tree["node"];
    if let Some(bounds) = bounds_of(&node["rect"]) {
        let attribute = |name: &str| text_of(&node["attributes"][name]);
        let class = match attribute("nodeType").unwrap_or("") {
            "BUTTON Node" => "Button",
            "FORM_ITEM Node" => "TextField",
            "TEXT Node" => "Text",
            other => other.trim_end_matches(" Node"),
        };
        let is_password = attribute("type") == Some("password");
        elements.push(Element {
            index: count_of(&node["indexId"]).and_then(|index| index.try_into().ok()),
            depth,
            class: class.to_owned(),
            id: attribute("id").unwrap_or("").to_owned(),
            text: text_of(&node["content"]).filter(|_| !is_password).unwrap_or("").to_owned(),
            placeholder: attribute("placeholder").map(str::to_owned),
            bounds,
            ..Element::default()
        });
        depth += 1;
    }
    for child in tree["children"].as_array().into_iter().flatten() {
        add_elements(child, depth, elements);
    }
}

//! The selected step: its screenshot in the middle pane, and its details in the right pane.

use std::collections::HashSet;

use askama::Template;
use events::{
    BlockKind, Bounds, LlmCall, PromptBlock, RunFiles, Screen, ScreenKeys, ScreenSeen, Step, Timed, ToolName,
    ToolUse,
};
use runs::OpenedRun;

use super::details::ScreenRecording;
use super::step_list::have_same_content;
use super::timeline::{TimelineRow, build_timeline};
use super::{NoteView, notes_of};
use crate::overlay::Overlay;
use crate::page::Page;
use crate::runs_folder::RunsFolder;
use crate::step_summary::StepSummary;
use crate::thumbnails::Screenshot;
use crate::{format, urls};

events::string_enum! {
    /// The values of the `screen` parameter, which chooses what the middle pane shows.
    ScreenTab {
        /// The screenshot from the start of the step.
        Before = "before",
        /// The screenshot from the start of the step, with the action drawn on it.
        Action = "action",
        /// The screenshot from the start of the next step, or from the end of the run.
        After = "after",
        /// The video of the screen.
        Recording = "recording",
    }
}

impl ScreenTab {
    /// The tabs that every step has.
    pub(crate) const SCREENSHOTS: [Self; 3] = [Self::Before, Self::Action, Self::After];
}

/// The two panes that the script replaces when the user moves to another step.
#[derive(Template)]
#[template(path = "run/step.html", blocks = ["phone", "details"])]
pub(crate) struct StepPanes<'a> {
    pub page: &'a Page,
    pub path: &'a str,
    pub view: &'a StepView<'a>,
}

pub(crate) struct StepView<'a> {
    pub step: &'a Step,
    /// The time from the start of the run to the start of the step.
    pub elapsed: String,
    pub screen_tabs: &'static [ScreenTab],
    pub screen_tab: ScreenTab,
    /// The screenshot for `screen_tab`.
    pub screenshot: Screenshot,
    pub overlay: Option<Overlay>,
    /// The step has no screenshot of its own, so `screenshot` is that of the step before it.
    pub shows_previous_screenshot: bool,
    /// The step acted on the phone, but the screen stayed the same.
    pub is_unchanged: bool,
    /// The key with which the search page finds other runs that showed this screen.
    pub screen_key: Option<String>,
    pub tool_calls: Vec<(StepSummary, &'a ToolUse)>,
    pub calls: Vec<CallView<'a>>,
    pub timeline: Vec<TimelineRow>,
    /// The milliseconds spent on reading the screen, on the model, on acting and on waiting.
    pub time_split: [(&'static str, Option<f64>); 4],
    /// Each line of the screen text, with the bounds of its element if it has one.
    pub screen_lines: Vec<(&'a str, Option<Bounds>)>,
    /// The step's events as JSON.
    pub events: Vec<String>,
    pub notes: Vec<NoteView<'a>>,
}

impl<'a> StepView<'a> {
    pub fn new(folder: &RunsFolder, path: &str, opened: &'a OpenedRun, step: &'a Step, page: &Page) -> Self {
        let run = &opened.run;
        let index = run.steps.partition_point(|other| other.number < step.number);
        let earlier_steps = &run.steps[..index];
        let before = step.screen.as_ref();
        let after = run.steps.get(index + 1).map_or(run.final_screen.as_ref(), |next| next.screen.as_ref());

        let has_recording = ScreenRecording::find(folder, path, run, page).is_some();
        let screen_tabs = if has_recording { ScreenTab::ALL } else { &ScreenTab::SCREENSHOTS };
        let requested_tab = ScreenTab::parse(page.parameter("screen"));
        let screen_tab = requested_tab.filter(|tab| screen_tabs.contains(tab)).unwrap_or(ScreenTab::Action);

        // A run that is stopped as stuck may take no screenshot in its last step, and its page opens on that step.
        let previous = earlier_steps.last().and_then(|previous| previous.screen.as_ref());
        let shows_previous_screenshot =
            screen_tab != ScreenTab::After && !has_screenshot(before) && has_screenshot(previous);
        let shown = match screen_tab {
            ScreenTab::After => after,
            _ if shows_previous_screenshot => previous,
            _ => before,
        };

        let files = folder.resolve_files(path);
        let screen = before.and_then(|seen| opened.screen(seen));
        let elements = screen.map_or(&[][..], |screen| &screen.elements);
        let has_acted = step.device_ops.iter().any(|op| op.value.acts);
        let listed_tools = step.tools.iter().filter(|tool| !is_accepted_checkpoint(tool));
        let events = opened.events.iter().filter(|event| event.step == Some(step.number));
        Self {
            step,
            elapsed: format::elapsed(run.started_at(), step.started_at),
            screen_tabs,
            screen_tab,
            screenshot: Screenshot::find(files.as_ref(), path, shown.map(|seen| &seen.value)),
            overlay: if screen_tab == ScreenTab::After { None } else { Overlay::of_step(step) },
            shows_previous_screenshot,
            is_unchanged: has_acted && have_same_content(opened, after, before),
            screen_key: before.and_then(|seen| ScreenKeys::of(&seen.value, elements)).map(|keys| keys.screen),
            tool_calls: listed_tools.map(|tool| (StepSummary::of_call(&tool.call, page), tool)).collect(),
            calls: step.llm_calls.iter().map(|call| CallView::new(call, earlier_steps)).collect(),
            timeline: build_timeline(step, page),
            time_split: step.time_split(),
            screen_lines: screen.map(screen_lines).unwrap_or_default(),
            events: events.filter_map(|event| serde_json::to_string(event).ok()).collect(),
            notes: notes_of(opened).filter(|note| note.step == Some(step.number)).collect(),
        }
    }

    pub fn shows_action(&self) -> bool {
        self.screen_tab == ScreenTab::Action
    }
}

pub(super) fn has_screenshot(seen: Option<&Timed<ScreenSeen>>) -> bool {
    seen.is_some_and(|seen| seen.value.screenshot.is_some())
}

/// Returns true for a `checkpoint` call that was accepted. The page shows its verdict in place of the call.
fn is_accepted_checkpoint(tool: &ToolUse) -> bool {
    tool.call.tool() == Some(ToolName::Checkpoint)
        && tool.outcome.as_ref().is_some_and(|outcome| outcome.has_succeeded())
}

/// Splits the screen text into lines. A line that starts with an element's index gets that element's bounds.
fn screen_lines(screen: &Screen) -> Vec<(&str, Option<Bounds>)> {
    let bounds_of = |line: &str| {
        let (index, _) = line.trim_start().split_once(". ")?;
        let index = index.parse().ok()?;
        screen.elements.iter().find(|element| element.index == Some(index)).map(|element| element.bounds)
    };
    screen.text.as_deref().unwrap_or("").lines().map(|line| (line, bounds_of(line))).collect()
}

/// A model call, compared with the last call that an earlier step made in the same role.
pub(crate) struct CallView<'a> {
    pub call: &'a LlmCall,
    /// Each block of the prompt, and whether the previous call had that block too.
    pub blocks: Vec<(&'a PromptBlock, bool)>,
    /// The index of the first block that differs from the previous call. The provider's prompt cache
    /// cannot help from there on.
    pub first_change: Option<usize>,
}

impl<'a> CallView<'a> {
    fn new(call: &'a LlmCall, earlier_steps: &'a [Step]) -> Self {
        let mut earlier_calls = earlier_steps.iter().flat_map(|step| &step.llm_calls);
        let previous = earlier_calls.rfind(|other| other.role == call.role);
        let previous_prompt = previous.map_or(&[][..], |previous| &previous.prompt);
        let previous_hashes: HashSet<_> = previous_prompt.iter().map(|block| &block.hash).collect();
        let common_prefix =
            previous_prompt.iter().zip(&call.prompt).take_while(|(old, new)| old.hash == new.hash).count();
        let has_changed = previous.is_some() && common_prefix < call.prompt.len();
        Self {
            call,
            blocks: call.prompt.iter().map(|block| (block, previous_hashes.contains(&block.hash))).collect(),
            first_change: has_changed.then_some(common_prefix),
        }
    }

    /// Returns the URL of a block's image, if the block names an image file of the run at `path`.
    pub fn image_url(&self, path: &str, block: &PromptBlock) -> Option<String> {
        let name = block.text.as_deref()?;
        (block.kind == BlockKind::Image && RunFiles::is_plain_name(name)).then(|| urls::file(path, name))
    }
}

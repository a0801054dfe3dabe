//! One step: the phone in the middle, and the details at the right.

use std::collections::HashSet;

use askama::Template;
use events::{
    Block, BlockKind, Bounds, Element, LlmCall, RunFiles, ScreenSeen, Step, Timed, Timestamp, ToolUse,
};
use runs::{OpenedRun, files_of};

use super::film::{content_key, image};
use super::overlay::Overlay;
use super::sentence::{self, Sentence};
use super::{Note, notes};
use crate::folder::Folder;
use crate::page::Page;
use crate::{address, format};

pub const SCREEN_TABS: [&str; 3] = ["before", "action", "after"];

/// What the arrow keys replace.
#[derive(Template)]
#[template(path = "run/step.html", blocks = ["phone", "details"])]
pub struct StepPanes<'a> {
    pub page: &'a Page,
    pub path: &'a str,
    pub view: &'a StepView<'a>,
}

pub struct StepView<'a> {
    pub step: &'a Step,
    pub offset: String,
    /// `before`, `action`, `after` and, if there is one, `recording`.
    pub screen_tabs: Vec<&'static str>,
    pub screen_tab: &'static str,
    /// The screenshot for that tab, or the name of one that is gone.
    pub image: Option<Result<String, String>>,
    pub overlay: Option<Overlay>,
    pub shows_earlier_screen: bool,
    pub is_unchanged: bool,
    pub screen_key: Option<String>,
    pub actions: Vec<(Sentence, &'a ToolUse)>,
    pub calls: Vec<CallView<'a>>,
    pub bars: Vec<Bar>,
    /// Milliseconds spent to perceive, in the model, to act and to wait.
    pub time_split: [(&'static str, Option<f64>); 4],
    pub screen_lines: Vec<(&'a str, Option<Bounds>)>,
    pub events: Vec<String>,
    pub notes: Vec<Note<'a>>,
}

pub struct CallView<'a> {
    pub call: &'a LlmCall,
    /// Each with whether the call before had it too.
    pub blocks: Vec<(&'a Block, bool)>,
    /// The position of the first block that the call before did not have there, and so where its cache ends.
    pub first_change: Option<usize>,
}

pub struct Bar {
    pub kind: &'static str,
    pub label: String,
    pub detail: String,
    pub duration_ms: Option<f64>,
    pub span: format::Span,
    pub ok: bool,
}

impl<'a> StepView<'a> {
    pub fn new(
        folder: &Folder,
        path: &str,
        opened: &'a OpenedRun,
        step: &'a Step,
        page: &Page,
        has_recording: bool,
    ) -> Self {
        let run = &opened.run;
        let position = run.steps.partition_point(|other| other.number < step.number);
        let after =
            run.steps.get(position + 1).map_or(run.final_screen.as_ref(), |next| next.screen.as_ref());
        let mut screen_tabs = SCREEN_TABS.to_vec();
        screen_tabs.extend(has_recording.then_some("recording"));
        let screen_tab =
            screen_tabs.iter().copied().find(|tab| *tab == page.parameter("screen")).unwrap_or("action");
        let shown = if screen_tab == "after" { after } else { step.screen.as_ref() };
        // A run that is stopped as stuck may take no last screenshot, and that is the step it opens on.
        let has_picture = |seen: &&Timed<ScreenSeen>| seen.what.screenshot.is_some();
        let stand_in =
            run.steps[..position].last().and_then(|before| before.screen.as_ref()).filter(has_picture);
        let stand_in = stand_in.filter(|_| screen_tab != "after" && shown.filter(has_picture).is_none());
        let screen = step.screen.as_ref().and_then(|seen| opened.screen(seen));
        let acted = step.device_ops.iter().any(|op| op.what.acts);
        let own_events = opened.events.iter().filter(|event| event.step == Some(step.number));
        Self {
            step,
            offset: format::offset(run.started_at(), step.started_at),
            screen_tabs,
            screen_tab,
            image: image(
                &files_of(&folder.location.root.join(path)),
                path,
                stand_in.or(shown).map(|seen| &seen.what),
            ),
            shows_earlier_screen: stand_in.is_some(),
            overlay: Overlay::of(step).filter(|_| screen_tab != "after"),
            screen_key: step.screen.as_ref().and_then(|seen| {
                Some(
                    events::ScreenKeys::of(&seen.what, screen.map_or(&[], |screen| &screen.elements))?.screen,
                )
            }),
            is_unchanged: acted
                && content_key(opened, after)
                    .is_some_and(|key| Some(key) == content_key(opened, step.screen.as_ref())),
            // A checkpoint that was accepted is shown as its verdict.
            actions: step
                .tools
                .iter()
                .filter(|tool| {
                    tool.call.name != "checkpoint" || tool.outcome.as_ref().is_none_or(|outcome| !outcome.ok)
                })
                .map(|tool| (sentence::of_call(&tool.call, page), tool))
                .collect(),
            calls: step.llm_calls.iter().map(|call| CallView::new(call, &run.steps[..position])).collect(),
            bars: bars(step, page),
            time_split: step.time_split(),
            screen_lines: screen
                .iter()
                .flat_map(|screen| screen_lines(screen.text.as_deref().unwrap_or(""), &screen.elements))
                .collect(),
            events: own_events.filter_map(|event| serde_json::to_string(event).ok()).collect(),
            notes: notes(opened).filter(|note| note.step == Some(step.number)).collect(),
        }
    }
}

impl<'a> CallView<'a> {
    fn new(call: &'a LlmCall, earlier_steps: &'a [Step]) -> Self {
        let before = earlier_steps
            .iter()
            .rev()
            .flat_map(|step| step.llm_calls.iter().rev())
            .find(|other| other.role == call.role);
        let repeated: HashSet<_> =
            before.iter().flat_map(|before| &before.prompt).map(|block| &block.hash).collect();
        let alike = before.map(|before| {
            before.prompt.iter().zip(&call.prompt).take_while(|(old, new)| old.hash == new.hash).count()
        });
        Self {
            call,
            first_change: alike.filter(|alike| *alike < call.prompt.len()),
            blocks: call.prompt.iter().map(|block| (block, repeated.contains(&block.hash))).collect(),
        }
    }

    pub fn image_address(&self, path: &str, block: &Block) -> Option<String> {
        let name = block
            .text
            .as_deref()
            .filter(|name| block.kind == BlockKind::Image && RunFiles::is_plain_name(name))?;
        Some(address::file(path, name))
    }
}

/// A line that begins with an element's number has that element's bounds.
fn screen_lines<'a>(text: &'a str, elements: &[Element]) -> Vec<(&'a str, Option<Bounds>)> {
    let bounds = |line: &str| {
        let index = line.trim_start().split_once(". ")?.0.parse().ok()?;
        elements.iter().find(|element| element.index == Some(index)).map(|element| element.bounds)
    };
    text.lines().map(|line| (line, bounds(line))).collect()
}

fn bars(step: &Step, page: &Page) -> Vec<Bar> {
    let bar = |kind, label, detail, start: Timestamp, duration_ms, ok| {
        (start, Bar { kind, label, detail, duration_ms, ok, span: format::Span { x: 0.0, width: 0.0 } })
    };
    let calls = step.llm_calls.iter().map(|call| {
        let label = call.role.clone().unwrap_or_else(|| page.t("fact.model").into_owned());
        let detail = call
            .failure
            .as_ref()
            .map(|failure| failure.error.clone())
            .or(call.model.clone())
            .unwrap_or_default();
        bar("model", label, detail, call.started_at, call.duration_ms(), call.failure.is_none())
    });
    let ops = step.device_ops.iter().map(|op| {
        let args = Some(op.what.args.as_str()).filter(|_| op.what.acts).unwrap_or("");
        let detail = op.what.error.as_deref().unwrap_or(args).to_owned();
        bar(
            if op.what.acts { "act" } else { "perceive" },
            op.what.op.clone(),
            detail,
            op.at,
            op.what.duration_ms,
            op.what.ok,
        )
    });
    let mut bars: Vec<_> = calls.chain(ops).collect();
    bars.sort_by_key(|(start, _)| *start);
    let since_start = |start| format::millis_between(step.started_at, start);
    let ends = bars.iter().map(|(start, bar)| since_start(*start) + bar.duration_ms.unwrap_or(0.0));
    let whole_ms = ends.fold(step.duration_ms.unwrap_or(0.0), f64::max);
    let placed = |(start, bar): (Timestamp, Bar)| Bar {
        span: format::Span::new(since_start(start), bar.duration_ms.unwrap_or(0.0), whole_ms),
        ..bar
    };
    bars.into_iter().map(placed).collect()
}

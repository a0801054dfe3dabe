//! A run as the things that it did, each with the screen that it faced.
//!
//! Waiting, scrolling and note-taking differ between any two runs, so they are not moments of their own.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::LazyLock;

use events::{DeviceNoticeKind, Element, ElementRole, PhaseName, ScreenKeys, Step, ToolCalled};
use regex::Regex;
use runs::OpenedRun;

/// Aligning takes the product of the two lengths. Later actions are left unaligned.
const MOST_MOMENTS: usize = 3000;

/// Times, dates, ages and serial numbers, which differ between any two runs.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\d{1,2}:\d\d(:\d\d)?|\d{4}[-/年]\d{1,2}[-/月]\d{1,2}|\d{1,2}月\d{1,2}日|\d{6,}|\d+\s*(\w+ ago|(秒|分钟|小时|天)前)";
    Regex::new(pattern).expect("the pattern is valid")
});
static BADGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*[(（]\d+[)）]").expect("the pattern is valid"));

pub(super) struct Line {
    pub text: String,
    /// The text without what is volatile.
    pub key: String,
    /// Its place, in which another run may show another text.
    pub slot: u64,
    pub is_in_a_list: bool,
}

#[derive(Default)]
pub(super) struct View {
    pub lines: Vec<Line>,
    pub keys: HashSet<String>,
    pub content: u64,
    /// The names of the elements that can be acted on.
    targets: HashSet<String>,
}

pub(super) struct Moment {
    pub step: u32,
    /// The step at which this screen came up, before any waiting or scrolling.
    pub arrived: u32,
    pub page: u64,
    pub view: Rc<View>,
    /// The page and the action together.
    pub deed: u64,
    pub target: Option<String>,
    pub typed: Option<String>,
    /// It is the run's last look, at which it gave its verdict or was stopped.
    pub is_last: bool,
    /// It followed another call of the same reply, so its screen was not recorded.
    pub is_blind: bool,
    pub has_scrolled: bool,
    pub has_dialog: bool,
    /// Toasts and crashes, since the moment before.
    pub notices: Vec<String>,
}

impl Moment {
    /// The same screen, but for a few lines.
    pub fn looks_like(&self, other: &Self) -> bool {
        let shared = self.view.keys.intersection(&other.view.keys).count();
        self.page == other.page && 10 * shared >= 7 * self.view.keys.len().max(other.view.keys.len())
    }

    /// Whether what `other` did could have been done here.
    pub fn allows_the_deed_of(&self, other: &Self) -> bool {
        let is_offered =
            |name| self.view.targets.contains(name) || (other.has_scrolled && !self.has_scrolled);
        self.page == other.page && !self.has_dialog && other.target.as_ref().is_none_or(is_offered)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn key_of(text: &str) -> String {
    VOLATILE.replace_all(text.trim(), "#").to_lowercase()
}

/// Its first text: the later ones are details, such as a price or a count.
fn name_of(element: &Element) -> String {
    key_of(&BADGE.replace_all(element.label().split(" | ").next().unwrap_or(""), ""))
}

impl View {
    fn of(elements: &[Element], page: u64) -> Self {
        let (mut view, mut skipped_below, mut list_depth) = (Self::default(), None, None);
        for element in elements {
            if skipped_below.is_some_and(|depth| element.depth > depth) {
                continue;
            }
            let is_passing = element.role.is_system_overlay();
            skipped_below = is_passing.then_some(element.depth);
            list_depth = list_depth.filter(|depth| element.depth > *depth);
            if !is_passing {
                view.add(element, page, list_depth.is_some());
            }
            list_depth = list_depth.or(element.scrollable.then_some(element.depth));
        }
        view.content = hash(view.lines.iter().map(|line| &line.key).collect::<Vec<_>>());
        view
    }

    fn add(&mut self, element: &Element, page: u64, is_in_a_list: bool) {
        self.targets.extend((!element.disabled).then(|| name_of(element)));
        // A banner keeps its place from page to page, while each list is its own page's.
        let place = element.id.is_empty().then_some((is_in_a_list.then_some(page), element.bounds.top));
        let states = [(element.checked == Some(true), "checked"), (element.disabled, "disabled")];
        let states = states
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, state)| format!("{} ({state})", element.label()));
        let texts = element.text.split(" | ").filter(|text| !text.trim().is_empty()).map(str::to_owned);
        for (position, text) in texts.chain(states).enumerate() {
            let (key, slot) = (key_of(&text), hash((&element.class, &element.id, place, position)));
            self.keys.insert(key.clone());
            self.lines.push(Line { text, key, slot, is_in_a_list });
        }
    }
}

/// What a call does, however the model named its target. `None` if it only looks or waits.
fn action_of(call: &ToolCalled, step: &Step) -> Option<String> {
    let args = call.args.to_value();
    let target = call.target.as_ref().map(name_of);
    Some(match call.name.as_str() {
        "wait" | "swipe" | "scroll" | "scroll_to" | "remember" | "checkpoint" | "complete" => return None,
        "type" | "type_at" => format!("type {} {target:?}", args["text"]),
        "open_app" => {
            let started = step.device_ops.iter().find(|op| op.what.op == "start_app");
            format!(
                "open {}",
                started.map_or_else(|| args["text"].clone(), |op| op.what.args.to_value()["package"].take())
            )
        }
        name => {
            let verb = name.trim_end_matches("_at").trim_end_matches("_area").trim_end_matches("_text");
            format!("{verb} {}", target.unwrap_or_else(|| args.to_string()))
        }
    })
}

/// Both only scrolled, say, and on the same page.
pub(super) fn are_alike_and_idle(one: &Step, other: &Step) -> bool {
    let idling = |step: &Step| {
        let names = step
            .tools
            .iter()
            .map(|tool| action_of(&tool.call, step).is_none().then(|| tool.call.name.clone()));
        Some((page_of(step, &[]), names.collect::<Option<Vec<_>>>()?))
    };
    idling(one).is_some_and(|what| Some(what) == idling(other))
}

fn page_of(step: &Step, elements: &[Element]) -> u64 {
    let Some(seen) = step.screen.as_ref().map(|seen| &seen.what) else { return 0 };
    let name = seen.page.clone().or_else(|| Some(ScreenKeys::of(seen, elements)?.screen));
    hash((step.phase == Some(PhaseName::Preconditions), &seen.app, name))
}

/// Up to the verdict: tidying up afterwards explains nothing.
pub(super) fn moments(opened: &OpenedRun) -> Vec<Moment> {
    let last = opened.run.deciding_step().map_or(0, |step| step.number);
    let (mut moments, mut notices) = (Vec::new(), Vec::new());
    let (mut arrival, mut scrolled_page, mut dialog_content) = (None, None, None);
    for step in opened.run.steps.iter().take_while(|step| step.number <= last) {
        let screen = step.screen.as_ref().and_then(|seen| opened.screen(seen));
        let elements = screen.map_or(&[][..], |screen| &screen.elements);
        let page = page_of(step, elements);
        let view = Rc::new(View::of(elements, page));
        for notice in step.device_notices.iter().map(|notice| &notice.what) {
            if notice.kind == DeviceNoticeKind::Dialog {
                dialog_content = Some(view.content);
            } else {
                notices.push(format!("{}: {}", notice.kind, notice.text.as_deref().unwrap_or("")));
            }
        }
        let has_dialog = dialog_content == Some(view.content)
            || elements.iter().any(|element| element.role == ElementRole::Dialog)
            || screen.is_some_and(|screen| screen.has_dialog);
        let arrived = arrival.filter(|(_, on)| *on == page).map_or(step.number, |(number, _)| number);
        scrolled_page = scrolled_page.filter(|scrolled| *scrolled == page);

        let done = step.tools.iter().filter(|tool| tool.outcome.as_ref().is_none_or(|outcome| outcome.ok));
        let mut deeds: Vec<_> =
            done.filter_map(|tool| Some((action_of(&tool.call, step)?, Some(&tool.call)))).collect();
        let is_last = step.number == last && deeds.is_empty();
        deeds.extend(is_last.then(|| (String::new(), None)));
        arrival = deeds.is_empty().then_some((arrived, page));
        for (position, (action, call)) in deeds.into_iter().enumerate() {
            moments.push(Moment {
                step: step.number,
                arrived,
                page,
                view: view.clone(),
                deed: hash((page, action)),
                target: call.and_then(|call| call.target.as_ref()).map(name_of),
                typed: call.and_then(|call| call.args.to_value()["text"].as_str().map(key_of)),
                is_last,
                is_blind: position > 0 || elements.is_empty(),
                has_scrolled: scrolled_page.is_some(),
                has_dialog,
                notices: std::mem::take(&mut notices),
            });
        }
        if step.tools.iter().any(|tool| matches!(&*tool.call.name, "swipe" | "scroll" | "scroll_to")) {
            scrolled_page = Some(page);
        }
        if moments.len() >= MOST_MOMENTS {
            break;
        }
    }
    moments
}

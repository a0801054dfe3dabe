//! The page of a run or case.

mod checks;
mod details;
mod film;
mod lists;
mod overlay;
mod report;
pub mod sentence;
mod step;

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;
use events::{Body, CheckpointJudged, NoteAdded, Problem, Run, Status, Timestamp, Totals};
pub use film::{Frame, frames};
use film::{PhaseRows, phase_rows};
use lists::{CallList, EventList};
use runs::{OpenedRun, Review, suite_run_of};
use step::{StepPanes, StepView};

use crate::folder::{Folder, blocking};
use crate::page::{Page, Paging, render};
use crate::parting::{Compared, Parting};
use crate::{address, format, live};

const SCREENS_A_PAGE: usize = 120;
/// A browser skips so many steps at a time while they are out of sight. `run.css` has their size.
const STRETCH: usize = 50;

/// The part of the page under the tabs.
enum Tab<'a> {
    Steps(Vec<PhaseRows<'a>>, Option<Box<StepView<'a>>>),
    Screens(Paging),
    Events(EventList),
    Calls(CallList<'a>),
    Console(details::Console),
    Details(details::Details),
}

impl Tab<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Steps(..) => "steps",
            Self::Screens(_) => "screens",
            Self::Events(_) => "events",
            Self::Calls(_) => "calls",
            Self::Console(_) => "console",
            Self::Details(_) => "details",
        }
    }
}

pub struct Note<'a> {
    step: Option<u32>,
    written_at: Timestamp,
    note: &'a NoteAdded,
}

fn notes(opened: &OpenedRun) -> impl Iterator<Item = Note<'_>> {
    opened.notes.iter().filter_map(|event| match &event.body {
        Body::NoteAdded(note) => Some(Note { step: event.step, written_at: event.ts, note }),
        _ => None,
    })
}

#[derive(Template)]
#[template(path = "run/page.html", blocks = ["tab"])]
struct RunPage<'a> {
    page: &'a Page,
    folder: &'a Folder,
    path: &'a str,
    opened: &'a OpenedRun,
    run: &'a Run,
    totals: Totals,
    suite_run: Option<String>,
    problems: Vec<Problem>,
    notes: Vec<Note<'a>>,
    frames: Vec<Frame>,
    recording: Option<details::Recording>,
    has_console: bool,
    /// The names of the phone's logs that a failed case kept.
    device_logs: Vec<&'static str>,
    parting: Option<Parting>,
    review: Review,
    markdown: String,
    version: String,
    tab: Tab<'a>,
}

impl RunPage<'_> {
    fn title(&self) -> &str {
        self.run.started.goal.as_deref().unwrap_or(self.path)
    }

    /// With the number of the step whose screen is the evidence.
    fn checkpoints(&self) -> Vec<(u32, &CheckpointJudged)> {
        self.run
            .parts()
            .flat_map(|step| step.checkpoints.iter().map(|judged| (step.number, &judged.what)))
            .collect()
    }

    fn replay_checks(&self) -> Vec<checks::CheckList> {
        checks::of(self.opened, self.page)
    }

    /// The run that this replays, if a link can lead there.
    fn original_in_sight(&self) -> Option<&str> {
        let id = self.run.started.replay_of.as_ref()?.run_id.as_deref();
        id.filter(|id| !self.page.is_file && self.folder.resolve(id).is_some())
    }

    fn selected_step(&self) -> u32 {
        if let Tab::Steps(_, Some(view)) = &self.tab { view.step.number } else { 0 }
    }

    fn tabs(&self) -> Vec<(&'static str, Option<usize>)> {
        let screens = self.frames.iter().filter(|frame| frame.image.is_some()).count();
        let mut tabs = vec![
            ("steps", Some(self.run.steps.len())),
            ("screens", Some(screens)),
            ("calls", Some(self.totals.llm_calls as usize)),
            ("events", Some(self.opened.events.len())),
        ];
        tabs.extend(self.has_console.then_some(("console", None)));
        tabs.push(("details", None));
        tabs
    }

    fn feedback_command(&self) -> String {
        format!(
            "harmonyrun feedback {}",
            export::shell_argument(&self.folder.resolve(self.path).unwrap_or_default())
        )
    }

    fn steps_sql(&self) -> String {
        address::sql(&format!(
            "SELECT * FROM steps WHERE run_id = {} ORDER BY step",
            address::sql_literal(self.path)
        ))
    }
}

pub async fn page(State(folder): State<Arc<Folder>>, Path(path): Path<String>, page: Page) -> Response {
    blocking(move || {
        let path = path.trim_end_matches('/');
        if let Err(why) = folder.fetch(|archive| archive.bring(path)) {
            return page.unreachable(why);
        }
        let version = live::version_of(&folder, path);
        match folder.open_run(path) {
            Some(opened) => respond(&folder, path, &opened, &page, version),
            None => page.not_found(path),
        }
    })
    .await
}

fn respond(folder: &Folder, path: &str, opened: &OpenedRun, page: &Page, version: String) -> Response {
    if page.parameter("part") == "step" {
        return asked_step(folder, path, opened, page)
            .map_or_else(|| page.not_found(path), |view| render(&StepPanes { page, path, view: &view }));
    }
    render(&RunPage::new(folder, path, opened, page, version))
}

/// The page, and by name each part of it that a reader can ask for.
pub fn in_parts(
    folder: &Folder,
    path: &str,
    opened: &OpenedRun,
    page: &Page,
) -> askama::Result<(String, Vec<(String, String)>)> {
    let mut whole = RunPage::new(folder, path, opened, page, String::new());
    let (html, mut parts) = (whole.render()?, Vec::new());
    for (name, _) in whole.tabs().into_iter().skip(1) {
        whole.tab = Tab::new(folder, path, opened, &page.asking("tab", name));
        parts.push((format!("tab {name}"), whole.as_tab().render()?));
    }
    for step in &opened.run.steps {
        for screen in step::SCREEN_TABS {
            let view = StepView::new(folder, path, opened, step, &page.asking("screen", screen), false);
            let panes = StepPanes { page, path, view: &view };
            parts.push((format!("phone {} {screen}", step.number), panes.as_phone().render()?));
            if screen == "action" {
                parts.push((format!("details {}", step.number), panes.as_details().render()?));
            }
        }
    }
    Ok((html, parts))
}

/// A saved page does without, as a recording would make it too large to pass around.
fn recording(folder: &Folder, path: &str, run: &Run, page: &Page) -> Option<details::Recording> {
    details::Recording::find(folder, path, run).filter(|_| !page.is_file)
}

fn asked_step<'a>(
    folder: &Folder,
    path: &str,
    opened: &'a OpenedRun,
    page: &Page,
) -> Option<Box<StepView<'a>>> {
    let run = &opened.run;
    let asked = page.parameter("step").parse().ok().and_then(|number| run.step(number));
    let step =
        asked.or(if run.status() == Status::Running { run.steps.last() } else { run.deciding_step() })?;
    Some(Box::new(StepView::new(
        folder,
        path,
        opened,
        step,
        page,
        recording(folder, path, run, page).is_some(),
    )))
}

fn suite_run_at(folder: &Folder, path: &str) -> Option<String> {
    suite_run_of(&folder.location.root.join(path)).map(|dir| folder.relative(dir))
}

impl<'a> Tab<'a> {
    fn new(folder: &Folder, path: &str, opened: &'a OpenedRun, page: &Page) -> Self {
        let (run, suite_run) = (&opened.run, suite_run_at(folder, path));
        match (page.parameter("tab"), details::Console::owner(folder, path, suite_run.as_deref())) {
            ("screens", _) => Self::Screens(Paging::new(page, "page", SCREENS_A_PAGE, run.steps.len())),
            ("events", _) => Self::Events(EventList::new(opened, page)),
            ("calls", _) => Self::Calls(CallList::new(run, page)),
            ("console", Some(owner)) => Self::Console(details::Console::read(folder, owner, owner != path)),
            ("details", _) => Self::Details(details::Details::new(folder, path, opened)),
            _ => {
                let view = asked_step(folder, path, opened, page);
                Self::Steps(phase_rows(opened, page, view.as_ref().map(|view| view.step)), view)
            }
        }
    }
}

impl<'a> RunPage<'a> {
    fn new(
        folder: &'a Folder,
        path: &'a str,
        opened: &'a OpenedRun,
        page: &'a Page,
        version: String,
    ) -> Self {
        let (run, suite_run) = (&opened.run, suite_run_at(folder, path));
        let frames = frames(folder, path, run, &run.steps);
        let missing = frames
            .iter()
            .filter_map(|frame| Some(Problem::in_file(frame.missing_image.as_ref()?, "is missing")));
        let was_pruned = frames.iter().all(|frame| frame.image.is_none())
            && !folder.location.root.join(path).join("screenshots").exists();
        let failed_case = suite_run
            .as_deref()
            .zip(run.started.case.as_ref())
            .filter(|_| opened.reviewed_status() == Status::Failed);
        let siblings =
            failed_case.map(|(suite_run, case)| folder.siblings(suite_run, &[&case.case_id], false));
        Self {
            page,
            folder,
            path,
            opened,
            run,
            totals: run.totals(),
            has_console: details::Console::owner(folder, path, suite_run.as_deref()).is_some(),
            problems: opened.problems.iter().cloned().chain(missing.filter(|_| !was_pruned)).collect(),
            notes: notes(opened).collect(),
            recording: recording(folder, path, run, page),
            device_logs: ["hilog.txt", "faultlog.txt"]
                .into_iter()
                .filter(|name| details::has_file(folder, path, name))
                .collect(),
            parting: siblings.and_then(|siblings| {
                Parting::from_latest_pass(folder, page, &siblings, Compared { path, opened })
            }),
            review: opened.review(),
            markdown: report::markdown(path, run, page),
            tab: Tab::new(folder, path, opened, page),
            suite_run,
            frames,
            version,
        }
    }
}

/// Whether the run went wrong at `step`, or the step's own calls did.
fn is_problem(run: &Run, step: &events::Step) -> bool {
    let went_wrong = matches!(run.status(), Status::Failed | Status::Error);
    step.ok() == Some(false)
        || step.llm_calls.iter().any(|call| call.failure.is_some())
        || step.checkpoints.iter().any(|judged| !judged.what.passed)
        || (went_wrong && run.deciding_step().is_some_and(|deciding| deciding.number == step.number))
}

//! The Spans tab, which shows the nested spans of a trace on a timeline.

use std::collections::HashMap;

use events::{LlmCall, Run, SpanKind, SpanRecorded, Step, Timestamp, ToolUse};

use super::span_details::SpanDetails;
use crate::bars::BarExtent;
use crate::format::{self, millis_between};
use crate::page::Page;

/// The browser skips the layout of a chunk of rows that is off screen. `spans.css` gives a chunk's height.
pub(super) const ROWS_PER_CHUNK: usize = 100;
/// `spans.css` indents this many levels. Deeper rows still fold correctly.
const MAX_INDENT: usize = 12;
/// In a longer list, the sub-agents begin folded.
const MAX_ROWS_UNFOLDED: usize = 200;
/// The timeline is labelled at these percentages of the run's duration.
const AXIS_MARKS: [u8; 5] = [0, 25, 50, 75, 100];

/// The call that a span stands for, with its step.
#[derive(Clone, Copy)]
pub(super) enum SpanCall<'a> {
    Model(&'a Step, &'a LlmCall),
    Tool(&'a Step, &'a ToolUse),
}

pub(super) struct SpanRow<'a> {
    pub span: &'a SpanRecorded,
    pub started_at: Timestamp,
    pub call: Option<SpanCall<'a>>,
    /// The row's position among all rows.
    pub position: usize,
    parent: Option<usize>,
    pub depth: usize,
    /// The span is not an agent's, has not failed, and has no such span below it.
    is_noise: bool,
    /// The span or one below it has failed.
    pub has_failure: bool,
    /// The input and output tokens of the calls at and below this span, if any reported them.
    pub tokens: Option<u64>,
    pub extent: BarExtent,
    pub has_children: bool,
    pub begins_folded: bool,
}

impl SpanRow<'_> {
    pub fn indent(&self) -> usize {
        self.depth.min(MAX_INDENT)
    }

    pub fn has_failed(&self) -> bool {
        self.span.ok == Some(false)
    }

    /// Returns the model of a call, unless the span's name has it already.
    pub fn model(&self) -> Option<&str> {
        let Some(SpanCall::Model(_, call)) = self.call else { return None };
        call.model.as_deref().filter(|model| !self.span.name.contains(model))
    }
}

/// All the spans of a run. Each is followed by those below it, in order of their start.
pub(super) struct SpanList<'a> {
    pub rows: Vec<SpanRow<'a>>,
}

impl<'a> SpanList<'a> {
    pub fn new(run: &'a Run) -> Self {
        let mut calls = HashMap::new();
        for step in run.steps_with_outside() {
            calls.extend(
                step.llm_calls.iter().map(|call| (call.call_id.as_str(), SpanCall::Model(step, call))),
            );
            calls.extend(
                step.tools.iter().map(|tool| (tool.call.call_id.as_str(), SpanCall::Tool(step, tool))),
            );
        }
        let (run_start, run_ms) = (run.started_at().unwrap_or_default(), axis_length_ms(run));
        let mut rows: Vec<SpanRow> = Vec::with_capacity(run.spans.len());
        for (index, parent) in nesting_order(run) {
            let (span, started_at) = (&run.spans[index].value, run.spans[index].at);
            let call = calls.get(span.span_id.as_str()).copied();
            let usage =
                if let Some(SpanCall::Model(_, call)) = call { call.usage() } else { Default::default() };
            rows.push(SpanRow {
                span,
                started_at,
                call,
                position: rows.len(),
                parent,
                depth: parent.map_or(0, |parent| rows[parent].depth + 1),
                is_noise: span.kind == SpanKind::Other && span.ok != Some(false),
                has_failure: span.ok == Some(false),
                tokens: sum(usage.input_tokens, usage.output_tokens),
                extent: BarExtent::new(
                    millis_between(run_start, started_at),
                    span.duration_ms.unwrap_or(0.0),
                    run_ms,
                ),
                has_children: false,
                begins_folded: false,
            });
        }
        for position in (0..rows.len()).rev() {
            let SpanRow { parent: Some(parent), is_noise, has_failure, tokens, .. } = rows[position] else {
                continue;
            };
            let parent = &mut rows[parent];
            parent.is_noise &= is_noise;
            parent.has_failure |= has_failure;
            parent.tokens = sum(parent.tokens, tokens);
        }
        Self { rows }
    }

    pub fn find(&self, span_id: &str) -> Option<&SpanRow<'a>> {
        self.rows.iter().find(|row| row.span.span_id == span_id)
    }
}

fn sum(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    left.into_iter().chain(right).reduce(u64::saturating_add)
}

fn axis_length_ms(run: &Run) -> f64 {
    let start = run.started_at().unwrap_or_default();
    let ends =
        run.spans.iter().map(|span| millis_between(start, span.at) + span.value.duration_ms.unwrap_or(0.0));
    ends.fold(0.0, f64::max)
}

/// Returns the index of each span in `run.spans`, with the position of its parent in the result. A span whose parent is
/// missing is at the top, and so is the first span of a cycle.
fn nesting_order(run: &Run) -> Vec<(usize, Option<usize>)> {
    let indexes: HashMap<_, _> =
        run.spans.iter().enumerate().map(|(index, span)| (span.value.span_id.as_str(), index)).collect();
    let mut children = vec![Vec::new(); run.spans.len()];
    let mut tops = Vec::new();
    for (index, span) in run.spans.iter().enumerate() {
        match span.value.parent_id.as_deref().and_then(|parent| indexes.get(parent)) {
            Some(&parent) => children[parent].push(index),
            None => tops.push(index),
        }
    }
    let mut order = Vec::with_capacity(run.spans.len());
    let mut is_listed = vec![false; run.spans.len()];
    for top in tops.into_iter().chain(0..run.spans.len()) {
        let mut unlisted = vec![(top, None)];
        while let Some((index, parent)) = unlisted.pop() {
            if !std::mem::replace(&mut is_listed[index], true) {
                unlisted.extend(children[index].iter().rev().map(|child| (*child, Some(order.len()))));
                order.push((index, parent));
            }
        }
    }
    order
}

pub(super) struct SpansTab<'a> {
    pub rows: Vec<SpanRow<'a>>,
    /// The number of spans that are shown only with the parameter `spans=all`.
    pub noise_count: usize,
    pub shows_noise: bool,
    /// Each mark of the timeline has its position in percent and its label.
    pub axis_marks: [(u8, String); AXIS_MARKS.len()],
    pub selected_position: usize,
    pub details_html: String,
}

impl<'a> SpansTab<'a> {
    /// Selects the span that the `span` parameter names, or else the innermost of the first failure, or the first
    /// span that has content. Returns `None` if the run has no spans.
    pub fn new(run: &'a Run, path: &str, page: &Page) -> Option<Self> {
        let list = SpanList::new(run);
        let first_failure = list
            .rows
            .iter()
            .filter(|row| row.has_failed() && row.span.kind != SpanKind::Other)
            .reduce(|outer, row| if row.parent == Some(outer.position) { row } else { outer });
        let has_content = |row: &&SpanRow| row.call.is_some() || row.span.input.is_some();
        let first = list
            .rows
            .iter()
            .find(has_content)
            .or(list.rows.iter().find(|row| !row.is_noise))
            .or(list.rows.first());
        let selected = list.find(page.parameter("span")).or(first_failure).or(first)?;
        let (selected_position, details_html) =
            (selected.position, SpanDetails::new(run, selected, path, page).to_string());
        let shows_noise = page.is_saved_report || page.parameter("spans") == "all" || selected.is_noise;

        let mut rows = list.rows;
        let noise_count = rows.iter().filter(|row| row.is_noise).count();
        rows.retain(|row| shows_noise || !row.is_noise);
        mark_folds(&mut rows);
        let run_ms = axis_length_ms(run);
        let axis_marks =
            AXIS_MARKS.map(|percent| (percent, format::duration(run_ms * f64::from(percent) / 100.0)));
        Some(Self { rows, noise_count, shows_noise, axis_marks, selected_position, details_html })
    }
}

/// The script unfolds the rows above the selected span.
fn mark_folds(rows: &mut [SpanRow]) {
    let is_long = rows.len() > MAX_ROWS_UNFOLDED;
    let mut outer_agent_depth = None;
    for index in 0..rows.len() {
        let depth = rows[index].depth;
        rows[index].has_children = rows.get(index + 1).is_some_and(|next| next.depth > depth);
        outer_agent_depth.take_if(|outer| *outer >= depth);
        if rows[index].span.kind == SpanKind::Agent {
            rows[index].begins_folded = is_long && outer_agent_depth.is_some();
            outer_agent_depth.get_or_insert(depth);
        }
    }
}

#[cfg(test)]
mod tests {
    use events::Timed;

    use super::*;

    /// Each span is given as its id, its parent's id and its kind. An id that ends in `!` has failed.
    fn run_of(spans: &[(&str, &str, SpanKind)]) -> Run {
        let to_span = |(id, parent, kind): &(&str, &str, SpanKind)| {
            let ok = id.ends_with('!').then_some(false);
            let value = SpanRecorded {
                span_id: (*id).into(),
                parent_id: Some((*parent).into()),
                kind: *kind,
                ok,
                ..SpanRecorded::default()
            };
            Timed { seq: 0, at: Timestamp::default(), value }
        };
        let mut run = Run::default();
        run.spans = spans.iter().map(to_span).collect();
        run
    }

    #[track_caller]
    fn check(run: &Run, url: &'static str, expected: &str) {
        let tab = SpansTab::new(run, "run", &Page::at(url)).unwrap();
        let describe = |row: &SpanRow| {
            let mark = if row.position == tab.selected_position { "*" } else { "" };
            format!("{}{}{mark}", ">".repeat(row.depth), row.span.span_id)
        };
        assert_eq!(tab.rows.iter().map(describe).collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn spans_are_nested_and_noise_is_shown_only_when_asked_for() {
        use SpanKind::{Agent, Model, Other, Tool};
        let run = run_of(&[
            ("root", "", Other),
            ("agent!", "root", Agent),
            ("queue", "root", Other),
            ("orphan", "missing", Model),
            ("tool!", "agent!", Tool),
            ("http", "tool!", Other),
            ("a", "b", Model),
            ("b", "a", Model),
        ]);
        check(&run, "/", "root >agent! >>tool!* orphan a >b");
        check(&run, "/?span=b", "root >agent! >>tool! orphan a >b*");
        check(&run, "/?spans=all", "root >agent! >>tool!* >>>http >queue orphan a >b");
    }

    #[test]
    fn only_the_sub_agents_of_a_long_trace_begin_folded() {
        let ids: Vec<_> = (0..MAX_ROWS_UNFOLDED).map(|number| number.to_string()).collect();
        let mut spans = vec![
            ("main", "", SpanKind::Agent),
            ("helper", "main", SpanKind::Agent),
            ("next", "", SpanKind::Agent),
        ];
        spans.extend(ids.iter().map(|id| (id.as_str(), "helper", SpanKind::Model)));
        for (count, expected) in [(10, vec![]), (spans.len(), vec!["helper"])] {
            let run = run_of(&spans[..count]);
            let rows = SpansTab::new(&run, "run", &Page::at("/")).unwrap().rows;
            let folded: Vec<_> =
                rows.iter().filter(|row| row.begins_folded).map(|row| &row.span.span_id).collect();
            assert_eq!(folded, expected);
        }
    }
}

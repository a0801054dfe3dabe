//! Links the spans of a trace to their parents, and finds which model spans are calls of their own.
//!
//! One call is often reported by several libraries. The innermost span counts, and the others are its *wrappers*.

use std::collections::HashMap;

use events::SpanKind;

use super::Span;

/// A span is compared with at most this many spans that begin during it.
const MAX_OVERLAPS_COMPARED: usize = 256;

pub(super) struct SpanTree<'a> {
    /// The spans in order of their start. Of two that start together, the longer one is first.
    pub nodes: Vec<SpanNode<'a>>,
}

pub(super) struct SpanNode<'a> {
    pub span: &'a Span,
    pub kind: SpanKind,
    /// The position of the parent. It is `None` if the parent is missing, and for one span of each cycle.
    pub parent: Option<usize>,
    /// The span stands for a model call that no other span reports more closely.
    pub is_call: bool,
    /// The span has the sum of the usage of the calls below it, which report none themselves.
    pub is_sum: bool,
    /// The positions of the call's wrappers, from the inside out. They may have content that the call lacks.
    pub wrappers: Vec<usize>,
}

impl<'a> SpanTree<'a> {
    pub fn new(spans: &'a [Span]) -> Self {
        let mut sorted: Vec<_> = spans.iter().collect();
        sorted.sort_unstable_by_key(|span| (span.start_nanos, std::cmp::Reverse(span.end_nanos), span.id));
        let positions: HashMap<_, _> =
            sorted.iter().enumerate().map(|(position, span)| (span.id, position)).collect();
        let to_node = |span: &'a Span| {
            let kind = span.kind();
            // An agent's span may carry the sum of its calls, which counts only if nothing below it does.
            let is_call =
                kind == SpanKind::Model || (kind != SpanKind::Tool && span.usage().input_tokens.is_some());
            let parent = span.parent_id.and_then(|id| positions.get(&id).copied());
            SpanNode { span, kind, parent, is_call, is_sum: false, wrappers: Vec::new() }
        };
        let mut tree = Self { nodes: sorted.into_iter().map(to_node).collect() };
        let order = tree.break_cycles();
        tree.find_nested_wrappers(&order);
        tree.find_wrappers_side_by_side();
        tree
    }

    /// Returns the positions in an order in which each parent comes before its children.
    fn break_cycles(&mut self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut visited_from = vec![None; self.nodes.len()];
        for first in 0..self.nodes.len() {
            let path_start = order.len();
            let mut next = Some(first);
            while let Some(position) = next.filter(|position| visited_from[*position].is_none()) {
                visited_from[position] = Some(first);
                order.push(position);
                next = self.nodes[position].parent;
                if next.is_some_and(|parent| visited_from[parent] == Some(first)) {
                    self.nodes[position].parent = None;
                }
            }
            order[path_start..].reverse();
        }
        order
    }

    fn find_nested_wrappers(&mut self, parents_first: &[usize]) {
        #[derive(Clone, Copy, Default)]
        struct CallsBelow {
            /// The number of calls that are not inside a tool, and one of them.
            direct: usize,
            example: usize,
            has_usage: bool,
        }
        let mut below = vec![CallsBelow::default(); self.nodes.len()];
        for &position in parents_first.iter().rev() {
            let mut calls = below[position];
            let SpanNode { span, kind, parent, is_call, .. } = self.nodes[position];
            if is_call && kind == SpanKind::Model && calls.direct == 1 {
                self.nodes[position].is_call = false;
                self.nodes[calls.example].wrappers.push(position);
            } else if is_call && (calls.direct > 0 || (kind != SpanKind::Model && calls.has_usage)) {
                self.nodes[position].is_call = false;
                self.nodes[position].is_sum = !calls.has_usage && span.usage().is_reported();
            } else if is_call {
                calls = CallsBelow { direct: 1, example: position, ..calls };
            }
            calls.has_usage |= is_call && span.usage().is_reported();
            if let Some(parent) = parent {
                // A model call inside a tool belongs to the tool, even if the tool's span is below a model span.
                if kind != SpanKind::Tool && calls.direct > 0 {
                    below[parent].direct += calls.direct;
                    below[parent].example = calls.example;
                }
                below[parent].has_usage |= calls.has_usage;
            }
        }
    }

    /// Two libraries may each report a call without one span being below the other.
    fn find_wrappers_side_by_side(&mut self) {
        let is_model_call =
            |position: &usize| self.nodes[*position].is_call && self.nodes[*position].kind == SpanKind::Model;
        let calls: Vec<_> = (0..self.nodes.len()).filter(is_model_call).collect();
        for (rank, &outer) in calls.iter().enumerate() {
            let span = self.nodes[outer].span;
            let later = calls[rank + 1..].iter().take(MAX_OVERLAPS_COMPARED);
            let mut overlapping =
                later.take_while(|inner| self.nodes[**inner].span.start_nanos <= span.end_nanos);
            let is_free = |inner: &SpanNode| {
                inner.wrappers.iter().all(|wrapper| self.nodes[*wrapper].span.scope != span.scope)
            };
            if let Some(&inner) = overlapping
                .find(|inner| is_same_call(span, self.nodes[**inner].span) && is_free(&self.nodes[**inner]))
            {
                self.nodes[outer].is_call = false;
                let further = std::mem::take(&mut self.nodes[outer].wrappers);
                self.nodes[inner].wrappers.extend([outer].into_iter().chain(further));
            }
        }
    }

    /// Returns the span of the call at `position`, followed by its wrappers.
    pub fn spans_of_call(&self, position: usize) -> Vec<&'a Span> {
        let positions = [&position].into_iter().chain(&self.nodes[position].wrappers);
        positions.map(|position| self.nodes[*position].span).collect()
    }

    /// Returns the position of the nearest span at or above each span for which `is_wanted` is true.
    pub fn nearest_above(&self, is_wanted: impl Fn(&SpanNode) -> bool) -> Vec<Option<usize>> {
        let mut nearest: Vec<Option<Option<usize>>> = vec![None; self.nodes.len()];
        for first in 0..self.nodes.len() {
            let mut path = Vec::new();
            let mut next = Some(first);
            let found = loop {
                let Some(position) = next else { break None };
                if let Some(known) = nearest[position] {
                    break known;
                }
                path.push(position);
                if is_wanted(&self.nodes[position]) {
                    break Some(position);
                }
                next = self.nodes[position].parent;
            };
            for position in path {
                nearest[position] = Some(found);
            }
        }
        nearest.into_iter().map(Option::flatten).collect()
    }
}

/// One library may name the model with its date, or with its provider before it.
fn is_same_call(outer: &Span, inner: &Span) -> bool {
    let are_alike = |left: &str, right: &str| left.contains(right) || right.contains(left);
    let is_same_model = outer.model().zip(inner.model()).is_some_and(|(left, right)| are_alike(left, right));
    let inputs = || outer.usage().input_tokens.zip(inner.usage().input_tokens);
    outer.scope != inner.scope
        && inner.end_nanos <= outer.end_nanos
        && is_same_model
        && inputs().is_none_or(|(left, right)| left == right)
}

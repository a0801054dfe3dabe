//! Prints `tracing` events as lines on stderr. Among the debug lines, it also prints how long each span took.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use console::style;
use events::Problem;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

const OUR_CRATES: &str = "analysis config device events export farm harmonyrun index llm mcp migrations otlp \
    query remote_api replay runner runs runtime skills user_files viewer";
const MAX_PROBLEMS: usize = 5;

static SHOWS_DEBUG: AtomicBool = AtomicBool::new(false);

struct StderrLayer;

struct SpanTimer {
    /// The names and fields of the span and its parents, the outermost first.
    label: String,
    started_at: Instant,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for StderrLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id).filter(|_| SHOWS_DEBUG.load(Ordering::Relaxed)) else { return };
        let parent =
            span.parent().and_then(|parent| Some(parent.extensions().get::<SpanTimer>()?.label.clone()));
        let mut label = parent.map(|parent| parent + " > ").unwrap_or_default() + span.name();
        attributes
            .record(&mut |field: &Field, value: &dyn fmt::Debug| label += &format!(" {field}={value:?}"));
        span.extensions_mut().insert(SpanTimer { label, started_at: Instant::now() });
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let timer = context.span(&id).and_then(|span| span.extensions_mut().remove::<SpanTimer>());
        let Some(SpanTimer { label, started_at }) = timer else { return };
        let millis = started_at.elapsed().as_secs_f64() * 1e3;
        super::print_labelled(style("debug:").dim(), &format!("{label} took {millis:.1} ms"));
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if *event.metadata().level() > Level::INFO && !SHOWS_DEBUG.load(Ordering::Relaxed) {
            return;
        }
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => text.insert_str(0, &format!("{value:?}")),
            name => text += &format!(" {name}={value:?}"),
        });
        let label = match *event.metadata().level() {
            Level::ERROR => style("error:").red().bold(),
            Level::WARN => style("warning:").yellow().bold(),
            Level::INFO => style("note:").cyan().bold(),
            _ => style("debug:").dim(),
        };
        super::print_labelled(label, &text);
    }
}

/// Starts printing diagnostics. Those of other libraries are left out, because their debug lines could hold a key.
pub fn show_diagnostics() {
    let ours = Targets::new().with_targets(OUR_CRATES.split(' ').map(|name| (name, Level::DEBUG)));
    _ = tracing_subscriber::registry().with(ours).with(StderrLayer).try_init();
}

pub fn show_debug_lines(shows: bool) {
    SHOWS_DEBUG.store(shows, Ordering::Relaxed);
}

/// Prints the first few of `problems`, which are the first of `total` problems.
pub fn warn_about_problems(problems: &[Problem], total: usize) {
    for problem in problems.iter().take(MAX_PROBLEMS) {
        tracing::warn!("{problem}");
    }
    if total > MAX_PROBLEMS {
        let query = "SELECT run_id, problems FROM runs WHERE problems IS NOT NULL";
        tracing::warn!("and {} more; to list them, use the query: {query}", total - MAX_PROBLEMS);
    }
}

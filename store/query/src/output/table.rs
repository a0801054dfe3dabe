//! Aligned columns for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::grid::{Heading, Row};

/// Widths are taken from this many rows; later rows are written as they come.
const MEASURED_ROWS: usize = 2000;
const NARROWEST_SHORTENED: usize = 28;
/// One long text should not pad every other row to its length.
const WIDEST_PADDED: usize = 120;
const GAP: &str = "  ";

/// `text` with its control characters spelt out, so that a screen's text cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escaped = text.chars().map(|letter| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.to_string() }
    });
    escaped.collect::<String>().into()
}

pub(super) struct TableWriter<W> {
    out: W,
    headings: Vec<Heading>,
    terminal_width: Option<usize>,
    waiting: Vec<Row>,
    widths: Option<Vec<usize>>,
}

impl<W: Write> TableWriter<W> {
    pub fn new(out: W, headings: Vec<Heading>, terminal_width: Option<usize>) -> Self {
        Self { out, headings, terminal_width, waiting: Vec::new(), widths: None }
    }

    pub fn add(&mut self, mut rows: Vec<Row>) -> io::Result<()> {
        self.waiting.append(&mut rows);
        if self.widths.is_some() || self.waiting.len() >= MEASURED_ROWS {
            self.write_waiting()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write_waiting()?;
        Ok(self.out)
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        let mut rows = std::mem::take(&mut self.waiting);
        let widths = self.widths.take().unwrap_or_else(|| {
            let widths = self.measure(&rows);
            let names = self.headings.iter().map(|heading| Some(heading.name.clone())).collect();
            rows.splice(0..0, [names, widths.iter().map(|width| Some("─".repeat(*width))).collect()]);
            widths
        });
        for row in &rows {
            let cells = row
                .iter()
                .zip(&self.headings)
                .zip(&widths)
                .map(|((cell, heading), width)| self.fit(shown(cell), heading, *width));
            let line = cells.collect::<Vec<_>>().join(GAP);
            writeln!(self.out, "{}", line.trim_end())?;
        }
        self.widths = Some(widths);
        Ok(())
    }

    fn measure(&self, rows: &[Row]) -> Vec<usize> {
        let widest = |(position, heading): (usize, &Heading)| {
            rows.iter()
                .map(|row| shown(&row[position]).width())
                .fold(heading.name.width(), usize::max)
                .min(WIDEST_PADDED)
        };
        let mut widths: Vec<_> = self.headings.iter().enumerate().map(widest).collect();
        let Some(room) = self.terminal_width.map(|width| width.saturating_sub(GAP.len() * widths.len()))
        else {
            return widths;
        };
        while widths.iter().sum::<usize>() > room {
            let shortenable =
                widths.iter_mut().zip(&self.headings).filter(|(_, heading)| may_shorten(heading));
            match shortenable.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST_SHORTENED => *widest -= 1,
                _ => break,
            }
        }
        widths
    }

    fn fit(&self, text: Cow<str>, heading: &Heading, width: usize) -> String {
        let mut text = text.into_owned();
        if self.terminal_width.is_some() && may_shorten(heading) && text.width() > width {
            let mut used = 0;
            let fits = |letter: &char| {
                used += letter.width().unwrap_or(0);
                used < width
            };
            text = text.chars().take_while(fits).chain(['…']).collect();
        }
        let padding = " ".repeat(width.saturating_sub(text.width()));
        if heading.is_number { padding + &text } else { text + &padding }
    }
}

/// An id is there to be copied, and half a number is a wrong one.
fn may_shorten(heading: &Heading) -> bool {
    !heading.is_number && !heading.name.ends_with("_id") && heading.name != "path"
}

fn shown(cell: &Option<String>) -> Cow<'_, str> {
    cell.as_deref().map_or("NULL".into(), printable)
}

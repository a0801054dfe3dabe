//! Writes rows as aligned columns for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::grid::{ColumnHeader, Row};

/// The columns' widths are measured on this many rows. Later rows are written as they arrive.
const MEASURED_ROWS: usize = 2000;
const MIN_SHORTENED_WIDTH: usize = 28;
/// A column is padded to at most this width, so that one long text does not widen every other row.
const MAX_PADDED_WIDTH: usize = 120;
const GAP: &str = "  ";

/// Escapes the control characters in `text`, so that text from a phone's screen cannot control the terminal.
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
    headers: Vec<ColumnHeader>,
    terminal_width: Option<usize>,
    buffered: Vec<Row>,
    /// The columns' widths, once the header has been written.
    widths: Option<Vec<usize>>,
}

impl<W: Write> TableWriter<W> {
    pub fn new(out: W, headers: Vec<ColumnHeader>, terminal_width: Option<usize>) -> Self {
        Self { out, headers, terminal_width, buffered: Vec::new(), widths: None }
    }

    pub fn add(&mut self, mut rows: Vec<Row>) -> io::Result<()> {
        self.buffered.append(&mut rows);
        if self.widths.is_some() || self.buffered.len() >= MEASURED_ROWS {
            self.write_buffered()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write_buffered()?;
        Ok(self.out)
    }

    fn write_buffered(&mut self) -> io::Result<()> {
        let rows = std::mem::take(&mut self.buffered);
        let widths = match self.widths.take() {
            Some(widths) => widths,
            None => {
                let widths = self.measure(&rows);
                self.write_header(&widths)?;
                widths
            }
        };
        for row in &rows {
            self.write_row(row, &widths)?;
        }
        self.widths = Some(widths);
        Ok(())
    }

    fn write_header(&mut self, widths: &[usize]) -> io::Result<()> {
        let names: Row = self.headers.iter().map(|header| Some(header.name.clone())).collect();
        let rules: Row = widths.iter().map(|width| Some("─".repeat(*width))).collect();
        self.write_row(&names, widths)?;
        self.write_row(&rules, widths)
    }

    fn write_row(&mut self, row: &Row, widths: &[usize]) -> io::Result<()> {
        let mut cells = Vec::new();
        for ((cell, header), width) in row.iter().zip(&self.headers).zip(widths) {
            cells.push(self.fit(cell_text(cell), header, *width));
        }
        writeln!(self.out, "{}", cells.join(GAP).trim_end())
    }

    /// Returns each column's width. The widest text columns are narrowed until the table fits the terminal.
    fn measure(&self, rows: &[Row]) -> Vec<usize> {
        let widest = |(position, header): (usize, &ColumnHeader)| {
            rows.iter()
                .map(|row| cell_text(&row[position]).width())
                .fold(header.name.width(), usize::max)
                .min(MAX_PADDED_WIDTH)
        };
        let mut widths: Vec<_> = self.headers.iter().enumerate().map(widest).collect();
        let Some(available) = self.terminal_width.map(|width| width.saturating_sub(GAP.len() * widths.len()))
        else {
            return widths;
        };
        while widths.iter().sum::<usize>() > available {
            let shortenable = widths.iter_mut().zip(&self.headers).filter(|(_, header)| may_shorten(header));
            match shortenable.map(|(width, _)| width).max() {
                Some(widest) if *widest > MIN_SHORTENED_WIDTH => *widest -= 1,
                _ => break,
            }
        }
        widths
    }

    /// Shortens or pads `text` to `width` terminal columns.
    fn fit(&self, text: Cow<str>, header: &ColumnHeader, width: usize) -> String {
        let mut text = text.into_owned();
        if self.terminal_width.is_some() && may_shorten(header) && text.width() > width {
            let mut used = 0;
            let fits = |letter: &char| {
                used += letter.width().unwrap_or(0);
                used < width
            };
            text = text.chars().take_while(fits).chain(['…']).collect();
        }
        let padding = " ".repeat(width.saturating_sub(text.width()));
        if header.is_number { padding + &text } else { text + &padding }
    }
}

/// Returns false for ids and paths, which users copy, and for numbers, which would become wrong.
fn may_shorten(header: &ColumnHeader) -> bool {
    !header.is_number && !header.name.ends_with("_id") && header.name != "path"
}

fn cell_text(cell: &Option<String>) -> Cow<'_, str> {
    cell.as_deref().map_or("NULL".into(), printable)
}

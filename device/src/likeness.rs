//! Whether two screenshots look the same.

use events::{Elements, STATUS_BAR_CLASS};
use image::RgbImage;

use crate::{Annotation, Picture};

/// Across the shorter side. A cell is about the size of a letter's stroke, so that JPEG's noise evens out and a small icon does not.
const CELLS: u32 = 90;
/// Of 255, in any colour of any cell.
const MOST_DIFFERENCE: u8 = 20;

impl Picture {
    /// Whether `screenshot`, whose screen has `elements`, looks like `recorded` but for the status bar.
    /// That may be the phone's own picture, or a model's, which is smaller and may have boxes on it.
    pub fn look_alike(
        recorded: &[u8],
        screenshot: &[u8],
        elements: &Elements,
        annotation: Annotation,
    ) -> bool {
        let decode = |jpeg: &[u8]| image::load_from_memory(jpeg).ok().map(|picture| picture.into_rgb8());
        let Some(recorded) = decode(recorded) else { return false };
        let bar = elements
            .elements
            .iter()
            .find(|element| element.class == STATUS_BAR_CLASS && element.bounds.top <= 0);
        let bar_share =
            bar.map_or(0.0, |bar| f64::from(bar.bounds.bottom) / f64::from(elements.screen_height.max(1)));
        let is_like = |jpeg: &[u8]| decode(jpeg).is_some_and(|now| are_alike(&recorded, &now, bar_share));
        let as_for_a_model = |marks| Self::of(screenshot, marks).is_ok_and(|picture| is_like(&picture.jpeg));
        as_for_a_model(Some((elements, annotation))) || as_for_a_model(None) || is_like(screenshot)
    }
}

fn are_alike(one: &RgbImage, other: &RgbImage, ignored_share: f64) -> bool {
    let (width, height) = one.dimensions();
    let cell = (width.min(height) / CELLS).max(1);
    let cells = |picture| image::imageops::thumbnail(picture, width / cell, height / cell);
    let ignored_rows = (ignored_share * f64::from(height / cell)).ceil() as usize;
    one.dimensions() == other.dimensions() && {
        let (one, other) = (cells(one), cells(other));
        let mut colours = one.iter().zip(other.iter()).skip(ignored_rows * one.width() as usize * 3);
        colours.all(|(one, other)| one.abs_diff(*other) <= MOST_DIFFERENCE)
    }
}

//! Whether two screenshots look the same.

use events::{Bounds, ElementRole, Elements};
use image::RgbImage;

use crate::picture::scale_bounds;
use crate::{Annotation, Picture, Size};

/// Across the shorter side. A cell is about the size of a letter's stroke, so that JPEG's noise evens out and a small icon does not.
const CELLS_ACROSS: u32 = 90;
/// Of 255, in any colour of any cell.
const MAX_COLOUR_DIFFERENCE: u8 = 20;
/// In the picture's pixels. The number that is drawn for an element may stand this far outside the element.
const MARGIN: i32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PictureComparison {
    Alike,
    Different,
    /// The two are of different sizes, or one cannot be read.
    NotComparable,
}

impl Picture {
    /// Compares `screenshot`, whose screen has `elements`, with `recorded`, but for the status bar and `ignored`.
    ///
    /// `recorded` may be the phone's own picture, or a model's, which is smaller and may have boxes on it.
    pub fn compare(
        recorded: &[u8],
        screenshot: &[u8],
        elements: &Elements,
        annotation: Annotation,
        ignored: &[Bounds],
    ) -> PictureComparison {
        let decode = |jpeg: &[u8]| image::load_from_memory(jpeg).ok().map(|picture| picture.into_rgb8());
        let Some(recorded) = decode(recorded) else { return PictureComparison::NotComparable };
        let (screen, size) = (
            Size::new(elements.screen_width, elements.screen_height),
            Size::new(recorded.width(), recorded.height()),
        );
        let is_the_status_bar =
            |element: &&events::Element| element.role == ElementRole::SystemBar && element.bounds.top <= 0;
        let bar = elements
            .elements
            .iter()
            .find(is_the_status_bar)
            .map(|bar| Bounds { bottom: bar.bounds.bottom, ..screen.bounds() });
        let with_margin = |area: Bounds| Bounds {
            left: area.left - MARGIN,
            top: area.top - MARGIN,
            right: area.right + MARGIN,
            bottom: area.bottom + MARGIN / 4,
        };
        let ignored = ignored.iter().map(|area| with_margin(scale_bounds(*area, screen, size)));
        let ignored: Vec<_> = ignored.chain(bar.map(|bar| scale_bounds(bar, screen, size))).collect();

        let as_for_a_model = [Some((elements, annotation)), None].into_iter();
        let forms = as_for_a_model.filter_map(|marks| Some(Self::for_model(screenshot, marks).ok()?.jpeg));
        let mut likeness = PictureComparison::NotComparable;
        for now in forms.chain([screenshot.to_vec()]).filter_map(|jpeg| decode(&jpeg)) {
            if now.dimensions() != recorded.dimensions() {
                continue;
            }
            if are_alike(&recorded, &now, &ignored) {
                return PictureComparison::Alike;
            }
            likeness = PictureComparison::Different;
        }
        likeness
    }
}

/// The two pictures have the same size, and `ignored` are in their pixels.
fn are_alike(one: &RgbImage, other: &RgbImage, ignored: &[Bounds]) -> bool {
    let size = Size::new(one.width(), one.height());
    let cell = (size.width.min(size.height) / CELLS_ACROSS).max(1);
    let grid = Size::new(size.width / cell, size.height / cell);
    let cells = |picture| image::imageops::thumbnail(picture, grid.width, grid.height);
    let ignored: Vec<_> = ignored.iter().map(|area| scale_bounds(*area, size, grid)).collect();
    let is_ignored = |x: i32, y: i32| {
        ignored
            .iter()
            .any(|area| (area.left..=area.right).contains(&x) && (area.top..=area.bottom).contains(&y))
    };
    let (one, other) = (cells(one), cells(other));
    one.enumerate_pixels().zip(other.pixels()).all(|((x, y, one), other)| {
        let mut colours = one.0.iter().zip(other.0);
        colours.all(|(one, other)| one.abs_diff(other) <= MAX_COLOUR_DIFFERENCE)
            || is_ignored(x as i32, y as i32)
    })
}

//! Sizes, rectangles, and the part of a rectangle that other rectangles do not cover.

use std::fmt;

use events::{Bounds, Point};
use serde::{Deserialize, Serialize};

/// The size of a screen or a picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
}

impl Size {
    /// Creates a size from a width and a height in pixels.
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub(crate) fn bounds(self) -> Bounds {
        Bounds { left: 0, top: 0, right: self.width as i32, bottom: self.height as i32 }
    }

    /// Returns the point nearest to `point` that is at least `margin` pixels from every edge.
    pub(crate) fn clamp_point(self, point: Point, margin: i32) -> Point {
        let within = |value: i32, length: u32| value.min(length as i32 - margin).max(margin);
        Point::new(within(point.x, self.width), within(point.y, self.height))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.width, self.height)
    }
}

/// Geometric operations on [`Bounds`].
pub(crate) trait BoundsGeometry: Sized {
    fn area(&self) -> i64;
    fn centre(&self) -> Point;
    /// Returns `None` if the two rectangles share no area.
    fn intersection(&self, other: &Self) -> Option<Self>;
}

impl BoundsGeometry for Bounds {
    fn area(&self) -> i64 {
        i64::from(self.width()) * i64::from(self.height())
    }

    fn centre(&self) -> Point {
        Point::new(self.left + self.width() / 2, self.top + self.height() / 2)
    }

    fn intersection(&self, other: &Self) -> Option<Self> {
        let shared = Self {
            left: self.left.max(other.left),
            top: self.top.max(other.top),
            right: self.right.min(other.right),
            bottom: self.bottom.min(other.bottom),
        };
        (shared.left < shared.right && shared.top < shared.bottom).then_some(shared)
    }
}

/// An area made of rectangles that do not overlap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Region(Vec<Bounds>);

impl Region {
    /// Pieces that are thinner than this many pixels are dropped, because they come from the phone's
    /// rounding.
    const MIN_THICKNESS: i32 = 2;
    /// Only this many of the largest pieces are kept, which limits the work on a crowded screen.
    const MAX_PIECES: usize = 64;

    pub fn new(bounds: Option<Bounds>) -> Self {
        Self(bounds.into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, cover: &Bounds) {
        if !self.0.iter().any(|piece| piece.intersection(cover).is_some()) {
            return;
        }
        let mut rest = Vec::new();
        for &piece in &self.0 {
            let Some(hole) = piece.intersection(cover) else {
                rest.push(piece);
                continue;
            };
            let around = [
                Bounds { bottom: hole.top, ..piece },
                Bounds { top: hole.bottom, ..piece },
                Bounds { left: piece.left, right: hole.left, ..hole },
                Bounds { left: hole.right, right: piece.right, ..hole },
            ];
            rest.extend(
                around.into_iter().filter(|side| side.width().min(side.height()) >= Self::MIN_THICKNESS),
            );
        }
        if rest.len() > Self::MAX_PIECES {
            rest.sort_by_key(|piece| std::cmp::Reverse(piece.area()));
            rest.truncate(Self::MAX_PIECES);
        }
        self.0 = rest;
    }

    /// Returns the smallest rectangle that contains the whole region.
    pub fn bounding_box(&self) -> Option<Bounds> {
        self.0.iter().copied().reduce(|a, b| Bounds {
            left: a.left.min(b.left),
            top: a.top.min(b.top),
            right: a.right.max(b.right),
            bottom: a.bottom.max(b.bottom),
        })
    }

    /// Returns the piece that a finger is least likely to miss, which is the one whose shorter side is
    /// longest.
    pub fn best_tap_area(&self) -> Option<Bounds> {
        self.0.iter().copied().max_by_key(|piece| (piece.width().min(piece.height()), piece.area()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds([left, top, right, bottom]: [i32; 4]) -> Bounds {
        Bounds { left, top, right, bottom }
    }

    /// Removes `cover` from a square of 100 pixels.
    #[track_caller]
    fn check(cover: [i32; 4], bounding_box: Option<[i32; 4]>, tap_area: Option<[i32; 4]>) {
        let mut region = Region::new(Some(bounds([0, 0, 100, 100])));
        region.remove(&bounds(cover));
        assert_eq!(region.bounding_box(), bounding_box.map(bounds));
        assert_eq!(region.best_tap_area(), tap_area.map(bounds));
    }

    #[test]
    fn removing_a_cover_leaves_the_pieces_around_it() {
        let whole = Some([0, 0, 100, 100]);
        check([100, 0, 200, 100], whole, whole);
        check([0, 60, 100, 200], Some([0, 0, 100, 60]), Some([0, 0, 100, 60]));
        check([10, 10, 50, 90], whole, Some([50, 10, 100, 90]));
        check([0, 1, 100, 100], None, None);
        check([-5, -5, 105, 105], None, None);
    }
}

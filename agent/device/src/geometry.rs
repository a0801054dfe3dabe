//! Points, sizes, and what is left of a rectangle when others lie on it.

use std::fmt;

use events::{Bounds, Point};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub(crate) fn bounds(self) -> Bounds {
        Bounds { left: 0, top: 0, right: self.width as i32, bottom: self.height as i32 }
    }

    /// The nearest point that is at least `margin` pixels from every edge.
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

pub(crate) trait Rectangle: Sized {
    fn area(&self) -> i64;
    fn centre(&self) -> Point;
    fn intersection(&self, other: &Self) -> Option<Self>;
}

impl Rectangle for Bounds {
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
    /// Thinner pieces come from the phone's rounding.
    const MIN_THICKNESS: i32 = 2;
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

    /// The smallest rectangle around all of it.
    pub fn bounding_box(&self) -> Option<Bounds> {
        self.0.iter().copied().reduce(|a, b| Bounds {
            left: a.left.min(b.left),
            top: a.top.min(b.top),
            right: a.right.max(b.right),
            bottom: a.bottom.max(b.bottom),
        })
    }

    /// The piece that a finger is least likely to miss.
    pub fn best_tap_area(&self) -> Option<Bounds> {
        self.0.iter().copied().max_by_key(|piece| (piece.width().min(piece.height()), piece.area()))
    }
}

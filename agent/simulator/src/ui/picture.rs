//! A screen as a JPEG or PNG file. A picture is drawn once, whichever phone shows it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ExtendedColorType, ImageEncoder, RgbImage};
use parking_lot::Mutex;

use super::canvas::Canvas;
use super::{Paint, Rect, Screen, Widget};

const JPEG_QUALITY: u8 = 88;
const PICTURES_KEPT: usize = 256;

/// The most recently used first. Phones that want a file while it is being drawn wait for it.
static RECENT: Mutex<VecDeque<Arc<Drawing>>> = Mutex::new(VecDeque::new());

struct Drawing {
    picture: Picture,
    file: OnceLock<Bytes>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Jpeg,
    Png,
}

/// Everything that decides a picture's bytes.
#[derive(PartialEq)]
struct Picture {
    area: Rect,
    scale: i32,
    size: (u32, u32),
    format: Format,
    strokes: Vec<Stroke>,
}

#[derive(PartialEq)]
struct Stroke {
    rect: Rect,
    clip: Rect,
    paint: Paint,
}

/// The screen's size in pixels.
pub(crate) fn full_size(screen: &Screen) -> (u32, u32) {
    let area = screen.area.scaled(screen.scale);
    (area.w as u32, area.h as u32)
}

pub(crate) fn take(screen: &Screen, size: (u32, u32), format: Format) -> Bytes {
    let mut strokes = Vec::new();
    if !screen.blacked_out {
        for window in &screen.windows {
            collect(&window.root, screen.area, &mut strokes);
        }
    }
    let picture = Picture { area: screen.area, scale: screen.scale, size, format, strokes };
    let drawing = {
        let mut recent = RECENT.lock();
        let known = recent.iter().position(|known| known.picture == picture).and_then(|at| recent.remove(at));
        let drawing = known.unwrap_or_else(|| Arc::new(Drawing { picture, file: OnceLock::new() }));
        recent.push_front(drawing.clone());
        recent.truncate(PICTURES_KEPT);
        drawing
    };
    drawing.file.get_or_init(|| drawing.picture.encode()).clone()
}

fn collect(widget: &Widget, clip: Rect, strokes: &mut Vec<Stroke>) {
    for (rect, paint) in &widget.paints {
        if rect.overlap(clip).is_some() {
            strokes.push(Stroke { rect: *rect, clip, paint: paint.clone() });
        }
    }
    for child in &widget.children {
        collect(child, widget.inner_clip(clip), strokes);
    }
}

impl Picture {
    fn encode(&self) -> Bytes {
        let area = self.area.scaled(self.scale);
        let mut canvas = Canvas::black(area);
        for stroke in &self.strokes {
            canvas.draw(stroke.rect, &stroke.paint, stroke.clip, self.scale);
        }
        let drawn = RgbImage::from_raw(area.w as u32, area.h as u32, canvas.pixels)
            .expect("the canvas has three bytes a pixel");
        let (width, height) = self.size;
        let image = if drawn.dimensions() == self.size {
            DynamicImage::from(drawn)
        } else {
            DynamicImage::from(drawn).resize_exact(width, height, image::imageops::Triangle)
        };
        let (pixels, color) = (image.as_bytes(), ExtendedColorType::Rgb8);
        let mut file = Vec::new();
        match self.format {
            Format::Jpeg => JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)
                .write_image(pixels, width, height, color),
            Format::Png => PngEncoder::new(&mut file).write_image(pixels, width, height, color),
        }
        .expect("an RGB image of a checked size encodes into memory");
        file.into()
    }
}

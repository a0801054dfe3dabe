//! Renders a screen as a JPEG or PNG file. All phones share one cache, so the same screen is rendered only
//! once.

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
const MAX_CACHED_SCREENSHOTS: usize = 256;

/// The cached screenshots, with the most recently used first. A phone that needs a file while another phone
/// is rendering it waits for the result.
static CACHE: Mutex<VecDeque<Arc<CacheEntry>>> = Mutex::new(VecDeque::new());

struct CacheEntry {
    scene: ScreenshotInputs,
    file: OnceLock<Bytes>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Jpeg,
    Png,
}

/// Everything that determines a screenshot's bytes. This is the cache key.
#[derive(PartialEq)]
struct ScreenshotInputs {
    area: Rect,
    scale: i32,
    size: (u32, u32),
    format: Format,
    operations: Vec<PaintOperation>,
}

#[derive(PartialEq)]
struct PaintOperation {
    rect: Rect,
    clip: Rect,
    paint: Paint,
}

/// Returns the screen's size in pixels.
pub(crate) fn full_size(screen: &Screen) -> (u32, u32) {
    let area = screen.area.scaled(screen.scale);
    (area.w as u32, area.h as u32)
}

/// Returns a screenshot, scaled to `size` in pixels.
pub(crate) fn take(screen: &Screen, size: (u32, u32), format: Format) -> Bytes {
    let mut operations = Vec::new();
    if !screen.is_blacked_out {
        for window in &screen.windows {
            collect_paints(&window.root, screen.area, &mut operations);
        }
    }
    let scene = ScreenshotInputs { area: screen.area, scale: screen.scale, size, format, operations };
    let entry = {
        let mut cache = CACHE.lock();
        let cached = cache.iter().position(|cached| cached.scene == scene).and_then(|at| cache.remove(at));
        let entry = cached.unwrap_or_else(|| Arc::new(CacheEntry { scene, file: OnceLock::new() }));
        cache.push_front(entry.clone());
        cache.truncate(MAX_CACHED_SCREENSHOTS);
        entry
    };
    entry.file.get_or_init(|| entry.scene.encode()).clone()
}

fn collect_paints(widget: &Widget, clip: Rect, operations: &mut Vec<PaintOperation>) {
    for (rect, paint) in &widget.paints {
        if rect.overlap(clip).is_some() {
            operations.push(PaintOperation { rect: *rect, clip, paint: paint.clone() });
        }
    }
    for child in &widget.children {
        collect_paints(child, widget.inner_clip(clip), operations);
    }
}

impl ScreenshotInputs {
    fn encode(&self) -> Bytes {
        let area = self.area.scaled(self.scale);
        let mut canvas = Canvas::black(area);
        for operation in &self.operations {
            canvas.draw(operation.rect, &operation.paint, operation.clip, self.scale);
        }
        let drawn = RgbImage::from_raw(area.w as u32, area.h as u32, canvas.pixels)
            .expect("the canvas has three bytes a pixel");
        let (width, height) = self.size;
        let image = if drawn.dimensions() == self.size {
            DynamicImage::from(drawn)
        } else {
            DynamicImage::from(drawn).resize_exact(width, height, image::imageops::Triangle)
        };
        let pixels = image.as_bytes();
        let color = ExtendedColorType::Rgb8;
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

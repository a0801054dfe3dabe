//! Prepares a screenshot for a model: scales it down so that the provider does not scale it again, and draws
//! the elements' numbers on it.

use std::io::Cursor;

use events::{Bounds, Elements};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::{ImageError, ImageReader, RgbImage};
use jpeg_encoder::{ColorType, Encoder};

use crate::Size;
use crate::geometry::BoundsGeometry;

/// The reason why a screenshot could not be processed.
#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    /// The bytes are not a picture in a known format, or the picture is damaged.
    #[error(transparent)]
    Decode(#[from] ImageError),
    /// The picture could not be scaled down.
    #[error(transparent)]
    Resize(Box<dyn std::error::Error + Send + Sync>),
    /// The picture could not be written as a JPEG.
    #[error(transparent)]
    Encode(#[from] jpeg_encoder::EncodingError),
}

/// Model providers shrink a picture that exceeds this length or [`MAX_PIXELS`]. The model's coordinates would
/// then be in unknown units.
const MAX_EDGE_LENGTH: f64 = 1568.0;
const MAX_PIXELS: f64 = 1_150_000.0;
const JPEG_QUALITY: u8 = 85;

/// The colours of the boxes. Each is dark enough for white digits to be read on it.
const COLOURS: [[u8; 3]; 8] = [
    [214, 39, 40],
    [31, 100, 200],
    [22, 135, 50],
    [148, 60, 189],
    [205, 95, 0],
    [0, 128, 140],
    [200, 30, 130],
    [110, 75, 45],
];

/// The digits 0 to 9, each as seven rows of five dots.
const DIGIT_BITMAPS: [[u8; 7]; 10] = [
    [0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e],
    [0x04, 0x0c, 0x04, 0x04, 0x04, 0x04, 0x0e],
    [0x0e, 0x11, 0x01, 0x02, 0x04, 0x08, 0x1f],
    [0x1e, 0x01, 0x01, 0x0e, 0x01, 0x01, 0x1e],
    [0x02, 0x06, 0x0a, 0x12, 0x1f, 0x02, 0x02],
    [0x1f, 0x10, 0x1e, 0x01, 0x01, 0x11, 0x0e],
    [0x06, 0x08, 0x10, 0x1e, 0x11, 0x11, 0x0e],
    [0x1f, 0x01, 0x02, 0x04, 0x08, 0x08, 0x08],
    [0x0e, 0x11, 0x11, 0x0e, 0x11, 0x11, 0x0e],
    [0x0e, 0x11, 0x11, 0x0f, 0x01, 0x02, 0x0c],
];

/// The options that choose which elements get a numbered box in the picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnnotationOptions {
    /// Only elements in this many levels of the screen text get a box. With 0, all levels do.
    pub max_depth: u32,
    /// The minimum width and height of an element with a box, in device pixels.
    pub min_size: u32,
}

impl Default for AnnotationOptions {
    fn default() -> Self {
        Self { max_depth: 0, min_size: 15 }
    }
}

/// A screenshot that has been prepared for a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// The encoded image.
    pub jpeg: Vec<u8>,
    /// The size of the image, which may be smaller than the screen's size, [`crate::Perception::size`].
    pub size: Size,
}

impl Picture {
    /// Scales `screenshot` down to a size that models accept. With `marks`, it also draws a numbered box
    /// around each of those elements.
    pub fn for_model(
        screenshot: &[u8],
        marks: Option<(&Elements, AnnotationOptions)>,
    ) -> Result<Self, PictureError> {
        let original = read_size(screenshot)?;
        let size = fit_to_model_limits(original);
        if marks.is_none() && size == original {
            return Ok(Self { jpeg: screenshot.to_vec(), size });
        }
        let mut image = image::load_from_memory(screenshot)?.into_rgb8();
        if size != original {
            image = shrink(&image, size).map_err(PictureError::Resize)?;
        }
        if let Some((elements, annotation)) = marks {
            annotate(&mut image, elements, annotation);
        }
        Ok(Self { jpeg: encode(&image)?, size })
    }

    /// Returns `screenshot` with `areas`, which are in the pixels of `screen`, painted grey.
    pub fn paint_over(screenshot: &[u8], screen: Size, areas: &[Bounds]) -> Result<Vec<u8>, PictureError> {
        const GREY: [u8; 3] = [128; 3];
        let mut image = image::load_from_memory(screenshot)?.into_rgb8();
        let size = dimensions(&image);
        for area in areas {
            fill(&mut image, scale_bounds(*area, screen, size), GREY);
        }
        encode(&image)
    }

    /// Returns true if `screenshot` can be decoded and its end is not cut off.
    pub fn is_whole(screenshot: &[u8]) -> bool {
        const END_OF_JPEG: [u8; 2] = [0xff, 0xd9];
        let is_a_cut_jpeg = screenshot.starts_with(&[0xff, 0xd8]) && !screenshot.ends_with(&END_OF_JPEG);
        !is_a_cut_jpeg && image::load_from_memory(screenshot).is_ok()
    }
}

pub(crate) fn dimensions(image: &RgbImage) -> Size {
    Size::new(image.width(), image.height())
}

pub(crate) fn encode(image: &RgbImage) -> Result<Vec<u8>, PictureError> {
    let mut jpeg = Vec::new();
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode(
        image,
        image.width() as u16,
        image.height() as u16,
        ColorType::Rgb,
    )?;
    Ok(jpeg)
}

/// Converts `bounds` from the pixels of a screen or picture of the size `from` to those of the size `to`.
pub(crate) fn scale_bounds(bounds: Bounds, from: Size, to: Size) -> Bounds {
    let scale =
        |value: i32, from: u32, to: u32| (i64::from(value) * i64::from(to) / i64::from(from.max(1))) as i32;
    let x = |value| scale(value, from.width, to.width);
    let y = |value| scale(value, from.height, to.height);
    Bounds { left: x(bounds.left), top: y(bounds.top), right: x(bounds.right), bottom: y(bounds.bottom) }
}

/// Returns the size that [`Picture::for_model`] gives to `screenshot`.
pub(crate) fn size_for_model(screenshot: &[u8]) -> Result<Size, PictureError> {
    read_size(screenshot).map(fit_to_model_limits)
}

/// Reads the picture's size from its header, without decoding the picture.
pub(crate) fn read_size(screenshot: &[u8]) -> Result<Size, PictureError> {
    let reader = ImageReader::new(Cursor::new(screenshot)).with_guessed_format().map_err(ImageError::from)?;
    let (width, height) = reader.into_dimensions()?;
    Ok(Size { width, height })
}

fn fit_to_model_limits(size: Size) -> Size {
    let width = f64::from(size.width);
    let height = f64::from(size.height);
    let scale_for_edge = MAX_EDGE_LENGTH / width.max(height);
    let scale_for_area = (MAX_PIXELS / (width * height)).sqrt();
    let scale = scale_for_edge.min(scale_for_area).min(1.0);
    let scaled = |length: f64| ((length * scale).round() as u32).max(1);
    Size::new(scaled(width), scaled(height))
}

fn shrink(image: &RgbImage, size: Size) -> Result<RgbImage, Box<dyn std::error::Error + Send + Sync>> {
    let mut small = RgbImage::new(size.width, size.height);
    let from = TypedImageRef::<U8x3>::from_buffer(image.width(), image.height(), image)?;
    let mut to = TypedImage::<U8x3>::from_buffer(size.width, size.height, &mut small)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Hamming));
    Resizer::new().resize_typed(&from, &mut to, &options)?;
    Ok(small)
}

fn annotate(image: &mut RgbImage, screen: &Elements, annotation: AnnotationOptions) {
    let size = dimensions(image);
    let screen_size = Size::new(screen.screen_width, screen.screen_height);
    let boxes: Vec<_> = (screen.elements.iter())
        .filter(|element| annotation.max_depth == 0 || element.depth < annotation.max_depth)
        .filter(|element| element.bounds.width().min(element.bounds.height()) as u32 >= annotation.min_size)
        .filter_map(|element| {
            let index = element.index?;
            let colour = COLOURS[index as usize % COLOURS.len()];
            let frame = scale_bounds(element.bounds, screen_size, size).intersection(&size.bounds())?;
            Some((index, frame, colour))
        })
        .collect();
    for &(_, frame, colour) in &boxes {
        fill(image, Bounds { bottom: frame.top + 2, ..frame }, colour);
        fill(image, Bounds { top: frame.bottom - 2, ..frame }, colour);
        fill(image, Bounds { right: frame.left + 2, ..frame }, colour);
        fill(image, Bounds { left: frame.right - 2, ..frame }, colour);
    }
    // The numbers are drawn last, so that no line crosses a number.
    let mut tags = Vec::new();
    for &(index, frame, colour) in &boxes {
        draw_number(image, index, frame, colour, &mut tags);
    }
}

/// Draws `index` at the top right of `frame`, or further left if an earlier number is there. `tags` holds the
/// areas of the numbers drawn so far.
fn draw_number(image: &mut RgbImage, index: u32, frame: Bounds, colour: [u8; 3], tags: &mut Vec<Bounds>) {
    const DOT: i32 = 2;
    let digits = index.to_string();
    let width = (digits.len() as i32 * 6 + 1) * DOT;
    let height = 9 * DOT;
    // In a frame that is one line high, the number would hide the text, so it goes above the frame.
    let top = if frame.height() < height * 2 { frame.top - height } else { frame.top };
    let top = top.min(image.height() as i32 - height).max(0);
    let at = |left: i32| Bounds { left, top, right: left + width, bottom: top + height };
    let corner = (frame.right - width).max(0);
    let mut places = (frame.left..=corner).rev().step_by(width as usize).map(at);
    let is_free = |place: &Bounds| tags.iter().all(|tag| tag.intersection(place).is_none());
    let tag = places.find(is_free).unwrap_or(at(corner));
    tags.push(tag);
    fill(image, tag, colour);
    for (position, digit) in (0..).zip(digits.bytes()) {
        for (row, dots) in (0..).zip(DIGIT_BITMAPS[usize::from(digit - b'0')]) {
            for column in (0..5).filter(|column| dots & (0x10 >> column) != 0) {
                let left = tag.left + (position * 6 + column + 1) * DOT;
                let top = tag.top + (row + 1) * DOT;
                fill(image, Bounds { left, top, right: left + DOT, bottom: top + DOT }, [255; 3]);
            }
        }
    }
}

fn fill(image: &mut RgbImage, area: Bounds, colour: [u8; 3]) {
    let Some(area) = area.intersection(&dimensions(image).bounds()) else { return };
    let stride = image.width() as usize * 3;
    for row in image.chunks_exact_mut(stride).take(area.bottom as usize).skip(area.top as usize) {
        row[area.left as usize * 3..area.right as usize * 3].as_chunks_mut().0.fill(colour);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_scaled_down_to_both_limits_and_never_up() {
        let check = |width, height, expected: &str| {
            assert_eq!(fit_to_model_limits(Size::new(width, height)).to_string(), expected);
        };
        check(540, 1170, "540x1170");
        check(1080, 2340, "724x1568");
        check(2000, 2000, "1072x1072");
        check(1, 10_000, "1x1568");
    }

    #[test]
    fn a_truncated_or_foreign_file_is_not_whole() {
        let jpeg = encode(&RgbImage::new(16, 16)).unwrap();
        assert!(Picture::is_whole(&jpeg));
        assert!(!Picture::is_whole(&jpeg[..jpeg.len() - 2]));
        assert!(!Picture::is_whole(b"text"));
        assert!(matches!(Picture::for_model(b"text", None), Err(PictureError::Decode(_))));
    }
}

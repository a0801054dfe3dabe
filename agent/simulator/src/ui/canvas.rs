//! Draws anti-aliased rounded boxes, text and icons on an RGB buffer.

use super::glyphs::{Face, Glyph, SUBPIXELS, advance};
use super::widget::Align;
use super::{Color, Paint, Rect, Style};

pub(super) struct Canvas {
    area: Rect,
    pub pixels: Vec<u8>,
}

impl Canvas {
    pub fn black(area: Rect) -> Self {
        Self { area, pixels: vec![0; (area.w * area.h * 3) as usize] }
    }

    /// Draws one paint. Its sizes are in points, and a point is `scale` pixels.
    pub fn draw(&mut self, rect: Rect, paint: &Paint, clip: Rect, scale: i32) {
        let rect = rect.scaled(scale);
        let Some(clip) = clip.scaled(scale).overlap(self.area) else { return };
        match *paint {
            Paint::Fill { top, bottom, radius } => self.fill(rect, top, bottom, radius * scale, clip),
            Paint::Text(ref text, style) => {
                self.text(rect, text, Style { size: style.size * scale, ..style }, clip);
            }
            Paint::Icon(icon, color) => {
                let size = rect.w.min(rect.h);
                let square = rect.centred(size, size);
                let glyph = Glyph { face: Face::Icons, character: icon.into(), size, subpixel: 0 };
                self.draw_glyph(glyph, square.x, square.bottom(), color, clip);
            }
        }
    }

    fn fill(&mut self, rect: Rect, top: Color, bottom: Color, radius: i32, clip: Rect) {
        let Some(shown) = rect.overlap(clip) else { return };
        let radius = radius.min(rect.w / 2).min(rect.h / 2);
        for y in shown.y..shown.bottom() {
            let color = top.blend_toward(bottom, y - rect.y, rect.h);
            let rise = radius as f32 - 0.5 - (y - rect.y).min(rect.bottom() - 1 - y) as f32;
            let mut inset = 0;
            while rise > 0.0 && inset < radius {
                let run = (radius - inset) as f32 - 0.5;
                let covered = radius as f32 + 0.5 - run.hypot(rise);
                if covered >= 1.0 {
                    break;
                }
                for x in [rect.x + inset, rect.right() - 1 - inset] {
                    if covered > 0.0 && shown.contains(x, y) {
                        self.blend_span(x, x + 1, y, color, (covered * 255.0) as u8);
                    }
                }
                inset += 1;
            }
            let from = shown.x.max(rect.x + inset);
            let to = shown.right().min(rect.right() - inset);
            if from < to {
                self.blend_span(from, to, y, color, 255);
            }
        }
    }

    fn blend_span(&mut self, from: i32, to: i32, y: i32, color: Color, coverage: u8) {
        let start = (y * self.area.w + from) as usize * 3;
        let count = (to - from) as usize;
        let row = &mut self.pixels[start..start + count * 3];
        let opacity = color.0[3] as u32 * coverage as u32 / 255;
        if opacity == 255 {
            row.copy_from_slice(&color.0[..3].repeat(count));
            return;
        }
        // This loop runs for every pixel, and iterators would be slow in a debug build.
        let mut at = 0;
        while at < count * 3 {
            row[at] = ((row[at] as u32 * (255 - opacity) + color.0[at % 3] as u32 * opacity) / 255) as u8;
            at += 1;
        }
    }

    /// Draws one line of text, centred vertically in `rect`. Text that is too wide ends with an ellipsis.
    fn text(&mut self, rect: Rect, text: &str, style: Style, clip: Rect) {
        let mut line = Vec::new();
        let mut width = 0.0;
        for character in text.chars() {
            let step = advance(character, style.size);
            if width + step > rect.w as f32 {
                if let Some((last, _)) = line.last_mut() {
                    *last = '…';
                }
                break;
            }
            line.push((character, width));
            width += step;
        }
        let left = match style.align {
            Align::Start => rect.x as f32,
            Align::Centre => rect.x as f32 + (rect.w as f32 - width) / 2.0,
            Align::End => rect.right() as f32 - width,
        };
        let baseline = rect.y + rect.h / 2 + style.size * 3 / 8;
        let face = if style.bold { Face::Bold } else { Face::Regular };
        for (character, offset) in line {
            let pen = ((left + offset) * SUBPIXELS as f32).round() as i32;
            let glyph = Glyph { face, character, size: style.size, subpixel: pen.rem_euclid(SUBPIXELS) };
            self.draw_glyph(glyph, pen.div_euclid(SUBPIXELS), baseline, style.color, clip);
        }
    }

    fn draw_glyph(&mut self, glyph: Glyph, pen: i32, baseline: i32, color: Color, clip: Rect) {
        let mask = glyph.mask();
        let area = mask.area.part(pen, baseline, mask.area.w, mask.area.h);
        let Some(shown) = area.overlap(clip) else { return };
        for y in shown.y..shown.bottom() {
            for x in shown.x..shown.right() {
                let coverage = mask.coverage[((y - area.y) * area.w + x - area.x) as usize];
                if coverage > 0 {
                    self.blend_span(x, x + 1, y, color, coverage);
                }
            }
        }
    }
}

//! The two embedded fonts, and their glyphs as cached coverage masks.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use ab_glyph::{Font, FontRef, PxScale, point};
use parking_lot::Mutex;

use super::Rect;

/// Glyphs are positioned to a third of a pixel, which keeps their spacing even.
pub(super) const SUBPIXELS: i32 = 3;

static TEXT: LazyLock<FontRef> = LazyLock::new(|| load(include_bytes!("../../fonts/NotoSansSC-subset.otf")));
static ICONS: LazyLock<FontRef> = LazyLock::new(|| load(material_icons::FONT));
static MASKS: LazyLock<Mutex<HashMap<Glyph, Arc<Mask>>>> = LazyLock::new(Mutex::default);

fn load(bytes: &'static [u8]) -> FontRef<'static> {
    FontRef::try_from_slice(bytes).expect("the embedded fonts are valid")
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Face {
    Regular,
    Bold,
    Icons,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Glyph {
    pub face: Face,
    pub character: char,
    pub size: i32,
    pub subpixel: i32,
}

/// A mask says how much of each pixel a glyph covers. Its `area` is relative to the pen's position on the
/// baseline.
#[derive(Default)]
pub(super) struct Mask {
    pub area: Rect,
    pub coverage: Vec<u8>,
}

/// Returns how many pixels the pen moves after a character.
pub(super) fn advance(character: char, size: i32) -> f32 {
    TEXT.h_advance_unscaled(TEXT.glyph_id(character)) * size as f32 / units_per_em(&TEXT)
}

fn units_per_em(font: &FontRef) -> f32 {
    font.units_per_em().expect("the embedded fonts state their em size")
}

impl Glyph {
    pub fn mask(self) -> Arc<Mask> {
        MASKS.lock().entry(self).or_insert_with(|| Arc::new(self.rasterise())).clone()
    }

    fn rasterise(self) -> Mask {
        let font: &FontRef = if self.face == Face::Icons { &ICONS } else { &TEXT };
        let scale = PxScale::from(self.size as f32 * font.height_unscaled() / units_per_em(font));
        // Bold text draws the regular outline twice, so that no second font has to be embedded.
        let spread = if self.face == Face::Bold { self.size as f32 / 30.0 } else { 0.0 };
        let strike = |offset: f32| {
            let pen = point(self.subpixel as f32 / SUBPIXELS as f32 + offset, 0.0);
            font.outline_glyph(font.glyph_id(self.character).with_scale_and_position(scale, pen))
        };
        let Some((first, second)) = strike(0.0).zip(strike(spread)) else {
            return Mask::default();
        };
        let start = first.px_bounds().min;
        let end = second.px_bounds().max;
        let area =
            Rect::new(start.x as i32, start.y as i32, (end.x - start.x) as i32, (end.y - start.y) as i32);
        let mut coverage = vec![0; (area.w * area.h) as usize];
        let outlines = if spread > 0.0 { vec![first, second] } else { vec![first] };
        for outline in outlines {
            let left = (outline.px_bounds().min.x - start.x) as u32;
            outline.draw(|x, y, covered| {
                let cell = &mut coverage[(y * area.w as u32 + left + x) as usize];
                *cell = (*cell).max((covered * 255.0) as u8);
            });
        }
        Mask { area, coverage }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_font_has_every_character_that_the_apps_show() {
        let sources = [
            include_str!("../apps/mod.rs"),
            include_str!("../apps/camera.rs"),
            include_str!("../apps/home.rs"),
            include_str!("../apps/kit.rs"),
            include_str!("../apps/settings.rs"),
            include_str!("../apps/system.rs"),
            include_str!("../apps/shop/mod.rs"),
            include_str!("../apps/shop/catalogue.rs"),
            include_str!("../apps/shop/pages.rs"),
            include_str!("../phone/input.rs"),
        ];
        let shown =
            sources.iter().flat_map(|source| source.chars()).filter(|character| !character.is_control());
        let missing: String = shown.filter(|character| TEXT.glyph_id(*character).0 == 0).collect();
        assert_eq!(missing, "");
    }
}

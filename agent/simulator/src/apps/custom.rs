//! A page of the rows that a test has chosen.

use super::Field;
use super::kit::{CONTENT_TOP, UiKit};
use crate::phone::CustomPageRow;
use crate::ui::{Color, Widget};

const ROW_HEIGHT: i32 = 72;

pub(crate) fn page(kit: &UiKit, rows: &[CustomPageRow]) -> Widget {
    let rows = (0..).zip(rows).map(|(position, row)| {
        let rect = kit.full_width(CONTENT_TOP + position * (ROW_HEIGHT + 8), ROW_HEIGHT);
        let left = rect.part(16, 18, rect.w / 2 - 16, 36);
        let right = rect.part(rect.w / 2, 18, rect.w / 2 - 16, 36);
        let (label, value) = match row {
            CustomPageRow::Text(label, text) => (label, Widget::text(right, text, kit.plain(22).end())),
            CustomPageRow::Switch(label, is_on) => {
                let toggle = Widget {
                    checked: Some(*is_on),
                    ..Widget::new("Toggle", right.part(right.w - 72, 0, 72, 36))
                };
                (label, toggle.fill(if *is_on { kit.theme.accent } else { kit.theme.line }, 18))
            }
            CustomPageRow::Picture(label, colour) => {
                (label, Widget::new("Image", right).fill(Color::hex(*colour), 6))
            }
            CustomPageRow::UnmarkedPassword(label) => {
                (label, Widget { hint: "", ..kit.field(right, Field::Password).id("") })
            }
        };
        kit.card("Row", rect).child(Widget::text(left, label, kit.plain(22))).child(value)
    });
    kit.page("详情 Details", false).children(rows)
}

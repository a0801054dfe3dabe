//! Writes recorded actions as calls of Hypium's `UiDriver`.

use crate::selector::fixed_pieces;
use crate::{RecordedAction, RecordedTarget, ScrollContainer, Selector, TouchKind};
use events::{Action, ElementRole, Key, Orientation, PASSWORD_PLACEHOLDER};

use super::imports::ImportedName;
use super::python::{fraction, literal, point};
use super::writer::CaseWriter;

impl CaseWriter<'_> {
    pub fn write_action(&mut self, action: &RecordedAction) {
        let code = match action {
            RecordedAction::Touch(touch, target) => {
                let method = match touch {
                    TouchKind::Tap => "touch",
                    TouchKind::DoubleTap => "double_click",
                    TouchKind::LongPress => "long_click",
                };
                let offset = target
                    .offset
                    .filter(|_| target.selector.is_some())
                    .map(|offset| format!(", offset={}", point(offset)));
                format!("{method}({}{})", self.target_expression(target), offset.unwrap_or_default())
            }
            RecordedAction::Type { into, text, clear, .. } => {
                return self.write_typing(into.as_ref(), text, *clear);
            }
            RecordedAction::Swipe { stroke, fast } => {
                let seconds = if *fast { 0.1 } else { f64::from(stroke.duration_ms.max(50)) / 1000.0 };
                format!("slide({}, {}, slide_time={seconds})", point(stroke.from), point(stroke.to))
            }
            RecordedAction::Drag(stroke) => format!("drag({}, {})", point(stroke.from), point(stroke.to)),
            RecordedAction::Pinch { centre, scale_percent } => {
                self.import(ImportedName::AreaAround);
                let method = if *scale_percent > 100 { "pinch_out" } else { "pinch_in" };
                let scale = (f64::from(*scale_percent) / 100.0).min(2.0);
                format!(
                    "{method}(area_around(self.driver, {}, {}), scale={scale:.2})",
                    fraction(centre.x),
                    fraction(centre.y)
                )
            }
            RecordedAction::Plain(action) => return self.write_plain_action(action),
            RecordedAction::Wait { seconds } => format!("wait({seconds})"),
        };
        self.write_call(code);
    }

    pub fn write_plain_action(&mut self, action: &Action) {
        let code = match action {
            Action::PressKey(Key::HOME) => "press_home()".to_owned(),
            Action::PressKey(Key::BACK) => "press_back()".to_owned(),
            Action::PressKey(Key(code)) => format!("press_key({code})"),
            Action::StartApp { package, ability: None } => format!("start_app({})", literal(package)),
            Action::StartApp { package, ability: Some(ability) } => {
                format!("start_app({}, {})", literal(package), literal(ability))
            }
            Action::StopApp { package } => format!("stop_app({})", literal(package)),
            Action::ClearAppData { package } => format!("clear_app_data({})", literal(package)),
            Action::InstallApp { path } => format!("install_app({})", literal(&path.to_string_lossy())),
            Action::Rotate(orientation) => {
                self.import(ImportedName::DisplayRotation);
                self.has_rotated = true;
                let degrees = match orientation {
                    Orientation::Portrait => 0,
                    Orientation::Landscape => 90,
                    Orientation::PortraitInverted => 180,
                    Orientation::LandscapeInverted => 270,
                };
                format!("set_display_rotation(DisplayRotation.ROTATION_{degrees})")
            }
            Action::Fold { expanded } => {
                let doing = if *expanded { "opening" } else { "folding" };
                return self.omit(format!("{doing} the phone, for which Hypium has no call"));
            }
            Action::Unlock => "unlock()".to_owned(),
            Action::Tap(_)
            | Action::DoubleTap(_)
            | Action::LongPress(_)
            | Action::Swipe { .. }
            | Action::Drag { .. }
            | Action::Pinch { .. }
            | Action::InputText { .. } => {
                return self.omit(format!("a {} without a position on the screen", action.kind()));
            }
        };
        self.write_call(code);
    }

    /// Returns the expression for `target`. If the recording scrolled to it, this first writes a line that
    /// does so.
    fn target_expression(&mut self, target: &RecordedTarget) -> String {
        let Some(selector) = &target.selector else { return point(target.position) };
        let is_an_icon = target.element.as_ref().is_some_and(|element| {
            element.role != ElementRole::Text
                && !element.text.contains(" | ")
                && element.bounds.width() * 2 <= element.bounds.height() * 3
        });
        let by = match selector {
            Selector::Text(text) if is_an_icon => {
                self.import(ImportedName::Labelled);
                format!("labelled(self.driver, {})", self.text_expression(text))
            }
            selector => self.selector_expression(selector),
        };
        if let Some(ScrollContainer { class, id, swipe: Some(_) }) = &target.scroll_container {
            self.import(ImportedName::By);
            let list = id.as_ref().map_or_else(
                || format!("BY.type({})", literal(class)),
                |id| format!("BY.key({})", literal(id)),
            );
            self.write_call(format_args!("check_component_exist({by}, scroll_target={list})"));
        }
        by
    }

    pub fn selector_expression(&mut self, selector: &Selector) -> String {
        self.import(ImportedName::By);
        match selector {
            Selector::Id(id) => format!("BY.key({})", literal(id)),
            Selector::Text(text) => format!("BY.text({})", self.text_expression(text)),
            Selector::Hint(hint) => format!("BY.hint({})", self.text_expression(hint)),
            Selector::Beside { class, text, anchor, is_after } => {
                // A button's text is often a child's, which has another class.
                let own = match text {
                    Some(text) => self.own_text_expression(text),
                    None => format!("BY.type({})", literal(class)),
                };
                format!(
                    "{own}.{}(BY.text({}))",
                    if *is_after { "isAfter" } else { "isBefore" },
                    self.text_expression(anchor)
                )
            }
        }
    }

    /// Returns the selector for an element's own `text`, in which times and identifiers may differ.
    fn own_text_expression(&mut self, text: &str) -> String {
        let pieces = fixed_pieces(text);
        if pieces.len() == 1 {
            return format!("BY.text({})", self.text_expression(text));
        }
        let pieces: Vec<_> = pieces.iter().map(|piece| self.text_expression(piece)).collect();
        self.import(ImportedName::TextLike);
        format!("text_like({})", pieces.join(", "))
    }

    fn write_typing(&mut self, into: Option<&RecordedTarget>, text: &str, clear: bool) {
        let text = self.name_passwords(text);
        let text = self.text_expression(&text);
        if let Some(target) = into {
            let field = self.target_expression(target);
            let was_empty = target.element.as_ref().is_some_and(|element| element.text.is_empty());
            if clear || was_empty {
                // This call replaces what the field holds.
                self.write_call(format_args!("input_text({field}, {text})"));
                return;
            }
            self.write_call(format_args!("touch({field})"));
        } else if clear {
            self.write_call(format_args!("press_combination_key({}, {})", Key::CTRL.0, Key::A.0));
            self.write_plain_action(&Action::PressKey(Key::BACKSPACE));
        }
        self.write_call(format_args!("input_text_on_current_cursor({text})"));
    }

    /// Replaces each unnamed password in `text` with a secret such as `${secret:LOGIN_PASSWORD}`.
    fn name_passwords(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        while text.contains(PASSWORD_PLACEHOLDER) {
            self.password_count += 1;
            let suffix =
                if self.password_count > 1 { format!("_{}", self.password_count) } else { String::new() };
            let secret = format!("${{secret:{}_PASSWORD{suffix}}}", self.class.to_uppercase());
            text = text.replacen(PASSWORD_PLACEHOLDER, &secret, 1);
        }
        text
    }
}

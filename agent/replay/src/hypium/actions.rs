//! A recorded move as calls of Hypium's `UiDriver`.

use crate::{Move, Scroller, Selector, Target, Touch};
use events::{Action, ElementRole, Key, Orientation, PASSWORD_PLACEHOLDER};

use super::case::Writer;
use super::python::{literal, share, spot};

impl Writer<'_> {
    pub fn make(&mut self, made: &Move) {
        let code = match made {
            Move::Touch(touch, target) => {
                let method = match touch {
                    Touch::Tap => "touch",
                    Touch::DoubleTap => "double_click",
                    Touch::LongPress => "long_click",
                };
                let offset = target
                    .offset
                    .filter(|_| target.selector.is_some())
                    .map(|offset| format!(", offset={}", spot(offset)));
                format!("{method}({}{})", self.reach(target), offset.unwrap_or_default())
            }
            Move::Type { into, text, clear, .. } => return self.type_text(into.as_ref(), text, *clear),
            Move::Swipe { stroke, fast } => {
                let seconds = if *fast { 0.1 } else { f64::from(stroke.duration_ms.max(50)) / 1000.0 };
                format!("slide({}, {}, slide_time={seconds})", spot(stroke.from), spot(stroke.to))
            }
            Move::Drag(stroke) => format!("drag({}, {})", spot(stroke.from), spot(stroke.to)),
            Move::Pinch { centre, scale_percent } => {
                let method = if *scale_percent > 100 { "pinch_out" } else { "pinch_in" };
                let scale = (f64::from(*scale_percent) / 100.0).min(2.0);
                format!(
                    "{method}(area_around(self.driver, {}, {}), scale={scale:.2})",
                    share(centre.x),
                    share(centre.y)
                )
            }
            Move::Plain(action) => return self.make_plain(action),
            Move::Wait { seconds } => format!("wait({seconds})"),
        };
        self.call(code);
    }

    fn make_plain(&mut self, action: &Action) {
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
                return self.shortcoming(format!("{doing} the phone, for which Hypium has no call"));
            }
            Action::Unlock => "unlock()".to_owned(),
            Action::Tap(_)
            | Action::DoubleTap(_)
            | Action::LongPress(_)
            | Action::Swipe { .. }
            | Action::Drag { .. }
            | Action::Pinch { .. }
            | Action::InputText { .. } => {
                return self.shortcoming(format!("a {} without a position on the screen", action.kind()));
            }
        };
        self.call(code);
    }

    /// The expression for a target, after a line that scrolls to it where the recording did.
    fn reach(&mut self, target: &Target) -> String {
        let Some(selector) = &target.selector else { return spot(target.spot) };
        let is_an_icon = target.element.as_ref().is_some_and(|element| {
            element.role != ElementRole::Text
                && !element.text.contains(" | ")
                && element.bounds.width() * 2 <= element.bounds.height() * 3
        });
        let by = match selector {
            Selector::Text(text) if is_an_icon => format!("labelled(self.driver, {})", self.text(text)),
            selector => self.by(selector),
        };
        if let Some(Scroller { class, id, swipe: Some(_) }) = &target.scroller {
            let list = id.as_ref().map_or_else(
                || format!("BY.type({})", literal(class)),
                |id| format!("BY.key({})", literal(id)),
            );
            self.call(format_args!("check_component_exist({by}, scroll_target={list})"));
        }
        by
    }

    pub fn by(&mut self, selector: &Selector) -> String {
        match selector {
            Selector::Id(id) => format!("BY.key({})", literal(id)),
            Selector::Text(text) => format!("BY.text({})", self.text(text)),
            Selector::Hint(hint) => format!("BY.hint({})", self.text(hint)),
            Selector::Beside { class, text, anchor, is_after } => {
                // A button's text is often a child's, which has another class.
                let own = text.as_ref().map_or_else(
                    || format!("BY.type({})", literal(class)),
                    |text| format!("BY.text({})", self.text(text)),
                );
                format!(
                    "{own}.{}(BY.text({}))",
                    if *is_after { "isAfter" } else { "isBefore" },
                    self.text(anchor)
                )
            }
        }
    }

    fn type_text(&mut self, into: Option<&Target>, text: &str, clear: bool) {
        let mut text = text.to_owned();
        while text.contains(PASSWORD_PLACEHOLDER) {
            self.passwords += 1;
            let number = if self.passwords > 1 { format!("_{}", self.passwords) } else { String::new() };
            text = text.replacen(
                PASSWORD_PLACEHOLDER,
                &format!("${{secret:{}_PASSWORD{number}}}", self.class.to_uppercase()),
                1,
            );
        }
        let (text, field) = (self.text(&text), into.map(|field| self.reach(field)));
        let was_empty =
            into.and_then(|field| field.element.as_ref()).is_some_and(|field| field.text.is_empty());
        match field {
            // This call replaces what the field holds.
            Some(field) if clear || was_empty => {
                return self.call(format_args!("input_text({field}, {text})"));
            }
            Some(field) => self.call(format_args!("touch({field})")),
            None if clear => ["press_combination_key(2072, 2017)", "press_key(2055)"]
                .iter()
                .for_each(|keys| self.call(keys)),
            None => {}
        }
        self.call(format_args!("input_text_on_current_cursor({text})"));
    }
}

//! What touches, keys and typed text do, by whichever route they come.

use super::{LockState, PhoneState};
use crate::apps::{Action, App, Field, settings, shop};

/// In pixels.
pub(crate) type Point = (i32, i32);

/// HarmonyOS key codes.
pub(crate) mod key {
    pub const HOME: i32 = 1;
    pub const BACK: i32 = 2;
    pub const POWER: i32 = 18;
    pub const DIGIT_0: i32 = 2000;
    pub const DIGIT_9: i32 = 2009;
    pub const A: i32 = 2017;
    pub const V: i32 = 2038;
    pub const Z: i32 = 2042;
    pub const SHIFT: i32 = 2047;
    pub const SPACE: i32 = 2050;
    pub const ENTER: i32 = 2054;
    pub const BACKSPACE: i32 = 2055;
    pub const FORWARD_DELETE: i32 = 2071;
    pub const CTRL: i32 = 2072;
    pub const END: i32 = 2082;
}

/// A finger that moves less than this, in points, has tapped.
const TAP_SLOP: i32 = 8;
/// A gesture that starts or ends this close to the screen's edge does not reach the app.
const EDGE: i32 = 12;
/// uitest sends one touch event in this many milliseconds.
const EVENT_MILLIS: f64 = 5.0;
/// A field's text starts this far from its left edge, and each character is this wide, in points.
const TEXT_INDENT: i32 = 58;
const CHARACTER_WIDTH: i32 = 12;
/// From API level 18, longer text is pasted.
const MAX_TYPED_BYTES: usize = 200;

impl PhoneState {
    /// A point in points, if a finger there would be felt.
    fn touch_point(&self, (x, y): Point) -> Option<Point> {
        let (x, y) = (x.div_euclid(self.scale()), y.div_euclid(self.scale()));
        (self.awake && self.area().contains(x, y)).then_some((x, y))
    }

    /// A `click`, `doubleClick` or `longClick`. No widget here tells a long one from a short one.
    pub fn click(&mut self, kind: &str, at: Point) {
        self.inputs.push(format!("{kind} {} {}", at.0, at.1));
        for _ in 0..if kind == "doubleClick" { 2 } else { 1 } {
            let Some((x, y)) = self.touch_point(at) else { return };
            let action = self.screen().hits(x, y).iter().find_map(|widget| widget.tap);
            self.user_input(|state| action.into_iter().for_each(|action| state.perform(action)));
        }
    }

    /// The tap of `inputText`, which leaves the cursor at the character that it hits.
    pub fn click_into_text(&mut self, at: Point) {
        self.click("click", at);
        let Some(((x, y), field)) = self.touch_point(at).zip(self.focus) else { return };
        let screen = self.screen();
        let Some(widget) = screen.hits(x, y).into_iter().find(|widget| widget.tap.is_some()) else { return };
        let before_cursor = ((x - widget.rect.x - TEXT_INDENT) / CHARACTER_WIDTH).max(0) as usize;
        self.after_cursor = self.field(field).chars().count().saturating_sub(before_cursor);
    }

    /// A swipe of uitest's, at a speed in pixels a second. If it is too short for two events, the
    /// finger goes down and is never lifted.
    pub fn stroke(&mut self, kind: &str, from: Point, to: Point, speed: Option<i32>) {
        let speed = speed.filter(|speed| (200..=40_000).contains(speed)).unwrap_or(600);
        let distance = (f64::from(to.0) - f64::from(from.0)).hypot(f64::from(to.1) - f64::from(from.1));
        if kind != "fling" && distance >= 1.0 && distance * 1000.0 / f64::from(speed) < EVENT_MILLIS {
            self.finger_down(from);
        } else {
            self.swipe(kind, from, to);
        }
    }

    /// A `swipe`, `drag` or `fling`. A fling carries a list half as far again.
    pub fn swipe(&mut self, kind: &str, from: Point, to: Point) {
        self.inputs.push(format!("{kind} {} {} {} {}", from.0, from.1, to.0, to.1));
        let Some(((x, y), (end_x, end_y))) = self.touch_point(from).zip(self.touch_point(to)) else { return };
        let (dx, dy, area) = (end_x - x, end_y - y, self.area());
        let inner = area.inset(EDGE, EDGE);
        self.user_input(|state| {
            if state.lock != LockState::Open {
                if state.lock == LockState::Cover && dy < -area.h / 6 {
                    state.lock = if state.options.pin.is_some() {
                        LockState::Keypad(String::new())
                    } else {
                        LockState::Open
                    };
                }
            } else if (x < inner.x || x >= inner.right()) && dx.abs() > area.w / 8 {
                state.back();
            } else if y >= inner.bottom() && dy < -area.h / 8 {
                state.bring_to_front(None);
            } else if inner.contains(x, y)
                && inner.contains(end_x, end_y)
                && let Some(scroll) = state.screen().hits(x, y).iter().find_map(|widget| widget.scroll)
            {
                let distance = if kind == "fling" { dy * 3 / 2 } else { dy };
                let offset = state.scroll_offsets.entry(scroll.key).or_default();
                *offset = (scroll.limit.min(*offset) - distance).clamp(0, scroll.limit);
            }
        });
    }

    /// Two fingers, each with its start and end. Nothing here zooms, so the ratio is only noted.
    pub fn pinch(&mut self, first: (Point, Point), second: (Point, Point)) {
        let gap =
            |a: Point, b: Point| (f64::from(a.0) - f64::from(b.0)).hypot(f64::from(a.1) - f64::from(b.1));
        self.inputs.push(format!("pinch {:.2}", gap(first.1, second.1) / gap(first.0, second.0)));
    }

    pub fn finger_down(&mut self, at: Point) {
        self.finger = Some(at);
    }

    pub fn finger_up(&mut self, at: Point) {
        let Some(from) = self.finger.take() else { return };
        if from.0.abs_diff(at.0).max(from.1.abs_diff(at.1)) < (TAP_SLOP * self.scale()) as u32 {
            self.click("click", at);
        } else {
            self.swipe("swipe", from, at);
        }
    }

    /// Presses the keys together.
    pub fn press(&mut self, codes: &[i32]) {
        let listed: Vec<_> = codes.iter().map(i32::to_string).collect();
        self.inputs.push(format!("keys {}", listed.join(" ")));
        let (ctrl, shift) = (codes.contains(&key::CTRL), codes.contains(&key::SHIFT));
        let letter = |code: i32| char::from(if shift { b'A' } else { b'a' } + (code - key::A) as u8);
        self.user_input(|state| {
            for &code in codes {
                match code {
                    key::POWER if state.awake => state.sleep(),
                    key::POWER => state.awake = true,
                    _ if !state.awake => {}
                    key::HOME if state.lock == LockState::Open => state.bring_to_front(None),
                    key::BACK => state.back(),
                    key::A if ctrl => state.all_selected = true,
                    key::END => state.after_cursor = 0,
                    key::V if ctrl => state.insert(&state.clipboard.clone()),
                    key::A..=key::Z if !ctrl => state.perform(Action::Type(letter(code))),
                    key::DIGIT_0..=key::DIGIT_9 => {
                        state.perform(Action::Type(char::from(b'0' + (code - key::DIGIT_0) as u8)))
                    }
                    key::SPACE => state.perform(Action::Type(' ')),
                    key::ENTER => state.perform(Action::Enter),
                    key::BACKSPACE => state.perform(Action::Backspace),
                    key::FORWARD_DELETE if state.all_selected => state.insert(""),
                    _ => {}
                }
            }
        });
    }

    /// Enters text as uitest does: short plain text key by key, and the rest through the clipboard.
    pub fn enter_text(&mut self, text: &str) {
        let is_short = text.len() <= MAX_TYPED_BYTES || self.api_level() < 18;
        if is_short && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return self.type_keys(text);
        }
        self.inputs.push(format!("text {text}"));
        text.clone_into(&mut self.clipboard);
        self.user_input(|state| state.insert(text));
    }

    pub fn type_keys(&mut self, text: &str) {
        self.inputs.push(format!("text {text}"));
        if self.awake {
            self.user_input(|state| {
                text.chars().for_each(|character| state.perform(Action::Type(character)))
            });
        }
    }

    /// Adds text at the cursor of the focused field, or in place of it all if that is selected.
    fn insert(&mut self, text: &str) {
        let Some(field) = self.focus else { return };
        let value = self.fields.entry(field).or_default();
        if std::mem::take(&mut self.all_selected) {
            value.clear();
            self.after_cursor = 0;
        }
        let cursor =
            value.char_indices().rev().take(self.after_cursor).last().map_or(value.len(), |(at, _)| at);
        value.insert_str(cursor, text);
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Launch(app) => self.bring_to_front(Some(app)),
            Action::Back => self.back(),
            Action::Focus(field) => {
                (self.focus, self.all_selected, self.after_cursor) = (Some(field), false, 0)
            }
            Action::Type(digit) if self.lock != LockState::Open => self.enter_pin(digit),
            Action::Type(letter) if self.is_held_by_keyboard(letter) => {}
            Action::Type(character) => self.insert(character.encode_utf8(&mut [0; 4])),
            Action::Backspace if self.all_selected => self.insert(""),
            Action::Backspace => {
                self.focus.and_then(|field| self.fields.get_mut(&field)?.pop());
            }
            Action::Enter => match self.focus {
                Some(Field::Search) => shop::apply(self, shop::Action::Search),
                Some(Field::Username) => self.perform(Action::Focus(Field::Password)),
                Some(Field::Password) => shop::apply(self, shop::Action::SignIn),
                None => {}
            },
            Action::Shutter => self.show_toast("照片已保存 Photo saved"),
            Action::Settings(action) => self.settings.apply(action),
            Action::Shop(action) => shop::apply(self, action),
        }
    }

    fn is_held_by_keyboard(&self, character: char) -> bool {
        self.options.switches.keyboard_holds_letters
            && character.is_ascii_alphabetic()
            && self.focus != Some(Field::Password)
    }

    fn enter_pin(&mut self, digit: char) {
        let (LockState::Keypad(typed), Some(pin)) = (&mut self.lock, &self.options.pin) else { return };
        typed.push(digit);
        if typed == pin {
            self.lock = LockState::Open;
        } else if typed.len() >= pin.len() {
            typed.clear();
            self.wrong_pins += 1;
        }
    }

    /// Closes the topmost thing: a system dialog, the keyboard, a dialog, a page, or else the app.
    fn back(&mut self) {
        if self.lock != LockState::Open {
            self.lock = LockState::Cover;
            return;
        }
        let closed = self.system_dialog.take().is_some()
            || self.focus.take().is_some()
            || match self.front {
                Some(App::Shop) => {
                    self.shop.pop_up.take().is_some()
                        || std::mem::take(&mut self.shop.is_confirming_empty)
                        || self.shop.stack.pop().is_some()
                }
                Some(App::Settings) => std::mem::take(&mut self.settings.page) != settings::Page::Home,
                Some(App::Camera) | None => false,
            };
        if !closed {
            self.bring_to_front(None);
        }
    }
}

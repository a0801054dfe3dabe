//! The phone's keys and their names. The phone takes only numbers, and silently ignores a name.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A name that belongs to no key.
#[derive(Debug, thiserror::Error)]
#[error("there is no key {0:?}; use a letter, a digit, F1 to F12, or {names}", names = NAMED_KEYS.map(|(names, _)| names[0]).join(", "))]
pub struct UnknownKey(String);

/// A HarmonyOS key code. Parse one from a name such as `back`, `Recent Apps`, `F5` or `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub u32);

impl Key {
    /// Goes to the home screen.
    pub const HOME: Self = Self(1);
    /// Goes back one page, or closes the keyboard.
    pub const BACK: Self = Self(2);
    /// Confirms the text in a field.
    pub const ENTER: Self = Self(2054);
    /// Shows the list of running apps.
    pub const RECENT_APPS: Self = Self(10011);
    /// The upper volume button.
    pub const VOLUME_UP: Self = Self(16);
    /// The lower volume button.
    pub const VOLUME_DOWN: Self = Self(17);
    /// Turns the screen on or off.
    pub const POWER: Self = Self(18);
    /// Opens the app's menu.
    pub const MENU: Self = Self(2067);
    /// The letter A. The codes of the other letters follow it in order.
    pub const A: Self = Self(2017);
    /// Deletes the selection, or the character before the cursor.
    pub const BACKSPACE: Self = Self(2055);
    /// The left Control key.
    pub const CTRL: Self = Self(2072);
    /// Moves the cursor to the end of the line.
    pub const END: Self = Self(2082);

    /// Returns the key's name, or `None` for a letter, a digit, a function key or an unknown code.
    pub fn name(self) -> Option<&'static str> {
        NAMED_KEYS.iter().find(|(_, key)| *key == self).map(|(names, _)| names[0])
    }
}

/// The keys that have names. The first name of each key is the one that an error message suggests.
const NAMED_KEYS: [(&[&str], Key); 25] = [
    (&["home"], Key::HOME),
    (&["back"], Key::BACK),
    (&["enter", "return"], Key::ENTER),
    (&["recent_apps", "recent", "recents", "app_switch"], Key::RECENT_APPS),
    (&["volume_up"], Key::VOLUME_UP),
    (&["volume_down"], Key::VOLUME_DOWN),
    (&["power"], Key::POWER),
    (&["up", "arrow_up"], Key(2012)),
    (&["down", "arrow_down"], Key(2013)),
    (&["left", "arrow_left"], Key(2014)),
    (&["right", "arrow_right"], Key(2015)),
    (&["tab"], Key(2049)),
    (&["space"], Key(2050)),
    (&["backspace"], Key::BACKSPACE),
    (&["delete", "forward_delete"], Key(2071)),
    (&["menu"], Key::MENU),
    (&["page_up"], Key(2068)),
    (&["page_down"], Key(2069)),
    (&["escape", "esc"], Key(2070)),
    (&["line_start"], Key(2081)),
    (&["line_end", "end"], Key::END),
    (&["ctrl", "control"], Key::CTRL),
    (&["alt"], Key(2045)),
    (&["shift"], Key(2047)),
    (&["meta"], Key(2076)),
];

impl FromStr for Key {
    type Err = UnknownKey;

    fn from_str(name: &str) -> Result<Self, UnknownKey> {
        const F1: u32 = 2090;
        const DIGIT_0: u32 = 2000;
        let simplify = |name: &str| name.replace([' ', '_', '-'], "").to_ascii_lowercase();
        let wanted = simplify(name);
        if let Some(Ok(number @ 1..=12)) = wanted.strip_prefix('f').map(str::parse::<u32>) {
            return Ok(Self(F1 + number - 1));
        }
        match *wanted.as_bytes() {
            [digit @ b'0'..=b'9'] => Ok(Self(DIGIT_0 + u32::from(digit - b'0'))),
            [letter @ b'a'..=b'z'] => Ok(Self(Self::A.0 + u32::from(letter - b'a'))),
            _ => {
                let named =
                    NAMED_KEYS.iter().find(|(names, _)| names.iter().any(|name| simplify(name) == wanted));
                named.map(|(_, key)| *key).ok_or_else(|| UnknownKey(name.to_owned()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_however_its_name_is_spelt() {
        for (name, expected) in [
            ("Recent Apps", Some(10011)),
            ("volume-up", Some(16)),
            ("F1", Some(2090)),
            ("f12", Some(2101)),
            ("f", Some(2022)),
            ("7", Some(2007)),
            ("F13", None),
        ] {
            assert_eq!(name.parse().ok(), expected.map(Key), "{name}");
        }
    }
}

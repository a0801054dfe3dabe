//! Keys by name. The phone takes only numbers, and says nothing about a name that it does not know.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A name that belongs to no key.
#[derive(Debug, thiserror::Error)]
#[error("there is no key {0:?}; use a letter, a digit, F1 to F12, or {names}", names = NAMED.map(|(names, _)| names[0]).join(", "))]
pub struct UnknownKey(String);

/// A HarmonyOS key code. Parse one from a name such as `back`, `Recent Apps`, `F5` or `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub u32);

impl Key {
    pub const HOME: Self = Self(1);
    pub const BACK: Self = Self(2);
    pub const ENTER: Self = Self(2054);
    pub const VOLUME_UP: Self = Self(16);
    pub const VOLUME_DOWN: Self = Self(17);
    pub const POWER: Self = Self(18);
    pub const MENU: Self = Self(2067);
    pub const A: Self = Self(2017);
    pub const BACKSPACE: Self = Self(2055);
    pub const CTRL: Self = Self(2072);
    pub const END: Self = Self(2082);

    /// `None` for a letter, a digit, a function key or an unknown code.
    pub fn name(self) -> Option<&'static str> {
        NAMED.iter().find(|(_, key)| *key == self).map(|(names, _)| names[0])
    }
}

/// The first name of each key is the one that an error suggests.
const NAMED: [(&[&str], Key); 25] = [
    (&["home"], Key::HOME),
    (&["back"], Key::BACK),
    (&["enter", "return"], Key::ENTER),
    (&["recent_apps", "recent", "recents", "app_switch"], Key(10011)),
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
        let plain = |name: &str| name.replace([' ', '_', '-'], "").to_ascii_lowercase();
        let wanted = plain(name);
        let function = wanted.strip_prefix('f').and_then(|number| number.parse::<u32>().ok());
        let key = match (wanted.as_bytes(), function) {
            (_, Some(number @ 1..=12)) => Some(Self(2089 + number)),
            (&[digit @ b'0'..=b'9'], _) => Some(Self(2000 + u32::from(digit - b'0'))),
            (&[letter @ b'a'..=b'z'], _) => Some(Self(Self::A.0 + u32::from(letter - b'a'))),
            _ => NAMED
                .iter()
                .find(|(names, _)| names.iter().any(|name| plain(name) == wanted))
                .map(|key| key.1),
        };
        key.ok_or_else(|| UnknownKey(name.to_owned()))
    }
}

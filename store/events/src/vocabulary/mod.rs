//! The fields of each event type.

mod device;
mod model;
mod run;
mod step;
mod suite;

pub use device::*;
pub use model::*;
pub use run::*;
pub use step::*;
pub use suite::*;

pub(crate) fn is_false(flag: &bool) -> bool {
    !flag
}

/// A word that a later release added should not cost the line that holds it.
fn known_or_none<'de, D: serde::Deserializer<'de>, T: serde::de::DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(serde::Deserialize::deserialize(deserializer)?).unwrap_or_default())
}

/// An enum whose members are written as fixed words, in the log and in SQL alike.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$member_meta:meta])* $member:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$member_meta])* #[serde(rename = $word)] $member,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$member),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$member => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;

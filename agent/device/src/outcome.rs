//! The result of a successful action.

use serde::{Deserialize, Serialize};

/// What is known after an action has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionOutcome {
    /// The action has nothing more to report.
    Done,
    /// A text was typed.
    Typed {
        /// Whether the text was read back from the field. It is false if the field hides its content, or if
        /// the field disappeared after the last character.
        confirmed: bool,
    },
    /// An app was started.
    Opened {
        /// The bundle name of the app that is now in front.
        app: Option<String>,
    },
}

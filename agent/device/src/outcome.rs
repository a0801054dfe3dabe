//! What the phone reports after an action.

use serde::{Deserialize, Serialize};

/// What an action that worked has to tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionOutcome {
    Done,
    /// `confirmed` is false where the field hides its content, or went away with the last letter.
    Typed {
        confirmed: bool,
    },
    /// `app` is in front now.
    Opened {
        app: Option<String>,
    },
}

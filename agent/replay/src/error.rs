//! The reasons why a run cannot be replayed.

/// A run did something that cannot be repeated without a model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    /// The model called the skill with this `name@version`, and its later actions may depend on the answer.
    #[error("the agent called the skill {0}, which may answer differently next time")]
    CallsSkill(String),
    /// An operation is unknown, or the log lacks its arguments or the size of the screen.
    #[error("step {step}'s `{op}` cannot be repeated from what was recorded")]
    IncompleteAction {
        /// The number of the recorded step.
        step: u32,
        /// The operation's name in the log.
        op: String,
    },
}

//! Memory: notes on earlier runs of a task, which the model is shown in the next run.

mod card;
mod folder;
mod note;

pub use card::{CardCandidate, draft_card};
pub use folder::{Memory, MemoryNote};
pub(crate) use note::{recall, remember};

/// Why a note or a draft of an app card could not be written.
#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    /// The prompt could not be rendered.
    #[error(transparent)]
    Prompt(#[from] crate::PromptError),
    /// The call of the model failed.
    #[error(transparent)]
    Model(#[from] llm::Error),
    /// The model's reply had no text.
    #[error("the model wrote nothing")]
    EmptyReply,
    /// The model did not reply within the time limit for a note.
    #[error("the model took too long")]
    TimedOut,
    /// The memory folder could not be read or written.
    #[error(transparent)]
    Storage(#[from] std::io::Error),
}

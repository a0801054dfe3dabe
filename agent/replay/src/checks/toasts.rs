//! The toasts and dialog notices of the last few steps.

use events::DeviceNotice;

/// A model may take a step or two before it judges what a toast showed.
const MAX_AGE: u32 = 2;

/// The texts of the toasts and dialogs that appeared recently. A toast is often gone before its checkpoint is
/// judged.
#[derive(Clone, Debug, Default)]
pub struct RecentToasts {
    /// Each text with its age, which is the number of steps that have acted on the phone since it came.
    texts: Vec<(String, u32)>,
    last_acting_step: Option<u32>,
}

impl RecentToasts {
    /// Adds the texts of notices that have just arrived.
    pub fn add(&mut self, notices: impl IntoIterator<Item = impl std::borrow::Borrow<DeviceNotice>>) {
        self.texts.extend(notices.into_iter().filter_map(|notice| Some((notice.borrow().text.clone()?, 0))));
    }

    /// Notes that `step` is about to act on the phone. Several actions of one step count once.
    pub fn note_action(&mut self, step: u32) {
        if self.last_acting_step.replace(step) != Some(step) {
            for (_, age) in &mut self.texts {
                *age += 1;
            }
            self.texts.retain(|(_, age)| *age <= MAX_AGE);
        }
    }

    /// Returns a copy that has only the toasts that appeared after the last action.
    pub fn newest(&self) -> Self {
        Self { texts: self.texts.iter().filter(|(_, age)| *age == 0).cloned().collect(), ..*self }
    }

    pub(super) fn with_ages(&self) -> impl Iterator<Item = (&str, u32)> {
        self.texts.iter().map(|(text, age)| (text.as_str(), *age))
    }

    /// Returns the texts of the toasts that appeared after the last action.
    pub(super) fn newest_texts(&self) -> impl Iterator<Item = &str> {
        self.with_ages().filter(|(_, age)| *age == 0).map(|(text, _)| text)
    }
}

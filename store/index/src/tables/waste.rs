//! Finds the steps that did not move a run forward.

use std::collections::HashSet;

use events::Step;

events::string_enum! {
    /// The reason why a step counts as wasted.
    Waste {
        /// The step acted on the phone, and the screen stayed the same.
        NoChange = "no_change",
        /// The step repeated what an earlier step did on the same screen.
        Loop = "loop",
    }
}

/// Classifies each step. `content_keys` has the key of each step's screen, and then that of the final screen.
pub(super) fn classify(steps: &[Step], content_keys: &[Option<&str>]) -> Vec<Option<Waste>> {
    let mut earlier_actions = HashSet::new();
    let classify_step = |(step, keys): (&Step, &[Option<&str>])| {
        let before = keys[0]?;
        if !step.device_ops.iter().any(|op| op.value.acts) {
            return None;
        }
        let is_repeat = !earlier_actions.insert((step.phase, before.to_owned(), step.calls_fingerprint()));
        if keys[1] == Some(before) {
            Some(Waste::NoChange)
        } else if is_repeat {
            Some(Waste::Loop)
        } else {
            None
        }
    };
    steps.iter().zip(content_keys.windows(2)).map(classify_step).collect()
}

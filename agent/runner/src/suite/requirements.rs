//! What a case requires of its phone.

use device::DeviceFacts;
use serde::Deserialize;

/// A case's `requires`, together with the requirements that follow from its overrides.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    foldable: Option<bool>,
    features: Vec<String>,
    models: Vec<String>,
    /// The only phone that may run the case, from the override `device_serial`.
    #[serde(skip)]
    pub serial: Option<String>,
}

impl Requirements {
    /// Requires a foldable phone, unless the case says otherwise.
    pub fn require_foldable(&mut self) {
        self.foldable.get_or_insert(true);
    }

    /// Returns what `phone` lacks, in words that complete "It needs …". The serial is not checked.
    pub fn unmet_by(&self, phone: &DeviceFacts) -> Option<String> {
        let sets_fold = self.features.iter().any(|feature| feature == "set_fold_display");
        if self.foldable.unwrap_or(sets_fold) && !phone.foldable {
            return Some("a foldable phone".to_owned());
        }
        if self.foldable == Some(false) && phone.foldable {
            return Some("a phone that does not fold".to_owned());
        }
        let names = [&phone.model, &phone.name].map(|name| name.as_deref().unwrap_or("").to_lowercase());
        let is_this_phone = |model: &String| names.iter().any(|name| name.contains(&model.to_lowercase()));
        if !self.models.is_empty() && !self.models.iter().any(is_this_phone) {
            return Some(format!("the model {}", self.models.join(" or ")));
        }
        None
    }
}

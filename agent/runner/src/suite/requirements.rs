//! What a case asks of its phone.

use device::DeviceFacts;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Requirements {
    foldable: Option<bool>,
    features: Vec<String>,
    models: Vec<String>,
    /// From the case's `device_serial`.
    #[serde(skip)]
    pub serial: Option<String>,
}

impl Requirements {
    /// A case that sets the fold needs a phone that has one.
    pub fn require_a_fold(&mut self) {
        self.foldable.get_or_insert(true);
    }

    /// What `phone` lacks, in words that follow "It needs".
    pub(super) fn unmet_by(&self, phone: &DeviceFacts) -> Option<String> {
        let folds = self.foldable.or(self
            .features
            .iter()
            .any(|feature| feature == "set_fold_display")
            .then_some(true));
        let names = [&phone.model, &phone.name].map(|name| name.as_deref().unwrap_or("").to_lowercase());
        let is_that_model = |model: &String| names.iter().any(|name| name.contains(&model.to_lowercase()));
        match folds.filter(|folds| *folds != phone.foldable) {
            Some(true) => Some("a foldable phone".to_owned()),
            Some(false) => Some("a phone that does not fold".to_owned()),
            None if !self.models.is_empty() && !self.models.iter().any(is_that_model) => {
                Some(format!("the model {}", self.models.join(" or ")))
            }
            None => None,
        }
    }
}

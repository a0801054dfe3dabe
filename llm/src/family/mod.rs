//! What is known about each family of models.

use serde::{Deserialize, Serialize};

/// How a model gives a point on a screenshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coordinates {
    /// The model counts pixels.
    #[default]
    Pixels,
    /// Each axis runs from 0 to 1000.
    Thousandths,
}

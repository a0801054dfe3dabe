//! Turns a snapshot into what a model is shown: the screen text and the picture.

use crate::perception::perceive_with;
use crate::picture::{self, AnnotationOptions, Picture};
use crate::{
    DeviceError, PerceiveOptions, Perception, PerceptionMode, Result, ScreenSnapshot, SettleOptions,
};

/// The options for taking a snapshot and for showing it to a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaptureOptions {
    /// What the screen text contains.
    pub perceive: PerceiveOptions,
    /// Which elements get a numbered box in the picture.
    pub annotation: AnnotationOptions,
    /// How to wait for the screen to stop changing.
    pub settle: SettleOptions,
    /// Whether to take a screenshot in `a11y` mode too, for the run's record. That screenshot stays in the
    /// snapshot and is not decoded.
    pub always_screenshot: bool,
}

impl CaptureOptions {
    /// Returns true if the snapshot for these options must include a screenshot.
    pub fn needs_screenshot(&self) -> bool {
        self.always_screenshot || self.perceive.mode != PerceptionMode::A11y
    }
}

/// A snapshot, together with the text and the picture that were made from it.
#[derive(Clone, Debug)]
pub struct ScreenCapture {
    /// The screen text and the elements.
    pub perception: Perception,
    /// The picture for the model. It has numbered boxes in `both` mode, is plain in `screenshot` mode, and is
    /// `None` in `a11y` mode.
    pub picture: Option<Picture>,
    /// The raw data from the phone.
    pub snapshot: ScreenSnapshot,
}

impl ScreenCapture {
    /// Parses the layout and prepares the picture. It fails if the layout or the screenshot cannot be read.
    ///
    /// Decoding a screenshot blocks the thread, so async callers should run this where blocking is allowed.
    pub fn of(snapshot: ScreenSnapshot, options: &CaptureOptions) -> Result<Self> {
        let mode = options.perceive.mode;
        let unreadable = |reason| DeviceError::failed("reading the screenshot", reason);
        let jpeg = snapshot.screenshot.as_deref().filter(|_| mode != PerceptionMode::A11y);
        let picture_size = jpeg.map(picture::size_for_model).transpose().map_err(unreadable)?;
        let perception = perceive_with(&snapshot.layout, &options.perceive, Some(&snapshot), picture_size)?;
        let marks = (mode == PerceptionMode::Both).then_some((&perception.elements, options.annotation));
        let picture = jpeg.map(|jpeg| Picture::for_model(jpeg, marks)).transpose().map_err(unreadable)?;
        Ok(Self { perception, picture, snapshot })
    }
}

//! From a phone to what a model is shown: a snapshot, its perception and its picture.

use crate::perception::perceive_with;
use crate::picture::{self, Annotation, Picture};
use crate::{Device, DeviceError, Mode, PerceiveOptions, Perception, Result, Settle, Snapshot};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaptureOptions {
    pub perceive: PerceiveOptions,
    pub annotation: Annotation,
    pub settle: Settle,
    /// Take a screenshot in `a11y` mode too, for the record. It stays in the snapshot, undecoded.
    pub always_screenshot: bool,
}

#[derive(Clone, Debug)]
pub struct Capture {
    pub perception: Perception,
    /// For the model: marked in `both` mode, plain in `screenshot` mode, and absent in `a11y` mode.
    pub picture: Option<Picture>,
    pub snapshot: Snapshot,
}

/// Waits for the screen to settle, then reads it.
pub async fn capture(device: &dyn Device, options: &CaptureOptions) -> Result<Capture> {
    let screenshot = options.always_screenshot || options.perceive.mode != Mode::A11y;
    let snapshot = device.snapshot(screenshot, options.settle).await?;
    let options = options.clone();
    let work = tokio::task::spawn_blocking(move || Capture::of(snapshot, &options));
    work.await.map_err(|error| DeviceError::failed("reading the screen", error))?
}

impl Capture {
    /// The part of [`capture`] that needs no phone.
    pub fn of(snapshot: Snapshot, options: &CaptureOptions) -> Result<Self> {
        let mode = options.perceive.mode;
        let unreadable = |reason| DeviceError::failed("reading the screenshot", reason);
        let jpeg = snapshot.screenshot.as_deref().filter(|_| mode != Mode::A11y);
        let picture_size = jpeg.map(picture::size_for_model).transpose().map_err(unreadable)?;
        let perception = perceive_with(&snapshot.layout, &options.perceive, Some(&snapshot), picture_size)?;
        let marks = (mode == Mode::Both).then_some((&perception.elements, options.annotation));
        let picture = jpeg.map(|jpeg| Picture::for_model(jpeg, marks)).transpose().map_err(unreadable)?;
        Ok(Self { perception, picture, snapshot })
    }
}

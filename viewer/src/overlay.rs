//! What a step did, as shapes over its screenshot, in device pixels.

use events::{Bounds, Step};

#[derive(Default)]
pub struct Overlay {
    pub width: u32,
    pub height: u32,
    pub targets: Vec<Bounds>,
    pub touches: Vec<(f64, f64)>,
    pub swipes: Vec<Swipe>,
}

pub struct Swipe {
    pub from: (f64, f64),
    pub to: (f64, f64),
}

impl Overlay {
    /// The points are those sent to the phone, which a tool's arguments may not be.
    /// `None` if the screen's size is unknown.
    pub fn of(step: &Step) -> Option<Self> {
        let seen = &step.screen.as_ref()?.what;
        let targets = step.tools.iter().filter_map(|tool| Some(tool.call.target.as_ref()?.bounds)).collect();
        let mut overlay = Self { width: seen.width?, height: seen.height?, targets, ..Self::default() };
        for op in step.device_ops.iter().filter(|op| op.what.acts) {
            let args = op.what.args.to_value();
            let point = |x: &str, y: &str| args[x].as_f64().zip(args[y].as_f64());
            overlay.touches.extend(point("x", "y"));
            overlay
                .swipes
                .extend(point("x1", "y1").zip(point("x2", "y2")).map(|(from, to)| Swipe { from, to }));
        }
        Some(overlay)
    }

    /// A fingertip.
    pub fn radius(&self) -> f64 {
        (f64::from(self.width.min(self.height)) / 20.0).round()
    }

    /// The corners of an arrowhead at the end of `swipe`.
    pub fn arrowhead(&self, swipe: &Swipe) -> String {
        let angle = (swipe.to.1 - swipe.from.1).atan2(swipe.to.0 - swipe.from.0);
        let corner = |turn: f64| {
            let (sine, cosine) = (angle + turn).sin_cos();
            format!("{:.0},{:.0}", swipe.to.0 + cosine * self.radius(), swipe.to.1 + sine * self.radius())
        };
        [0.0, 2.3, -2.3].map(corner).join(" ")
    }
}

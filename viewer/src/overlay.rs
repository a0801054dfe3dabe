//! The shapes that show a step's action on top of its screenshot. All coordinates are in device pixels.

use events::{Bounds, Step};

/// The angle, in radians, between the tip of an arrowhead and each of its other two corners.
const ARROWHEAD_ANGLE: f64 = 2.3;

#[derive(Default)]
pub(crate) struct Overlay {
    pub width: u32,
    pub height: u32,
    /// The bounds of the elements that the step's tool calls were aimed at.
    pub targets: Vec<Bounds>,
    pub touches: Vec<(f64, f64)>,
    pub swipes: Vec<Swipe>,
}

pub(crate) struct Swipe {
    pub from: (f64, f64),
    pub to: (f64, f64),
}

impl Overlay {
    /// Collects the points that were sent to the phone, which may differ from a tool's arguments.
    /// Returns `None` if the size of the screen is unknown.
    pub fn of_step(step: &Step) -> Option<Self> {
        let screen = &step.screen.as_ref()?.value;
        let targets = step.tools.iter().filter_map(|tool| Some(tool.call.target.as_ref()?.bounds)).collect();
        let mut overlay = Self { width: screen.width?, height: screen.height?, targets, ..Self::default() };
        // Reading the arguments by name also covers imported operations that are not an `Action`.
        for op in step.device_ops.iter().filter(|op| op.value.acts) {
            let args = op.value.args.to_value();
            let point = |x: &str, y: &str| args[x].as_f64().zip(args[y].as_f64());
            if let Some(touch) = point("x", "y") {
                overlay.touches.push(touch);
            }
            if let (Some(from), Some(to)) = (point("x1", "y1"), point("x2", "y2")) {
                overlay.swipes.push(Swipe { from, to });
            }
        }
        Some(overlay)
    }

    /// Returns the radius of the circle that marks a touch, which is about that of a fingertip.
    pub fn radius(&self) -> f64 {
        (f64::from(self.width.min(self.height)) / 20.0).round()
    }

    /// Returns the corners of an arrowhead at the end of `swipe`, as SVG `points`.
    pub fn arrowhead(&self, swipe: &Swipe) -> String {
        let direction = (swipe.to.1 - swipe.from.1).atan2(swipe.to.0 - swipe.from.0);
        let corner = |angle: f64| {
            let (sine, cosine) = (direction + angle).sin_cos();
            format!("{:.0},{:.0}", swipe.to.0 + cosine * self.radius(), swipe.to.1 + sine * self.radius())
        };
        [0.0, ARROWHEAD_ANGLE, -ARROWHEAD_ANGLE].map(corner).join(" ")
    }
}

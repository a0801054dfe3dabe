//! Touches and keys.

use std::time::Duration;

use super::Phone;
use crate::hdc::Command;
use crate::uitest::Transport;
use crate::{DeviceError, Result, Size};
use events::{Key, Point};

/// In pixels a second. uitest swaps any other speed for its default.
const SPEEDS: (f64, f64) = (200.0, 40_000.0);
/// uitest sends one touch event every 5 ms, and never lifts the finger if only one event fits.
const MIN_GESTURE_TIME: Duration = Duration::from_millis(20);
const MAX_GESTURE_TIME: Duration = Duration::from_secs(15);
const MAX_FLING_TIME: Duration = Duration::from_millis(150);
const CURVE_POINTS: u32 = 12;
const PINCH_TIME: Duration = Duration::from_millis(500);
const PINCH_STEPS: i32 = 8;
/// This is OpenHarmony 5.0.0, whose `uinput` takes a pinch for a swipe with one finger.
const LAST_API_WITHOUT_MULTI_TOUCH: u32 = 12;

/// A straight move that uitest will accept.
struct Stroke {
    from: Point,
    to: Point,
    speed: i32,
    time: Duration,
}

impl Stroke {
    fn new(from: Point, to: Point, time: Duration) -> Result<Self> {
        let distance = from.distance(to);
        if distance < 1.0 {
            return Err(DeviceError::Invalid(
                "the gesture ends where it starts, once kept inside the screen".into(),
            ));
        }
        let speed = (distance / time.clamp(MIN_GESTURE_TIME, MAX_GESTURE_TIME).as_secs_f64())
            .clamp(SPEEDS.0, SPEEDS.1);
        Ok(Self { from, to, speed: speed as i32, time: Duration::from_secs_f64(distance / speed) })
    }

    fn command(&self, words: &'static str) -> Command {
        Command::new(words)
            .args([self.from.x, self.from.y, self.to.x, self.to.y, self.speed])
            .with_extra_time(self.time)
    }

    /// An arc that bows to a random side and slows towards its end, as a thumb's does.
    fn curve(&self, screen: Size) -> Vec<Point> {
        let (dx, dy) = (f64::from(self.to.x - self.from.x), f64::from(self.to.y - self.from.y));
        let bow = (0.03 + fastrand::f64() * 0.05) * if fastrand::bool() { 1.0 } else { -1.0 };
        let point = |step| {
            let along = (f64::from(step) / f64::from(CURVE_POINTS) * std::f64::consts::FRAC_PI_2).sin();
            let aside = 4.0 * along * (1.0 - along) * bow;
            let (x, y) = ((dx * along - dy * aside).round() as i32, (dy * along + dx * aside).round() as i32);
            screen.clamp_point(Point::new(self.from.x + x, self.from.y + y), 1)
        };
        (0..=CURVE_POINTS).map(point).collect()
    }
}

/// Lists ignore a gesture that ends this near the screen's edge.
fn edge_margin(screen: Size) -> i32 {
    (screen.width.min(screen.height) / 24).clamp(1, 50) as i32
}

impl Phone {
    pub(super) async fn screen_size(&self) -> Result<Size> {
        let known = self.state().size;
        match known {
            Some(size) => Ok(size),
            None => Ok(self.read_scene().await?.layout.size),
        }
    }

    pub(super) async fn tap(&self, point: Point) -> Result<Transport> {
        let point = self.screen_size().await?.clamp_point(point, 1);
        self.uitest.lock().await.click(point).await
    }

    pub(super) async fn touch(&self, command: Command, point: Point) -> Result<Transport> {
        let point = self.screen_size().await?.clamp_point(point, 1);
        self.input(command.args([point.x, point.y])).await
    }

    pub(super) async fn swipe(
        &self,
        from: Point,
        to: Point,
        duration_ms: u32,
        fast: bool,
    ) -> Result<Transport> {
        let screen = self.screen_size().await?;
        let (from, to) = (screen.clamp_point(from, 1), screen.clamp_point(to, edge_margin(screen)));
        let time = Duration::from_millis(duration_ms.into());
        if fast {
            return self
                .input(Stroke::new(from, to, time.min(MAX_FLING_TIME))?.command("uitest uiInput fling"))
                .await;
        }
        let stroke = Stroke::new(from, to, time)?;
        let mut uitest = self.uitest.lock().await;
        if self.settings.stealth && uitest.move_finger(&stroke.curve(screen), stroke.time).await? {
            return Ok(Transport::Socket);
        }
        uitest.swipe(from, to, stroke.speed, stroke.time).await
    }

    pub(super) async fn drag(&self, from: Point, to: Point, duration_ms: u32) -> Result<Transport> {
        let screen = self.screen_size().await?;
        let time = Duration::from_millis(duration_ms.into());
        let stroke = Stroke::new(screen.clamp_point(from, 1), screen.clamp_point(to, 1), time)?;
        self.input(stroke.command("uitest uiInput drag")).await
    }

    /// With two fingers, which any view takes; `uinput`'s touchpad pinch works only on pictures.
    pub(super) async fn pinch(&self, centre: Point, scale_percent: u32) -> Result<Transport> {
        if !(1..=500).contains(&scale_percent) || scale_percent == 100 {
            return Err(DeviceError::Invalid(format!(
                "a pinch scales to 1-99% or 101-500%, not {scale_percent}%"
            )));
        }
        let screen = self.screen_size().await?;
        let (margin, wide) = (edge_margin(screen), (screen.width.min(screen.height) / 4) as i32);
        let scale = f64::from(scale_percent) / 100.0;
        let narrow = ((f64::from(wide) * scale.min(1.0 / scale)) as i32).max(1);
        let (start, end) = if scale > 1.0 { (narrow, wide) } else { (wide, narrow) };
        let (x, y) = (screen.clamp_point(centre, margin + wide).x, screen.clamp_point(centre, margin).y);
        if self.facts.api_level.is_some_and(|level| level <= LAST_API_WITHOUT_MULTI_TOUCH) {
            let point =
                |side: i32, step| Point::new(x + side * (start + (end - start) * step / PINCH_STEPS), y);
            let paths = [-1, 1].map(|side| (0..=PINCH_STEPS).map(|step| point(side, step)).collect());
            let speed = (f64::from((end - start).abs()) / PINCH_TIME.as_secs_f64()).clamp(SPEEDS.0, SPEEDS.1);
            if self.uitest.lock().await.move_fingers(&paths, speed as i32, PINCH_TIME).await? {
                return Ok(Transport::Socket);
            }
            return Err(DeviceError::failed(
                "the pinch",
                "HarmonyOS 5.0.0 can pinch only over the uitest socket",
            ));
        }
        let fingers = [x - start, y, x - end, y, x + start, y, x + end, y];
        let output = self
            .shell
            .run(Command::new("uinput -T -m").args(fingers).arg(PINCH_TIME.as_millis()))
            .await?
            .succeeded()?;
        // It has no line of success.
        let printed = output.text().to_ascii_lowercase();
        let complains =
            ["usage", "wrong", "invalid", "error", "out of range"].iter().any(|word| printed.contains(word));
        if complains { Err(output.failure()) } else { Ok(Transport::Shell) }
    }

    /// At most three keys, which are held together.
    pub(super) async fn press(&self, keys: &[Key]) -> Result<Transport> {
        self.input(Command::new("uitest uiInput keyEvent").args(keys.iter().map(|key| key.0))).await
    }

    pub(super) async fn input(&self, command: Command) -> Result<Transport> {
        self.uitest.lock().await.input(command).await
    }
}

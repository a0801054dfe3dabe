//! Sends taps, swipes, drags, pinches and key presses.

use std::time::Duration;

use events::{Key, Point};

use super::SharedPhone;
use crate::hdc::Command;
use crate::uitest::Transport;
use crate::{DeviceError, Result, Size};

/// The lowest speed of a gesture, in pixels a second. uitest replaces a speed outside its range by its
/// default.
const MIN_SPEED: f64 = 200.0;
const MAX_SPEED: f64 = 40_000.0;
/// uitest sends one touch event every 5 ms, and never lifts the finger if only one event fits.
const MIN_GESTURE_TIME: Duration = Duration::from_millis(20);
const MAX_GESTURE_TIME: Duration = Duration::from_secs(15);
const MAX_FLING_TIME: Duration = Duration::from_millis(150);
const CURVE_POINTS: u32 = 12;
const PINCH_TIME: Duration = Duration::from_millis(500);
const PINCH_STEPS: i32 = 8;
/// The API level of OpenHarmony 5.0.0, whose `uinput` mistakes a pinch for a swipe with one finger, and cannot
/// hold a finger after moving it.
const LAST_API_WITH_BASIC_UINPUT: u32 = 12;

/// A straight movement of one finger, with a speed that uitest accepts.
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
            .clamp(MIN_SPEED, MAX_SPEED);
        Ok(Self { from, to, speed: speed as i32, time: Duration::from_secs_f64(distance / speed) })
    }

    fn command(&self, words: &'static str) -> Command {
        Command::new(words)
            .args([self.from.x, self.from.y, self.to.x, self.to.y, self.speed])
            .with_extra_time(self.time)
    }

    /// Returns the points of an arc that bends to a random side and slows towards its end, like the path of a
    /// thumb.
    fn curve(&self, screen: Size) -> Vec<Point> {
        let dx = f64::from(self.to.x - self.from.x);
        let dy = f64::from(self.to.y - self.from.y);
        let bow = (0.03 + fastrand::f64() * 0.05) * if fastrand::bool() { 1.0 } else { -1.0 };
        let point = |step| {
            let along = (f64::from(step) / f64::from(CURVE_POINTS) * std::f64::consts::FRAC_PI_2).sin();
            let aside = 4.0 * along * (1.0 - along) * bow;
            let x = (dx * along - dy * aside).round() as i32;
            let y = (dy * along + dx * aside).round() as i32;
            screen.clamp_point(Point::new(self.from.x + x, self.from.y + y), 1)
        };
        (0..=CURVE_POINTS).map(point).collect()
    }
}

/// Returns how far from the screen's edge a gesture must end. Lists ignore a gesture that ends any closer.
fn edge_margin(screen: Size) -> i32 {
    (screen.width.min(screen.height) / 24).clamp(1, 50) as i32
}

impl SharedPhone {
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

    /// Runs a `uitest uiInput` command that takes one point.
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
        let from = screen.clamp_point(from, 1);
        let to = screen.clamp_point(to, edge_margin(screen));
        let time = Duration::from_millis(duration_ms.into());
        if fast {
            let stroke = Stroke::new(from, to, time.min(MAX_FLING_TIME))?;
            return self.input(stroke.command("uitest uiInput fling")).await;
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

    /// Pinches with two fingers, which works in any view. The touchpad pinch of `uinput` works only on
    /// pictures.
    pub(super) async fn pinch(&self, centre: Point, scale_percent: u32) -> Result<Transport> {
        if !(1..=500).contains(&scale_percent) || scale_percent == 100 {
            return Err(DeviceError::Invalid(format!(
                "a pinch scales to 1-99% or 101-500%, not {scale_percent}%"
            )));
        }
        let screen = self.screen_size().await?;
        let margin = edge_margin(screen);
        // `wide`, `narrow`, `start` and `end` are distances from the centre to each finger.
        let wide = (screen.width.min(screen.height) / 4) as i32;
        let scale = f64::from(scale_percent) / 100.0;
        let narrow = ((f64::from(wide) * scale.min(1.0 / scale)) as i32).max(1);
        let (start, end) = if scale > 1.0 { (narrow, wide) } else { (wide, narrow) };
        let x = screen.clamp_point(centre, margin + wide).x;
        let y = screen.clamp_point(centre, margin).y;
        if self.has_basic_uinput() {
            let point =
                |side: i32, step| Point::new(x + side * (start + (end - start) * step / PINCH_STEPS), y);
            let paths = [-1, 1].map(|side| (0..=PINCH_STEPS).map(|step| point(side, step)).collect());
            let speed =
                (f64::from((end - start).abs()) / PINCH_TIME.as_secs_f64()).clamp(MIN_SPEED, MAX_SPEED);
            if self.uitest.lock().await.move_fingers(&paths, speed as i32, PINCH_TIME).await? {
                return Ok(Transport::Socket);
            }
            return Err(DeviceError::failed(
                "the pinch",
                "HarmonyOS 5.0.0 can pinch only over the uitest socket",
            ));
        }
        let fingers = [x - start, y, x - end, y, x + start, y, x + end, y];
        self.run_uinput(Command::new("uinput -T -m").args(fingers).arg(PINCH_TIME.as_millis())).await
    }

    pub(super) fn has_basic_uinput(&self) -> bool {
        self.facts.api_level.is_some_and(|level| level <= LAST_API_WITH_BASIC_UINPUT)
    }

    pub(super) async fn run_uinput(&self, command: Command) -> Result<Transport> {
        let output = self.shell.run(command).await?.succeeded()?;
        // `uinput` prints nothing that confirms success, so its output is searched for signs of failure.
        let printed = output.text().to_ascii_lowercase();
        let complains =
            ["usage", "wrong", "invalid", "error", "out of range"].iter().any(|word| printed.contains(word));
        if complains { Err(output.failure()) } else { Ok(Transport::Shell) }
    }

    /// Presses `keys` together. uitest accepts at most three.
    pub(super) async fn press(&self, keys: &[Key]) -> Result<Transport> {
        self.input(Command::new("uitest uiInput keyEvent").args(keys.iter().map(|key| key.0))).await
    }

    pub(super) async fn input(&self, command: Command) -> Result<Transport> {
        self.uitest.lock().await.input(command).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strokes_speed_stays_in_the_range_that_uitest_accepts() {
        let check = |distance, milliseconds, expected: Option<i32>| {
            let stroke =
                Stroke::new(Point::new(0, 0), Point::new(0, distance), Duration::from_millis(milliseconds));
            assert_eq!(stroke.ok().map(|stroke| stroke.speed), expected);
        };
        check(500, 500, Some(1000));
        check(10, 1000, Some(200));
        check(50, 0, Some(2500));
        check(2000, 0, Some(40_000));
        check(0, 500, None);
    }
}

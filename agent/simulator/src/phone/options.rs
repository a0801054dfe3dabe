//! The options of a phone, and the faults that a test can turn on.

use std::time::Duration;

/// The configuration that a phone starts with.
#[derive(Clone, Debug)]
pub struct PhoneOptions {
    /// The phone's connect key. A key such as `127.0.0.1:5555` makes it a TCP device, but nothing listens at
    /// that address.
    pub serial: String,
    /// The phone's initial state in the hdc server.
    pub link: LinkState,
    /// The PIN that unlocks the phone. The phone starts awake and unlocked even with a PIN, until
    /// [`SimulatedPhone::sleep`](crate::Phone::sleep) locks it.
    pub pin: Option<String>,
    /// Whether the phone is a foldable. A foldable starts folded, and is twice as wide when it is open.
    pub foldable: bool,
    /// Whether the phone is an x86_64 emulator. An emulator's uitest daemon dies at the first call, and its
    /// log lines do not name the process.
    pub emulator: bool,
    /// A factor from 1 to 4 that multiplies the screen's size of 540×1170 pixels.
    pub scale: u8,
    /// The version that `uitest --version` prints. Below 6, the other tools also behave as on the matching
    /// older system.
    pub uitest_version: String,
    /// The version of `/data/local/tmp/agent.so`, or `None` if the file is missing. The daemon is not running
    /// at first.
    pub agent: Option<String>,
    /// The settings that [`SimulatedPhone::switch`](crate::Phone::switch) can change later.
    pub switches: FaultSwitches,
}

impl PhoneOptions {
    /// Returns the options of a default USB phone. Number 1 has the serial `SIM0001`, and so on.
    pub fn numbered(number: usize) -> Self {
        Self {
            serial: format!("SIM{number:04}"),
            link: LinkState::Connected,
            pin: None,
            foldable: false,
            emulator: false,
            scale: 1,
            uitest_version: "6.0.2.3".into(),
            agent: Some("1.2.2".into()),
            switches: FaultSwitches::default(),
        }
    }
}

impl Default for PhoneOptions {
    fn default() -> Self {
        Self::numbered(1)
    }
}

/// Faults and delays that last until they are switched off.
#[derive(Clone, Debug, Default)]
pub struct FaultSwitches {
    /// The shop's checkout shows a total of `NaN` and refuses the order.
    pub checkout_bug: bool,
    /// The shop crashes at "Add to cart".
    pub crash_on_add: bool,
    /// "Add to cart" shows its usual toast, but changes the cart wrongly.
    pub cart_bug: Option<CartBug>,
    /// "Add to cart" has another text and id.
    pub renamed_button: bool,
    /// The shop lists its products from last to first.
    pub reversed_list: bool,
    /// The shop shows this advert beside the title of its pages.
    pub advert: Option<String>,
    /// This text replaces `advert` at the next gesture, so the screen does not change until then.
    pub next_advert: Option<String>,
    /// This dialog appears once, at the next tap on one of the shop's buttons.
    pub pop_up: Option<PopUp>,
    /// Every other search fails, starting with the next.
    pub flaky_search: bool,
    /// The shop reports this `versionName` instead of `1.4.0`.
    pub shop_version: Option<String>,
    /// After a change of page, this many layout captures show the page still sliding in, each at a different
    /// position.
    pub transition_captures: u32,
    /// Layout captures go wrong in this way.
    pub dump_fault: Option<DumpFault>,
    /// A pinyin keyboard swallows typed letters; pasted text still arrives.
    pub keyboard_holds_letters: bool,
    /// The app draws its text fields itself, so the layout shows each as a `Canvas`.
    pub self_drawn_fields: bool,
    /// Each shell line and socket call waits this long first.
    pub latency: Duration,
    /// Layouts, gestures and screenshots take this much extra time.
    pub timings: Timings,
    /// The status bar shows this time, such as `09:41`, instead of the computer's time.
    pub clock: Option<String>,
    /// The shop shows these rows in place of any of its pages, so that a test can choose what is on the screen.
    pub custom_page: Option<Vec<CustomPageRow>>,
}

/// The durations of the operations that are slow on a real phone. An operation takes effect at the end of its
/// duration.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// The duration of `uitest dumpLayout`.
    pub shell_layout: Duration,
    /// The duration of `uitest uiInput`.
    pub shell_input: Duration,
    /// The duration of a layout capture through the uitest socket.
    pub socket_layout: Duration,
    /// The duration of a tap, a swipe or a key press through the uitest socket.
    pub socket_input: Duration,
    /// The duration of `snapshot_display` and `uitest screenCap`.
    pub screenshot: Duration,
}

impl Timings {
    /// Durations like those of a real phone. `shell_layout` is a figure that others have reported, and the
    /// rest are guesses.
    pub const REALISTIC: Self = Self {
        shell_layout: Duration::from_millis(1200),
        shell_input: Duration::from_millis(300),
        socket_layout: Duration::from_millis(300),
        socket_input: Duration::from_millis(100),
        screenshot: Duration::from_millis(300),
    };

    /// Waits for as long as this shell command or socket call takes.
    pub(crate) async fn wait_for(self, program: &str, first_argument: Option<&str>) {
        let time = match (program, first_argument) {
            ("uitest", Some("dumpLayout")) => self.shell_layout,
            ("uitest", Some("uiInput")) => self.shell_input,
            ("uitest", Some("screenCap")) | ("snapshot_display", _) => self.screenshot,
            ("captureLayout", _) => self.socket_layout,
            (
                "Driver.click" | "Driver.doubleClick" | "Driver.longClick" | "Driver.swipe" | "Driver.drag",
                _,
            )
            | ("Driver.triggerKey" | "Driver.pressBack" | "Driver.pressHome" | "Driver.inputText", _) => {
                self.socket_input
            }
            _ => Duration::ZERO,
        };
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
    }
}

/// One row of [`FaultSwitches::custom_page`]. The first string is the label on the left, and the variant says what
/// is on the right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CustomPageRow {
    /// A text, such as an amount.
    Text(String, String),
    /// A switch that is on or off.
    Switch(String, bool),
    /// A picture of one colour, such as `0xff0000`.
    Picture(String, u32),
    /// A password field without a hint or an id. It shows dots and opens the secure keyboard.
    UnmarkedPassword(String),
}

/// The way in which "Add to cart" goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CartBug {
    /// The button adds nothing.
    Lost,
    /// The button adds two of the product.
    Doubled,
    /// The button adds a different product.
    Swapped,
}

/// An unexpected dialog, such as a request for a rating.
#[derive(Clone, Debug)]
pub struct PopUp {
    /// The dialog's text.
    pub title: String,
    /// If true, the dialog appears just before the tap, and the tap is lost. If false, it appears just after
    /// the tap.
    pub swallows_the_tap: bool,
}

/// How a layout capture goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFault {
    /// The shell prints `DumpLayout failed:…` and leaves an empty file. The socket returns an exception.
    Fails,
    /// Success is reported, and the JSON is cut in half.
    Truncated,
    /// Success is reported, and there is no JSON at all.
    Empty,
    /// The socket answers "already running" until the daemon is restarted. The shell still works.
    AlreadyRunning,
}

/// A phone's state in the hdc server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// The phone accepts commands.
    Connected,
    /// The phone is listed as connected, but the server answers commands with "try again".
    Establishing,
    /// The phone was just plugged in, and is listed as `Ready` until its handshake ends.
    Handshaking,
    /// The trust prompt is waiting on the phone.
    Unauthorized,
    /// The trust prompt was refused.
    Refused,
    /// The cable is unplugged.
    Offline,
    /// The server does not know the phone until `tconn` names its serial.
    Unlisted,
}

/// A fault that [`SimulatedPhone::inject`](crate::Phone::inject) applies to one command or socket call.
#[derive(Clone, Debug)]
pub enum InjectedFault {
    /// The command never answers.
    Hang,
    /// The command runs after this delay.
    Delay(Duration),
    /// The connection closes, but the phone stays connected.
    Cut,
    /// The cable is pulled.
    Unplug,
    /// The command only prints `output` and exits. On the socket, `output` is the message of an exception.
    Answer {
        /// The command's whole output.
        output: String,
        /// The command's exit status.
        status: i32,
    },
}

/// The display mode of a foldable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoldMode {
    /// The narrow outer panel is in use.
    Folded,
    /// The wide panel is in use, and the hinge is half open.
    Half,
    /// The wide panel is in use, and the hinge is fully open.
    Expanded,
}

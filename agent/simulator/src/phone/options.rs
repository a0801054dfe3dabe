//! What a phone is made with, and what can be made to go wrong on it.

use std::time::Duration;

/// What a phone is like when it starts.
#[derive(Clone, Debug)]
pub struct PhoneOptions {
    /// The connect key. One like `127.0.0.1:5555` makes it a TCP device; nothing listens there.
    pub serial: String,
    /// How the hdc server sees it at first.
    pub link: Link,
    /// The digits that unlock it. It starts awake and unlocked either way: see [`Phone::sleep`](crate::Phone::sleep).
    pub pin: Option<String>,
    /// It starts folded, and is twice as wide when open.
    pub foldable: bool,
    /// An x86_64 emulator: its uitest daemon dies at the first call, and its log lines name no process.
    pub emulator: bool,
    /// The screen is 540×1170 pixels times this, from 1 to 4.
    pub scale: u8,
    /// What `uitest --version` prints. Below 6, the other tools are those of the matching older system.
    pub uitest_version: String,
    /// The version of `/data/local/tmp/agent.so`, if it is there. The daemon is not yet running.
    pub agent: Option<String>,
    /// What can also be changed later, through [`Phone::switch`](crate::Phone::switch).
    pub switches: Switches,
}

impl PhoneOptions {
    /// An ordinary phone on USB whose serial is `SIM0001` for 1, and so on.
    pub fn numbered(number: usize) -> Self {
        Self {
            serial: format!("SIM{number:04}"),
            link: Link::Connected,
            pin: None,
            foldable: false,
            emulator: false,
            scale: 1,
            uitest_version: "6.0.2.3".into(),
            agent: Some("1.2.2".into()),
            switches: Switches::default(),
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
pub struct Switches {
    /// The shop's checkout shows a total of `NaN` and refuses the order.
    pub checkout_bug: bool,
    /// The shop crashes at "Add to cart".
    pub crash_on_add: bool,
    /// "Add to cart" shows its toast, but does something else.
    pub cart_bug: Option<CartBug>,
    /// "Add to cart" has another text and id.
    pub renamed_button: bool,
    /// The shop lists its products from last to first.
    pub reversed_list: bool,
    /// A line of advertising beside the title of the shop's pages.
    pub advert: Option<String>,
    /// The line that replaces `advert` at the next gesture, so that the screen is still until then.
    pub next_advert: Option<String>,
    /// A dialog that comes up once, at the next tap on one of the shop's buttons.
    pub pop_up: Option<PopUp>,
    /// Every other search fails, starting with the next.
    pub flaky_search: bool,
    /// The shop's `versionName`, in place of `1.4.0`.
    pub shop_version: Option<String>,
    /// After a change of page, this many layout captures each show it at another point of its slide.
    pub transition_captures: u32,
    /// Layout captures go wrong in this way.
    pub dump_fault: Option<DumpFault>,
    /// A pinyin keyboard swallows typed letters; pasted text still arrives.
    pub keyboard_holds_letters: bool,
    /// The app draws its text fields itself, so the layout shows each as a `Canvas`.
    pub self_drawn_fields: bool,
    /// Each shell line and socket call waits this long first.
    pub latency: Duration,
    /// How much longer the slow operations take.
    pub timings: Timings,
    /// The status bar's time, such as `09:41`, in place of the computer's.
    pub clock: Option<String>,
    /// The shop shows these rows in place of any of its pages, so that a test can choose what is on the screen.
    pub custom_page: Option<Vec<Row>>,
}

/// How long the operations take that set the pace on a real phone. Each has its effect when its time is up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// `uitest dumpLayout`.
    pub shell_layout: Duration,
    /// `uitest uiInput`.
    pub shell_input: Duration,
    /// A layout through the uitest socket.
    pub socket_layout: Duration,
    /// A tap, a swipe or a key through the uitest socket.
    pub socket_input: Duration,
    /// `snapshot_display`.
    pub screenshot: Duration,
}

impl Timings {
    /// The time of a layout through the shell is a reported figure. The others are guesses.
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

/// One row of [`Switches::custom_page`]. Each has a label on the left, and something on the right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    /// A text, such as an amount.
    Text(String, String),
    /// A switch that is on or off.
    Switch(String, bool),
    /// A picture of one colour, such as `0xff0000`.
    Picture(String, u32),
    /// A text field, which hides its content with dots and brings up the secure keyboard. It has no hint or id.
    UnmarkedPassword(String),
}

/// What "Add to cart" does in place of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CartBug {
    /// It adds nothing.
    Lost,
    /// It adds two.
    Doubled,
    /// It adds another product.
    Swapped,
}

/// A dialog that nobody asked for.
#[derive(Clone, Debug)]
pub struct PopUp {
    /// What it says.
    pub title: String,
    /// It comes up just before the tap, which is lost, and not just after it.
    pub swallows_the_tap: bool,
}

/// How a layout capture goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFault {
    /// `DumpLayout failed:…` and an empty file, or an exception on the socket.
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
pub enum Link {
    /// Ready for commands.
    Connected,
    /// Listed as connected, but commands are told to retry shortly.
    Establishing,
    /// It was just plugged in, and is listed as `Ready` until its handshake ends.
    Handshaking,
    /// The trust prompt is waiting on the phone.
    Unauthorized,
    /// The trust prompt was refused.
    Refused,
    /// The cable is out.
    Offline,
    /// Unknown to the server until a `tconn` names its serial.
    Unlisted,
}

/// What happens in place of one command or socket call: see [`Phone::inject`](crate::Phone::inject).
#[derive(Clone, Debug)]
pub enum Fault {
    /// It never answers.
    Hang,
    /// It runs after this long.
    Delay(Duration),
    /// The connection closes, and the phone stays.
    Cut,
    /// The cable is pulled.
    Unplug,
    /// It does nothing but print this and exit. On the socket, the text is an exception's message.
    Answer {
        /// All that it prints.
        output: String,
        /// Its exit status.
        status: i32,
    },
}

/// The display of a foldable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The narrow outer panel.
    Folded,
    /// The wide panel, with the hinge half open.
    Half,
    /// The wide panel.
    Expanded,
}

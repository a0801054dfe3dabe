//! The settings for reaching the hdc server and for connecting to a phone.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// The settings for reaching the hdc server.
#[derive(Clone, Debug, PartialEq)]
pub struct HdcSettings {
    /// The server's host name or IP address.
    pub host: String,
    /// The server's TCP port.
    pub port: u16,
    /// The path of the `hdc` program. It is needed only to start a server, to install an app, and to send a
    /// file through a remote server.
    pub program: Option<PathBuf>,
    /// Whether to start a server if none is listening. This must be false for the local end of a tunnel,
    /// because the new server would take the tunnel's port.
    pub start_server: bool,
    /// The time limit of one command. Slow gestures, long texts and installs get extra time.
    pub timeout: Duration,
}

impl HdcSettings {
    /// Returns the settings for a server that somebody else runs, and that is therefore never started.
    pub fn at(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port, start_server: false, ..Self::default() }
    }
}

impl Default for HdcSettings {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8710,
            program: None,
            start_server: true,
            timeout: Duration::from_secs(20),
        }
    }
}

/// The settings for one connection to a phone.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSettings {
    /// Whether to wake and unlock the phone on connecting. A phone that needs a PIN stays locked if `pin` is
    /// `None`.
    pub auto_wake: bool,
    /// If set, the screen is kept on while connected, and is woken at this interval in case it has gone off.
    pub keep_awake: Option<Duration>,
    /// The PIN that unlocks the phone.
    pub pin: Option<Pin>,
    /// Whether to imitate a person, with curved swipes and word-by-word typing. For random tap points, see
    /// [`crate::TapPlacement`].
    pub stealth: bool,
    /// Whether to follow the phone's log for toasts and dialogs, and its fault log for crashes.
    pub watch: bool,
    /// The settings for the uitest socket.
    pub uitest: UitestSettings,
    /// The path of DevEco's `Emulator` program, which folds and rotates emulators.
    pub emulator_program: Option<PathBuf>,
    /// How long to wait for the phone to show the effect of starting an app, unlocking, rotating or folding.
    pub effect_timeout: Duration,
}

impl DeviceSettings {
    /// Turns off every setting that changes something on the phone. Such a connection has nothing to restore,
    /// so it can be dropped at any time.
    pub fn changing_nothing(self) -> Self {
        let uitest = UitestSettings { socket: false, ..self.uitest };
        Self { auto_wake: false, keep_awake: None, watch: false, uitest, ..self }
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        *self == self.clone().changing_nothing()
    }
}

impl Default for DeviceSettings {
    fn default() -> Self {
        Self {
            auto_wake: true,
            keep_awake: Some(Duration::from_secs(30)),
            pin: None,
            stealth: false,
            watch: true,
            uitest: UitestSettings::default(),
            emulator_program: None,
            effect_timeout: Duration::from_secs(8),
        }
    }
}

/// The settings for the uitest socket, which reads the screen faster than the shell does.
#[derive(Clone, Debug, PartialEq)]
pub struct UitestSettings {
    /// Whether to try the socket. If this is false, only the shell is used.
    pub socket: bool,
    /// The path of an `agent.so`, or of a folder that holds several versions of it.
    pub agent_path: Option<PathBuf>,
    /// The Python installations and environments in which to search for an `agent.so`.
    pub python_prefixes: Vec<PathBuf>,
    /// A fixed port to forward to the socket, so that it can be tunnelled from a remote server. With `None`,
    /// a free port is chosen.
    pub local_port: Option<u16>,
}

impl Default for UitestSettings {
    fn default() -> Self {
        Self { socket: true, agent_path: None, python_prefixes: Vec::new(), local_port: None }
    }
}

/// The lock screen's PIN or password. Its `Debug` form hides the value, and it has no `Display` form.
#[derive(Clone, PartialEq)]
pub struct Pin(String);

impl Pin {
    /// Wraps a PIN so that it cannot be printed by accident.
    pub fn new(pin: impl Into<String>) -> Self {
        Self(pin.into())
    }

    /// Returns the PIN as plain text, for entering it or for adding it to the secrets to redact.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Pin(..)")
    }
}

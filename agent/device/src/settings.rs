//! What the caller decides: where hdc is, and how the phone is treated.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct HdcSettings {
    pub host: String,
    pub port: u16,
    /// The `hdc` program, needed only to start a server, to install, and to send a file to a remote server.
    pub program: Option<PathBuf>,
    /// Start a server if none listens. Wrong for the near end of a tunnel, whose port it would take.
    pub start_server: bool,
    /// The deadline of one command. Slow gestures, long texts and installs get more.
    pub timeout: Duration,
}

impl HdcSettings {
    /// A server that somebody else runs.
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

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSettings {
    /// On connecting, wake the phone and unlock it. A lock that needs a PIN stays if none is set.
    pub auto_wake: bool,
    /// Keep the screen on while connected, and wake it at this interval should it go off.
    pub keep_awake: Option<Duration>,
    pub pin: Option<Pin>,
    /// Curved swipes, and typing word by word. For random tap points see [`crate::TapPlacement`].
    pub stealth: bool,
    /// Follow the phone's log for toasts and dialogs, and its fault log for crashes.
    pub watch: bool,
    pub uitest: UitestSettings,
    /// DevEco's `Emulator` program, which folds and turns emulators.
    pub emulator_program: Option<PathBuf>,
    /// How long the phone gets to show the effect of a launch, an unlock or a new posture.
    pub effect_timeout: Duration,
}

impl DeviceSettings {
    /// For a connection that leaves nothing to give back, and so can be abandoned at any point.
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

#[derive(Clone, Debug, PartialEq)]
pub struct UitestSettings {
    /// Try the socket at all.
    pub socket: bool,
    /// An `agent.so`, or a folder of them.
    pub agent_path: Option<PathBuf>,
    /// Python installations and environments in which to look for one.
    pub python_prefixes: Vec<PathBuf>,
    /// A fixed port for the socket's forward, so that it can be tunnelled from a remote server.
    pub local_port: Option<u16>,
}

impl Default for UitestSettings {
    fn default() -> Self {
        Self { socket: true, agent_path: None, python_prefixes: Vec::new(), local_port: None }
    }
}

/// The lock screen's PIN or password. It has no printed form.
#[derive(Clone, PartialEq)]
pub struct Pin(String);

impl Pin {
    pub fn new(pin: impl Into<String>) -> Self {
        Self(pin.into())
    }

    /// For entering it, and for a caller's list of secrets to mask.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Pin(..)")
    }
}

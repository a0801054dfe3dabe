//! The fixture and the helpers that the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use device::{
    CaptureOptions, Device, DeviceError, DeviceSettings, HarmonyDevice, Hdc, HdcSettings, OperationObserver,
    PerceiveOptions, Perception, PerceptionMode, ScreenCapture, SettleOptions, TapPlacement,
};
use events::{Action, DeviceOp, Point};
use simulator::{PhoneOptions, SimulatedPhone, Simulator};

/// A simulated phone, and a device that is connected to it.
pub struct Fixture {
    pub phone: SimulatedPhone,
    pub device: HarmonyDevice,
    ops: Arc<Mutex<Vec<DeviceOp>>>,
    _simulator: Simulator,
}

pub fn hdc_settings(simulator: &Simulator) -> HdcSettings {
    HdcSettings::at("127.0.0.1", simulator.hdc_address().port())
}

/// Returns a client for a test that must wait until a command times out.
pub fn hdc_with_short_timeout(server: HdcSettings) -> Hdc {
    Hdc::new(HdcSettings { timeout: Duration::from_millis(1500), ..server })
}

pub fn settings() -> DeviceSettings {
    DeviceSettings { effect_timeout: Duration::from_millis(400), ..DeviceSettings::default() }
}

pub fn shell_only() -> DeviceSettings {
    let mut settings = settings();
    settings.uitest.socket = false;
    settings
}

pub fn options(mode: PerceptionMode) -> CaptureOptions {
    CaptureOptions {
        perceive: PerceiveOptions { mode, ..PerceiveOptions::default() },
        settle: SettleOptions {
            interval: Duration::ZERO,
            patience: Duration::ZERO,
            limit: Duration::from_secs(20),
            ..SettleOptions::default()
        },
        ..CaptureOptions::default()
    }
}

/// Takes a snapshot and prepares it for a model, as the agent does.
pub async fn capture(device: &dyn Device, options: &CaptureOptions) -> Result<ScreenCapture, DeviceError> {
    let snapshot = device.snapshot(options.needs_screenshot(), options.settle).await?;
    ScreenCapture::of(snapshot, options)
}

pub fn start(package: &str) -> Action {
    Action::StartApp { package: package.into(), ability: None }
}

pub fn answer(output: &str) -> simulator::InjectedFault {
    simulator::InjectedFault::Answer { output: output.into(), status: 0 }
}

/// Waits until `holds` accepts the phone's state. The time limit only keeps a broken test from hanging.
pub async fn wait_until(phone: &SimulatedPhone, holds: impl Fn(simulator::Snapshot) -> bool) {
    let waiting = async {
        while !holds(phone.state()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.unwrap();
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(PhoneOptions::default(), settings()).await
    }

    pub async fn with(phone: PhoneOptions, settings: DeviceSettings) -> Self {
        let simulator = Simulator::start([phone]).unwrap();
        Self::on(Hdc::new(hdc_settings(&simulator)), simulator, settings).await
    }

    pub async fn on(hdc: Hdc, simulator: Simulator, settings: DeviceSettings) -> Self {
        let ops = Arc::new(Mutex::new(Vec::new()));
        let recorded = Arc::clone(&ops);
        let observer: OperationObserver = Arc::new(move |op| recorded.lock().unwrap().push(op));
        let serial = hdc.choose(None).await.unwrap();
        let device = HarmonyDevice::connect(&hdc, &serial, settings, Some(observer)).await.unwrap();
        Self { phone: simulator.phone(0).clone(), device, ops, _simulator: simulator }
    }

    pub async fn screen(&self) -> Perception {
        capture(&self.device, &options(PerceptionMode::A11y)).await.unwrap().perception
    }

    pub async fn act(&self, action: Action) {
        self.device.act(&action).await.unwrap();
    }

    /// Returns the tap point of the first element that has `name` as its id or in its label.
    pub async fn find(&self, name: &str) -> Point {
        let screen = self.screen().await;
        let mut numbered = screen.elements.elements.iter().filter(|element| element.index.is_some());
        let element = numbered.find(|element| element.id == name || element.text.contains(name));
        let index = element.unwrap_or_else(|| panic!("no {name} in\n{}", screen.text)).index.unwrap();
        screen.tap_point(index, TapPlacement::Centre).unwrap()
    }

    pub async fn tap(&self, name: &str) {
        self.act(Action::Tap(self.find(name).await)).await;
    }

    pub fn ops(&self) -> Vec<DeviceOp> {
        self.ops.lock().unwrap().clone()
    }

    pub fn last_transport(&self) -> String {
        self.ops().pop().unwrap().transport.unwrap()
    }
}

pub const AGENT: &str = "/data/local/tmp/agent.so";

/// Creates a program that appends its arguments to `<its path>.args`, and then runs `script`.
#[cfg(unix)]
pub fn fake_program(folder: &std::path::Path, script: &str) -> std::path::PathBuf {
    // Another process writes the file. If this process had it open for writing, a child of another test could
    // inherit the handle, and the file could then not be run.
    let program = folder.join("program");
    let text = format!("#!/bin/sh\necho \"$@\" >> \"$0.args\"\n{script}\n");
    let write = r#"printf %s "$1" > "$2" && chmod +x "$2""#;
    assert!(
        std::process::Command::new("sh")
            .args(["-c", write, "sh", &text])
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    program
}

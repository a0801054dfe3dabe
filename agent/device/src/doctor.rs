//! The checks of `harmonyrun doctor` that concern hdc and the phone.

use serde::Serialize;

use crate::error::HDC_INSTALL_HINT;
use crate::harmony::{read_facts, read_parameter, take_screenshot};
use crate::hdc::{Command, Shell};
use crate::uitest::{AGENT_INSTALL_HINT, AgentStatus, Transport, Uitest};
use crate::{DeviceError, DeviceFacts, Hdc, PerceiveOptions, Result, UitestSettings, perceive, picture};

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DoctorCheck {
    /// The name that the report shows, such as `HDC Server`.
    pub name: &'static str,
    /// Whether the check passed.
    #[serde(rename = "verdict")]
    pub status: CheckStatus,
    /// What the check found.
    pub detail: String,
    /// Advice for the user. Every check that does not pass has some.
    pub remedy: Option<String>,
}

/// The status of a check, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    /// The check found no problem.
    Pass,
    /// Runs will work, but less well.
    Warn,
    /// Runs will not work.
    Fail,
}

const USE_DEVELOPER_MODE: &str = "Turn on developer mode and USB debugging, then restart the phone";
const USE_THE_SCREEN: &str = "Wake and unlock the phone, and stop any other test tool that is using it";

/// Runs the checks in order, and stops at a failure that the remaining checks depend on.
///
/// `serial` is passed to [`Hdc::choose`], and `settings` returns the settings of the chosen phone. Like a
/// run, this function may send `agent.so` to the phone.
pub async fn diagnose(
    hdc: &Hdc,
    serial: Option<&str>,
    settings: impl FnOnce(&str) -> UitestSettings,
) -> Vec<DoctorCheck> {
    let mut report = DoctorReport(Vec::new());
    report.check_all(hdc, serial, settings).await;
    report.0
}

struct DoctorReport(Vec<DoctorCheck>);

impl DoctorReport {
    /// Runs the checks in order. Returns `None` if a failure made it skip the remaining checks.
    async fn check_all(
        &mut self,
        hdc: &Hdc,
        serial: Option<&str>,
        settings: impl FnOnce(&str) -> UitestSettings,
    ) -> Option<()> {
        let version = hdc.version().await;
        match &hdc.settings.program {
            Some(program) => self.pass("HDC", program.display()),
            None if version.is_ok() => self.add(
                "HDC",
                CheckStatus::Warn,
                "not found; a server that stops cannot be started again",
                HDC_INSTALL_HINT,
            ),
            None => self.add("HDC", CheckStatus::Fail, "not found", HDC_INSTALL_HINT),
        }
        let version = self.require("HDC Server", version, "Run `hdc kill -r`")?;
        self.pass(
            "HDC Server",
            format!("{}, version {}", hdc.address(), version.as_deref().unwrap_or("unknown")),
        );

        let serial =
            self.require("Device", hdc.choose(serial).await, "Choose one that `harmonyrun devices` lists")?;
        self.pass("Device", &serial);
        let settings = settings(&serial);
        let shell = Shell { hdc: hdc.clone(), serial };
        let date =
            self.require("Shell", shell.run_for_text(Command::new("date")).await, USE_DEVELOPER_MODE)?;
        self.pass("Shell", date);

        let (facts, _) = self.require("Device Env", read_facts(&shell).await, USE_DEVELOPER_MODE)?;
        self.check_environment(&shell, &facts).await;
        let agent_status = self.require(
            "uitest",
            AgentStatus::read(&shell, facts.cpu.as_deref()).await,
            USE_DEVELOPER_MODE,
        )?;
        self.pass("uitest", &agent_status.uitest);
        self.check_agent(&agent_status, &settings);

        // A second connection to the uitest agent can crash it, or make a run lose its replies.
        let Some(_reservation) = hdc.try_reserve(&shell.serial) else {
            for name in ["Socket", "UI Tree"] {
                let detail = "not checked, because another run is using the phone";
                self.add(name, CheckStatus::Warn, detail, "Check again when that run has ended");
            }
            return self.check_screenshot(&shell).await;
        };
        let mut uitest = Uitest::new(shell.clone());
        self.check_socket(&mut uitest, &agent_status, &settings).await;
        self.check_screenshot(&shell).await;
        self.check_tree(&mut uitest).await;
        uitest.close().await.ok()
    }

    async fn check_environment(&mut self, shell: &Shell, facts: &DeviceFacts) {
        let system = read_parameter(shell, "const.ohos.fullname").await.ok().flatten();
        let hardware = read_parameter(shell, "const.product.hardwareversion").await.ok().flatten();
        let selinux = shell.run_for_text(Command::new("getenforce")).await.ok();
        let parts = [
            ("", facts.name.clone().or(facts.model.clone())),
            ("", system),
            ("software ", facts.os_version.clone()),
            ("API ", facts.api_level.map(|level| level.to_string())),
            ("hardware ", hardware),
            ("", facts.cpu.clone()),
            ("SELinux ", selinux),
        ];
        let known: Vec<_> =
            parts.into_iter().filter_map(|(label, value)| Some(format!("{label}{}", value?))).collect();
        if facts.os_version.is_some() && facts.api_level.is_some() {
            self.pass("Device Env", known.join(", "));
        } else {
            let remedy = "Check that the phone runs HarmonyOS 5 or later";
            self.add("Device Env", CheckStatus::Warn, "the phone does not give its version", remedy);
        }
    }

    fn check_agent(&mut self, agent_status: &AgentStatus, settings: &UitestSettings) {
        let name = "uitest agent";
        let installed = agent_status.installed.as_ref().map_or("none".into(), ToString::to_string);
        let detail = if agent_status.is_incompatible() {
            format!(
                "{installed} on the phone is made for a later uitest or another processor; {} is needed",
                agent_status.wanted
            )
        } else {
            format!("{installed} on the phone; {} or later is needed", agent_status.wanted)
        };
        if agent_status.is_up_to_date() {
            self.pass(name, detail);
        } else if let Some(library) = agent_status.replacement(settings) {
            self.pass(
                name,
                format!("{detail}; {} is available in {}", library.version, library.path.display()),
            );
        } else {
            self.add(name, CheckStatus::Warn, detail, AGENT_INSTALL_HINT);
        }
    }

    async fn check_socket(
        &mut self,
        uitest: &mut Uitest,
        agent_status: &AgentStatus,
        settings: &UitestSettings,
    ) {
        let remedy =
            "Without the socket, runs use the shell, and each read of the screen takes about a second longer";
        if !settings.socket {
            return self.pass("Socket", "turned off");
        }
        let layout = match uitest.open_socket(agent_status, settings).await {
            Ok(()) => uitest.layout().await,
            Err(error) => Err(error),
        };
        match layout {
            Ok((_, Transport::Socket)) => {
                self.pass("Socket", "the daemon answers through the forwarded port")
            }
            Ok((_, Transport::Shell)) => {
                self.add("Socket", CheckStatus::Warn, "the daemon answers, but gives no layout", remedy)
            }
            Err(error) => self.add("Socket", CheckStatus::Warn, error, remedy),
        }
    }

    async fn check_screenshot(&mut self, shell: &Shell) -> Option<()> {
        let measure = |jpeg: Vec<u8>| match picture::read_size(&jpeg) {
            Ok(size) => Ok(format!("{size}, {} kB", jpeg.len().div_ceil(1000))),
            Err(reason) => Err(DeviceError::failed("reading the screenshot", reason)),
        };
        let detail =
            self.require("Screenshot", take_screenshot(shell).await.and_then(measure), USE_THE_SCREEN)?;
        self.pass("Screenshot", detail);
        Some(())
    }

    async fn check_tree(&mut self, uitest: &mut Uitest) -> Option<()> {
        let screen =
            uitest.layout().await.and_then(|(json, _)| Ok(perceive(&json, &PerceiveOptions::default())?));
        let screen = self.require("UI Tree", screen, USE_THE_SCREEN)?;
        let detail =
            format!("{} nodes, {} in front", screen.nodes.len(), screen.app.as_deref().unwrap_or("no app"));
        if screen.locked {
            let remedy = "Unlock the phone, or set its PIN in HARMONYRUN_DEVICE_UNLOCK_PASSWORD";
            self.add("UI Tree", CheckStatus::Warn, format!("{detail}; the screen is locked"), remedy);
        } else {
            self.pass("UI Tree", detail);
        }
        Some(())
    }

    fn pass(&mut self, name: &'static str, detail: impl ToString) {
        self.0.push(DoctorCheck {
            name,
            status: CheckStatus::Pass,
            detail: detail.to_string(),
            remedy: None,
        });
    }

    fn add(&mut self, name: &'static str, status: CheckStatus, detail: impl ToString, remedy: &str) {
        self.0.push(DoctorCheck {
            name,
            status,
            detail: detail.to_string(),
            remedy: Some(remedy.to_owned()),
        });
    }

    /// Returns the value of `result`, or records a failed check. A lost connection has its own remedy, which
    /// replaces `remedy`.
    fn require<T>(&mut self, name: &'static str, result: Result<T>, remedy: &str) -> Option<T> {
        match &result {
            Err(DeviceError::Lost(lost)) => self.add(name, CheckStatus::Fail, lost, lost.remedy()),
            Err(error) => self.add(name, CheckStatus::Fail, error, remedy),
            Ok(_) => {}
        }
        result.ok()
    }
}

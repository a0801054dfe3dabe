//! The checks of `doctor`: whether the config, a phone and the models are ready for a run.

use config::{ConfigError, LoadedConfig, hdc};
use device::{CheckStatus, DoctorCheck, PerceptionMode, diagnose};
use runtime::ModelRole;

use crate::RunnerError;
use crate::model_check::check_model;

/// Makes a check that passed.
pub fn passed(name: &'static str, detail: impl ToString) -> DoctorCheck {
    DoctorCheck { name, status: CheckStatus::Pass, detail: detail.to_string(), remedy: None }
}

/// Makes a check that failed. If `help` is `None`, general advice is given.
pub fn failed(name: &'static str, detail: String, help: Option<String>) -> DoctorCheck {
    let remedy = help.unwrap_or_else(|| "Correct that, and run doctor again".to_owned());
    DoctorCheck { name, status: CheckStatus::Fail, detail, remedy: Some(remedy) }
}

/// Checks the config's values, and the app cards and prompts that it names.
pub fn check_config(loaded: &LoadedConfig) -> Result<(), ConfigError> {
    loaded.check()?;
    loaded.app_cards()?;
    loaded.prompts()?;
    Ok(())
}

/// Checks the SDK, hdc and one phone: `serial`, or else the configured phone, or else the first.
pub async fn check_phone(loaded: &LoadedConfig, serial: Option<&str>, mut report: impl FnMut(DoctorCheck)) {
    report(check_sdk(loaded));
    let hdc = match hdc(&loaded.variables).and_then(|hdc| loaded.device_settings("").map(|_| hdc)) {
        Ok(hdc) => hdc,
        Err(error) => return report(failed("HDC", error.message, error.help)),
    };
    let settings =
        |serial: &str| loaded.device_settings(serial).map(|settings| settings.uitest).unwrap_or_default();
    for check in diagnose(&hdc, serial.or(loaded.config.device.serial.as_deref()), settings).await {
        report(check);
    }
}

fn check_sdk(loaded: &LoadedConfig) -> DoctorCheck {
    const NAME: &str = "Harmony Env";
    const REMEDY: &str =
        "Only emulators need more of the SDK than hdc; set DEVECO_SDK_HOME or device.harmony_sdk_path";
    match loaded.find_sdk() {
        Some(folder) => passed(NAME, folder.display()),
        None => DoctorCheck {
            name: NAME,
            status: CheckStatus::Warn,
            detail: "no SDK folder was found".to_owned(),
            remedy: Some(REMEDY.to_owned()),
        },
    }
}

/// Checks each model that a run would use, with two short calls to each.
pub async fn check_models(loaded: &LoadedConfig, mut report: impl FnMut(DoctorCheck)) {
    const NAME: &str = "Model";
    let models = match loaded.models(&loaded.roles(false)) {
        Ok(models) => models,
        Err(error) => return report(failed(NAME, error.message, error.help)),
    };
    let uses_screenshots = loaded.config.agent.perception_mode != PerceptionMode::A11y;
    let others = models.others.iter().map(|(role, client)| (client, *role == ModelRole::Executor));
    for (client, sees_screen) in [(&models.main, true)].into_iter().chain(others) {
        report(
            match check_model(client, loaded.config.call_options(), sees_screen && uses_screenshots).await {
                Ok(description) => passed(NAME, description),
                Err(RunnerError { message, help, .. }) => failed(NAME, message, help),
            },
        );
    }
}

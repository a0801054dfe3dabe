//! Chooses the phones of the pool.

use std::collections::HashSet;

use config::{LoadedConfig, suite_overrides};
use device::{ConnectionError, DeviceError};

use crate::SuiteOptions;
use crate::device_provider::DeviceProvider;
use crate::error::{Result, RunnerError};
use crate::plan::SuiteRequest;

/// Returns the serials of `--device`, or else those that the suites and the config name. If a case has no named
/// phone, all online phones are added.
///
/// A named phone that is absent stays in the list, so that the pool reports it. It is an error if all are absent.
pub(crate) async fn select_phones(
    provider: &dyn DeviceProvider,
    options: &SuiteOptions,
    loaded: &LoadedConfig,
    requests: &[SuiteRequest],
) -> Result<Vec<String>> {
    let mut names = options.serials.clone();
    let mut uses_all_phones = false;
    if names.is_empty() {
        for request in requests {
            let default =
                suite_overrides::apply(&loaded.config, [&request.file.suite.overrides]).device.serial;
            for case in request.selected_cases() {
                match case.requires.serial.as_ref().or(default.as_ref()) {
                    Some(serial) => names.push(serial.clone()),
                    None => uses_all_phones = true,
                }
            }
        }
    }
    let online = provider.list_online().await?;
    if uses_all_phones {
        names.extend(online);
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));

    let mut serials = Vec::new();
    let mut has_usable_phone = false;
    let mut last_error = DeviceError::from(ConnectionError::NoPhone);
    for name in names {
        let serial = match provider.resolve(&name).await {
            Ok(serial) => {
                has_usable_phone = true;
                serial
            }
            Err(error) => {
                last_error = error;
                name
            }
        };
        if !serials.contains(&serial) {
            serials.push(serial);
        }
    }
    if has_usable_phone { Ok(serials) } else { Err(RunnerError::unavailable(last_error)) }
}

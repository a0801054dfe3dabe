//! Which phones make the pool.

use device::{DeviceError, Lost};

use crate::SuiteOptions;
use crate::device_provider::DeviceProvider;
use crate::error::{Result, RunnerError};
use crate::session::SuiteRequest;
use config::{LoadedConfig, suite_overrides};

/// Those of `-d`; else those that the suites and the config name; else all that are attached. One
/// that is named but absent stays in the list, for the pool to report.
pub(crate) async fn choose(
    source: &dyn DeviceProvider,
    options: &SuiteOptions,
    loaded: &LoadedConfig,
    orders: &[SuiteRequest],
) -> Result<Vec<String>> {
    let mut named = options.device.clone();
    let mut takes_all = false;
    if named.is_empty() {
        for order in orders {
            let suite = &order.read.suite;
            let of_suite = suite_overrides::applied(&loaded.config, [&suite.overrides]).device.serial;
            for serial in order
                .cases
                .iter()
                .map(|position| suite.cases[*position].requires.serial.as_ref().or(of_suite.as_ref()))
            {
                takes_all |= serial.is_none();
                named.extend(serial.cloned());
            }
        }
    }
    named.extend(source.online().await?.into_iter().filter(|_| takes_all));
    let (mut serials, mut usable, mut trouble) = (Vec::new(), 0, DeviceError::from(Lost::NoPhone));
    let mut asked = std::collections::HashSet::new();
    for wanted in named.iter().filter(|wanted| asked.insert(*wanted)) {
        // This connects an address, and spells it as hdc does.
        let serial = source
            .choose(wanted)
            .await
            .inspect(|_| usable += 1)
            .map_err(|error| trouble = error)
            .unwrap_or_else(|()| wanted.clone());
        if !serials.contains(&serial) {
            serials.push(serial);
        }
    }
    if usable == 0 { Err(RunnerError::unavailable(trouble)) } else { Ok(serials) }
}

//! Which phones make the pool.

use device::{DeviceError, Lost};

use super::source::Source;
use super::{Arguments, Order, overrides};
use crate::config::Loaded;
use crate::failure::{Failure, Outcome};

/// Those of `-d`; else those that the suites and the config name; else all that are attached. One
/// that is named but absent stays in the list, for the pool to report.
pub(super) async fn choose(
    source: &dyn Source,
    arguments: &Arguments,
    loaded: &Loaded,
    orders: &[Order],
) -> Outcome<Vec<String>> {
    let mut named = arguments.device.clone();
    let mut takes_all = false;
    if named.is_empty() {
        for order in orders {
            let suite = &order.read.suite;
            let of_suite = overrides::applied(&loaded.config, [&suite.overrides]).device.serial;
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
    if usable == 0 { Err(Failure::error(trouble)) } else { Ok(serials) }
}

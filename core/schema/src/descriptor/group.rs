//! Carries a device that has more metrics than one sample can hold.
//!
//! Its metrics are cut into groups of [`MAX_METRICS`], and each group is a device of its own on the
//! wire. The first keeps the device's address, and the others are `ADDRESS#group2` and so on.
//! Samples with one node, one [`device_of`] and one time are one reading of the device.

use emberwire_core::MAX_METRICS;

use crate::{Layout, MetricInfo};

const MARKER: &str = "#group";

/// The layouts that carry `metrics`, in their order.
pub fn layouts(device: &str, metrics: &[MetricInfo]) -> Vec<Layout> {
    let address = |number: usize| match number {
        1 => device.to_owned(),
        _ => format!("{device}{MARKER}{number}"),
    };
    let groups = (1..).zip(metrics.chunks(MAX_METRICS));
    groups
        .map(|(number, group)| Layout { device: address(number), metrics: group.into() })
        .collect()
}

/// The address of the device whose metrics travel under `address`.
pub fn device_of(address: &str) -> &str {
    split(address).0
}

/// The number of the group that travels under `address`, from 1.
pub fn number_of(address: &str) -> u16 {
    split(address).1
}

fn split(address: &str) -> (&str, u16) {
    let group = address.rsplit_once(MARKER).and_then(|(device, digits)| {
        let number = digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?;
        (number > 1).then_some((device, number))
    });
    group.unwrap_or((address, 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::descriptor::temperature_metric;

    #[test]
    fn seventy_metrics_travel_in_three_groups_of_one_device() {
        let metrics: Vec<_> = (0..70).map(|zone| temperature_metric(&format!("z{zone}"))).collect();
        let groups = layouts("host", &metrics);
        let addresses: Vec<_> = groups.iter().map(|group| &*group.device).collect();
        assert_eq!(addresses, ["host", "host#group2", "host#group3"]);
        assert!(addresses.iter().all(|address| device_of(address) == "host"));
        assert!(groups.iter().flat_map(|group| &group.metrics).eq(&metrics));
    }

    #[test]
    fn a_senders_own_address_is_left_whole() {
        for address in ["pump#2", "pump#group", "pump#groups", "pump#group1", "pump#group02"] {
            assert_eq!(device_of(address), address);
        }
    }
}

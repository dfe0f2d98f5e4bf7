//! The metrics of GPUs, boards and the host that have no number on the wire.
//!
//! They travel under their names, so a collector of any release shows them as what they are. Like a
//! standard metric's, each name ends in its unit.

use emberwire_core::Metric;

use crate::MetricInfo;

/// The clock of a GPU's memory, or on the host that of the main memory.
pub const MEMORY_FREQUENCY: Metric<'static> = Metric::custom("memory_frequency_mhz", "", 3);
/// The power to which the device is limited.
pub const POWER_CAP: Metric<'static> = Metric::custom("power_cap_w", "", 3);
/// The speed of the device's fastest fan.
pub const FAN_SPEED: Metric<'static> = Metric::custom("fan_speed_rpm", "", 0);
/// How hard the fan is driven, which does not show that it turns.
pub const FAN_DUTY: Metric<'static> = Metric::custom("fan_duty_percent", "", 0);
/// The main memory that a GPU has mapped. An APU keeps most of its data there.
pub const GTT_USED: Metric<'static> = Metric::custom("gtt_used_mib", "", 0);
/// The most main memory that a GPU may map.
pub const GTT_SIZE: Metric<'static> = Metric::custom("gtt_size_bytes", "", 0);
/// The main memory that programs could have without swapping.
pub const MEMORY_AVAILABLE: Metric<'static> = Metric::custom("memory_available_mib", "", 0);
/// The share of about the last ten seconds in which some task waited for a CPU.
pub const CPU_PRESSURE: Metric<'static> = Metric::custom("pressure_cpu_percent", "", 2);
/// The same for memory.
pub const MEMORY_PRESSURE: Metric<'static> = Metric::custom("pressure_memory_percent", "", 2);
/// The same for storage.
pub const IO_PRESSURE: Metric<'static> = Metric::custom("pressure_io_percent", "", 2);
/// The processes that the kernel has killed for lack of memory since the boot.
pub const OOM_KILLS: Metric<'static> = Metric::custom("oom_kills", "", 0);
/// 1 while the board's supply voltage is too low.
pub const UNDERVOLTAGE: Metric<'static> = Metric::custom("undervoltage", "", 0);
/// How often the supply voltage has been too low since the boot.
pub const UNDERVOLTAGE_EVENTS: Metric<'static> = Metric::custom("undervoltage_events", "", 0);
/// How often the board has drawn too much current since the boot.
pub const OVERCURRENT_EVENTS: Metric<'static> = Metric::custom("overcurrent_events", "", 0);

/// The metric for the power of one supply rail: `power_rail_RAIL_w`.
pub fn rail_metric(rail: &str) -> MetricInfo {
    Metric::custom(&format!("power_rail_{rail}_w"), "", 3).into()
}

/// The metric for the speed of one of several fans: `fan_speed_FAN_rpm`.
pub fn fan_metric(fan: &str) -> MetricInfo {
    Metric::custom(&format!("fan_speed_{fan}_rpm"), "", 0).into()
}

/// The rail that a name of [`rail_metric`] is about.
pub(super) fn rail(name: &str) -> Option<&str> {
    name.strip_prefix("power_rail_")?.strip_suffix("_w")
}

/// The fan that a name of [`fan_metric`] is about.
pub(super) fn fan(name: &str) -> Option<&str> {
    name.strip_prefix("fan_speed_")?.strip_suffix("_rpm")
}

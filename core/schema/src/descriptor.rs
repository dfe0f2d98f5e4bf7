//! What each metric means, so that no output has to guess that from a name.
//!
//! The wire carries only a metric's name and unit. [`Descriptor::of`] looks those up in the one
//! table of the metrics that emberwire knows. [`group`], [`alert`] and [`table`] define the
//! conventions that lie on top of plain samples and events. `docs/status.md` describes them all.

pub mod alert;
pub mod group;
pub mod hardware;
pub mod table;
pub mod throttle;

use emberwire_core::Metric;

use crate::MetricInfo;

/// The address of the box itself.
pub const HOST: &str = "host";

/// 1 while the kernel has powered the device down. Its sensors are then left alone.
pub const ASLEEP: Metric<'static> = Metric::custom("asleep", "", 0);

/// 1 while the utilisation is the share of time that the device was awake, which is an upper bound
/// on its load, and 0 while it is measured.
pub const UTILIZATION_ESTIMATED: Metric<'static> = Metric::custom("utilization_estimated", "", 0);

/// How many alerts stand on the whole node. See [`alert`].
pub const ALERT_COUNT: Metric<'static> = Metric::custom("alerts", "", 0);

/// What kind of device an address names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The box itself: its CPU, its main memory and its board.
    Host,
    /// A GPU or an NPU: a PCI address, or `gpu` or `npu` with or without a number.
    Accelerator,
    /// A device that its sender named, such as a microcontroller's `pump`.
    Other,
}

impl DeviceKind {
    /// The kind of the device at `address`, which may be that of one of its [groups](group).
    pub fn of(address: &str) -> Self {
        let device = group::device_of(address);
        if device == HOST {
            Self::Host
        } else if is_pci_address(device)
            || matches!(device.trim_end_matches(|c: char| c.is_ascii_digit()), "gpu" | "npu")
        {
            Self::Accelerator
        } else {
            Self::Other
        }
    }
}

fn is_pci_address(address: &str) -> bool {
    let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    address.matches([':', '.']).eq([":", ":", "."]) && address.split([':', '.']).all(is_hex)
}

/// How a metric's values behave over time, and so how they may be combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetricKind {
    /// A level that rises and falls. Its minimum, mean and maximum mean something.
    Gauge,
    /// A total that only rises, until its source restarts. Its differences mean something.
    Counter,
    /// A truth value, a set of bits or a result code. Its mean means nothing.
    Flags,
    /// A distribution. A sample cannot hold one, so no [`MetricInfo`] is of this kind.
    Histogram,
}

/// What a metric measures. Metrics of one quantity differ only in their labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quantity {
    /// The temperature at the sensor that the label `hw_sensor_location` names.
    Temperature,
    /// Electrical power.
    Power,
    /// The power of the supply rail that the label `hw_rail` names.
    RailPower,
    /// The power to which a device is limited.
    PowerCap,
    /// Whether the supply voltage is too low.
    Undervoltage,
    /// Troubles of the supply, of the kind that the label `event` names.
    SupplyEvents,
    /// The frequency of a clock.
    Frequency,
    /// The frequency of the memory's clock.
    MemoryFrequency,
    /// The speed of the fan that the label `hw_sensor_location` names, or else of the fastest.
    FanSpeed,
    /// How hard a fan is driven.
    FanDuty,
    /// The share of time that a device other than the host was busy.
    GpuUtilization,
    /// The share of time that the host's CPUs were busy.
    CpuUtilization,
    /// Memory in use.
    MemoryUsed,
    /// Memory installed.
    MemorySize,
    /// Main memory that programs could have without swapping.
    MemoryAvailable,
    /// Main memory that a GPU has mapped.
    GttUsed,
    /// Main memory that a GPU may map.
    GttSize,
    /// The share of time in which a task waited for what the label `resource` names.
    Pressure,
    /// Processes that the kernel has killed for lack of memory.
    OomKills,
    /// Whether the part that the label `hw_type` names is healthy.
    Health,
    /// Hardware errors of the class that the label `error_type` names.
    Errors,
    /// Whether one alert stands. [`alert::Alert::from_metric`] says which.
    Alert,
    /// How many alerts stand on the node.
    AlertCount,
    /// Anything else. It keeps its own name and unit.
    Other,
}

/// A unit without a prefix, as Prometheus and OpenTelemetry prefer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Degrees Celsius.
    Celsius,
    /// Watts.
    Watts,
    /// Hertz.
    Hertz,
    /// Bytes.
    Bytes,
    /// Revolutions per minute.
    Rpm,
    /// A share, from 0 to 1.
    Ratio,
    /// A count, a flag or a code.
    Dimensionless,
    /// Whatever [`MetricInfo::unit`] says.
    AsStated,
}

/// How a value on the wire becomes one in the descriptor's unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scale {
    One,
    Percent,
    Mega,
    Mebi,
}

/// The meaning of one metric of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor<'a> {
    /// What it measures.
    pub quantity: Quantity,
    /// How its values behave.
    pub kind: MetricKind,
    /// The unit of what [`convert`](Self::convert) returns.
    pub unit: Unit,
    scale: Scale,
    labels: &'static [(&'static str, &'static str)],
    /// A label whose value is a part of the metric's name.
    part: Option<(&'static str, &'a str)>,
}

impl<'a> Descriptor<'a> {
    /// The meaning of `metric` on a device of this kind.
    ///
    /// A metric that the table lacks, or that has a known name with another unit, is a sender's
    /// own: a gauge of [`Quantity::Other`] in the unit that it states, without labels.
    pub fn of(metric: &'a MetricInfo, device: DeviceKind) -> Self {
        use {MetricKind::*, Quantity::*, Unit::*};

        if let Some(sensor) = temperature_sensor(metric) {
            return Self::new(Temperature, Gauge, Celsius).of_part("hw_sensor_location", sensor);
        }
        let is_host = device == DeviceKind::Host;
        let health = Self::new(Health, Flags, Dimensionless);
        let errors = Self::new(Errors, Counter, Dimensionless);
        let own = Self::new(Other, Gauge, AsStated);
        match metric.name.as_str() {
            _ if !metric.stated_unit().is_empty() => own,
            "power_w" => Self::new(Power, Gauge, Watts),
            "frequency_mhz" => Self::new(Frequency, Gauge, Hertz).scaled(Scale::Mega),
            "utilization_percent" => {
                let quantity = if is_host { CpuUtilization } else { GpuUtilization };
                Self::new(quantity, Gauge, Ratio).scaled(Scale::Percent)
            }
            "memory_used_mib" => Self::new(MemoryUsed, Gauge, Bytes).scaled(Scale::Mebi),
            "memory_size_bytes" => Self::new(MemorySize, Gauge, Bytes),
            "memory_ok" => health.labelled(&[("hw_type", "memory"), ("hw_state", "ok")]),
            "bus_ok" => health.labelled(&[("hw_type", "bus"), ("hw_state", "ok")]),
            "soc_ok" => health.labelled(&[("hw_type", "gpu"), ("hw_state", "ok")]),
            "errors_correctable" => errors.labelled(&[("error_type", "corrected")]),
            "errors_uncorrectable" => errors.labelled(&[("error_type", "uncorrected")]),
            "pcie_generation" | "pcie_width" => Self::new(Other, Gauge, Dimensionless),
            "health_error" | "temperature_error" | "memory_error" | "throttle_reasons" => {
                Self::new(Other, Flags, Dimensionless)
            }
            "asleep" | "utilization_estimated" => Self::new(Other, Flags, Dimensionless),
            "alerts" if is_host => Self::new(AlertCount, Gauge, Dimensionless),
            name if is_host && name.starts_with(alert::PREFIX) => {
                Self::new(Alert, Flags, Dimensionless)
            }
            _ if device == DeviceKind::Other => own,
            name => Self::of_hardware(name).unwrap_or(own),
        }
    }

    /// The meaning of one of the metrics of [`hardware`].
    fn of_hardware(name: &'a str) -> Option<Self> {
        use {MetricKind::*, Quantity::*, Unit::*};

        let pressure = Self::new(Pressure, Gauge, Ratio).scaled(Scale::Percent);
        let supply = Self::new(SupplyEvents, Counter, Dimensionless);
        let fan = Self::new(FanSpeed, Gauge, Rpm);
        if let Some(rail) = hardware::rail(name) {
            return Some(Self::new(RailPower, Gauge, Watts).of_part("hw_rail", rail));
        }
        Some(match name {
            "memory_frequency_mhz" => Self::new(MemoryFrequency, Gauge, Hertz).scaled(Scale::Mega),
            "power_cap_w" => Self::new(PowerCap, Gauge, Watts),
            "fan_speed_rpm" => fan,
            "fan_duty_percent" => Self::new(FanDuty, Gauge, Ratio).scaled(Scale::Percent),
            "gtt_used_mib" => Self::new(GttUsed, Gauge, Bytes).scaled(Scale::Mebi),
            "gtt_size_bytes" => Self::new(GttSize, Gauge, Bytes),
            "memory_available_mib" => Self::new(MemoryAvailable, Gauge, Bytes).scaled(Scale::Mebi),
            "pressure_cpu_percent" => pressure.labelled(&[("resource", "cpu")]),
            "pressure_memory_percent" => pressure.labelled(&[("resource", "memory")]),
            "pressure_io_percent" => pressure.labelled(&[("resource", "io")]),
            "oom_kills" => Self::new(OomKills, Counter, Dimensionless),
            "undervoltage" => Self::new(Undervoltage, Flags, Dimensionless),
            "undervoltage_events" => supply.labelled(&[("event", "undervoltage")]),
            "overcurrent_events" => supply.labelled(&[("event", "overcurrent")]),
            _ => fan.of_part("hw_sensor_location", hardware::fan(name)?),
        })
    }

    /// The names and values of the labels that tell it from other metrics of its quantity. There
    /// are at most two.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &'a str)> + use<'a> {
        let fixed: &'a [(&'static str, &'a str)] = self.labels;
        self.part.into_iter().chain(fixed.iter().copied())
    }

    /// Converts a reading from the metric's own unit, such as MHz, to [`unit`](Self::unit).
    pub fn convert(&self, reading: f64) -> f64 {
        match self.scale {
            Scale::One => reading,
            Scale::Percent => reading / 100.0,
            Scale::Mega => reading * 1e6,
            Scale::Mebi => (reading * 1_048_576.0).round(),
        }
    }

    fn new(quantity: Quantity, kind: MetricKind, unit: Unit) -> Self {
        Self { quantity, kind, unit, scale: Scale::One, labels: &[], part: None }
    }

    fn of_part(self, label: &'static str, part: &'a str) -> Self {
        Self { part: Some((label, part)), ..self }
    }

    fn scaled(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    fn labelled(self, labels: &'static [(&'static str, &'static str)]) -> Self {
        Self { labels, ..self }
    }
}

/// The metric for the temperature at `sensor`: `temperature_SENSOR_c`.
pub fn temperature_metric(sensor: &str) -> MetricInfo {
    MetricInfo { name: format!("temperature_{sensor}_c"), unit: "°C".into(), decimals: 3 }
}

/// The sensor whose temperature `metric` is, if it is one.
pub fn temperature_sensor(metric: &MetricInfo) -> Option<&str> {
    // A metric that was imported from CSV states no unit.
    let is_celsius = metric.unit == "°C" || metric.unit.is_empty();
    metric.name.strip_prefix("temperature_")?.strip_suffix("_c").filter(|_| is_celsius)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_metric_that_the_agent_defines_is_in_the_table() {
        use hardware::*;
        let status = [ASLEEP, UTILIZATION_ESTIMATED, ALERT_COUNT, OOM_KILLS, MEMORY_AVAILABLE];
        let cards = [MEMORY_FREQUENCY, POWER_CAP, FAN_SPEED, FAN_DUTY, GTT_USED, GTT_SIZE];
        let supply = [UNDERVOLTAGE, UNDERVOLTAGE_EVENTS, OVERCURRENT_EVENTS];
        let pressure = [CPU_PRESSURE, MEMORY_PRESSURE, IO_PRESSURE];
        let fixed = [Metric::STANDARD, &status, &cards, &supply, &pressure].concat();
        let named = [rail_metric("vdd_in"), fan_metric("it87_2")];
        for metric in fixed.into_iter().map(MetricInfo::from).chain(named) {
            assert_ne!(
                Descriptor::of(&metric, DeviceKind::Host).unit,
                Unit::AsStated,
                "{metric:?}"
            );
        }
    }

    #[test]
    fn a_known_name_in_another_unit_is_a_senders_own_gauge() {
        for metric in [Metric::custom("power_w", "mW", 0), Metric::custom("flow_total", "l", 1)] {
            let metric = metric.into();
            let own = Descriptor::of(&metric, DeviceKind::Other);
            assert_eq!((own.quantity, own.kind), (Quantity::Other, MetricKind::Gauge));
            assert_eq!(
                (own.unit, own.convert(2.5), own.labels().count()),
                (Unit::AsStated, 2.5, 0)
            );
        }
    }

    #[test]
    fn a_zones_name_becomes_a_label() {
        let metric = temperature_metric("bigcore0");
        let labels: Vec<_> = Descriptor::of(&metric, DeviceKind::Host).labels().collect();
        assert_eq!(labels, [("hw_sensor_location", "bigcore0")]);
    }

    #[test]
    fn utilisation_is_the_cpus_on_the_host_alone() {
        let metric = Metric::UTILIZATION.into();
        let [host, card] =
            ["host#group2", "0000:03:00.0"].map(|at| Descriptor::of(&metric, DeviceKind::of(at)));
        assert_eq!(host.quantity, Quantity::CpuUtilization);
        assert_eq!((card.quantity, card.convert(42.5)), (Quantity::GpuUtilization, 0.425));
    }

    #[test]
    fn an_address_gives_the_kind_of_its_device() {
        for address in ["0000:3b:00.0", "10000:01:00.0#group2", "gpu", "npu1"] {
            assert_eq!(DeviceKind::of(address), DeviceKind::Accelerator, "{address}");
        }
        for address in ["", "pump", "hostess", "cpu:0", "::."] {
            assert_eq!(DeviceKind::of(address), DeviceKind::Other, "{address}");
        }
    }
}

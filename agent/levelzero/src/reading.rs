//! What a device reports, as plain data.

use serde::{Deserialize, Serialize};

use crate::{Code, call, sys};

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Properties {
    /// The product's name.
    pub name: String,
    /// GPU or NPU.
    pub kind: Kind,
    /// The PCI vendor id: 0x8086 for Intel.
    pub vendor_id: u32,
    /// The PCI device id.
    pub device_id: u32,
    /// Whether it shares a package, and memory, with the CPU.
    pub integrated: bool,
    /// The driver's version, or empty.
    pub driver_version: String,
}

impl Properties {
    pub(crate) fn of_core(core: &sys::ze_device_properties_t) -> Self {
        Self {
            name: call::text(&core.name),
            kind: match core.r#type {
                sys::ZE_DEVICE_TYPE_GPU => Kind::Gpu,
                sys::ZE_DEVICE_TYPE_VPU => Kind::Npu,
                _ => Kind::Other,
            },
            vendor_id: core.vendorId,
            device_id: core.deviceId,
            integrated: core.flags & sys::ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0,
            driver_version: String::new(),
        }
    }
}

/// The class of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// A graphics processor.
    Gpu,
    /// A neural processor, which Level Zero calls a VPU.
    Npu,
    /// Anything else, or not stated.
    Other,
}

/// The state of a device's PCI link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PciLink {
    /// Many packets have to be sent again.
    pub replays: bool,
    /// The link runs below the speed that it should have.
    pub slowed: bool,
    /// The link has had to retrain.
    pub retraining: bool,
    /// The PCIe generation in use, if known.
    pub generation: Option<u32>,
    /// The lanes in use, if known.
    pub width: Option<u32>,
    /// Whether the driver has judged the link at all. If not, as Intel's never does under Linux,
    /// the three flags above are false whatever its state.
    #[serde(default)]
    pub assessed: bool,
}

/// Where a temperature is measured. Each is the hottest point of its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Sensor {
    /// The whole device.
    Global,
    /// The GPU die.
    Gpu,
    /// The memory.
    Memory,
    /// Another `zes_temp_sensors_t`.
    Other(u32),
}

/// One temperature sensor. A device with several tiles has several of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Temperature {
    /// What it measures.
    pub sensor: Sensor,
    /// Its reading in °C.
    pub celsius: Result<f64, Code>,
    /// The most °C that the device is made for, if the driver tells.
    #[serde(default)]
    pub limit: Option<f64>,
}

/// All memory modules of a device together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// Bytes installed.
    pub size: u64,
    /// Bytes in use. Without `CAP_PERFMON`, the i915 driver and older xe drivers always say 0.
    pub used: u64,
    /// The health of the worst module.
    pub health: MemoryHealth,
}

/// The health of memory, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MemoryHealth {
    /// The driver cannot tell, as on most cards under Linux.
    Unknown,
    /// No fault.
    Ok,
    /// Many correctable errors.
    Degraded,
    /// Banks are out of use after uncorrectable errors.
    Critical,
    /// The device should be replaced.
    Replace,
}

/// One reading of a counter that only rises, unless it wraps or the device resets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// Microjoules, or microseconds of activity.
    pub value: u64,
    /// When it was read, in microseconds. Comparable only with readings of the same counter.
    /// The xe driver gives activity and its time in clock ticks, so only their ratio has a meaning.
    pub micros: u64,
}

/// The state of a GPU's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Clock {
    /// The actual frequency of the fastest tile, if known. Zero means idle.
    pub mhz: Option<f64>,
    /// Why it is held down: the constants of this type, and any others that the driver sets.
    pub throttle_reasons: u32,
}

impl Clock {
    /// Throttled by the limit on average power (PL1).
    pub const AVERAGE_POWER: u32 = sys::ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP;
    /// Throttled by the limit on burst power (PL2).
    pub const BURST_POWER: u32 = sys::ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP;
    /// Throttled by the limit on current (PL4).
    pub const CURRENT: u32 = sys::ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT;
    /// Throttled by heat.
    pub const THERMAL: u32 = sys::ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT;
    /// Throttled at the power supply's request.
    pub const POWER_SUPPLY: u32 = sys::ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT;
    // The headers against which `sys` is checked are older than the next three flags.
    /// Throttled by a voltage excursion.
    pub const VOLTAGE: u32 = 1 << 7;
    /// Throttled by any thermal condition. Newer cards report this in place of [`Self::THERMAL`].
    pub const ANY_THERMAL: u32 = 1 << 8;
    /// Throttled by any power limit. Newer cards report this in place of the three single limits.
    pub const ANY_POWER: u32 = 1 << 9;
}

/// The two classes of hardware error that RAS counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The hardware repaired it.
    Correctable,
    /// It did not.
    Uncorrectable,
}

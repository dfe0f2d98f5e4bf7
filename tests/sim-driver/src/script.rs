//! The script: what the simulated hardware is, and what goes wrong with it.
//!
//! ```toml
//! [[device]]
//! address = "0000:03:00.0"
//! temperatures = { global = 61.5, gpu = 58.25 }
//! faults = { power = "no-permission", memory = "hang" }
//! ```
//!
//! Replace the file by renaming another over it, so that it is never read half-written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::profile::Profile;

/// The whole file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Script {
    /// What `zesInit` does instead of succeeding. A failure is remembered, as Intel's driver does.
    pub sysman_init: Option<Fault>,
    /// The same for `zeInit`.
    pub core_init: Option<Fault>,
    /// Show only as many devices as there were at the start, as Intel's driver does.
    pub fixed_device_list: bool,
    /// Print on stdout in every call.
    pub chatter: bool,
    /// Append a line to this file for each call about a device: the process's id, the device's
    /// position and the part, as in `4711 0 Power`.
    pub log: Option<PathBuf>,
    /// One card by default. `device = []` gives none.
    pub device: Vec<Device>,
}

impl Default for Script {
    fn default() -> Self {
        let device = vec![Device::default()];
        Self {
            sysman_init: None,
            core_init: None,
            fixed_device_list: false,
            chatter: false,
            log: None,
            device,
        }
    }
}

/// One `[[device]]`. A reading that is left out follows a made-up load.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Device {
    /// `arc-i915`, `arc-xe`, `integrated` or `max`: behave as that family does.
    pub profile: Profile,
    /// The kernel refuses perf events, as Debian's does without `CAP_SYS_ADMIN`. The driver then
    /// lists no engines.
    pub no_perf_events: bool,
    /// The caller lacks `CAP_PERFMON`.
    pub no_perfmon: bool,
    /// Belongs only to the copy of the driver whose file has this name.
    pub library: Option<String>,
    /// 0000:03:00.0 for the first device, 0000:04:00.0 for the second, and so on.
    pub address: Option<String>,
    /// Intel's by default.
    pub vendor_id: Option<u32>,
    /// An NPU offers only its properties and its activity.
    pub npu: bool,
    pub integrated: bool,
    /// Each sensor that exists, in °C.
    pub temperatures: Option<BTreeMap<Sensor, f64>>,
    /// The most °C that each sensor is made for.
    pub max_temperature: Option<f64>,
    /// 16 GiB by default.
    pub memory_bytes: Option<u64>,
    /// Give the size only in the deprecated field, as old drivers do.
    pub no_physical_size: bool,
    pub memory_used_mib: Option<u64>,
    pub memory_health: MemoryHealth,
    pub pci_issue: Option<PciIssue>,
    /// 4 by default. Negative means unknown.
    pub pci_generation: Option<i32>,
    /// The card is wedged.
    pub needs_reset: bool,
    /// An in-field repair was performed at some time.
    pub repaired: bool,
    /// 0 makes the energy counter stand still.
    pub watts: Option<f64>,
    /// The default limit on sustained power.
    pub limit_watts: Option<i32>,
    /// Added to the energy counter: change it to make the counter jump.
    pub energy_offset_uj: i64,
    /// Negative means unknown.
    pub mhz: Option<f64>,
    /// Sysman's flags.
    pub throttle_reasons: u32,
    pub busy_percent: Option<f64>,
    pub correctable_errors: u64,
    pub uncorrectable_errors: u64,
    /// Engine resets, and as many faults of applications. The driver counts both as uncorrectable.
    pub engine_resets: u64,
    /// What the calls about a part do instead of answering.
    pub faults: BTreeMap<Part, Fault>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub enum Sensor {
    GlobalMin,
    Global,
    Gpu,
    Memory,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryHealth {
    Unknown,
    #[default]
    Ok,
    Degraded,
    Critical,
    Replace,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PciIssue {
    Replays,
    Retraining,
    Speed,
}

/// A group of calls.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Every group but `identity`.
    All,
    /// The device's properties and address.
    Identity,
    State,
    Pci,
    Temperature,
    Memory,
    Power,
    Frequency,
    Engine,
    Ras,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    DeviceLost,
    RequiresReset,
    LowPower,
    NoPermission,
    NotAvailable,
    Uninitialized,
    Unsupported,
    Unknown,
    /// Answers, after a second.
    Slow,
    /// Never returns.
    Hang,
    /// Prints a line and raises SIGABRT.
    Abort,
    /// Raises SIGSEGV.
    Crash,
}

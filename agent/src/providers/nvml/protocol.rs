//! What the agent asks the NVML worker, and what the worker answers.

use std::fmt;

use nvml_wrapper_sys::bindings as sys;
use serde::{Deserialize, Serialize};

use crate::providers::gpu_users::GpuUser;

pub type Task = crate::worker::isolation::Task<Call>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Start NVML if that has yet to be done, and count its devices.
    List,
    Read(Vec<Task>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    List(Result<Listing, StartError>),
    /// One answer for each task, in their order.
    Read(Vec<Result<Answer, Code>>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub driver_version: String,
    pub devices: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StartError {
    /// The library could not be loaded. This is the dynamic linker's message.
    NoLibrary(String),
    Init(Code),
}

/// One of NVML's errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub u32);

impl Code {
    pub const NOT_SUPPORTED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED);
    pub const NO_PERMISSION: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NO_PERMISSION);
    pub const NOT_FOUND: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NOT_FOUND);
    pub const INSUFFICIENT_SIZE: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_SIZE);
    pub const DRIVER_NOT_LOADED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_DRIVER_NOT_LOADED);
    pub const TIMEOUT: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_TIMEOUT);
    /// This also stands for a symbol that the library lacks.
    pub const NO_FUNCTION: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_FUNCTION_NOT_FOUND);
    pub const LOST: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_GPU_IS_LOST);
    pub const RESET_REQUIRED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_RESET_REQUIRED);
    /// A control group keeps the process from the device.
    pub const BLOCKED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_OPERATING_SYSTEM);
    pub const MISMATCH: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_LIB_RM_VERSION_MISMATCH);
    pub const NO_DATA: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_NO_DATA);
    pub const DEPRECATED: Self = Self(sys::nvmlReturn_enum_NVML_ERROR_DEPRECATED);
}

/// A question to the driver, which may take several of its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Call {
    Identity,
    Temperature,
    MemoryTemperature,
    Power,
    Load,
    Clock,
    MemoryClock,
    Memory,
    ClockReasons,
    Xids,
    SlowdownTemperature,
    PowerCap,
    Fan,
    LinkGeneration,
    LinkWidth,
    CorrectedErrors,
    UncorrectedErrors,
    Processes,
}

impl Call {
    /// All calls but the identity. The first [`FAST`](Self::FAST) are made in each round, and the
    /// others at the slow pace.
    pub const READINGS: [Self; 17] = [
        Self::Temperature,
        Self::MemoryTemperature,
        Self::Power,
        Self::Load,
        Self::Clock,
        Self::MemoryClock,
        Self::Memory,
        Self::ClockReasons,
        Self::Xids,
        Self::SlowdownTemperature,
        Self::PowerCap,
        Self::Fan,
        Self::LinkGeneration,
        Self::LinkWidth,
        Self::CorrectedErrors,
        Self::UncorrectedErrors,
        Self::Processes,
    ];
    pub const FAST: usize = 9;
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identity => "name and address",
            Self::Temperature => "temperature",
            Self::MemoryTemperature => "memory's temperature",
            Self::Power => "power",
            Self::Load => "load",
            Self::Clock => "clock",
            Self::MemoryClock => "memory's clock",
            Self::Memory => "memory",
            Self::ClockReasons => "throttle reasons",
            Self::Xids => "Xid events",
            Self::SlowdownTemperature => "temperature limit",
            Self::PowerCap => "power cap",
            Self::Fan => "fan",
            Self::LinkGeneration => "PCIe generation",
            Self::LinkWidth => "PCIe width",
            Self::CorrectedErrors => "corrected errors",
            Self::UncorrectedErrors => "uncorrected errors",
            Self::Processes => "processes",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// In NVML's unit for it: °C, mW, MHz, percent, a count or a set of bits.
    Number(i64),
    /// The address is as sysfs writes it. A Jetson's GPU may have none.
    Identity {
        name: String,
        address: Option<String>,
    },
    /// In bytes.
    Memory {
        size: u64,
        used: u64,
    },
    /// Those that have come since the call before.
    Xids(Vec<u32>),
    Processes(Vec<GpuUser>),
}

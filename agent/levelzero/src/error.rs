//! Level Zero's result codes, and why Sysman may not start.

use serde::{Deserialize, Serialize};

use crate::sys;

/// A `ze_result_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[error("Level Zero result {0:#X}")]
pub struct Code(pub u32);

impl Code {
    /// The device hung, was reset or was removed.
    pub const DEVICE_LOST: Self = Self(sys::ZE_RESULT_ERROR_DEVICE_LOST);
    /// The device is of no use until it is reset.
    pub const REQUIRES_RESET: Self = Self(sys::ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET);
    /// The device is asleep.
    pub const LOW_POWER: Self = Self(sys::ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE);
    /// The caller may not read this.
    pub const NO_PERMISSION: Self = Self(sys::ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS);
    /// The resource is missing or busy.
    pub const NOT_AVAILABLE: Self = Self(sys::ZE_RESULT_ERROR_NOT_AVAILABLE);
    /// No driver found a device.
    pub const UNINITIALIZED: Self = Self(sys::ZE_RESULT_ERROR_UNINITIALIZED);
    /// The device or its driver has no such feature.
    pub const UNSUPPORTED: Self = Self(sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    /// Any other failure.
    pub const UNKNOWN: Self = Self(sys::ZE_RESULT_ERROR_UNKNOWN);
}

/// Why Level Zero did not start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The loader is missing, cannot be loaded, or lacks a function. The text is the linker's.
    #[error("{0}")]
    NoLoader(String),
    /// The loader predates `zesInit`. Start a process with
    /// [`LEGACY_VARIABLE`](crate::LEGACY_VARIABLE) set to `1`.
    #[error("this loader has no zesInit, and needs ZES_ENABLE_SYSMAN=1")]
    NeedsLegacy,
    /// No driver started. This process cannot try again, because drivers remember it.
    #[error("no driver started: {0}")]
    Init(Code),
}

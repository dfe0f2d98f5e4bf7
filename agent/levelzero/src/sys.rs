//! The C declarations that we use, under Intel's names.
//!
//! Public only for the simulated driver, and no part of the stable API. Everything declared
//! through the two macros is compared with Intel's headers by a test.
#![allow(missing_docs, non_camel_case_types, non_snake_case)]

use std::ffi::c_void;

#[cfg(test)]
mod against_headers;

/// Any of the opaque `*_handle_t`.
pub type Handle = *mut c_void;

/// Data for which all bits zero, and whatever a driver writes, is a value.
///
/// # Safety
/// The type must consist only of integers, floats and raw pointers.
pub unsafe trait Plain: Copy {
    /// The `stype` that the struct starts with, if it has one.
    const STYPE: Option<u32> = None;

    /// The value to hand to a driver: zero, with its `stype` set.
    fn blank() -> Self {
        // SAFETY: zero is a value of every `Plain` type.
        let mut value: Self = unsafe { std::mem::zeroed() };
        if let Some(stype) = Self::STYPE {
            // SAFETY: a type with an `STYPE` is `repr(C)` and starts with a `u32`.
            unsafe { (&raw mut value).cast::<u32>().write(stype) };
        }
        value
    }
}

// SAFETY: a float.
unsafe impl Plain for f64 {}

macro_rules! constants {
    ($($name:ident = $value:expr;)*) => {
        $(pub const $name: u32 = $value;)*

        #[cfg(test)]
        const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

macro_rules! structs {
    ($($name:ident $(= $stype:ident)? { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type),* }

            // SAFETY: each field below is a number, a raw pointer, or an array or struct of them.
            unsafe impl Plain for $name { $(const STYPE: Option<u32> = Some($stype);)? }
        )*

        #[cfg(test)]
        const STRUCTS: &[against_headers::Struct] = &[$(against_headers::Struct {
            name: stringify!($name),
            size: size_of::<$name>(),
            fields: &[$(
                (stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())
            ),*],
        }),*];
    };
}

constants! {
    ZE_RESULT_SUCCESS = 0;
    ZE_RESULT_ERROR_DEVICE_LOST = 0x7000_0001;
    ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET = 0x7000_0006;
    ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE = 0x7000_0007;
    ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS = 0x7001_0000;
    ZE_RESULT_ERROR_NOT_AVAILABLE = 0x7001_0001;
    ZE_RESULT_ERROR_UNINITIALIZED = 0x7800_0001;
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE = 0x7800_0003;
    ZE_RESULT_ERROR_UNKNOWN = 0x7fff_fffe;

    ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES = 0x3;
    ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES = 0x1;
    ZES_STRUCTURE_TYPE_PCI_PROPERTIES = 0x2;
    ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES = 0x5;
    ZES_STRUCTURE_TYPE_FREQ_PROPERTIES = 0x9;
    ZES_STRUCTURE_TYPE_MEM_PROPERTIES = 0xb;
    ZES_STRUCTURE_TYPE_POWER_PROPERTIES = 0xd;
    ZES_STRUCTURE_TYPE_RAS_PROPERTIES = 0xf;
    ZES_STRUCTURE_TYPE_TEMP_PROPERTIES = 0x14;
    ZES_STRUCTURE_TYPE_DEVICE_STATE = 0x15;
    ZES_STRUCTURE_TYPE_PCI_STATE = 0x17;
    ZES_STRUCTURE_TYPE_FREQ_STATE = 0x1b;
    ZES_STRUCTURE_TYPE_MEM_STATE = 0x1e;
    ZES_STRUCTURE_TYPE_RAS_STATE = 0x22;

    ZE_INIT_FLAG_GPU_ONLY = 1;
    ZE_DEVICE_TYPE_GPU = 1;
    ZE_DEVICE_TYPE_VPU = 5;
    ZE_DEVICE_PROPERTY_FLAG_INTEGRATED = 1;
    ZES_RESET_REASON_FLAG_WEDGED = 1;
    ZES_RESET_REASON_FLAG_REPAIR = 2;
    ZES_REPAIR_STATUS_PERFORMED = 2;
    ZES_PCI_LINK_STATUS_UNKNOWN = 0;
    ZES_PCI_LINK_STATUS_GOOD = 1;
    ZES_PCI_LINK_STATUS_QUALITY_ISSUES = 2;
    ZES_PCI_LINK_STATUS_STABILITY_ISSUES = 3;
    ZES_PCI_LINK_QUAL_ISSUE_FLAG_REPLAYS = 1;
    ZES_PCI_LINK_QUAL_ISSUE_FLAG_SPEED = 2;
    ZES_PCI_LINK_STAB_ISSUE_FLAG_RETRAINING = 1;
    ZES_TEMP_SENSORS_GLOBAL = 0;
    ZES_TEMP_SENSORS_GPU = 1;
    ZES_TEMP_SENSORS_MEMORY = 2;
    ZES_TEMP_SENSORS_GLOBAL_MIN = 3;
    ZES_MEM_HEALTH_UNKNOWN = 0;
    ZES_MEM_HEALTH_OK = 1;
    ZES_MEM_HEALTH_DEGRADED = 2;
    ZES_MEM_HEALTH_CRITICAL = 3;
    ZES_MEM_HEALTH_REPLACE = 4;
    ZES_FREQ_DOMAIN_GPU = 0;
    ZES_FREQ_DOMAIN_MEMORY = 1;
    ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP = 1;
    ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP = 2;
    ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT = 4;
    ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT = 8;
    ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT = 16;
    ZES_ENGINE_GROUP_ALL = 0;
    ZES_ENGINE_GROUP_COMPUTE_ALL = 1;
    ZES_ENGINE_GROUP_COPY_ALL = 3;
    ZES_ENGINE_GROUP_COMPUTE_SINGLE = 4;
    ZES_ENGINE_GROUP_RENDER_SINGLE = 5;
    ZES_ENGINE_GROUP_COPY_SINGLE = 8;
    ZES_ENGINE_GROUP_3D_SINGLE = 10;
    ZES_RAS_ERROR_CAT_RESET = 0;
    ZES_RAS_ERROR_CAT_PROGRAMMING_ERRORS = 1;
    ZES_RAS_ERROR_CAT_COMPUTE_ERRORS = 3;
    ZES_RAS_ERROR_CAT_CACHE_ERRORS = 5;
    ZES_RAS_ERROR_TYPE_CORRECTABLE = 0;
    ZES_RAS_ERROR_TYPE_UNCORRECTABLE = 1;
}

structs! {
    zel_version_t { major: i32, minor: i32, patch: i32 }
    zel_component_version_t {
        component_name: [u8; 64], spec_version: u32, component_lib_version: zel_version_t,
    }
    ze_device_properties_t = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, vendorId: u32, deviceId: u32, flags: u32,
        subdeviceId: u32, coreClockRate: u32, maxMemAllocSize: u64, maxHardwareContexts: u32,
        maxCommandQueuePriority: u32, numThreadsPerEU: u32, physicalEUSimdWidth: u32,
        numEUsPerSubslice: u32, numSubslicesPerSlice: u32, numSlices: u32, timerResolution: u64,
        timestampValidBits: u32, kernelTimestampValidBits: u32, uuid: [u8; 16], name: [u8; 256],
    }
    zes_device_properties_t = ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES {
        stype: u32, pNext: *mut c_void, core: ze_device_properties_t, numSubdevices: u32,
        serialNumber: [u8; 64], boardNumber: [u8; 64], brandName: [u8; 64], modelName: [u8; 64],
        vendorName: [u8; 64], driverVersion: [u8; 64],
    }
    zes_device_state_t = ZES_STRUCTURE_TYPE_DEVICE_STATE {
        stype: u32, pNext: *mut c_void, reset: u32, repaired: u32,
    }
    zes_pci_address_t { domain: u32, bus: u32, device: u32, function: u32 }
    zes_pci_speed_t { r#gen: i32, width: i32, maxBandwidth: i64 }
    zes_pci_properties_t = ZES_STRUCTURE_TYPE_PCI_PROPERTIES {
        stype: u32, pNext: *mut c_void, address: zes_pci_address_t, maxSpeed: zes_pci_speed_t,
        haveBandwidthCounters: u8, havePacketCounters: u8, haveReplayCounters: u8,
    }
    zes_pci_state_t = ZES_STRUCTURE_TYPE_PCI_STATE {
        stype: u32, pNext: *mut c_void, status: u32, qualityIssues: u32, stabilityIssues: u32,
        speed: zes_pci_speed_t,
    }
    zes_temp_properties_t = ZES_STRUCTURE_TYPE_TEMP_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, onSubdevice: u8, subdeviceId: u32,
        maxTemperature: f64, isCriticalTempSupported: u8, isThreshold1Supported: u8,
        isThreshold2Supported: u8,
    }
    zes_mem_properties_t = ZES_STRUCTURE_TYPE_MEM_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, onSubdevice: u8, subdeviceId: u32,
        location: u32, physicalSize: u64, busWidth: i32, numChannels: i32,
    }
    zes_mem_state_t = ZES_STRUCTURE_TYPE_MEM_STATE {
        stype: u32, pNext: *mut c_void, health: u32, free: u64, size: u64,
    }
    zes_power_properties_t = ZES_STRUCTURE_TYPE_POWER_PROPERTIES {
        stype: u32, pNext: *mut c_void, onSubdevice: u8, subdeviceId: u32, canControl: u8,
        isEnergyThresholdSupported: u8, defaultLimit: i32, minLimit: i32, maxLimit: i32,
    }
    zes_power_energy_counter_t { energy: u64, timestamp: u64 }
    zes_freq_properties_t = ZES_STRUCTURE_TYPE_FREQ_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, onSubdevice: u8, subdeviceId: u32,
        canControl: u8, isThrottleEventSupported: u8, min: f64, max: f64,
    }
    zes_freq_state_t = ZES_STRUCTURE_TYPE_FREQ_STATE {
        stype: u32, pNext: *mut c_void, currentVoltage: f64, request: f64, tdp: f64,
        efficient: f64, actual: f64, throttleReasons: u32,
    }
    zes_engine_properties_t = ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, onSubdevice: u8, subdeviceId: u32,
    }
    zes_engine_stats_t { activeTime: u64, timestamp: u64 }
    zes_ras_properties_t = ZES_STRUCTURE_TYPE_RAS_PROPERTIES {
        stype: u32, pNext: *mut c_void, r#type: u32, onSubdevice: u8, subdeviceId: u32,
    }
    zes_ras_state_t = ZES_STRUCTURE_TYPE_RAS_STATE {
        stype: u32, pNext: *mut c_void, category: [u64; 7],
    }
}

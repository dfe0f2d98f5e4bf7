//! The exports through which a loader collects the driver's functions.

use std::ffi::c_void;

use emberwire_levelzero::sys::ZE_RESULT_SUCCESS;

use crate::{device, parts};

/// The API version that brought `zesInit`. An older loader's tables are too short for its slots.
const V1_5: u32 = 0x1_0005;

macro_rules! tables {
    ($($export:ident { $($slot:literal $(since $since:ident)?: $function:path),* $(,)? })*) => {$(
        /// Fills in the slots that we serve.
        ///
        /// # Safety
        /// `table` must be this table, as `version` of the API defines it.
        #[unsafe(no_mangle)]
        #[allow(unused_variables, reason = "some tables stay empty")]
        pub unsafe extern "C" fn $export(version: u32, table: *mut *const c_void) -> u32 {
            $(if true $(&& version >= $since)? {
                // SAFETY: this version's table has that slot.
                unsafe { table.add($slot).write($function as *const c_void) };
            })*
            ZE_RESULT_SUCCESS
        }
    )*};
}

tables! {
    zeGetGlobalProcAddrTable { 0: device::core_init }
    zeGetDriverProcAddrTable {
        0: device::drivers,
        2: device::driver_properties,
        4: device::driver_extensions,
    }
    zeGetDeviceProcAddrTable { 0: device::devices, 2: device::core_properties }
    zesGetGlobalProcAddrTable { 0 since V1_5: device::sysman_init }
    zesGetDriverProcAddrTable { 2 since V1_5: device::drivers }
    zesGetDeviceProcAddrTable {
        0: device::properties,
        1: device::state,
        4: device::pci_properties,
        5: device::pci_state,
        9: parts::engine_groups,
        14: parts::frequency_domains,
        16: parts::memory_modules,
        18: parts::power_domains,
        21: parts::error_sets,
        24: parts::sensors,
        29 since V1_5: device::devices,
    }
    zesGetTemperatureProcAddrTable { 0: parts::sensor_properties, 3: parts::temperature }
    zesGetMemoryProcAddrTable { 0: parts::memory_properties, 1: parts::memory_state }
    zesGetPowerProcAddrTable { 0: parts::power_properties, 1: parts::energy }
    zesGetFrequencyProcAddrTable { 0: parts::frequency_properties, 4: parts::frequency_state }
    zesGetEngineProcAddrTable { 0: parts::engine_properties, 1: parts::activity }
    zesGetRasProcAddrTable { 0: parts::error_set_properties, 3: parts::errors }

    // Loader 1.8 refuses a driver that lacks any of these.
    zeGetCommandListProcAddrTable {} zeGetCommandQueueProcAddrTable {} zeGetContextProcAddrTable {}
    zeGetDeviceExpProcAddrTable {} zeGetEventExpProcAddrTable {} zeGetEventPoolProcAddrTable {}
    zeGetEventProcAddrTable {} zeGetFabricEdgeExpProcAddrTable {}
    zeGetFabricVertexExpProcAddrTable {} zeGetFenceProcAddrTable {} zeGetImageExpProcAddrTable {}
    zeGetImageProcAddrTable {} zeGetKernelExpProcAddrTable {} zeGetKernelProcAddrTable {}
    zeGetMemProcAddrTable {} zeGetModuleBuildLogProcAddrTable {} zeGetModuleProcAddrTable {}
    zeGetPhysicalMemProcAddrTable {} zeGetSamplerProcAddrTable {} zeGetVirtualMemProcAddrTable {}
    zesGetDiagnosticsProcAddrTable {} zesGetFabricPortProcAddrTable {} zesGetFanProcAddrTable {}
    zesGetFirmwareProcAddrTable {} zesGetLedProcAddrTable {} zesGetPerformanceFactorProcAddrTable {}
    zesGetPsuProcAddrTable {} zesGetSchedulerProcAddrTable {} zesGetStandbyProcAddrTable {}
    zetGetCommandListProcAddrTable {} zetGetContextProcAddrTable {} zetGetDebugProcAddrTable {}
    zetGetDeviceProcAddrTable {} zetGetKernelProcAddrTable {} zetGetMetricGroupExpProcAddrTable {}
    zetGetMetricGroupProcAddrTable {} zetGetMetricProcAddrTable {}
    zetGetMetricQueryPoolProcAddrTable {} zetGetMetricQueryProcAddrTable {}
    zetGetMetricStreamerProcAddrTable {} zetGetModuleProcAddrTable {}
    zetGetTracerExpProcAddrTable {}
}

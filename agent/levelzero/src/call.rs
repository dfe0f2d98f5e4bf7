//! The loader's functions, and the two shapes that nearly all of them have.

use std::ffi::CStr;
use std::ptr;

use libloading::Library;

use crate::sys::*;
use crate::{Code, StartError};

/// Most handles of one kind that are read. A count beyond this is a driver's mistake.
const MAX_HANDLES: u32 = 256;

pub type Init = unsafe extern "C" fn(flags: u32) -> u32;
pub type Drivers = unsafe extern "C" fn(count: *mut u32, out: *mut Handle) -> u32;
/// Lists the children of a handle.
pub type List = unsafe extern "C" fn(Handle, count: *mut u32, out: *mut Handle) -> u32;
/// Fills in a struct about a handle.
pub type Get<T> = unsafe extern "C" fn(Handle, out: *mut T) -> u32;

macro_rules! functions {
    (required { $($name:ident: $type:ty,)* } optional { $($new:ident: $new_type:ty,)* }) => {
        /// The loader's entry points. They stay valid, because the loader is never unloaded.
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: $type,)*
            $(pub $new: Option<$new_type>,)*
        }

        impl Api {
            fn resolve(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is the signature that the specification gives to that name.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        $($new: library.get(stringify!($new)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

functions! {
    required {
        zeInit: Init,
        zeDriverGet: Drivers,
        zeDeviceGet: List,
        zeDeviceGetProperties: Get<ze_device_properties_t>,
        zesDeviceGetProperties: Get<zes_device_properties_t>,
        zesDeviceGetState: Get<zes_device_state_t>,
        zesDevicePciGetProperties: Get<zes_pci_properties_t>,
        zesDevicePciGetState: Get<zes_pci_state_t>,
        zesDeviceEnumTemperatureSensors: List,
        zesTemperatureGetProperties: Get<zes_temp_properties_t>,
        zesTemperatureGetState: Get<f64>,
        zesDeviceEnumMemoryModules: List,
        zesMemoryGetProperties: Get<zes_mem_properties_t>,
        zesMemoryGetState: Get<zes_mem_state_t>,
        zesDeviceEnumPowerDomains: List,
        zesPowerGetProperties: Get<zes_power_properties_t>,
        zesPowerGetEnergyCounter: Get<zes_power_energy_counter_t>,
        zesDeviceEnumFrequencyDomains: List,
        zesFrequencyGetProperties: Get<zes_freq_properties_t>,
        zesFrequencyGetState: Get<zes_freq_state_t>,
        zesDeviceEnumEngineGroups: List,
        zesEngineGetProperties: Get<zes_engine_properties_t>,
        zesEngineGetActivity: Get<zes_engine_stats_t>,
        zesDeviceEnumRasErrorSets: List,
        zesRasGetProperties: Get<zes_ras_properties_t>,
        zesRasGetState: unsafe extern "C" fn(Handle, clear: u8, *mut zes_ras_state_t) -> u32,
    }
    optional {
        zesInit: Init,
        zesDriverGet: Drivers,
        zesDeviceGet: List,
        zelLoaderGetVersions: unsafe extern "C" fn(*mut usize, *mut zel_component_version_t) -> u32,
    }
}

impl Api {
    /// Loads the system's loader for good: drivers start threads, so unloading is never safe.
    pub fn load() -> Result<&'static Self, StartError> {
        // SAFETY: the library of this name is Level Zero's loader, whose initialisers ask nothing
        // of the caller.
        let library = unsafe { Library::new("libze_loader.so.1") };
        match library.and_then(|library| Self::resolve(Box::leak(Box::new(library)))) {
            Ok(api) => Ok(Box::leak(Box::new(api))),
            Err(error) => {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Err(StartError::NoLoader(cause.to_string()))
            }
        }
    }
}

/// The outcome of a call after a successful start.
pub fn check(result: u32) -> Result<(), Code> {
    match result {
        ZE_RESULT_SUCCESS => Ok(()),
        // With two drivers, this is the loader's word for a function that one of them lacks.
        ZE_RESULT_ERROR_UNINITIALIZED => Err(Code::UNSUPPORTED),
        failure => Err(Code(failure)),
    }
}

/// Calls a function that fills in a `T`.
///
/// # Safety
/// `handle` must come from the loader, and be of the kind that `function` takes.
pub unsafe fn get<T: Plain>(function: Get<T>, handle: Handle) -> Result<T, Code> {
    let mut out = T::blank();
    // SAFETY: the caller vouches for the handle, and `out` is a `T` with its `stype` set.
    check(unsafe { function(handle, &raw mut out) }).map(|()| out)
}

/// Calls a function that lists the children of `parent`.
///
/// # Safety
/// `parent` must come from the loader, and be of the kind that `function` takes.
pub unsafe fn list(function: List, parent: Handle) -> Result<Vec<Handle>, Code> {
    // SAFETY: the caller vouches for the handle, and `count_then_fill` for the pointers.
    count_then_fill(|count, out| unsafe { function(parent, count, out) })
}

/// Level Zero's way of returning a list. `call` gets a count, and null or room for that many.
pub fn count_then_fill(call: impl Fn(*mut u32, *mut Handle) -> u32) -> Result<Vec<Handle>, Code> {
    let mut count = 0;
    check(call(&raw mut count, ptr::null_mut()))?;
    count = count.min(MAX_HANDLES);
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        check(call(&raw mut count, handles.as_mut_ptr()))?;
    }
    // The second count is the true one.
    handles.truncate(count as usize);
    handles.retain(|handle: &Handle| !handle.is_null());
    Ok(handles)
}

/// A fixed-size C string, which a careless driver may not have terminated.
pub fn text(bytes: &[u8]) -> String {
    let bytes = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    String::from_utf8_lossy(bytes).trim().to_owned()
}

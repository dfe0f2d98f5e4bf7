//! Loading Level Zero, starting it, and finding its devices.

use std::{env, ptr};

use crate::call::{self, Api, Drivers, Init, List};
use crate::sys::{self, Handle, Plain};
use crate::{Code, Device, Properties, StartError};

/// The environment variable that, set to `1`, selects the way of starting Sysman that old loaders
/// and drivers need. It is read by drivers too, so set it before the process starts.
pub const LEGACY_VARIABLE: &str = "ZES_ENABLE_SYSMAN";

/// The Level Zero loader, `libze_loader.so.1`, from the dynamic linker's search path.
pub struct Loader {
    api: &'static Api,
}

impl Loader {
    /// Loads the library, which then stays for the life of the process.
    pub fn load() -> Result<Self, StartError> {
        Api::load().map(|api| Self { api })
    }

    /// Starts Sysman alone with `zesInit`, or through `zeInit` if [`LEGACY_VARIABLE`] is `1`.
    /// The two ways are never mixed, and neither creates a context, which would take GPU memory.
    pub fn sysman(self) -> Result<Sysman, StartError> {
        let api = self.api;
        let legacy = env::var_os(LEGACY_VARIABLE).is_some_and(|value| value == "1");
        let (init, drivers, devices) = match (api.zesInit, api.zesDriverGet, api.zesDeviceGet) {
            _ if legacy => (api.zeInit, api.zeDriverGet, api.zeDeviceGet),
            (Some(init), Some(drivers), Some(devices)) => (init, drivers, devices),
            _ => return Err(StartError::NeedsLegacy),
        };
        Ok(Sysman { api, drivers: start(init, 0, drivers)?, devices })
    }

    /// The first GPU driver's devices, in order, through the core API alone. This is for WSL,
    /// where Sysman does not work. A device that will not describe itself is an `Err` in its place.
    pub fn core_devices(self) -> Result<Vec<Result<Properties, Code>>, StartError> {
        let api = self.api;
        let drivers = start(api.zeInit, sys::ZE_INIT_FLAG_GPU_ONLY, api.zeDriverGet)?;
        let Some(&driver) = drivers.first() else { return Ok(Vec::new()) };
        // SAFETY: a core driver handle.
        let devices = unsafe { call::list(api.zeDeviceGet, driver) }.map_err(StartError::Init)?;
        // SAFETY: core device handles.
        let describe = |device| unsafe { call::get(api.zeDeviceGetProperties, device) };
        Ok(devices.into_iter().map(|device| Ok(Properties::of_core(&describe(device)?))).collect())
    }
}

/// Starts the drivers, and lists them.
fn start(init: Init, flags: u32, drivers: Drivers) -> Result<Vec<Handle>, StartError> {
    // SAFETY: it takes only flags, and may be called any number of times.
    match unsafe { init(flags) } {
        sys::ZE_RESULT_SUCCESS => {
            // SAFETY: `count_then_fill` passes valid pointers.
            call::count_then_fill(|count, out| unsafe { drivers(count, out) })
        }
        failure => Err(Code(failure)),
    }
    .map_err(StartError::Init)
}

/// Sysman, started.
pub struct Sysman {
    api: &'static Api,
    drivers: Vec<Handle>,
    /// The function that suits the way `drivers` were obtained.
    devices: List,
}

impl Sysman {
    /// The devices of all drivers. Fails only if no device is found and a driver failed.
    ///
    /// Most drivers fix their list when they start: only a new process sees a new device.
    pub fn devices(&self) -> Result<Vec<Device>, Code> {
        let (mut devices, mut failure) = (Vec::new(), None);
        for &driver in &self.drivers {
            // SAFETY: the handle and the function belong to the same API.
            match unsafe { call::list(self.devices, driver) } {
                Ok(handles) => devices.extend((0..).zip(handles).map(|(index, handle)| Device {
                    api: self.api,
                    handle,
                    index,
                })),
                Err(code) => failure = Some(code),
            }
        }
        failure.filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
    }

    /// The loader's version, such as `1.8.0`, if it tells.
    pub fn loader_version(&self) -> Option<String> {
        let versions = self.api.zelLoaderGetVersions?;
        let mut count = 0;
        // SAFETY: with a null array it only writes the count.
        call::check(unsafe { versions(&raw mut count, ptr::null_mut()) }).ok()?;
        let mut components = vec![sys::zel_component_version_t::blank(); count];
        // SAFETY: there is room for `count` components.
        call::check(unsafe { versions(&raw mut count, components.as_mut_ptr()) }).ok()?;
        let loader = components.iter().find(|part| call::text(&part.component_name) == "loader")?;
        let sys::zel_version_t { major, minor, patch } = loader.component_lib_version;
        Some(format!("{major}.{minor}.{patch}"))
    }
}

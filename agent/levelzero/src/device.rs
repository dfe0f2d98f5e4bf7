//! Reading one device.

use std::fmt;

use crate::call::{self, Api, Get, List};
use crate::sys::{self, Handle, Plain};
use crate::{
    Bdf, Clock, Code, Counter, ErrorKind, Memory, MemoryHealth, PciLink, Properties, Sensor,
    Temperature,
};

/// A GPU or NPU. Two values are equal if they are the same device.
///
/// Whatever the device lacks gives [`Code::UNSUPPORTED`], whichever way its driver says so.
#[derive(Clone, Copy)]
pub struct Device {
    pub(crate) api: &'static Api,
    /// Valid for Sysman's device functions, for the life of the process.
    pub(crate) handle: Handle,
    pub(crate) index: u32,
}

impl Device {
    /// Its position in its driver's list.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Its name, class and ids.
    pub fn properties(&self) -> Result<Properties, Code> {
        let mut all = sys::zes_device_properties_t::blank();
        all.core = Plain::blank();
        // SAFETY: a device handle, and a struct with both of its `stype`s set.
        call::check(unsafe { (self.api.zesDeviceGetProperties)(self.handle, &raw mut all) })?;
        let mut properties = Properties::of_core(&all.core);
        properties.driver_version = call::text(&all.driverVersion);
        if properties.name.is_empty() {
            properties.name = call::text(&all.modelName);
        }
        Ok(properties)
    }

    /// Its PCI address.
    pub fn address(&self) -> Result<Bdf, Code> {
        // SAFETY: a device handle.
        let pci = unsafe { call::get(self.api.zesDevicePciGetProperties, self.handle) }?;
        let sys::zes_pci_address_t { domain, bus, device, function } = pci.address;
        Ok(Bdf { domain, bus, device, function })
    }

    /// Whether it is wedged, or for another reason needs a reset.
    ///
    /// On i915, Intel's driver finds out by creating and destroying a kernel context. On xe it says
    /// `false` even for a wedged card, whose [`memory`](Self::memory) then fails.
    pub fn needs_reset(&self) -> Result<bool, Code> {
        // SAFETY: a device handle.
        let state = unsafe { call::get(self.api.zesDeviceGetState, self.handle) }?;
        // Data Center Max cards keep the repair flag for good once a repair has been performed.
        let is_repaired = state.repaired == sys::ZES_REPAIR_STATUS_PERFORMED;
        let settled = if is_repaired { sys::ZES_RESET_REASON_FLAG_REPAIR } else { 0 };
        Ok(state.reset & !settled != 0)
    }

    /// The state of its PCI link.
    pub fn pci_link(&self) -> Result<PciLink, Code> {
        // SAFETY: a device handle.
        let state = unsafe { call::get(self.api.zesDevicePciGetState, self.handle) }?;
        let known = |number: i32| u32::try_from(number).ok().filter(|&number| number > 0);
        Ok(PciLink {
            replays: state.qualityIssues & sys::ZES_PCI_LINK_QUAL_ISSUE_FLAG_REPLAYS != 0,
            slowed: state.qualityIssues & sys::ZES_PCI_LINK_QUAL_ISSUE_FLAG_SPEED != 0,
            retraining: state.stabilityIssues & sys::ZES_PCI_LINK_STAB_ISSUE_FLAG_RETRAINING != 0,
            generation: known(state.speed.r#gen),
            width: known(state.speed.width),
            assessed: state.status != sys::ZES_PCI_LINK_STATUS_UNKNOWN,
        })
    }

    /// All of its temperature sensors. Intel's driver shows them only to root.
    pub fn temperatures(&self) -> Result<Vec<Temperature>, Code> {
        let api = self.api;
        // SAFETY: both functions are for temperature sensors.
        let sensors = unsafe {
            self.parts(api.zesDeviceEnumTemperatureSensors, api.zesTemperatureGetProperties)
        }?;
        let read = |(handle, properties): (Handle, sys::zes_temp_properties_t)| Temperature {
            sensor: match properties.r#type {
                sys::ZES_TEMP_SENSORS_GLOBAL => Sensor::Global,
                sys::ZES_TEMP_SENSORS_GPU => Sensor::Gpu,
                sys::ZES_TEMP_SENSORS_MEMORY => Sensor::Memory,
                other => Sensor::Other(other),
            },
            // SAFETY: a sensor's handle.
            celsius: unsafe { call::get(api.zesTemperatureGetState, handle) },
            limit: Some(properties.maxTemperature).filter(|&limit| limit > 0.0),
        };
        Ok(sensors.into_iter().map(read).collect())
    }

    /// The size, use and health of its memory.
    pub fn memory(&self) -> Result<Memory, Code> {
        let api = self.api;
        // SAFETY: both functions are for memory modules.
        let modules =
            unsafe { self.parts(api.zesDeviceEnumMemoryModules, api.zesMemoryGetProperties) }?;
        let mut total = Memory { size: 0, used: 0, health: MemoryHealth::Unknown };
        for (handle, properties) in modules {
            // SAFETY: a module's handle.
            let state = unsafe { call::get(api.zesMemoryGetState, handle) }?;
            // Old drivers give only the allocatable size, and new ones may give only the physical.
            let or = |first, second| if first > 0 { first } else { second };
            let used = or(state.size, properties.physicalSize).saturating_sub(state.free);
            total.size = total.size.saturating_add(or(properties.physicalSize, state.size));
            total.used = total.used.saturating_add(used);
            total.health = total.health.max(match state.health {
                sys::ZES_MEM_HEALTH_OK => MemoryHealth::Ok,
                sys::ZES_MEM_HEALTH_DEGRADED => MemoryHealth::Degraded,
                sys::ZES_MEM_HEALTH_CRITICAL => MemoryHealth::Critical,
                sys::ZES_MEM_HEALTH_REPLACE => MemoryHealth::Replace,
                _ => MemoryHealth::Unknown,
            });
        }
        Ok(total)
    }

    /// Energy counters that add up to the whole device: one for the card, or else one for each tile.
    pub fn energy(&self) -> Result<Vec<Counter>, Code> {
        let api = self.api;
        // SAFETY: both functions are for power domains.
        let mut domains =
            unsafe { self.parts(api.zesDeviceEnumPowerDomains, api.zesPowerGetProperties) }?;
        if let Some(&card) = domains.iter().find(|(_, domain)| domain.onSubdevice == 0) {
            domains = vec![card];
        }
        let read = |(handle, _)| {
            // SAFETY: a power domain's handle.
            let counter = unsafe { call::get(api.zesPowerGetEnergyCounter, handle) }?;
            Ok(Counter { value: counter.energy, micros: counter.timestamp })
        };
        domains.into_iter().map(read).collect()
    }

    /// The sustained power in watts that the whole device is limited to by default, if the driver
    /// tells.
    pub fn power_limit(&self) -> Result<Option<f64>, Code> {
        let api = self.api;
        // SAFETY: both functions are for power domains.
        let domains =
            unsafe { self.parts(api.zesDeviceEnumPowerDomains, api.zesPowerGetProperties) }?;
        let whole = domains.iter().filter(|(_, domain)| domain.onSubdevice == 0);
        let milliwatts = whole.map(|(_, domain)| domain.defaultLimit).max();
        Ok(milliwatts.filter(|&limit| limit > 0).map(|limit| f64::from(limit) / 1000.0))
    }

    /// Counters of busy time: one for each engine, or else those of the driver's groups of engines.
    /// A group's counter can be the mean of its engines, which hides one that is saturated.
    ///
    /// Intel's driver needs root and the kernel's perf events for them. It keeps those open from
    /// the first call until the process ends, and on xe that keeps the card awake.
    pub fn activity(&self) -> Result<Vec<Counter>, Code> {
        let api = self.api;
        // SAFETY: both functions are for engine groups.
        let mut groups =
            unsafe { self.parts(api.zesDeviceEnumEngineGroups, api.zesEngineGetProperties) }?;
        let singles = sys::ZES_ENGINE_GROUP_COMPUTE_SINGLE..=sys::ZES_ENGINE_GROUP_3D_SINGLE;
        if groups.iter().any(|(_, group)| singles.contains(&group.r#type)) {
            groups.retain(|(_, group)| singles.contains(&group.r#type));
        }
        let read = |(handle, _)| {
            // SAFETY: an engine group's handle.
            let stats = unsafe { call::get(api.zesEngineGetActivity, handle) }?;
            Ok(Counter { value: stats.activeTime, micros: stats.timestamp })
        };
        groups.into_iter().map(read).collect()
    }

    /// The frequency of its GPU clock, and why that is held down.
    pub fn clock(&self) -> Result<Clock, Code> {
        let api = self.api;
        // SAFETY: both functions are for frequency domains.
        let domains = unsafe {
            self.parts(api.zesDeviceEnumFrequencyDomains, api.zesFrequencyGetProperties)
        }?;
        let mut clock = None;
        for (handle, _) in domains.iter().filter(|part| part.1.r#type == sys::ZES_FREQ_DOMAIN_GPU) {
            // SAFETY: a frequency domain's handle.
            let state = unsafe { call::get(api.zesFrequencyGetState, *handle) }?;
            let clock = clock.get_or_insert(Clock { mhz: None, throttle_reasons: 0 });
            clock.throttle_reasons |= state.throttleReasons;
            // A negative frequency means unknown.
            if state.actual >= clock.mhz.unwrap_or(0.0) {
                clock.mhz = Some(state.actual);
            }
        }
        clock.ok_or(Code::UNSUPPORTED)
    }

    /// How many hardware errors of one kind it has counted. Intel's driver tells only root.
    ///
    /// Engine resets, and the faults of applications and of the driver, are left out.
    pub fn errors(&self, kind: ErrorKind) -> Result<u64, Code> {
        let api = self.api;
        // Only the uncorrectable set counts software's faults, in its first three categories.
        let (wanted, first_category) = match kind {
            ErrorKind::Correctable => (sys::ZES_RAS_ERROR_TYPE_CORRECTABLE, 0),
            ErrorKind::Uncorrectable => {
                (sys::ZES_RAS_ERROR_TYPE_UNCORRECTABLE, sys::ZES_RAS_ERROR_CAT_COMPUTE_ERRORS)
            }
        };
        // SAFETY: both functions are for error sets.
        let sets = unsafe { self.parts(api.zesDeviceEnumRasErrorSets, api.zesRasGetProperties) }?;
        let mut total = None;
        for (handle, _) in sets.iter().filter(|(_, set)| set.r#type == wanted) {
            let mut state = sys::zes_ras_state_t::blank();
            // Other processes read these counters too, so they are never cleared.
            let clear = 0;
            // SAFETY: an error set's handle, and a struct with its `stype` set.
            call::check(unsafe { (api.zesRasGetState)(*handle, clear, &raw mut state) })?;
            let hardware = state.category.into_iter().skip(first_category as usize);
            total = Some(hardware.fold(total.unwrap_or(0), u64::saturating_add));
        }
        total.ok_or(Code::UNSUPPORTED)
    }

    /// The device's parts of one kind, each with its properties: at least one.
    ///
    /// # Safety
    /// `list` must take a device, and `describe` the handles that it lists.
    unsafe fn parts<T: Plain>(
        &self,
        list: List,
        describe: Get<T>,
    ) -> Result<Vec<(Handle, T)>, Code> {
        // SAFETY: a device handle.
        let handles = unsafe { call::list(list, self.handle) }?;
        if handles.is_empty() {
            return Err(Code::UNSUPPORTED);
        }
        // SAFETY: the caller vouches that the two functions agree.
        handles.into_iter().map(|part| Ok((part, unsafe { call::get(describe, part) }?))).collect()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("index", &self.index).finish_non_exhaustive()
    }
}

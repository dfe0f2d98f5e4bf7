//! The worker's side: loads NVML, and makes the calls that the agent asks for.

#![allow(unsafe_code, reason = "NVML is a C library")]

use std::collections::BTreeMap;
use std::ffi::{c_char, c_uint};
use std::{mem, ptr};

use nvml_wrapper_sys::bindings::{self as sys, NvmlLib, nvmlDevice_t};

use super::protocol::{Answer, Call, Code, Listing, Reply, Request, StartError, Task};
use crate::providers::MAX_DEVICES;
use crate::providers::gpu_users::GpuUser;
use crate::worker;

/// The name without the version exists only with a development package.
const LIBRARY: &str = "libnvidia-ml.so.1";
/// Most items in a list from the driver, and most Xids in one answer. Further Xids wait their turn.
const MAX_ITEMS: c_uint = 16_384;
const MAX_XIDS: usize = 64;

/// Calls the first of these functions that the library has. They must have the same signature.
///
/// Each pointer among the arguments must be to a live value of its type, with room for as many
/// items as a count beside it says, and each handle must be one that NVML has given.
macro_rules! call {
    ($library:expr, $($name:ident)|+ ($($argument:expr),*)) => {
        match [$($library.$name.as_ref().ok()),+].into_iter().flatten().next() {
            // SAFETY: The signature is that of NVIDIA's header, and each use keeps the rule above.
            Some(function) => check(unsafe { function($($argument),*) }),
            None => Err(Code::NO_FUNCTION),
        }
    };
}

fn check(code: sys::nvmlReturn_t) -> Result<(), Code> {
    if code == sys::nvmlReturn_enum_NVML_SUCCESS { Ok(()) } else { Err(Code(code)) }
}

/// NVML's structs, which hold only numbers and raw pointers.
trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: Zero is a valid number, and a valid raw pointer.
        unsafe { mem::zeroed() }
    }
}

impl Plain for sys::nvmlPciInfo_t {}
impl Plain for sys::nvmlMemory_t {}
impl Plain for sys::nvmlMemory_v2_t {}
impl Plain for sys::nvmlUtilization_t {}
impl Plain for sys::nvmlTemperature_v1_t {}
impl Plain for sys::nvmlFieldValue_t {}
impl Plain for sys::nvmlEventData_t {}
impl Plain for sys::nvmlProcessInfo_v1_t {}
impl Plain for sys::nvmlProcessInfo_v2_t {}
impl Plain for sys::nvmlProcessUtilizationSample_t {}

/// The value of the `version` field of a struct that has one.
fn version_of<T>(version: u32) -> u32 {
    size_of::<T>() as u32 | version << 24
}

/// The main function of the worker process.
pub fn serve() -> anyhow::Result<()> {
    let mut nvml: Option<Box<Nvml>> = None;
    worker::serve(|request| match (request, &mut nvml) {
        (Request::List, Some(nvml)) => Reply::List(nvml.list()),
        (Request::List, none) => Reply::List(Nvml::start().and_then(|it| none.insert(it).list())),
        (Request::Read(tasks), nvml) => {
            let answer = |task| nvml.as_mut().ok_or(Code::DRIVER_NOT_LOADED)?.answer(task);
            Reply::Read(tasks.into_iter().map(answer).collect())
        }
    })
}

struct Nvml {
    library: NvmlLib,
    /// By the device's position: the set that receives its Xids, or why there is none.
    event_sets: BTreeMap<usize, Result<sys::nvmlEventSet_t, Code>>,
    /// By the device's position: the time of the newest sample of its processes' load.
    sampled_until: BTreeMap<usize, u64>,
}

impl Nvml {
    fn start() -> Result<Box<Self>, StartError> {
        // SAFETY: Loading runs the library's constructors, which is what this process is for.
        let library = unsafe { NvmlLib::new(LIBRARY) };
        let library = library.map_err(|error| StartError::NoLibrary(error.to_string()))?;
        match call!(library, nvmlInit_v2()) {
            Err(Code::NO_FUNCTION) => call!(library, nvmlInitWithFlags(0)),
            result => result,
        }
        .map_err(StartError::Init)?;
        Ok(Box::new(Self { library, event_sets: BTreeMap::new(), sampled_until: BTreeMap::new() }))
    }

    fn list(&self) -> Result<Listing, StartError> {
        let mut count = 0;
        call!(self.library, nvmlDeviceGetCount_v2(&mut count)).map_err(StartError::Init)?;
        let version = text(|to, room| call!(self.library, nvmlSystemGetDriverVersion(to, room)));
        let devices = MAX_DEVICES.min(count as usize);
        Ok(Listing { driver_version: version.unwrap_or_default(), devices })
    }

    fn answer(&mut self, Task { position, call }: Task) -> Result<Answer, Code> {
        let (library, mut device) = (&self.library, ptr::null_mut());
        call!(library, nvmlDeviceGetHandleByIndex_v2(position as c_uint, &mut device))?;
        let (mut small, mut large) = (0, 0);
        let slowdown = sys::nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_SLOWDOWN;
        let mut clock = |kind| call!(library, nvmlDeviceGetClockInfo(device, kind, &mut small));
        let since_load = sys::nvmlEccCounterType_enum_NVML_VOLATILE_ECC;
        let mut errors = |kind| {
            call!(library, nvmlDeviceGetTotalEccErrors(device, kind, since_load, &mut large))
        };
        match call {
            Call::Identity => return self.identity(device),
            Call::Temperature => return self.temperature(device).map(Answer::Number),
            Call::MemoryTemperature => return self.memory_temperature(device).map(Answer::Number),
            Call::Memory => return self.memory(device),
            Call::Xids => return self.xids(position, device).map(Answer::Xids),
            Call::Processes => return self.processes(position, device).map(Answer::Processes),
            Call::Load => {
                let mut load = sys::nvmlUtilization_t::zeroed();
                call!(library, nvmlDeviceGetUtilizationRates(device, &mut load))?;
                return Ok(Answer::Number(load.gpu.into()));
            }
            Call::Clock => clock(sys::nvmlClockType_enum_NVML_CLOCK_GRAPHICS),
            Call::MemoryClock => clock(sys::nvmlClockType_enum_NVML_CLOCK_MEM),
            Call::CorrectedErrors => {
                errors(sys::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_CORRECTED)
            }
            Call::UncorrectedErrors => {
                errors(sys::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
            }
            Call::Power => call!(library, nvmlDeviceGetPowerUsage(device, &mut small)),
            Call::PowerCap => call!(library, nvmlDeviceGetEnforcedPowerLimit(device, &mut small)),
            Call::Fan => call!(library, nvmlDeviceGetFanSpeed(device, &mut small)),
            Call::LinkWidth => call!(library, nvmlDeviceGetCurrPcieLinkWidth(device, &mut small)),
            Call::LinkGeneration => {
                call!(library, nvmlDeviceGetCurrPcieLinkGeneration(device, &mut small))
            }
            Call::SlowdownTemperature => {
                call!(library, nvmlDeviceGetTemperatureThreshold(device, slowdown, &mut small))
            }
            Call::ClockReasons => call!(
                library,
                nvmlDeviceGetCurrentClocksEventReasons
                    | nvmlDeviceGetCurrentClocksThrottleReasons(device, &mut large)
            ),
        }?;
        // Each of these calls has written one of the two.
        Ok(Answer::Number(large.max(small.into()) as i64))
    }

    fn identity(&self, device: nvmlDevice_t) -> Result<Answer, Code> {
        let name = text(|to, room| call!(self.library, nvmlDeviceGetName(device, to, room)));
        let mut pci = sys::nvmlPciInfo_t::zeroed();
        let found = call!(
            self.library,
            nvmlDeviceGetPciInfo_v3 | nvmlDeviceGetPciInfo_v2(device, &mut pci)
        );
        let address = match found {
            // `busId` has a longer domain than sysfs, and capitals. A GPU is always function 0.
            Ok(()) => Some(format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)),
            Err(Code::NOT_SUPPORTED | Code::NO_FUNCTION) => None,
            Err(code) => return Err(code),
        };
        Ok(Answer::Identity { name: name.unwrap_or("NVIDIA GPU".into()), address })
    }

    fn temperature(&self, device: nvmlDevice_t) -> Result<i64, Code> {
        let (die, mut degrees) = (sys::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU, 0);
        match call!(self.library, nvmlDeviceGetTemperature(device, die, &mut degrees)) {
            // Below zero, the unsigned number wraps.
            Ok(()) => return Ok((degrees as i32).into()),
            Err(Code::NO_FUNCTION | Code::DEPRECATED) => {}
            Err(code) => return Err(code),
        }
        let version = version_of::<sys::nvmlTemperature_v1_t>(1);
        let mut query = sys::nvmlTemperature_v1_t { version, sensorType: die, ..Plain::zeroed() };
        call!(self.library, nvmlDeviceGetTemperatureV(device, &mut query))?;
        Ok(query.temperature.into())
    }

    fn memory_temperature(&self, device: nvmlDevice_t) -> Result<i64, Code> {
        let mut field = sys::nvmlFieldValue_t::zeroed();
        field.fieldId = sys::field_id::NVML_FI_DEV_MEMORY_TEMP;
        call!(self.library, nvmlDeviceGetFieldValues(device, 1, &mut field))?;
        check(field.nvmlReturn)?;
        // SAFETY: All of the union was zeroed, and any bits are a valid number.
        match unsafe { field.value.siVal } {
            // Cards without that sensor answer so.
            0 => Err(Code::NOT_SUPPORTED),
            degrees => Ok(degrees.into()),
        }
    }

    /// The first version of this query, which drivers before 510 have alone, counts the memory that
    /// the driver has reserved as used.
    fn memory(&self, device: nvmlDevice_t) -> Result<Answer, Code> {
        let version = version_of::<sys::nvmlMemory_v2_t>(2);
        let mut new = sys::nvmlMemory_v2_t { version, ..Plain::zeroed() };
        match call!(self.library, nvmlDeviceGetMemoryInfo_v2(device, &mut new)) {
            Err(Code::NO_FUNCTION) => {
                let mut old = sys::nvmlMemory_t::zeroed();
                call!(self.library, nvmlDeviceGetMemoryInfo(device, &mut old))?;
                Ok(Answer::Memory { size: old.total, used: old.used })
            }
            result => result.map(|()| Answer::Memory { size: new.total, used: new.used }),
        }
    }

    fn xids(&mut self, position: usize, device: nvmlDevice_t) -> Result<Vec<u32>, Code> {
        let (library, kind) = (&self.library, sys::nvmlEventTypeXidCriticalError.into());
        let set = (*self.event_sets.entry(position).or_insert_with(|| {
            let mut set = ptr::null_mut();
            call!(library, nvmlEventSetCreate(&mut set))?;
            call!(library, nvmlDeviceRegisterEvents(device, kind, set)).map(|()| set)
        }))?;
        let mut xids = Vec::new();
        while xids.len() < MAX_XIDS {
            let mut event = sys::nvmlEventData_t::zeroed();
            match call!(library, nvmlEventSetWait_v2 | nvmlEventSetWait(set, &mut event, 0)) {
                Ok(()) => xids.push(event.eventData as u32),
                Err(code) if code != Code::TIMEOUT && xids.is_empty() => return Err(code),
                Err(_) => break,
            }
        }
        Ok(xids)
    }

    fn processes(&mut self, position: usize, device: nvmlDevice_t) -> Result<Vec<GpuUser>, Code> {
        let library = &self.library;
        // A process that both computes and draws is in both lists, with the same memory.
        macro_rules! memory_of {
            ($newest:ident | $newer:ident, $oldest:ident) => {
                match list(|count, to| call!(library, $newest | $newer(device, count, to))) {
                    Err(Code::NO_FUNCTION) => {
                        list(|count, to| call!(library, $oldest(device, count, to)))
                            .map(|all| all.iter().map(|it| (it.pid, it.usedGpuMemory)).collect())
                    }
                    all => all.map(|all| all.iter().map(|it| (it.pid, it.usedGpuMemory)).collect()),
                }
            };
        }
        let computing: Result<Vec<_>, _> = memory_of!(
            nvmlDeviceGetComputeRunningProcesses_v3 | nvmlDeviceGetComputeRunningProcesses_v2,
            nvmlDeviceGetComputeRunningProcesses
        );
        let drawing: Result<Vec<_>, _> = memory_of!(
            nvmlDeviceGetGraphicsRunningProcesses_v3 | nvmlDeviceGetGraphicsRunningProcesses_v2,
            nvmlDeviceGetGraphicsRunningProcesses
        );
        let memory: BTreeMap<u32, u64> =
            drawing.unwrap_or_default().into_iter().chain(computing?).collect();

        let since = self.sampled_until.entry(position).or_default();
        let samples = match list(|count, to| {
            call!(library, nvmlDeviceGetProcessUtilization(device, to, count, *since))
        }) {
            // No process has worked since then.
            Err(Code::NOT_FOUND) => Some(Vec::new()),
            samples => samples.ok(),
        };
        *since = samples.iter().flatten().map(|it| it.timeStamp).fold(*since, u64::max);
        let user = |(pid, bytes): (u32, u64)| {
            let percent = samples.as_ref().map(|all| {
                let own = all.iter().filter(|it| it.pid == pid && it.smUtil <= 100);
                let sum: f64 = own.clone().map(|it| f64::from(it.smUtil)).sum();
                sum / own.count().max(1) as f64
            });
            // All bits are set where the driver cannot tell.
            GpuUser { pid, percent, bytes: Some(bytes).filter(|&bytes| bytes != u64::MAX) }
        };
        Ok(memory.into_iter().map(user).collect())
    }
}

/// The text that `fill` writes into a buffer, given its start and its length.
fn text(fill: impl FnOnce(*mut c_char, c_uint) -> Result<(), Code>) -> Result<String, Code> {
    let mut buffer = [0_u8; 96];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_uint)?;
    let bytes = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    Ok(String::from_utf8_lossy(bytes).into())
}

/// The items that `fill` writes, given the room for them, which it sets to their number.
fn list<T: Plain>(
    mut fill: impl FnMut(&mut c_uint, *mut T) -> Result<(), Code>,
) -> Result<Vec<T>, Code> {
    let mut room = 128;
    loop {
        let (mut items, mut count) = (vec![T::zeroed(); room as usize], room);
        match fill(&mut count, items.as_mut_ptr()) {
            Err(Code::INSUFFICIENT_SIZE) if room < MAX_ITEMS => room *= 2,
            result => {
                items.truncate(count as usize);
                return result.map(|()| items);
            }
        }
    }
}

//! The driver's state, and the steps that every call goes through.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, process, ptr, thread};

use emberwire_levelzero::sys::*;

use crate::script::{Device, Fault, Part, Script};

/// A `ze_result_t`, split for `?`.
pub type Outcome<T = ()> = Result<T, u32>;

/// What a handle stands for: a device, and one of its parts of some kind.
#[derive(Clone, Copy)]
pub struct Id {
    pub device: usize,
    pub part: usize,
}

/// Handles point into this, because a new loader reads a word through them. Zero there tells it
/// to use the tables.
static OBJECTS: [[[usize; 4]; PARTS]; DEVICES] = [[[0; 4]; PARTS]; DEVICES];
const DEVICES: usize = 80;
const PARTS: usize = 8;

impl Id {
    pub fn handle(self) -> Handle {
        ptr::from_ref(&OBJECTS[self.device][self.part]).cast_mut().cast()
    }

    fn of(handle: Handle) -> Self {
        let index = handle.addr().wrapping_sub(OBJECTS.as_ptr().addr()) / size_of::<[usize; 4]>();
        insist(index < DEVICES * PARTS, "a handle must come from this driver");
        Self { device: index / PARTS, part: index % PARTS }
    }
}

pub struct World {
    pub script: Script,
    /// Whether Sysman was started, in either way.
    pub sysman: bool,
    /// The first result of starting the core API, and of starting Sysman.
    pub first_init: [Option<Outcome>; 2],
    /// How many devices there were at the start.
    pub devices_at_start: usize,
    /// The sum so far and its time, for each device's counters.
    counters: BTreeMap<(usize, Part), (f64, u64)>,
    started: Instant,
    path: Option<PathBuf>,
    /// The script file's inode and time of change.
    version: Option<(u64, i64, i64)>,
}

/// The state, with the script up to date.
pub fn world() -> MutexGuard<'static, World> {
    static WORLD: LazyLock<Mutex<World>> = LazyLock::new(|| {
        Mutex::new(World {
            script: Script::default(),
            sysman: false,
            first_init: [None; 2],
            devices_at_start: 0,
            counters: BTreeMap::new(),
            started: Instant::now(),
            path: env::var_os("EMBERWIRE_SIM_SCRIPT").map(PathBuf::from),
            version: None,
        })
    });
    let mut world = WORLD.lock().unwrap_or_else(PoisonError::into_inner);
    if let Err(error) = world.reload() {
        insist(false, &format!("bad script: {}", error.to_string().replace('\n', " ")));
    }
    if world.script.chatter {
        println!("the simulated driver is chattering");
    }
    world
}

impl World {
    fn reload(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = fs::metadata(path)?;
        let version = Some((file.ino(), file.ctime(), file.ctime_nsec()));
        if self.version != version {
            self.script = toml::from_str(&fs::read_to_string(path)?)?;
            let mine = |name: &String| own_path().ends_with(name);
            self.script.device.retain(|device| device.library.as_ref().is_none_or(mine));
            self.script.device.truncate(DEVICES);
            self.version = version;
        }
        Ok(())
    }
}

/// One call about one part of one device.
pub struct Call<'a> {
    pub id: Id,
    pub device: &'a Device,
    /// The driver's clock.
    pub micros: u64,
    counter: &'a mut (f64, u64),
}

impl Call<'_> {
    /// A made-up load from 0 to 1, with a slow swell and a faster ripple.
    pub fn load(&self) -> f64 {
        let seconds = self.micros as f64 / 1e6 + self.id.device as f64;
        0.55 + 0.35 * (seconds / 7.0).sin() + 0.1 * (seconds * 1.3).sin()
    }

    /// This part's counter, which has risen by `rate` in each microsecond since the last call.
    pub fn count(&mut self, rate: f64) -> u64 {
        let (sum, then) = *self.counter;
        *self.counter = (sum + rate * (self.micros - then) as f64, self.micros);
        self.counter.0.round() as u64
    }
}

/// Serves a call that fills in a struct.
///
/// # Safety
/// `out` must point to a `T`.
pub unsafe fn fill<T: Plain>(
    handle: Handle,
    part: Part,
    out: *mut T,
    answer: impl FnOnce(&mut Call<'_>, &mut T),
) -> u32 {
    if let Some(stype) = T::STYPE {
        #[repr(C)]
        struct Header(u32, usize);
        // SAFETY: a struct with an `stype` starts with it and with `pNext`.
        let Header(given, next) = unsafe { out.cast::<Header>().read() };
        insist(given == stype && next == 0, "a struct needs its stype, and a null pNext");
    }
    // SAFETY: the caller vouches for the pointer.
    code(serve(handle, part, |call| answer(call, unsafe { &mut *out })))
}

/// Serves a call that lists a device's parts of one kind. `how_many` says how many there are.
///
/// # Safety
/// As for [`hand_out`].
pub unsafe fn list(
    handle: Handle,
    part: Part,
    count: *mut u32,
    out: *mut Handle,
    how_many: impl FnOnce(&Device) -> usize,
) -> u32 {
    code(serve(handle, part, |call| {
        let parts = (0..how_many(call.device)).map(|part| Id { part, ..call.id });
        // SAFETY: the caller vouches for the pointers.
        unsafe { hand_out(parts, count, out) };
    }))
}

/// Level Zero's way of returning a list.
///
/// # Safety
/// `count` must be valid, and `out` null or with room for that many handles.
pub unsafe fn hand_out(ids: impl ExactSizeIterator<Item = Id>, count: *mut u32, out: *mut Handle) {
    // SAFETY: the caller vouches for the pointers, and at most `*count` handles are written.
    unsafe {
        if out.is_null() || *count == 0 {
            *count = ids.len() as u32;
            return;
        }
        *count = (*count).min(ids.len() as u32);
        for (index, id) in ids.take(*count as usize).enumerate() {
            out.add(index).write(id.handle());
        }
    }
}

fn serve(handle: Handle, part: Part, answer: impl FnOnce(&mut Call<'_>)) -> Outcome {
    let (id, world) = (Id::of(handle), &mut *world());
    insist(world.sysman || part == Part::Identity, "Sysman must be started before it is used");
    if let Some(path) = &world.script.log {
        let line = format!("{} {} {part:?}\n", process::id(), id.device);
        let file = fs::File::options().append(true).create(true).open(path);
        let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
        insist(written.is_ok(), "bad script: the log must be writable");
    }
    let device = world.script.device.get(id.device).ok_or(ZE_RESULT_ERROR_DEVICE_LOST)?;
    let general = device.faults.get(&Part::All).filter(|_| part != Part::Identity);
    suffer(device.faults.get(&part).or(general).copied())?;
    if device.npu && !matches!(part, Part::Identity | Part::Engine) {
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    }
    if part == Part::Memory && device.needs_reset && device.profile.hides_wedging() {
        return Err(ZE_RESULT_ERROR_UNKNOWN);
    }
    let micros = world.started.elapsed().as_micros() as u64;
    let counter = world.counters.entry((id.device, part)).or_insert((1e12, micros));
    answer(&mut Call { id, device, micros, counter });
    Ok(())
}

/// Does what the script says goes wrong.
pub fn suffer(fault: Option<Fault>) -> Outcome {
    let Some(fault) = fault else { return Ok(()) };
    Err(match fault {
        Fault::DeviceLost => ZE_RESULT_ERROR_DEVICE_LOST,
        Fault::RequiresReset => ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET,
        Fault::LowPower => ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE,
        Fault::NoPermission => ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS,
        Fault::NotAvailable => ZE_RESULT_ERROR_NOT_AVAILABLE,
        Fault::Uninitialized => ZE_RESULT_ERROR_UNINITIALIZED,
        Fault::Unsupported => ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
        Fault::Unknown => ZE_RESULT_ERROR_UNKNOWN,
        Fault::Slow => {
            thread::sleep(Duration::from_secs(1));
            return Ok(());
        }
        Fault::Hang => {
            eprintln!("simulated driver: hanging, as scripted");
            loop {
                thread::park();
            }
        }
        Fault::Abort => give_up("aborting, as scripted"),
        Fault::Crash => {
            leave_no_core_file();
            // SAFETY: both calls take only constants, and the process ends here.
            unsafe {
                libc::signal(libc::SIGSEGV, libc::SIG_DFL);
                libc::raise(libc::SIGSEGV);
            }
            ZE_RESULT_ERROR_UNKNOWN
        }
    })
}

pub fn code(outcome: Outcome) -> u32 {
    outcome.err().unwrap_or(ZE_RESULT_SUCCESS)
}

/// Aborts a caller that broke `rule`.
pub fn insist(kept: bool, rule: &str) {
    if !kept {
        give_up(rule);
    }
}

fn give_up(why: &str) -> ! {
    eprintln!("simulated driver: {why}");
    leave_no_core_file();
    process::abort()
}

fn leave_no_core_file() {
    // SAFETY: this request takes one number, and touches no memory.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
}

/// The file that this copy of the driver was loaded from.
fn own_path() -> String {
    // SAFETY: `Dl_info` is plain data. For an address in a loaded library, `dladdr` fills it in
    // with a terminated name.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        insist(libc::dladdr(OBJECTS.as_ptr().cast(), &raw mut info) != 0, "dladdr must find us");
        CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned()
    }
}

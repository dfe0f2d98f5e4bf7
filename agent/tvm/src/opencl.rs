//! Asks OpenCL itself which of its devices are GPUs, because TVM does not tell.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use libloading::os::unix::Library;

use crate::library;

/// The names under which TVM links or opens OpenCL on Linux.
const LIBRARIES: [&str; 7] = [
    "libOpenCL.so.1",
    "libOpenCL.so",
    "/usr/lib/libOpenCL.so",
    "/usr/local/lib/libOpenCL.so",
    "/usr/local/lib/libpocl.so",
    "/usr/lib64/libOpenCL.so",
    "/usr/lib32/libOpenCL.so",
];

const SUCCESS: i32 = 0;
const DEVICE_TYPE_GPU: u64 = 1 << 2;
const DEVICE_NAME: u32 = 0x102b;
/// Most platforms that are looked at, and most GPUs of each.
const MAX_IDS: usize = 256;
const MAX_NAME_BYTES: usize = 1024;

type Id = *mut c_void;
type GetPlatformIds = unsafe extern "C" fn(u32, *mut Id, *mut u32) -> i32;
type GetDeviceIds = unsafe extern "C" fn(Id, u64, u32, *mut Id, *mut u32) -> i32;
type GetDeviceInfo = unsafe extern "C" fn(Id, u32, usize, *mut c_void, *mut usize) -> i32;

/// The names of the GPUs of every platform, or `None` if this process has not loaded OpenCL.
pub(crate) fn gpu_names() -> Option<Vec<String>> {
    let mut candidates = LIBRARIES.iter().filter_map(library::loaded).chain([Library::this()]);
    candidates.find_map(|opencl| gpu_names_in(&opencl))
}

fn gpu_names_in(opencl: &Library) -> Option<Vec<String>> {
    // SAFETY: the signatures are those of the OpenCL specification, and `opencl` outlives the calls.
    let (get_platforms, get_devices, get_info) = unsafe {
        (
            *opencl.get::<GetPlatformIds>("clGetPlatformIDs").ok()?,
            *opencl.get::<GetDeviceIds>("clGetDeviceIDs").ok()?,
            *opencl.get::<GetDeviceInfo>("clGetDeviceInfo").ok()?,
        )
    };
    let gpus_of = |platform| {
        // SAFETY: OpenCL gave the platform, and `ids` has room for `len` items.
        list(|len, ids, count| unsafe { get_devices(platform, DEVICE_TYPE_GPU, len, ids, count) })
    };
    let name_of = |device| {
        let mut name = [0u8; MAX_NAME_BYTES];
        // SAFETY: OpenCL gave the device, and is told the size of the buffer.
        let status = unsafe {
            get_info(device, DEVICE_NAME, name.len(), name.as_mut_ptr().cast(), null_mut())
        };
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| status == SUCCESS)?;
        Some(name.to_string_lossy().into_owned())
    };
    // SAFETY: `ids` has room for `len` items.
    let platforms = list(|len, ids, count| unsafe { get_platforms(len, ids, count) });
    Some(platforms.into_iter().flat_map(gpus_of).filter_map(name_of).collect())
}

/// The ids that `fill` writes into a buffer of the length given. OpenCL reports none as an error.
fn list(fill: impl FnOnce(u32, *mut Id, *mut u32) -> i32) -> Vec<Id> {
    let (mut ids, mut count) = (vec![null_mut(); MAX_IDS], 0);
    let status = fill(MAX_IDS as u32, ids.as_mut_ptr(), &raw mut count);
    ids.truncate(if status == SUCCESS { count as usize } else { 0 });
    ids
}

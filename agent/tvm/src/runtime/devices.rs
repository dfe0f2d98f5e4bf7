//! What the runtime knows about a device.

use super::Runtime;
use crate::abi;
use crate::device::{Device, DeviceType};
use crate::error::{Error, Result};

impl Runtime {
    /// Loads a device's back end, and checks that the machine has the device.
    pub fn check_device(self, device: Device) -> Result<()> {
        let missing = |reason: String| Err(Error::NoDevice { device, reason });
        let back_end = match device.kind {
            // TVM would take any index for the CPU.
            DeviceType::CPU if device.index == 0 => return Ok(()),
            DeviceType::CPU => return missing("the only CPU device is cpu:0".into()),
            DeviceType::CUDA_HOST | DeviceType::CUDA_MANAGED => DeviceType::CUDA,
            DeviceType::ROCM_HOST => DeviceType::ROCM,
            kind => kind,
        };
        let api = format!("device_api.{back_end}");
        if self.global(&api).is_err() {
            if let Err(reason) = self.open_extension(&back_end.to_string()) {
                return missing(format!("its back end does not load: {reason}"));
            }
            if self.global(&api).is_err() {
                return missing(format!("{self} was built without the {back_end} back end"));
            }
        }
        const EXISTS: i32 = 0;
        let attribute = self.global("runtime.GetDeviceAttr")?;
        match attribute.call((back_end.0, device.index, EXISTS))? {
            true => Ok(()),
            false => missing(format!("the {back_end} back end finds no such device")),
        }
    }

    /// Waits until a device has finished the work queued on it.
    pub fn synchronize(self, device: Device) -> Result<()> {
        if device.kind == DeviceType::CPU { Ok(()) } else { abi::backend().synchronize(device) }
    }
}

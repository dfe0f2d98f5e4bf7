//! What the runtime knows about a device.

use super::Runtime;
use crate::device::{Device, DeviceType};
use crate::error::{Error, Result};
use crate::{abi, opencl};

// Two of TVM's `DeviceAttrKind`.
const EXISTS: i32 = 0;
const DEVICE_NAME: i32 = 5;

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
        let attribute = self.global("runtime.GetDeviceAttr")?;
        match attribute.call((back_end.0, device.index, EXISTS))? {
            true => Ok(()),
            false => missing(format!("the {back_end} back end finds no such device")),
        }
    }

    /// What the driver calls a device, if its back end tells.
    pub fn device_name(self, device: Device) -> Result<Option<String>> {
        self.check_device(device)?;
        self.global("runtime.GetDeviceAttr")?.call((device.kind.0, device.index, DEVICE_NAME))
    }

    /// Whether an OpenCL or Vulkan device is really the host's CPU, as with PoCL or llvmpipe.
    ///
    /// Where these two back ends find no GPU, they put such a device in its place, and at most
    /// print a warning. For every other kind of device the answer is `false`.
    pub fn is_cpu_fallback(self, device: Device) -> Result<bool> {
        self.check_device(device)?;
        match device.kind {
            DeviceType::OPENCL => {
                let reason = "its OpenCL library cannot be asked whether it is a GPU".into();
                let gpus = opencl::gpu_names().ok_or(Error::NoDevice { device, reason })?;
                // A GPU may be listed and yet be passed over by TVM, for its OpenCL version.
                Ok(!self.device_name(device)?.is_some_and(|name| gpus.contains(&name)))
            }
            DeviceType::VULKAN => {
                let property = self.global("device_api.vulkan.get_target_property")?;
                let kind: Option<String> = property.call((device, "device_type"))?;
                Ok(kind.as_deref() == Some("cpu"))
            }
            _ => Ok(false),
        }
    }

    /// Waits until a device has finished the work queued on it.
    pub fn synchronize(self, device: Device) -> Result<()> {
        if device.kind == DeviceType::CPU { Ok(()) } else { abi::backend().synchronize(device) }
    }
}

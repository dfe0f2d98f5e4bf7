//! Devices, as DLPack numbers them.

use std::fmt;

/// A kind of device: DLPack's `DLDeviceType`, with classic TVM's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct DeviceType(pub i32);

/// One device. It is written and parsed as `cuda:1`, and `cuda` alone means `cuda:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Device {
    /// The kind of device.
    pub kind: DeviceType,
    /// Which of that kind, from 0.
    pub index: i32,
}

macro_rules! device_types {
    ($($code:literal $constant:ident $name:ident $doc:literal;)*) => {
        impl DeviceType {
            $(
                #[doc = $doc]
                pub const $constant: Self = Self($code);
            )*

            pub(crate) const NAMES: &[(Self, &str)] = &[$((Self::$constant, stringify!($name))),*];
        }

        impl Device {
            $(
                #[doc = $doc]
                pub const fn $name(index: i32) -> Self {
                    Self { kind: DeviceType::$constant, index }
                }
            )*
        }
    };
}

device_types! {
    1 CPU cpu "The host's processor.";
    2 CUDA cuda "An NVIDIA GPU.";
    3 CUDA_HOST cuda_host "Host memory pinned by CUDA.";
    4 OPENCL opencl "An OpenCL device.";
    7 VULKAN vulkan "A Vulkan device.";
    8 METAL metal "An Apple GPU.";
    9 VPI vpi "A Verilog simulator.";
    10 ROCM rocm "An AMD GPU.";
    11 ROCM_HOST rocm_host "Host memory pinned by ROCm.";
    12 EXT_DEV ext_dev "An experimental device.";
    13 CUDA_MANAGED cuda_managed "CUDA unified memory.";
    14 ONEAPI oneapi "oneAPI unified memory.";
    15 WEBGPU webgpu "A WebGPU device.";
    16 HEXAGON hexagon "A Qualcomm DSP.";
    33 SDACCEL sdaccel "A Xilinx FPGA. Classic TVM only.";
    34 OPENGL opengl "An OpenGL device. Classic TVM only.";
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMES.iter().find(|(kind, _)| kind == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "device_type_{}", self.0),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_device_parses_from_its_own_text() {
        for &(kind, _) in DeviceType::NAMES {
            let device = Device { kind, index: 3 };
            assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
        }
        assert_eq!("CPU".parse::<Device>().unwrap(), Device::cpu(0));
    }

    #[test]
    fn bad_devices_are_refused_by_name() {
        for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:0:1"] {
            let error = text.parse::<Device>().unwrap_err().to_string();
            assert!(error.contains(&format!("`{text}`")), "{error}");
        }
    }
}

//! Reading devices and dtypes from text.

use std::str::FromStr;

use crate::device::{Device, DeviceType};
use crate::dtype::DType;
use crate::dtype::{FAMILIES, FIXED};
use crate::error::Error;

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, index) = text.split_once(':').unwrap_or((text, "0"));
        let kind = DeviceType::NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        match (kind, index.parse::<u16>()) {
            (Some(&(kind, _)), Ok(index)) => Ok(Self { kind, index: index.into() }),
            _ => Err(Error::Invalid(format!(
                "`{text}` is not a device such as cpu, opencl:0, vulkan:0 or cuda:1"
            ))),
        }
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let vector = || {
            let (scalar, lanes) = text.rsplit_once('x')?;
            let lanes = lanes.parse().ok().filter(|&lanes| lanes > 0)?;
            Some(Self { lanes, ..Self::parse_scalar(scalar)? })
        };
        Self::parse_scalar(text).or_else(vector).ok_or_else(|| {
            Error::Invalid(format!("`{text}` is not a dtype such as float32, int8x4 or bool"))
        })
    }
}

impl DType {
    fn parse_scalar(text: &str) -> Option<Self> {
        let text = match text {
            "e4m3_float8" => "float8_e4m3fn",
            "e5m2_float8" => "float8_e5m2",
            text => text,
        };
        if let Some(&(code, bits, _)) = FIXED.iter().find(|(.., name)| *name == text) {
            return Some(Self::scalar(code, bits));
        }
        FAMILIES.iter().find_map(|&(code, name)| {
            let bits = text.strip_prefix(name)?.parse().ok().filter(|&bits| bits > 0)?;
            Some(Self::scalar(code, bits))
        })
    }
}

//! Element types.

use std::fmt;

/// The type of a tensor's elements. It is written and parsed as in TVM: `float32`, `int8x4`.
///
/// Codes are those of DLPack on both ABIs. Classic TVM numbers `bool` and the 8-bit floats in its
/// own way, and the crate translates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DType {
    /// DLPack's `DLDataTypeCode`.
    pub code: u8,
    /// Bits in one lane.
    pub bits: u8,
    /// Lanes in one element: 1, unless it is a vector.
    pub lanes: u16,
}

/// Types whose name is followed by their width.
pub(crate) const FAMILIES: [(u8, &str); 6] =
    [(0, "int"), (1, "uint"), (2, "float"), (3, "handle"), (4, "bfloat"), (5, "complex")];

/// Types of one width: code, bits and name.
pub(crate) const FIXED: [(u8, u8, &str); 13] = [
    (3, 64, "handle"),
    (6, 8, "bool"),
    (7, 8, "float8_e3m4"),
    (8, 8, "float8_e4m3"),
    (9, 8, "float8_e4m3b11fnuz"),
    (10, 8, "float8_e4m3fn"),
    (11, 8, "float8_e4m3fnuz"),
    (12, 8, "float8_e5m2"),
    (13, 8, "float8_e5m2fnuz"),
    (14, 8, "float8_e8m0fnu"),
    (15, 6, "float6_e2m3fn"),
    (16, 6, "float6_e3m2fn"),
    (17, 4, "float4_e2m1fn"),
];

impl DType {
    /// A truth value in one byte.
    pub const BOOL: Self = Self::scalar(6, 8);

    /// A signed integer.
    pub const fn int(bits: u8) -> Self {
        Self::scalar(0, bits)
    }

    /// An unsigned integer.
    pub const fn uint(bits: u8) -> Self {
        Self::scalar(1, bits)
    }

    /// An IEEE 754 float.
    pub const fn float(bits: u8) -> Self {
        Self::scalar(2, bits)
    }

    /// A brain float.
    pub const fn bfloat(bits: u8) -> Self {
        Self::scalar(4, bits)
    }

    pub(crate) const fn scalar(code: u8, bits: u8) -> Self {
        Self { code, bits, lanes: 1 }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fixed = FIXED.iter().find(|&&(code, bits, _)| (code, bits) == (self.code, self.bits));
        match (fixed, FAMILIES.iter().find(|(code, _)| *code == self.code)) {
            (Some((.., name)), _) => f.write_str(name)?,
            (None, Some((_, name))) => write!(f, "{name}{}", self.bits)?,
            (None, None) => write!(f, "custom[{}]{}", self.code, self.bits)?,
        }
        if self.lanes != 1 {
            write!(f, "x{}", self.lanes)?;
        }
        Ok(())
    }
}

/// A Rust type that a tensor can be copied to and from. Other dtypes are copied as bytes.
pub trait Element: Copy + Default + sealed::Sealed {
    /// The dtype with this type's layout.
    const DTYPE: DType;
}

mod sealed {
    /// Implementors have no padding, and all but `bool` are valid for any bits.
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty = $dtype:expr,)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = $dtype;
        }
    )*};
}

elements! {
    bool = DType::BOOL,
    i8 = DType::int(8),
    i16 = DType::int(16),
    i32 = DType::int(32),
    i64 = DType::int(64),
    u8 = DType::uint(8),
    u16 = DType::uint(16),
    u32 = DType::uint(32),
    u64 = DType::uint(64),
    f32 = DType::float(32),
    f64 = DType::float(64),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_survive_parsing() {
        let sized = ["int4", "uint64", "float16x8", "bfloat16", "complex64", "complex64x2"];
        for name in FIXED.iter().map(|(.., name)| *name).chain(sized) {
            assert_eq!(name.parse::<DType>().unwrap().to_string(), name);
        }
        assert_eq!("int8x4".parse::<DType>().unwrap(), DType { code: 0, bits: 8, lanes: 4 });
    }

    #[test]
    fn bad_names_are_refused() {
        for name in ["", "float", "int0", "int256", "float32x0", "float32x", "f32"] {
            assert!(name.parse::<DType>().is_err(), "{name}");
        }
    }
}

//! Comparing a model's outputs with the expected ones.

use emberwire_tvm::DType;
use serde::{Deserialize, Serialize};

use super::array::Array;

/// A float matches if it is within `absolute + relative * |expected|`, as in `numpy.allclose`.
/// Integers and booleans must be equal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

/// The result of comparing outputs with the expected ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The largest absolute difference: infinite for a stray NaN or another shape.
    pub max_error: f64,
    /// The first thing that did not match, in words.
    pub mismatch: Option<String>,
}

/// How many of a model's outputs have an expected value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub checked: usize,
    pub outputs: usize,
}

impl Coverage {
    /// What a verdict leaves out, in words, if it rests on only some of the outputs.
    pub fn caveat(self) -> Option<String> {
        let Self { checked, outputs } = self;
        let verb = if checked == 1 { "is" } else { "are" };
        (1..outputs)
            .contains(&checked)
            .then(|| format!("only {checked} of {outputs} outputs {verb} checked"))
    }
}

impl Comparison {
    /// Compares as many outputs as are expected.
    pub fn of(outputs: &[Array], expected: &[Array], tolerance: Tolerance) -> Self {
        let mut all = Self::default();
        for (index, expected) in expected.iter().enumerate() {
            let Self { max_error, mismatch } = match outputs.get(index) {
                Some(output) => compare(output, expected, tolerance),
                None => Self::incomparable("is missing".into()),
            };
            let mismatch = mismatch.map(|how| format!("output {index} {how}"));
            all.merge(Self { max_error, mismatch });
        }
        all
    }

    /// Keeps the worse of two comparisons.
    pub fn merge(&mut self, other: Self) {
        self.max_error = self.max_error.max(other.max_error);
        self.mismatch = self.mismatch.take().or(other.mismatch);
    }

    /// The result for outputs whose elements cannot be compared at all.
    fn incomparable(how: String) -> Self {
        Self { max_error: f64::INFINITY, mismatch: Some(how) }
    }
}

fn compare(output: &Array, expected: &Array, tolerance: Tolerance) -> Comparison {
    let readers = reader(output.dtype).zip(reader(expected.dtype));
    let Some((read_output, read_expected)) = readers.filter(|_| output.shape == expected.shape)
    else {
        return Comparison::incomparable(format!("is {output}, not {expected}"));
    };
    let mut result = Comparison::default();
    let [outputs, expecteds] =
        [output, expected].map(|array| array.data.chunks_exact(usize::from(array.dtype.bits / 8)));
    for (index, (found, wanted)) in outputs.zip(expecteds).enumerate() {
        let (found, wanted) = (read_output(found), read_expected(wanted));
        let (x, y) = (found.to_f64(), wanted.to_f64());
        let (error, allowed) = match (found, wanted) {
            (Number::Integer(a), Number::Integer(b)) => (a.abs_diff(b) as f64, 0.0),
            _ if x == y || x.is_nan() && y.is_nan() => continue,
            _ if !x.is_finite() || !y.is_finite() => (f64::INFINITY, 0.0),
            _ => ((x - y).abs(), tolerance.absolute + tolerance.relative * y.abs()),
        };
        result.max_error = result.max_error.max(error);
        if error > allowed && result.mismatch.is_none() {
            result.mismatch = Some(format!("has {x:.6e} at element {index}, not {y:.6e}"));
        }
    }
    result
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    fn to_f64(self) -> f64 {
        match self {
            Self::Integer(n) => n as f64,
            Self::Float(x) => x,
        }
    }
}

/// Reads one element.
type ElementReader = fn(&[u8]) -> Number;

fn reader(dtype: DType) -> Option<ElementReader> {
    macro_rules! read {
        ($type:ty, $convert:expr) => {
            |bytes| $convert(<$type>::from_ne_bytes(std::array::from_fn(|index| bytes[index])))
        };
        ($type:ty) => {
            read!($type, |n| Number::Integer(i128::from(n)))
        };
    }
    let readers: [(DType, ElementReader); 13] = [
        (DType::BOOL, read!(u8)),
        (DType::int(8), read!(i8)),
        (DType::int(16), read!(i16)),
        (DType::int(32), read!(i32)),
        (DType::int(64), read!(i64)),
        (DType::uint(8), read!(u8)),
        (DType::uint(16), read!(u16)),
        (DType::uint(32), read!(u32)),
        (DType::uint(64), read!(u64)),
        (DType::bfloat(16), read!(u16, |bits| from_f32(f32::from_bits(u32::from(bits) << 16)))),
        (DType::float(16), read!(u16, from_f16)),
        (DType::float(32), read!(f32, from_f32)),
        (DType::float(64), read!(f64, Number::Float)),
    ];
    readers.into_iter().find(|(known, _)| *known == dtype).map(|(_, read)| read)
}

fn from_f32(x: f32) -> Number {
    Number::Float(x.into())
}

/// Converts an IEEE 754 half-precision float.
fn from_f16(bits: u16) -> Number {
    let (exponent, fraction) = (i32::from(bits >> 10 & 0x1f), f64::from(bits & 0x3ff) / 1024.0);
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
    };
    Number::Float(if bits >> 15 == 1 { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOLERANCE: Tolerance = Tolerance { relative: 0.01, absolute: 0.5 };

    fn one(dtype: DType, bytes: &[u8]) -> Array {
        Array { dtype, shape: vec![1], data: bytes.into() }
    }

    fn floats(found: f32, wanted: f64) -> Comparison {
        let found = one(DType::float(32), &found.to_ne_bytes());
        Comparison::of(&[found], &[one(DType::float(64), &wanted.to_ne_bytes())], TOLERANCE)
    }

    #[test]
    fn the_tolerance_is_absolute_plus_relative() {
        assert_eq!(floats(101.5, 100.0), Comparison { max_error: 1.5, mismatch: None });
        assert!(floats(101.75, 100.0).mismatch.unwrap().starts_with("output 0 has 1.0175"));
    }

    #[test]
    fn nan_and_infinity_match_only_themselves() {
        assert_eq!(floats(f32::NAN, f64::NAN), Comparison::default());
        assert_eq!(floats(f32::INFINITY, f64::INFINITY), Comparison::default());
        for comparison in [floats(f32::NAN, 1.0), floats(1.0, f64::NAN), floats(1.0, f64::INFINITY)]
        {
            assert!(comparison.mismatch.is_some() && comparison.max_error == f64::INFINITY);
        }
    }

    #[test]
    fn integers_must_be_equal_even_beyond_a_floats_precision() {
        let [a, b] = [u64::MAX, u64::MAX - 1].map(|n| one(DType::uint(64), &n.to_ne_bytes()));
        let comparison = Comparison::of(&[a], &[b], TOLERANCE);
        assert!(comparison.mismatch.is_some() && comparison.max_error == 1.0);
    }

    #[test]
    fn another_shape_or_a_missing_output_is_a_mismatch() {
        let expected = [one(DType::uint(8), &[7])];
        let scalar = Array { shape: vec![], ..expected[0].clone() };
        let mismatch = |outputs| Comparison::of(outputs, &expected, TOLERANCE).mismatch.unwrap();
        assert_eq!(mismatch(std::slice::from_ref(&scalar)), "output 0 is uint8[], not uint8[1]");
        assert_eq!(mismatch(&[]), "output 0 is missing");
    }

    #[test]
    fn only_a_partial_check_has_a_caveat() {
        let caveats = [0, 1, 2, 3].map(|checked| Coverage { checked, outputs: 3 }.caveat());
        let expected = [
            None,
            Some("only 1 of 3 outputs is checked"),
            Some("only 2 of 3 outputs are checked"),
            None,
        ];
        assert_eq!(caveats.each_ref().map(Option::as_deref), expected);
    }

    #[test]
    fn half_floats_are_read() {
        let values = [0x3c00, 0xc500, 0x0001, 0x7bff, 0xfc00].map(|bits| from_f16(bits).to_f64());
        assert_eq!(values, [1.0, -5.0, 1.0 / 16_777_216.0, 65504.0, f64::NEG_INFINITY]);
    }
}

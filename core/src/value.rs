//! One reading of one metric.

use serde::{Deserialize, Serialize};

/// Why a metric has no reading. Absent is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Absence {
    /// Nothing is known this time, such as a rate that still lacks its baseline.
    Unknown,
    /// The device has no such sensor.
    Unsupported,
    /// The sender may not read the sensor.
    NoPermission,
    /// The driver failed or did not answer.
    DriverError,
}

/// One reading. Equality is exact, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Value {
    /// No reading, and why.
    Absent(Absence),
    /// A count of 10<sup>-decimals</sup> units: 51.218 °C is `Scaled(51_218)`.
    Scaled(i64),
    /// The bits of an `f64` that no scaled integer equals.
    Float(u64),
}

impl Value {
    /// The cheapest value from which [`to_f64`](Self::to_f64) returns the very bits of `x`.
    pub fn from_f64(x: f64, decimals: u8) -> Self {
        let scaled = x * scale(decimals);
        // The cast saturates, and `round` is not in `core`.
        let nearest = Self::Scaled((scaled + 0.5f64.copysign(scaled)) as i64);
        match nearest.to_f64(decimals) {
            Some(back) if back.to_bits() == x.to_bits() => nearest,
            _ => Self::Float(x.to_bits()),
        }
    }

    /// The reading in its metric's unit, unless it is absent.
    pub fn to_f64(self, decimals: u8) -> Option<f64> {
        match self {
            Self::Absent(_) => None,
            Self::Scaled(count) => Some(count as f64 / scale(decimals)),
            Self::Float(bits) => Some(f64::from_bits(bits)),
        }
    }
}

impl From<i32> for Value {
    fn from(count: i32) -> Self {
        Self::Scaled(count.into())
    }
}

fn scale(decimals: u8) -> f64 {
    const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    POWERS[usize::from(decimals) % POWERS.len()]
}

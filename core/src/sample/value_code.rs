//! Arithmetic on values, and the escape code that can carry any value in full.

use super::step::MAX_DISTANCE;
use crate::coder::Coder;
use crate::value::{Absence, Value};
use crate::zigzag::{unzigzag, zigzag};

/// The kind of a scaled value on the wire. Kinds 0 to 3 are the absences, in their declared order.
pub(super) const SCALED: u8 = 4;
/// The kind of a float on the wire.
pub(super) const FLOAT: u8 = 5;

impl Value {
    /// The value of a metric that has had no reading.
    pub(super) const UNKNOWN: Self = Self::Absent(Absence::Unknown);

    /// The number by which the wire format names this kind of value.
    pub(super) fn kind(self) -> u8 {
        match self {
            Self::Absent(why) => why as u8,
            Self::Scaled(_) => SCALED,
            Self::Float(_) => FLOAT,
        }
    }

    /// The 64 bits that go with the [`kind`](Self::kind). They are zero for an absence.
    pub(super) fn bits(self) -> i64 {
        match self {
            Self::Absent(_) => 0,
            Self::Scaled(count) => count,
            Self::Float(bits) => bits as i64,
        }
    }

    /// The inverse of [`kind`](Self::kind) and [`bits`](Self::bits).
    pub(super) fn from_wire(kind: u8, bits: i64) -> Self {
        match kind {
            SCALED => Self::Scaled(bits),
            FLOAT => Self::Float(bits as u64),
            1 => Self::Absent(Absence::Unsupported),
            2 => Self::Absent(Absence::NoPermission),
            3 => Self::Absent(Absence::DriverError),
            _ => Self::UNKNOWN,
        }
    }

    /// How far this is above `other`, if both are scaled and less than [`MAX_DISTANCE`] apart.
    pub(super) fn minus(self, other: Self) -> Option<i32> {
        let (Self::Scaled(this), Self::Scaled(other)) = (self, other) else { return None };
        let difference = i32::try_from(this.wrapping_sub(other)).ok()?;
        (difference.unsigned_abs() < MAX_DISTANCE).then_some(difference)
    }

    /// Adds to a scaled value. Any other value stays as it is.
    #[inline]
    pub(super) fn plus(self, difference: i32) -> Self {
        match self {
            Self::Scaled(count) => Self::Scaled(count.wrapping_add(difference.into())),
            other => other,
        }
    }
}

/// Codes any value: its kind, and how its bits differ from those of the `last` value of that kind.
#[cold]
pub(super) fn code_escape(coder: &mut impl Coder, last: Value, value: Value) -> Value {
    let kind = coder.bits(3, value.kind().into()) as u8;
    let from = if last.kind() == kind { last.bits() } else { 0 };
    let bits = match kind {
        SCALED => {
            from.wrapping_add(unzigzag(coder.number(zigzag(value.bits().wrapping_sub(from)))))
        }
        FLOAT => {
            // Consecutive floats share their high bits, and those of few digits end in zero bytes.
            let changed = (value.bits() ^ from) as u64;
            let zeros = coder.bits(3, (changed.trailing_zeros() / 8).min(7)) * 8;
            (coder.number(changed >> zeros) << zeros) as i64 ^ from
        }
        _ => 0,
    };
    coder.result(value, Value::from_wire(kind, bits))
}

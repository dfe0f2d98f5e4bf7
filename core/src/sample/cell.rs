//! A value as the models hold it, and the escape that codes any value in full.

use super::step::MAX_DISTANCE;
use crate::coder::Coder;
use crate::value::{Absence, Value};
use crate::zigzag::{unzigzag, zigzag};

/// A [`Value`] in nine bytes rather than sixteen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed)]
pub(crate) struct Cell {
    pub bits: i64,
    /// The four absences, then [`Self::SCALED`] and [`Self::FLOAT`].
    pub kind: u8,
}

impl Cell {
    pub const SCALED: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const UNKNOWN: Self = Self { bits: 0, kind: 0 };

    #[inline]
    pub fn new(value: Value) -> Self {
        match value {
            Value::Absent(why) => Self { bits: 0, kind: why as u8 },
            Value::Scaled(bits) => Self { bits, kind: Self::SCALED },
            Value::Float(bits) => Self { bits: bits as i64, kind: Self::FLOAT },
        }
    }

    #[inline]
    pub fn value(self) -> Value {
        match self.kind {
            Self::SCALED => Value::Scaled(self.bits),
            Self::FLOAT => Value::Float(self.bits as u64),
            1 => Value::Absent(Absence::Unsupported),
            2 => Value::Absent(Absence::NoPermission),
            3 => Value::Absent(Absence::DriverError),
            _ => Value::Absent(Absence::Unknown),
        }
    }

    /// How far this is above `other`, if both are scaled and near enough for the short path.
    #[inline]
    pub fn minus(self, other: Self) -> Option<i32> {
        let difference = self.bits.wrapping_sub(other.bits);
        let reach = i64::from(MAX_DISTANCE) - 1;
        let near = (-reach..=reach).contains(&difference);
        (self.kind == Self::SCALED && other.kind == Self::SCALED && near)
            .then_some(difference as i32)
    }

    #[inline]
    pub fn plus(self, difference: i32) -> Self {
        let difference = if self.kind == Self::SCALED { difference } else { 0 };
        Self { bits: self.bits.wrapping_add(difference.into()), kind: self.kind }
    }

    /// Codes any value in full, given the one before.
    #[cold]
    #[inline(always)]
    pub fn code(self, coder: &mut impl Coder, last: Self) -> Self {
        let kind = coder.bits(3, self.kind.into()) as u8;
        let from = if last.kind == kind { last.bits } else { 0 };
        let bits = match kind {
            Self::SCALED => {
                from.wrapping_add(unzigzag(coder.number(zigzag(self.bits.wrapping_sub(from)))))
            }
            Self::FLOAT => {
                // Floats that follow each other share their top, and short ones end in zeros.
                let changed = (self.bits ^ from) as u64;
                let zeros = coder.bits(3, (changed.trailing_zeros() / 8).min(7)) * 8;
                (coder.number(changed >> zeros) << zeros) as i64 ^ from
            }
            _ => 0,
        };
        coder.result(self, Self { bits, kind })
    }
}

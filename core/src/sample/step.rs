//! A sensor's step: the spacing of the grid on which its readings lie. It is often not a whole
//! number of units, as with a sensor that counts 32nds of a degree and is read in thousandths.

/// The distance between a sensor's possible readings, in 16ths of a scaled unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step(u32);

/// A value that moves by less than this is coded in steps, and any other by the escape code.
/// Sixteen times this distance still fits an `i32`.
pub(crate) const MAX_DISTANCE: u32 = 1 << 26;

impl Step {
    /// Every integer is a possible reading.
    pub const UNIT: Self = Self(16);

    /// A step of that size, or [`UNIT`](Self::UNIT) if the size is out of range.
    pub const fn new(sixteenths: u32) -> Self {
        Self(if sixteenths >= 16 && sixteenths < MAX_DISTANCE * 16 { sixteenths } else { 16 })
    }

    pub const fn sixteenths(self) -> u32 {
        self.0
    }

    /// The whole number of steps nearest to `distance`, at least one.
    #[inline]
    pub fn count(self, distance: u32) -> u32 {
        (distance * 16 + self.0 / 2).checked_div(self.0).unwrap_or(0).max(1)
    }

    /// The fraction of a unit, in 16ths, that truncation removed from `value`. It is known only if
    /// `value` lies on the grid that passes through zero.
    #[inline]
    pub fn phase(self, value: i64) -> Option<u8> {
        let step = self.0;
        if step.is_multiple_of(16) || step >= 1 << 16 {
            return None;
        }
        let past = u32::try_from(value).ok()?.checked_rem(step)? * 16 % step;
        let ahead = if past == 0 { 0 } else { step - past };
        (ahead < 16).then_some(ahead as u8)
    }
}

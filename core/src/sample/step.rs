//! A sensor's step: the grid on which its readings lie, often no whole number of units.

/// The distance between a sensor's possible readings, in 16ths of a scaled unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step(u32);

/// Distances below this take the short path: sixteen times as much still fits an `i32`.
pub(crate) const MAX_DISTANCE: u32 = 1 << 26;

impl Step {
    /// Every integer is a possible reading.
    pub const UNIT: Self = Self(16);
    /// All zeros, for state that is set before its first use.
    pub const UNUSED: Self = Self(0);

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

    /// The 16ths that were cut from `value`, if it lies on the grid through zero.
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

//! A model for positive numbers whose size varies around a moving centre.

use crate::coder::{BitModel, Coder, EVEN, Probability};

/// The probability that an exponent which is at least two above the centre is higher still. It is
/// above one half, because outliers tend to be far out.
const HIGHER_STILL: Probability = 2400;

/// Codes a number's binary exponent in unary, as its distance from the recent mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct Magnitude<A> {
    /// The mean exponent, in 16ths.
    pub centre: u16,
    /// The models of three decisions: whether the exponent is above the centre, whether it is more
    /// than one above, and whether it is below.
    pub models: [A; 3],
}

impl<A: BitModel> Magnitude<A> {
    /// Codes an exponent of at most `max`.
    #[inline]
    pub fn exponent(&mut self, coder: &mut impl Coder, rate: u32, max: u32, actual: u32) -> u32 {
        let [above, further, below] = &mut self.models;
        let mut at = (u32::from(self.centre + 8) >> 4).min(max - 2);
        if coder.bit(above, rate, actual > at) {
            at += 1;
            if coder.bit(further, rate, actual > at) {
                at += 1;
                while at < max && coder.fixed(HIGHER_STILL, actual > at) {
                    at += 1;
                }
            }
        } else if at > 0 && coder.bit(below, rate, actual < at) {
            at -= 1;
            while at > 0 && coder.fixed(EVEN, actual < at) {
                at -= 1;
            }
        }
        self.centre = (self.centre * 7 + at as u16 * 16 + 4) >> 3;
        at
    }
}

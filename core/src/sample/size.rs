//! The code for a positive number that is expected to be of about some size.
//!
//! Numbers fall into classes of half an octave: 1, 2, 3, 4 and 5, 6 and 7, 8 to 11, and so on. The
//! class is one symbol, and the number's other bits follow plainly.

use crate::coder::{Coder, SYMBOL_BITS};

const CLASSES: u32 = 63;
/// The place in [`BELOW`] at which the centre's octave begins.
const CENTRE: i32 = 12;

/// The chances of all numbers below each half octave around the centre. They are flat below it, as
/// for noise, and have a long tail above it, since outliers tend to be far out.
static BELOW: [u16; 32] = [
    0, 49, 98, 197, 295, 492, 689, 1083, 1477, 2264, 3052, 4627, 6202, 9100, 11569, 13706, 14667,
    15109, 15357, 15616, 15762, 15914, 15999, 16088, 16138, 16190, 16219, 16250, 16267, 16285,
    16295, 16321,
];

/// Codes a number of at least 1, whose binary exponent is usually about `centre`, at most 15.
#[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
#[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
pub(super) fn code_size(coder: &mut impl Coder, centre: u32, value: u32) -> u32 {
    const { assert!(BELOW[31] as u32 + CLASSES == 1 << SYMBOL_BITS) };
    // Each class gets one chance more than the table gives it, so that none is impossible.
    let below = |class: u32| {
        let place = (class as i32 + 1 + CENTRE - 2 * centre as i32).clamp(0, 31);
        if class == 0 { 0 } else { class + u32::from(BELOW[place as usize]) }
    };
    let value = coder.result(value, 1);
    let spare = exponent(value >> 1);
    let class = coder.symbol(below, 2 * centre, 2 * spare + (value >> spare) - 1);
    let spare = coder.result(spare, class.saturating_sub(1) / 2);
    let rest = coder.bits(spare, value);
    coder.result(value, (class + 1 - 2 * spare) << spare | rest)
}

/// The place of the highest set bit, or 0.
#[inline]
pub(super) fn exponent(value: u32) -> u32 {
    (value | 1).ilog2()
}

//! The code for a positive number whose rough size is known in advance.
//!
//! Numbers fall into classes of half an octave: 1, 2, 3, 4 and 5, 6 and 7, 8 to 11, and so on. The
//! class is coded as one symbol, and the remaining bits of the number follow without a model.

use crate::coder::{Coder, SYMBOL_BITS};

const CLASSES: u32 = 63;
/// The index in [`CUMULATIVE`] at which the expected octave begins.
const CENTRE: i32 = 12;

/// The cumulative probability of each half octave around the expected size. The distribution is
/// flat below that size, as noise is, and has a long tail above it, because outliers tend to be far
/// out.
static CUMULATIVE: [u16; 32] = [
    0, 49, 98, 197, 295, 492, 689, 1083, 1477, 2264, 3052, 4627, 6202, 9100, 11569, 13706, 14667,
    15109, 15357, 15616, 15762, 15914, 15999, 16088, 16138, 16190, 16219, 16250, 16267, 16285,
    16295, 16321,
];

/// Codes a number of at least 1, whose binary exponent is usually about `centre`, at most 15.
pub(super) fn code_size(coder: &mut impl Coder, centre: u32, value: u32) -> u32 {
    const { assert!(CUMULATIVE[31] as u32 + CLASSES == 1 << SYMBOL_BITS) };
    // Each class gets one 16,384th more than the table gives it, so that no class is impossible.
    let below = |class: u32| {
        let index = (class as i32 + 1 + CENTRE - 2 * centre as i32).clamp(0, 31);
        if class == 0 { 0 } else { class + u32::from(CUMULATIVE[index as usize]) }
    };
    let value = coder.result(value, 1);
    let plain_bits = exponent(value >> 1);
    let class = coder.symbol(below, 2 * centre, 2 * plain_bits + (value >> plain_bits) - 1);
    let plain_bits = coder.result(plain_bits, class.saturating_sub(1) / 2);
    let rest = coder.bits(plain_bits, value);
    coder.result(value, (class + 1 - 2 * plain_bits) << plain_bits | rest)
}

/// The position of the highest set bit, or 0 if no bit is set.
#[inline]
pub(super) fn exponent(value: u32) -> u32 {
    (value | 1).ilog2()
}

//! Reed-Solomon erasure parity over GF(256), with a Cauchy matrix.
//!
//! A *shard* is a fragment with its length and flags in front, padded with zeros. Any `n` parity
//! rows restore any `n` missing shards of their group. The crates for this need an allocator and
//! the whole group at once, whereas a sender here adds each shard to the rows as it goes.

use crate::wire::packet::{Fragment, FragmentFlags};

/// Most fragments in a group.
pub(crate) const MAX_GROUP: u8 = 32;
/// Bytes in front of a fragment in its shard: its length and its flags.
pub(crate) const SHARD_HEAD: usize = 2;

const TABLES: ([u8; 512], [u8; 256]) = {
    let (mut powers, mut logarithms) = ([0; 512], [0; 256]);
    let (mut power, mut exponent) = (1u16, 0);
    while exponent < 255 {
        powers[exponent] = power as u8;
        powers[exponent + 255] = power as u8;
        logarithms[power as usize] = exponent as u8;
        power = if power & 0x80 == 0 { power << 1 } else { power << 1 ^ 0x11D };
        exponent += 1;
    }
    (powers, logarithms)
};
static POWERS: [u8; 512] = TABLES.0;
static LOGARITHMS: [u8; 256] = TABLES.1;

fn multiply(a: u8, b: u8) -> u8 {
    let exponent =
        usize::from(LOGARITHMS[usize::from(a)]) + usize::from(LOGARITHMS[usize::from(b)]);
    if a == 0 || b == 0 { 0 } else { POWERS[exponent] }
}

fn invert(a: u8) -> u8 {
    POWERS[255 - usize::from(LOGARITHMS[usize::from(a)])]
}

fn coefficient(row: u8, index: u8) -> u8 {
    invert((0x80 | row) ^ index)
}

fn add_scaled<'a>(sum: &mut [u8], factor: u8, bytes: impl IntoIterator<Item = &'a u8>) {
    sum.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum ^= multiply(factor, byte));
}

/// Adds the fragment at `index` of its group to one parity row. Addition in GF(256) is its own
/// inverse, so adding the fragment again takes it out.
pub(crate) fn add_to_row(sum: &mut [u8], row: u8, index: u8, fragment: &Fragment<'_>) {
    let head =
        ((fragment.bytes.len() as u16) << 2 | u16::from(fragment.flags.bits())).to_le_bytes();
    add_scaled(sum, coefficient(row, index), head.iter().chain(fragment.bytes));
}

/// Reads the fragment with that number from its restored shard.
pub(crate) fn unpack(number: u32, shard: &[u8]) -> Option<Fragment<'_>> {
    let (head, rest) = shard.split_first_chunk()?;
    let head = u16::from_le_bytes(*head);
    let bytes = rest.get(..usize::from(head >> 2))?;
    Some(Fragment { number, flags: FragmentFlags::from_bits(head as u8), bytes })
}

/// Turns rows from which all present fragments were taken out into the missing shards, in order.
/// There must be as many distinct rows as `missing`.
pub(crate) fn solve<B: core::ops::DerefMut<Target = [u8]>>(rows: &mut [(u8, B)], missing: &[u8]) {
    let mut matrix = [[0; MAX_GROUP as usize]; MAX_GROUP as usize];
    for (line, (row, _)) in matrix.iter_mut().zip(&*rows) {
        line.iter_mut().zip(missing).for_each(|(cell, &index)| *cell = coefficient(*row, index));
    }
    // Every leading minor of a Cauchy matrix is regular, so no pivot is zero.
    for pivot in 0..rows.len() {
        let scale = invert(matrix[pivot][pivot]);
        for cell in matrix[pivot].iter_mut().chain(rows[pivot].1.iter_mut()) {
            *cell = multiply(scale, *cell);
        }
        let line = matrix[pivot];
        for (other, cells) in matrix.iter_mut().enumerate().take(rows.len()) {
            if let Ok([(_, source), (_, target)]) = rows.get_disjoint_mut([pivot, other]) {
                let factor = cells[pivot];
                add_scaled(cells, factor, &line);
                add_scaled(target, factor, source.iter());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    const FRAGMENT: Fragment<'_> = Fragment {
        number: 0,
        flags: FragmentFlags { starts_segment: true, ends_block: true },
        bytes: &hex!("001af08b58e6b6708e67b7af0c"),
    };

    #[test]
    fn each_row_has_its_bytes_and_restores_the_fragment() {
        for (row, bytes) in [
            (0, hex!("ab00004365f4fb92b1648388aadfb4")),
            (1, hex!("ca00001b8a331746cbdf2a479f2cd7")),
        ] {
            let mut sum = [0; 15];
            add_to_row(&mut sum, row, 0, &FRAGMENT);
            assert_eq!(sum, bytes);
            let mut rows = [(row, bytes.to_vec())];
            solve(&mut rows, &[0]);
            assert_eq!(unpack(0, &rows[0].1), Some(FRAGMENT));
        }
    }
}

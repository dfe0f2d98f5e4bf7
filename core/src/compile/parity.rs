//! Reed-Solomon erasure parity over GF(256), with a Cauchy matrix.
//!
//! Any `n` parity rows restore any `n` missing shards. The crates for this need an allocator and
//! all of a group at once; here a sender folds in each shard as it goes.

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

/// Folds the fragment at `index` of its group into one parity row, or takes it out again.
pub(crate) fn fold(sum: &mut [u8], row: u8, index: u8, flags: u8, fragment: &[u8]) {
    let head = ((fragment.len() as u16) << 2 | u16::from(flags)).to_le_bytes();
    add_scaled(sum, coefficient(row, index), head.iter().chain(fragment));
}

/// The flags and the fragment in a restored shard.
pub(crate) fn unpack(shard: &[u8]) -> Option<(u8, &[u8])> {
    let (head, rest) = shard.split_first_chunk()?;
    let head = u16::from_le_bytes(*head);
    Some((head as u8 & 3, rest.get(..usize::from(head >> 2))?))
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

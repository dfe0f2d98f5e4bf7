//! Zigzag order, which maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ... so that small numbers stay small.

pub(crate) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

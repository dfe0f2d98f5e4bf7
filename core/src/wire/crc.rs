//! CRC-32C, with a table of the size that the machine can afford.

#[cfg(any(target_os = "none", emberwire_small))]
pub(crate) use by_nibbles as crc32c;

#[cfg(not(any(target_os = "none", emberwire_small)))]
pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
    use crc::{CRC_32_ISCSI, Crc, Table};
    static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);
    CRC.checksum(bytes)
}

/// The `crc` crate's smallest table is a tenth of the flash budget. This one takes 64 bytes.
#[cfg(any(target_os = "none", emberwire_small, test))]
pub(crate) fn by_nibbles(bytes: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = crc::CRC_32_ISCSI.poly.reverse_bits();
    static TABLE: [u32; 16] = {
        let (mut table, mut step) = ([0; 16], 0);
        while step < 16 * 4 {
            let crc = if step % 4 == 0 { step as u32 / 4 } else { table[step / 4] };
            table[step / 4] = crc >> 1 ^ if crc & 1 == 1 { POLYNOMIAL } else { 0 };
            step += 1;
        }
        table
    };
    let nibble = |crc: u32| crc >> 4 ^ TABLE[crc as usize & 15];
    !bytes.iter().fold(!0, |crc, &byte| nibble(nibble(crc ^ u32::from(byte))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_microcontroller_computes_the_same_check() {
        let bytes: [u8; 256] = core::array::from_fn(|index| (index * 167) as u8);
        for len in 0..=bytes.len() {
            assert_eq!(by_nibbles(&bytes[..len]), crc32c(&bytes[..len]), "{len} bytes");
        }
    }
}

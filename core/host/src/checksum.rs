//! The CRC-32C that ends each note, spool line and state file.

static CRC: crc::Crc<u32, crc::Table<16>> =
    crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_ISCSI);

/// Appends the checksum of `bytes` to them, least significant byte first.
pub fn append(bytes: &mut Vec<u8>) {
    bytes.extend(CRC.checksum(bytes).to_le_bytes());
}

/// Returns the bytes in front of the checksum, if the checksum is theirs.
#[inline]
pub fn verify(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = bytes.split_last_chunk()?;
    (CRC.checksum(covered).to_le_bytes() == *checksum).then_some(covered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_check_value_is_appended_and_verified() {
        let mut bytes = b"123456789".to_vec();
        append(&mut bytes);
        assert_eq!(bytes, b"123456789\x83\x92\x06\xe3");
        assert_eq!(verify(&bytes), Some(&b"123456789"[..]));
        assert_eq!(verify(&bytes[1..]), None);
    }
}

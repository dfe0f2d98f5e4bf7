//! Frames that no encoder of this version sends, behind a valid check.

use super::Sent;

pub fn crc(bytes: &[u8]) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    CRC.checksum(bytes)
}

impl Sent {
    /// An unsealed frame without its check.
    pub fn covered(&self) -> &[u8] {
        &self.bytes[..self.bytes.len() - 4]
    }

    /// This unsealed frame with other content, and a check of the same salt.
    pub fn forged(&self, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let salt = crc(self.covered()) ^ u32::from_le_bytes(*self.bytes.last_chunk().unwrap());
        let mut bytes = self.covered().to_vec();
        change(&mut bytes);
        bytes.extend((crc(&bytes) ^ salt).to_le_bytes());
        Self { bytes, ..self.clone() }
    }
}

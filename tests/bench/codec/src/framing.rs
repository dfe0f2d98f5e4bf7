//! A CRC-32C and COBS, for the peers that have no framing of their own.

use anyhow::{Context, Result, ensure};
use crc::{CRC_32_ISCSI, Crc, Table};

static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

/// Appends `payload` to the wire as a frame, and leaves it empty.
pub fn put(payload: &mut Vec<u8>, wire: &mut Vec<u8>) {
    payload.extend(CRC.checksum(payload).to_le_bytes());
    emberwire_io::append_frame(wire, payload);
    payload.clear();
}

/// Gives each frame's payload to `take`.
pub fn each(wire: &[u8], mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut frame = Vec::new();
    for coded in wire.split(|&byte| byte == 0).filter(|coded| !coded.is_empty()) {
        frame.resize(frame.len().max(coded.len()), 0);
        let len = cobs::decode(coded, &mut frame).ok().context("bad COBS")?.frame_size();
        let (payload, check) = frame[..len].split_last_chunk().context("a short frame")?;
        ensure!(CRC.checksum(payload) == u32::from_le_bytes(*check), "a wrong CRC");
        take(payload)?;
    }
    Ok(())
}

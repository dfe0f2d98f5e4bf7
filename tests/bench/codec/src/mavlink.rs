//! The mavlink crate, with a message made for the table: each column as narrow as its values allow.

use std::hint::black_box;

use anyhow::Result;
use mavlink::error::ParserError;
use mavlink::{MAVLinkMessageRaw, MavHeader, MavlinkReader, MavlinkVersion, Message};

use crate::corpus::{Row, Table};
use crate::measure::Codec;

pub struct Mavlink<'a> {
    table: &'a Table,
    /// Bytes for the time and for each metric.
    widths: Vec<usize>,
}

impl<'a> Mavlink<'a> {
    pub fn new(table: &'a Table) -> Self {
        let mut widths = vec![0; 1 + table.layout.metrics.len()];
        for row in &table.rows {
            for (width, cell) in widths.iter_mut().zip(cells(row)) {
                let needed =
                    cell.checked_ilog2().map_or(0, |bit| (bit / 8 + 1).next_power_of_two());
                *width = (needed as usize).max(*width);
            }
        }
        Self { table, widths }
    }
}

/// Zero stands for an absent reading.
fn cells(row: &Row) -> impl Iterator<Item = u64> {
    let values =
        row.integers().map(|value| value.map_or(0, |value| (value as u64).wrapping_add(1)));
    [row.millis as u64].into_iter().chain(values)
}

impl Codec for Mavlink<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        let mut payload = Payload(Vec::new());
        for (index, row) in self.table.rows.iter().enumerate() {
            payload.0.clear();
            for (cell, &width) in cells(row).zip(&self.widths) {
                payload.0.extend(&cell.to_le_bytes()[..width]);
            }
            let header = MavHeader { system_id: 1, component_id: 1, sequence: index as u8 };
            mavlink::write_v2_msg(wire, header, &payload)?;
        }
        Ok(())
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut reader, mut same, mut values) = (MavlinkReader::new(wire), true, Vec::new());
        for row in &self.table.rows {
            let message: MAVLinkMessageRaw =
                reader.read_raw_message::<Payload>(MavlinkVersion::V2)?;
            let mut bytes = message.payload().iter().copied();
            values.clear();
            values.extend(self.widths.iter().map(|&width| {
                bytes
                    .by_ref()
                    .take(width)
                    .zip(0..)
                    .map(|(byte, at)| u64::from(byte) << (8 * at))
                    .sum::<u64>()
            }));
            black_box(&values);
            same &= !check || cells(row).eq(values.iter().copied());
        }
        Ok(same)
    }
}

struct Payload(Vec<u8>);

impl Message for Payload {
    fn message_id(&self) -> u32 {
        52_000
    }

    fn message_name(&self) -> &'static str {
        "DEVICE_SAMPLE"
    }

    fn target_system_id(&self) -> Option<u8> {
        None
    }

    fn target_component_id(&self) -> Option<u8> {
        None
    }

    fn target_system_id_mut(&mut self) -> Option<&mut u8> {
        None
    }

    fn target_component_id_mut(&mut self) -> Option<&mut u8> {
        None
    }

    /// MAVLink 2 leaves out the zeros at the end.
    fn ser(&self, _: MavlinkVersion, bytes: &mut [u8]) -> usize {
        bytes[..self.0.len()].copy_from_slice(&self.0);
        self.0.iter().rposition(|&byte| byte != 0).unwrap_or(0) + 1
    }

    fn parse(_: MavlinkVersion, _: u32, payload: &[u8]) -> Result<Self, ParserError> {
        Ok(Self(payload.into()))
    }

    fn message_id_from_name(_: &str) -> Option<u32> {
        None
    }

    fn default_message_from_id(_: u32) -> Option<Self> {
        None
    }

    fn extra_crc(_: u32) -> u8 {
        0
    }
}

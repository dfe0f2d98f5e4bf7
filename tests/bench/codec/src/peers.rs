//! The peers that need framing: prost with and without zstd, postcard and pco.

use std::hint::black_box;
use std::io::Write;

use anyhow::Result;
use emberwire_core::MAX_ENTRY;
use pco::standalone::{simple_compress, simple_decompress};
use prost::Message;

use crate::corpus::Table;
use crate::framing;
use crate::measure::Codec;

const ZSTD_LEVEL: i32 = 3;

/// The leanest protobuf for a row. An absent reading is infinite.
#[derive(Clone, PartialEq, Message)]
pub struct Reading {
    #[prost(int64, tag = "1")]
    unix_millis: i64,
    #[prost(string, tag = "2")]
    device: String,
    #[prost(double, repeated, tag = "3")]
    values: Vec<f64>,
}

pub fn messages(table: &Table) -> Vec<Reading> {
    let message = |row: &crate::corpus::Row| {
        let values = row.values.iter().zip(&table.layout.metrics);
        let values = values.map(|(value, metric)| value.to_f64(metric.decimals));
        Reading {
            unix_millis: table.start + row.millis,
            device: table.layout.device.clone(),
            values: values.map(|value| value.unwrap_or(f64::INFINITY)).collect(),
        }
    };
    table.rows.iter().map(message).collect()
}

#[derive(Clone, Copy)]
pub enum Packing {
    Plain,
    ZstdEach,
    /// One stream, flushed after each message. A lost frame would cost all that follow.
    ZstdStream,
}

pub struct Protobuf<'a, M> {
    pub messages: &'a [M],
    pub packing: Packing,
}

impl<M: Message + Default> Codec for Protobuf<'_, M> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        let mut each = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
        let mut stream = zstd::stream::write::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
        let (mut plain, mut packed) = (Vec::new(), Vec::new());
        for message in self.messages {
            plain.clear();
            message.encode(&mut plain)?;
            let payload = match self.packing {
                Packing::Plain => &mut plain,
                Packing::ZstdEach => {
                    packed.reserve(zstd::compress_bound(plain.len()));
                    each.compress_to_buffer(&plain, &mut packed)?;
                    &mut packed
                }
                Packing::ZstdStream => {
                    stream.write_all(&plain)?;
                    stream.flush()?;
                    stream.get_mut()
                }
            };
            framing::put(payload, wire);
        }
        Ok(())
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let mut each = zstd::bulk::Decompressor::new()?;
        let mut stream = zstd::stream::write::Decoder::new(Vec::new())?;
        let (mut sent, mut same, mut unpacked) = (self.messages.iter(), true, Vec::new());
        framing::each(wire, |payload| {
            let plain = match self.packing {
                Packing::Plain => payload,
                Packing::ZstdEach => {
                    unpacked.clear();
                    unpacked.reserve(MAX_ENTRY);
                    each.decompress_to_buffer(payload, &mut unpacked)?;
                    &unpacked
                }
                Packing::ZstdStream => {
                    stream.get_mut().clear();
                    stream.write_all(payload)?;
                    stream.flush()?;
                    stream.get_ref()
                }
            };
            let (sent, message) = (sent.next(), black_box(M::decode(plain)?));
            // By their bytes, since a NaN equals nothing.
            same &= !check || sent.map(M::encode_to_vec) == Some(message.encode_to_vec());
            Ok(())
        })?;
        Ok(same && sent.len() == 0)
    }
}

pub struct Postcard<'a>(pub &'a Table);

impl Codec for Postcard<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        let mut payload = Vec::new();
        for row in &self.0.rows {
            payload = postcard::to_extend(&row.millis, payload)?;
            for value in row.integers() {
                payload = postcard::to_extend(&value, payload)?;
            }
            framing::put(&mut payload, wire);
        }
        Ok(())
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut rows, mut same, mut values) = (self.0.rows.iter(), true, Vec::new());
        framing::each(wire, |payload| {
            let (millis, mut rest) = postcard::take_from_bytes::<i64>(payload)?;
            values.clear();
            while !rest.is_empty() {
                let value: Option<i64>;
                (value, rest) = postcard::take_from_bytes(rest)?;
                values.push(value);
            }
            let (row, values) = (rows.next(), black_box(&values).iter().copied());
            same &=
                !check || row.is_some_and(|row| row.millis == millis && row.integers().eq(values));
            Ok(())
        })?;
        Ok(same && rows.len() == 0)
    }
}

/// Each column of each batch is compressed alone, and a batch's columns share a frame.
pub struct Pco<'a> {
    pub table: &'a Table,
    pub batch: usize,
}

impl Pco<'_> {
    fn batches(&self) -> impl Iterator<Item = Vec<Vec<i64>>> {
        self.table.rows.chunks(self.batch).map(|rows| {
            let mut columns =
                vec![Vec::with_capacity(rows.len()); 1 + self.table.layout.metrics.len()];
            for row in rows {
                let cells = [Some(row.millis)].into_iter().chain(row.integers());
                columns
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(column, cell)| column.push(cell.unwrap_or(-1)));
            }
            columns
        })
    }
}

impl Codec for Pco<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        let (mut payload, config) = (Vec::new(), pco::ChunkConfig::default());
        for columns in self.batches() {
            for column in columns {
                payload = postcard::to_extend(&simple_compress(&column, &config)?[..], payload)?;
            }
            framing::put(&mut payload, wire);
        }
        Ok(())
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut sent, mut same) = (self.batches(), true);
        framing::each(wire, |mut rest| {
            let mut columns = Vec::new();
            while !rest.is_empty() {
                let packed: &[u8];
                (packed, rest) = postcard::take_from_bytes(rest)?;
                columns.push(black_box(simple_decompress::<i64>(packed)?));
            }
            same &= !check || sent.next() == Some(columns);
            Ok(())
        })?;
        Ok(same && sent.next().is_none())
    }
}

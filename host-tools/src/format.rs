//! The ways in which `decode` writes records.

mod bare;
mod csv;
mod json;
mod reflect;
mod text;

use std::io::Write;

use anyhow::Result;
pub(crate) use bare::Bare;
pub(crate) use csv::Csv;
use emberwire_schema::{MessageEncoder, Record, length_delimited};
pub(crate) use json::{Json, write_json};
pub(crate) use text::{Text, describe_event, describe_loss};

/// Somewhere that records are written to.
pub(crate) trait Sink {
    fn write(&mut self, record: &Record) -> Result<()>;

    /// Passes on what has been written, because a live source has paused.
    fn flush(&mut self) -> Result<()>;

    /// No more records will come.
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()
    }
}

/// Length-delimited protobuf.
pub(crate) struct Proto<W> {
    out: W,
    only: Option<Bare>,
    encoder: MessageEncoder,
    scratch: Vec<u8>,
}

impl<W> Proto<W> {
    pub fn new(out: W, only: Option<Bare>) -> Self {
        Self { out, only, encoder: MessageEncoder::default(), scratch: Vec::new() }
    }
}

impl<W: Write> Sink for Proto<W> {
    fn write(&mut self, record: &Record) -> Result<()> {
        self.scratch.clear();
        match self.only {
            None => length_delimited(&mut self.scratch, |out| self.encoder.encode(record, out)),
            Some(only) => {
                for message in only.extract(record) {
                    length_delimited(&mut self.scratch, |out| out.extend(message));
                }
            }
        }
        Ok(self.out.write_all(&self.scratch)?)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}

//! Length-delimited protobuf.

use std::io::Write;

use anyhow::Result;
use emberwire_schema::{Annotated, MessageEncoder, length_delimited};

use super::Sink;
use super::message::MessageName;

pub(crate) struct Proto<W> {
    out: W,
    only: Option<MessageName>,
    encoder: MessageEncoder,
    scratch: Vec<u8>,
}

impl<W> Proto<W> {
    pub fn new(out: W, only: Option<MessageName>) -> Self {
        Self { out, only, encoder: MessageEncoder::default(), scratch: Vec::new() }
    }
}

impl<W: Write> Sink for Proto<W> {
    fn write(&mut self, record: &Annotated) -> Result<()> {
        self.scratch.clear();
        match self.only {
            None => {
                length_delimited(&mut self.scratch, |out| self.encoder.encode_current(record, out))
            }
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

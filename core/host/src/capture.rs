//! Writing capture files.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use emberwire_core::{Anchor, Error as CoreError, Frame, Millis};
use emberwire_schema::{Body, Record};

use crate::encoder::{EncodeOptions, Encoder};
use crate::error::Error;
use crate::framing::append_frame;

/// Most sessions that are open at once. With more nodes than that, all are closed and start anew.
const MAX_OPEN: usize = 4096;
const BUFFER: usize = 64 * 1024;

struct Open {
    encoder: Encoder,
    /// The session's clock counts from the time of its first record.
    anchor: Anchor,
    latest: Millis,
}

/// Writes records of any nodes, in any order of time, as a capture. It buffers its output.
pub struct CaptureWriter<W> {
    writer: W,
    buffer: Vec<u8>,
    options: EncodeOptions,
    sessions: BTreeMap<Arc<str>, Open>,
}

impl<W: Write> CaptureWriter<W> {
    /// A writer with a new session for each node.
    pub fn new(writer: W, options: EncodeOptions) -> Self {
        Self { writer, buffer: Vec::new(), options, sessions: BTreeMap::new() }
    }

    /// Encodes one record. A compile entry keeps only its own timestamp.
    pub fn write(&mut self, record: &Record) -> Result<(), Error> {
        match self.encode(record) {
            Err(Error::Encode(CoreError::TooManyDevices | CoreError::Exhausted)) => {
                self.close_sessions()?;
                self.encode(record)?;
            }
            other => other?,
        }
        if self.buffer.len() >= BUFFER { self.drain() } else { Ok(()) }
    }

    /// Closes every session, and returns the writer.
    pub fn finish(mut self) -> Result<W, Error> {
        self.close_sessions()?;
        self.drain()?;
        self.writer.flush().map_err(Error::during("write the capture"))?;
        Ok(self.writer)
    }

    fn encode(&mut self, record: &Record) -> Result<(), Error> {
        let open = match self.sessions.get_mut(&record.node) {
            // A reader dates a whole session by its best clock, so each kind needs its own.
            Some(open) if open.anchor.clock == record.clock.into() => open,
            _ => return self.open(record).and_then(|()| self.encode(record)),
        };
        open.latest = Millis(record.time.0.wrapping_sub(open.anchor.unix_at_zero));
        let at = (!matches!(record.body, Body::Compilation(_))).then_some(open.latest);
        // A segment's hour is about live listeners. In a file it would only cost bytes.
        let now = at.unwrap_or_default();
        let mut sink = |frame: Frame<'_>| append_frame(&mut self.buffer, frame.bytes);
        Ok(open.encoder.write(now, at, &record.body, &mut sink)?)
    }

    fn open(&mut self, record: &Record) -> Result<(), Error> {
        if let Some(old) = self.sessions.remove(&record.node) {
            self.close(old)?;
        } else if self.sessions.len() == MAX_OPEN {
            self.close_sessions()?;
        }
        let mut encoder = Encoder::start(&record.node, None, &self.options)?;
        let anchor = Anchor { unix_at_zero: record.time.0, clock: record.clock.into() };
        encoder.set_anchor(anchor);
        self.sessions.insert(record.node.clone(), Open { encoder, anchor, latest: Millis(0) });
        // Only one sender on a stream goes without a tag.
        self.options.tagged = true;
        Ok(())
    }

    fn close_sessions(&mut self) -> Result<(), Error> {
        while let Some((_, open)) = self.sessions.pop_first() {
            self.close(open)?;
        }
        Ok(())
    }

    fn close(&mut self, mut open: Open) -> Result<(), Error> {
        let mut sink = |frame: Frame<'_>| append_frame(&mut self.buffer, frame.bytes);
        Ok(open.encoder.close(open.latest, &mut sink)?)
    }

    fn drain(&mut self) -> Result<(), Error> {
        self.writer.write_all(&self.buffer).map_err(Error::during("write the capture"))?;
        self.buffer.clear();
        Ok(())
    }
}

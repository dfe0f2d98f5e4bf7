//! emberwire's core, set up as `emberwire encode` sets it up.

use std::hint::black_box;

use anyhow::Result;
use emberwire_core::receive::{FrameOutcome, Handler, Options, Trust};
use emberwire_core::{
    Anchor, Clock, CompileLog, Config, Decoder, Deframer, Description, Device, Frame, MAX_METRICS,
    Millis, Origin, Scan, Sender, SessionId, Value,
};
use emberwire_io::{Heap, append_frame};
use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::{SharedLayout, csv::UNNAMED_NODE};
use prost::Message;

use crate::corpus::Table;
use crate::measure::Codec;

pub struct Samples<'a> {
    pub table: &'a Table,
    pub batch: u16,
}

pub struct Entries<'a>(pub &'a [Vec<u8>]);

pub struct Structs<'a>(pub &'a [CompilationLogEntry]);

impl Codec for Samples<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        let sink = &mut |frame: Frame<'_>| append_frame(wire, frame.bytes);
        let (mut sender, mut now) = (sender(self.batch, self.table.start)?, Millis(0));
        let mut device = Device::<_, MAX_METRICS>::new(SharedLayout(self.table.layout.clone()));
        for row in &self.table.rows {
            now = Millis(row.millis);
            sender.sample(&mut device, now, &row.values, sink)?;
        }
        sender.retire(&mut device, now, sink)?;
        Ok(sender.close(now, sink)?)
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut rows, mut same) = (self.table.rows.iter(), true);
        let each = |at: Millis, values: &[Value]| {
            let (row, values) = (rows.next(), black_box(values));
            same &= !check || row.is_some_and(|row| row.millis == at.0 && row.values == values);
        };
        decode(wire, &mut OnSample(each));
        Ok(same && rows.len() == 0)
    }
}

impl Codec for Entries<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        encode_entries(self.0, wire)
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut sent, mut same) = (self.0.iter(), true);
        let each = |entry: &[u8]| {
            let (sent, entry) = (sent.next(), black_box(entry));
            same &= !check || sent.is_some_and(|sent| sent == entry);
        };
        decode(wire, &mut OnEntry(each));
        Ok(same && sent.len() == 0)
    }
}

impl Codec for Structs<'_> {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()> {
        encode_entries(self.0.iter().map(Message::encode_to_vec), wire)
    }

    fn decode(&self, wire: &[u8], check: bool) -> Result<bool> {
        let (mut sent, mut same) = (self.0.iter(), true);
        let each = |entry: &[u8]| {
            let (sent, entry) = (sent.next(), black_box(CompilationLogEntry::decode(entry)));
            same &= !check || sent == entry.ok().as_ref();
        };
        decode(wire, &mut OnEntry(each));
        Ok(same && sent.len() == 0)
    }
}

fn sender(batch: u16, unix_at_zero: i64) -> Result<Sender> {
    let origin = Origin::new(UNNAMED_NODE, SessionId(1));
    let mut sender = Sender::new(&Config::new(origin).batch(batch).offline())?;
    sender.set_anchor(Anchor { unix_at_zero, clock: Clock::Synced });
    Ok(sender)
}

fn encode_entries(
    entries: impl IntoIterator<Item = impl AsRef<[u8]>>,
    wire: &mut Vec<u8>,
) -> Result<()> {
    let sink = &mut |frame: Frame<'_>| append_frame(wire, frame.bytes);
    let (mut sender, log, now) = (sender(1, 0)?, &mut <CompileLog>::new(), Millis(0));
    for bytes in entries {
        sender.compilation(log, now, None, sink, |entry| entry.fields(bytes.as_ref()))?;
    }
    sender.flush_log(log, now, sink)?;
    Ok(sender.close(now, sink)?)
}

fn decode(mut wire: &[u8], handler: &mut impl Handler) {
    let (mut deframer, mut decoder) = (Deframer::new(), Decoder::<Heap>::new(Options::default()));
    while !wire.is_empty() {
        wire = deframer.feed(wire, |scan| {
            matches!(scan, Scan::Frame(frame)
                if decoder.handle_frame(frame, Millis(0), Trust::UNSEALED, handler) == FrameOutcome::Verified)
        });
    }
    decoder.finish(handler);
}

pub struct OnSample<F>(pub F);

impl<F: FnMut(Millis, &[Value])> Handler for OnSample<F> {
    fn sample(&mut self, _: &Origin<'_>, _: Description<'_>, at: Millis, values: &[Value]) {
        self.0(at, values);
    }
}

struct OnEntry<F>(F);

impl<F: FnMut(&[u8])> Handler for OnEntry<F> {
    fn compilation(&mut self, _: &Origin<'_>, _: Option<Millis>, entry: &[u8]) {
        self.0(entry);
    }
}

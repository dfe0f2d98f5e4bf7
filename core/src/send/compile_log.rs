//! The compile log's encoder: entries into blocks, blocks into fragments, fragments into segments.

use super::Sender;
#[cfg(feature = "parity")]
use super::parity_group::ParityGroup;
use super::session::Outlet;
use crate::coder::encode::{RangeEncoder, RangeState};
use crate::coder::{Coder, EVEN};
use crate::compile::BLOCK_CONTENT;
use crate::compile::entry::{Entry, encode_entry};
use crate::compile::model::Model;
use crate::error::Error;
use crate::frame::{FrameSink, Role};
use crate::time::Millis;
use crate::wire::cursor::Put;
use crate::wire::kind::FRAGMENT;
use crate::wire::packet::{ENDS_BLOCK, STARTS_SEGMENT};

/// A segment ends with the entry that brings it to this many bytes, or after this long.
const SEGMENT_BYTES: usize = 64 * 1024;
const SEGMENT_MILLIS: u32 = 3_600_000;
/// A block, which is decoded at once, ends with the entry that brings it to this many bytes.
const BLOCK_BYTES: usize = 4096;

/// The encoder state of a session's compile log: about 12 KiB, and `ROWS` frames for parity.
///
/// It starts as all zeros, so a `static` one costs no flash. Use it with one sender only.
pub struct CompileLog<const FRAME: usize = 256, const ROWS: usize = 0> {
    model: Model,
    fragments: Fragments<FRAME, ROWS>,
    /// The coder of the open block.
    coder: RangeState,
    /// Bytes of the entries in the open block.
    content: usize,
    deadline: Millis,
    segment_ends: Millis,
    in_block: bool,
    in_segment: bool,
    /// Whether a flush would send anything.
    waiting: bool,
}

struct Fragments<const FRAME: usize, const ROWS: usize> {
    buffer: [u8; FRAME],
    #[cfg(feature = "parity")]
    parity: ParityGroup<FRAME, ROWS>,
    /// Bytes of the open fragment's packet and of its head, or 0.
    len: usize,
    head: usize,
    number: u32,
    flags: u8,
    block_entries: u16,
    block_bytes: usize,
    segment_bytes: usize,
}

impl<const FRAME: usize, const ROWS: usize> CompileLog<FRAME, ROWS> {
    /// An empty log, without parity.
    pub const fn new() -> Self {
        Self {
            model: Model::NEW,
            fragments: Fragments {
                buffer: [0; FRAME],
                #[cfg(feature = "parity")]
                parity: ParityGroup::OFF,
                len: 0,
                head: 0,
                number: 0,
                flags: 0,
                block_entries: 0,
                block_bytes: 0,
                segment_bytes: 0,
            },
            coder: RangeState::UNUSED,
            content: 0,
            deadline: Millis(0),
            segment_ends: Millis(0),
            in_block: false,
            in_segment: false,
            waiting: false,
        }
    }

    /// Adds this many parity frames per hundred fragments. Call it before the first entry.
    ///
    /// Groups are as large as `ROWS` allows, up to 32 fragments. Larger ones survive more.
    #[cfg(feature = "parity")]
    pub fn set_parity(&mut self, percent: u8) -> Result<(), Error> {
        self.fragments.parity.set_percent(percent)
    }

    /// Makes the next entry start a segment, as a listener that has just connected needs.
    pub fn end_segment(&mut self) {
        self.in_segment = false;
    }

    /// When [`Sender::flush_log`] is due, if anything is waiting.
    pub fn deadline(&self) -> Option<Millis> {
        self.waiting.then_some(self.deadline)
    }

    fn end_block(&mut self, outlet: &mut Outlet<'_>) {
        if core::mem::take(&mut self.in_block) {
            let mut out = FragmentWriter { fragments: &mut self.fragments, outlet };
            let mut coder = RangeEncoder::<dyn Put>::resume(self.coder, &mut out);
            coder.fixed(EVEN, false);
            coder.finish();
            out.end_block();
        }
    }
}

impl<const FRAME: usize, const ROWS: usize> Default for CompileLog<FRAME, ROWS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const FRAME: usize> Sender<FRAME> {
    /// Sends one compile entry, whose fields `write` supplies. Frames go out as they fill, so an
    /// entry of any size needs no more memory than the log.
    ///
    /// `at` is the record's time. Without it, the entry's own timestamp stands alone.
    pub fn compilation<const ROWS: usize>(
        &mut self,
        log: &mut CompileLog<FRAME, ROWS>,
        now: Millis,
        at: Option<Millis>,
        sink: &mut dyn FrameSink,
        write: impl FnOnce(&mut Entry<'_, '_>),
    ) -> Result<(), Error> {
        let waiting = u32::from(log.fragments.block_entries);
        let count = self.session.counts.compilations.checked_add(waiting + 1);
        let index = count.ok_or(Error::Exhausted)? - 1;
        let mut outlet = self.session.outlet(now, sink);
        let new_segment = !log.in_segment
            || log.fragments.segment_bytes >= SEGMENT_BYTES
            || now >= log.segment_ends
            || log.model.is_stale();
        if new_segment {
            log.end_block(&mut outlet);
            log.model = Model::NEW;
            (log.in_segment, log.segment_ends) = (true, now.after(SEGMENT_MILLIS));
            (log.fragments.flags, log.fragments.segment_bytes) = (STARTS_SEGMENT, 0);
        }
        if !core::mem::replace(&mut log.waiting, true) {
            log.deadline = now.after(self.max_delay);
        }
        let continues = core::mem::replace(&mut log.in_block, true);
        if !continues {
            (log.coder, log.content) = (RangeState::START, 0);
        }

        let mut out = FragmentWriter { fragments: &mut log.fragments, outlet: &mut outlet };
        let mut coder = RangeEncoder::<dyn Put>::resume(log.coder, &mut out);
        if continues {
            coder.fixed(EVEN, true);
        } else if new_segment {
            coder.number(index.into());
        }
        let (len, whole) = encode_entry(&mut log.model, &mut coder, at, write);
        log.coder = coder.state;
        log.content += len;
        log.fragments.block_entries = log.fragments.block_entries.saturating_add(1);
        if log.fragments.block_bytes >= BLOCK_BYTES || log.content >= BLOCK_CONTENT {
            log.end_block(&mut outlet);
        }
        outlet.finish().and(if whole { Ok(()) } else { Err(Error::TooLarge) })
    }

    /// Sends the log's unfinished fragment and its parity. Call it at [`CompileLog::deadline`], and
    /// before [`close`](Self::close).
    pub fn flush_log<const ROWS: usize>(
        &mut self,
        log: &mut CompileLog<FRAME, ROWS>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let mut outlet = self.session.outlet(now, sink);
        log.end_block(&mut outlet);
        #[cfg(feature = "parity")]
        log.fragments.parity.flush(&mut outlet, &mut log.fragments.buffer);
        log.waiting = false;
        outlet.finish()
    }
}

struct FragmentWriter<'a, 'o, const FRAME: usize, const ROWS: usize> {
    fragments: &'a mut Fragments<FRAME, ROWS>,
    outlet: &'a mut Outlet<'o>,
}

impl<const FRAME: usize, const ROWS: usize> FragmentWriter<'_, '_, FRAME, ROWS> {
    fn room(&self) -> usize {
        #[cfg(feature = "parity")]
        return self.outlet.room() - self.fragments.parity.overhead();
        #[cfg(not(feature = "parity"))]
        self.outlet.room()
    }

    fn write_head(&mut self) -> usize {
        let mut writer = self.outlet.writer(&mut self.fragments.buffer, 0);
        writer.put(FRAGMENT | self.fragments.flags);
        writer.put_varint(self.fragments.number.into());
        writer.len()
    }

    /// Sends the open fragment, if there is one, and starts the next.
    #[cold]
    fn begin(&mut self) {
        if self.fragments.len > 0 {
            self.send(0);
        }
        self.fragments.head = self.write_head();
        self.fragments.len = self.fragments.head;
    }

    fn end_block(&mut self) {
        self.fragments.flags |= ENDS_BLOCK;
        self.fragments.head = self.write_head();
        self.fragments.len = self.fragments.len.max(self.fragments.head);
        self.fragments.block_bytes = 0;
        let entries = core::mem::take(&mut self.fragments.block_entries);
        self.send(entries);
        // Counted any earlier, entries that wait in an open block would look lost.
        let count = &mut self.outlet.session.counts.compilations;
        *count = count.saturating_add(entries.into());
    }

    #[inline(never)]
    fn send(&mut self, entries: u16) {
        let Fragments { buffer, len, number, flags, .. } = self.fragments;
        #[cfg(feature = "parity")]
        {
            let header = self.outlet.session.protector.form.header_len();
            let bytes = buffer.get(header + self.fragments.head..header + *len).unwrap_or_default();
            self.fragments.parity.add(*number, *flags, bytes);
        }
        let role = Role::Fragment { number: *number, starts_segment: *flags & STARTS_SEGMENT != 0 };
        self.outlet.send(buffer, *len, role, entries);
        (*len, *flags, *number) = (0, 0, number.wrapping_add(1));
        #[cfg(feature = "parity")]
        if self.fragments.parity.is_full() {
            self.fragments.parity.flush(self.outlet, buffer);
        }
    }
}

impl<const FRAME: usize, const ROWS: usize> Put for FragmentWriter<'_, '_, FRAME, ROWS> {
    fn put(&mut self, byte: u8) {
        if self.fragments.len >= self.room() || self.fragments.len == 0 {
            self.begin();
        }
        self.outlet.writer(&mut self.fragments.buffer, self.fragments.len).put(byte);
        self.fragments.len += 1;
        self.fragments.block_bytes += 1;
        self.fragments.segment_bytes += 1;
    }
}

//! The compile log's encoder.
//!
//! Entries are coded into *blocks*, each of which is one range-coded payload and is cut into
//! *fragments* that fit a frame. A *segment* is a run of blocks that share one model, so a lost
//! fragment costs at most the rest of its segment.

use super::Sender;
use super::fragments::{FragmentState, FragmentWriter};
use super::session::SendSession;
use super::transmitter::Transmitter;
use crate::coder::encode::{RangeEncoder, RangeState};
use crate::coder::{Coder, EVEN};
use crate::compile::BLOCK_CONTENT;
use crate::compile::entry::{Entry, encode_entry};
use crate::compile::model::LogModel;
use crate::error::Error;
use crate::frame::FrameSink;
use crate::time::Millis;
use crate::wire::cursor::Put;
use crate::wire::identity::SessionDigest;

/// A segment ends with the entry that brings it to this many coded bytes.
const SEGMENT_BYTES: usize = 64 * 1024;
/// A segment also ends after this many milliseconds.
const SEGMENT_MILLIS: u32 = 3_600_000;
/// A block ends with the entry that brings it to this many coded bytes.
const BLOCK_BYTES: usize = 4096;

/// The encoder state of a session's compile log: about 12 KiB, and `ROWS` frames for parity.
///
/// It starts as all zeros, so a `static` one costs no flash.
///
/// A log may outlive its sender. When it is used with a sender of another session, it starts a new
/// segment there, and keeps its parity setting. Entries that were still waiting cannot follow it,
/// and are reported as [`Error::Abandoned`], so call [`Sender::flush_log`] on the old sender first.
pub struct CompileLog<const FRAME: usize = 256, const ROWS: usize = 0> {
    /// The session that the log was last used with.
    session: Option<SessionDigest>,
    model: LogModel,
    fragments: FragmentState<FRAME, ROWS>,
    block: Option<OpenBlock>,
    /// When the open segment has to end, or `None` if the next entry starts a segment.
    segment_deadline: Option<Millis>,
    /// When a flush is due, or `None` if a flush would send nothing.
    flush_deadline: Option<Millis>,
}

/// A block to which more entries can be added.
#[derive(Clone, Copy)]
struct OpenBlock {
    coder: RangeState,
    /// The size of its entries before coding.
    content_len: usize,
}

impl<const FRAME: usize, const ROWS: usize> CompileLog<FRAME, ROWS> {
    /// An empty log, without parity.
    pub const fn new() -> Self {
        Self {
            session: None,
            model: LogModel::NEW,
            fragments: FragmentState::NEW,
            block: None,
            segment_deadline: None,
            flush_deadline: None,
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
        self.segment_deadline = None;
    }

    /// When [`Sender::flush_log`] is due, if anything is waiting.
    pub fn deadline(&self) -> Option<Millis> {
        self.flush_deadline
    }

    /// Starts afresh, unless the session's fragments stand where this log left them.
    fn join(&mut self, session: &SendSession) -> Result<(), Error> {
        let digest = Some(session.protector.digest);
        if self.session == digest && self.fragments.number == session.next_fragment {
            return Ok(());
        }
        let waiting = self.fragments.block_entries;
        self.session = digest;
        self.fragments.restart_at(session.next_fragment);
        self.block = None;
        self.segment_deadline = None;
        self.flush_deadline = None;
        Error::check_abandoned(waiting)
    }

    fn needs_new_segment(&self, now: Millis) -> bool {
        self.segment_deadline.is_none_or(|deadline| now >= deadline)
            || self.fragments.segment_bytes >= SEGMENT_BYTES
            || self.model.is_stale()
    }

    fn start_segment(&mut self, transmitter: &mut Transmitter<'_>) {
        self.end_block(transmitter);
        self.model = LogModel::NEW;
        self.segment_deadline = Some(transmitter.now.after(SEGMENT_MILLIS));
        self.fragments.start_segment();
    }

    fn end_block(&mut self, transmitter: &mut Transmitter<'_>) {
        if let Some(block) = self.block.take() {
            let mut out = FragmentWriter { state: &mut self.fragments, transmitter };
            let mut coder = RangeEncoder::<dyn Put>::resume(block.coder, &mut out);
            coder.fixed(EVEN, false); // No further entry follows.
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
    /// `at` is the record's time. Without it, the record has only the timestamp inside the entry.
    pub fn compilation<const ROWS: usize>(
        &mut self,
        log: &mut CompileLog<FRAME, ROWS>,
        now: Millis,
        at: Option<Millis>,
        sink: &mut dyn FrameSink,
        write: impl FnOnce(&mut Entry<'_, '_>),
    ) -> Result<(), Error> {
        let joined = log.join(&self.session);
        let waiting = u32::from(log.fragments.block_entries);
        let count = self.session.counts.compilations.checked_add(waiting + 1);
        let index = count.ok_or(Error::Exhausted)? - 1;
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        let starts_segment = log.needs_new_segment(now);
        if starts_segment {
            log.start_segment(&mut transmitter);
        }
        log.flush_deadline.get_or_insert(transmitter.flush_deadline());

        let block = log.block.unwrap_or(OpenBlock { coder: RangeState::START, content_len: 0 });
        let mut out = FragmentWriter { state: &mut log.fragments, transmitter: &mut transmitter };
        let mut coder = RangeEncoder::<dyn Put>::resume(block.coder, &mut out);
        if log.block.is_some() {
            coder.fixed(EVEN, true); // A further entry follows.
        } else if starts_segment {
            coder.number(index.into());
        }
        let encoded = encode_entry(&mut log.model, &mut coder, at, write);
        let content_len = block.content_len + encoded.len;
        log.block = Some(OpenBlock { coder: coder.state, content_len });
        log.fragments.block_entries = log.fragments.block_entries.saturating_add(1);
        if log.fragments.block_bytes >= BLOCK_BYTES || content_len >= BLOCK_CONTENT {
            log.end_block(&mut transmitter);
        }
        transmitter
            .finish()
            .and(if encoded.whole { Ok(()) } else { Err(Error::TooLarge) })
            .and(joined)
    }

    /// Sends the log's unfinished fragment and its parity. Call it at [`CompileLog::deadline`], and
    /// before [`close`](Self::close).
    pub fn flush_log<const ROWS: usize>(
        &mut self,
        log: &mut CompileLog<FRAME, ROWS>,
        now: Millis,
        sink: &mut dyn FrameSink,
    ) -> Result<(), Error> {
        let joined = log.join(&self.session);
        let mut transmitter = Transmitter::new(&mut self.session, now, sink);
        log.end_block(&mut transmitter);
        #[cfg(feature = "parity")]
        log.fragments.flush_parity(&mut transmitter);
        log.flush_deadline = None;
        transmitter.finish().and(joined)
    }
}

//! Turning packets into frames, passing those to the sink, and repeating the catalog among them.

use super::session::SendSession;
use crate::error::Error;
use crate::frame::{Frame, FrameSink, Role};
use crate::time::Millis;
use crate::wire::catalog::Catalog;
use crate::wire::cursor::Writer;
use crate::wire::envelope::{Form, HEADER_LEN, MAC_LEN, MAX_COUNTER};
use crate::wire::identity::Epoch;

/// The most frames between two catalogs, and the most sample frames between two keyframes. With the
/// frame during which a listener joins, its wait is at most 64 frames.
pub(super) const REPEAT_FRAMES: u8 = 63;
/// The milliseconds after which a live sender repeats them, however few frames it has sent.
const REPEAT_MILLIS: u32 = 60_000;

/// A session together with the time and the sink of one call.
///
/// A frame that cannot be sent does not end the call, so that the coders' state is the same whether
/// or not the link took their frames. The first failure is kept for [`finish`](Self::finish).
pub(super) struct Transmitter<'a> {
    pub session: &'a mut SendSession,
    pub now: Millis,
    /// Whether the frames belong to an alert.
    pub urgent: bool,
    sink: &'a mut dyn FrameSink,
    failure: Option<Error>,
}

impl<'a> Transmitter<'a> {
    pub fn new(session: &'a mut SendSession, now: Millis, sink: &'a mut dyn FrameSink) -> Self {
        Self { session, now, urgent: false, sink, failure: None }
    }

    /// Ends the call, and returns its first failure.
    pub fn finish(self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)
    }

    /// When a record that starts to wait now should be sent.
    pub fn flush_deadline(&self) -> Millis {
        self.now.after(self.session.max_delay)
    }

    /// When a catalog or keyframe that is sent now has to be repeated.
    pub fn repeat_deadline(&self) -> Millis {
        if self.session.live { self.now.after(REPEAT_MILLIS) } else { Millis(i64::MAX) }
    }

    /// A writer for the packet in a frame buffer, which continues after its first `len` bytes.
    pub fn packet_writer<'b>(&self, buffer: &'b mut [u8], len: usize) -> Writer<'b> {
        let header_len = self.session.protector.form.header_len();
        Writer::resume(buffer.get_mut(header_len..).unwrap_or_default(), len)
    }

    /// Sends the packet of `len` bytes in `buffer`, which completes that many `records`.
    ///
    /// A catalog goes first if one is due. The pieces of a keyframe are the exception: they do not
    /// count towards the next catalog, and none comes between them.
    pub fn send(&mut self, buffer: &mut [u8], len: usize, role: Role, records: u16) {
        if !matches!(role, Role::Keyframe { .. }) {
            self.send_catalog_if_due();
            self.session.frames_until_catalog -= 1;
        }
        self.send_frame(buffer, len, role, records);
    }

    pub fn send_catalog_if_due(&mut self) {
        if self.session.frames_until_catalog == 0 || self.now >= self.session.catalog_due {
            self.send_catalog();
        }
    }

    /// Makes a catalog due, unless one was sent and no frame has counted against it since.
    pub fn request_catalog(&mut self) {
        if self.session.frames_until_catalog < REPEAT_FRAMES {
            self.session.frames_until_catalog = 0;
        }
    }

    pub fn send_catalog(&mut self) {
        self.send_catalog_marked(false);
    }

    /// Sends the catalog that ends the session.
    pub fn send_closing_catalog(&mut self) {
        self.send_catalog_marked(true);
    }

    fn send_catalog_marked(&mut self, closed: bool) {
        self.session.frames_until_catalog = REPEAT_FRAMES;
        self.session.catalog_due = self.repeat_deadline();
        let catalog = Catalog {
            origin: self.session.origin(),
            // The time is only a hint for listeners, and must not make the catalog outgrow its
            // frame.
            now: Millis(self.now.0.clamp(-Catalog::TIME_RANGE, Catalog::TIME_RANGE)),
            anchor: self.session.anchor,
            counts: self.session.counts,
            closed,
        };
        let mut buffer = [0; HEADER_LEN + Catalog::MAX_LEN + MAC_LEN];
        let mut writer = self.packet_writer(&mut buffer, 0);
        catalog.write(&mut writer);
        let len = writer.len();
        self.send_frame(&mut buffer, len, Role::Catalog, 0);
    }

    fn send_frame(&mut self, buffer: &mut [u8], len: usize, role: Role, records: u16) {
        let result = self.try_send_frame(buffer, len, role, records);
        self.failure = self.failure.or(result.err());
    }

    fn try_send_frame(
        &mut self,
        buffer: &mut [u8],
        len: usize,
        role: Role,
        records: u16,
    ) -> Result<(), Error> {
        let (form, counter) = (self.session.protector.form, self.session.next_counter);
        if form != Form::Bare && counter > MAX_COUNTER {
            return Err(Error::Exhausted);
        }
        let frame_len = form.header_len() + len + form.check_len();
        let bytes = buffer.get_mut(..frame_len).ok_or(Error::FrameSize)?;
        let epoch = if let Role::Samples { epoch } = role { Epoch(epoch) } else { Epoch::NONE };
        self.session.protector.protect(bytes, counter, epoch);
        self.session.next_counter = counter.wrapping_add(1);
        let frame = Frame { bytes, counter, role, records, urgent: self.urgent };
        self.sink.send(frame).map_err(Error::Link)
    }
}

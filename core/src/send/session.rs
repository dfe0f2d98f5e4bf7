//! Numbering, closing and handing over a session's frames, and repeating its catalog.

use super::config::Config;
use crate::error::Error;
use crate::frame::{Frame, FrameSink, Role};
use crate::time::{Anchor, Millis};
use crate::wire::catalog::{Catalog, Counts};
use crate::wire::cursor::Writer;
use crate::wire::envelope::{Form, MAX_COUNTER};
use crate::wire::identity::{Epoch, MAX_NAME, Origin, SessionId, SpoolId};
use crate::wire::protect::FrameProtector;
use crate::wire::{MAX_FRAME, MIN_FRAME, MIN_SEALED_FRAME};

/// Frames between catalogs, and sample frames between keyframes. With the frame in which a
/// listener joins, that keeps its wait within 64.
pub(super) const REPEAT_FRAMES: u8 = 63;
/// Milliseconds after which a live sender repeats them as well.
const REPEAT_MILLIS: u32 = 60_000;
/// Room for the longest catalog in the largest envelope.
const CATALOG_BUFFER: usize = 152;

/// Returns a count and raises it.
pub(super) fn take(count: &mut u32) -> Result<u32, Error> {
    let next = count.checked_add(1).ok_or(Error::Exhausted)?;
    Ok(core::mem::replace(count, next))
}

pub(super) struct Session {
    node: heapless::String<MAX_NAME, u8>,
    id: SessionId,
    spool: Option<SpoolId>,
    anchor: Option<Anchor>,
    pub protector: FrameProtector,
    pub counts: Counts,
    /// The last epoch that was handed out. The first is 1.
    pub epoch: u32,
    counter: u32,
    /// Most bytes in a packet.
    room: u16,
    live: bool,
    /// Small frames are chosen to save RAM, so their catalogs take less of the stack too.
    send_catalog: fn(&mut Outlet<'_>, bool),
    /// Frames that may still follow the last catalog.
    credit: u8,
    catalog_due: Millis,
}

impl Session {
    #[inline(always)]
    pub fn new(config: &Config<'_>, buffer: usize) -> Result<Self, Error> {
        let (origin, protector) = (config.origin, config.protector());
        let size = config.frame_size.unwrap_or(buffer);
        let least = if protector.form == Form::Sealed { MIN_SEALED_FRAME } else { MIN_FRAME };
        if size < least || size > buffer.min(MAX_FRAME) {
            return Err(Error::FrameSize);
        }
        // COBS adds a byte, and one more for each full 254. Then comes the delimiter.
        let room =
            size - 2 - (size - 2) / 255 - protector.form.header_len() - protector.form.check_len();
        if origin.node.len() <= MAX_NAME && Catalog::max_len(&origin) > room {
            return Err(Error::NodeNameTooLong);
        }
        let mut session = Self {
            node: heapless::String::new(),
            id: origin.session,
            spool: origin.spool,
            anchor: None,
            protector,
            counts: Counts::default(),
            epoch: 0,
            counter: 0,
            room: room as u16,
            live: config.live,
            send_catalog: if buffer == MIN_FRAME {
                send_catalog::<MIN_FRAME>
            } else {
                send_catalog::<CATALOG_BUFFER>
            },
            credit: 0,
            catalog_due: Millis(0),
        };
        session.node.push_str(origin.node).map_err(|_| Error::NameTooLong)?;
        Ok(session)
    }

    pub fn origin(&self) -> Origin<'_> {
        Origin { node: &self.node, session: self.id, spool: self.spool }
    }

    pub fn set_anchor(&mut self, anchor: Anchor) {
        if self.anchor.replace(anchor) != Some(anchor) {
            self.credit = 0;
        }
    }

    pub fn outlet<'a>(&'a mut self, now: Millis, sink: &'a mut dyn FrameSink) -> Outlet<'a> {
        Outlet { session: self, now, sink, urgent: false, failure: None }
    }
}

fn send_catalog<const BYTES: usize>(outlet: &mut Outlet<'_>, closed: bool) {
    /// Aligned as a device is, so that firmware links one routine to clear both.
    #[repr(align(8))]
    struct Aligned<T>(T);
    let Aligned(buffer) = &mut Aligned([0; BYTES]);
    let len = outlet.write_catalog(buffer, closed);
    outlet.hand_over(buffer, len, Role::Catalog, 0);
}

/// A session for the length of one call. It keeps the first failure and carries on, so that the
/// coders' state is the same whether or not the link took the frames.
pub(super) struct Outlet<'a> {
    pub session: &'a mut Session,
    pub now: Millis,
    pub urgent: bool,
    sink: &'a mut dyn FrameSink,
    failure: Option<Error>,
}

impl Outlet<'_> {
    pub fn finish(self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)
    }

    /// Most bytes in a packet.
    pub fn room(&self) -> usize {
        self.session.room.into()
    }

    /// When something sent now has to be repeated.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    pub fn repeat_at(&self) -> Millis {
        if self.session.live { self.now.after(REPEAT_MILLIS) } else { Millis(i64::MAX) }
    }

    /// A writer for the packet in a frame buffer, of which `len` bytes are there already.
    #[inline(always)]
    pub fn writer<'b>(&self, buffer: &'b mut [u8], len: usize) -> Writer<'b> {
        let header = self.session.protector.form.header_len();
        Writer::resume(buffer.get_mut(header..).unwrap_or_default(), len)
    }

    /// Sends the packet of `len` bytes in `buffer`, after a catalog if one is due.
    #[inline(always)]
    pub fn send(&mut self, buffer: &mut [u8], len: usize, role: Role, records: u16) {
        self.introduce();
        self.session.credit -= 1;
        self.hand_over(buffer, len, role, records);
    }

    /// Sends a catalog if one is due.
    #[cfg_attr(any(target_os = "none", emberwire_small), inline(never))]
    pub fn introduce(&mut self) {
        if self.session.credit == 0 || self.now >= self.session.catalog_due {
            self.catalog(false);
        }
    }

    /// Makes a catalog precede the next frame, unless one was sent only just now.
    pub fn expect_listeners(&mut self) {
        if self.session.credit < REPEAT_FRAMES {
            self.session.credit = 0;
        }
    }

    pub fn catalog(&mut self, closed: bool) {
        (self.session.send_catalog)(self, closed);
    }

    #[inline(never)]
    fn write_catalog(&mut self, buffer: &mut [u8], closed: bool) -> usize {
        self.session.credit = REPEAT_FRAMES;
        self.session.catalog_due = self.repeat_at();
        let mut writer = self.writer(buffer, 0);
        let Session { anchor, counts, .. } = *self.session;
        let mut catalog =
            Catalog { origin: self.session.origin(), now: self.now, anchor, counts, closed };
        // The time is only a hint for listeners, and must not make the catalog outgrow its frame.
        catalog.now.0 = catalog.now.0.clamp(-Catalog::TIME_RANGE, Catalog::TIME_RANGE);
        catalog.write(&mut writer);
        writer.len()
    }

    /// Sends a packet that does not count towards the next catalog.
    #[inline(never)]
    pub fn hand_over(&mut self, buffer: &mut [u8], len: usize, role: Role, records: u16) {
        let Session { protector, counter, .. } = &mut *self.session;
        let end = protector.form.header_len() + len + protector.form.check_len();
        let result = match buffer.get_mut(..end) {
            _ if protector.form != Form::Bare && *counter > MAX_COUNTER => Err(Error::Exhausted),
            Some(bytes) => {
                let epoch =
                    if let Role::Samples { epoch } = role { Epoch(epoch) } else { Epoch::NONE };
                protector.protect(bytes, *counter, epoch);
                let frame = Frame { bytes, counter: *counter, role, records, urgent: self.urgent };
                *counter = counter.wrapping_add(1);
                self.sink.send(frame).map_err(Error::Link)
            }
            None => Err(Error::FrameSize),
        };
        self.failure = self.failure.or(result.err());
    }
}

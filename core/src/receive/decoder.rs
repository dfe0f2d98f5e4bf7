//! Finding each frame's session, and holding frames whose session or keyframe is not yet known.

use super::handler::{Arrival, Handler, Rejection};
use super::options::Options;
use super::session::ReceiveSession;
use super::timeout::{Instant, Timeout};
use super::trust::Trust;
use crate::memory::{self, List, Memory};
use crate::time::Millis;
use crate::wire::envelope::{Envelope, Form, Header};
use crate::wire::identity::{Epoch, Origin, SessionDigest};
use crate::wire::packet::{Packet, SampleHead};
use crate::wire::protect::FrameProtector;
use crate::wire::{MAX_FRAME, kind};

/// The most sessions in one decoder. A bare frame is tried against each of them.
const MAX_SESSIONS: usize = 64;
/// The most sessions of one node.
const SESSIONS_PER_NODE: usize = 4;
/// How many ended sessions are remembered. Their catalogs are refused, so that late frames cannot
/// repeat their records.
const MAX_ENDED: usize = 256;
/// Most frames that wait for a catalog or a keyframe: a whole epoch of each of 64 devices.
const MAX_HELD: usize = 4096;

/// What became of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum FrameOutcome {
    /// The frame passed its check.
    Verified,
    /// The frame cannot be checked yet, and waits for a catalog or a keyframe.
    Held,
    /// The frame was skipped, and the handler was told why.
    Rejected,
}

/// A frame that waits for its catalog or keyframe.
struct HeldFrame<M: Memory> {
    bytes: M::Frame,
    since: Instant,
}

/// Decodes the frames of one byte stream, or those that share a [`SessionTag`](crate::SessionTag).
///
/// ```
/// use emberwire_core::memory::Inline;
/// use emberwire_core::receive::{Handler, Options, Trust};
/// use emberwire_core::*;
///
/// struct Latest(Option<Value>);
///
/// impl Handler for Latest {
///     fn sample(&mut self, _: &Origin, _: Description, _: Millis, values: &[Value]) {
///         self.0 = values.first().copied();
///     }
/// }
///
/// let mut decoder = Decoder::<Inline<8, 256, 1024>>::new(Options::default());
/// let mut latest = Latest(None);
/// let mut link = |frame: Frame| {
///     decoder.handle_frame(frame.bytes, Millis(0), Trust::UNSEALED, &mut latest);
/// };
///
/// let mut sender = Sender::<256>::new(&Config::new(Origin::new("oven-3", SessionId(1))))?;
/// let schema = Schema { address: "fan", metrics: &[Metric::custom("speed", "rpm", 0)] };
/// let mut fan = Device::<_, 1>::new(schema);
/// sender.sample(&mut fan, Millis(0), &[1200.into()], &mut link)?;
/// assert_eq!(latest.0, Some(Value::Scaled(1200)));
/// # Ok::<(), Error>(())
/// ```
pub struct Decoder<M: Memory> {
    /// The known sessions, from the least to the most recently heard.
    sessions: M::Few<ReceiveSession<M>>,
    ended: M::Many<SessionDigest>,
    held: M::Many<HeldFrame<M>>,
    held_bytes: usize,
    frames: u32,
    options: Options,
}

/// The result of one attempt to decode a frame.
enum Attempt {
    /// The frame passed its check. If it brought a new catalog or keyframe, held frames may pass
    /// too.
    Verified {
        new_context: bool,
    },
    /// The frame may pass once a catalog or keyframe has arrived.
    NeedsContext,
    Rejected,
}

/// How a frame has reached the decoder.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    /// The frame has just arrived.
    Direct,
    /// The frame arrived at this time, and has waited for its catalog or keyframe.
    Held(Millis),
}

/// A frame that has passed its check.
struct VerifiedFrame<'a> {
    /// The frame as it was received.
    bytes: &'a [u8],
    envelope: Envelope<'a>,
    owner: Owner,
    /// The packet, decrypted if it was sealed.
    packet: &'a [u8],
    delivery: Delivery,
}

/// The session under which a frame has passed its check.
enum Owner {
    /// The session is at this index of the table.
    Known { index: usize, epoch: Epoch },
    /// The frame is the catalog of a session that is not in the table.
    New(FrameProtector),
}

impl<M: Memory> Decoder<M> {
    /// A decoder that knows no session.
    pub fn new(options: Options) -> Self {
        let (sessions, ended, held) = Default::default();
        Self { sessions, ended, held, held_bytes: 0, frames: 0, options }
    }

    /// Takes one frame: a datagram, or what a [`Deframer`](crate::Deframer) found.
    ///
    /// `now` is the receiver's own clock. When reading a file, it may stand still.
    pub fn handle_frame(
        &mut self,
        frame: &[u8],
        now: Millis,
        trust: Trust<'_>,
        handler: &mut impl Handler,
    ) -> FrameOutcome {
        self.frames = self.frames.wrapping_add(1);
        self.expire_held(now, handler);
        match self.try_frame(frame, now, Delivery::Direct, trust, handler) {
            Attempt::Verified { new_context } => {
                if new_context {
                    self.retry_held(now, trust, handler);
                }
                FrameOutcome::Verified
            }
            Attempt::NeedsContext => self.hold(frame, now, handler),
            Attempt::Rejected => FrameOutcome::Rejected,
        }
    }

    /// Whether a frame would pass its check now. Use it to answer a [`Probe`](crate::Scan::Probe).
    pub fn verifies(&self, frame: &[u8], trust: Trust<'_>) -> bool {
        trust.envelope(frame).is_ok_and(|envelope| {
            with_scratch(&envelope, |scratch| {
                matches!(self.owner(&envelope, trust, scratch), Ok(Some(_)))
            })
        })
    }

    /// Lets time pass, so that gaps are reported on a silent link. Call it about once a second.
    pub fn handle_timeout(&mut self, now: Millis, handler: &mut impl Handler) {
        self.expire_held(now, handler);
        for session in self.sessions.iter_mut() {
            session.expire(now, self.options, handler);
        }
    }

    /// Ends every session, and reports all that is missing.
    pub fn finish(&mut self, handler: &mut impl Handler) {
        while self.drop_oldest_held(handler) {}
        while !self.sessions.is_empty() {
            self.end_session(0, handler);
        }
    }

    /// The sessions that are known.
    pub fn sessions(&self) -> impl Iterator<Item = Origin<'_>> {
        self.sessions.iter().map(|session| session.identity.origin())
    }

    /// Ends one session as [`finish`](Self::finish) does. Its next catalog starts it again.
    pub fn end(&mut self, origin: &Origin<'_>, handler: &mut impl Handler) {
        if let Some(index) = self.sessions.iter().position(|it| it.identity.origin() == *origin) {
            self.sessions.remove(index).finish(self.options, handler);
        }
    }

    /// Whether a session has all or part of a keyframe, so that a store has to keep it at hand.
    pub fn holds_keyframe(&self, origin: &Origin<'_>, epoch: u32) -> bool {
        self.sessions
            .iter()
            .any(|it| it.identity.origin() == *origin && it.holds_keyframe(Epoch(epoch)))
    }

    /// Bytes in the frames that wait for a catalog or a keyframe.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Gives up on the frame that has waited longest. Returns `false` if none waits.
    pub fn drop_oldest_held(&mut self, handler: &mut impl Handler) -> bool {
        let any = !self.held.is_empty();
        if any {
            self.held_bytes -= self.held.remove(0).bytes.len();
            handler.rejected(Rejection::Unverified);
        }
        any
    }

    /// Writes an acknowledgement of `ledger` for a known session, as long as `buffer` allows.
    #[cfg(feature = "ack")]
    pub fn write_ack<'b>(
        &self,
        origin: &Origin<'_>,
        ledger: &crate::delivery::Ledger<impl Memory>,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        self.write_ack_with(origin, ledger, None, buffer)
    }

    /// Like [`write_ack`](Self::write_ack), with feedback at the end if there is any.
    #[cfg(feature = "ack")]
    pub fn write_ack_with<'b>(
        &self,
        origin: &Origin<'_>,
        ledger: &crate::delivery::Ledger<impl Memory>,
        feedback: impl Into<Option<crate::delivery::Feedback>>,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let session = self.sessions.iter().find(|session| session.identity.origin() == *origin)?;
        crate::delivery::Ack::write(&session.protector, ledger, feedback.into(), buffer)
    }

    fn expire_held(&mut self, now: Millis, handler: &mut impl Handler) {
        let now = Instant { time: now, frames: self.frames };
        while self.held.first().is_some_and(|held| Timeout::CONTEXT.has_elapsed(held.since, now)) {
            self.drop_oldest_held(handler);
        }
    }

    fn hold(&mut self, frame: &[u8], now: Millis, handler: &mut impl Handler) -> FrameOutcome {
        let Some(bytes) = memory::copy(frame) else {
            handler.rejected(Rejection::Unverified);
            return FrameOutcome::Rejected;
        };
        self.held_bytes += frame.len();
        let held = HeldFrame { bytes, since: Instant { time: now, frames: self.frames } };
        if let Some(oldest) = memory::push_evicting(&mut self.held, MAX_HELD, held) {
            self.held_bytes -= oldest.bytes.len();
            handler.rejected(Rejection::Unverified);
        }
        FrameOutcome::Held
    }

    fn retry_held(&mut self, now: Millis, trust: Trust<'_>, handler: &mut impl Handler) {
        // Sample frames go last, when every keyframe among the others is known.
        let mut held = core::mem::take(&mut self.held);
        for samples in [false, true] {
            held.retain(|frame| {
                let is_samples = Envelope::parse(&frame.bytes)
                    .ok()
                    .and_then(|frame| SampleHead::parse(frame.packet));
                is_samples.is_some() != samples
                    || matches!(
                        self.try_frame(
                            &frame.bytes,
                            now,
                            Delivery::Held(frame.since.time),
                            trust,
                            handler
                        ),
                        Attempt::NeedsContext
                    )
            });
        }
        self.held_bytes = held.iter().map(|frame| frame.bytes.len()).sum();
        self.held = held;
    }

    fn try_frame(
        &mut self,
        frame: &[u8],
        now: Millis,
        delivery: Delivery,
        trust: Trust<'_>,
        handler: &mut impl Handler,
    ) -> Attempt {
        let progress = trust.envelope(frame).and_then(|envelope| {
            with_scratch(&envelope, |scratch| {
                let Some(owner) = self.owner(&envelope, trust, scratch)? else {
                    return Ok(Attempt::NeedsContext);
                };
                let packet = envelope.plain_packet(scratch);
                let verified = VerifiedFrame { bytes: frame, envelope, owner, packet, delivery };
                self.apply(verified, now, handler)
            })
        });
        progress.unwrap_or_else(|why| {
            handler.rejected(why);
            let checked =
                matches!(why, Rejection::Duplicate | Rejection::Unknown | Rejection::Malformed);
            if checked { Attempt::Verified { new_context: false } } else { Attempt::Rejected }
        })
    }

    /// Finds the session under which a frame passes its check. Returns `None` if a catalog or
    /// keyframe that is still to come may make it pass.
    fn owner<'f>(
        &self,
        envelope: &Envelope<'f>,
        trust: Trust<'_>,
        scratch: &mut [u8],
    ) -> Result<Option<Owner>, Rejection<'f>> {
        let mask = envelope.crc_mask();
        for (index, session) in self.sessions.iter().enumerate().rev() {
            if let Some(epoch) = session.verify(envelope, mask, scratch) {
                return Ok(Some(Owner::Known { index, epoch }));
            }
        }
        let is_known = |header: Header| {
            self.sessions.iter().any(|session| session.protector.tag() == header.tag)
        };
        let names_known_session = envelope.header.is_some_and(is_known);
        if envelope.kind == kind::CATALOG {
            // A known session has the right key and version, so a catalog of one can only be
            // damaged.
            let blame = |why| if names_known_session { Rejection::Unverified } else { why };
            let protector = trust.open_catalog(envelope, mask, scratch).map_err(blame)?;
            Ok(Some(Owner::New(protector)))
        } else if names_known_session && SampleHead::parse(envelope.packet).is_none() {
            Err(Rejection::Unverified)
        } else {
            Ok(None)
        }
    }

    fn apply(
        &mut self,
        frame: VerifiedFrame<'_>,
        now: Millis,
        handler: &mut impl Handler,
    ) -> Result<Attempt, Rejection<'static>> {
        let VerifiedFrame { bytes, envelope, owner, packet, delivery } = frame;
        let packet = Packet::parse(packet).ok_or(Rejection::Malformed)?;
        let (origin, epoch, new_context) = match (&owner, &packet) {
            (&Owner::Known { index, epoch }, _) => {
                let session = &self.sessions[index];
                let is_new =
                    matches!(&packet, Packet::Keyframe(piece) if session.lacks_keyframe(piece));
                (session.identity.origin(), epoch, is_new)
            }
            (_, Packet::Catalog(catalog)) if !self.ended.contains(&catalog.origin.digest()) => {
                (catalog.origin, Epoch::NONE, true)
            }
            _ => return Err(Rejection::Duplicate),
        };
        let counter = envelope.header.map(|header| header.counter);
        let (role, sealed) = (packet.role(epoch), envelope.form == Form::Sealed);
        let (was_held, waited_millis) = match delivery {
            Delivery::Direct => (false, 0),
            Delivery::Held(since) => {
                (true, now.0.saturating_sub(since.0).clamp(0, u32::MAX.into()) as u32)
            }
        };
        let arrival =
            Arrival { bytes, counter, role, sealed, new_context, was_held, waited_millis };
        if !handler.admit(&origin, &arrival) {
            return Ok(Attempt::Verified { new_context: false });
        }

        match (owner, &packet) {
            (Owner::Known { index, .. }, _) => self.sessions[index..].rotate_left(1),
            (Owner::New(protector), Packet::Catalog(catalog)) => {
                self.add_session(ReceiveSession::new(catalog, protector), handler);
            }
            _ => {}
        }
        let session = self.sessions.last_mut().ok_or(Rejection::Malformed)?;
        session.apply(&packet, epoch, now, self.options, handler)?;
        Ok(Attempt::Verified { new_context })
    }

    fn add_session(&mut self, session: ReceiveSession<M>, handler: &mut impl Handler) {
        let node = session.identity.origin().node;
        let siblings = (0..self.sessions.len())
            .filter(|&index| self.sessions[index].identity.origin().node == node);
        if let Some(index) = siblings.rev().nth(SESSIONS_PER_NODE - 1) {
            self.end_session(index, handler);
        }
        if let Some(oldest) = memory::push_evicting(&mut self.sessions, MAX_SESSIONS, session) {
            self.forget(oldest, handler);
        }
    }

    fn end_session(&mut self, index: usize, handler: &mut impl Handler) {
        let session = self.sessions.remove(index);
        self.forget(session, handler);
    }

    fn forget(&mut self, mut session: ReceiveSession<M>, handler: &mut impl Handler) {
        session.finish(self.options, handler);
        memory::push_evicting(&mut self.ended, MAX_ENDED, session.identity.origin().digest());
    }
}

/// Calls `run` with a buffer in which to decrypt the frame. The buffer is empty unless the frame is
/// sealed.
fn with_scratch<T>(envelope: &Envelope<'_>, run: impl FnOnce(&mut [u8]) -> T) -> T {
    let mut buffer;
    run(if envelope.form == Form::Sealed {
        buffer = [0; MAX_FRAME];
        &mut buffer
    } else {
        &mut []
    })
}

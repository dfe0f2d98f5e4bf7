//! Everything that a receiver knows about one session.

#[cfg(feature = "compile")]
use super::fragments::FragmentBuffer;
use super::handler::{Gap, Handler, Missing, Rejection};
#[cfg(feature = "compile")]
use super::log_segment::OnEntry;
use super::options::Options;
use super::pieces::Reassembler;
use super::samples::SampleDecoder;
use super::tally::{OnGap, RecordRun, Tally};
use super::timeout::{Instant, Timeout};
use crate::memory::Memory;
use crate::record::Record;
use crate::time::Millis;
use crate::wire::catalog::{Catalog, Counts};
use crate::wire::crc::CrcMask;
use crate::wire::envelope::Envelope;
use crate::wire::identity::{Epoch, MAX_NAME, Origin, SessionId, SpoolId};
use crate::wire::packet::{Packet, Piece, SampleHead};
use crate::wire::protect::FrameProtector;

/// An owned [`Origin`].
pub(super) struct OwnedOrigin {
    node: heapless::String<MAX_NAME>,
    session: SessionId,
    spool: Option<SpoolId>,
}

impl OwnedOrigin {
    pub fn origin(&self) -> Origin<'_> {
        Origin { node: &self.node, session: self.session, spool: self.spool }
    }
}

pub(super) struct ReceiveSession<M: Memory> {
    pub identity: OwnedOrigin,
    pub protector: FrameProtector,
    samples: SampleDecoder<M>,
    keyframe_pieces: Reassembler<M>,
    record_pieces: Reassembler<M>,
    records: Tally<M>,
    compilations: Tally<M>,
    #[cfg(feature = "compile")]
    fragments: FragmentBuffer<M>,
    /// The highest counts of any catalog.
    sent: Counts,
    /// The latest time on the sender's clock.
    latest: Millis,
    frames: u32,
    /// When the session's closing catalog first arrived.
    closed: Option<Instant>,
}

fn gap_reporter<'a>(
    origin: &'a Origin<'_>,
    missing: Missing<'a>,
    handler: &'a mut impl Handler,
) -> impl OnGap + 'a {
    move |records, after, before| handler.gap(origin, &Gap { missing, records, after, before })
}

/// Notes that a record has arrived, and tells the handler if it had been reported missing.
fn note_arrival<M: Memory>(
    tally: &mut Tally<M>,
    missing: Missing<'_>,
    origin: &Origin<'_>,
    index: u32,
    at: Millis,
    handler: &mut impl Handler,
) {
    let run = RecordRun { first: index, count: 1, from: at, to: at };
    if tally.insert(run, gap_reporter(origin, missing, handler)) > 0 {
        handler.recovered(origin, 1);
    }
}

/// A callback that delivers each compile entry to the handler once.
#[cfg(feature = "compile")]
fn entry_handler<'a, M: Memory>(
    tally: &'a mut Tally<M>,
    origin: &'a Origin<'_>,
    latest: Millis,
    handler: &'a mut impl Handler,
) -> impl OnEntry + 'a {
    move |index, at: Option<Millis>, entry: &[u8]| {
        if !tally.contains(index) {
            handler.compilation(origin, at, entry);
            note_arrival(
                tally,
                Missing::Compilations,
                origin,
                index,
                at.unwrap_or(latest),
                handler,
            );
        }
    }
}

impl<M: Memory> ReceiveSession<M> {
    pub fn new(catalog: &Catalog<'_>, protector: FrameProtector) -> Self {
        let Origin { node, session, spool } = catalog.origin;
        Self {
            identity: OwnedOrigin { node: node.try_into().unwrap_or_default(), session, spool },
            protector,
            samples: SampleDecoder::new(),
            keyframe_pieces: Reassembler::new(),
            record_pieces: Reassembler::new(),
            records: Tally::new(),
            compilations: Tally::new(),
            #[cfg(feature = "compile")]
            fragments: FragmentBuffer::new(),
            sent: Counts::default(),
            latest: catalog.now,
            frames: 0,
            closed: None,
        }
    }

    /// Checks a frame. If it belongs to this session, returns the epoch under which it passed.
    pub fn verify(
        &self,
        envelope: &Envelope<'_>,
        mask: Option<CrcMask>,
        scratch: &mut [u8],
    ) -> Option<Epoch> {
        let opens = |&epoch: &Epoch| self.protector.verify(envelope, mask, epoch, scratch);
        match SampleHead::parse(envelope.packet) {
            Some((head, _)) => self.samples.epochs(head.device).find(opens),
            None => Some(Epoch::NONE).filter(opens),
        }
    }

    pub fn holds_keyframe(&self, epoch: Epoch) -> bool {
        self.samples.has_epoch(epoch) || self.keyframe_pieces.has_any_of(epoch.0)
    }

    pub fn lacks_keyframe(&self, piece: &Piece<'_>) -> bool {
        !self.samples.has_epoch(Epoch(piece.id)) && !self.keyframe_pieces.contains(piece)
    }

    pub fn apply(
        &mut self,
        packet: &Packet<'_>,
        epoch: Epoch,
        now: Millis,
        options: Options,
        handler: &mut impl Handler,
    ) -> Result<(), Rejection<'static>> {
        self.frames = self.frames.wrapping_add(1);
        let origin = &self.identity.origin();
        let result = match *packet {
            Packet::Catalog(ref catalog) => {
                self.note_catalog(catalog, now);
                handler.catalog(catalog);
                Ok(())
            }
            Packet::Keyframe(ref piece) => self.add_keyframe(piece),
            Packet::Samples(head, payload) => {
                let last = self.samples.add_frame(origin, epoch, head, payload, handler);
                last.map(|at| self.latest = self.latest.max(at))
            }
            Packet::Record(ref piece) => self.add_record(piece, handler),
            #[cfg(feature = "compile")]
            Packet::Fragment(fragment) if options.compilations => {
                let deliver = entry_handler(&mut self.compilations, origin, self.latest, handler);
                self.fragments.add(fragment, now, deliver)
            }
            #[cfg(feature = "parity")]
            Packet::Parity(row) if options.compilations => {
                let deliver = entry_handler(&mut self.compilations, origin, self.latest, handler);
                self.fragments.add_parity(row, now, deliver)
            }
            Packet::Fragment(_) | Packet::Parity(_) | Packet::Floor(_) => Ok(()),
            Packet::Unknown => Err(Rejection::Unknown),
        };
        self.expire(now, options, handler);
        result
    }

    fn note_catalog(&mut self, catalog: &Catalog<'_>, now: Millis) {
        self.latest = self.latest.max(catalog.now);
        self.closed =
            self.closed.or(catalog.closed.then_some(Instant { time: now, frames: self.frames }));
        self.sent.samples = self.sent.samples.max(catalog.counts.samples);
        self.sent.compilations = self.sent.compilations.max(catalog.counts.compilations);
        self.records.note_sent(catalog.counts.records.into(), catalog.now);
    }

    fn add_keyframe(&mut self, piece: &Piece<'_>) -> Result<(), Rejection<'static>> {
        if !self.lacks_keyframe(piece) {
            self.samples.touch(Epoch(piece.id));
            return Ok(());
        }
        match self.keyframe_pieces.add(piece, &mut Default::default())? {
            Some(whole) => {
                self.samples.add_keyframe(Epoch(piece.id), whole).ok_or(Rejection::Malformed)
            }
            None => Ok(()),
        }
    }

    fn add_record(
        &mut self,
        piece: &Piece<'_>,
        handler: &mut impl Handler,
    ) -> Result<(), Rejection<'static>> {
        if self.records.contains(piece.id) || self.record_pieces.contains(piece) {
            return Err(Rejection::Duplicate);
        }
        let mut buffer = Default::default();
        let Some(whole) = self.record_pieces.add(piece, &mut buffer)? else { return Ok(()) };
        let (at, body) = postcard::take_from_bytes(whole).map_err(|_| Rejection::Malformed)?;
        let (origin, at) = (&self.identity.origin(), Millis(at));
        let result = match postcard::from_bytes::<Record<'_>>(body) {
            Ok(record) => {
                handler.record(origin, at, &record);
                Ok(())
            }
            Err(_) if body.first().is_some_and(|&kind| kind >= Record::KINDS) => {
                Err(Rejection::Unknown)
            }
            Err(_) => return Err(Rejection::Malformed),
        };
        self.latest = self.latest.max(at);
        note_arrival(&mut self.records, Missing::Records, origin, piece.id, at, handler);
        result
    }

    /// Reports the gaps that have stayed open for long enough.
    pub fn expire(&mut self, now: Millis, options: Options, handler: &mut impl Handler) {
        if options.await_backlog && self.identity.spool.is_some() {
            return;
        }
        let (origin, now) = (&self.identity.origin(), Instant { time: now, frames: self.frames });
        self.samples.expire(origin, now, handler);
        // Only the final count tells that a device's last frames are missing.
        if self.closed.is_some_and(|since| Timeout::REORDERING.has_elapsed(since, now)) {
            self.samples.finish(origin, self.sent.samples, self.latest, handler);
        }
        self.records.expire(
            now,
            Timeout::REORDERING,
            gap_reporter(origin, Missing::Records, handler),
        );
        #[cfg(feature = "compile")]
        if options.compilations {
            let now = self.fragments.instant(now.time);
            self.fragments
                .expire(now, entry_handler(&mut self.compilations, origin, self.latest, handler));
            // A catalog can overtake the fragments that it counts, so its count is used only once
            // no more fragments arrive.
            if Timeout::REPAIR.has_elapsed(self.fragments.last_arrival, now) {
                self.compilations.note_sent(self.sent.compilations.into(), self.latest);
            }
            self.compilations.expire(
                now,
                Timeout::ENTRIES,
                gap_reporter(origin, Missing::Compilations, handler),
            );
        }
    }

    /// Delivers the entries that can still be decoded, and reports all other records as missing.
    pub fn finish(&mut self, options: Options, handler: &mut impl Handler) {
        let origin = &self.identity.origin();
        self.samples.finish(origin, self.sent.samples, self.latest, handler);
        self.records.finish(gap_reporter(origin, Missing::Records, handler));
        if options.compilations {
            #[cfg(feature = "compile")]
            self.fragments.finish(entry_handler(
                &mut self.compilations,
                origin,
                self.latest,
                handler,
            ));
            self.compilations.note_sent(self.sent.compilations.into(), self.latest);
            self.compilations.finish(gap_reporter(origin, Missing::Compilations, handler));
        }
        handler.ended(origin, self.latest, self.closed.is_some());
    }
}

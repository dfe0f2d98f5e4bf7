//! Everything that a receiver knows about one session.

use super::decoder::Options;
#[cfg(feature = "compile")]
use super::fragments::Fragments;
use super::handler::{Gap, Handler, Missing, Rejection};
use super::pieces::Pieces;
use super::samples::Samples;
#[cfg(feature = "compile")]
use super::segment::Deliver;
use super::tally::{Report, Tally};
use super::{Moment, Patience};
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
pub(super) struct Identity {
    node: heapless::String<MAX_NAME>,
    session: SessionId,
    spool: Option<SpoolId>,
}

impl Identity {
    pub fn origin(&self) -> Origin<'_> {
        Origin { node: &self.node, session: self.session, spool: self.spool }
    }
}

pub(super) struct Session<M: Memory> {
    pub identity: Identity,
    pub protector: FrameProtector,
    samples: Samples<M>,
    keyframe_pieces: Pieces<M>,
    record_pieces: Pieces<M>,
    records: Tally<M>,
    compilations: Tally<M>,
    #[cfg(feature = "compile")]
    fragments: Fragments<M>,
    /// The highest counts of any catalog.
    sent: Counts,
    /// The latest time on the sender's clock.
    latest: Millis,
    frames: u32,
    /// When its closing catalog first came.
    closed: Option<Moment>,
}

fn reporter<'a>(
    origin: &'a Origin<'_>,
    missing: Missing<'a>,
    handler: &'a mut impl Handler,
) -> impl Report + 'a {
    move |records, after, before| handler.gap(origin, &Gap { missing, records, after, before })
}

/// Counts one record as arrived.
fn count<M: Memory>(
    (tally, missing): (&mut Tally<M>, Missing<'_>),
    origin: &Origin<'_>,
    (index, at): (u32, Millis),
    handler: &mut impl Handler,
) {
    if tally.insert(index, 1, (at, at), reporter(origin, missing, handler)) > 0 {
        handler.recovered(origin, 1);
    }
}

#[cfg(feature = "compile")]
fn deliverer<'a, M: Memory>(
    tally: &'a mut Tally<M>,
    origin: &'a Origin<'_>,
    latest: Millis,
    handler: &'a mut impl Handler,
) -> impl Deliver + 'a {
    move |index, at: Option<Millis>, entry: &[u8]| {
        if !tally.contains(index) {
            handler.compilation(origin, at, entry);
            count((tally, Missing::Compilations), origin, (index, at.unwrap_or(latest)), handler);
        }
    }
}

impl<M: Memory> Session<M> {
    pub fn new(catalog: &Catalog<'_>, protector: FrameProtector) -> Self {
        let Origin { node, session, spool } = catalog.origin;
        Self {
            identity: Identity { node: node.try_into().unwrap_or_default(), session, spool },
            protector,
            samples: Samples::new(),
            keyframe_pieces: Pieces::new(),
            record_pieces: Pieces::new(),
            records: Tally::new(),
            compilations: Tally::new(),
            #[cfg(feature = "compile")]
            fragments: Fragments::new(),
            sent: Counts::default(),
            latest: catalog.now,
            frames: 0,
            closed: None,
        }
    }

    /// The frame's epoch, if it is this session's.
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
        (packet, epoch): (&Packet<'_>, Epoch),
        now: Millis,
        options: Options,
        handler: &mut impl Handler,
    ) -> Result<(), Rejection<'static>> {
        self.frames = self.frames.wrapping_add(1);
        let origin = &self.identity.origin();
        let result = match *packet {
            Packet::Catalog(ref catalog) => {
                self.note(catalog, now);
                handler.catalog(catalog);
                Ok(())
            }
            Packet::Keyframe(ref piece) => self.add_keyframe(piece),
            Packet::Samples(head, payload) => {
                let last = self.samples.add_frame(origin, epoch, (head, payload), handler);
                last.map(|at| self.latest = self.latest.max(at))
            }
            Packet::Record(ref piece) => self.add_record(piece, handler),
            #[cfg(feature = "compile")]
            Packet::Fragment { number, flags, bytes } if options.compilations => {
                let deliver = deliverer(&mut self.compilations, origin, self.latest, handler);
                self.fragments.add((number, flags, bytes), now, deliver)
            }
            #[cfg(feature = "parity")]
            Packet::Parity { first, count, row, bytes } if options.compilations => {
                let deliver = deliverer(&mut self.compilations, origin, self.latest, handler);
                self.fragments.add_parity((first, count, row, bytes), now, deliver)
            }
            Packet::Fragment { .. } | Packet::Parity { .. } | Packet::Floor(_) => Ok(()),
            Packet::Unknown => Err(Rejection::Unknown),
        };
        self.settle(now, options, handler);
        result
    }

    fn note(&mut self, catalog: &Catalog<'_>, now: Millis) {
        self.latest = self.latest.max(catalog.now);
        self.closed =
            self.closed.or(catalog.closed.then_some(Moment { time: now, frames: self.frames }));
        self.sent.samples = self.sent.samples.max(catalog.counts.samples);
        self.sent.compilations = self.sent.compilations.max(catalog.counts.compilations);
        self.records.announce(catalog.counts.records.into(), catalog.now);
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
        count((&mut self.records, Missing::Records), origin, (piece.id, at), handler);
        result
    }

    /// Reports the gaps that have stayed open for long enough.
    pub fn settle(&mut self, now: Millis, options: Options, handler: &mut impl Handler) {
        if options.await_backlog && self.identity.spool.is_some() {
            return;
        }
        let (origin, now) = (&self.identity.origin(), Moment { time: now, frames: self.frames });
        self.samples.settle(origin, now, handler);
        // Only the final count tells that a device's last frames are missing.
        if self.closed.is_some_and(|since| now.outlasts(since, Patience::REORDERING)) {
            self.samples.finish(origin, self.sent.samples, self.latest, handler);
        }
        self.records.settle(now, Patience::REORDERING, reporter(origin, Missing::Records, handler));
        #[cfg(feature = "compile")]
        if options.compilations {
            let now = self.fragments.moment(now.time);
            self.fragments
                .settle(now, deliverer(&mut self.compilations, origin, self.latest, handler));
            // A catalog overtakes the fragments that it counts, so it says nothing while they flow.
            if now.outlasts(self.fragments.last_arrival, Patience::REPAIR) {
                self.compilations.announce(self.sent.compilations.into(), self.latest);
            }
            self.compilations.settle(
                now,
                Patience::ENTRIES,
                reporter(origin, Missing::Compilations, handler),
            );
        }
    }

    /// Delivers what can still be, and reports everything else as missing.
    pub fn finish(&mut self, options: Options, handler: &mut impl Handler) {
        let origin = &self.identity.origin();
        self.samples.finish(origin, self.sent.samples, self.latest, handler);
        self.records.finish(reporter(origin, Missing::Records, handler));
        if options.compilations {
            #[cfg(feature = "compile")]
            self.fragments.finish(deliverer(&mut self.compilations, origin, self.latest, handler));
            self.compilations.announce(self.sent.compilations.into(), self.latest);
            self.compilations.finish(reporter(origin, Missing::Compilations, handler));
        }
        handler.ended(origin, self.latest, self.closed.is_some());
    }
}

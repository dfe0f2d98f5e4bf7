//! Running frames from links, segments and saved context through the receiver and the tables.

use emberwire_core::receive::FrameOutcome;
use emberwire_host::{Disk, Error, Keys, NoteReader, Now, Receiver, ReceiverOptions};

use super::admission::{Admission, FrameSource, Outcome};
use super::fleet::{Fleet, NODE_SESSIONS, SessionName};
use super::options::{Counts, Options};
use crate::store::{Batch, Scanned, Scanner, Segment, is_damage, unsynced};

/// A receiver, and the tables that are kept in step with it.
pub(super) struct Pipeline<P> {
    pub receiver: Receiver,
    pub fleet: Fleet<P>,
    pub counts: Counts,
    pub keys: Option<Keys>,
    compilations: bool,
}

fn receiver(keys: Option<Keys>, compilations: bool, allow_unsealed: bool) -> Receiver {
    let mut options = ReceiverOptions::default();
    options.keys = keys;
    options.allow_unsealed = allow_unsealed;
    options.decoder.compilations = compilations;
    let mut receiver = Receiver::new(options);
    receiver.expect_store();
    receiver
}

impl<P: Clone + PartialEq> Pipeline<P> {
    /// A pipeline that can [`replay`](Self::replay) segments. It must [`restart`](Self::restart)
    /// before it takes frames from links.
    pub fn new(fleet: Fleet<P>, options: &Options) -> Self {
        Self {
            receiver: receiver(options.keys.clone(), false, true),
            fleet,
            counts: Counts::default(),
            keys: options.keys.clone(),
            compilations: options.records && options.compilations,
        }
    }

    /// Takes one frame, and adds to the batch whatever is to be stored for it.
    pub fn take(
        &mut self,
        frame: &[u8],
        source: &FrameSource<P>,
        now: Now,
        batch: &mut Batch,
    ) -> (FrameOutcome, Outcome) {
        let (receiver, mut admission) = self.split(source, now, batch);
        // What a session sent before this receiver met it may well be in the store.
        receiver.set_joining(true);
        let verdict = receiver.handle_frame_with(frame, now, &mut admission);
        let outcome = admission.outcome;
        outcome.new_keyframes.iter().for_each(|name| self.drop_stale_keyframes(name));
        outcome.opened.iter().for_each(|name| self.limit_sessions(name, now));
        (verdict, outcome)
    }

    /// Enters a segment's frames in the ledgers, up to any part that the disk has lost.
    pub fn replay(&mut self, disk: &impl Disk, segment: &Segment, now: Now) -> Result<(), Error> {
        let unreadable = || Error::during(format!("read {}", segment.name));
        let synced = match unsynced::synced_part(disk, segment) {
            Err(cause) if is_damage(&cause) => return Ok(()),
            part => part.map_err(unreadable())?,
        };
        let (mut scanner, mut notes) = (Scanner::new(synced), NoteReader::default());
        loop {
            match scanner.next(disk) {
                Ok(Scanned::Frame(frame)) if notes.take(frame, &mut self.receiver) => {
                    notes.check(&segment.name)?
                }
                Ok(Scanned::Frame(frame)) => {
                    self.take_stored(frame, &FrameSource::Segment, notes.date(now))
                }
                Ok(Scanned::Damaged) => {}
                Ok(Scanned::End) => break,
                Err(cause) if is_damage(&cause) => break,
                Err(cause) => return Err(unreadable()(cause)),
            }
        }
        self.fleet.journal.commit();
        self.sweep(now);
        Ok(())
    }

    /// Goes on with a new receiver, which knows the sessions in `earlier` and the present ones, as
    /// far as the keys now let them in.
    pub fn restart(&mut self, mut earlier: Vec<u8>, now: Now) {
        earlier.append(&mut self.fleet.take_contexts(now));
        let (counts, stats) = (self.counts, *self.receiver.stats());
        self.receiver = receiver(self.keys.clone(), self.compilations, false);
        let mut notes = NoteReader::default();
        for coded in earlier.split_mut(|&byte| byte == 0) {
            let Ok(len @ 1..) = cobs::decode_in_place(coded) else { continue };
            if !notes.take(&coded[..len], &mut self.receiver) {
                self.take_stored(&coded[..len], &FrameSource::SavedContext, notes.date(now));
            }
        }
        self.counts = counts;
        self.receiver.resume(stats);
    }

    /// Ends the sessions that are over a limit of time or memory.
    pub fn sweep(&mut self, now: Now) {
        self.fleet.sweep(now.elapsed).iter().for_each(|name| self.end(name, now));
    }

    /// Takes a frame that has been stored and handed out before.
    fn take_stored(&mut self, frame: &[u8], source: &FrameSource<P>, now: Now) {
        self.take(frame, source, now, &mut Batch::default());
        while self.receiver.pop_event().is_some() {}
    }

    /// Drops the copies of those keyframes that the decoder has dropped.
    fn drop_stale_keyframes(&mut self, name: &SessionName) {
        let origin = name.key.origin(&name.node);
        if let Some((context, decoder)) =
            self.fleet.context_mut(name).zip(self.receiver.decoder(&origin))
        {
            context.retain_keyframes(|epoch| decoder.holds_keyframe(&origin, epoch));
        }
    }

    /// Ends a node's oldest session if it has too many, now that it has `opened` another.
    fn limit_sessions(&mut self, opened: &SessionName, now: Now) {
        let Some(node) = self.fleet.nodes.get(&opened.node) else { return };
        for key in node.surplus_sessions(NODE_SESSIONS) {
            self.end(&SessionName { node: opened.node.clone(), key }, now);
        }
    }

    fn end(&mut self, name: &SessionName, now: Now) {
        let mut unused = Batch::default();
        let (receiver, mut admission) = self.split(&FrameSource::SavedContext, now, &mut unused);
        receiver.end_session(&name.key.origin(&name.node), now, &mut admission);
    }

    fn split<'a>(
        &'a mut self,
        source: &'a FrameSource<P>,
        now: Now,
        batch: &'a mut Batch,
    ) -> (&'a mut Receiver, Admission<'a, P>) {
        let Self { receiver, fleet, counts, keys, .. } = self;
        let (keys, outcome) = (keys.as_ref(), Outcome::default());
        (receiver, Admission { fleet, batch, counts, keys, source, now, outcome })
    }
}

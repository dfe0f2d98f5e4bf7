//! Running frames through the receiver and the admission, from links, segments and saved context.

use emberwire_core::receive::Fate;
use emberwire_host::NoteReader;
use emberwire_host::{Disk, Error, Keys, Now, Receiver, ReceiverOptions};

use super::admission::{Admission, FrameSource, Outcome};
use super::fleet::{Fleet, SessionKey};
use super::options::{Counts, Options};
use crate::store::{Batch, Scanned, Scanner, Segment};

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
    /// Ready to [`replay`](Self::replay). Before frames from links, it needs to [`restart`](Self::restart).
    pub fn new(fleet: Fleet<P>, options: &Options) -> Self {
        Self {
            receiver: receiver(options.keys.clone(), false, true),
            fleet,
            counts: Counts::default(),
            keys: options.keys.clone(),
            compilations: options.records && options.compilations,
        }
    }

    pub fn take(
        &mut self,
        frame: &[u8],
        source: &FrameSource<P>,
        now: Now,
        to: &mut Batch,
    ) -> (Fate, Outcome) {
        let (receiver, mut admission) = self.split(source, now, to);
        // What a session sent before this receiver met it may well be in the store.
        receiver.set_joining(true);
        let fate = receiver.handle_frame_with(frame, now, &mut admission);
        let outcome = admission.outcome;
        outcome.changed.iter().for_each(|key| self.review(key, now));
        (fate, outcome)
    }

    /// Enters a segment's frames in the ledgers, as far as it can be read.
    pub fn replay(&mut self, disk: &impl Disk, segment: &Segment, now: Now) -> Result<(), Error> {
        let (mut scanner, mut notes) = (Scanner::new(segment.clone()), NoteReader::default());
        loop {
            match scanner.next(disk) {
                Ok(Scanned::Frame(frame)) if notes.take(frame, &mut self.receiver) => {
                    notes.check(&segment.name)?
                }
                Ok(Scanned::Frame(frame)) => {
                    self.take_stored(frame, &FrameSource::Segment, notes.date(now))
                }
                Ok(Scanned::Damaged) => {}
                Ok(Scanned::End) | Err(_) => break,
            }
        }
        self.fleet.each_busy(|_, account| account.commit());
        self.fleet.clear_busy();
        self.sweep(now);
        Ok(())
    }

    /// Goes on with a new receiver, which knows the sessions in `earlier` and the present ones, as
    /// far as the keys now let them in.
    pub fn restart(&mut self, mut earlier: Vec<u8>, now: Now) {
        earlier.append(&mut self.fleet.take_contexts());
        let counted = (self.counts, *self.receiver.stats());
        self.receiver = receiver(self.keys.clone(), self.compilations, false);
        let mut notes = NoteReader::default();
        for coded in earlier.split_mut(|&byte| byte == 0) {
            let Ok(len @ 1..) = cobs::decode_in_place(coded) else { continue };
            if !notes.take(&coded[..len], &mut self.receiver) {
                self.take_stored(&coded[..len], &FrameSource::SavedContext, notes.date(now));
            }
        }
        self.counts = counted.0;
        self.receiver.resume(counted.1);
    }

    /// Ends the sessions that are over a limit of time or memory.
    pub fn sweep(&mut self, now: Now) {
        self.fleet.sweep(now.wall).iter().for_each(|key| self.end(key, now));
    }

    /// Takes a frame that has been stored and handed out before.
    fn take_stored(&mut self, frame: &[u8], source: &FrameSource<P>, now: Now) {
        self.take(frame, source, now, &mut Batch::default());
        while self.receiver.pop_event().is_some() {}
    }

    fn review(&mut self, (name, session): &SessionKey, now: Now) {
        let Some(node) = self.fleet.nodes.get_mut(name) else { return };
        if let Some(context) = node.sessions.iter_mut().rfind(|it| it.session == *session) {
            let origin = context.origin(name);
            let decoder = self.receiver.decoder(&origin);
            context.retain_keyframes(|epoch| {
                decoder.is_some_and(|it| it.holds_keyframe(&origin, epoch))
            });
        }
        if let Some(surplus) = node.surplus_session() {
            self.end(&(name.clone(), surplus), now);
        }
    }

    fn end(&mut self, (name, session): &SessionKey, now: Now) {
        let mut sessions = self.fleet.nodes.get(name).into_iter().flat_map(|node| &node.sessions);
        if let Some(origin) = sessions.find(|it| it.session == *session).map(|it| it.origin(name)) {
            let mut unused = Batch::default();
            let (receiver, mut admission) =
                self.split(&FrameSource::SavedContext, now, &mut unused);
            receiver.end_session(&origin, now, &mut admission);
        }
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

//! One ledger, its state at the last commit, and where its acknowledgements go.

use emberwire_core::delivery::{Entered, Ledger};
use emberwire_core::{Origin, Role, SessionId, SpoolId};
use emberwire_host::{Heap, Receiver};
use serde::{Deserialize, Serialize};

/// Frames after which a sender's window may be running out, so that it is answered early.
const URGENT_FRAMES: u32 = 64;
/// Most bytes in an acknowledgement: enough for a full ledger.
const MAX_ACK: usize = 512;

/// What a ledger's numbers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Subject {
    /// The frames of a spool, across its sessions.
    Generation(u64),
    /// The frames of a session without a spool. The ledger is only a replay window.
    Session(u64),
}

impl Subject {
    pub fn of(origin: &Origin<'_>) -> Self {
        origin.spool.map_or(Self::Session(origin.session.0), |id| Self::Generation(id.generation))
    }
}

/// A ledger as it is saved: its floor, then the lengths of each hole and of the range behind it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedLedger(u64, Vec<(u64, u64)>);

impl SavedLedger {
    fn of(ledger: &Ledger<Heap>) -> Self {
        let ranges = ledger.ranges().scan(ledger.floor(), |last, range| {
            Some((range.start - std::mem::replace(last, range.end), range.end - range.start))
        });
        Self(ledger.floor(), ranges.collect())
    }

    fn ledger(&self) -> Ledger<Heap> {
        let (mut ledger, mut end) = (Ledger::new(), self.0);
        ledger.raise_floor(end);
        for &(hole, len) in &self.1 {
            let start = end.saturating_add(hole);
            end = start.saturating_add(len);
            ledger.enter_range(start..end);
        }
        ledger
    }
}

struct Address<P> {
    peer: P,
    /// Valid bytes that came from there, less those that went there.
    credit: usize,
}

struct Reply<P> {
    /// The session of the highest boot: the only one whose sender is running.
    session: SessionId,
    spool: SpoolId,
    address: Option<Address<P>>,
    /// The highest number that came on a link.
    highest: u64,
    /// Frames since the last acknowledgement.
    waiting: u32,
}

pub(super) struct Account<P> {
    pub subject: Subject,
    ledger: Ledger<Heap>,
    /// The ledger at the last commit, if it may have changed since.
    committed: Option<SavedLedger>,
    reply: Option<Box<Reply<P>>>,
}

impl<P: Clone + PartialEq> Account<P> {
    pub fn new(subject: Subject, saved: &SavedLedger) -> Self {
        Self { subject, ledger: saved.ledger(), committed: None, reply: None }
    }

    pub fn snapshot(&self) -> SavedLedger {
        SavedLedger::of(&self.ledger)
    }

    /// Enters a frame. One that raises the floor is new, whether or not its own number finds room.
    pub fn enter(&mut self, origin: &Origin<'_>, counter: u32, role: Role) -> Entered {
        self.committed.get_or_insert_with(|| SavedLedger::of(&self.ledger));
        let Some(spool) = origin.spool else { return self.ledger.enter_sliding(counter.into()) };
        match role {
            Role::Floor(floor) if floor > self.ledger.floor() => {
                self.ledger.raise_floor(floor);
                self.ledger.enter(spool.number(counter));
                Entered::New
            }
            _ => self.ledger.enter(spool.number(counter)),
        }
    }

    /// Whether the sender may still send frames of this session again, and its context with them.
    pub fn awaits(&self, origin: &Origin<'_>) -> bool {
        origin.spool.is_some_and(|spool| self.ledger.floor() <= spool.number(u32::MAX))
    }

    /// Whether a frame is known to be missing.
    pub fn has_hole(&self) -> bool {
        self.ledger.ranges().next().is_some()
    }

    /// NoteReader a session that acknowledgements could be written for.
    pub fn meet(&mut self, origin: &Origin<'_>) {
        let (session, Some(spool)) = (origin.session, origin.spool) else { return };
        let new = || Box::new(Reply { session, spool, address: None, highest: 0, waiting: 0 });
        let reply = self.reply.get_or_insert_with(new);
        if spool.boot > reply.spool.boot {
            (reply.session, reply.spool) = (session, spool);
        }
    }

    /// Whether acknowledgements are written for this session.
    pub fn answers(&self, session: SessionId) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.session == session)
    }

    /// NoteReader a frame that is to be acknowledged, and where it came from if that can be answered.
    /// Returns whether that should be soon.
    pub fn owe(&mut self, from: Option<&P>, bytes: usize, number: u64, entered: Entered) -> bool {
        let Some(reply) = &mut self.reply else { return false };
        reply.waiting = reply.waiting.saturating_add(1);
        // Anyone can repeat an old frame, so only a new one moves the address.
        let is_new =
            entered == Entered::New || entered == Entered::Untracked && number > reply.highest;
        reply.highest = reply.highest.max(number);
        match (from, &mut reply.address) {
            (Some(peer), Some(address)) if address.peer == *peer => {
                address.credit = address.credit.saturating_add(bytes);
            }
            (Some(peer), address) if is_new || address.is_none() => {
                *address = Some(Address { peer: peer.clone(), credit: bytes });
            }
            _ => {}
        }
        self.is_urgent()
    }

    pub fn is_urgent(&self) -> bool {
        self.reply.as_ref().is_some_and(|it| it.waiting >= URGENT_FRAMES && it.address.is_some())
    }

    /// All that was entered is on disk.
    pub fn commit(&mut self) {
        self.committed = None;
    }

    /// What was entered since the last commit never reached the disk.
    pub fn roll_back(&mut self) {
        if let Some(committed) = self.committed.take() {
            self.ledger = committed.ledger();
        }
        self.reply.iter_mut().for_each(|reply| reply.waiting = 0);
    }

    /// Gives up the holes of a session that has ended, so that it takes next to no room.
    pub fn close(&mut self) {
        let end = self.ledger.ranges().next_back().map_or(self.ledger.floor(), |last| last.end);
        self.ledger = SavedLedger(end, Vec::new()).ledger();
    }

    /// The acknowledgement that is owed, as far as the address has credit. Call it after a commit.
    pub fn acknowledge(&mut self, node: &str, receiver: &Receiver) -> Option<(P, Vec<u8>)> {
        let reply = self.reply.as_mut().filter(|reply| reply.waiting > 0)?;
        reply.waiting = 0;
        let origin = Origin::new(node, reply.session).spooled(reply.spool);
        let address = reply.address.as_mut()?;
        let buffer = &mut [0; MAX_ACK][..address.credit.min(MAX_ACK)];
        let ack = receiver.decoder(&origin)?.write_ack(&origin, &self.ledger, buffer)?;
        address.credit -= ack.len();
        Some((address.peer.clone(), ack.to_vec()))
    }
}

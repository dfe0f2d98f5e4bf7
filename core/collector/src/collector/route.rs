//! A route: one peer address under one spool generation, and the sessions that it has delivered.

use emberwire_core::Millis;

use super::schedule::{RouteId, Urgency};
use super::session::SessionKey;

/// Most sessions that a route remembers.
const MAX_SESSIONS: usize = 32;
/// A route is [`Urgency::Busy`] from this many unanswered bytes.
const BUSY_BYTES: usize = 1_000;
/// A route is [`Urgency::Bulk`] from this many unanswered bytes, or this many frames.
const BULK_BYTES: usize = 16_000;
const BULK_FRAMES: usize = 64;

/// A session whose frames came on a route.
#[derive(Clone, Copy)]
pub(super) struct Delivered {
    pub key: SessionKey,
    /// The rounds in which its first frame and its latest frame came.
    first_round: u64,
    last_round: u64,
    /// Whether it has sent a new floor since a session with a higher boot last appeared or sent
    /// one. Floors are never spooled, so only a session that is running sends them.
    sent_floor: bool,
}

impl Delivered {
    /// Whether this session has been heard since `other` appeared on the route.
    fn heard_since(&self, other: &Self) -> bool {
        self.last_round >= other.first_round
    }
}

/// The last frame that was new on a route, whose delay acknowledgements state.
#[derive(Clone, Copy)]
pub(super) struct NewestFrame {
    pub number: u64,
    pub arrived: Millis,
}

/// What has come since a route's last answer.
#[derive(Default)]
pub(super) struct Unanswered {
    frames: usize,
    bytes: usize,
    /// The time for which the route is in the schedule.
    pub due: Option<Millis>,
}

impl Unanswered {
    /// Counts a frame, and returns how soon it is to be answered.
    pub fn add(&mut self, bytes: usize, is_repair: bool) -> Urgency {
        self.frames += 1;
        self.bytes += bytes;
        if self.frames >= BULK_FRAMES || self.bytes >= BULK_BYTES {
            Urgency::Bulk
        } else if self.bytes >= BUSY_BYTES {
            Urgency::Busy
        } else if is_repair {
            Urgency::Repair
        } else {
            Urgency::Ordinary
        }
    }
}

pub(super) struct Route<P> {
    pub id: RouteId,
    pub peer: P,
    /// The session whose frame created the route. It gives the route its generation.
    pub opened_by: SessionKey,
    /// The valid bytes that came from the peer, less those that went to it. This keeps anyone from
    /// using the collector to amplify traffic.
    pub allowance: usize,
    /// Whether the last acknowledgement was cut short to fit the allowance.
    pub was_cut: bool,
    pub heard: Millis,
    pub newest: Option<NewestFrame>,
    pub unanswered: Unanswered,
    /// The session that was heard longest ago comes first.
    sessions: Vec<Delivered>,
    /// How often the route has been answered.
    round: u64,
}

impl<P: PartialEq> Route<P> {
    pub fn new(id: RouteId, peer: P, opened_by: SessionKey, heard: Millis) -> Self {
        Self {
            id,
            peer,
            opened_by,
            allowance: 0,
            was_cut: false,
            heard,
            newest: None,
            unanswered: Unanswered::default(),
            sessions: Vec::new(),
            round: 0,
        }
    }

    /// Whether this is the route for a frame of that session from that peer.
    pub fn carries(&self, key: SessionKey, peer: &P) -> bool {
        self.opened_by.generation == key.generation && self.peer == *peer
    }

    /// Notes that a frame of this session came from the route's peer.
    pub fn hear(&mut self, key: SessionKey, is_new_floor: bool) {
        let place = self.sessions.iter().rposition(|session| session.key == key);
        if place.is_none() || is_new_floor {
            // The floor of an earlier run may only have been late.
            for lower in self.sessions.iter_mut().filter(|session| session.key.boot < key.boot) {
                lower.sent_floor = false;
            }
        }
        match place {
            Some(at) => self.sessions[at..].rotate_left(1),
            None => self.add(key),
        }
        if let Some(session) = self.sessions.last_mut() {
            session.last_round = self.round;
            session.sent_floor |= is_new_floor;
        }
    }

    fn add(&mut self, key: SessionKey) {
        if self.sessions.len() == MAX_SESSIONS {
            let is_running = self.is_running();
            let oldest_backlog = self.sessions.iter().position(|session| !is_running(session));
            self.sessions.remove(oldest_backlog.unwrap_or(0));
        }
        let (first_round, last_round) = (self.round, self.round);
        self.sessions.reserve_exact(1);
        self.sessions.push(Delivered { key, first_round, last_round, sent_floor: false });
    }

    /// The test for a session whose sender is taken to be running. That is one with the highest
    /// boot, or a lower one that sends floors, as a restored spool or a clone does.
    fn is_running(&self) -> impl Fn(&Delivered) -> bool + use<P> {
        let highest = self.sessions.iter().map(|session| session.key.boot).max();
        move |session| session.sent_floor || Some(session.key.boot) == highest
    }

    /// The sessions to which acknowledgements are addressed, the one that was heard last first.
    pub fn running(&self) -> impl Iterator<Item = &Delivered> {
        let is_running = self.is_running();
        self.sessions.iter().rev().filter(move |session| is_running(session))
    }

    /// Whether a later session is sending this session's frames from its spool.
    pub fn is_backlog(&self, key: SessionKey) -> bool {
        self.running().all(|running| running.key.boot > key.boot)
    }

    /// The running sessions that have been heard since this session appeared on the route. Any
    /// other may be left over from before a spool was restored.
    pub fn running_beside(&self, key: SessionKey) -> impl Iterator<Item = SessionKey> {
        let session = self.sessions.iter().find(|session| session.key == key);
        let is_beside =
            move |running: &&Delivered| session.is_some_and(|it| running.heard_since(it));
        self.running().filter(is_beside).map(|running| running.key)
    }

    /// The earlier sessions that an acknowledgement for `running` speaks for, in order of boot.
    ///
    /// A number in an acknowledgement names a boot and no session. So a boot is left out if two
    /// sessions share it. A session that has not been heard since `running` appeared is left out
    /// too, because a restored spool may hold another session under its boot.
    pub fn backlog_of(&self, running: &Delivered) -> Vec<SessionKey> {
        let earlier = self
            .sessions
            .iter()
            .filter(|session| session.key.boot < running.key.boot && session.heard_since(running));
        let mut earlier: Vec<_> = earlier.map(|session| session.key).collect();
        earlier.sort_unstable();
        let boots = earlier.chunk_by(|a, b| a.boot == b.boot);
        boots.filter(|sessions| sessions.len() == 1).map(|sessions| sessions[0]).collect()
    }

    /// Starts the next round, once the answer to this one is prepared.
    pub fn answered(&mut self) {
        self.unanswered = Unanswered::default();
        self.round += 1;
    }
}

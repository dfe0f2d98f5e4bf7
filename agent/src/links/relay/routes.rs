//! The ways on which a node's frames have come, and the acknowledgement that each is owed.

use std::time::Instant;

use emberwire_core::MAX_FRAME;
use emberwire_core::delivery::{AckDelay, Extensions, Feedback, Ledger};
use emberwire_host::udp::Remote;
use emberwire_host::{Heap, Receiver};

use super::history::History;
use super::session::{SessionKey, covered};

/// Most routes of one node, and most sessions that a route remembers.
const MAX_ROUTES: usize = 16;
const MAX_SESSIONS: usize = 64;

/// Where a frame came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    /// The link's place among those that are relayed.
    pub link: usize,
    pub remote: Option<Remote>,
}

/// A frame that calls for an acknowledgement.
pub struct Heard {
    pub key: SessionKey,
    pub bytes: usize,
    /// Its number in its spool, if it is new.
    pub new_number: Option<u64>,
    pub is_new_floor: bool,
}

/// A session whose frames came on a route.
struct Delivered {
    key: SessionKey,
    /// The rounds in which its first frame and its latest frame came.
    first_round: u64,
    last_round: u64,
    /// Whether it has sent a floor since a later boot appeared, as only a running session does.
    sent_floor: bool,
}

struct Route {
    peer: Peer,
    /// The valid bytes that came from the peer, less those that went to it. This keeps anyone from
    /// using the relay to amplify traffic.
    allowance: usize,
    /// The number of the last new frame, and when it came.
    newest: Option<(u64, Instant)>,
    /// The session that was heard longest ago comes first.
    sessions: Vec<Delivered>,
}

/// What one acknowledgement is to say. Frames that arrive before it is written do not change it.
pub struct Answer {
    pub peer: Peer,
    addressee: SessionKey,
    numbers: Ledger<Heap>,
    newest: Option<(u64, Instant)>,
}

#[derive(Default)]
pub struct Routes {
    /// The route that was heard longest ago comes first.
    routes: Vec<Route>,
    /// How often answers have been composed.
    round: u64,
}

/// Moves the item that `is_wanted` to the end, or adds a `new` one in place of the oldest.
fn touch<T>(
    list: &mut Vec<T>,
    limit: usize,
    is_wanted: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    let item = list.iter().rposition(is_wanted).map_or_else(new, |at| list.remove(at));
    if list.len() == limit {
        list.remove(0);
    }
    list.push(item);
    list.last_mut().expect("an item was pushed")
}

impl Routes {
    pub fn hear(&mut self, peer: Peer, frame: &Heard) {
        let new_route = || Route { peer, allowance: 0, newest: None, sessions: Vec::new() };
        let route = touch(&mut self.routes, MAX_ROUTES, |route| route.peer == peer, new_route);
        route.allowance = route.allowance.saturating_add(frame.bytes);
        route.newest = frame.new_number.map(|number| (number, Instant::now())).or(route.newest);

        let (key, round) = (frame.key, self.round);
        if route.sessions.iter().all(|session| session.key != key) {
            let earlier = route.sessions.iter_mut().filter(|session| session.key.precedes(key));
            earlier.for_each(|session| session.sent_floor = false);
        }
        let new = || Delivered { key, first_round: round, last_round: round, sent_floor: false };
        let session = touch(&mut route.sessions, MAX_SESSIONS, |it| it.key == key, new);
        session.last_round = round;
        session.sent_floor |= frame.is_new_floor;
    }

    /// The answers to all that was heard since the last call. They may leave once `history` is on
    /// the disk.
    pub fn compose(&mut self, history: &History) -> Vec<Answer> {
        let mut answers = Vec::new();
        for route in &self.routes {
            for running in route.sessions.iter().rev().filter(|it| route.is_owed(it, self.round)) {
                let (peer, addressee, newest) = (route.peer, running.key, route.newest);
                let numbers = route.numbers_for(running, history);
                answers.push(Answer { peer, addressee, numbers, newest });
            }
        }
        self.round += 1;
        answers
    }

    /// Writes an acknowledgement, as far as its route's allowance goes.
    pub fn write(&mut self, answer: &Answer, node: &str, receiver: &Receiver) -> Option<Vec<u8>> {
        let route = self.routes.iter_mut().find(|route| route.peer == answer.peer)?;
        let delay = answer.newest.and_then(|(number, arrived)| {
            AckDelay::new(number, arrived.elapsed().as_millis().try_into().ok()?)
        });
        let feedback = Feedback::new(Extensions::SESSION_LEDGERS, delay);
        let origin = answer.addressee.origin(node);
        let buffer = &mut [0; MAX_FRAME][..route.allowance.min(MAX_FRAME)];
        let ack = receiver.decoder(&origin)?.write_ack_with(
            &origin,
            &answer.numbers,
            feedback,
            buffer,
        )?;
        route.allowance -= ack.len();
        Some(ack.into())
    }
}

impl Route {
    /// Whether a session is running, and it or its backlog was heard in this round.
    fn is_owed(&self, session: &Delivered, round: u64) -> bool {
        let has_successor = self.sessions.iter().any(|other| session.key.precedes(other.key));
        let mut heard = self.sessions.iter().filter(|other| other.last_round == round);
        (session.sent_floor || !has_successor)
            && heard.any(|other| other.key == session.key || other.key.precedes(session.key))
    }

    /// The floor that a running session has announced, its ledger, and the ledgers of its backlog.
    ///
    /// A number names a boot and no session. So a boot is left out if two sessions share it, or if it
    /// has not been heard since `running` appeared: a restored spool may hold another session there.
    fn numbers_for(&self, running: &Delivered, history: &History) -> Ledger<Heap> {
        let is_backlog =
            |it: &&Delivered| it.key.precedes(running.key) && it.last_round >= running.first_round;
        let mut earlier: Vec<_> =
            self.sessions.iter().filter(is_backlog).map(|it| it.key).collect();
        earlier.sort_unstable_by_key(|key| key.number(0));
        let boots = earlier.chunk_by(|a, b| a.spool() == b.spool());
        let keys = boots.filter(|keys| keys.len() == 1).map(|keys| keys[0]).chain([running.key]);

        let mut numbers = Ledger::new();
        numbers.raise_floor(history.session(running.key).map_or(0, |it| it.announced_floor));
        for session in keys.filter_map(|key| history.session(key)) {
            for counters in covered(&session.ledger) {
                let key = session.key;
                if !numbers.enter_range(key.number(counters.start)..key.number(counters.end)) {
                    return numbers;
                }
            }
        }
        numbers
    }
}

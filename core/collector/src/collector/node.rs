//! The sessions, generations and routes under one node name, and what a frame does to them.

use std::sync::Arc;

use emberwire_core::delivery::{Entered, Ledger};
use emberwire_core::{Millis, Role};

use super::generation::Generation;
use super::ledger;
use super::route::{NewestFrame, Route};
use super::schedule::{RouteId, Schedule};
use super::session::{SessionKey, StoredSession};

/// Most session ledgers under one name, and most generations.
pub(super) const MAX_LEDGERS: usize = 4096;
/// Most routes that one session may have opened: one for each link, and some that a NAT has left.
const ROUTES_PER_SESSION: usize = 8;
/// Most routes under one name.
const MAX_ROUTES: usize = 4096;

/// A frame that has passed its check and has a counter.
pub(super) struct Incoming<'a, P> {
    pub key: SessionKey,
    pub counter: u32,
    pub role: Role,
    pub len: usize,
    /// Where it came from, if that is known and can be answered.
    pub peer: Option<&'a P>,
    pub arrived: Millis,
}

/// What the ledger and the routes made of an [`Incoming`] frame.
#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub entered: Entered,
    /// Whether a frame with a higher counter came before it.
    is_late: bool,
    /// The route on which it came, if that route exists.
    route: Option<RouteId>,
}

/// Everything that is kept under one name, which hundreds of clones may share.
pub(super) struct Node<P> {
    pub name: Arc<str>,
    pub heard: Millis,
    /// Sorted by key.
    pub sessions: Vec<StoredSession>,
    /// Sorted by id.
    pub generations: Vec<Generation>,
    /// Sorted by id.
    pub routes: Vec<Route<P>>,
}

/// Inserts an item. Most nodes have one of each kind, so a short list gets no spare room.
fn insert<T>(list: &mut Vec<T>, at: usize, item: T) {
    if list.len() < 4 {
        list.reserve_exact(1);
    }
    list.insert(at, item);
}

impl<P: Clone + PartialEq> Node<P> {
    pub fn new(name: Arc<str>, heard: Millis) -> Self {
        Self { name, heard, sessions: Vec::new(), generations: Vec::new(), routes: Vec::new() }
    }

    pub fn session(&self, key: SessionKey) -> Option<&StoredSession> {
        self.sessions.get(self.find_session(key).ok()?)
    }

    pub fn session_mut(&mut self, key: SessionKey) -> Option<&mut StoredSession> {
        let at = self.find_session(key).ok()?;
        self.sessions.get_mut(at)
    }

    /// The generation of a session's spool.
    pub fn generation(&self, key: SessionKey) -> Option<&Generation> {
        self.generations.get(self.find_generation(key.generation?).ok()?)
    }

    pub fn generation_mut(&mut self, key: SessionKey) -> Option<&mut Generation> {
        let at = self.find_generation(key.generation?).ok()?;
        self.generations.get_mut(at)
    }

    pub fn route(&self, id: RouteId) -> Option<&Route<P>> {
        self.routes.get(self.find_route(id)?)
    }

    pub fn route_mut(&mut self, id: RouteId) -> Option<&mut Route<P>> {
        let at = self.find_route(id)?;
        self.routes.get_mut(at)
    }

    fn find_session(&self, key: SessionKey) -> Result<usize, usize> {
        self.sessions.binary_search_by_key(&key, |session| session.key)
    }

    fn find_generation(&self, id: u64) -> Result<usize, usize> {
        self.generations.binary_search_by_key(&id, |generation| generation.id)
    }

    fn find_route(&self, id: RouteId) -> Option<usize> {
        self.routes.binary_search_by_key(&id, |route| route.id).ok()
    }

    /// The sessions that a decoder knows.
    pub fn open_sessions(&self) -> impl Iterator<Item = &StoredSession> {
        self.sessions.iter().filter(|session| session.is_open())
    }

    /// Notes that a session was heard.
    pub fn hear(&mut self, key: SessionKey, now: Millis) {
        self.heard = now;
        if let Some(session) = self.session_mut(key) {
            session.heard = now;
        }
        if let Some(generation) = self.generation_mut(key) {
            generation.heard = now;
        }
    }

    /// Gives a session a ledger, unless it has one.
    pub fn add_session(&mut self, key: SessionKey, now: Millis) {
        if self.session(key).is_some() {
            return;
        }
        self.forget_ledgers(MAX_LEDGERS - 1);
        if let Some(id) = key.generation
            && let Err(at) = self.find_generation(id)
        {
            insert(&mut self.generations, at, Generation::new(id, now));
        }
        let same_boot =
            |it: &StoredSession| (it.key.generation, it.key.boot) == (key.generation, key.boot);
        let ledger = match self.generation(key).zip(key.spool()) {
            Some((generation, spool)) if !self.sessions.iter().any(same_boot) => {
                generation.seed(spool)
            }
            _ => Ledger::new(),
        };
        let at = self.sessions.partition_point(|session| session.key < key);
        insert(&mut self.sessions, at, StoredSession::new(key, ledger, now));
    }

    /// Enters a frame in its session's ledger, and if it is new there, in the merged ledger.
    pub fn enter(&mut self, frame: &Incoming<'_, P>) -> Option<Receipt> {
        let route = self.route_of(frame).map(|route| route.id);
        let counter = u64::from(frame.counter);
        let session = self.session_mut(frame.key)?;
        let is_late = counter < ledger::end(&session.ledger);
        let mut entered = session.enter(frame.counter, frame.role);
        let Some(spool) = frame.key.spool() else {
            return Some(Receipt { entered, is_late, route });
        };

        // The ledger is full, but the sender will never fill the holes below its floor. They are
        // given up only now, and no further than needed, because a clone may still fill them.
        if entered == Entered::Untracked
            && let Some(route) = route.and_then(|id| self.route(id))
            && let Some(floor) = self.floors(route.running_beside(frame.key), frame.key).max()
        {
            let session = self.session_mut(frame.key)?;
            session.ledger.raise_floor(ledger::counters_below(floor, spool).min(counter));
            entered = session.ledger.enter(counter);
        }
        if entered == Entered::New {
            let merged = &mut self.generation_mut(frame.key)?.merged;
            if let Role::Floor(floor) = frame.role {
                merged.raise_floor(floor);
            }
            merged.enter(spool.number(frame.counter));
        }
        Some(Receipt { entered, is_late, route })
    }

    /// Whether the sender may still send frames of this session, which then need its context.
    pub fn is_awaited(&self, key: SessionKey, receipt: Receipt) -> bool {
        let route = receipt.route.and_then(|id| self.route(id));
        let running = route.into_iter().flat_map(Route::running).map(|running| running.key);
        let floor = self.floors(running, key).min();
        let floor = floor.or_else(|| Some(self.generation(key)?.merged.floor()));
        floor.zip(key.spool()).is_some_and(|(floor, spool)| floor <= spool.number(u32::MAX))
    }

    /// Whether frames of this session are known to be missing, or may be missing at its end.
    pub fn lacks_frames(&self, key: SessionKey, receipt: Receipt) -> bool {
        self.session(key).is_some_and(|session| ledger::has_hole(&session.ledger))
            || self.generation(key).is_some_and(|generation| ledger::has_hole(&generation.merged))
            || receipt.route.and_then(|id| self.route(id)).is_some_and(|it| it.is_backlog(key))
    }

    /// The floors that were announced by those of `running` that can have frames of `key`.
    fn floors(
        &self,
        running: impl Iterator<Item = SessionKey>,
        key: SessionKey,
    ) -> impl Iterator<Item = u64> {
        let senders = running.filter(move |running| running.boot >= key.boot);
        senders.filter_map(|sender| Some(self.session(sender)?.announced_floor))
    }

    /// Counts a frame from a link for the route that is to answer it, and schedules that answer.
    pub fn owe_answer(
        &mut self,
        frame: &Incoming<'_, P>,
        receipt: Receipt,
        schedule: &mut Schedule,
    ) {
        let Some(spool) = frame.key.spool() else { return };
        let Some(session) = self.session_mut(frame.key) else { return };
        // A frame that found no room in the ledger is known to be new only if it is the highest.
        let is_new = receipt.entered == Entered::New
            || receipt.entered == Entered::Untracked && frame.counter > session.highest_counter;
        session.highest_counter = session.highest_counter.max(frame.counter);
        let latest = session.latest_route.filter(|&id| self.route(id).is_some());

        // Anyone can repeat an old frame, so a repeat opens a route only for a session without one.
        let own_route = receipt.route.or_else(|| {
            let peer = frame.peer.filter(|_| is_new || latest.is_none())?;
            Some(self.open_route(schedule.new_route_id(), peer.clone(), frame))
        });
        if own_route.is_some()
            && (is_new || latest.is_none())
            && let Some(session) = self.session_mut(frame.key)
        {
            session.latest_route = own_route;
        }
        let Some(at) = own_route.or(latest).and_then(|id| self.find_route(id)) else { return };
        let route = &mut self.routes[at];
        if own_route.is_some() {
            route.heard = frame.arrived;
            route.allowance = route.allowance.saturating_add(frame.len);
            route.hear(frame.key, is_new && matches!(frame.role, Role::Floor(_)));
            if receipt.entered == Entered::New {
                let number = spool.number(frame.counter);
                route.newest = Some(NewestFrame { number, arrived: frame.arrived });
            }
        }
        let is_repair =
            receipt.entered != Entered::New || receipt.is_late || route.is_backlog(frame.key);
        let due = route.unanswered.add(frame.len, is_repair).due(frame.arrived);
        if route.unanswered.due.is_none_or(|scheduled| due < scheduled) {
            schedule.set(&self.name, route.id, route.unanswered.due.replace(due), due);
        }
    }

    fn route_of(&self, frame: &Incoming<'_, P>) -> Option<&Route<P>> {
        let peer = frame.peer.filter(|_| frame.key.generation.is_some())?;
        let likeliest = self.session(frame.key)?.latest_route.and_then(|id| self.route(id));
        likeliest.into_iter().chain(&self.routes).find(|route| route.carries(frame.key, peer))
    }

    fn open_route(&mut self, id: RouteId, peer: P, frame: &Incoming<'_, P>) -> RouteId {
        let own = || self.routes.iter().filter(|route| route.opened_by == frame.key);
        let surplus = if own().count() >= ROUTES_PER_SESSION {
            own().min_by_key(|route| route.heard)
        } else if self.routes.len() >= MAX_ROUTES {
            self.routes.iter().min_by_key(|route| route.heard)
        } else {
            None
        };
        if let Some(surplus) = surplus.map(|route| route.id) {
            self.routes.retain(|route| route.id != surplus);
        }
        let end = self.routes.len();
        insert(&mut self.routes, end, Route::new(id, peer, frame.key, frame.arrived));
        id
    }

    /// The open sessions that have to end so that `keep` are left: those that were silent longest.
    pub fn surplus_sessions(&self, keep: usize) -> Vec<SessionKey> {
        if self.sessions.len() <= keep {
            return Vec::new();
        }
        let open = self.open_sessions().map(|session| (session.heard, session.key));
        oldest(open.collect(), self.open_sessions().count().saturating_sub(keep))
    }

    /// Forgets the ended sessions and the unused generations that were silent longest, until `keep`
    /// of each are left or only those in use.
    pub fn forget_ledgers(&mut self, keep: usize) {
        if let surplus @ 1.. = self.sessions.len().saturating_sub(keep) {
            let ended = self.sessions.iter().filter(|session| !session.is_open());
            let forgotten = oldest(ended.map(|it| (it.heard, it.key)).collect(), surplus);
            for &key in &forgotten {
                if let Some(generation) = self.generation_mut(key) {
                    generation.watermark = generation.watermark.max(Some(key.boot));
                }
            }
            self.sessions.retain(|session| forgotten.binary_search(&session.key).is_err());
        }
        if let surplus @ 1.. = self.generations.len().saturating_sub(keep) {
            let unused = self.generations.iter().filter(|generation| {
                let id = Some(generation.id);
                self.sessions.binary_search_by_key(&id, |session| session.key.generation).is_err()
            });
            let forgotten = oldest(unused.map(|it| (it.heard, it.id)).collect(), surplus);
            self.generations.retain(|generation| forgotten.binary_search(&generation.id).is_err());
        }
    }
}

/// The `count` keys with the earliest times, sorted by key.
fn oldest<K: Ord>(mut heard: Vec<(Millis, K)>, count: usize) -> Vec<K> {
    if count < heard.len() {
        heard.select_nth_unstable(count);
        heard.truncate(count);
    }
    let mut keys: Vec<_> = heard.into_iter().map(|(_, key)| key).collect();
    keys.sort_unstable();
    keys
}

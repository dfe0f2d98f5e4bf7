//! One session at the collector: which of its frames are stored, and its context while it is open.

use emberwire_core::delivery::{Entered, Ledger};
use emberwire_core::{Millis, Origin, Role, SessionId, SpoolId};
use emberwire_host::Heap;
use serde::{Deserialize, Serialize};

use super::context::SessionContext;
use super::ledger;
use super::schedule::RouteId;

/// Tells a session from the others of its node. Keys sort by generation, and then by boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct SessionKey {
    /// The generation of its spool, if it has one.
    pub generation: Option<u64>,
    /// Its boot, or 0 without a spool.
    pub boot: u32,
    pub id: u64,
}

impl SessionKey {
    pub fn of(origin: &Origin<'_>) -> Self {
        Self {
            generation: origin.spool.map(|spool| spool.generation),
            boot: origin.spool.map_or(0, |spool| spool.boot),
            id: origin.session.0,
        }
    }

    pub fn spool(self) -> Option<SpoolId> {
        self.generation.map(|generation| SpoolId { generation, boot: self.boot })
    }

    pub fn origin(self, node: &str) -> Origin<'_> {
        let origin = Origin::new(node, SessionId(self.id));
        self.spool().map_or(origin, |spool| origin.spooled(spool))
    }
}

/// A session that is open, or whose ledger is remembered.
pub(super) struct StoredSession {
    pub key: SessionKey,
    /// The counters of the frames that are stored. Without a spool it is only a replay window.
    pub ledger: Ledger<Heap>,
    /// The highest floor that this session has announced, as a number of its spool.
    pub announced_floor: u64,
    /// The highest counter that came on a link, whether or not the ledger had room for it.
    pub highest_counter: u32,
    pub heard: Millis,
    /// The route on which the session's last new frame came.
    pub latest_route: Option<RouteId>,
    /// The number of the commit for which the journal has saved this session.
    pub journaled_for: Option<u64>,
    /// The session has a context exactly as long as it is open, that is, known to a decoder.
    pub context: Option<Box<SessionContext>>,
}

impl StoredSession {
    pub fn new(key: SessionKey, ledger: Ledger<Heap>, heard: Millis) -> Self {
        Self {
            key,
            ledger,
            announced_floor: 0,
            highest_counter: 0,
            heard,
            latest_route: None,
            journaled_for: None,
            context: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.context.is_some()
    }

    /// Enters a frame. One that raises the floor is new, whether or not its own counter finds room.
    pub fn enter(&mut self, counter: u32, role: Role) -> Entered {
        let counter = u64::from(counter);
        match (self.key.spool(), role) {
            (None, _) => self.ledger.enter_sliding(counter),
            (Some(spool), Role::Floor(floor)) if floor > self.announced_floor => {
                self.announced_floor = floor;
                self.ledger.raise_floor(ledger::counters_below(floor, spool));
                self.ledger.enter(counter);
                Entered::New
            }
            (Some(_), _) => self.ledger.enter(counter),
        }
    }

    /// Drops the context. Without a spool no frame is sent again, so the holes are given up too.
    pub fn end(&mut self) {
        self.context = None;
        if self.key.generation.is_none() {
            let end = ledger::end(&self.ledger);
            self.ledger = Ledger::new();
            self.ledger.raise_floor(end);
        }
    }
}

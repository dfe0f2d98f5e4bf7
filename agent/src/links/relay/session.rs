//! One session of a relayed node: which of its frames were taken, and which records are missing.

use std::collections::VecDeque;
use std::ops::Range;

use emberwire_core::delivery::{Entered, Ledger};
use emberwire_core::{Catalog, Origin, Role, SessionId, SpoolId};
use emberwire_host::Heap;
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::context::Context;

/// Most undecodable frames that are remembered, so that their repeats go unacknowledged too.
const MAX_UNDECODABLE: usize = 1024;
/// How many numbers of a spool belong to each boot.
const NUMBERS_PER_BOOT: u64 = 1 << 32;

/// Tells a session from the others of its node.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionKey {
    pub id: u64,
    pub is_sealed: bool,
    /// The generation and the boot of its spool.
    spool: Option<(u64, u32)>,
}

impl SessionKey {
    pub fn of(origin: &Origin<'_>, is_sealed: bool) -> Self {
        let spool = origin.spool.map(|spool| (spool.generation, spool.boot));
        Self { id: origin.session.0, is_sealed, spool }
    }

    pub fn spool(self) -> Option<SpoolId> {
        self.spool.map(|(generation, boot)| SpoolId { generation, boot })
    }

    pub fn origin(self, node: &str) -> Origin<'_> {
        let origin = Origin::new(node, SessionId(self.id));
        self.spool().map_or(origin, |spool| origin.spooled(spool))
    }

    /// Whether this is an earlier boot of the spool of `other`.
    pub fn precedes(self, other: Self) -> bool {
        self.is_sealed == other.is_sealed
            && self.spool().zip(other.spool()).is_some_and(|(own, other)| {
                own.generation == other.generation && own.boot < other.boot
            })
    }

    /// The number that a counter of this session has in its spool.
    pub fn number(self, counter: u64) -> u64 {
        let first = self.spool().map_or(0, |spool| spool.number(0));
        first.saturating_add(counter.min(NUMBERS_PER_BOOT))
    }

    /// How many counters of this session lie below a number of its spool.
    pub fn counters_below(self, number: u64) -> u64 {
        number.saturating_sub(self.number(0)).min(NUMBERS_PER_BOOT)
    }

    /// Whether all numbers of this session lie below a floor.
    pub fn is_below(self, floor: u64) -> bool {
        self.counters_below(floor) == NUMBERS_PER_BOOT
    }
}

/// The order of the fields is part of the checkpoint's format.
#[derive(Serialize, Deserialize)]
pub struct RelayedSession {
    pub key: SessionKey,
    /// The counters of the frames that were taken, or that the sender has given up.
    #[serde(serialize_with = "save_ledger", deserialize_with = "load_ledger")]
    pub ledger: Ledger<Heap>,
    /// The highest floor that this session has announced, as a number of its spool.
    pub announced_floor: u64,
    /// The records that its catalogs count, and those that were passed on or reported as lost.
    sent: u64,
    pub accounted: u64,
    /// The counter of its closing catalog.
    closed_at: Option<u32>,
    /// Whether the session is acknowledged, and its end has yet to be accounted for.
    pub is_unsettled: bool,
    /// An acknowledged session has a context for as long as the decoder knows it.
    pub context: Option<Context>,
    #[serde(skip)]
    undecodable: VecDeque<u32>,
    /// For a session of an earlier run: where its frames would go on if none were lost meanwhile.
    #[serde(skip)]
    resumes_at: Option<u64>,
    /// For a session of an earlier run: whether no compile segment has begun in this run.
    #[serde(skip)]
    lacks_segment_start: bool,
}

/// All that a ledger covers, in order, beginning with the numbers below its floor.
pub fn covered(ledger: &Ledger<Heap>) -> impl Iterator<Item = Range<u64>> {
    std::iter::once(0..ledger.floor()).chain(ledger.ranges())
}

fn ledger_of(ranges: impl IntoIterator<Item = Range<u64>>) -> Ledger<Heap> {
    let mut ledger = Ledger::new();
    ranges.into_iter().for_each(|range| _ = ledger.enter_range(range));
    ledger
}

fn save_ledger<S: Serializer>(ledger: &Ledger<Heap>, serializer: S) -> Result<S::Ok, S::Error> {
    covered(ledger).collect::<Vec<_>>().serialize(serializer)
}

fn load_ledger<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Ledger<Heap>, D::Error> {
    Vec::<Range<u64>>::deserialize(deserializer).map(ledger_of)
}

/// A loss of `records`, or with 0 of an unknown number.
pub fn loss(cause: Cause, records: u64, detail: &str) -> Loss {
    Loss { cause: cause.into(), records, since: None, detail: detail.into() }
}

impl RelayedSession {
    pub fn new(key: SessionKey) -> Self {
        Self {
            key,
            ledger: Ledger::new(),
            announced_floor: 0,
            sent: 0,
            accounted: 0,
            closed_at: None,
            is_unsettled: false,
            context: None,
            undecodable: VecDeque::new(),
            resumes_at: None,
            lacks_segment_start: false,
        }
    }

    /// Notes that the session was read from a checkpoint.
    pub fn resume(&mut self) {
        (self.resumes_at, self.lacks_segment_start) = (Some(self.end()), true);
    }

    /// The counter behind the highest one in the ledger.
    pub fn end(&self) -> u64 {
        self.ledger.ranges().next_back().map_or(self.ledger.floor(), |last| last.end)
    }

    /// Enters a frame that its sender keeps until it is acknowledged. `floor` is the highest that a
    /// later session of its spool has announced.
    pub fn enter_acknowledged(&mut self, counter: u32, role: Role, floor: u64) -> Entered {
        if self.undecodable.contains(&counter) {
            return Entered::Untracked;
        }
        // A frame that raises the floor is new, whether or not its own counter finds room.
        if let Role::Floor(floor) = role
            && floor > self.announced_floor
        {
            self.announced_floor = floor;
            self.ledger.raise_floor(self.key.counters_below(floor));
            self.ledger.enter(counter.into());
            return Entered::New;
        }
        // The holes below another session's floor are given up only when there is no other room.
        if self.ledger.ranges().count() == Ledger::<Heap>::MAX_RANGES {
            self.ledger.raise_floor(self.key.counters_below(floor).min(counter.into()));
        }
        self.ledger.enter(counter.into())
    }

    /// Takes the frame that was entered last out of the ledger, because it could not be decoded.
    pub fn reject(&mut self, counter: u32) {
        let hole = u64::from(counter);
        let around = |range: Range<u64>| {
            [range.start..range.end.min(hole), range.start.max(hole + 1)..range.end]
        };
        self.ledger = ledger_of(covered(&self.ledger).flat_map(around).filter(|it| !it.is_empty()));
        if self.undecodable.len() == MAX_UNDECODABLE {
            self.undecodable.pop_front();
        }
        self.undecodable.push_back(counter);
    }

    pub fn note_catalog(&mut self, catalog: &Catalog<'_>, counter: u32) {
        let counts = [catalog.counts.samples, catalog.counts.records, catalog.counts.compilations];
        self.sent = self.sent.max(counts.into_iter().map(u64::from).sum());
        self.closed_at = self.closed_at.or(catalog.closed.then_some(counter));
    }

    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    /// Whether the session has closed, and nothing more of it can be delivered. A broken compile
    /// segment may still yield entries when the decoder gives it up.
    pub fn is_complete(&self) -> bool {
        self.closed_at.is_some_and(|counter| u64::from(counter) < self.ledger.floor())
            && (self.accounted >= self.sent || !self.context.as_ref().is_some_and(Context::has_log))
    }

    /// Counts the records that are missing as lost, and returns their number.
    pub fn take_missing(&mut self) -> u64 {
        let missing = self.sent.saturating_sub(self.accounted);
        self.accounted += missing;
        missing
    }

    /// What a restart of the relay has cost a sender that sends nothing twice, as far as a new frame
    /// with this role shows.
    pub fn loss_by_restart(&mut self, role: Role) -> Option<&'static str> {
        match role {
            Role::Fragment { starts_segment, .. } => {
                let is_lost = std::mem::take(&mut self.lacks_segment_start) && !starts_segment;
                is_lost.then_some(
                    "the compile entries of a segment that began before the relay started",
                )
            }
            // By the first samples, the frames that waited for a catalog have been entered.
            Role::Samples { .. } => {
                let next = self.resumes_at.take().filter(|&next| !self.ledger.contains(next));
                next.map(|_| "any records that were sent while the relay was not running")
            }
            _ => None,
        }
    }
}

//! What catalogs say about whether two sessions under one name come from different boxes.
//!
//! A false clash would split one box's history, so each rule asks for something that one box cannot
//! do by restarting, by draining a backlog or by stepping its clock.

use emberwire_core::{Anchor, Catalog, Clock, Millis, SessionId, SpoolId};

use crate::clock::EARLIEST_PLAUSIBLE_TIME;
use crate::notice::ClashCause;

/// Milliseconds by which two sessions' spans must overlap.
const MIN_OVERLAP: i64 = 1_000;
/// Milliseconds by which transit can put two catalogs out of order.
const JITTER: i64 = 5_000;
/// The fewest milliseconds between two sightings in a history. Catalogs repeat each minute.
const HISTORY_STEP: u32 = 55_000;
const HISTORY_LEN: usize = 16;
/// The sightings over which two sessions must keep pace. Within one generation it takes more,
/// because a backlog can drain at about the pace of live data for a while.
const PACE_SIGHTINGS: usize = 3;
const PACE_SIGHTINGS_IN_ONE_GENERATION: usize = 10;

/// Counts the catalogs of a stream. A file has no times of arrival, and only this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamOrder(pub u64);

/// One catalog: its place in the stream, and its time on the sender's monotonic clock.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub order: StreamOrder,
    time: Millis,
}

/// What the catalogs of one session have shown.
pub(super) struct Trace {
    pub id: SessionId,
    pub spool: Option<SpoolId>,
    pub closed: bool,
    first: Sighting,
    /// The last catalog that advanced the session's time, and the one that did so before it.
    pub latest: Sighting,
    previous: Sighting,
    /// The anchor of the latest catalog.
    anchor: Option<Anchor>,
    /// The latest start that any anchor of that kind has implied. A step cannot make it earlier.
    started: i64,
    history: Vec<Sighting>,
}

impl Trace {
    pub fn new(catalog: &Catalog<'_>, order: StreamOrder) -> Self {
        let first = Sighting { order, time: catalog.now };
        Self {
            id: catalog.origin.session,
            spool: catalog.origin.spool,
            closed: catalog.closed,
            first,
            latest: first,
            previous: first,
            anchor: catalog.anchor,
            started: catalog.anchor.map_or(0, |anchor| anchor.unix_millis(catalog.now)),
            history: Vec::new(),
        }
    }

    /// Takes another catalog, and returns whether it is later than all before it. A history is kept
    /// only while the session `has_rivals`.
    pub fn advance(&mut self, catalog: &Catalog<'_>, order: StreamOrder, has_rivals: bool) -> bool {
        self.closed |= catalog.closed;
        if catalog.now <= self.latest.time {
            return false;
        }
        self.previous = std::mem::replace(&mut self.latest, Sighting { order, time: catalog.now });
        if let Some(anchor) = catalog.anchor {
            let started = anchor.unix_millis(self.first.time);
            let is_same_kind = self.anchor.is_some_and(|old| old.clock == anchor.clock);
            self.started = if is_same_kind { self.started.max(started) } else { started };
            self.anchor = Some(anchor);
        }
        let is_due =
            self.history.last().is_none_or(|last| last.time.after(HISTORY_STEP) <= catalog.now);
        if has_rivals && is_due {
            if self.history.len() == HISTORY_LEN {
                self.history.remove(0);
            }
            self.history.push(self.latest);
        }
        true
    }

    /// The wall-clock time of the latest catalog, if the sender's clock has been set.
    pub fn latest_wall(&self) -> Option<i64> {
        self.wall(self.latest)
    }

    fn wall(&self, sighting: Sighting) -> Option<i64> {
        let anchor = self.anchor.filter(|anchor| anchor.clock != Clock::Estimated)?;
        let wall = anchor.unix_millis(sighting.time);
        (wall >= EARLIEST_PLAUSIBLE_TIME.0).then_some(wall)
    }

    fn is_synced(&self) -> bool {
        self.latest_wall().is_some() && self.anchor.is_some_and(|it| it.clock == Clock::Synced)
    }

    pub fn shares_generation(&self, other: &Self) -> bool {
        self.spool.zip(other.spool).is_some_and(|(a, b)| a.generation == b.generation)
    }

    /// Why two different sessions cannot be from one box, if that is certain.
    pub fn clash(&self, other: &Self) -> Option<ClashCause> {
        if self.spool.is_some() && self.spool == other.spool {
            return Some(ClashCause::SameBoot);
        }
        let later_appeared = self.first.order.max(other.first.order);
        if self.latest.order.min(other.latest.order) <= later_appeared {
            return None;
        }
        let ran_together = if self.is_synced() && other.is_synced() {
            self.overlaps(other)
        } else if self.shares_generation(other) {
            self.keeps_pace(other, PACE_SIGHTINGS_IN_ONE_GENERATION)
        } else {
            self.overlaps(other) && (self.brackets(other) || other.brackets(self))
                || self.keeps_pace(other, PACE_SIGHTINGS)
        };
        ran_together.then_some(ClashCause::RanTogether)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let Some((a, b)) = self.latest_wall().zip(other.latest_wall()) else { return false };
        a.min(b).saturating_sub(self.started.max(other.started)) > MIN_OVERLAP
    }

    /// Whether the other's latest catalog lies between this session's last two, in the stream and on
    /// the wall clock alike. A straggler from before a clock stepped back does not.
    fn brackets(&self, other: &Self) -> bool {
        let (Some(from), Some(to), Some(time)) =
            (self.wall(self.previous), self.latest_wall(), other.latest_wall())
        else {
            return false;
        };
        (self.previous.order..self.latest.order).contains(&other.latest.order)
            && (from.saturating_sub(JITTER)..=to.saturating_add(JITTER)).contains(&time)
    }

    /// Whether one constant offset between the two monotonic clocks explains the order in which
    /// their catalogs came, over at least this many sightings.
    fn keeps_pace(&self, other: &Self, sightings: usize) -> bool {
        let (ours, theirs) = (self.sightings_during(other), other.sightings_during(self));
        if ours.max(theirs) < sightings || ours.min(theirs) < PACE_SIGHTINGS {
            return false;
        }
        let (mut least, mut most) = (i64::MIN, i64::MAX);
        for a in &self.history {
            for b in &other.history {
                let offset = b.time.0.saturating_sub(a.time.0);
                if b.order < a.order {
                    least = least.max(offset);
                } else {
                    most = most.min(offset);
                }
            }
        }
        least <= most.saturating_add(JITTER)
    }

    /// How many sightings of this session lie between the ends of the other's history.
    fn sightings_during(&self, other: &Self) -> usize {
        let Some((first, last)) = other.history.first().zip(other.history.last()) else { return 0 };
        self.history.iter().filter(|it| (first.order..last.order).contains(&it.order)).count()
    }
}

//! Remembers where the records are whose times cannot be trusted yet.
//!
//! They stay in the store, not in memory. Reading them again later gives them their true times if
//! their node's clock has synced meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use emberwire_io::store::Position;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Record, UnixMillis};
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::prometheus::MAX_AHEAD_MILLIS;

/// Why a record must not go to the server at `now`.
pub(super) fn distrust(record: &Record, now: UnixMillis) -> Option<Reason> {
    if record.clock == Clock::Unsynced {
        return Some(Reason::Unsynced);
    }
    (record.time.0 > now.0 + MAX_AHEAD_MILLIS).then_some(Reason::Ahead)
}

/// A record's node, and the place behind the record.
pub(super) type Place = (Arc<str>, Position);

/// One node's held records: the places behind the first and the last, and how many there are.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    first: Position,
    last: Position,
    pub count: u64,
}

/// A stretch of the store that has held records in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Hold {
    pub from: Position,
    pub to: Position,
    pub nodes: BTreeMap<String, Held>,
    /// When it began, in Unix milliseconds.
    since: i64,
}

impl Hold {
    /// Whether the record before `place` is a held one. If so, it is held no longer.
    pub fn take(&mut self, place: Position, node: &str) -> bool {
        let held =
            self.nodes.get_mut(node).filter(|held| (held.first..=held.last).contains(&place));
        held.map(|held| held.count = held.count.saturating_sub(1)).is_some()
    }

    fn age(&self, now: UnixMillis) -> Duration {
        Duration::from_millis(now.0.abs_diff(self.since))
    }
}

/// At most five holds, each of which covers a quarter of the holding time.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Holds(VecDeque<Hold>);

impl Holds {
    /// Holds records that were read after `from`.
    pub fn add(&mut self, from: Position, records: &[Place], now: UnixMillis, limit: Duration) {
        if !records.is_empty() && self.0.back().is_none_or(|last| last.age(now) >= limit / 4) {
            self.0.push_back(Hold { from, to: from, nodes: BTreeMap::new(), since: now.0 });
        }
        let Some(hold) = self.0.back_mut() else { return };
        for (node, place) in records {
            let none = Held { first: *place, last: *place, count: 0 };
            let held = hold.nodes.entry(node.to_string()).or_insert(none);
            (held.last, held.count, hold.to) = (*place, held.count + 1, *place);
        }
    }

    /// The oldest hold, if its time is up.
    pub fn due(&mut self, now: UnixMillis, limit: Duration) -> Option<&mut Hold> {
        self.0.front_mut().filter(|hold| hold.age(now) >= limit)
    }

    pub fn drop_oldest(&mut self) {
        self.0.pop_front();
    }

    pub fn records(&self) -> u64 {
        self.0.iter().flat_map(|hold| hold.nodes.values()).map(|held| held.count).sum()
    }
}

//! Remembers where the records are whose times cannot be trusted yet.
//!
//! They stay in the store, not in memory. Reading them again later gives them their true times if
//! their node's clock has synced meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use emberwire_collector::store::Position;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Record, UnixMillis};
use serde::{Deserialize, Serialize};

use super::tally::SkipReason;
use crate::status::is_ahead;

/// Why a record must not go to the server at `now`.
pub(super) fn reason_to_hold(record: &Record, now: UnixMillis) -> Option<SkipReason> {
    if record.clock == Clock::Unsynced {
        return Some(SkipReason::Unsynced);
    }
    is_ahead(record.time, now).then_some(SkipReason::Ahead)
}

/// A record that has to wait.
pub(super) struct HeldRecord {
    pub node: Arc<str>,
    /// The position in the store just after the record.
    pub end: Position,
}

/// One node's held records: the positions just after the first and the last, and how many there are.
#[derive(Serialize, Deserialize)]
pub(super) struct HeldRange {
    first: Position,
    last: Position,
    pub count: u64,
}

/// A stretch of the store that has held records in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Hold {
    pub from: Position,
    pub to: Position,
    pub nodes: BTreeMap<String, HeldRange>,
    /// When the hold began, in Unix milliseconds.
    since: i64,
}

impl Hold {
    /// Whether the record that ends at `end` is a held one. If so, it is held no longer.
    pub fn take(&mut self, end: Position, node: &str) -> bool {
        let held = self.nodes.get_mut(node).filter(|held| (held.first..=held.last).contains(&end));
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
    pub fn add(
        &mut self,
        from: Position,
        records: &[HeldRecord],
        now: UnixMillis,
        limit: Duration,
    ) {
        if !records.is_empty() && self.0.back().is_none_or(|last| last.age(now) >= limit / 4) {
            self.0.push_back(Hold { from, to: from, nodes: BTreeMap::new(), since: now.0 });
        }
        let Some(hold) = self.0.back_mut() else { return };
        for HeldRecord { node, end } in records {
            let none = HeldRange { first: *end, last: *end, count: 0 };
            let held = hold.nodes.entry(node.to_string()).or_insert(none);
            (held.last, held.count, hold.to) = (*end, held.count + 1, *end);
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

//! When each route is to be answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use emberwire_core::Millis;

/// Names a route among those of all nodes. Later routes have higher ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RouteId(u64);

/// The time of an answer that waits for the collector's next tick, whenever that is.
pub(super) const AT_TICK: Millis = Millis(i64::MAX);

/// How soon a route needs its answer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Urgency {
    /// Live frames are arriving in order.
    Ordinary,
    /// The sender is repairing a loss or draining a backlog.
    Repair,
    /// Enough bytes wait to matter to the sender's window on a slow link.
    Busy,
    /// Enough waits to use up the sender's window on a fast link.
    Bulk,
}

impl Urgency {
    /// When to answer a frame that arrived at this time. The result is rounded down to a grid, so
    /// that the answers to many routes share one commit.
    pub fn due(self, arrived: Millis) -> Millis {
        let (within, grid) = match self {
            Self::Ordinary => return AT_TICK,
            Self::Repair => (250, 50),
            Self::Busy => (100, 50),
            Self::Bulk => (10, 10),
        };
        let latest = arrived.after(within).0;
        Millis(latest.saturating_sub(latest.rem_euclid(grid)))
    }
}

/// The routes that wait for an answer, each with the name of its node, the earliest first.
#[derive(Default)]
pub(super) struct Schedule {
    waiting: BTreeMap<(Millis, RouteId), Arc<str>>,
    last_id: RouteId,
}

impl Schedule {
    pub fn new_route_id(&mut self) -> RouteId {
        self.last_id.0 += 1;
        self.last_id
    }

    /// Enters a route for the time `due`, in place of the `earlier` entry if it had one.
    pub fn set(&mut self, node: &Arc<str>, route: RouteId, earlier: Option<Millis>, due: Millis) {
        if let Some(earlier) = earlier {
            self.waiting.remove(&(earlier, route));
        }
        self.waiting.insert((due, route), node.clone());
    }

    /// When the first answer is due.
    pub fn deadline(&self) -> Millis {
        self.waiting.first_key_value().map_or(AT_TICK, |(&(due, _), _)| due)
    }

    /// Takes out a route that is due by `time`.
    pub fn pop_due(&mut self, time: Millis) -> Option<(Arc<str>, RouteId)> {
        let first = self.waiting.first_entry().filter(|first| first.key().0 <= time)?;
        let ((_, route), node) = first.remove_entry();
        Some((node, route))
    }
}

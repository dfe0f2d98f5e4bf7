//! Choosing the anchor by which a session's monotonic times become wall-clock times.

use emberwire_core::{Anchor, Catalog, Clock, Millis};
use emberwire_schema::UnixMillis;

/// Most steps of a synchronised clock that are remembered.
const MAX_STEPS: usize = 64;
/// The milliseconds by which a crystal can drift in the minute between two catalogs.
const DRIFT_PER_CATALOG: i64 = 6;

/// A session's anchors of the best kind seen so far, each with the time from which it holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Anchors {
    steps: Vec<(Millis, Anchor)>,
    /// For a session without anchors, the smallest difference between a catalog's time of arrival
    /// and the sender's clock. The catalog with the shortest transit gives the best estimate.
    by_arrival: Option<i64>,
}

impl Anchors {
    pub fn observe(&mut self, catalog: &Catalog<'_>, arrival: UnixMillis) {
        let Some(anchor) = catalog.anchor else {
            let estimate = arrival.0.saturating_sub(catalog.now.0);
            // A crystal drifts by up to 100 ppm, which would add up if the estimate could only fall.
            let drifted = |old: i64| old.saturating_add(DRIFT_PER_CATALOG).min(estimate);
            self.by_arrival = Some(self.by_arrival.map_or(estimate, drifted));
            return;
        };
        match self.steps.last() {
            Some((_, best)) if best.clock > anchor.clock => {}
            Some((_, best)) if best.clock == Clock::Synced => self.add_step(catalog.now, anchor),
            // Among unsynchronised anchors, the one that was set last is the likeliest to be right.
            Some(&(from, best)) if best.clock == anchor.clock && from > catalog.now => {}
            _ => self.steps = vec![(catalog.now, anchor)],
        }
    }

    fn add_step(&mut self, from: Millis, anchor: Anchor) {
        let at = self.steps.partition_point(|&(since, _)| since <= from);
        if at == 0 || self.steps[at - 1].1 != anchor {
            self.steps.insert(at, (from, anchor));
            self.steps.dedup_by_key(|&mut (_, anchor)| anchor);
            // The steps near the new one are kept: a second pass over a file starts early again.
            if self.steps.len() > MAX_STEPS {
                self.steps.remove(if at < MAX_STEPS / 2 { MAX_STEPS } else { 0 });
            }
        }
    }

    #[inline]
    pub fn date(&self, at: Millis) -> (UnixMillis, Clock) {
        let step = self.steps.iter().rfind(|&&(from, _)| from <= at).or(self.steps.first());
        let estimated =
            Anchor { unix_at_zero: self.by_arrival.unwrap_or(0), clock: Clock::Estimated };
        let anchor = step.map_or(estimated, |&(_, anchor)| anchor);
        (UnixMillis(anchor.unix_millis(at)), anchor.clock)
    }
}

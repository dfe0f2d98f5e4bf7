//! A metric's history in bounded memory.

use std::collections::VecDeque;

use emberwire_schema::UnixMillis;

const MAX_POINTS: usize = 240;
/// A live history coarsens up to this step, about an hour in all, and then slides.
const LIVE_STEP_MILLIS: i64 = 16_384;

/// One point for each step of time, with the step's highest value, so that no peak is lost.
#[derive(Debug)]
pub(super) struct History {
    points: VecDeque<(UnixMillis, f32)>,
    step: i64,
}

impl Default for History {
    fn default() -> Self {
        Self { points: VecDeque::new(), step: 1 }
    }
}

impl History {
    /// Adds a point, also an old one. Without `live`, the history keeps its whole span.
    pub fn add(&mut self, time: UnixMillis, value: f64, live: bool) {
        if !(value as f32).is_finite() {
            return;
        }
        self.merge(time, value as f32);
        while self.points.len() > MAX_POINTS {
            if live && self.step >= LIVE_STEP_MILLIS {
                self.points.pop_front();
            } else {
                self.step = self.step.saturating_mul(2);
                let finer = std::mem::take(&mut self.points);
                finer.into_iter().for_each(|(time, value)| self.merge(time, value));
            }
        }
    }

    fn merge(&mut self, time: UnixMillis, value: f32) {
        let slot = |time: UnixMillis| time.0.div_euclid(self.step);
        match self.points.binary_search_by_key(&slot(time), |(time, _)| slot(*time)) {
            Ok(n) => self.points[n] = (self.points[n].0.max(time), self.points[n].1.max(value)),
            Err(n) => self.points.insert(n, (time, value)),
        }
    }

    /// Milliseconds and value, oldest first.
    pub fn points(&self) -> Vec<(f64, f64)> {
        self.points.iter().map(|(time, value)| (time.0 as f64, f64::from(*value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(live: bool) -> Vec<(f64, f64)> {
        let mut series = History::default();
        for second in 0..86_400 {
            series.add(UnixMillis(second * 1000), if second == 777 { 99.0 } else { 50.0 }, live);
        }
        series.points()
    }

    #[test]
    fn a_capture_keeps_its_span_and_its_peak_and_a_live_history_slides() {
        let (capture, live) = (day(false), day(true));
        assert!(capture.len() <= MAX_POINTS && capture.iter().any(|(_, value)| *value == 99.0));
        assert!(live.len() == MAX_POINTS && live[0].0 > 82_000e3 && live[0].0 < 82_800e3);
    }
}

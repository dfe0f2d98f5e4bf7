//! Turns counters into watts and percent, and refuses what a counter that jumped would give.

use emberwire_levelzero::Counter;
use emberwire_schema::{Absence, Value};

use super::readings::Origin;

/// Over a shorter time, a counter's coarse steps would swamp its rate.
const MIN_SPAN_MICROS: u64 = 100_000;
/// No card draws this much: the counter jumped.
const MAX_WATTS: f64 = 5_000.0;
/// A counter and its clock are not read at the same instant, so a little over 100% is still true.
const MAX_BUSY: f64 = 1.1;

const UNKNOWN: Value = Value::Absent(Absence::Unknown);

/// What a rate stands for.
#[derive(Clone, Copy)]
pub enum Quantity {
    /// The sum of all counters' µJ per µs, to 10 mW.
    Watts,
    /// The highest of all counters' µs per µs, to 0.1%.
    Percent,
}

/// The baseline of one metric's counters.
pub struct Rate {
    origin: Origin,
    baseline: Vec<Counter>,
    value: Value,
}

impl Default for Rate {
    fn default() -> Self {
        Self { origin: Origin::Kernel, baseline: Vec::new(), value: UNKNOWN }
    }
}

impl Rate {
    /// The rate since the baseline. `now` becomes the baseline, unless it came too soon after it:
    /// then the last rate is repeated.
    pub fn update(
        &mut self,
        quantity: Quantity,
        origin: Origin,
        now: Vec<Counter>,
        range: Option<u64>,
    ) -> Value {
        let comparable = origin == self.origin && now.len() == self.baseline.len();
        let pairs = || self.baseline.iter().zip(&now);
        let span = |(old, new): (&Counter, &Counter)| new.micros.saturating_sub(old.micros);
        let value = match pairs().map(span).min().filter(|_| comparable) {
            None | Some(0) => None,
            Some(1..MIN_SPAN_MICROS) => return self.value,
            Some(_) => pairs()
                .map(|pair| Some(rise(pair, range)? as f64 / span(pair) as f64))
                .collect::<Option<Vec<_>>>()
                .and_then(|rates| quantity.of(&rates)),
        };
        *self = Self { origin, baseline: now, value: value.unwrap_or(UNKNOWN) };
        self.value
    }
}

fn rise((old, new): (&Counter, &Counter), range: Option<u64>) -> Option<u64> {
    let wrapped = || range?.checked_sub(old.value)?.checked_add(new.value);
    new.value.checked_sub(old.value).or_else(wrapped)
}

impl Quantity {
    fn of(self, rates: &[f64]) -> Option<Value> {
        let thousandths = match self {
            Self::Watts => {
                let watts: f64 = rates.iter().sum();
                (watts <= MAX_WATTS).then(|| (watts * 100.0).round() * 10.0)
            }
            Self::Percent => {
                let busy = rates.iter().copied().fold(0.0, f64::max);
                (busy <= MAX_BUSY).then(|| (busy.min(1.0) * 1000.0).round() * 100.0)
            }
        };
        thousandths.map(|count| Value::Scaled(count as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds (joules, milliseconds) readings, and returns watts.
    fn watts<const N: usize>(range: Option<u64>, series: [(u64, u64); N]) -> [Option<f64>; N] {
        let mut rate = Rate::default();
        series.map(|(joules, millis)| {
            let counter = Counter { value: joules * 1_000_000, micros: millis * 1000 };
            rate.update(Quantity::Watts, Origin::Kernel, vec![counter], range).to_f64(3)
        })
    }

    #[test]
    fn a_counter_that_drops_or_leaps_gives_no_rate_for_that_interval() {
        let series = [(900, 0), (950, 1000), (3, 2000), (43, 3000), (1 << 40, 4000)];
        assert_eq!(watts(None, series), [None, Some(50.0), None, Some(40.0), None]);
    }

    #[test]
    fn a_counter_with_a_known_range_wraps() {
        assert_eq!(watts(Some(1_000_000_000), [(990, 0), (5, 1000)]), [None, Some(15.0)]);
    }

    #[test]
    fn a_clock_that_stands_or_goes_back_gives_no_rate() {
        let series = [(0, 0), (9, 1000), (9, 1000), (20, 500), (21, 1500)];
        assert_eq!(watts(None, series), [None, Some(9.0), None, None, Some(1.0)]);
    }

    #[test]
    fn readings_closer_than_100_ms_keep_the_baseline() {
        let series = [(0, 0), (1, 50), (1, 100), (4, 150), (4, 200)];
        assert_eq!(watts(None, series), [None, None, Some(10.0), Some(10.0), Some(30.0)]);
    }

    #[test]
    fn counters_of_different_origins_are_not_compared() {
        let mut rate = Rate::default();
        let at = |micros| vec![Counter { value: micros / 2, micros }];
        rate.update(Quantity::Percent, Origin::LevelZero(1), at(0), None);
        assert_eq!(rate.update(Quantity::Percent, Origin::Kernel, at(1 << 20), None), UNKNOWN);
        let second = rate.update(Quantity::Percent, Origin::Kernel, at(1 << 21), None);
        assert_eq!(second, Value::Scaled(50_000));
    }
}

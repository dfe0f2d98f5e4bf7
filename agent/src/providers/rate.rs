//! Turns counters into rates, and refuses what a counter that jumps or stands still would give.

use std::time::{Duration, Instant};

/// Over a shorter time, a counter's steps would swamp its rate.
const MIN_SPAN: Duration = Duration::from_millis(100);
/// The same for a counter of whole joules, such as the Arc A-series has. It is a little under a
/// second, so that each round of the default interval has a new value.
const MIN_COARSE_SPAN: Duration = Duration::from_millis(900);
const MICROJOULES_PER_JOULE: u64 = 1_000_000;
/// A counter and its clock are not read at the same instant, so a little over 100% is still true.
const MAX_SHARE: f64 = 1.1;

/// One reading of one counter.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub value: u64,
    /// The counter's own clock at that moment.
    pub clock: u64,
}

/// How the rates of some counters give a metric's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    /// They count µJ against µs, and their sum is the power, to 10 mW.
    Watts {
        /// The device cannot draw more than this, so a higher rate is a jump.
        ceiling: f64,
    },
    /// They count busy time in their clock's unit, and the busiest gives the percentage, to 0.1.
    BusyPercent,
    /// They count idle time, and the least idle gives the percentage of time awake, to 0.1. That
    /// is only an upper bound on the load.
    AwakePercent,
}

/// The most that a device can draw if it is limited to `sustained` watts, or to an unknown number.
pub fn most_watts(sustained: Option<f64>) -> f64 {
    /// The largest single accelerators are limited to about this.
    const ANY_DEVICE: f64 = 1_500.0;
    // Bursts go well above the sustained limit, which a user may also have set very low.
    sustained.map_or(ANY_DEVICE, |limit| 3.0 * limit + 50.0).min(ANY_DEVICE)
}

impl Formula {
    /// [`Watts`](Self::Watts) for a device that is limited to `sustained` watts, if that is known.
    pub fn watts(sustained: Option<f64>) -> Self {
        Self::Watts { ceiling: most_watts(sustained) }
    }

    fn apply(self, rates: &[f64]) -> Option<f64> {
        let percent = |share: f64| (share.clamp(0.0, 1.0) * 1000.0).round() / 10.0;
        let are_shares = rates.iter().all(|&rate| rate <= MAX_SHARE);
        match self {
            Self::Watts { ceiling } => {
                let watts: f64 = rates.iter().sum();
                (watts <= ceiling).then(|| (watts * 100.0).round() / 100.0)
            }
            Self::BusyPercent => {
                are_shares.then(|| percent(rates.iter().copied().fold(0.0, f64::max)))
            }
            Self::AwakePercent => {
                are_shares.then(|| percent(1.0 - rates.iter().copied().fold(1.0, f64::min)))
            }
        }
    }
}

/// One reading of the counters behind one metric.
#[derive(Clone, Debug)]
pub struct Counters {
    pub counts: Vec<Count>,
    pub formula: Formula,
    /// When they were read. Their own clocks may tick at any rate, so spans are judged by this.
    pub read_at: Instant,
    /// Counts of different generations, such as of two worker processes, cannot be compared.
    pub generation: u64,
    /// Where they wrap to zero, if that is known.
    pub wraps_at: Option<u64>,
    /// The first counter is broken if it stands still, as the energy of a powered card would be.
    /// It takes two such readings in a row, since an idle state may only just have begun.
    pub must_advance: bool,
}

impl Counters {
    /// Counters that were read just now.
    pub fn new(formula: Formula, counts: Vec<Count>) -> Self {
        let read_at = Instant::now();
        Self { counts, formula, read_at, generation: 0, wraps_at: None, must_advance: false }
    }

    fn is_coarse(&self) -> bool {
        let is_whole = |count: &Count| count.value.is_multiple_of(MICROJOULES_PER_JOULE);
        matches!(self.formula, Formula::Watts { .. }) && self.counts.iter().all(is_whole)
    }
}

/// Why counters give no rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRate {
    /// There is no earlier reading to compare with.
    NoBaseline,
    /// A counter or its clock went back, or the rate is impossible.
    Jumped,
    /// A counter that must advance did not.
    StoodStill,
}

/// The rate of one source's counters for one metric.
pub struct Rate {
    baseline: Counters,
    last: Result<f64, NoRate>,
}

impl Rate {
    /// A rate that starts from this reading.
    pub fn new(baseline: Counters) -> Self {
        Self { baseline, last: Err(NoRate::NoBaseline) }
    }

    /// The rate since the baseline. `now` becomes the baseline, unless it came too soon after it:
    /// then the last rate is repeated.
    pub fn update(&mut self, now: Counters) -> Result<f64, NoRate> {
        let old = &self.baseline;
        let min_span = if now.is_coarse() && old.is_coarse() { MIN_COARSE_SPAN } else { MIN_SPAN };
        self.last = if now.generation != old.generation || now.counts.len() != old.counts.len() {
            Err(NoRate::NoBaseline)
        } else if now.read_at.duration_since(old.read_at) < min_span {
            return self.last;
        } else {
            self.since_baseline(&now)
        };
        self.baseline = now;
        self.last
    }

    fn since_baseline(&self, now: &Counters) -> Result<f64, NoRate> {
        let rate = |(old, new): (&Count, &Count)| {
            let wrapped = || now.wraps_at?.checked_sub(old.value)?.checked_add(new.value);
            let rise = new.value.checked_sub(old.value).or_else(wrapped)?;
            let span = new.clock.checked_sub(old.clock).filter(|&span| span > 0)?;
            Some(rise as f64 / span as f64)
        };
        let rates: Option<Vec<f64>> =
            self.baseline.counts.iter().zip(&now.counts).map(rate).collect();
        let rates = rates.ok_or(NoRate::Jumped)?;
        if now.must_advance && self.baseline.must_advance && rates.first() == Some(&0.0) {
            Err(NoRate::StoodStill)
        } else if self.last == Err(NoRate::StoodStill) {
            // Its first step after a standstill may hold all that it missed, or only a part.
            Err(NoRate::NoBaseline)
        } else {
            now.formula.apply(&rates).ok_or(NoRate::Jumped)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::NoRate::*;
    use super::*;

    /// Feeds (value, milliseconds) readings. The first is the baseline, and each other gives a rate.
    fn rates(template: &Counters, series: &[(u64, u64)]) -> Vec<Result<f64, NoRate>> {
        let mut readings = series.iter().map(|&(value, millis)| Counters {
            counts: vec![Count { value, clock: millis * 1000 }],
            read_at: template.read_at + Duration::from_millis(millis),
            ..template.clone()
        });
        let mut rate = Rate::new(readings.next().unwrap());
        readings.map(|reading| rate.update(reading)).collect()
    }

    fn energy(limit: Option<f64>) -> Counters {
        Counters { must_advance: true, ..Counters::new(Formula::watts(limit), Vec::new()) }
    }

    /// Microjoules of a counter that has finer steps than whole joules.
    fn joules(joules: u64) -> u64 {
        joules * 1_000_000 + 1
    }

    #[test]
    fn a_counter_that_drops_or_leaps_gives_no_rate_for_that_interval() {
        let series = [900, 938, 3, 41, 41 + 38 + 3830, 3947].map(joules);
        let series: Vec<_> = series.into_iter().zip((0..).step_by(1000)).collect();
        let expected = [Ok(38.0), Err(Jumped), Ok(38.0), Err(Jumped), Ok(38.0)];
        assert_eq!(rates(&energy(None), &series), expected);
    }

    #[test]
    fn a_devices_own_limit_catches_a_leap_that_a_long_interval_dilutes() {
        let series = [(joules(0), 0), (joules(380 + 3830), 10_000)];
        assert_eq!(rates(&energy(Some(55.0)), &series), [Err(Jumped)]);
    }

    #[test]
    fn a_counter_with_a_known_range_wraps() {
        let counters = Counters { wraps_at: Some(1_000_000_000), ..energy(None) };
        assert_eq!(rates(&counters, &[(joules(990), 0), (joules(5), 1000)]), [Ok(15.0)]);
    }

    #[test]
    fn energy_that_stands_still_is_not_zero_watts_and_its_catching_up_is_no_peak() {
        let series = [0, 40, 40, 40, 160, 200].map(joules);
        let series: Vec<_> = series.into_iter().zip((0..).step_by(1000)).collect();
        let expected = [Ok(40.0), Err(StoodStill), Err(StoodStill), Err(NoBaseline), Ok(40.0)];
        assert_eq!(rates(&energy(None), &series), expected);
    }

    #[test]
    fn readings_closer_than_100_ms_keep_the_baseline() {
        let series = [(0, 0), (1, 50), (1, 100), (4, 150), (4, 200)].map(|(j, at)| (joules(j), at));
        assert_eq!(rates(&energy(None), &series), [Err(NoBaseline), Ok(10.0), Ok(10.0), Ok(30.0)]);
    }

    #[test]
    fn whole_joules_are_not_read_as_steps_of_ten_watts() {
        let series: Vec<_> = (0..=30).map(|n| (n * 34 / 10 * 1_000_000, n * 100)).collect();
        let watts: Vec<_> = rates(&energy(None), &series).into_iter().flatten().collect();
        assert!(
            watts.len() > 20 && watts.iter().all(|watts| (watts - 34.0).abs() < 1.2),
            "{watts:?}"
        );
    }

    #[test]
    fn idle_time_gives_the_share_of_time_awake() {
        let counters = Counters::new(Formula::AwakePercent, Vec::new());
        let series = [(0, 0), (750_000, 1000), (1_751_000, 2000), (9_000_000, 3000)];
        assert_eq!(rates(&counters, &series), [Ok(25.0), Ok(0.0), Err(Jumped)]);
    }

    #[test]
    fn another_generation_or_a_clock_that_stands_gives_no_rate() {
        let start = Counters::new(Formula::BusyPercent, Vec::new());
        let at = |seconds, clock, generation| Counters {
            counts: vec![Count { value: clock / 2, clock }],
            read_at: start.read_at + Duration::from_secs(seconds),
            generation,
            ..start.clone()
        };
        let mut rate = Rate::new(at(0, 0, 1));
        let results = [at(1, 100, 2), at(2, 200, 2), at(3, 200, 2)].map(|now| rate.update(now));
        assert_eq!(results, [Err(NoBaseline), Ok(50.0), Err(Jumped)]);
    }
}

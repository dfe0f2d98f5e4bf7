//! Simulated sensors and compiler passes, since the emulated board has neither.

use emberwire_core::{Describe, Metric, Value};

/// Five standard metrics, and one of the board's own.
pub const METRICS: [Metric<'_>; 6] = [
    Metric::TEMPERATURE_GLOBAL,
    Metric::TEMPERATURE_GPU,
    Metric::POWER,
    Metric::UTILIZATION,
    Metric::FREQUENCY,
    Metric::custom("fan_rpm", "rpm", 0),
];

/// The board as a device. Unlike a `Schema`, this description takes no RAM.
pub struct Sensors;

impl Describe for Sensors {
    fn address(&self) -> &str {
        "board"
    }

    fn metric(&self, index: usize) -> Option<Metric<'_>> {
        METRICS.get(index).copied()
    }
}

/// A repeatable source of readings, all of which are noisy.
pub struct Workload {
    random: u32,
    /// In 32nds of a degree, as thermal sensors count.
    temperature: i32,
}

impl Workload {
    /// A board at 50 °C.
    pub const START: Self = Self { random: 1, temperature: 50 * 32 };

    /// One value for each of the [`METRICS`].
    pub fn read(&mut self) -> [Value; 6] {
        self.temperature += self.below(5) - 2;
        [
            ((self.temperature + self.below(8)) * 1000 / 32).into(),
            (self.temperature * 1000 / 32).into(),
            (9_000 + self.below(16) * 40).into(),
            (self.below(101) * 1000).into(),
            ((1_005 + self.below(12)) * 1000).into(),
            (2_400 + self.below(30)).into(),
        ]
    }

    /// The name and the nanoseconds of the pass at this place in a pipeline.
    pub fn pass(&mut self, index: usize) -> (&'static str, u64) {
        const NAMES: [&str; 5] = ["fold-constants", "dce", "fuse-ops", "dce", "plan-memory"];
        let nanos = 20_000 * (1 + index as u32 % 5) + self.below(4_000) as u32;
        (NAMES[index % NAMES.len()], nanos.into())
    }

    fn below(&mut self, limit: u32) -> i32 {
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (((self.random >> 16) * limit) >> 16) as i32
    }
}

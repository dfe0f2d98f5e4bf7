//! Kinds of signal, each with the bits per reading that its randomness needs at the least.

use emberwire_core::{Absence, Value};

use crate::random::Random;

pub const ROWS: usize = 8000;

/// One metric's readings, or one device's times.
pub struct Signal<T = Value> {
    pub readings: Vec<T>,
    pub entropy: f64,
}

fn signal<T>(entropy: f64, mut next: impl FnMut(&mut Random, i64) -> T) -> Signal<T> {
    let mut random = Random(entropy.to_bits());
    Signal { readings: (0..ROWS as i64).map(|row| next(&mut random, row)).collect(), entropy }
}

fn scaled(entropy: f64, mut next: impl FnMut(&mut Random, i64) -> i64) -> Signal {
    signal(entropy, |random, row| Value::Scaled(next(random, row)))
}

/// The entropy of rounded normal noise.
fn normal_bits(deviation: f64) -> f64 {
    (4.133 * deviation).log2()
}

/// The entropy of whether something happens.
fn event_bits(share: f64) -> f64 {
    -share * share.log2() - (1.0 - share) * (1.0 - share).log2()
}

pub fn on_schedule() -> Signal<i64> {
    signal(0.0, |_, row| row * 1000)
}

/// Each sample is late by its own amount.
pub fn jitter() -> Signal<i64> {
    signal(normal_bits(3.0), |random, row| row * 1000 + random.normal(3.0))
}

/// Each sample is taken a pause after the last one, so that the delays add up.
pub fn sleeping_loop() -> Signal<i64> {
    let mut time = 0;
    signal(3.0, |random, _| add(&mut time, 1004 + random.below(8)))
}

/// The period is no whole number of milliseconds.
pub fn thirty_hertz() -> Signal<i64> {
    signal(0.0, |_, row| row * 1000 / 30)
}

pub fn changing_rate() -> Signal<i64> {
    let mut time = 0;
    signal(0.0, |_, row| add(&mut time, [1000, 100, 5000][row as usize / 500 % 3]))
}

pub fn missed_rounds() -> Signal<i64> {
    let mut time = 0;
    signal(event_bits(0.02), |random, _| {
        add(&mut time, if random.chance(0.02) { 2000 } else { 1000 })
    })
}

pub fn constant() -> Signal {
    scaled(0.0, |_, _| 17_179_869_184)
}

pub fn unsupported() -> Signal {
    signal(0.0, |_, _| Value::Absent(Absence::Unsupported))
}

pub fn noise() -> Signal {
    scaled(normal_bits(20.0), |random, _| 150_000 + random.normal(20.0))
}

/// A random walk on a grid of `step` units, cut to whole units.
pub fn drift(step: f64) -> Signal {
    let mut level = 2000;
    scaled(normal_bits(2.0), |random, _| (add(&mut level, random.normal(2.0)) as f64 * step) as i64)
}

/// Noise around a level that moves far, every 200 rows or so.
pub fn level_shifts() -> Signal {
    let mut level = 50_000;
    scaled(normal_bits(2.0) + event_bits(0.005) + 0.005 * 18.0, |random, _| {
        level = if random.chance(0.005) { random.below(1 << 18) } else { level };
        level + random.normal(2.0)
    })
}

/// A setting that is seldom changed, such as a clock frequency.
pub fn plateaus() -> Signal {
    let mut level = 1_400_000;
    scaled(event_bits(0.01) + 0.01 * 5.0, |random, _| {
        level = if random.chance(0.01) { 300_000 + 50_000 * random.below(32) } else { level };
        level
    })
}

pub fn spikes() -> Signal {
    scaled(normal_bits(2.0) + event_bits(0.02) + 0.02 * 9.0, |random, _| {
        9000 + if random.chance(0.02) { random.below(4096) } else { random.normal(2.0) }
    })
}

/// A load that is idle for half of the time.
pub fn on_and_off() -> Signal {
    let mut busy = false;
    scaled(event_bits(0.1) + 0.5 * 3.0, |random, _| {
        busy ^= random.chance(0.1);
        if busy { 1000 * (93 + random.below(8)) } else { 0 }
    })
}

pub fn counter() -> Signal {
    let mut total = 1 << 40;
    scaled(4.0, |random, _| add(&mut total, 250_000 + random.below(16)))
}

/// A drift whose sensor fails now and then, each time for `rows` readings.
pub fn outages(share: f64, rows: u32) -> Signal {
    let (Signal { readings, entropy }, mut left) = (drift(1000.0), 0);
    signal(entropy + event_bits(share), |random, row| {
        left = if random.chance(share) { rows } else { u32::saturating_sub(left, 1) };
        if left > 0 { Value::Absent(Absence::DriverError) } else { readings[row as usize] }
    })
}

fn add(total: &mut i64, more: i64) -> i64 {
    *total += more;
    *total
}

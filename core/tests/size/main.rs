//! Sizes on generated data, against what its randomness needs at the least.

mod random;
mod signals;

use emberwire_core::{Config, Device, Frame, Metric, Millis, Origin, Schema, Sender, SessionId};
use signals::{ROWS, Signal};

/// Bits per row in the payloads of full frames, without their keyframes and checks.
fn bits(times: &Signal<i64>, values: &Signal) -> f64 {
    let config = Config::new(Origin::new("box", SessionId(1))).batch(60).offline();
    let mut sender = Sender::<1400>::new(&config).unwrap();
    let schema = Schema { address: "board", metrics: &[Metric::POWER] };
    let (mut device, mut bytes) = (Device::<_, 1, 1400>::new(schema), 0);
    let sink =
        &mut |frame: Frame<'_>| bytes += if frame.records > 0 { frame.bytes.len() - 5 } else { 0 };
    for (&time, &value) in times.readings.iter().zip(&values.readings) {
        sender.sample(&mut device, Millis(time), &[value], sink).unwrap();
    }
    sender.retire(&mut device, Millis(0), sink).unwrap();
    (8 * bytes) as f64 / ROWS as f64
}

/// Each row has a name, a signal, and the most bits that it may take above its entropy.
fn assert_near_entropy<T>(rows: &[(&str, Signal<T>, f64)], bits: impl Fn(&Signal<T>) -> f64) {
    let excess = |signal: &Signal<T>| bits(signal) - signal.entropy;
    let table: Vec<_> =
        rows.iter().map(|(name, signal, most)| (name, excess(signal), most)).collect();
    assert!(table.iter().all(|&(_, excess, &most)| excess <= most), "{table:.2?}");
}

#[test]
fn each_kind_of_reading_takes_little_more_than_its_entropy() {
    let rows = [
        ("constant", signals::constant(), 0.2),
        ("unsupported", signals::unsupported(), 0.2),
        ("noise", signals::noise(), 1.0),
        ("drift in units", signals::drift(1.0), 0.8),
        ("drift in 32nds of a degree", signals::drift(31.25), 0.7),
        ("drift in steps of 39.7 mW", signals::drift(39.7), 1.0),
        ("level shifts", signals::level_shifts(), 1.5),
        ("plateaus", signals::plateaus(), 0.4),
        ("spikes", signals::spikes(), 0.9),
        ("on and off", signals::on_and_off(), 1.4),
        ("counter", signals::counter(), 3.0),
        ("single failures", signals::outages(0.02, 1), 0.6),
        ("long failures", signals::outages(0.002, 50), 0.5),
    ];
    assert_near_entropy(&rows, |values| bits(&signals::on_schedule(), values));
}

#[test]
fn each_kind_of_timing_takes_little_more_than_its_entropy() {
    let rows = [
        ("jitter", signals::jitter(), 1.1),
        ("a loop that sleeps", signals::sleeping_loop(), 1.0),
        ("30 Hz", signals::thirty_hertz(), 1.3),
        ("a changing rate", signals::changing_rate(), 1.4),
        ("missed rounds", signals::missed_rounds(), 0.9),
    ];
    assert_near_entropy(&rows, |times| bits(times, &signals::constant()));
}

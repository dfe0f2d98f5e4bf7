//! An Intel GPU's clock, what holds it down, and the share of time that the GPU is awake.

use std::path::PathBuf;

use emberwire_levelzero::Clock;
use emberwire_schema::Metric;

use super::Sysfs;
use super::card::Card;
use crate::providers::rate::{Count, Counters, Formula};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};

/// How the names of the throttle files end, and the Sysman flag that each one matches.
const THROTTLE_FILES: [(&str, u32); 8] = [
    ("pl1", Clock::AVERAGE_POWER),
    ("pl2", Clock::BURST_POWER),
    ("pl4", Clock::CURRENT),
    ("vr_tdc", Clock::CURRENT),
    ("thermal", Clock::THERMAL),
    ("prochot", Clock::THERMAL),
    ("ratl", Clock::THERMAL),
    ("vr_thermalert", Clock::THERMAL),
];

/// The paths below are relative to the card's folder. They are for i915, for xe, and for i915
/// before Linux 5.19.
const FREQUENCY: [&str; 3] =
    ["gt/gt0/rps_act_freq_mhz", "device/tile0/gt0/freq0/act_freq", "gt_act_freq_mhz"];
const THROTTLE_PREFIX: [&str; 2] =
    ["gt/gt0/throttle_reason_", "device/tile0/gt0/freq0/throttle/reason_"];
/// The milliseconds that each GT has been idle. The second GT is for media, or is another tile.
const RESIDENCY: [&[&str]; 3] = [
    &["gt/gt0/rc6_residency_ms", "gt/gt1/rc6_residency_ms"],
    &["device/tile0/gt0/gtidle/idle_residency_ms", "device/tile0/gt1/gtidle/idle_residency_ms"],
    &["power/rc6_residency_ms"],
];

/// Adds the frequency, the throttle reasons and the estimate of the utilisation. Returns whether
/// the clock is running.
pub fn fill(sysfs: &Sysfs, card: &Card, readings: &mut Readings) -> bool {
    let read = |file: &str| {
        let path = card.folder.join(file);
        Some((sysfs.files.number(&path)?, Provenance::Kernel(path)))
    };
    let mut mhz = None;
    if let Some((number, source)) = FREQUENCY.into_iter().find_map(read) {
        mhz = number.as_ref().ok().copied();
        readings.push(Metric::FREQUENCY, source, number.map(|mhz| Reading::Number(mhz as f64)));
    }
    for prefix in THROTTLE_PREFIX {
        // Each file is an entry of its own, so one that fails hides no other reason.
        for (ending, flag) in THROTTLE_FILES {
            let Some((state, source)) = read(&format!("{prefix}{ending}")) else { continue };
            let flags =
                state.map(|state| Reading::Number(if state == 0 { 0.0 } else { flag.into() }));
            readings.push(Metric::THROTTLE_REASONS, source, flags);
        }
    }
    fill_awake_share(sysfs, card, mhz == Some(0), readings);
    mhz.is_some_and(|mhz| mhz > 0)
}

fn fill_awake_share(sysfs: &Sysfs, card: &Card, is_stopped: bool, readings: &mut Readings) {
    let paths = residency_files(sysfs, card);
    let Some(first) = paths.first() else { return };
    let in_micros = |count: Count| Count { value: count.value.saturating_mul(1000), ..count };
    let counts = paths.iter().filter_map(|path| Some(sysfs.count(path)?.map(in_micros)));
    let counts: Result<Vec<_>, Missing> = counts.collect();
    let state = sysfs.files.text(&first.with_file_name("idle_status"));
    let counters = counts.map(|counts| Counters {
        // Idle time that stands still while the GPU is idle must not pass for full load.
        must_advance: is_stopped || matches!(state, Some(Ok(state)) if state == "gt-c6"),
        ..Counters::new(Formula::AwakePercent, counts)
    });
    readings.push(
        Metric::UTILIZATION,
        Provenance::Kernel(first.clone()),
        counters.map(Reading::Counters),
    );
}

/// The card's counters of idle time. It has none if its idle state is switched off.
fn residency_files(sysfs: &Sysfs, card: &Card) -> Vec<PathBuf> {
    let files = RESIDENCY.into_iter().find(|files| card.folder.join(files[0]).exists());
    let paths = files.unwrap_or_default().iter().map(|file| card.folder.join(file));
    let is_enabled =
        |path: &PathBuf| sysfs.constant_number(&path.with_file_name("rc6_enable")) != Some(0.0);
    paths.filter(is_enabled).collect()
}

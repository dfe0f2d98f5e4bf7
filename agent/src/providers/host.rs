//! The box itself: CPU load, memory and thermal zones.

use std::fs::File;
use std::io::{BufRead, BufReader};

use emberwire_levelzero::Counter;
use emberwire_schema::{Absence, Metric};

use super::readings::{Origin, Reading, Readings};
use super::sysfs::Sysfs;

/// The name that its samples carry.
pub const DEVICE: &str = "host";
/// What the inventory calls it.
pub const NAME: &str = "CPU and main memory";

/// Linux counts CPU time for programs in hundredths of a second.
const MICROS_PER_TICK: u64 = 10_000;

/// One round.
pub fn read(sysfs: &Sysfs) -> Readings {
    let (load, memory) = (cpu_time(&head("/proc/stat", 1)), memory(&head("/proc/meminfo", 3)));
    let mut readings = Readings::default();
    for (metric, reading) in [
        (
            Metric::UTILIZATION,
            load.map(|busy| Reading::Counters { counters: vec![busy], range: None }),
        ),
        (Metric::MEMORY_USED, memory.map(|(_, used)| Reading::mebibytes(used))),
        (Metric::MEMORY_SIZE, memory.map(|(size, _)| Reading::count(size))),
    ] {
        readings.fill(metric, Origin::Kernel, || reading.or(Some(Absence::Unsupported.into())));
    }
    sysfs.fill_zones(&mut readings);
    readings
}

/// The first lines of a file, or nothing.
fn head(path: &str, lines: usize) -> Vec<String> {
    let read = |file| BufReader::new(file).lines().take(lines).map_while(Result::ok).collect();
    File::open(path).map(read).unwrap_or_default()
}

/// Busy time over all CPUs, against their total time.
fn cpu_time(stat: &[String]) -> Option<Counter> {
    let fields = stat.first()?.strip_prefix("cpu ")?.split_whitespace();
    // The fields after the eighth are guests' time, which the first two include.
    let ticks: Vec<u64> = fields.take(8).map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let (total, idle_and_waiting) = (ticks.iter().sum::<u64>(), ticks.get(3)? + ticks.get(4)?);
    let busy = total - idle_and_waiting;
    Some(Counter { value: busy * MICROS_PER_TICK, micros: total * MICROS_PER_TICK })
}

/// Bytes in all, and bytes that programs could not have without swapping.
fn memory(meminfo: &[String]) -> Option<(u64, u64)> {
    let bytes = |key: &str| {
        let rest = meminfo.iter().find_map(|line| line.strip_prefix(key))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let total = bytes("MemTotal:")?;
    Some((total, total.saturating_sub(bytes("MemAvailable:")?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_is_not_load_and_guests_count_once() {
        let counter = cpu_time(&["cpu  10 1 5 70 10 2 1 1 7 0".into()]).unwrap();
        assert_eq!((counter.value, counter.micros), (200_000, 1_000_000));
    }

    #[test]
    fn the_page_cache_is_not_use() {
        let lines = ["MemTotal: 1000 kB", "MemFree: 100 kB", "MemAvailable: 600 kB"];
        assert_eq!(memory(&lines.map(String::from)), Some((1_024_000, 409_600)));
    }
}

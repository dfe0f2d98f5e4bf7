//! The provider for the box itself: the load of its CPUs, and its main memory.

use std::path::PathBuf;

use emberwire_schema::Metric;
use emberwire_schema::descriptor::HOST;
use procfs_core::{
    ExplicitSystemInfo, FromBufRead, FromBufReadSI, KernelStats, Meminfo, ProcError,
};

use super::Environment;
use super::files::Files;
use super::provider::{Device, Provider};
use super::rate::{Count, Counters, Formula};
use super::readings::{Missing, Reading, Readings, Source};

/// The parser asks for these, but only the ratio of two tick counts is used here.
const SYSTEM: ExplicitSystemInfo = ExplicitSystemInfo {
    boot_time_secs: 0,
    ticks_per_second: 100,
    page_size: 4096,
    is_little_endian: cfg!(target_endian = "little"),
};

/// The device that stands for the box itself.
pub fn device() -> Device {
    Device::new(HOST, "CPU and main memory")
}

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Host { files: environment.sysfs.files().clone(), root: environment.proc_root.clone() })
}

struct Host {
    files: Files,
    root: PathBuf,
}

impl Provider for Host {
    fn name(&self) -> &'static str {
        "host"
    }

    fn discover(&mut self) -> Vec<Device> {
        vec![device()]
    }

    fn read(&mut self, _: &Device) -> Readings {
        let text = |path| self.files.text(path).unwrap_or_else(|| Err(Missing::unsupported()));
        let (stat, meminfo) = (self.root.join("stat"), self.root.join("meminfo"));
        let load = text(&stat).and_then(|text| cpu_time(&text));
        let memory = text(&meminfo).and_then(|text| memory(&text));

        let mut readings = Readings::default();
        let load =
            load.map(|busy| Reading::Counters(Counters::new(Formula::BusyPercent, vec![busy])));
        readings.push(Metric::UTILIZATION, Source::Kernel(stat), load);
        let used = memory.clone().map(|memory| Reading::mebibytes(memory.used));
        readings.push(Metric::MEMORY_USED, Source::Kernel(meminfo.clone()), used);
        let size = memory.map(|memory| Reading::Number(memory.size as f64));
        readings.push(Metric::MEMORY_SIZE, Source::Kernel(meminfo), size);
        readings
    }
}

/// The parser's own message asks the reader to report a bug in the parser.
fn garbled(_: ProcError) -> Missing {
    Missing::failed("its text is not what the kernel writes")
}

/// Busy time over all CPUs, against their total time.
fn cpu_time(stat: &str) -> Result<Count, Missing> {
    let time = KernelStats::from_buf_read(stat.as_bytes(), &SYSTEM).map_err(garbled)?.total;
    // Guests' time is left out, because the user and nice times include it.
    let busy =
        [Some(time.user), Some(time.nice), Some(time.system), time.irq, time.softirq, time.steal];
    let value = busy.into_iter().flatten().fold(0, u64::saturating_add);
    let idle = time.idle.saturating_add(time.iowait.unwrap_or(0));
    Ok(Count { value, clock: value.saturating_add(idle) })
}

/// Main memory, in bytes.
#[derive(Clone, Copy)]
struct Memory {
    size: u64,
    /// What programs could not have without swapping.
    used: u64,
}

fn memory(meminfo: &str) -> Result<Memory, Missing> {
    let info = Meminfo::from_buf_read(meminfo.as_bytes()).map_err(garbled)?;
    let available = info.mem_available.ok_or_else(Missing::unsupported)?;
    Ok(Memory { size: info.mem_total, used: info.mem_total.saturating_sub(available) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_is_not_load_and_guests_count_once() {
        let count = cpu_time("cpu  10 1 5 70 10 2 1 1 7 0\nctxt 1\nbtime 1\nprocesses 1").unwrap();
        assert_eq!((count.value, count.clock), (20, 100));
    }

    #[test]
    fn the_page_cache_is_not_use() {
        let real = std::fs::read_to_string("/proc/meminfo").unwrap();
        let told = format!("{real}MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 600 kB");
        let Memory { size, used } = memory(&told).unwrap();
        assert_eq!((size, used), (1_024_000, 409_600));
    }
}

//! The provider for the box itself: the load of its CPUs, its main memory, and what tasks wait for.

use std::path::{Path, PathBuf};

use emberwire_schema::Metric;
use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::hardware::{
    CPU_PRESSURE, IO_PRESSURE, MEMORY_AVAILABLE, MEMORY_PRESSURE, OOM_KILLS,
};
use procfs_core::{
    ExplicitSystemInfo, FromBufRead, FromBufReadSI, KernelStats, Meminfo, ProcError,
};

use super::Environment;
use super::files::Files;
use super::pace::Paced;
use super::provider::{Device, Provider};
use super::rate::{Count, Counters, Formula};
use super::readings::{Missing, Provenance, Reading, Readings};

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
    Box::new(Host {
        files: environment.sysfs.files().clone(),
        root: environment.proc_root.clone(),
        slow: Paced::new(environment.slow_interval),
    })
}

struct Host {
    files: Files,
    root: PathBuf,
    slow: Paced<Readings>,
}

impl Provider for Host {
    fn name(&self) -> &'static str {
        "host"
    }

    fn discover(&mut self) -> Vec<Device> {
        vec![device()]
    }

    fn read(&mut self, _: &Device) -> Readings {
        let text = |path| self.files.required_text(path);
        let (stat, meminfo) = (self.root.join("stat"), self.root.join("meminfo"));
        let load = text(&stat).and_then(|text| cpu_time(&text));
        let memory = text(&meminfo).and_then(|text| memory(&text));

        let mut readings = Readings::default();
        let load =
            load.map(|busy| Reading::Counters(Counters::new(Formula::BusyPercent, vec![busy])));
        readings.push(Metric::UTILIZATION, Provenance::Kernel(stat), load);
        let used = memory.clone().map(|memory| Reading::mebibytes(memory.used));
        readings.push(Metric::MEMORY_USED, Provenance::Kernel(meminfo.clone()), used);
        let size = memory.clone().map(|memory| Reading::Number(memory.size as f64));
        readings.push(Metric::MEMORY_SIZE, Provenance::Kernel(meminfo.clone()), size);
        readings.append(self.slow.refresh(|| {
            let mut slow = Readings::default();
            let available = memory.map(|memory| Reading::mebibytes(memory.size - memory.used));
            slow.push(MEMORY_AVAILABLE, Provenance::Kernel(meminfo), available);
            fill_shortages(&self.files, &self.root, &mut slow);
            slow
        }));
        readings
    }
}

/// Adds the pressure on each resource, and the kills for lack of memory. A kernel may have neither.
fn fill_shortages(files: &Files, root: &Path, readings: &mut Readings) {
    let mut fill = |metric: Metric<'_>, file: &str, key: &str, otherwise: fn() -> Missing| {
        let path = root.join(file);
        let Some(text) = files.text(&path) else { return };
        let number = text.and_then(|text| {
            let rest =
                text.lines().find_map(|line| line.strip_prefix(key)).ok_or_else(otherwise)?;
            rest.split(' ').next().and_then(|word| word.parse().ok()).ok_or_else(Missing::garbled)
        });
        readings.push(metric, Provenance::Kernel(path), number.map(Reading::Number));
    };
    // The `full` line of the CPU is always zero, so `some` is what all three have in common.
    fill(CPU_PRESSURE, "pressure/cpu", "some avg10=", Missing::garbled);
    fill(MEMORY_PRESSURE, "pressure/memory", "some avg10=", Missing::garbled);
    fill(IO_PRESSURE, "pressure/io", "some avg10=", Missing::garbled);
    fill(OOM_KILLS, "vmstat", "oom_kill ", Missing::unsupported);
}

/// The parser's own message asks the reader to report a bug in the parser.
fn garbled(_: ProcError) -> Missing {
    Missing::garbled()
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

//! How much CPU time each process has used since the scan before.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::providers::files::{self, Files, link_name};
use crate::providers::readings::{Missing, TableReading};

/// The unit of the times in `stat`, on every architecture that runs the agent.
const TICK: Duration = Duration::from_millis(10);
/// Most processes that are followed.
const MAX_PROCESSES: usize = 65_536;

/// One process in one scan.
pub struct Scanned {
    pub pid: u32,
    /// Its share of one core. It is zero in the first scan.
    pub percent: f64,
    pub is_new: bool,
}

pub struct CpuTimes {
    files: Files,
    root: PathBuf,
    /// Whether the ids under `root` are those of the agent's own namespace.
    has_own_ids: bool,
    /// When the last scan was, and each process's time then, if it could be read.
    last: Option<(Instant, BTreeMap<u32, Option<Duration>>)>,
}

impl CpuTimes {
    pub fn new(files: Files, root: &Path) -> Self {
        let has_own_ids = link_name(&root.join("self")) == Some(std::process::id().to_string());
        Self { files, root: root.into(), has_own_ids, last: None }
    }

    /// All processes, in the order of their ids. What cannot be read is noted in `reading`.
    pub fn scan(&mut self, reading: &mut TableReading) -> Vec<Scanned> {
        let (now, before) = (Instant::now(), self.last.take());
        let listing = fs::read_dir(&self.root).map_err(|error| files::explain(&error));
        let entries = reading.require(&self.root, listing).into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut times = BTreeMap::new();
        for pid in pids.take(MAX_PROCESSES) {
            let time = if self.has_own_ids { clock(pid) } else { self.stat_time(pid, reading) };
            times.insert(pid, time);
        }
        let scanned = |(&pid, &time): (&u32, &Option<Duration>)| {
            let time = time?;
            let earlier = before.as_ref().map(|(then, all)| (now - *then, all.get(&pid).copied()));
            let (span, rise, is_new) = match earlier {
                None | Some((_, Some(None))) => {
                    return Some(Scanned { pid, percent: 0.0, is_new: true });
                }
                Some((span, Some(Some(earlier)))) if earlier <= time => {
                    (span, time - earlier, false)
                }
                // A time that has gone back is that of a new process with the same id.
                Some((span, _)) => (span, time, true),
            };
            Some(Scanned { pid, percent: 100.0 * rise.div_duration_f64(span), is_new })
        };
        let all = times.iter().filter_map(scanned).collect();
        // After a scan that found nothing, each process would seem to have used all its time just now.
        self.last = (!times.is_empty()).then_some((now, times));
        all
    }

    fn stat_time(&self, pid: u32, reading: &mut TableReading) -> Option<Duration> {
        let path = self.root.join(format!("{pid}/stat"));
        let ticks = self.files.text(&path)?.and_then(|text| {
            // The name before these fields may itself hold spaces and parentheses.
            let fields = text.rsplit_once(") ").map_or("", |(_, fields)| fields).split(' ');
            let times: Vec<u64> = fields.skip(11).take(2).map_while(|it| it.parse().ok()).collect();
            let [user, system] = times[..] else { return Err(Missing::garbled()) };
            Ok(user.saturating_add(system))
        });
        // A process that has just ended is no gap.
        let ticks =
            if ticks.is_err() && !path.exists() { None } else { reading.require(&path, ticks) };
        Some(TICK.mul_f64(ticks?.min(1 << 50) as f64))
    }
}

/// A process's CPU time, from the clock that the kernel keeps for it. That takes no permission, and
/// is many times cheaper than having the kernel write its `stat` file.
#[allow(unsafe_code, reason = "rustix has no way to name the clock of another process")]
fn clock(pid: u32) -> Option<Duration> {
    let (mut id, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: Each function only writes to the value that it is given a pointer to.
    let has_time = unsafe {
        libc::clock_getcpuclockid(pid.try_into().ok()?, &mut id) == 0
            && libc::clock_gettime(id, &mut time) == 0
    };
    has_time.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

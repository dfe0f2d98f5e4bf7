//! Each process's use of a GPU, from the statistics that DRM drivers give in `fdinfo`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use emberwire_levelzero::Bdf;

use super::cpu::Scanned;
use crate::providers::files::{Files, link_name, name_of};
use crate::providers::gpu_users::GpuUser;
use crate::providers::readings::{Missing, TableReading};
use crate::providers::sysfs::{BOARD_GPU, Sysfs};

/// Most descriptors of one process that are looked at. A GPU is opened early, and so has a low one.
const MAX_DESCRIPTORS: usize = 1024;
/// A process is searched for descriptors when it is new or has used this much of a core, and in
/// one of so many scans if it has run at all.
const ACTIVE_PERCENT: f64 = 0.5;
const THOROUGH_EVERY: u64 = 6;
const REMEDY: &str = "to see other users' use of a GPU, install the drop-in gpu-processes.conf";

pub struct DrmClients {
    sysfs: Sysfs,
    files: Files,
    root: PathBuf,
    scans: u64,
    /// Whether some process has been out of reach.
    is_denied: bool,
    /// For each process that has a GPU open, its descriptors for that.
    descriptors: BTreeMap<u32, Vec<Descriptor>>,
    /// Each client's counters, by its device and its id.
    clients: BTreeMap<(String, u64), Client>,
}

struct Descriptor {
    number: String,
    /// The device's folder in sysfs.
    device: PathBuf,
}

struct Client {
    read_at: Instant,
    /// By the key in `fdinfo`. A counter may step back, so this holds the highest value yet.
    counters: BTreeMap<String, u64>,
}

impl DrmClients {
    pub fn new(sysfs: &Sysfs, root: &Path) -> Self {
        Self {
            sysfs: sysfs.clone(),
            files: sysfs.files().private(),
            root: root.into(),
            scans: 0,
            is_denied: false,
            descriptors: BTreeMap::new(),
            clients: BTreeMap::new(),
        }
    }

    /// Each GPU's address with each of its users. What cannot be read is noted in `reading`.
    pub fn read(&mut self, scan: &[Scanned], reading: &mut TableReading) -> Vec<(String, GpuUser)> {
        if self.sysfs.class("drm", "card").is_empty()
            && self.sysfs.class("drm", "render").is_empty()
            && self.sysfs.class("accel", "accel").is_empty()
        {
            return Vec::new();
        }
        self.find_descriptors(scan, reading);
        let (mut earlier, mut users) = (std::mem::take(&mut self.clients), Vec::new());
        for (&pid, descriptors) in &self.descriptors {
            for Descriptor { number, device } in descriptors {
                let own_address = link_name(device).filter(|name| name.parse::<Bdf>().is_ok());
                let own_address = own_address.as_deref().unwrap_or(BOARD_GPU);
                // xe wakes its card to answer.
                if self.sysfs.power(own_address, device).forbids_reading() {
                    continue;
                }
                let path = self.root.join(format!("{pid}/fdinfo/{number}"));
                let Some(Ok(text)) = self.files.text(&path) else { continue };
                let info = Info::parse(&text);
                let Some(id) = info.number("client-id") else { continue };
                let key = (info.0.get("pdev").copied().unwrap_or(own_address).to_owned(), id);
                // Descriptors are duplicated and inherited. The process with the lowest id has it.
                if let Entry::Vacant(place) = self.clients.entry(key) {
                    let (client, percent) = info.advance(earlier.remove(place.key()));
                    let user = GpuUser { pid, percent, bytes: info.resident() };
                    users.push((place.key().0.clone(), user));
                    place.insert(client);
                }
            }
        }
        users
    }

    fn find_descriptors(&mut self, scan: &[Scanned], reading: &mut TableReading) {
        let is_thorough = self.scans.is_multiple_of(THOROUGH_EVERY);
        let least = if is_thorough { f64::MIN_POSITIVE } else { ACTIVE_PERCENT };
        self.scans += 1;
        let mut known = std::mem::take(&mut self.descriptors);
        for &Scanned { pid, percent, is_new } in scan {
            let mut found = known.remove(&pid).unwrap_or_default();
            if is_new || percent >= least || !found.is_empty() && is_thorough {
                let folder = self.root.join(format!("{pid}/fd"));
                found = self.search(&folder).unwrap_or_else(|error| {
                    self.is_denied |= error.kind() == ErrorKind::PermissionDenied;
                    Vec::new()
                });
            }
            self.descriptors.extend((!found.is_empty()).then_some((pid, found)));
        }
        if self.is_denied {
            reading.require::<()>(&self.root.join("*/fd"), Err(Missing::denied(REMEDY)));
        }
    }

    fn search(&self, folder: &Path) -> io::Result<Vec<Descriptor>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)?.take(MAX_DESCRIPTORS) {
            let link = entry?.path();
            let target = match fs::read_link(&link) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                target => target?,
            };
            let class = match target.parent().and_then(Path::to_str) {
                Some("/dev/dri") => "class/drm",
                Some("/dev/accel") => "class/accel",
                _ => continue,
            };
            let device = self.sysfs.root().join(class).join(name_of(&target)).join("device");
            found.push(Descriptor { number: name_of(&link).into(), device });
        }
        Ok(found)
    }
}

/// The keys of an `fdinfo` file that begin with `drm-`, without that, and their values.
struct Info<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Info<'a> {
    fn parse(text: &'a str) -> Self {
        let pairs = text.lines().filter_map(|line| line.strip_prefix("drm-")?.split_once(':'));
        Self(pairs.map(|(key, value)| (key, value.trim())).collect())
    }

    /// A value in its smallest unit.
    fn number(&self, key: &str) -> Option<u64> {
        let mut words = self.0.get(key)?.split_whitespace();
        let number: u64 = words.next()?.parse().ok()?;
        number.checked_mul(match words.next() {
            Some("KiB") => 1 << 10,
            Some("MiB") => 1 << 20,
            _ => 1,
        })
    }

    /// What follows `prefix` in each key that begins with it.
    fn names(&self, prefix: &'static str) -> impl Iterator<Item = &'a str> {
        self.0.keys().filter_map(move |key| key.strip_prefix(prefix))
    }

    /// The bytes in all regions that the GPU can reach. `memory-` is the older name of `resident-`.
    fn resident(&self) -> Option<u64> {
        let prefix = if self.names("resident-").next().is_some() { "resident-" } else { "memory-" };
        let regions = self.names(prefix).filter(|&region| region != "cpu");
        regions.filter_map(|it| self.number(&format!("{prefix}{it}"))).reduce(u64::saturating_add)
    }

    /// The client as it is now, and the load of its busiest engine since it was `earlier`.
    fn advance(&self, earlier: Option<Client>) -> (Client, Option<f64>) {
        let mut now = Client { read_at: Instant::now(), counters: BTreeMap::new() };
        let span = earlier.as_ref().map(|it| (now.read_at - it.read_at).as_nanos() as f64);
        let mut rise = |key: String| {
            let before = earlier.as_ref().and_then(|it| it.counters.get(&key).copied());
            let value = self.number(&key)?.max(before.unwrap_or(0));
            now.counters.insert(key, value);
            Some((value - before?) as f64)
        };
        let capacity =
            |engine| self.number(&format!("engine-capacity-{engine}")).unwrap_or(1).max(1);
        let mut shares = Vec::new();
        for engine in self.names("engine-").filter(|name| !name.starts_with("capacity-")) {
            let times = rise(format!("engine-{engine}")).zip(span);
            shares.extend(times.map(|(busy, span)| busy / span / capacity(engine) as f64));
        }
        // xe counts the cycles of the GPU's own clock.
        for engine in self.names("total-cycles-") {
            let cycles =
                rise(format!("cycles-{engine}")).zip(rise(format!("total-cycles-{engine}")));
            let cycles = cycles.filter(|(_, total)| *total > 0.0);
            shares.extend(cycles.map(|(busy, total)| busy / total / capacity(engine) as f64));
        }
        (now, shares.into_iter().reduce(f64::max).map(|share| 100.0 * share))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The whole percent after each text but the first, when they are read 100 s apart.
    fn loads(texts: &[String]) -> Vec<Option<f64>> {
        let (mut client, mut loads) = (None, Vec::new());
        for text in texts {
            let (mut now, percent) = Info::parse(text).advance(client);
            now.read_at -= Duration::from_secs(100);
            loads.push(percent.map(f64::ceil));
            client = Some(now);
        }
        loads.split_off(1)
    }

    #[test]
    fn an_engines_time_is_shared_by_its_capacity_and_a_step_back_is_not_made_up_twice() {
        let text = |seconds: u64| {
            let video = format!("drm-engine-video:\t{} ns", seconds * 1_000_000_000);
            format!("drm-engine-render:\t5 ns\n{video}\ndrm-engine-capacity-video:\t2")
        };
        assert_eq!(loads(&[0, 100, 90, 120].map(text)), [50.0, 0.0, 10.0].map(Some));
    }

    #[test]
    fn xe_counts_cycles_against_its_own_clock() {
        let text =
            |(busy, total)| format!("drm-cycles-ccs:\t{busy}\ndrm-total-cycles-ccs:\t{total}");
        assert_eq!(loads(&[(7, 1000), (757, 2000), (757, 2000)].map(text)), [Some(75.0), None]);
    }

    #[test]
    fn memory_is_counted_once_under_either_name_and_in_any_unit() {
        let old = "drm-memory-vram:\t2048 KiB\ndrm-memory-gtt:\t1 MiB\ndrm-memory-cpu:\t9 KiB";
        let both = format!("{old}\ndrm-resident-vram:\t4096\ndrm-total-vram:\t9 MiB");
        let resident = [old, &both, "pos:\t0"].map(|text| Info::parse(text).resident());
        assert_eq!(resident, [Some(3 << 20), Some(4096), None]);
    }
}

//! The provider for the file systems, and for the wear of eMMC storage.

mod mounts;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use emberwire_schema::Absence;
use emberwire_schema::descriptor::alert::{DISK_FULL, READ_ONLY};
use emberwire_schema::descriptor::table::{Table, TableKind};
use rustix::fs::StatVfs;

use self::mounts::Mount;
use super::files::{Files, name_of};
use super::provider::{Device, Provider};
use super::readings::{Missing, Readings, TableReading, Verdict};
use super::sysfs::Sysfs;
use super::{Environment, host};
use crate::config::selection::Selection;
use crate::log::say;

/// Most file systems that are listed. All of them are judged.
const MAX_LISTED: usize = 32;
const DISK_LIMIT: u64 = 95;
/// The alert about a full file system is cleared this many points below the limit.
const HYSTERESIS: u64 = 2;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Storage {
        sysfs: environment.sysfs.clone(),
        files: environment.sysfs.files().private(),
        proc_root: environment.proc_root.clone(),
        selection: environment.selection.clone(),
        limit: environment.settings.disk_limit.map_or(DISK_LIMIT, |percent| percent.0 as u64),
        began_writable: BTreeMap::new(),
        filesystems: TableReading::new(TableKind::Filesystems),
    })
}

struct Storage {
    sysfs: Sysfs,
    files: Files,
    proc_root: PathBuf,
    selection: Arc<Selection>,
    limit: u64,
    /// For each file system that is mounted, whether it could be written when it was first seen.
    began_writable: BTreeMap<(String, PathBuf), bool>,
    filesystems: TableReading,
}

/// One file system in one round.
struct State {
    mount: Mount,
    /// It is `None` if the file system does not answer.
    space: Option<Space>,
    has_turned_read_only: bool,
}

#[derive(Clone, Copy)]
struct Space {
    size: u64,
    available: u64,
    used_percent: Option<u64>,
    inodes_percent: Option<u64>,
}

impl Provider for Storage {
    fn name(&self) -> &'static str {
        "storage"
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn discover(&mut self) -> Vec<Device> {
        vec![host::device()]
    }

    fn read(&mut self, _: &Device) -> Readings {
        self.filesystems = TableReading::new(TableKind::Filesystems);
        let Some(mut states) = self.read_states() else { return Readings::default() };
        let verdicts = self.judge_space(&states).into_iter().chain([judge_writing(&states)]);
        let readings = Readings { verdicts: verdicts.collect(), ..Readings::default() };
        if states.len() > MAX_LISTED {
            say!("of {} file systems, the {MAX_LISTED} fullest are listed", states.len());
            states.sort_by_key(|state| std::cmp::Reverse(state.fullness()));
        }
        states.iter().take(MAX_LISTED).for_each(|state| state.list(&mut self.filesystems.table));
        readings
    }

    fn tables(&mut self) -> Vec<TableReading> {
        vec![self.filesystems.clone(), read_emmc(&self.sysfs)]
    }
}

impl Storage {
    fn read_states(&mut self) -> Option<Vec<State>> {
        let list = |process: &str| {
            let path = self.proc_root.join(process).join("mountinfo");
            (self.files.required_text(&path).and_then(|text| mounts::parse(&text)), path)
        };
        let (own, path) = list("self");
        let mut mounts = self.filesystems.require(&path, own)?;
        mounts.retain(|mount| self.selection.has_device(&mount.point.to_string_lossy()));
        // In the unit's sandbox every mount is read-only, so the first process's view is needed too.
        let has_read_only = mounts.iter().any(|mount| mount.is_read_only);
        let outside = has_read_only.then(|| list("1").0.ok()).flatten().unwrap_or_default();

        let (earlier, mut states) = (std::mem::take(&mut self.began_writable), Vec::new());
        for mount in mounts {
            let key = (mount.device.clone(), mount.point.clone());
            let began_writable = earlier.get(&key).copied().unwrap_or(!mount.is_read_only);
            self.began_writable.insert(key, began_writable);
            let is_meant_writable = |it: &Mount| it.device == mount.device && it.is_meant_writable;
            let should_be_writable =
                began_writable || outside.iter().chain([&mount]).any(is_meant_writable);
            let has_turned_read_only = mount.is_read_only && should_be_writable;
            let answer = self.files.space(&mount.point);
            let has_failed = answer.as_ref().is_err_and(|it| it.absence == Absence::DriverError);
            let space = self.filesystems.require(&mount.point, answer).map(Space::from);
            // One that is out of the agent's reach, or is hidden by a later mount, is left out.
            if space.is_some() || has_failed {
                states.push(State { mount, space, has_turned_read_only });
            }
        }
        Some(states)
    }

    /// There is no verdict within the hysteresis, nor a good one while a file system is unknown.
    fn judge_space(&self, states: &[State]) -> Option<Verdict> {
        let writable = states.iter().filter(|state| !state.mount.is_read_only);
        let fullest = writable.filter_map(|it| Some((it.fullness()?, &it.mount.point))).max();
        match fullest {
            Some((percent, point)) if percent > self.limit => {
                let message = format!("{} is {percent}% full", point.display());
                Some(Verdict::new(DISK_FULL, true, message))
            }
            Some((percent, _)) if percent + HYSTERESIS > self.limit => None,
            _ if states.iter().any(|state| state.space.is_none()) => None,
            _ => Some(Verdict::new(DISK_FULL, false, "there is room again")),
        }
    }
}

fn judge_writing(states: &[State]) -> Verdict {
    match states.iter().find(|state| state.has_turned_read_only) {
        Some(State { mount, .. }) => {
            Verdict::new(READ_ONLY, true, format!("{} has turned read-only", mount.point.display()))
        }
        None => Verdict::new(READ_ONLY, false, "it can be written again, or is unmounted"),
    }
}

impl State {
    /// The share in use of its bytes or of its inodes, whichever is higher.
    fn fullness(&self) -> Option<u64> {
        self.space.and_then(|space| space.used_percent.max(space.inodes_percent))
    }

    fn list(&self, table: &mut Table) {
        let Mount { point, kind, is_read_only, .. } = &self.mount;
        let Some(Space { size, available, used_percent, inodes_percent }) = self.space else {
            return;
        };
        let read_only = Some((*is_read_only).into());
        let values = [Some(size), Some(available), used_percent, inodes_percent, read_only];
        table.push(&[&point.to_string_lossy(), kind], &values);
    }
}

impl From<StatVfs> for Space {
    /// The percentages are those of `df`: rounded up, and without what is reserved for root.
    fn from(stat: StatVfs) -> Self {
        let percent = |total: u64, free: u64, available: u64| {
            let used = u128::from(total.saturating_sub(free));
            let usable = used + u128::from(available);
            (usable > 0).then(|| (100 * used).div_ceil(usable) as u64)
        };
        Self {
            size: stat.f_blocks.saturating_mul(stat.f_frsize),
            available: stat.f_bavail.saturating_mul(stat.f_frsize),
            used_percent: percent(stat.f_blocks, stat.f_bfree, stat.f_bavail),
            inodes_percent: percent(stat.f_files, stat.f_ffree, stat.f_ffree),
        }
    }
}

/// An SD card has no such files, and a partition has no `device`.
fn read_emmc(sysfs: &Sysfs) -> TableReading {
    let mut reading = TableReading::new(TableKind::Emmc);
    let is_disk = |name: &str| name.trim_start_matches("mmcblk").parse::<u32>().is_ok();
    for disk in sysfs.class("block", "mmcblk").iter().filter(|disk| is_disk(name_of(disk))) {
        // Each file has one or two hexadecimal codes, of which 0 means unknown.
        let mut worst = |file: &str, most: u64| {
            let path = disk.join("device").join(file);
            let code = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
            let codes = sysfs.files().text(&path)?.and_then(|text| {
                let codes: Option<Vec<_>> = text.split_whitespace().map(code).collect();
                let worst = codes.and_then(|codes| codes.into_iter().max());
                worst.filter(|&worst| worst <= most).ok_or_else(Missing::garbled)
            });
            reading.require(&path, codes).filter(|&worst| worst > 0)
        };
        let values = [worst("life_time", 11).map(|tenths| tenths * 10), worst("pre_eol_info", 3)];
        reading.table.push(&[name_of(disk)], &values);
    }
    reading
}

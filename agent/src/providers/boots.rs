//! The provider for the boot: when it was, how the one before it ended, and whether the agent's
//! own start is a reboot or only a restart.

mod record;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::table::TableKind;
use emberwire_schema::pb::v1::event::Kind;

pub use self::record::BootRecord;
use self::record::Run;
use super::Environment;
use super::files::{self, name_of};
use super::provider::Provider;
use super::readings::{Missing, TableReading};
use super::sysfs::Sysfs;
use crate::log::say;
use crate::outbox::Outbox;

/// The bits of a watchdog's `bootstatus`, the more telling first.
const BOOT_STATUS: [(i64, &str, &str); 3] = [
    (1, "overheat", "the watchdog's chip reports an overheat"),
    (16, "power", "the watchdog's chip reports a fault of the power"),
    (32, "watchdog", "the watchdog has reset it"),
];
/// Where systemd moves pstore's records at the boot.
const PSTORE_ARCHIVE: &str = "/var/lib/systemd/pstore";
/// Most of pstore's records that are read. The newest count.
const MAX_DUMPS: usize = 16;
const MAX_QUOTED: usize = 160;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Boots {
        sysfs: environment.sysfs.clone(),
        proc_root: environment.proc_root.clone(),
        record: environment.boot_record.clone(),
        outbox: environment.outbox.clone(),
        reason: None,
    })
}

struct Boots {
    sysfs: Sysfs,
    proc_root: PathBuf,
    record: Arc<BootRecord>,
    outbox: Option<Outbox>,
    /// How the boot before ended. It is worked out once.
    reason: Option<String>,
}

impl Provider for Boots {
    fn name(&self) -> &'static str {
        "boots"
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn tables(&mut self) -> Vec<TableReading> {
        let (files, mut reading) = (self.sysfs.files(), TableReading::new(TableKind::Boot));
        if self.reason.is_none() {
            let path = self.proc_root.join("sys/kernel/random/boot_id");
            let id = reading.require(&path, files.private().required_text(&path));
            self.reason = id.map(|id| self.begin_run(id));
        }
        let path = self.proc_root.join("stat");
        let time = files.required_text(&path).and_then(|text| {
            let seconds = text.lines().find_map(|line| line.strip_prefix("btime "));
            seconds.and_then(|seconds| seconds.parse().ok()).ok_or_else(Missing::garbled)
        });
        if let Some(time) = reading.require(&path, time) {
            let reported = || self.reported_cause(&self.dumps(false), &[]).map(|(name, _)| name);
            let reason = self.reason.as_deref().or_else(reported).unwrap_or("unknown");
            reading.table.push(&[reason], &[Some(time)]);
        }
        vec![reading]
    }
}

/// What the kernel saved as it crashed.
struct Dump {
    /// It identifies the dump, which stays until someone deletes it.
    checksum: u32,
    summary: String,
}

impl Boots {
    /// Compares this run with the one before, tells what has happened between them, and returns the
    /// reason for the boot.
    fn begin_run(&self, boot_id: String) -> String {
        let before = self.record.load();
        // Without a run before, an archived dump may be of any age.
        let (dumps, seen) = (self.dumps(before.is_some()), before.as_ref().map(|run| &run.dumps));
        let cause = self.reported_cause(&dumps, seen.map_or(&[], |seen| seen));
        let reason = match &before {
            Some(run) if run.boot_id == boot_id => {
                let how = if run.has_stopped { "was stopped" } else { "crashed or was killed" };
                self.tell("restart", format!("the box has not rebooted: the agent {how}"));
                run.reason.clone()
            }
            Some(run) => {
                let (manner, ending, link) = match run.has_stopped {
                    true => ("clean", "after a clean shutdown", ", and then"),
                    false => ("unclean", "without a shutdown", ":"),
                };
                let why =
                    cause.as_ref().map(|(_, words)| format!("{link} {words}")).unwrap_or_default();
                self.tell("reboot", format!("the box has rebooted {ending}{why}"));
                cause.map_or(manner, |(name, _)| name).into()
            }
            None => cause.map_or("unknown", |(name, _)| name).into(),
        };
        let dumps = if before.is_some() { dumps } else { self.dumps(true) };
        let dumps = dumps.iter().map(|dump| dump.checksum).collect();
        self.record.save(Run { boot_id, reason: reason.clone(), has_stopped: false, dumps });
        reason
    }

    fn tell(&self, name: &str, message: String) {
        if let Some(outbox) = &self.outbox {
            say!("{message}");
            outbox.event(HOST, Kind::Notice, name, message);
        }
    }

    /// What pstore or a watchdog says about the last reset, as a reason and in words.
    fn reported_cause(&self, dumps: &[Dump], seen: &[u32]) -> Option<(&'static str, String)> {
        let new = dumps.iter().filter(|dump| !seen.contains(&dump.checksum));
        if let Some(dump) = new.max_by_key(|dump| dump.summary.starts_with("Kernel panic")) {
            return Some(("panic", dump.summary.clone()));
        }
        // Only sysfs is asked. Opening a watchdog's device would arm it.
        let status = |folder: PathBuf| self.sysfs.files().number(&folder.join("bootstatus"))?.ok();
        let watchdogs = self.sysfs.class("watchdog", "watchdog").into_iter();
        let bits = watchdogs.filter_map(status).filter(|&it| it > 0).fold(0, |all, it| all | it);
        let (_, name, words) = BOOT_STATUS.into_iter().find(|(bit, ..)| bits & bit != 0)?;
        Some((name, words.into()))
    }

    fn dumps(&self, with_archive: bool) -> Vec<Dump> {
        let mut paths = files::entries(&self.sysfs.root().join("fs/pstore"), "dmesg-");
        if with_archive && self.sysfs.root() == Path::new("/sys") {
            // The archive has up to two levels of folders.
            let mut level = vec![PathBuf::from(PSTORE_ARCHIVE)];
            for _ in 0..3 {
                level = level.iter().flat_map(|folder| files::entries(folder, "")).collect();
                paths.extend(level.iter().filter(|it| name_of(it).starts_with("dmesg-")).cloned());
            }
        }
        paths.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        let read = |path: &PathBuf| self.sysfs.files().private().text(path)?.ok();
        paths.iter().rev().take(MAX_DUMPS).filter_map(read).filter_map(|it| Dump::of(&it)).collect()
    }
}

impl Dump {
    /// A dump begins with its cause, as in `Panic#1 Part1`. Some kernels save one at each shutdown.
    fn of(text: &str) -> Option<Self> {
        if ["Shutdown#", "Restart#", "Poweroff#", "Halt#"].iter().any(|it| text.starts_with(it)) {
            return None;
        }
        let line = text.find("Kernel panic").and_then(|start| text[start..].lines().next());
        let summary = line.unwrap_or("the kernel has left a crash dump in pstore");
        // This is 32-bit FNV-1a, which unlike the standard library's hash is the same in each release.
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let checksum = text.bytes().fold(0x811c_9dc5, mix);
        Some(Self { checksum, summary: summary.chars().take(MAX_QUOTED).collect() })
    }
}

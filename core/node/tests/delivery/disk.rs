//! A disk that loses and tears whatever was not synced when its power is cut, and that can fail.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::rc::Rc;

use emberwire_host::Disk;
use fastrand::Rng;
use rustix::io::Errno;

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    synced: usize,
    /// Whether its name has reached the disk.
    named: bool,
    /// Stretches that a failed sync has dropped. Linux marks such pages as clean, so they can still
    /// be read, and the next sync succeeds without writing them.
    dropped: Vec<Range<usize>>,
}

/// What is wrong with a disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    pub is_full: bool,
    /// The shares of reads and of syncs that fail, in percent.
    pub reads: u8,
    pub syncs: u8,
    /// Whether a read fails as on a bad sector, and not for lack of file descriptors.
    pub has_bad_sectors: bool,
}

#[derive(Clone)]
struct Medium {
    files: BTreeMap<String, File>,
    /// Removed, but not yet for good.
    removed: Vec<(String, File)>,
    rng: Rng,
    /// Counts the times that its user has died. Older handles can do nothing.
    life: u32,
    /// Writes after which its user dies, and whether the power goes too.
    fuse: Option<(u32, bool)>,
    lost_power: bool,
    faults: Faults,
    syncs: u32,
    frames_behind_holes: usize,
}

/// One process's handle on a simulated disk.
#[derive(Clone)]
pub struct SimDisk {
    medium: Rc<RefCell<Medium>>,
    life: u32,
}

impl SimDisk {
    pub fn new(rng: Rng) -> Self {
        let (files, removed) = Default::default();
        let medium = Medium {
            files,
            removed,
            rng,
            life: 0,
            fuse: None,
            lost_power: false,
            faults: Faults::default(),
            syncs: 0,
            frames_behind_holes: 0,
        };
        Self { medium: Rc::new(medium.into()), life: 0 }
    }

    /// A handle for a process that starts now.
    pub fn mount(&self) -> Self {
        Self { medium: self.medium.clone(), life: self.medium.borrow().life }
    }

    /// Whether the process that holds this handle has been killed.
    pub fn is_dead(&self) -> bool {
        self.life != self.medium.borrow().life
    }

    /// Whether the last kill was a power cut.
    pub fn lost_power(&self) -> bool {
        self.medium.borrow().lost_power
    }

    /// Kills the disk's user now.
    pub fn kill(&self, power_cut: bool) {
        self.medium.borrow_mut().kill(power_cut);
    }

    /// Kills the disk's user in the middle of its work, after this many more writes.
    pub fn kill_after(&self, writes: u32, power_cut: bool) {
        self.medium.borrow_mut().fuse = Some((writes, power_cut));
    }

    pub fn defuse(&self) {
        self.medium.borrow_mut().fuse = None;
    }

    pub fn set_full(&self, full: bool) {
        self.medium.borrow_mut().faults.is_full = full;
    }

    pub fn set_faults(&self, faults: Faults) {
        self.medium.borrow_mut().faults = faults;
    }

    pub fn faults(&self) -> Faults {
        self.medium.borrow().faults
    }

    /// Another disk with the same files, as a backup or an image has them.
    pub fn image(&self) -> Self {
        let mut medium = self.medium.borrow().clone();
        (medium.fuse, medium.faults, medium.removed) = Default::default();
        medium.files.values_mut().for_each(|file| *file = File::synced(&file.bytes));
        Self { life: medium.life, medium: Rc::new(medium.into()) }
    }

    /// The names of the files that end in `suffix`.
    pub fn names(&self, suffix: &str) -> Vec<String> {
        self.medium.borrow().files.keys().filter(|name| name.ends_with(suffix)).cloned().collect()
    }

    pub fn syncs(&self) -> u32 {
        self.medium.borrow().syncs
    }

    /// How many unsynced frames have outlived a power cut that destroyed frames in front of them.
    pub fn frames_behind_holes(&self) -> usize {
        self.medium.borrow().frames_behind_holes
    }

    /// Bytes in all files.
    pub fn size(&self) -> usize {
        self.medium.borrow().files.values().map(|file| file.bytes.len()).sum()
    }

    /// Changes a file behind its user's back.
    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut medium = self.medium.borrow_mut();
        let file = medium.files.get_mut(name).unwrap();
        edit(&mut file.bytes);
        file.synced = file.bytes.len();
    }

    fn write(&self, change: impl FnOnce(&mut Medium) -> io::Result<()>) -> io::Result<()> {
        let mut medium = self.medium.borrow_mut();
        match &mut medium.fuse {
            Some((0, power_cut)) => {
                let power_cut = *power_cut;
                medium.kill(power_cut);
            }
            Some((writes, _)) => *writes -= 1,
            None => {}
        }
        if medium.life == self.life { change(&mut medium) } else { Err(io::Error::other("dead")) }
    }
}

impl File {
    fn synced(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), synced: bytes.len(), named: true, dropped: Vec::new() }
    }
}

impl Medium {
    fn fails(&mut self, percent: u8) -> bool {
        percent > 0 && self.rng.u8(..100) < percent
    }

    fn kill(&mut self, power_cut: bool) {
        (self.life, self.fuse, self.lost_power) = (self.life + 1, None, power_cut);
        if !power_cut {
            return;
        }
        let Self { files, removed, rng, frames_behind_holes, .. } = self;
        files.extend(removed.drain(..).filter(|_| rng.bool()));
        files.retain(|_, file| file.named || rng.bool());
        for file in files.values_mut() {
            for dropped in file.dropped.drain(..) {
                file.bytes.iter_mut().take(dropped.end).skip(dropped.start).for_each(|it| *it = 0);
            }
            let end = rng.usize(file.synced..=file.bytes.len());
            let start = rng.usize(file.synced..=end);
            match rng.u8(..4) {
                0 => file.bytes.truncate(file.synced),
                1 => file.bytes.truncate(end),
                // Blocks reach a disk in any order, so later ones can outlive earlier ones.
                2 => file.bytes[start..end].fill(0),
                _ => rng.fill(&mut file.bytes[start..end]),
            }
            let behind = file.bytes.get(end..).filter(|_| start < end).unwrap_or_default();
            *frames_behind_holes += behind.iter().filter(|&&byte| byte == 0).count();
            (file.synced, file.named) = (file.bytes.len(), true);
        }
    }
}

impl Disk for SimDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let files = &self.medium.borrow().files;
        Ok(files.iter().map(|(name, file)| (name.clone(), file.bytes.len() as u64)).collect())
    }

    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let medium = &mut *self.medium.borrow_mut();
        if medium.fails(medium.faults.reads) {
            return Err(if medium.faults.has_bad_sectors { Errno::IO } else { Errno::MFILE }.into());
        }
        let file = medium.files.get(name).ok_or(ErrorKind::NotFound)?;
        let rest = file.bytes.get(offset as usize..).unwrap_or_default();
        Ok(rest[..len.min(rest.len())].to_vec())
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(|medium| {
            let fits =
                if medium.faults.is_full { medium.rng.usize(..bytes.len()) } else { bytes.len() };
            medium.files.entry(name.into()).or_default().bytes.extend(&bytes[..fits]);
            if medium.faults.is_full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        self.write(|medium| {
            let fails = medium.fails(medium.faults.syncs);
            let file = medium.files.entry(name.into()).or_default();
            file.dropped.extend(fails.then_some(file.synced..file.bytes.len()));
            (file.synced, file.named) = (file.bytes.len(), file.named || !fails);
            medium.syncs += 1;
            if fails { Err(Errno::IO.into()) } else { Ok(()) }
        })
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(|medium| {
            if medium.faults.is_full {
                return Err(ErrorKind::StorageFull.into());
            } else if medium.fails(medium.faults.syncs) {
                return Err(Errno::IO.into());
            }
            medium.files.insert(name.into(), File::synced(bytes));
            medium.removed.clear();
            Ok(())
        })
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.write(|medium| {
            let file = medium.files.remove_entry(name).ok_or(ErrorKind::NotFound)?;
            medium.removed.push(file);
            Ok(())
        })
    }
}

#[test]
fn a_power_cut_spares_what_was_synced_and_a_kill_spares_all() {
    let survivor = |seed, power_cut| {
        let mut disk = SimDisk::new(Rng::with_seed(seed));
        disk.append("file", b"synced, ").unwrap();
        disk.sync("file").unwrap();
        disk.append("file", b"and not").unwrap();
        disk.kill(power_cut);
        assert!(disk.append("file", b"!").is_err());
        disk.mount().read("file", 0, 100).unwrap()
    };
    let after_cuts: Vec<_> = (0..50).map(|seed| survivor(seed, true)).collect();
    assert!(after_cuts.iter().all(|bytes| bytes.starts_with(b"synced, ")));
    assert!(after_cuts.iter().any(|bytes| bytes.len() == 8));
    assert!(after_cuts.iter().any(|bytes| bytes.len() == 15 && !bytes.ends_with(b"and not")));
    assert_eq!(survivor(0, false), b"synced, and not");
}

//! A disk that loses and tears whatever was not synced when its power is cut.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use emberwire_host::Disk;
use fastrand::Rng;

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    synced: usize,
    /// Whether its name has reached the disk.
    named: bool,
}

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
    full: bool,
    syncs: u32,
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
            full: false,
            syncs: 0,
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
        self.medium.borrow_mut().full = full;
    }

    pub fn syncs(&self) -> u32 {
        self.medium.borrow().syncs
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

impl Medium {
    fn kill(&mut self, power_cut: bool) {
        (self.life, self.fuse, self.lost_power) = (self.life + 1, None, power_cut);
        if !power_cut {
            return;
        }
        let Self { files, removed, rng, .. } = self;
        files.extend(removed.drain(..).filter(|_| rng.bool()));
        files.retain(|_, file| file.named || rng.bool());
        for file in files.values_mut() {
            let end = rng.usize(file.synced..=file.bytes.len());
            let start = rng.usize(file.synced..=end);
            match rng.u8(..4) {
                0 => file.bytes.truncate(file.synced),
                1 => file.bytes.truncate(end),
                // Blocks reach a disk in any order, so later ones can outlive earlier ones.
                2 => file.bytes[start..end].fill(0),
                _ => rng.fill(&mut file.bytes[start..end]),
            }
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
        let medium = self.medium.borrow();
        let file = medium.files.get(name).ok_or(ErrorKind::NotFound)?;
        let rest = file.bytes.get(offset as usize..).unwrap_or_default();
        Ok(rest[..len.min(rest.len())].to_vec())
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(|medium| {
            let fits = if medium.full { medium.rng.usize(..bytes.len()) } else { bytes.len() };
            medium.files.entry(name.into()).or_default().bytes.extend(&bytes[..fits]);
            if medium.full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        self.write(|medium| {
            let file = medium.files.entry(name.into()).or_default();
            (file.synced, file.named) = (file.bytes.len(), true);
            medium.syncs += 1;
            Ok(())
        })
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(|medium| {
            if medium.full {
                return Err(ErrorKind::StorageFull.into());
            }
            let file = File { bytes: bytes.into(), synced: bytes.len(), named: true };
            medium.files.insert(name.into(), file);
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

//! The state file: a spool's generation and boot number, which make its frame numbers rise.

use std::io::{self, ErrorKind};

use emberwire_core::delivery::Extensions;
use emberwire_host::{Disk, Error, random_u64};

use super::error::{SpoolError, is_media_error, is_out_of_space};
use super::format::{self, Header, Line, boot_of};

const STATE: &str = "state";
/// An empty file with this name and a number records a boot, when the disk has no room for the state.
const BOOT_MARK: &str = "boot-";
/// No header takes more bytes than this.
const HEADER_ROOM: usize = 1024;
/// So many boots may have gone unrecorded when the state file is lost.
const UNRECORDED_BOOTS: u32 = 1024;
/// This is 2026-01-01, in minutes since 1970.
const FIRST_MINUTE: i64 = 29_453_760;
/// This limit leaves the boot number room to rise, however wrong the clock is.
const LAST_MINUTE: i64 = 1 << 27;

/// What the state file says.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub header: Header,
    /// What the collectors last offered. It is `None` if the first release was the last to run.
    pub offer: Option<Extensions>,
}

/// The node whose spool is on `disk`, if there is one.
pub fn spooled_node(disk: &impl Disk) -> Result<Option<String>, Error> {
    Ok(Identity::read(disk, STATE)?.map(|identity| identity.header.node))
}

impl Identity {
    /// The identity of the last boot, or of a new generation. `files` are the files' first numbers.
    pub fn recover(disk: &impl Disk, node: &str, files: &[u64]) -> Result<Self, SpoolError> {
        let mut found = Self::read(disk, STATE)?;
        for &first in files.iter().rev() {
            if found.is_none() {
                found = Self::read(disk, &format::file_name(first))?.map(|mut identity| {
                    identity.header.boot = identity.header.boot.saturating_add(UNRECORDED_BOOTS);
                    Self { offer: Some(Extensions::NONE), ..identity }
                });
            }
        }
        let mut identity = match found {
            Some(identity) if identity.header.node == node => identity,
            Some(Self { header, .. }) if !files.is_empty() => {
                return Err(SpoolError::OtherNode { found: header.node, wanted: node.into() });
            }
            _ => Self::generate(node)?,
        };
        let marks = boot_marks(disk).map_err(Error::during("list the spool"))?;
        let boots = files.iter().copied().map(boot_of).chain(marks);
        identity.header.boot = boots.fold(identity.header.boot, u32::max);
        Ok(identity)
    }

    /// A generation that has had no boot.
    pub fn generate(node: &str) -> Result<Self, Error> {
        let header = Header { generation: random_u64()?, boot: 0, node: node.into() };
        Ok(Self { header, offer: None })
    }

    /// Takes the next boot number.
    ///
    /// The number keeps up with the clock's minutes too. A spool that is restored from a backup
    /// would otherwise use numbers again, which a collector of the first release takes for repeats.
    pub fn advance(&mut self, unix_seconds: i64) -> Result<(), SpoolError> {
        let minute = (unix_seconds / 60 - FIRST_MINUTE).clamp(0, LAST_MINUTE) as u32;
        self.header.boot =
            self.header.boot.checked_add(1).ok_or(SpoolError::OutOfBoots)?.max(minute);
        self.offer.get_or_insert(Extensions::NONE);
        Ok(())
    }

    /// Writes the state file.
    pub fn save(&self, disk: &mut impl Disk) -> io::Result<()> {
        let mut state = Vec::new();
        Line::Header { header: self.header.clone(), offer: self.offer }.append_to(&mut state);
        disk.replace(STATE, &state)?;
        remove_boot_marks(disk, None);
        Ok(())
    }

    /// Writes the state file, or on a full disk only records the boot. Until there is room for the
    /// state, each file's header has the generation.
    pub fn save_boot(&self, disk: &mut impl Disk) -> io::Result<()> {
        match self.save(disk) {
            Err(error) if is_out_of_space(&error) => {
                disk.sync(&format!("{BOOT_MARK}{}", self.header.boot))?;
                remove_boot_marks(disk, Some(self.header.boot));
                Ok(())
            }
            saved => saved,
        }
    }

    /// Replaces a boot mark by the state file, if there is a mark and the disk has room again.
    pub fn tidy(&self, disk: &mut impl Disk) {
        if boot_marks(disk).is_ok_and(|marks| !marks.is_empty()) {
            let _ = self.save(disk);
        }
    }

    /// The header of a file, unless the file is missing or damaged.
    fn read(disk: &impl Disk, name: &str) -> Result<Option<Self>, SpoolError> {
        let mut bytes = match disk.read(name, 0, HEADER_ROOM) {
            Err(error) if error.kind() == ErrorKind::NotFound || is_media_error(&error) => {
                Vec::new()
            }
            read => read.map_err(Error::during(format_args!("read the spool's {name}")))?,
        };
        for line in format::parse(&mut bytes) {
            if let Some(Line::Header { header, offer }) = line? {
                return Ok(Some(Self { header, offer }));
            }
        }
        Ok(None)
    }
}

fn boot_marks(disk: &impl Disk) -> io::Result<Vec<u32>> {
    let names = disk.list()?.into_iter().map(|(name, _)| name);
    Ok(names.filter_map(|name| name.strip_prefix(BOOT_MARK)?.parse().ok()).collect())
}

/// A mark that stays does no harm, so errors are ignored.
fn remove_boot_marks(disk: &mut impl Disk, except: Option<u32>) {
    for boot in boot_marks(disk).into_iter().flatten().filter(|&boot| Some(boot) != except) {
        let _ = disk.remove(&format!("{BOOT_MARK}{boot}"));
    }
}

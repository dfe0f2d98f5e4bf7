//! A spool's generation and boot number, which together make its frame numbers rise for ever.

use std::io::ErrorKind;

use emberwire_host::{Disk, Error, random_u64};

use super::format::{self, Header, Line};

const STATE: &str = "state";
/// An empty file with this name and a number records a boot, when the disk has no room for the state.
const BOOT_MARK: &str = "boot-";
/// More than any header takes.
const HEADER_ROOM: usize = 1024;
/// Boots that may have gone unrecorded when the state file is lost.
const UNRECORDED_BOOTS: u32 = 1024;
/// 2026-01-01, in minutes since 1970.
const FIRST_MINUTE: i64 = 29_453_760;
/// Leaves the boot number room to rise, however wrong the clock is.
const LAST_MINUTE: i64 = 1 << 27;

fn read_header(disk: &impl Disk, name: &str) -> Result<Option<Header>, Error> {
    let (lines, _) = format::parse(&mut disk.read(name, 0, HEADER_ROOM).unwrap_or_default())?;
    Ok(lines
        .into_iter()
        .find_map(|line| if let Line::Header(_, _, header) = line { Some(header) } else { None }))
}

/// The node whose spool is on `disk`, if there is one.
pub fn spooled_node(disk: &impl Disk) -> Result<Option<String>, Error> {
    Ok(read_header(disk, STATE)?.map(|header| header.node))
}

/// The header of the last boot, or of a new generation. `files` are the first numbers of the files.
pub(super) fn recover(disk: &impl Disk, node: &str, files: &[u64]) -> Result<Header, Error> {
    let mut header = read_header(disk, STATE)?;
    for &first in files.iter().rev() {
        if header.is_none() {
            let found = read_header(disk, &format::file_name(first))?;
            header = found
                .map(|found| Header { boot: found.boot.saturating_add(UNRECORDED_BOOTS), ..found });
        }
    }
    let mut header = match header {
        Some(header) if header.node == node => header,
        Some(Header { node: other, .. }) if !files.is_empty() => {
            return Err(Error::Spool(format!(
                "the spool holds frames of node {other:?}, not {node:?}; run under that name until it is empty, or use another directory"
            )));
        }
        _ => Header { generation: random_u64()?, boot: 0, node: node.into() },
    };
    let boots = files.iter().map(|&first| (first >> 32) as u32);
    header.boot = boots.chain(marks(disk)).fold(header.boot, u32::max);
    Ok(header)
}

fn marks(disk: &impl Disk) -> Vec<u32> {
    let files = disk.list().unwrap_or_default().into_iter();
    files.filter_map(|(name, _)| name.strip_prefix(BOOT_MARK)?.parse().ok()).collect()
}

/// Takes the next boot number, and makes sure that it is never taken again.
///
/// It keeps up with the clock's minutes too. A spool restored from a backup would otherwise reuse
/// numbers, and the collector would acknowledge its frames as duplicates.
pub(super) fn advance(
    disk: &mut impl Disk,
    header: &mut Header,
    unix_seconds: i64,
) -> Result<(), Error> {
    let minute = (unix_seconds / 60 - FIRST_MINUTE).clamp(0, LAST_MINUTE) as u32;
    let used_up =
        || Error::Spool("the spool has run out of boot numbers; use another directory".into());
    let is_on_record = header.boot > 0;
    header.boot = header.boot.checked_add(1).ok_or_else(used_up)?.max(minute);
    let mut state = Vec::new();
    Line::<()>::header(header).append_to(&mut state);
    let earlier = marks(disk);
    let recorded = disk.replace(STATE, &state).or_else(|error| match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded if is_on_record => {
            disk.sync(&format!("{BOOT_MARK}{}", header.boot))
        }
        _ => Err(error),
    });
    recorded.map_err(Error::during("write the spool's state"))?;
    earlier.into_iter().for_each(|boot| _ = disk.remove(&format!("{BOOT_MARK}{boot}")));
    Ok(())
}

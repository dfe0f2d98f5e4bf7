//! Picks from `mountinfo` the file systems that can fill up, each once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::providers::readings::Missing;

/// The file systems that hold a box's own data. The kernel's views and read-only images are not
/// among them, nor are those of networks and of FUSE, which hang when their server does.
const KINDS: [&str; 18] = [
    "bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "fuseblk", "jffs2", "jfs",
    "nilfs2", "ntfs3", "overlay", "tmpfs", "ubifs", "vfat", "xfs", "zfs",
];
/// What is mounted below these belongs to one service, session or container.
const PRIVATE: [&str; 8] = [
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/snap",
    "/var/lib/docker",
    "/var/lib/containers",
    "/var/lib/kubelet",
];
/// These are shared all the same. Inference servers pass their tensors through the first.
const SHARED: [&str; 2] = ["/dev/shm", "/run/media"];

/// One file system, at its main mount point.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// Its major and minor number, which its bind mounts share.
    pub device: String,
    pub point: PathBuf,
    pub kind: String,
    /// Whether the file system itself refuses writes, whatever a sandbox does to this mount of it.
    pub is_read_only: bool,
    /// The kernel turns a file system read-only after an error without changing its mounts.
    pub is_meant_writable: bool,
}

/// Of the mounts of one file system, the one with the shortest path stands for it.
pub fn parse(mountinfo: &str) -> Result<Vec<Mount>, Missing> {
    let all: Option<Vec<_>> = mountinfo.lines().map(parse_line).collect();
    let all = all.ok_or_else(Missing::garbled)?;
    let mut mounts: Vec<Mount> = Vec::new();
    // A mount hides the earlier ones at its point.
    let visible: BTreeMap<_, _> = all.iter().map(|mount| (&mount.point, mount)).collect();
    for mount in visible.into_values().filter(|mount| is_listed(mount)) {
        match mounts.iter_mut().find(|known| known.device == mount.device) {
            Some(known) if known.point.as_os_str().len() <= mount.point.as_os_str().len() => {}
            Some(known) => *known = mount.clone(),
            None => mounts.push(mount.clone()),
        }
    }
    Ok(mounts)
}

fn is_listed(Mount { point, kind, .. }: &Mount) -> bool {
    let is_below = |top: &&str| point.starts_with(top) && point != Path::new(top);
    let is_private = point == Path::new("/dev") || PRIVATE.iter().any(is_below);
    // Any other overlay shows the space of the file system that it lies on.
    let is_own = kind != "overlay" || point == Path::new("/");
    KINDS.contains(&kind.as_str())
        && is_own
        && (!is_private || SHARED.iter().any(|top| point.starts_with(top)))
}

/// A line is like `36 35 98:0 / /mnt rw,noatime master:1 - ext4 /dev/sda1 ro,errors=continue`.
fn parse_line(line: &str) -> Option<Mount> {
    let (mount, filesystem) = line.split_once(" - ")?;
    let [_, _, device, _, point, mount_options, ..] = mount.split(' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (kind, options) = (filesystem.split(' ').next()?, filesystem.rsplit(' ').next()?);
    let has = |options: &str, wanted| options.split(',').any(|option| option == wanted);
    // Newer kernels leave ext4 marked as writable after an error, and add this.
    let has_failed = has(options, "emergency_ro");
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let point = escapes.iter().fold(point.to_owned(), |point, (from, to)| point.replace(from, to));
    Some(Mount {
        device: device.into(),
        point: point.into(),
        kind: kind.into(),
        is_read_only: has_failed || has(options, "ro"),
        is_meant_writable: has_failed || has(mount_options, "rw"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandboxs_view_gives_each_real_file_system_once_with_its_own_state() {
        let mountinfo = "\
            20 1 179:1 / / ro,relatime shared:1 - ext4 /dev/mmcblk0p1 rw\n\
            21 20 179:1 /var/lib/agent /var/lib/agent rw - ext4 /dev/mmcblk0p1 rw\n\
            22 20 0:5 / /proc rw - proc proc rw\n\
            23 20 7:0 / /opt/image ro - squashfs /dev/loop0 ro\n\
            24 20 0:40 / /var/lib/docker/overlay2/1/merged rw - overlay overlay rw\n\
            25 20 0:41 / /run/user/1000 rw - tmpfs tmpfs rw\n\
            26 20 0:42 / /mnt/server rw - nfs4 server:/ rw\n\
            27 20 0:43 / /dev/shm rw - tmpfs tmpfs rw\n\
            28 20 8:1 / /media/My\\040Disk rw - ext4 /dev/sda1 rw,emergency_ro\n\
            29 20 8:17 / /data rw - xfs /dev/sdb1 rw\n\
            30 29 8:33 / /data ro - xfs /dev/sdc1 ro";
        let mounts = parse(mountinfo).unwrap();
        let found: Vec<_> =
            mounts.iter().map(|it| (it.point.to_str().unwrap(), it.is_read_only)).collect();
        let expected =
            [("/", false), ("/data", true), ("/dev/shm", false), ("/media/My Disk", true)];
        assert_eq!(found, expected);
    }
}

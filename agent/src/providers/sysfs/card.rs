//! Finds Intel's GPUs and NPUs, and tells their state without waking them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use emberwire_levelzero::Bdf;

use super::Sysfs;
use super::sleep::Power;

/// Where Intel always puts an integrated GPU.
const INTEGRATED: Bdf = Bdf { domain: 0, bus: 0, device: 2, function: 0 };
const INTEL: u32 = 0x8086;

/// A PCI device that the i915, xe or intel_vpu kernel driver has bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub address: Bdf,
    pub device_id: Option<u32>,
    pub(super) is_npu: bool,
    driver: Option<String>,
    /// `class/drm/cardN` or `class/accel/accelN`.
    pub(super) folder: PathBuf,
    /// The PCI device's own folder, which lies inside those of the bridges above it.
    pub(super) device: PathBuf,
    /// The kernel makes the folder anew when the device comes back, so this changes then.
    pub(super) inode: u64,
}

impl Sysfs {
    /// The cards that are there now.
    pub fn cards(&self) -> Vec<Card> {
        let gpus = self.class("drm", "card").into_iter().map(|folder| self.card(folder, false));
        let npus = self.class("accel", "accel").into_iter().map(|folder| self.card(folder, true));
        gpus.chain(npus).flatten().collect()
    }

    /// Gives `None` for a connector such as `card0-DP-1`, and for another vendor's card.
    fn card(&self, folder: PathBuf, is_npu: bool) -> Option<Card> {
        let address = link_name(&folder.join("device"))?.parse().ok()?;
        let device = fs::canonicalize(folder.join("device")).ok()?;
        let id = |file: &str| {
            let text = self.files.constant(&device.join(file))?;
            u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
        };
        if id("vendor").is_some_and(|vendor| vendor != INTEL) {
            return None;
        }
        let (device_id, driver) = (id("device"), link_name(&device.join("driver")));
        let inode = fs::metadata(&folder).ok()?.ino();
        Some(Card { address, device_id, is_npu, driver, folder, device, inode })
    }
}

impl Card {
    /// sysfs has no product names, so this is like `Intel GPU 56a0 (i915)`.
    pub fn name(&self) -> String {
        let kind = if self.is_npu { "NPU" } else { "GPU" };
        let id = self.device_id.map(|id| format!(" {id:04x}")).unwrap_or_default();
        let driver = self.driver.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        format!("Intel {kind}{id}{driver}")
    }

    /// Whether its kernel driver is xe.
    pub fn is_xe(&self) -> bool {
        self.driver.as_deref() == Some("xe")
    }

    pub(super) fn is_integrated(&self) -> bool {
        self.address == INTEGRATED
    }

    /// Whether it may be read now.
    pub fn power(&self, sysfs: &Sysfs) -> Power {
        sysfs.power(&self.address.to_string(), &self.device)
    }

    /// Whether the kernel has given up on it until it is reset.
    pub fn is_wedged(&self, sysfs: &Sysfs) -> bool {
        // xe enters this mode when the card's firmware has failed.
        let mode = sysfs.files.text(&self.device.join("survivability_mode"));
        matches!(mode, Some(Ok(mode)) if mode == "Boot" || mode == "Runtime")
            || sysfs.wedges.contains(self.address)
    }
}

/// The last part of a symbolic link's target.
fn link_name(link: &Path) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned())
}

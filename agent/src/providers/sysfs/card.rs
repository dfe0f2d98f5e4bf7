//! Finds GPUs and NPUs on the PCI bus, and tells their state without waking them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use emberwire_levelzero::Bdf;

use super::Sysfs;
use super::sleep::Power;
use crate::providers::files::link_name;

/// Where Intel always puts an integrated GPU.
const INTEGRATED: Bdf = Bdf { domain: 0, bus: 0, device: 2, function: 0 };
const INTEL: u32 = 0x8086;
pub(super) const AMD: u32 = 0x1002;

/// A PCI device that a kernel driver for GPUs or NPUs has bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub address: Bdf,
    pub device_id: Option<u32>,
    pub(super) is_npu: bool,
    pub(super) driver: Option<String>,
    /// `class/drm/cardN` or `class/accel/accelN`.
    pub(super) folder: PathBuf,
    /// The PCI device's own folder, which lies inside those of the bridges above it.
    pub(super) device: PathBuf,
    /// The kernel makes the folder anew when the device comes back, so this changes then.
    pub(super) inode: u64,
}

impl Sysfs {
    /// Intel's cards that are there now.
    pub fn cards(&self) -> Vec<Card> {
        let mut cards = self.gpus_of(INTEL);
        let npus = self.class("accel", "accel").into_iter();
        cards.extend(npus.filter_map(|folder| self.card(folder, INTEL, true)));
        cards
    }

    /// The GPUs of the vendor with this PCI id that are there now.
    pub(super) fn gpus_of(&self, vendor: u32) -> Vec<Card> {
        let folders = self.class("drm", "card").into_iter();
        folders.filter_map(|folder| self.card(folder, vendor, false)).collect()
    }

    /// Gives `None` for a connector such as `card0-DP-1`, and for another vendor's card.
    fn card(&self, folder: PathBuf, vendor: u32, is_npu: bool) -> Option<Card> {
        let address = link_name(&folder.join("device"))?.parse().ok()?;
        let driver = link_name(&folder.join("device/driver"));
        let by_driver = match driver.as_deref() {
            Some("amdgpu" | "radeon") => Some(AMD),
            Some("i915" | "xe" | "intel_vpu") | None => Some(INTEL),
            Some(_) => None,
        };
        if self.hexadecimal(&folder.join("device/vendor")).or(by_driver) != Some(vendor) {
            return None;
        }
        let device = fs::canonicalize(folder.join("device")).ok()?;
        let device_id = self.hexadecimal(&device.join("device"));
        let inode = fs::metadata(&folder).ok()?.ino();
        Some(Card { address, device_id, is_npu, driver, folder, device, inode })
    }
}

impl Card {
    /// sysfs has no product names, so this is like `Intel GPU 56a0 (i915)`.
    pub fn name(&self) -> String {
        self.name_as(if self.is_npu { "Intel NPU" } else { "Intel GPU" })
    }

    /// The same with other first words.
    pub(super) fn name_as(&self, kind: &str) -> String {
        let id = self.device_id.map(|id| format!(" {id:04x}")).unwrap_or_default();
        let driver = self.driver.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        format!("{kind}{id}{driver}")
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

//! The kernel's view of the devices, under `/sys` or another root.

pub mod amdgpu;
pub mod board;
mod card;
mod chip;
mod clocks;
pub mod devfreq;
mod hwmon;
pub mod intel;
pub mod jetson;
mod link;
pub mod sensors;
pub mod sleep;
pub mod thermal;
mod uevent;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::{Result, ensure};

pub use self::card::Card;
use self::sleep::Sleep;
pub use self::uevent::Wedges;
use super::files::{self, Content, Files, Use};
use super::rate::Count;
use super::readings::Missing;

/// The address of a GPU that is part of its board's chip, as a Jetson's or a Rockchip's is.
pub const BOARD_GPU: &str = "gpu";
/// Keeps a metric's name within the wire format's limit.
const MAX_NAME: usize = 40;

/// A name from sysfs as part of a metric's name: `VDD_GPU-SOC` is `vdd_gpu_soc`.
fn metric_part(name: &str) -> String {
    let tidy = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    name.chars().map(tidy).take(MAX_NAME).collect()
}

/// Where sysfs is mounted, and what is remembered about its devices. Clones share that.
#[derive(Clone)]
pub struct Sysfs {
    root: PathBuf,
    files: Files,
    sleep: Arc<Sleep>,
    wedges: Arc<Wedges>,
}

impl Sysfs {
    /// `/sys`, which need not exist, or the folder that the user named, which must.
    pub fn open(root: Option<&Path>) -> Result<Self> {
        if let Some(root) = root {
            ensure!(root.is_dir(), "the sysfs root `{}` is not a folder", root.display());
        }
        let root = root.unwrap_or(Path::new("/sys")).to_owned();
        Ok(Self { root, files: Files::default(), sleep: Arc::default(), wedges: Arc::default() })
    }

    /// The way to read any of the kernel's files.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Which devices are to be left alone.
    pub fn sleep(&self) -> &Sleep {
        &self.sleep
    }

    /// Which cards the kernel has given up on.
    pub fn wedges(&self) -> &Wedges {
        &self.wedges
    }

    /// The entries of `class/CLASS` whose names start with `prefix`.
    pub fn class(&self, class: &str, prefix: &str) -> Vec<PathBuf> {
        self.list(&format!("class/{class}"), prefix)
    }

    /// The same for any folder, by its path from the root.
    pub fn list(&self, folder: &str, prefix: &str) -> Vec<PathBuf> {
        let entries = files::entries(&self.root.join(folder), prefix);
        entries.iter().for_each(|entry| self.files.note(entry, || Use::Listed));
        entries
    }

    /// Where it is mounted.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The number in a file such as a PCI device's `vendor`.
    pub fn hexadecimal(&self, path: &Path) -> Option<u32> {
        u32::from_str_radix(self.files.constant(path)?.trim_start_matches("0x"), 16).ok()
    }

    /// The number in a file that seldom changes, such as a limit.
    fn constant_number(&self, path: &Path) -> Option<f64> {
        self.files.constant(path)?.parse().ok()
    }

    /// A file that counts up. sysfs gives no time with it, so it gets ours, in microseconds.
    fn count(&self, path: &Path) -> Content<Count> {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let negative = |_| Missing::failed("its counter is negative");
        let value = self.files.number(path)?.and_then(|value| value.try_into().map_err(negative));
        Some(value.map(|value| Count { value, clock: EPOCH.elapsed().as_micros() as u64 }))
    }
}

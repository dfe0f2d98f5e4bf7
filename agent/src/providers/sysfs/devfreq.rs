//! The provider for the GPU, the NPU and the memory controller in a board's chip.
//!
//! The kernel scales their clocks through devfreq, on Jetson, Rockchip and most other Arm boards.

use std::path::{Path, PathBuf};

use emberwire_schema::Metric;
use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::hardware::MEMORY_FREQUENCY;

use super::board::{cooling_devices, fill_cooling};
use super::sleep::{Power, Sleepers};
use super::{BOARD_GPU, Sysfs};
use crate::providers::files::name_of;
use crate::providers::pace::Paced;
use crate::providers::provider::{Device, Provider};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::{Environment, host};

/// What device trees call a GPU. Jetsons before JetPack 6 use the name of its chip.
const GPU_NODES: [&str; 8] =
    ["gpu", "mali", "gm20b", "gp10b", "gv11b", "ga10b", "gb10b", "gpu-gpc-0"];
const MEMORY_NODES: [&str; 5] = ["bwmgr", "dmc", "emc", "memory-controller", "ddrc"];
const BOARD_NPU: &str = "npu";
/// Where Rockchip's NPU driver tells its load, from the root of sysfs.
const NPU_LOAD: &str = "kernel/debug/rknpu/load";

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    // A Jetson's GPU can appear long after the agent has started.
    let blocks = Paced::new(environment.slow_interval);
    Box::new(Devfreq { sysfs: environment.sysfs.clone(), blocks, sleepers: Sleepers::default() })
}

struct Devfreq {
    sysfs: Sysfs,
    blocks: Paced<Vec<Block>>,
    sleepers: Sleepers,
}

/// A part of the chip that has a clock of its own.
struct Block {
    address: &'static str,
    /// Its folder in the devfreq class.
    folder: PathBuf,
    /// The cooling device through which heat lowers its clock.
    cooling: Option<PathBuf>,
}

impl Provider for Devfreq {
    fn name(&self) -> &'static str {
        "devfreq"
    }

    fn is_slow(&self) -> bool {
        self.blocks.last().is_empty()
    }

    fn discover(&mut self) -> Vec<Device> {
        let device = |Block { address, folder, .. }: &Block| match *address {
            HOST => host::device(),
            _ => Device::new(*address, format!("{} ({})", address.to_uppercase(), name_of(folder))),
        };
        self.blocks.refresh(|| find_blocks(&self.sysfs)).iter().map(device).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let (sysfs, mut readings) = (&self.sysfs, Readings::default());
        let block = self.blocks.last().iter().find(|block| block.address == device.address);
        let Some(Block { address, folder, cooling }) = block else { return readings };
        let clock = folder.join("cur_freq");
        if *address == HOST {
            sysfs.files.fill(&mut readings, MEMORY_FREQUENCY, clock, Reading::hertz);
            return readings;
        }
        // These files do not keep the block awake, so it needs no rest to fall asleep.
        let power = match sysfs.power(address, &folder.join("device")) {
            Power::Asleep => Power::Asleep,
            _ => Power::Awake,
        };
        if power == Power::Awake {
            sysfs.files.fill(&mut readings, Metric::FREQUENCY, clock, Reading::hertz);
            match *address {
                BOARD_NPU => fill_npu_load(sysfs, &mut readings),
                _ => fill_gpu_load(sysfs, folder, &mut readings),
            }
            if let Some(cooling) = cooling {
                fill_cooling(sysfs, cooling, &mut readings);
            }
        }
        self.sleepers.fill(address, &folder.join("device"), power, &mut readings);
        readings
    }
}

/// The first block of each kind. Thor, for one, has a clock for each cluster of its GPU.
fn find_blocks(sysfs: &Sysfs) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for folder in sysfs.class("devfreq", "") {
        let Some(address) = address_of(sysfs, &folder) else { continue };
        if blocks.iter().all(|block| block.address != address) {
            let kind = format!("devfreq-{}", name_of(&folder));
            let cooling = cooling_devices(sysfs).into_iter().find(|(other, _)| *other == kind);
            blocks.push(Block { address, folder, cooling: cooling.map(|(_, folder)| folder) });
        }
    }
    blocks
}

/// A folder has a name like `17000000.gpu`, whose last part is that of its device tree node.
fn address_of(sysfs: &Sysfs, folder: &Path) -> Option<&'static str> {
    let own = name_of(folder).rsplit('.').next()?;
    // Thor's other clocks, such as its video decoder's, belong to the same node as the GPU's.
    let node = sysfs.files.constant(&folder.join("device/of_node/name"));
    let node = node.as_deref().filter(|_| !own.starts_with("gpu-")).unwrap_or_default();
    [own, node].into_iter().find_map(|name| match name {
        BOARD_NPU => Some(BOARD_NPU),
        _ if GPU_NODES.contains(&name) => Some(BOARD_GPU),
        _ => MEMORY_NODES.contains(&name).then_some(HOST),
    })
}

fn fill_gpu_load(sysfs: &Sysfs, folder: &Path, readings: &mut Readings) {
    // NVIDIA's driver counts per mille.
    let percent = |per_mille| Reading::Number(per_mille as f64 / 10.0);
    sysfs.files.fill(readings, Metric::UTILIZATION, folder.join("device/load"), percent);
    // Rockchip's kernels write `PERCENT@FREQUENCYHz`.
    let path = folder.join("load");
    if let Some(text) = sysfs.files.text(&path) {
        let percent = |text: String| text.split_once('@')?.0.parse().ok().map(Reading::whole);
        let outcome = text.and_then(|text| percent(text).ok_or_else(Missing::garbled));
        readings.push(Metric::UTILIZATION, Provenance::Kernel(path), outcome);
    }
}

/// The busiest core of `NPU load:  Core0: 63%, Core1: 65%,`. devfreq's own `load` is of no use,
/// because it reads 100 while the NPU is idle.
fn fill_npu_load(sysfs: &Sysfs, readings: &mut Readings) {
    let path = sysfs.root.join(NPU_LOAD);
    let busiest = |text: String| {
        let loads = text.split([' ', ':', ',']).filter_map(|word| word.strip_suffix('%'));
        let most = loads.filter_map(|load| load.parse().ok()).max();
        most.map(Reading::whole).ok_or_else(Missing::garbled)
    };
    let remedy = "mount debugfs at /sys/kernel/debug, on a kernel with the rknpu driver";
    let text = sysfs.files.text(&path).unwrap_or(Err(Missing { remedy, ..Missing::unsupported() }));
    readings.push(Metric::UTILIZATION, Provenance::Kernel(path), text.and_then(busiest));
}

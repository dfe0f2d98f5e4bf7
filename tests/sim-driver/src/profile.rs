//! How each family of Intel's GPUs answers under Intel's Linux driver, compute-runtime.
//!
//! The file names in the comments are those under `level_zero/sysman/source` in that driver.

use emberwire_levelzero::sys::*;
use serde::Deserialize;

/// A family of cards, together with its kernel driver.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// No real card: it reports everything that the specification provides for.
    #[default]
    Ideal,
    /// An Arc A-series card on the i915 kernel driver.
    ArcI915,
    /// An Arc B-series card on the xe kernel driver.
    ArcXe,
    /// An integrated GPU on i915.
    Integrated,
    /// A Data Center GPU Max on Intel's own build of i915.
    Max,
}

/// The engines of a real card. Only the first is ever busy.
const ENGINES: [u32; 6] = [
    ZES_ENGINE_GROUP_COMPUTE_SINGLE,
    ZES_ENGINE_GROUP_COMPUTE_SINGLE,
    ZES_ENGINE_GROUP_RENDER_SINGLE,
    ZES_ENGINE_GROUP_COPY_SINGLE,
    ZES_ENGINE_GROUP_COMPUTE_ALL,
    ZES_ENGINE_GROUP_ALL,
];
const SINGLE_ENGINES: usize = 4;

impl Profile {
    /// The driver never judges the link, and reports no issues (`sysman_os_pci_imp.cpp`).
    pub fn judges_link(self) -> bool {
        self == Self::Ideal
    }

    /// Only Max asks its firmware about the memory (`sysman_product_helper_pvc.cpp`).
    pub fn judges_memory(self) -> bool {
        matches!(self, Self::Ideal | Self::Max)
    }

    /// The error counters are perf events of Intel's own i915 (`sysman_ras_util_pmu.cpp`).
    pub fn counts_errors(self) -> bool {
        matches!(self, Self::Ideal | Self::Max)
    }

    /// The sensors that it has unless the script says otherwise: the whole card's, the GPU's, and
    /// on some the memory's (`sysman_os_temperature_imp.cpp`).
    pub fn sensors(self) -> usize {
        match self {
            Self::Integrated => 0,
            Self::ArcI915 => 2,
            Self::Ideal | Self::ArcXe | Self::Max => 3,
        }
    }

    /// On xe, a sensor's maximum is hwmon's emergency temperature. Elsewhere it is -1.
    pub fn max_temperature(self) -> f64 {
        if self == Self::ArcXe { 125.0 } else { -1.0 }
    }

    /// The driver passes on only PL1, PL2, PL4 and the thermal limit, and so leaves out PROCHOT,
    /// RATL and the regulator (`sysman_product_helper_hw.inl`).
    pub fn throttle_reasons(self, all: u32) -> u32 {
        if self == Self::Ideal { all } else { all & 0b1111 }
    }

    /// The A-series counts whole joules (`sysman_product_helper_dg2.cpp`).
    pub fn energy(self, microjoules: u64) -> u64 {
        if self == Self::ArcI915 { microjoules - microjoules % 1_000_000 } else { microjoules }
    }

    /// The types of its engine groups. Upstream i915 has no groups of several engines
    /// (`sysman_kmd_interface_i915_upstream.cpp`).
    pub fn engines(self) -> &'static [u32] {
        match self {
            Self::Ideal => &[ZES_ENGINE_GROUP_COPY_ALL, ZES_ENGINE_GROUP_ALL],
            Self::ArcI915 | Self::Integrated => &ENGINES[..SINGLE_ENGINES],
            Self::ArcXe | Self::Max => &ENGINES,
        }
    }

    /// The share of the busy engine's time that the group at `position` reports. On xe, a group
    /// gives the mean of its engines (`sysman_kmd_interface_xe.cpp`).
    pub fn engine_share(self, position: usize) -> f64 {
        match (self, self.engines().get(position).copied()) {
            (Self::ArcXe, Some(ZES_ENGINE_GROUP_ALL)) => 1.0 / SINGLE_ENGINES as f64,
            (Self::ArcXe, Some(ZES_ENGINE_GROUP_COMPUTE_ALL)) => 0.5,
            (_, Some(ZES_ENGINE_GROUP_ALL | ZES_ENGINE_GROUP_COMPUTE_ALL)) => 1.0,
            (_, Some(ZES_ENGINE_GROUP_COMPUTE_SINGLE)) if position == 0 => 1.0,
            _ => 0.0,
        }
    }

    /// On xe, activity and its time are ticks of a 19.2 MHz clock, and not microseconds.
    pub fn engine_ticks_per_microsecond(self) -> f64 {
        if self == Self::ArcXe { 19.2 } else { 1.0 }
    }

    /// On xe, only a listener for events would learn that the card is wedged. The kernel then
    /// refuses every ioctl, which fails the memory's state (`sysman_os_memory_imp.cpp`).
    pub fn hides_wedging(self) -> bool {
        self == Self::ArcXe
    }

    /// Without `CAP_PERFMON`, i915 says that all memory is free (Linux's `i915_drm.h`).
    pub fn hides_memory_use(self) -> bool {
        matches!(self, Self::ArcI915 | Self::Max)
    }
}

//! What a device measures: the table of standard metrics, and a sender's own.

/// Most metrics that one device can declare.
pub const MAX_METRICS: usize = 32;

/// One measured quantity of a device.
///
/// A standard metric is an associated constant and travels as a number. Any other is declared
/// with [`Metric::custom`], and its name and unit travel in the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Metric<'a> {
    pub(crate) id: u8,
    pub(crate) name: &'a str,
    pub(crate) unit: &'a str,
    pub(crate) decimals: u8,
}

impl<'a> Metric<'a> {
    /// Most decimal places that a metric can have.
    pub const MAX_DECIMALS: u8 = 7;

    /// A sender's own metric. Its [`Value::Scaled`](crate::Value::Scaled) readings count units of
    /// 10<sup>-`decimals`</sup>.
    pub const fn custom(name: &'a str, unit: &'a str, decimals: u8) -> Self {
        Self { id: 0, name, unit, decimals }
    }

    /// The standard metric of that name.
    pub fn standard(name: &str) -> Option<Metric<'static>> {
        Metric::STANDARD.iter().copied().find(|metric| metric.name == name)
    }

    /// The wire id of a standard metric, or 0 for a sender's own.
    pub const fn id(&self) -> u8 {
        self.id
    }

    /// The name, which is also the metric's CSV column.
    pub const fn name(&self) -> &'a str {
        self.name
    }

    /// The unit: empty for flags, codes and counts.
    pub const fn unit(&self) -> &'a str {
        self.unit
    }

    /// Decimal places of a scaled reading.
    pub const fn decimals(&self) -> u8 {
        self.decimals
    }
}

macro_rules! standard_metrics {
    ($($id:literal $constant:ident $name:literal $unit:literal $decimals:literal $doc:literal;)*) => {
        impl Metric<'static> {
            $(
                #[doc = $doc]
                pub const $constant: Self =
                    Self { id: $id, name: $name, unit: $unit, decimals: $decimals };
            )*

            /// Every standard metric, in the order of their wire ids.
            pub const STANDARD: &'static [Self] = &[$(Self::$constant),*];
        }
    };
}

// Ids are part of the wire format: add rows at the end, and never change one.
standard_metrics! {
    1 TEMPERATURE_GLOBAL "temperature_global_c" "°C" 3 "The hottest sensor of the device.";
    2 TEMPERATURE_GPU "temperature_gpu_c" "°C" 3 "Temperature of the GPU die.";
    3 TEMPERATURE_MEMORY "temperature_memory_c" "°C" 3 "Temperature of the device's memory.";
    4 POWER "power_w" "W" 3 "Mean power since the sample before.";
    5 UTILIZATION "utilization_percent" "%" 3 "Share of time spent busy since the sample before.";
    6 FREQUENCY "frequency_mhz" "MHz" 3 "Actual clock frequency. Zero means idle.";
    7 MEMORY_USED "memory_used_mib" "MiB" 3 "Memory in use.";
    8 MEMORY_SIZE "memory_size_bytes" "B" 0 "Memory installed.";
    9 MEMORY_OK "memory_ok" "" 0 "1 while the memory is healthy, else 0.";
    10 BUS_OK "bus_ok" "" 0 "1 while the PCI link is healthy, else 0.";
    11 SOC_OK "soc_ok" "" 0 "1 unless the device is lost or needs a reset.";
    12 HEALTH_ERROR "health_error" "" 0 "Level Zero result of reading the health. 0 is success.";
    13 TEMPERATURE_ERROR "temperature_error" "" 0 "Level Zero result of reading the temperatures.";
    14 MEMORY_ERROR "memory_error" "" 0 "Level Zero result of reading the memory size.";
    15 THROTTLE_REASONS "throttle_reasons" "" 0 "Why the clock is held down, as Sysman's flags.";
    16 ERRORS_CORRECTABLE "errors_correctable" "" 0 "Correctable hardware errors so far.";
    17 ERRORS_UNCORRECTABLE "errors_uncorrectable" "" 0 "Uncorrectable hardware errors so far.";
    18 TEMPERATURE_PACKAGE "temperature_package_c" "°C" 3 "The whole CPU package, with any integrated GPU.";
    19 PCIE_GENERATION "pcie_generation" "" 0 "The PCIe generation that the link runs at.";
    20 PCIE_WIDTH "pcie_width" "" 0 "The PCIe lanes in use.";
}

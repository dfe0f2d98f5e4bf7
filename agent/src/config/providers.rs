//! The settings of the providers: where hardware is found, and when it is too hot.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use serde::Deserialize;

use super::value::{Period, Within};

/// How the box's hardware is read and judged.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ProviderSettings {
    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    pub sysfs_root: Option<PathBuf>,

    /// Where procfs is mounted [default: /proc]
    #[arg(long, value_name = "DIR")]
    pub proc_root: Option<PathBuf>,

    /// Where the kernel's log is read [default: /dev/kmsg]
    #[arg(long, value_name = "FILE")]
    pub kernel_log: Option<PathBuf>,

    /// Remember here what tells a reboot from a restart [default: the spool, or else systemd's
    /// state directory]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Time between readings of slow quantities, such as disks and processes [default: ten
    /// intervals, at most 10s]
    #[arg(long, value_name = "TIME")]
    pub slow_interval: Option<Period>,

    /// Raise an alert when any sensor is hotter than this, or reaches its own limit [default: 95]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_limit: Option<Celsius>,

    /// The same for a GPU's memory [default: the temperature limit]
    #[arg(long, value_name = "CELSIUS")]
    pub memory_temperature_limit: Option<Celsius>,

    /// Clear the alert this far below the limit [default: 5]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_hysteresis: Option<Celsius>,

    /// Raise an alert when a file system is fuller than this. 100 is never [default: 95]
    #[arg(long, value_name = "PERCENT")]
    pub disk_limit: Option<Within<1, 100>>,

    /// Keep the alert about a lost device up for this long after its return [default: 2m]
    #[arg(long, value_name = "TIME")]
    pub loss_hold: Option<Period>,
}

impl ProviderSettings {
    /// The time between readings of slow quantities, when samples are `interval` apart.
    pub fn slow_interval(&self, interval: Duration) -> Duration {
        let usual = (interval * 10).clamp(Duration::from_millis(500), Duration::from_secs(10));
        self.slow_interval.map_or(usual, |period| period.0).max(interval)
    }
}

/// Degrees Celsius in a setting.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Celsius(pub f64);

const CELSIUS_EXPECTED: &str = "expected degrees Celsius, from 0 to 1000";

impl TryFrom<f64> for Celsius {
    type Error = &'static str;

    fn try_from(degrees: f64) -> Result<Self, Self::Error> {
        (0.0..=1000.0).contains(&degrees).then_some(Self(degrees)).ok_or(CELSIUS_EXPECTED)
    }
}

impl FromStr for Celsius {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<f64>().map_err(|_| CELSIUS_EXPECTED)?.try_into()
    }
}

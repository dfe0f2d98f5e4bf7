//! The settings of the providers: where hardware is found, and when it is too hot.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use serde::Deserialize;

use super::value::Period;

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

    /// Raise an alert when any sensor is hotter than this, or reaches its own limit [default: 95]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_limit: Option<Celsius>,

    /// The same for a GPU's memory [default: the temperature limit]
    #[arg(long, value_name = "CELSIUS")]
    pub memory_temperature_limit: Option<Celsius>,

    /// Clear the alert this far below the limit [default: 5]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_hysteresis: Option<Celsius>,

    /// Keep the alert about a lost device up for this long after its return [default: 2m]
    #[arg(long, value_name = "TIME")]
    pub loss_hold: Option<Period>,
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

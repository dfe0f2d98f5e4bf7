//! The settings that pace a run: how often it samples, and for how long.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde::Deserialize;

use super::value::{Period, optional_from_text};

/// When samples are taken or replayed.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SamplingSettings {
    /// Time between samples [default: 1s]
    #[arg(long, value_name = "TIME")]
    pub interval: Option<Period>,

    /// Stop after this many rounds of sampling
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "optional_from_text")]
    pub count: Option<NonZeroU64>,

    /// Send this sample CSV's rows, one per interval, in place of the box's sources
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
}

impl SamplingSettings {
    /// The time between samples.
    pub fn interval(&self) -> Duration {
        self.interval.map_or(Duration::from_secs(1), |period| period.0)
    }

    /// How many rounds of sampling the run has. Without `--count`, they never run out.
    pub fn rounds(&self) -> u64 {
        self.count.map_or(u64::MAX, u64::from)
    }
}

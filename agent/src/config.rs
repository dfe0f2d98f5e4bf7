//! The settings of `run`, from flags and from a TOML file.

mod value;

use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{ArgMatches, Args, FromArgMatches};
use emberwire_core::{MAX_BATCH, MAX_FRAME, MIN_FRAME};
use emberwire_io::Link;
use emberwire_schema::text::printable;
use serde::Deserialize;

use self::value::{NodeName, SpoolSize, Within, links};
pub use self::value::{Period, from_text};
use crate::devices::Celsius;
use crate::model::{Input, ModelSettings};
use crate::uplink::ClockTrust;

/// Each field is both a flag and a key of the file, under one name.
///
/// No field has a clap default, which would override the file: defaults belong where it is read.
#[derive(Args, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Read settings from this TOML file. Flags override it
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,

    /// Send here: udp://HOST:PORT, serial:///dev/ttyUSB0?baud=115200, a file, or -. May be repeated
    #[arg(long, value_name = "LINK", num_args = 1..)]
    #[serde(deserialize_with = "links")]
    pub to: Vec<Link>,

    /// This box's name [default: the name in the key file, or else the host name]
    #[arg(long, value_name = "NAME")]
    pub node: Option<NodeName>,

    /// Most samples in a frame [default: as many as come within --max-delay, up to 60]
    #[arg(long, value_name = "N")]
    pub batch: Option<Within<1, { MAX_BATCH as usize }>>,

    /// Longest that a record waits for its frame to fill [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub max_delay: Option<Period>,

    /// Most bytes in a frame [default: 1200 if every link is UDP, else 256]
    #[arg(long, value_name = "BYTES")]
    pub frame_size: Option<Within<MIN_FRAME, MAX_FRAME>>,

    /// Protect compile logs on one-way links with this share of parity frames
    #[arg(long, value_name = "PERCENT")]
    pub parity: Option<Within<0, 100>>,

    /// Seal every frame with this node's key
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    /// Keep frames here until a collector acknowledges them
    #[arg(long, value_name = "DIR")]
    pub spool: Option<PathBuf>,

    /// Most that the spool holds. Beyond that its oldest frames go [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    pub spool_limit: Option<SpoolSize>,

    /// Longest that an unacknowledged frame stays unsynced [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub spool_sync: Option<Period>,

    /// Pass on what a microcontroller sends on this link, under its name. May be repeated
    #[arg(long, value_name = "LINK")]
    #[serde(deserialize_with = "links")]
    pub relay: Vec<Link>,

    /// Whether this box's wall clock is right [default: auto]
    #[arg(long)]
    pub clock: Option<ClockTrust>,

    /// Time between samples [default: 1s]
    #[arg(long, value_name = "TIME")]
    pub interval: Option<Period>,

    /// Stop after this many rounds of sampling
    #[arg(long, value_name = "N")]
    pub count: Option<NonZeroU64>,

    /// Send this sample CSV's rows, one per interval, in place of the box's sources
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,

    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    pub sysfs_root: Option<PathBuf>,

    /// Raise an alert when a GPU or CPU is hotter than this [default: 95]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_limit: Option<Celsius>,

    /// The same for a GPU's memory [default: the temperature limit]
    #[arg(long, value_name = "CELSIUS")]
    pub memory_temperature_limit: Option<Celsius>,

    /// Clear the alert this far below the limit [default: 5]
    #[arg(long, value_name = "CELSIUS")]
    pub temperature_hysteresis: Option<Celsius>,

    /// Also serve Intel's Levelzero gRPC service on this unix socket
    #[arg(long, value_name = "PATH")]
    pub grpc_socket: Option<PathBuf>,

    /// Take length-delimited xla.CompilationLogEntry on this unix socket
    #[arg(long, value_name = "PATH")]
    pub ingest_socket: Option<PathBuf>,

    /// Send the passes of each module that XLA dumps into this directory
    #[arg(long, value_name = "DIR")]
    pub xla_dump_dir: Option<PathBuf>,

    /// Run and time this compiled TVM model on a schedule. May be repeated
    #[arg(long, value_name = "FILE.so")]
    pub model: Vec<ModelSettings>,

    /// An input of that model: in its order, or by name. Without any, all are zeros
    #[arg(long, value_name = "[NAME=]FILE.npy")]
    #[serde(skip)]
    pub model_input: Vec<Input>,

    /// Check an output of that model against this file, in its order
    #[arg(long, value_name = "FILE.npy")]
    #[serde(skip)]
    pub model_expected: Vec<PathBuf>,

    /// Time between a model's rounds [default: ten times --interval]
    #[arg(long, value_name = "TIME")]
    pub model_interval: Option<Period>,

    /// Where models run: cpu, opencl:N, vulkan:N, cuda:N... [default: cpu]
    #[arg(long)]
    #[serde(deserialize_with = "ModelSettings::device_from_text")]
    pub device: Option<emberwire_tvm::Device>,

    /// Where TVM is: the folder of libtvm_runtime.so, a build, or a Python environment
    #[arg(long, value_name = "DIR")]
    pub tvm_lib: Option<PathBuf>,
}

impl Config {
    /// The settings of the file that `--config` names, if any, with `flags` laid over them.
    pub fn over_file(self, flags: &ArgMatches) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self) };
        let mut config = Self::read(path)?;
        config.update_from_arg_matches(flags)?;
        Ok(config)
    }

    /// The time between samples.
    pub fn interval(&self) -> Duration {
        self.interval.map_or(Duration::from_secs(1), |period| period.0)
    }

    fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let text =
            String::from_utf8(bytes).map_err(|_| anyhow!("{name} must be saved as UTF-8"))?;
        Self::parse(&text).with_context(|| format!("bad configuration in {name}"))
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let index = before.matches('\n').count();
            let line = text.lines().nth(index).unwrap_or_default().trim();
            let pasted = line.contains(['\u{a0}', '‘', '’', '“', '”']);
            let hint = if pasted { " (it has a no-break space or curly quotes)" } else { "" };
            anyhow!("line {}, `{}`: {}{hint}", index + 1, printable(line), error.message())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(text: &str) -> String {
        Config::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn the_example_is_valid_and_shows_every_key() {
        let example = include_str!("../deploy/agent.toml");
        Config::parse(example).unwrap();
        let lines = example.lines().map(|line| line.strip_prefix('#').unwrap_or(line));
        let settings: Vec<_> = lines.filter(|line| !line.starts_with([' ', '#'])).collect();
        Config::parse(&settings.join("\n")).unwrap();

        let not_for_a_service = ["config", "count", "replay", "model-input", "model-expected"];
        let command = Config::augment_args(clap::Command::new("run"));
        for key in command.get_arguments().filter_map(clap::Arg::get_long) {
            let shown =
                |line: &&str| line.split(' ').next().unwrap().trim_matches(['[', ']']) == key;
            let is_shown = settings.iter().any(shown);
            assert!(is_shown || not_for_a_service.contains(&key), "agent.toml lacks {key}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_is_read() {
        let config = Config::parse("\u{feff}# note\r\ninterval = \"250ms\"\r\n").unwrap();
        assert_eq!(config.interval, Some(Period(Duration::from_millis(250))));
    }

    #[test]
    fn an_unknown_key_names_its_line() {
        let complaint = complaint("count = 3\r\n\r\nintervall = \"1s\"\r\n");
        assert!(complaint.starts_with("line 3, `intervall = \"1s\"`: unknown"), "{complaint}");
    }

    #[test]
    fn a_bad_value_names_its_line() {
        for (setting, line, cause) in [
            ("interval = 'soon'", 2, "250ms"),
            ("max-delay = 0.5", 2, "a number and a unit"),
            ("batch = 0", 2, "from 1 to 1024"),
            ("frame-size = 9000", 2, "from 64 to 1400"),
            ("parity = '25%'", 2, "from 0 to 100"),
            ("node = ''", 2, "1 to 64 bytes"),
            ("spool-limit = 64", 2, "at least 16KiB"),
            ("clock = 'ntp'", 2, "`auto` or `synced`"),
            ("to = [\n'-',\n'udp://host',\n]", 4, "has no port"),
            ("[[model]]\npath = 'a.so'\nruns = 0", 4, "from 1 to"),
        ] {
            let complaint = complaint(&format!("count = 3\n{setting}\n"));
            let is_named = complaint.starts_with(&format!("line {line},"));
            assert!(is_named && complaint.contains(cause), "{complaint}");
        }
    }

    #[test]
    fn what_pasting_from_a_web_page_leaves_is_named() {
        for line in ["interval =\u{a0}\"1s\"", "interval = “1s”"] {
            assert!(complaint(line).contains("no-break space or curly quotes"));
        }
    }

    #[test]
    fn flags_override_the_file_and_leave_the_rest() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "count = 3\ninterval = \"5s\"\n").unwrap();
        let args = ["run", "--count", "7", "--config", file.path().to_str().unwrap()];
        let flags = Config::augment_args(clap::Command::new("run")).get_matches_from(args);
        let config = Config::from_arg_matches(&flags).unwrap().over_file(&flags).unwrap();
        assert_eq!(config.count, NonZeroU64::new(7));
        assert_eq!(config.interval, Some(Period(Duration::from_secs(5))));
    }
}

//! The settings of `run`, from flags and from a TOML file.
//!
//! Each part of the agent has a type of settings in a file of its own, and is given only that. A
//! field of such a type is both a flag and a key of the file, under one name. To add a setting, add
//! a field, and show it in `deploy/agent.toml`. Give it no clap default, which would override the
//! file: a default belongs where the field is read.

pub mod canary;
pub mod compile;
mod file;
pub mod grpc;
pub mod links;
pub mod model;
pub mod providers;
pub mod sampling;
pub mod selection;
pub mod value;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Args, FromArgMatches};
use emberwire_schema::text;

use self::canary::CanarySettings;
use self::compile::CompileSettings;
use self::file::ConfigFile;
use self::grpc::GrpcSettings;
use self::links::LinkSettings;
use self::providers::ProviderSettings;
use self::sampling::SamplingSettings;
use self::selection::Selection;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// All settings of `run`.
#[derive(Args, Debug)]
pub struct Config {
    /// Read settings from this TOML file. Flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    pub links: LinkSettings,

    #[command(flatten)]
    pub sampling: SamplingSettings,

    #[command(flatten)]
    pub providers: ProviderSettings,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub grpc: GrpcSettings,

    #[command(flatten)]
    pub compile: CompileSettings,

    #[command(flatten)]
    pub canary: CanarySettings,
}

impl Config {
    /// The settings of the file that `--config` names, if any, with `flags` laid over them.
    pub fn over_file(self, flags: &ArgMatches) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self) };
        let mut config = Self::read(path)?;
        config.update_from_arg_matches(flags)?;
        Ok(config)
    }

    fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        let fits = bytes.len() as u64 <= MAX_FILE_BYTES;
        ensure!(fits, "{name} is larger than the 1 MiB that a configuration file may have");
        Self::parse(&text::decode(&bytes)).with_context(|| format!("bad configuration in {name}"))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut file = ConfigFile::parse(text)?;
        let config = Self {
            config: None,
            links: file.take()?,
            sampling: file.take()?,
            providers: file.take()?,
            selection: file.take()?,
            grpc: file.take()?,
            compile: file.take()?,
            canary: file.take()?,
        };
        file.finish()?;
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::num::NonZeroU64;
    use std::time::Duration;

    use super::value::Period;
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
    fn a_file_reads_alike_in_each_encoding_that_windows_saves() {
        let text = "\u{feff}# 95 °C\r\nnode = \"Zürich\"\r\n";
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = text.chars().skip(1).map(|c| c as u8).collect();
        for bytes in [Vec::from(text), utf16, latin1] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, bytes).unwrap();
            assert_eq!(Config::read(file.path()).unwrap().links.node.unwrap().0, "Zürich");
        }
    }

    #[test]
    fn a_file_without_an_end_is_refused() {
        let error = Config::read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().contains("larger than the 1 MiB"), "{error}");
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
        assert_eq!(config.sampling.count, NonZeroU64::new(7));
        assert_eq!(config.sampling.interval, Some(Period(Duration::from_secs(5))));
    }
}

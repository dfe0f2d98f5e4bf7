//! How to run one model: the flags of `tvm run`, and the keys of a `[[model]]` table.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use emberwire_tvm::Device;
use serde::{Deserialize, Deserializer, de};

use super::value::{Period, optional_from_text};

/// Most timed runs in one round.
const MAX_RUNS: u32 = 1_000_000;

/// Each field is a key of `[[model]]` and, unless it only makes sense for a canary, a flag.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModelSettings {
    /// A Relax VM model, a graph-executor model or a bare kernel, from `export_library`
    #[arg(value_name = "MODEL.so")]
    pub path: PathBuf,

    /// An input: in the model's order, or by name. Without any, all are zeros
    #[arg(long, short, value_name = "[NAME=]FILE.npy")]
    #[serde(default, deserialize_with = "one_or_more")]
    pub input: Vec<Input>,

    /// Check an output against this file, in the model's order
    #[arg(long, value_name = "FILE.npy")]
    #[serde(default, deserialize_with = "one_or_more")]
    pub expected: Vec<PathBuf>,

    /// Difference allowed, relative to the expected value [default: 0.001]
    #[arg(long, value_name = "X")]
    #[serde(default, deserialize_with = "optional_from_text")]
    rtol: Option<Margin>,

    /// Difference allowed on top of that [default: 0.0001]
    #[arg(long, value_name = "X")]
    #[serde(default, deserialize_with = "optional_from_text")]
    atol: Option<Margin>,

    /// Where to run: cpu, opencl:N, vulkan:N, cuda:N... [default: cpu]
    #[arg(long)]
    #[serde(default, deserialize_with = "optional_from_text")]
    pub device: Option<Device>,

    /// Accept an OpenCL or Vulkan device that is really the CPU, such as PoCL or llvmpipe
    #[arg(long)]
    #[serde(default)]
    pub allow_cpu: bool,

    /// The Relax function, graph module or kernel [default: the model's entry]
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,

    /// Timed runs, after one to warm up [default: 10, and 100 for `profile`]
    #[arg(long, value_name = "N")]
    #[serde(default, deserialize_with = "optional_from_text")]
    pub runs: Option<Runs>,

    /// Give up if loading, or one run, takes longer [default: 60s]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Period>,

    /// How many of the slowest operators to report [default: 10, and all for `profile`]
    #[arg(long, value_name = "N")]
    #[serde(default, deserialize_with = "optional_from_text")]
    pub operators: Option<u16>,

    /// What the records call the model.
    #[arg(skip)]
    name: Option<String>,

    /// Time between a canary's rounds.
    #[arg(skip)]
    pub interval: Option<Period>,

    /// Whether `--model` named it, and not the configuration file.
    #[arg(skip)]
    #[serde(skip)]
    pub from_flag: bool,
}

impl ModelSettings {
    /// The model's own name, or else its file's.
    pub fn name(&self) -> String {
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(stem)
    }

    /// The device asked for.
    pub fn device(&self) -> Device {
        self.device.unwrap_or(Device::cpu(0))
    }

    /// The difference that an output may have, as a share of the expected value.
    pub fn relative_tolerance(&self) -> f64 {
        self.rtol.map_or(1e-3, |margin| margin.0)
    }

    /// The difference that an output may have on top of the relative one.
    pub fn absolute_tolerance(&self) -> f64 {
        self.atol.map_or(1e-4, |margin| margin.0)
    }
}

/// What `--model PATH` means.
impl FromStr for ModelSettings {
    type Err = Infallible;

    fn from_str(path: &str) -> Result<Self, Infallible> {
        Ok(Self { path: path.into(), from_flag: true, ..Self::default() })
    }
}

/// An input's file, with the name of the input if it was given as `NAME=FILE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub name: Option<String>,
    pub path: PathBuf,
}

impl FromStr for Input {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((name, path)) => Self { name: Some(name.into()), path: path.into() },
            None => Self { name: None, path: text.into() },
        })
    }
}

fn one_or_more<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = Infallible>,
{
    struct Texts;

    impl<'de> de::Visitor<'de> for Texts {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a path or a list of paths")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(vec![text.into()])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
        }
    }

    Ok(deserializer.deserialize_any(Texts)?.iter().flat_map(|text| text.parse()).collect())
}

/// A count of runs.
#[derive(Clone, Copy, Debug)]
pub struct Runs(pub u32);

impl FromStr for Runs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let runs = text.parse().ok().filter(|runs| (1..=MAX_RUNS).contains(runs));
        runs.map(Self).ok_or_else(|| format!("expected a count from 1 to {MAX_RUNS}"))
    }
}

/// One part of a tolerance.
#[derive(Clone, Copy, Debug)]
struct Margin(f64);

impl FromStr for Margin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let margin = text.parse().ok().filter(|margin| (0.0..=f64::MAX).contains(margin));
        margin.map(Self).ok_or("expected a number of 0 or more")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Result<ModelSettings, String> {
        toml::from_str(&format!("path = 'models/net.so'\n{text}")).map_err(|e| e.message().into())
    }

    #[test]
    fn files_are_given_alone_or_as_a_list() {
        let model = table("input = ['a.npy', 'mask=b.npy']\nexpected = 'c.npy'\natol = 0").unwrap();
        assert_eq!(model.input[0], Input { name: None, path: "a.npy".into() });
        assert_eq!(model.input[1], Input { name: Some("mask".into()), path: "b.npy".into() });
        assert_eq!(model.expected, [Path::new("c.npy")]);
        assert_eq!((model.name().as_str(), model.absolute_tolerance()), ("net", 0.0));
    }

    #[test]
    fn numbers_may_be_in_quotes() {
        let model = table("runs = '3'\nrtol = '1e-2'\natol = 1e-7\noperators = '0'").unwrap();
        assert_eq!((model.runs.unwrap().0, model.operators), (3, Some(0)));
        assert_eq!((model.relative_tolerance(), model.absolute_tolerance()), (0.01, 1e-7));
    }

    #[test]
    fn bad_values_say_what_is_expected() {
        for (line, cause) in [
            ("runs = 0", "from 1 to"),
            ("rtol = -1.0", "0 or more"),
            ("atol = nan", "0 or more"),
            ("device = 'gpu'", "opencl:0"),
            ("input = 3", "a path or a list"),
            ("inputs = 'a.npy'", "unknown field"),
        ] {
            let complaint = table(line).unwrap_err();
            assert!(complaint.contains(cause), "{complaint}");
        }
    }
}

//! The settings of the canaries: the models that `run` times and checks.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;

use super::model::{Input, ModelSettings};
use super::value::{Period, optional_from_text};

/// The models, and the defaults that they share.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct CanarySettings {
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
    #[serde(deserialize_with = "optional_from_text")]
    pub device: Option<emberwire_tvm::Device>,

    /// Where TVM is: the folder of libtvm_runtime.so, a build, or a Python environment
    #[arg(long, value_name = "DIR")]
    pub tvm_lib: Option<PathBuf>,
}

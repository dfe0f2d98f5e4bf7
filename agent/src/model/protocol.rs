//! What the agent and a TVM worker say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::array::Array;
use super::check::{Comparison, Tolerance};

/// What the agent asks.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Answer::Text`]: the runtime's version and path.
    Describe,
    /// Answered with [`Answer::Names`], once this device's back end has added its own.
    ListFunctions { device: String },
    /// Answered with [`Answer::Text`]: what kind of model it is, and what runs it.
    Load(Load),
    /// Answered with [`Answer::Runs`]: at least one run, and up to `runs` if they can start
    /// `within` that time.
    Run { runs: u32, within: Duration },
    /// Answered with [`Answer::Operators`].
    Profile,
    /// Answered with [`Answer::Outputs`]: those of the last run.
    Outputs,
}

/// A model, with what to feed it and what to expect.
#[derive(Serialize, Deserialize)]
pub struct Load {
    pub path: OsString,
    pub device: String,
    pub allow_cpu: bool,
    pub function: Option<String>,
    pub inputs: Vec<InputArray>,
    pub expected: Vec<Array>,
    pub tolerance: Tolerance,
}

/// An input's data, with the input's name unless it is given by position.
#[derive(Serialize, Deserialize)]
pub struct InputArray {
    pub name: Option<String>,
    pub array: Array,
}

/// What the worker answers.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Text(String),
    Names(Vec<String>),
    Runs(RunBatch),
    Operators(Vec<Operator>),
    Outputs(Vec<Array>),
    /// The request failed, for this reason. The worker lives on.
    Refused(String),
}

/// What some runs of a model found.
#[derive(Serialize, Deserialize)]
pub struct RunBatch {
    pub times: Vec<Duration>,
    pub comparison: Comparison,
    /// How many tensors the last run gave. It is 0 if that run also gave a value of another type.
    pub output_count: usize,
}

/// The time in one operator during one run.
#[derive(Serialize, Deserialize)]
pub struct Operator {
    pub name: String,
    pub calls: u32,
    pub total: Duration,
}

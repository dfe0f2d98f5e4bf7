//! What the agent asks the Level Zero worker, and what the worker answers.

use std::fmt;

use emberwire_levelzero::{
    Bdf, Clock, Code, Counter, Memory, PciLink, Properties, StartError, Temperature,
};
use serde::{Deserialize, Serialize};

/// Which API the worker uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Sysman, for everything.
    Sysman,
    /// The core API, for the indices alone: under WSL, Sysman crashes.
    Wsl,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Start Level Zero if that has yet to be done, and list its devices.
    List(Mode),
    /// Make these calls about devices of the last list.
    Read(Vec<Task>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    List(Result<Listing, StartError>),
    /// One answer for each task, in their order.
    Read(Vec<Result<Answer, Code>>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// It is empty if the loader does not tell.
    pub loader_version: String,
    /// Each Sysman device's index in its own driver's list.
    pub indices: Vec<u32>,
    /// Under WSL, the indices of Intel's GPUs.
    pub core_indices: Vec<u32>,
}

pub type Task = crate::worker::isolation::Task<Call>;

/// A question to the driver, which may take several of its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Call {
    Address,
    Properties,
    Temperatures,
    State,
    Link,
    Memory,
    Energy,
    Activity,
    Clock,
    Errors,
}

impl Call {
    /// The calls of each round.
    pub const READINGS: [Self; 8] = [
        Self::Temperatures,
        Self::State,
        Self::Link,
        Self::Memory,
        Self::Energy,
        Self::Activity,
        Self::Clock,
        Self::Errors,
    ];
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Address => "address",
            Self::Properties => "properties",
            Self::Temperatures => "temperatures",
            Self::State => "state",
            Self::Link => "PCI link",
            Self::Memory => "memory",
            Self::Energy => "energy",
            Self::Activity => "engines",
            Self::Clock => "frequency",
            Self::Errors => "error counters",
        })
    }
}

/// What the [`Call`] of the same name returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Address(Bdf),
    Properties(Properties),
    Temperatures(Vec<Temperature>),
    State { needs_reset: bool },
    Link(PciLink),
    Memory(Memory),
    Energy { counters: Vec<Counter>, limit_watts: Option<f64> },
    Activity(Vec<Counter>),
    Clock(Clock),
    Errors { correctable: Result<u64, Code>, uncorrectable: Result<u64, Code> },
}

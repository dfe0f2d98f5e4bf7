//! What providers read from one device in one round, before it is checked and merged.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use emberwire_schema::descriptor::table::{Table, TableKind};
use emberwire_schema::{Absence, MetricInfo};

use super::rate::{self, Counters};

/// Why there is no reading, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    /// What the samples say.
    pub absence: Absence,
    pub cause: Cow<'static, str>,
    pub remedy: &'static str,
}

impl Missing {
    /// The device has no such sensor. This is never an alarm.
    pub fn unsupported() -> Self {
        let cause = "the device or its driver does not offer it".into();
        let remedy = "if the hardware has it, a newer kernel and driver may";
        Self { absence: Absence::Unsupported, cause, remedy }
    }

    /// The device has no such sensor, although its file gives a value.
    pub fn placeholder(cause: &'static str) -> Self {
        Self { absence: Absence::Unsupported, cause: cause.into(), remedy: "nothing is wrong" }
    }

    /// The agent may not read it.
    pub fn denied(remedy: &'static str) -> Self {
        Self { absence: Absence::NoPermission, cause: "no permission".into(), remedy }
    }

    /// The driver has answered EPERM, whatever the file's mode allows.
    pub fn refused() -> Self {
        Self { cause: "no permission: the driver refuses".into(), ..Self::denied("run as root") }
    }

    /// A file's text is not in the form that the kernel documents.
    pub fn garbled() -> Self {
        Self::failed("its text is not what the kernel writes")
    }

    /// It should be readable, but the read failed, hung, or gave what cannot be true.
    pub fn failed(cause: impl Into<Cow<'static, str>>) -> Self {
        Self { absence: Absence::DriverError, cause: cause.into(), remedy: "see the kernel log" }
    }

    /// Nothing is wrong, but there is no value at the moment, as when a sensor is switched off.
    pub fn unknown(why: &str) -> Self {
        let cause = format!("not known at the moment, as {why}").into();
        Self { absence: Absence::Unknown, cause, remedy: "try again while the device is busy" }
    }
}

/// One metric, as read.
#[derive(Clone, Debug)]
pub enum Reading {
    /// A value in the metric's unit. It reaches the host bit for bit.
    Number(f64),
    /// Counters whose rates give the value.
    Counters(Counters),
}

impl Reading {
    /// 1 for true and 0 for false.
    pub fn flag(is_set: bool) -> Self {
        Self::Number(is_set.into())
    }

    /// A whole number that is in the metric's unit already.
    pub fn whole(number: i64) -> Self {
        Self::Number(number as f64)
    }

    /// Thousandths of the metric's unit, such as m°C.
    pub fn thousandths(number: i64) -> Self {
        Self::Number(number as f64 / 1000.0)
    }

    /// Hertz, to the kHz below, for a metric in MHz.
    pub fn hertz(hertz: i64) -> Self {
        Self::thousandths(hertz / 1000)
    }

    /// Milliwatts, unless a device that is limited to `cap` watts cannot draw that many.
    pub fn milliwatts(milliwatts: i64, cap: Option<f64>) -> Result<Self, Missing> {
        let watts = milliwatts as f64 / 1000.0;
        match watts <= rate::most_watts(cap) {
            true => Ok(Self::Number(watts)),
            false => Err(Missing::failed(format!("{watts} W cannot be true"))),
        }
    }

    /// Bytes, to the nearest MiB: finer steps would cost wire bytes and tell nothing.
    pub fn mebibytes(bytes: u64) -> Self {
        Self::Number((bytes.saturating_add(1 << 19) >> 20) as f64)
    }
}

/// Where a reading came from. Counters from different sources are never compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Provenance {
    /// A vendor's library, by its name.
    Library(&'static str),
    /// A file or folder under `/sys` or `/proc`.
    Kernel(PathBuf),
}

impl Provenance {
    /// What `probe` calls it.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Library(name) => name,
            Self::Kernel(_) => "kernel",
        }
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(name) => f.write_str(name),
            Self::Kernel(path) => path.display().fmt(f),
        }
    }
}

/// One source's reading of one metric.
#[derive(Clone, Debug)]
pub struct Entry<T = Reading> {
    pub metric: MetricInfo,
    pub source: Provenance,
    pub outcome: Result<T, Missing>,
    /// For a temperature, the device's own limit in °C.
    pub limit: Option<f64>,
    /// The device is blind if this metric fails or is denied, even if it never worked and other
    /// sensors do.
    pub essential: bool,
}

impl<T> Entry<T> {
    /// Why it has no value, if it has none.
    pub fn absence(&self) -> Option<Absence> {
        self.outcome.as_ref().err().map(|missing| missing.absence)
    }

    /// Whether its source is broken, as opposed to lacking, denied or switched off.
    pub fn has_failed(&self) -> bool {
        self.absence() == Some(Absence::DriverError)
    }
}

/// What one round says about one alert. An alert that gets no verdict stays as it was.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub name: String,
    pub stands: bool,
    /// The reason, for the event if this is a change.
    pub message: String,
}

impl Verdict {
    pub fn new(name: &str, stands: bool, message: impl Into<String>) -> Self {
        Self { name: name.into(), stands, message: message.into() }
    }
}

/// One table, as read.
#[derive(Clone, Debug)]
pub struct TableReading {
    pub table: Table,
    /// What could not be read, so that the table lacks some or all of its rows.
    pub gap: Option<(Provenance, Missing)>,
}

impl TableReading {
    /// A table that has no rows yet.
    pub fn new(kind: TableKind) -> Self {
        Self { table: Table::new(kind), gap: None }
    }

    /// The value that was read from `path`. If there is none, the reason is kept as the gap.
    pub fn require<T>(&mut self, path: &Path, outcome: Result<T, Missing>) -> Option<T> {
        if let (Err(missing), None) = (&outcome, &self.gap) {
            self.gap = Some((Provenance::Kernel(path.into()), missing.clone()));
        }
        outcome.ok()
    }
}

/// One round's readings of one device. A metric may have several entries, in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Readings {
    pub entries: Vec<Entry>,
    /// The device was left alone, because it sleeps or so that it can fall asleep.
    pub left_alone: bool,
    /// The alerts that only the provider can judge, because no metric has what they rest on.
    pub verdicts: Vec<Verdict>,
}

impl Readings {
    /// Adds an entry behind those that are there, and returns it for further details.
    pub fn push(
        &mut self,
        metric: impl Into<MetricInfo>,
        source: Provenance,
        outcome: Result<Reading, Missing>,
    ) -> &mut Entry {
        let index = self.entries.len();
        let metric = metric.into();
        self.entries.push(Entry { metric, source, outcome, limit: None, essential: false });
        &mut self.entries[index]
    }

    /// Adds the readings of a provider of lower precedence.
    pub fn append(&mut self, later: &Self) {
        self.entries.extend_from_slice(&later.entries);
        self.left_alone |= later.left_alone;
        self.verdicts.extend_from_slice(&later.verdicts);
    }
}

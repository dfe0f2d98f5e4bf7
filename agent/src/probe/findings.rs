//! What `probe` has found, which it prints as JSON or as text.

use std::io::{self, Write};

use emberwire_schema::text::printable;
use serde::Serialize;

use crate::providers::readings::Missing;

#[derive(Serialize)]
pub struct Findings {
    pub runtimes: Vec<Runtime>,
    pub devices: Vec<Device>,
    pub tables: Vec<Table>,
    /// The GPUs that no provider can read.
    pub unread: Vec<Unread>,
}

#[derive(Serialize)]
pub struct Table {
    pub name: &'static str,
    /// Each has a field for each of its columns.
    pub rows: Vec<serde_json::Map<String, serde_json::Value>>,
    /// Why it lacks some or all of its rows.
    #[serde(flatten)]
    pub gap: Option<Advice>,
    /// Its header and its rows, separated by tabs.
    #[serde(skip)]
    pub text: String,
}

#[derive(Serialize)]
pub struct Unread {
    pub address: String,
    #[serde(flatten)]
    pub advice: Advice,
}

#[derive(Serialize)]
pub struct Runtime {
    pub name: &'static str,
    pub available: bool,
    /// Whether it is installed, or the box has hardware that needs it.
    pub needed: bool,
    #[serde(flatten)]
    pub state: State<Version>,
}

#[derive(Serialize)]
pub struct Version {
    pub version: String,
}

#[derive(Serialize)]
pub struct Device {
    pub address: String,
    pub name: String,
    pub metrics: Vec<Metric>,
}

#[derive(Serialize)]
pub struct Metric {
    pub name: String,
    #[serde(flatten)]
    pub state: State<Measured>,
}

#[derive(Serialize)]
pub struct Measured {
    pub value: f64,
    pub source: &'static str,
}

#[derive(Serialize)]
pub struct Advice {
    pub cause: String,
    pub remedy: &'static str,
}

impl From<Missing> for Advice {
    fn from(missing: Missing) -> Self {
        Self { cause: missing.cause.into(), remedy: missing.remedy }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum State<T> {
    Present(T),
    Missing(Advice),
}

/// Prints the findings as text.
pub fn print(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    for Runtime { name, needed, state, .. } in &findings.runtimes {
        match state {
            State::Missing(_) if !needed => {
                writeln!(
                    out,
                    "{name}: not available, and this box shows no hardware that needs it"
                )?;
            }
            State::Present(Version { version }) => writeln!(out, "{name}: {}", printable(version))?,
            State::Missing(Advice { cause, remedy }) => {
                writeln!(out, "{name}: not available\n  cause: {}", printable(cause))?;
                writeln!(out, "  remedy: {remedy}")?;
            }
        }
    }
    for device in &findings.devices {
        writeln!(out, "\n{}: {}", device.address, printable(&device.name))?;
        for Metric { name, state } in &device.metrics {
            match state {
                State::Present(Measured { value, source }) => {
                    writeln!(out, "  {name:<24} {value:<12} {source}")?;
                }
                State::Missing(Advice { cause, remedy }) => {
                    writeln!(out, "  {name:<24} {:<12} {}: {remedy}", "missing", printable(cause))?;
                }
            }
        }
    }
    for Unread { address, advice: Advice { cause, remedy } } in &findings.unread {
        writeln!(out, "\n{address}: not read\n  cause: {}\n  remedy: {remedy}", printable(cause))?;
    }
    findings.tables.iter().try_for_each(|table| print_table(table, out))
}

fn print_table(table: &Table, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{}", table.name)?;
    let lines = table.text.lines().filter(|_| !table.rows.is_empty());
    let rows: Vec<Vec<_>> = lines.map(|line| line.split('\t').collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    for row in &rows {
        let cell = |(column, text)| format!("  {text:<0$}", width(column).unwrap_or(0));
        writeln!(out, "{}", row.iter().enumerate().map(cell).collect::<String>().trim_end())?;
    }
    match &table.gap {
        Some(Advice { cause, remedy }) => {
            writeln!(out, "  missing: {}: {remedy}", printable(cause))
        }
        None => Ok(()),
    }
}

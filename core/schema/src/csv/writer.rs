//! Writes samples as rows.

use std::io::{self, Write};

use emberwire_core::{Metric, Value};

use super::{MAX_COLUMNS, UNNAMED_NODE, looks_like_formula};
use crate::record::{Body, Record};
use crate::text::printable;

/// The metrics whose columns every file has.
const FIXED: [Metric<'static>; 7] = [
    Metric::TEMPERATURE_GLOBAL,
    Metric::TEMPERATURE_GPU,
    Metric::TEMPERATURE_MEMORY,
    Metric::POWER,
    Metric::UTILIZATION,
    Metric::FREQUENCY,
    Metric::MEMORY_USED,
];

/// Writes the sample CSV. Records other than samples have no row.
///
/// A header has to name its columns before the first row, so [`declare`](Self::declare) as many
/// records as can be seen in advance. A later one that needs another column starts a new header.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    metrics: Vec<String>,
    node_column: bool,
    header_due: bool,
    headers: u64,
}

impl<W: Write> Writer<W> {
    /// A writer that makes many small writes: give it a buffer.
    pub fn new(out: W) -> Self {
        let metrics = FIXED.iter().map(|metric| metric.name().into()).collect();
        Self { out, metrics, node_column: false, header_due: true, headers: 0 }
    }

    /// Adds the columns that `record` needs, up to 1,024 in all.
    pub fn declare(&mut self, record: &Record) -> io::Result<()> {
        let Body::Sample(sample) = &record.body else { return Ok(()) };
        if !self.node_column && *record.node != *UNNAMED_NODE {
            (self.node_column, self.header_due) = (true, true);
        }
        for metric in &sample.layout.metrics {
            if !self.metrics.contains(&metric.name) {
                if self.metrics.len() == MAX_COLUMNS {
                    return Err(io::Error::other("more than 1,024 metrics do not fit one CSV"));
                }
                self.metrics.push(metric.name.clone());
                self.header_due = true;
            }
        }
        Ok(())
    }

    /// Writes a sample's row, behind a header if one is due.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let Body::Sample(sample) = &record.body else { return Ok(()) };
        self.declare(record)?;
        self.header()?;
        write!(self.out, "{}", record.time)?;
        text_cell(&mut self.out, &sample.layout.device)?;
        for name in &self.metrics {
            self.out.write_all(b",")?;
            match sample.readings().find(|(metric, _)| metric.name == *name) {
                Some((metric, Value::Scaled(count))) if metric.decimals == 0 => {
                    write!(self.out, "{count}")?;
                }
                Some((metric, value)) => match value.to_f64(metric.decimals) {
                    Some(real) if real == 0.0 || (1e-7..1e21).contains(&real.abs()) => {
                        write!(self.out, "{real}")?;
                    }
                    Some(real) => write!(self.out, "{real:e}")?,
                    None => {}
                },
                None => {}
            }
        }
        if self.node_column {
            text_cell(&mut self.out, &record.node)?;
        }
        self.out.write_all(b"\n")
    }

    /// How many headers have been written.
    pub fn headers(&self) -> u64 {
        self.headers
    }

    /// Flushes the rows so far.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Writes the header if no row did, and flushes.
    pub fn finish(mut self) -> io::Result<W> {
        if self.headers == 0 {
            self.header()?;
        }
        self.flush()?;
        Ok(self.out)
    }

    fn header(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.header_due) {
            return Ok(());
        }
        self.headers += 1;
        self.out.write_all(b"time,device")?;
        for name in &self.metrics {
            // A sender's metric must not pass for one of the other columns.
            match name.to_lowercase().as_str() {
                "time" | "device" | "node" => write!(self.out, ",{name}_metric")?,
                _ => text_cell(&mut self.out, name)?,
            }
        }
        self.out.write_all(if self.node_column { b",node\n" } else { b"\n" })
    }
}

/// Writes a separator and then text that neither a spreadsheet nor a terminal will run.
fn text_cell(out: &mut impl Write, text: &str) -> io::Result<()> {
    let text = printable(text);
    let guard = if looks_like_formula(&text) { "'" } else { "" };
    if text.contains([',', ';', '"']) {
        write!(out, ",\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        write!(out, ",{guard}{text}")
    }
}

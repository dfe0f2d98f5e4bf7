//! The sample CSV, from a stream whose columns are not known in advance.

mod rows;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use emberwire_schema::{Annotated, Body, Record, csv};

use self::rows::Rows;
use super::Sink;
use crate::console::say_once;

/// The first samples of a stream wait, so that the header can name every device's columns.
const HOLD_SAMPLES: usize = 4096;
const HOLD_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Csv<W> {
    writer: csv::Writer<W>,
    rows: Rows,
    held: Vec<Record>,
    first: Option<Instant>,
    released: bool,
}

impl<W: Write> Csv<W> {
    pub fn new(out: W) -> Self {
        Self {
            writer: csv::Writer::new(out),
            rows: Rows::default(),
            held: Vec::new(),
            first: None,
            released: false,
        }
    }

    /// Makes room in the header for a record that is yet to be written.
    pub fn declare(&mut self, record: &Record) -> Result<()> {
        Ok(self.writer.declare(record)?)
    }

    fn write_row(&mut self, record: &Record) -> Result<()> {
        if self.released {
            self.writer.write(record)?;
        } else {
            self.declare(record)?;
            self.first.get_or_insert_with(Instant::now);
            self.held.push(record.clone());
            if self.held.len() == HOLD_SAMPLES {
                self.release()?;
            }
        }
        if self.writer.headers() == 2 {
            say_once("a new column has appeared, so a second header follows the rows so far");
        }
        Ok(())
    }

    /// Writes the rows that `pop` gives.
    fn drain(&mut self, pop: fn(&mut Rows) -> Option<Record>) -> Result<()> {
        while let Some(row) = pop(&mut self.rows) {
            self.write_row(&row)?;
        }
        Ok(())
    }

    fn release(&mut self) -> Result<()> {
        self.released = true;
        Ok(self.held.drain(..).try_for_each(|record| self.writer.write(&record))?)
    }
}

impl<W: Write> Sink for Csv<W> {
    fn write(&mut self, record: &Annotated) -> Result<()> {
        match &record.body {
            Body::Sample(sample) if self.rows.can_bypass(sample) => self.write_row(record)?,
            Body::Sample(sample) => {
                self.rows.push(record, sample);
                self.drain(Rows::pop_whole)?;
            }
            Body::Inventory(_) | Body::Loss { .. } => {}
            _ => say_once("CSV has rows for samples only: other records are left out"),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.drain(Rows::pop_overdue)?;
        if self.first.is_some_and(|first| first.elapsed() > HOLD_TIME) {
            self.release()?;
        }
        Ok(self.writer.flush()?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.drain(Rows::pop)?;
        self.release()?;
        self.writer.finish()?;
        Ok(())
    }
}

//! The records to measure with: every sample CSV and `.pb` file under a folder.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::xla::EntryReader;
use emberwire_schema::{Body, Layout, Value, csv};
use prost::Message;

#[derive(Default)]
pub struct Corpus {
    pub tables: Vec<Table>,
    pub logs: Vec<Log>,
}

/// One device's rows of one CSV.
pub struct Table {
    pub name: String,
    pub layout: Arc<Layout>,
    /// The wall-clock time from which the rows count.
    pub start: i64,
    pub rows: Vec<Row>,
}

#[derive(Clone, PartialEq)]
pub struct Row {
    pub millis: i64,
    pub values: Vec<Value>,
}

/// The encoded entries of each `.pb` file in one folder.
pub struct Log {
    pub name: String,
    pub files: Vec<Vec<Vec<u8>>>,
}

impl Corpus {
    pub fn read(dir: &Path) -> Result<Self> {
        let mut corpus = Self::default();
        corpus.add(dir)?;
        Ok(corpus)
    }

    fn add(&mut self, dir: &Path) -> Result<()> {
        let listing =
            fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))?;
        let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        let mut files = Vec::new();
        for path in paths {
            let added = match path.extension().and_then(|extension| extension.to_str()) {
                _ if path.is_dir() => self.add(&path),
                Some("csv") => tables(&path).map(|tables| self.tables.extend(tables)),
                Some("pb") => entries(&path).map(|entries| files.push(entries)),
                _ => Ok(()),
            };
            if let Err(error) = added {
                eprintln!("skipping {}: {error:#}", path.display());
            }
        }
        if !files.is_empty() {
            self.logs.push(Log { name: dir.display().to_string(), files });
        }
        Ok(())
    }
}

fn tables(path: &Path) -> Result<Vec<Table>> {
    let mut tables = Vec::<Table>::new();
    for record in csv::Reader::new(File::open(path)?, csv::Options::default())? {
        let record = record?;
        let Body::Sample(sample) = record.body else { bail!("a row is no sample") };
        let index = tables.iter().position(|table| table.layout == sample.layout);
        let index = index.unwrap_or_else(|| {
            let name = format!("{}, {}", path.display(), sample.layout.device);
            tables.push(Table { name, layout: sample.layout, start: record.time.0, rows: vec![] });
            tables.len() - 1
        });
        let table = &mut tables[index];
        table.rows.push(Row { millis: record.time.0 - table.start, values: sample.values });
    }
    Ok(tables)
}

fn entries(path: &Path) -> Result<Vec<Vec<u8>>> {
    let entries = EntryReader::new(BufReader::new(File::open(path)?));
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    parse(&entries).map(|_| entries)
}

pub fn parse(entries: &[Vec<u8>]) -> Result<Vec<CompilationLogEntry>> {
    entries.iter().map(|entry| Ok(CompilationLogEntry::decode(&entry[..])?)).collect()
}

impl Table {
    /// The same rows, one run after another.
    pub fn repeated(&self, times: i64) -> Self {
        let length = self.rows.last().map_or(0, |row| row.millis + 1000);
        let later = |run| {
            self.rows
                .iter()
                .map(move |row| Row { millis: row.millis + run * length, ..row.clone() })
        };
        let rows = (0..times).flat_map(later).collect();
        Self { name: self.name.clone(), layout: self.layout.clone(), start: self.start, rows }
    }
}

impl Row {
    /// For peers that know only integers. A double that is no scaled value goes as its bits.
    pub fn integers(&self) -> impl Iterator<Item = Option<i64>> {
        self.values.iter().map(|value| match *value {
            Value::Absent(_) => None,
            Value::Scaled(count) => Some(count),
            Value::Float(bits) => Some(bits as i64),
        })
    }
}

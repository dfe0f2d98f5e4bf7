//! Records from files that are not frames: sample CSVs, compile entries and XLA dump directories.

pub(crate) mod csv_args;
pub(crate) mod detect;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use detect::ImportFormat;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::xla::{self, EntryReader, dump};
use emberwire_schema::{Body, Record, UnixMillis, csv};
use prost::Message;

use crate::console::{Progress, say};

enum Importer {
    Csv { rows: Box<csv::Reader<Box<dyn Read + Send>>>, notes_said: usize },
    Entries(EntryReader<BufReader<Box<dyn Read + Send>>>),
    Dump { modules: Vec<PathBuf>, done: usize },
}

/// An open file or directory of one of the [`ImportFormat`]s.
pub(crate) struct Import {
    reader: Importer,
    node: Arc<str>,
    /// A second handle on the file, whose position shows how far the reader has come.
    file: Option<File>,
    /// The time of the last entry, which an entry without a time takes.
    time: UnixMillis,
}

impl Import {
    pub fn open(name: &str, format: ImportFormat, options: csv::Options) -> Result<Self> {
        let mut file = None;
        let mut bytes = || -> io::Result<Box<dyn Read + Send>> {
            if name == "-" {
                return Ok(Box::new(io::stdin()));
            }
            Ok(Box::new(file.insert(File::open(name)?).try_clone()?))
        };
        let node = options.node.clone();
        let reader = match format {
            ImportFormat::Csv => Importer::Csv {
                rows: Box::new(csv::Reader::new(bytes()?, options)?),
                notes_said: 0,
            },
            ImportFormat::Entries => Importer::Entries(EntryReader::new(BufReader::new(bytes()?))),
            ImportFormat::Dump => {
                Importer::Dump { modules: finished_modules(Path::new(name))?, done: 0 }
            }
        };
        Ok(Self { reader, node, file, time: UnixMillis(0) })
    }

    pub fn next(&mut self) -> Result<Option<Record>> {
        let entry = match &mut self.reader {
            Importer::Csv { rows, notes_said } => {
                let row = rows.next().transpose().map_err(with_remedy);
                rows.typed_notes()[*notes_said..].iter().for_each(|note| say!("note: {note}"));
                *notes_said = rows.typed_notes().len();
                return row;
            }
            Importer::Entries(entries) => entries.next().transpose()?,
            Importer::Dump { modules, done } => loop {
                let Some(path) = modules.get(*done) else { break None };
                *done += 1;
                match dump::read(path) {
                    Err(error) if matches!(error.cause, dump::Cause::Incomplete) => {
                        say!("skipped {error}");
                    }
                    entry => break Some(entry?.encode_to_vec()),
                }
            },
        };
        let Some(entry) = entry else { return Ok(None) };
        self.time = xla::timestamp(&entry).context("malformed compile entry")?.unwrap_or(self.time);
        let body = Body::Compilation(entry);
        Ok(Some(Record { node: self.node.clone(), time: self.time, clock: Clock::Synced, body }))
    }

    /// Where the last record came from, if that is a line.
    pub fn line(&self) -> Option<u64> {
        match &self.reader {
            Importer::Csv { rows, .. } => Some(rows.line()),
            _ => None,
        }
    }

    /// How much has been read, if the size is known.
    pub fn progress(&self) -> Option<Progress> {
        if let Importer::Dump { modules, done } = &self.reader {
            return Some(Progress { done: *done as u64, total: modules.len() as u64 });
        }
        let mut file = self.file.as_ref()?;
        Some(Progress { done: file.stream_position().ok()?, total: file.metadata().ok()?.len() })
    }
}

fn finished_modules(dir: &Path) -> Result<Vec<PathBuf>> {
    let listing = dump::list(dir)?;
    for path in &listing.unfinished {
        say!("skipped {}: it is still being written", path.display());
    }
    if listing.modules.is_empty() {
        bail!(
            "found no finished module_NNNN.metadata.textproto: XLA writes them with \
             --xla_dump_module_metadata, and only when it compiles for a GPU"
        );
    }
    Ok(listing.modules)
}

/// Adds the option that mends an error, if there is one.
fn with_remedy(error: csv::Error) -> anyhow::Error {
    if error.needs_date_order() {
        anyhow::anyhow!("{error} (--date-order dmy, or mdy)")
    } else {
        error.into()
    }
}

//! Records from files that are not frames: sample CSVs, compile entries and XLA dump directories.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::time::DateOrder;
use emberwire_schema::xla::{self, EntryReader, dump};
use emberwire_schema::{Body, Record, UnixMillis, csv, text};
use jiff::tz::TimeZone;
use prost::Message;

use crate::console::say;

/// Bytes that are looked at to tell what a file without a telling name holds.
const SNIFF: usize = 8 * 1024;

/// What a CSV's times leave open.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "CSV input")]
pub(crate) struct CsvArgs {
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// How to read dates such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

impl CsvArgs {
    pub fn options(&self) -> csv::Options {
        let mut options = csv::Options::default();
        options.times.zone.clone_from(&self.time_zone);
        options.times.date_order = self.date_order.map(|order| match order {
            Order::Dmy => DateOrder::DayFirst,
            Order::Mdy => DateOrder::MonthFirst,
        });
        options
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Entries,
    Dump,
}

impl Format {
    /// What `name` holds, by its extension or else its first bytes. Frames are none of these.
    pub fn of(name: &str) -> Option<Self> {
        let path = Path::new(name);
        if name == "-" {
            return Self::sniff(io::stdin().lock().fill_buf().ok()?);
        }
        if path.is_dir() {
            let listing = dump::list(path).ok()?;
            return (listing.modules.len() + listing.unfinished.len() > 0).then_some(Self::Dump);
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            _ if name.contains("://") => None,
            Some("csv" | "tsv") => Some(Self::Csv),
            Some("pb" | "binpb") => Some(Self::Entries),
            // What is read from a pipe or a port cannot be put back.
            _ if !path.is_file() => None,
            _ => {
                let mut start = Vec::new();
                File::open(path).ok()?.take(SNIFF as u64).read_to_end(&mut start).ok()?;
                Self::sniff(&start)
            }
        }
    }

    fn sniff(start: &[u8]) -> Option<Self> {
        if csv::Reader::new(start, csv::Options::default()).is_ok()
            && !text::decode(start).contains('\0')
        {
            return Some(Self::Csv);
        }
        // An entry may be longer than what is at hand, but it opens with its time and its stage.
        let mut entry = start;
        prost::decode_length_delimiter(&mut entry).ok()?;
        let [0x0a, length @ 2..=12, 0x08, ..] = *entry else { return None };
        let (time, rest) = entry.split_at_checked(2 + usize::from(length))?;
        (xla::timestamp(time).is_ok() && matches!(rest, [0x10, 1..=4, ..])).then_some(Self::Entries)
    }
}

enum Reader {
    Csv { rows: Box<csv::Reader<Box<dyn Read + Send>>>, notes_said: usize },
    Entries(EntryReader<BufReader<Box<dyn Read + Send>>>),
    Dump { modules: Vec<PathBuf>, done: usize },
}

/// An open file or directory of one of the [`Format`]s.
pub(crate) struct Import {
    reader: Reader,
    node: Arc<str>,
    /// Shares its position with the reader's file.
    file: Option<File>,
    /// An entry without a time takes that of the one before it.
    time: UnixMillis,
}

impl Import {
    pub fn open(name: &str, format: Format, options: csv::Options) -> Result<Self> {
        let mut file = None;
        let mut bytes = || -> io::Result<Box<dyn Read + Send>> {
            if name == "-" {
                return Ok(Box::new(io::stdin()));
            }
            Ok(Box::new(file.insert(File::open(name)?).try_clone()?))
        };
        let node = options.node.clone();
        let reader = match format {
            Format::Csv => {
                Reader::Csv { rows: Box::new(csv::Reader::new(bytes()?, options)?), notes_said: 0 }
            }
            Format::Entries => Reader::Entries(EntryReader::new(BufReader::new(bytes()?))),
            Format::Dump => Reader::Dump { modules: finished_modules(Path::new(name))?, done: 0 },
        };
        Ok(Self { reader, node, file, time: UnixMillis(0) })
    }

    pub fn next(&mut self) -> Result<Option<Record>> {
        let entry = match &mut self.reader {
            Reader::Csv { rows, notes_said } => {
                let row = rows.next().transpose().map_err(with_remedy);
                rows.notes()[*notes_said..].iter().for_each(|note| say!("note: {note}"));
                *notes_said = rows.notes().len();
                return row;
            }
            Reader::Entries(entries) => entries.next().transpose()?,
            Reader::Dump { modules, done } => loop {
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
            Reader::Csv { rows, .. } => Some(rows.line()),
            _ => None,
        }
    }

    /// How much is done, and of how much.
    pub fn progress(&self) -> Option<(u64, u64)> {
        if let Reader::Dump { modules, done } = &self.reader {
            return Some((*done as u64, modules.len() as u64));
        }
        let mut file = self.file.as_ref()?;
        Some((file.stream_position().ok()?, file.metadata().ok()?.len()))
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

fn with_remedy(error: csv::Error) -> anyhow::Error {
    let order = emberwire_schema::time::Error::DateOrder.to_string();
    match &error {
        csv::Error::Cell { cause, .. } if *cause == order => {
            anyhow::anyhow!("{error} (--date-order dmy, or mdy)")
        }
        _ => error.into(),
    }
}

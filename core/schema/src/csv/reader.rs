//! Reads rows as records, after a look ahead that settles how the file spells things.

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::sync::Arc;

use emberwire_core::{Metric, Value};

use super::header::{Column, Header, names_time};
use super::lines::{Line, Lines};
use super::note::{Note, UNNAMED_DEVICE};
use super::number::{self, DecimalMark, NumberError};
use super::{Error, MAX_COLUMNS, Options};
use crate::descriptor::group;
use crate::pb::v1::Clock;
use crate::record::{Body, Record, UnixMillis};
use crate::sample::{Layout, MetricInfo, Sample};
use crate::time;

/// Lines that may stand above the header.
const MAX_PREAMBLE: usize = 100;
/// Rows that are searched for the decimal mark, the date order and columns of remarks.
const LOOK_AHEAD: usize = 256;
/// The most metrics in all the layouts that are kept for reuse.
const MAX_CACHED_METRICS: usize = 65_536;
/// The most notes that are kept.
const MAX_NOTES: usize = 64;

/// An iterator over a sample CSV's rows, in constant memory. It ends after its first error.
///
/// A row's layout has a metric for every column, and an empty cell is an absent value. A column
/// that is no standard metric is the sender's own. A row of more than 32 metrics gives one record
/// for each of its [groups](group).
pub struct Reader<R: Read> {
    lines: Lines<R>,
    /// Rows that have been read ahead. An error waits here until the rows before it are returned.
    ahead: VecDeque<Result<Line, Error>>,
    header: Header,
    /// The metrics' columns. Standard metrics come first, in their own order, whatever the file's.
    order: Vec<usize>,
    mark: DecimalMark,
    options: Options,
    /// Each device has one for each of its groups.
    layouts: HashMap<String, Vec<Arc<Layout>>>,
    /// The groups of the last row that have yet to be returned.
    groups: VecDeque<Record>,
    notes: Vec<Note>,
    /// The same notes in words.
    worded_notes: Vec<String>,
    line: u64,
    failed: bool,
}

impl<R: Read> Reader<R> {
    /// Finds the header, below any title.
    pub fn new(input: R, options: Options) -> Result<Self, Error> {
        let mut lines = Lines::new(input)?;
        let mut top = Vec::new();
        let mut header = None;
        while header.is_none() && top.len() <= MAX_PREAMBLE {
            let Some(line) = lines.next_line()? else { break };
            header = Header::find(&line.bytes, false).map(|header| (top.len(), header));
            top.push(line);
        }
        let lenient = |(n, line): (usize, &Line)| Some((n, Header::find(&line.bytes, true)?));
        let header = header.or_else(|| top.iter().enumerate().find_map(lenient));
        let (at, header) = header.ok_or(Error::NoHeader)?;
        let mut reader = Self {
            line: top[at].number,
            ahead: top.drain(at + 1..).map(Ok).collect(),
            lines,
            header,
            order: Vec::new(),
            mark: DecimalMark::Assumed('.'),
            options,
            layouts: HashMap::new(),
            groups: VecDeque::new(),
            notes: Vec::new(),
            worded_notes: Vec::new(),
            failed: false,
        };
        reader.look_ahead()?;
        Ok(reader)
    }

    /// What was assumed or left out so far, each said once. Show these to the user.
    pub fn typed_notes(&self) -> &[Note] {
        &self.notes
    }

    /// The [`typed_notes`](Self::typed_notes) in words.
    pub fn notes(&self) -> &[String] {
        &self.worded_notes
    }

    /// The line of the row that was returned last.
    pub fn line(&self) -> u64 {
        self.line
    }

    fn note(&mut self, note: Note) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.worded_notes.push(note.to_string());
            self.notes.push(note);
        }
    }

    fn wrong_line<T>(&self, cause: String) -> Result<T, Error> {
        Err(Error::Line { line: self.line, cause })
    }

    /// Reads the rows below a new header, to find the decimal mark, the date order and the columns
    /// of text. No single cell shows these.
    fn look_ahead(&mut self) -> Result<(), Error> {
        if let Some(name) = self.header.duplicate() {
            return self.wrong_line(format!("column {name:?} repeats an earlier one"));
        }
        while self.ahead.len() < LOOK_AHEAD && !matches!(self.ahead.back(), Some(Err(_))) {
            let Some(line) = self.next_row().transpose() else { break };
            self.ahead.push_back(line);
        }
        let rows = self.ahead.iter().flatten().map(|line| self.header.splitter.cells(&line.bytes));
        let rows = rows.take_while(|row| !row.iter().any(|cell| names_time(cell)));
        let rows: Vec<_> = rows.filter(|row| !is_filler(row)).collect();
        let cells = |n: usize| rows.iter().filter_map(move |row| row.get(n));

        let proven = rows
            .iter()
            .flat_map(|row| row.iter().zip(&self.header.columns))
            .find_map(|(cell, column)| number::proven_mark(cell, metric_of(column)?));
        let assumed = if self.header.splitter.separator == b';' { ',' } else { '.' };
        self.mark = proven.map_or(DecimalMark::Assumed(assumed), DecimalMark::Proven);

        let mut notes = Vec::new();
        for (n, column) in self.header.columns.iter_mut().enumerate() {
            let filled = || cells(n).filter(|cell| !cell.is_empty());
            match column {
                Column::Time => {
                    let order = &mut self.options.times.date_order;
                    *order = order.or_else(|| cells(n).find_map(|cell| time::date_order_of(cell)));
                }
                Column::Custom(metric) => {
                    let mut values = filled().map(|cell| number::parse(cell, metric, self.mark));
                    let text = |value| matches!(value, Err(NumberError::NotANumber));
                    let absent = |value: &_| matches!(value, Ok(Value::Absent(_)));
                    let first = values.find(|value| !absent(value));
                    if first.is_some_and(text) && values.all(|value| absent(&value) || text(value))
                    {
                        notes.push(Note::TextColumn(metric.name.clone()));
                        *column = Column::Ignored;
                    } else {
                        let places = filled().map(|cell| number::places(cell)).max().unwrap_or(0);
                        metric.decimals = places.clamp(3, Metric::MAX_DECIMALS.into()) as u8;
                    }
                }
                Column::Ignored if filled().next().is_some() => {
                    notes.push(Note::UnnamedColumn(n + 1));
                }
                _ => {}
            }
        }
        if !self.header.columns.contains(&Column::Device) {
            notes.push(Note::NoDeviceColumn);
        }
        notes.into_iter().for_each(|note| self.note(note));
        self.layouts.clear();
        let columns = &self.header.columns;
        self.order = (0..columns.len()).filter(|&n| metric_of(&columns[n]).is_some()).collect();
        self.order.sort_by_key(|&n| {
            let name = metric_of(&columns[n]).map(|metric| metric.name.as_str());
            let rank = Metric::STANDARD.iter().position(|known| Some(known.name()) == name);
            rank.unwrap_or(usize::MAX)
        });
        match self.order.len() {
            0 => self.wrong_line("no column is a metric".into()),
            1..=MAX_COLUMNS => Ok(()),
            count => {
                self.wrong_line(format!("{count} metrics, but a file has at most {MAX_COLUMNS}"))
            }
        }
    }

    fn next_row(&mut self) -> Result<Option<Line>, Error> {
        self.lines.next_row(&mut self.header.splitter)
    }

    fn next_record(&mut self) -> Result<Option<Record>, Error> {
        loop {
            if let Some(record) = self.groups.pop_front() {
                return Ok(Some(record));
            }
            let line = self.ahead.pop_front().or_else(|| self.next_row().transpose());
            let Some(line) = line.transpose()? else { return Ok(None) };
            self.line = line.number;
            let row = self.header.splitter.cells(&line.bytes);
            if is_filler(&row) {
                continue;
            }
            // Joined files have a header each, and so has a live stream when it gains a column.
            let header = row.iter().any(|cell| names_time(cell));
            match header.then(|| Header::find(&line.bytes, false)).flatten() {
                Some(header) => {
                    self.header = header;
                    self.look_ahead()?;
                }
                None => self.read_row(&row)?,
            }
        }
    }

    /// Queues the records of one row.
    fn read_row(&mut self, row: &[String]) -> Result<(), Error> {
        let names = &self.header.names;
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if row.len() < named || row[named..].iter().any(|cell| !cell.is_empty()) {
            return self.wrong_line(format!("has {} cells, but the header has {named}", row.len()));
        }
        let (mut when, mut device, mut node) = (None, UNNAMED_DEVICE, self.options.node.clone());
        let mut values = vec![Value::Scaled(0); named];
        let cells = row.iter().zip(&self.header.columns).zip(names);
        for (((cell, column), name), value) in cells.zip(&mut values) {
            let wrong = |cause: &dyn std::fmt::Display| Error::Cell {
                line: self.line,
                column: crate::text::printable(name).into(),
                text: cell.chars().take(80).collect(),
                cause: cause.to_string(),
            };
            match column {
                Column::Time => when = Some(self.options.times.parse(cell).map_err(|e| wrong(&e))?),
                Column::Device if cell.is_empty() => return Err(wrong(&"names no device")),
                Column::Device => device = cell,
                Column::Node if !cell.is_empty() => node = cell.as_str().into(),
                Column::Standard(metric) | Column::Custom(metric) => {
                    *value = number::parse(cell, metric, self.mark).map_err(|e| wrong(&e))?;
                }
                Column::Node | Column::Ignored => {}
            }
        }
        if when.is_some_and(|when| when.assumed_utc) {
            self.note(Note::AssumedUtc);
        }
        if when.is_some_and(|when| when.truncated) {
            self.note(Note::TruncatedTimes);
        }
        let time = when.map_or(UnixMillis(0), |when| when.time);
        self.add_layouts(device);
        let mut values = self.order.iter().map(|&n| values[n]);
        for layout in self.layouts.get(device).into_iter().flatten() {
            let values = values.by_ref().take(layout.metrics.len()).collect();
            let body = Body::Sample(Sample { layout: layout.clone(), values });
            self.groups.push_back(Record { node: node.clone(), time, clock: Clock::Synced, body });
        }
        Ok(())
    }

    fn add_layouts(&mut self, device: &str) {
        if self.layouts.contains_key(device) {
            return;
        }
        if self.layouts.len() * self.order.len() >= MAX_CACHED_METRICS {
            self.layouts.clear();
        }
        let metrics = self.order.iter().filter_map(|&n| metric_of(&self.header.columns[n]));
        let layouts = group::layouts(device, &metrics.cloned().collect::<Vec<_>>());
        self.layouts.insert(device.into(), layouts.into_iter().map(Arc::new).collect());
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        self.next_record().inspect_err(|_| self.failed = true).transpose()
    }
}

fn metric_of(column: &Column) -> Option<&MetricInfo> {
    match column {
        Column::Standard(metric) | Column::Custom(metric) => Some(metric),
        _ => None,
    }
}

/// An empty row, a comment, or the fence around a table that was copied from Markdown.
fn is_filler(row: &[String]) -> bool {
    let remark = |cell: &String| cell == "#" || cell.starts_with("# ") || cell.starts_with("```");
    row.iter().all(String::is_empty) || row.first().is_some_and(remark)
}

//! Recognises a header line, and what each of its columns holds.

use emberwire_core::Metric;

use super::lines::Splitter;
use crate::sample::MetricInfo;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Column {
    Time,
    Device,
    Node,
    Standard(MetricInfo),
    Custom(MetricInfo),
    /// The column has no name, or holds text.
    Ignored,
}

pub(super) struct Header {
    pub splitter: Splitter,
    pub names: Vec<String>,
    pub columns: Vec<Column>,
}

const TIME_NAMES: [&str; 6] =
    ["time", "timestamp", "datetime", "date_time", "time_utc", "timestamp_utc"];

impl Header {
    /// The header that `line` is, if it has a time column and another that is known.
    ///
    /// With `lenient`, any second column will do. That is tried last, since a title above the
    /// header may hold the word "time" too.
    pub fn find(line: &[u8], lenient: bool) -> Option<Self> {
        let separators = b",;\t|".iter().filter(|separator| line.contains(separator));
        separators.copied().find_map(|separator| {
            let mut splitter = Splitter::new(separator);
            let names = splitter.cells(line);
            let columns: Vec<_> = names.iter().map(|name| column(name)).collect();
            let is_known = |column: &Column| match column {
                Column::Device | Column::Node | Column::Standard(_) => true,
                Column::Custom(_) => lenient,
                Column::Time | Column::Ignored => false,
            };
            let found = columns.contains(&Column::Time) && columns.iter().any(is_known);
            found.then_some(Self { splitter, names, columns })
        })
    }

    /// The name of a column that means the same as an earlier one.
    pub fn duplicate(&self) -> Option<&str> {
        let repeats = |(n, column): (usize, &Column)| {
            *column != Column::Ignored && self.columns[..n].contains(column)
        };
        self.columns.iter().enumerate().position(repeats).map(|n| self.names[n].as_str())
    }
}

/// Whether the cell is a name of the time column, which makes its row a header.
pub(super) fn names_time(cell: &str) -> bool {
    cell.starts_with(char::is_alphabetic) && column(cell) == Column::Time
}

fn column(name: &str) -> Column {
    // "Temperature GPU (°C)" is temperature_gpu_c.
    let lower = name.to_lowercase().replace('%', " percent");
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("_").as_str() {
        _ if name.is_empty() => Column::Ignored,
        "device" => Column::Device,
        "node" => Column::Node,
        plain if TIME_NAMES.contains(&plain) => Column::Time,
        plain => match Metric::standard(plain) {
            Some(metric) => Column::Standard(metric.into()),
            None => Column::Custom(Metric::custom(name, "", 3).into()),
        },
    }
}

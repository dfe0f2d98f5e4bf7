//! Carries the readings of things that come and go, such as mounts, interfaces and processes.
//!
//! A sample's metrics are fixed, and each new list of them costs one of a session's device numbers.
//! So these readings travel as a [`Table`] in a notice: tab-separated text under a header line,
//! which every collector can store and show. A table replaces the one of its kind before it.

use crate::pb::v1::{Event, event::Kind};
use crate::text;

/// Most rows in a table.
pub const MAX_ROWS: usize = 64;
/// Most characters in a label.
const MAX_LABEL: usize = 100;
const PREFIX: &str = "table/";

/// What a table lists. `docs/status.md` describes the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TableKind {
    /// The mounted file systems.
    Filesystems,
    /// The wear of eMMC storage.
    Emmc,
    /// The network interfaces.
    Network,
    /// The processes that use most of the CPUs, of a GPU, or of its memory.
    Processes,
    /// The faults of GPUs since the boot, and the kills for lack of memory.
    Faults,
    /// When the box booted, and why.
    Boot,
}

type Names = &'static [&'static str];

impl TableKind {
    /// Every kind.
    pub const ALL: &[Self] =
        &[Self::Filesystems, Self::Emmc, Self::Network, Self::Processes, Self::Faults, Self::Boot];

    /// Its name, such as `network`.
    pub fn name(self) -> &'static str {
        self.definition().0
    }

    /// The columns of text that identify a row.
    pub fn labels(self) -> Names {
        self.definition().1
    }

    /// The columns of whole numbers.
    pub fn metrics(self) -> Names {
        self.definition().2
    }

    /// The kind of table that `event` carries, if it carries one.
    pub fn of(event: &Event) -> Option<Self> {
        let name = event.name.strip_prefix(PREFIX).filter(|_| event.kind() == Kind::Notice)?;
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    fn definition(self) -> (&'static str, Names, Names) {
        match self {
            Self::Filesystems => (
                "filesystems",
                &["mount", "type"],
                &["size_bytes", "available_bytes", "used_percent", "inodes_percent", "read_only"],
            ),
            Self::Emmc => ("emmc", &["disk"], &["wear_percent", "end_of_life"]),
            Self::Network => (
                "network",
                &["interface"],
                &["received_bytes", "sent_bytes", "receive_errors", "send_errors"],
            ),
            Self::Processes => {
                ("processes", &["device", "name", "unit"], &["busy_percent", "memory_mib"])
            }
            Self::Faults => ("faults", &["device", "kind", "blame"], &["count"]),
            Self::Boot => ("boot", &["reason"], &["time_seconds"]),
        }
    }
}

/// One thing in a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    kind: TableKind,
    /// One for each of [`TableKind::labels`].
    pub labels: Vec<String>,
    /// One for each of [`TableKind::metrics`]. `None` is a value that is absent.
    pub values: Vec<Option<u64>>,
}

impl Row {
    /// The text in this column, which is empty if there is no such column.
    pub fn label(&self, name: &str) -> &str {
        let mut labels = self.kind.labels().iter().zip(&self.labels);
        labels.find(|(column, _)| **column == name).map_or("", |(_, label)| label)
    }

    /// The number in this column, if it has one.
    pub fn value(&self, name: &str) -> Option<u64> {
        *self.kind.metrics().iter().zip(&self.values).find(|(column, _)| **column == name)?.1
    }
}

/// All things of one kind on a node, at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// What it lists.
    pub kind: TableKind,
    /// No two have the same labels.
    pub rows: Vec<Row>,
}

impl Table {
    /// A table without rows.
    pub fn new(kind: TableKind) -> Self {
        Self { kind, rows: Vec::new() }
    }

    /// Adds a row, unless the table has [`MAX_ROWS`] or a row with these labels. A label is cut to
    /// 100 characters, and a control character in it becomes `?`.
    pub fn push(&mut self, labels: &[&str], values: &[Option<u64>]) {
        let harmless = |c: char| if c.is_control() || text::is_active(c) { '?' } else { c };
        let tidy = |label: &&str| label.chars().take(MAX_LABEL).map(harmless).collect();
        let labels: Vec<String> = labels.iter().map(tidy).collect();
        if self.rows.len() < MAX_ROWS && self.rows.iter().all(|row| row.labels != labels) {
            self.rows.push(Row { kind: self.kind, labels, values: values.into() });
        }
    }

    /// The notice that carries it. A column without any value is left out.
    pub fn to_event(&self) -> Event {
        let has_value = |column: &&str| self.rows.iter().any(|row| row.value(column).is_some());
        let metrics: Vec<_> = self.kind.metrics().iter().copied().filter(has_value).collect();
        let mut message = [self.kind.labels(), &metrics].concat().join("\t");
        for row in &self.rows {
            let cell = |column: &&str| row.value(column).map_or(String::new(), |n| n.to_string());
            let cells: Vec<_> =
                row.labels.iter().cloned().chain(metrics.iter().map(cell)).collect();
            message.push('\n');
            message.push_str(&cells.join("\t"));
        }
        let name = format!("{PREFIX}{}", self.kind.name());
        Event { kind: Kind::Notice.into(), name, message, ..Event::default() }
    }

    /// The table that `event` carries, if it carries one. Columns that are newer than this crate
    /// are left out, and a cell that is no whole number is absent.
    pub fn from_event(event: &Event) -> Option<Self> {
        let mut table = Self::new(TableKind::of(event)?);
        let mut lines = event.message.split('\n');
        let header = lines.next()?.split('\t');
        for line in lines.take(MAX_ROWS) {
            let cell = |name: &&str| {
                let mut cells = header.clone().zip(line.split('\t'));
                cells.find(|(column, _)| column == name).map_or("", |(_, cell)| cell)
            };
            let labels: Vec<_> = table.kind.labels().iter().map(cell).collect();
            let values: Vec<_> =
                table.kind.metrics().iter().map(|name| cell(name).parse().ok()).collect();
            table.push(&labels, &values);
        }
        Some(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_returns_from_its_text_whatever_its_labels_hold() {
        let mut table = Table::new(TableKind::Processes);
        table.push(&["host", "a\tb\nc\x1b", ""], &[Some(250), None]);
        table.push(&["host", "a?b?c?", ""], &[Some(1), None]);
        let event = table.to_event();
        assert_eq!(event.name, "table/processes");
        assert_eq!(event.message, "device\tname\tunit\tbusy_percent\nhost\ta?b?c?\t\t250");
        assert_eq!(Table::from_event(&event), Some(table));
    }

    #[test]
    fn columns_are_found_by_name_and_rows_are_bounded() {
        let rows: String = (0..1000).map(|n| format!("\nx\t{n}\teth{n}\tmany")).collect();
        let message = format!("newer\tsent_bytes\tinterface\tsend_errors{rows}");
        let event = Event { name: "table/network".into(), message, ..Event::default() };
        let rows = Table::from_event(&event).unwrap().rows;
        assert_eq!((rows.len(), rows[7].label("interface")), (MAX_ROWS, "eth7"));
        assert_eq!(rows[7].values, [None, Some(7), None, None]);
    }
}

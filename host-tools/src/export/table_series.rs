//! The series that the rows of a table give values to.

use emberwire_schema::descriptor::table::{Table, TableKind};

use super::family::{self, Family};

/// A column of numbers, its family, and what it is multiplied and divided by to get there.
type Column = (&'static str, &'static Family, f64, f64);

const MEBIBYTE: f64 = 1_048_576.0;

/// The names of a table's labels in its series, and its columns.
fn mapping(kind: TableKind) -> (&'static [&'static str], &'static [Column]) {
    match kind {
        TableKind::Filesystems => (
            &["mountpoint", "fstype"],
            &[
                ("size_bytes", family::FILESYSTEM_SIZE, 1.0, 1.0),
                ("available_bytes", family::FILESYSTEM_AVAILABLE, 1.0, 1.0),
                ("used_percent", family::FILESYSTEM_USED, 1.0, 100.0),
                ("inodes_percent", family::FILESYSTEM_INODES, 1.0, 100.0),
                ("read_only", family::FILESYSTEM_READ_ONLY, 1.0, 1.0),
            ],
        ),
        TableKind::Emmc => (
            &["hw_id"],
            &[
                ("wear_percent", family::EMMC_WEAR, 1.0, 100.0),
                ("end_of_life", family::EMMC_END_OF_LIFE, 1.0, 1.0),
            ],
        ),
        TableKind::Network => (
            &["interface"],
            &[
                ("received_bytes", family::NETWORK_RECEIVED, 1.0, 1.0),
                ("sent_bytes", family::NETWORK_SENT, 1.0, 1.0),
                ("receive_errors", family::NETWORK_RECEIVE_ERRORS, 1.0, 1.0),
                ("send_errors", family::NETWORK_SEND_ERRORS, 1.0, 1.0),
            ],
        ),
        TableKind::Processes => (
            &["hw_id", "process", "unit"],
            &[
                ("busy_percent", family::PROCESS_BUSY, 1.0, 100.0),
                ("memory_mib", family::PROCESS_MEMORY, MEBIBYTE, 1.0),
            ],
        ),
        TableKind::Faults => (&["hw_id", "kind", "blame"], &[("count", family::FAULTS, 1.0, 1.0)]),
        TableKind::Boot => (&["reason"], &[("time_seconds", family::BOOT_TIME, 1.0, 1.0)]),
        _ => (&[], &[]),
    }
}

/// Calls `emit` with each series of a table of `node`, and its value in a unit without a prefix.
pub(super) fn each(
    node: &str,
    table: &Table,
    mut emit: impl FnMut(&'static Family, &[(&'static str, &str)], f64),
) {
    let (names, columns) = mapping(table.kind);
    for row in &table.rows {
        let own = names.iter().copied().zip(row.labels.iter().map(String::as_str));
        let labels: Vec<_> = [("node", node)].into_iter().chain(own).collect();
        for &(column, family, factor, divisor) in columns {
            if let Some(value) = row.value(column) {
                emit(family, &labels, value as f64 * factor / divisor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_of_every_table_has_its_series() {
        for &kind in TableKind::ALL {
            let (names, columns) = mapping(kind);
            assert_eq!(names.len(), kind.labels().len(), "{kind:?}");
            assert!(columns.iter().map(|(column, ..)| column).eq(kind.metrics()), "{kind:?}");
        }
    }
}

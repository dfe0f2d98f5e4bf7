//! What is known of a spool file without reading it.

use emberwire_delivery::Lane;
use serde::{Deserialize, Serialize};

use super::format::{Content, Entry};

/// A session's catalog, kept so that a collector can be asked about the session when its frames
/// are gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CatalogCopy {
    pub number: u64,
    pub bytes: Vec<u8>,
}

/// The compile log in a file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct LogSummary {
    /// The entries that it completes, and those of them whose segment began in an earlier file.
    pub entries: u64,
    pub leading_entries: u64,
    pub starts_segment: bool,
    pub has_parity: bool,
}

/// A file's line in the index. The order of the fields is part of the format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// The number of the first frame, and the number behind that of the last.
    pub first: u64,
    pub end: u64,
    /// Whether the file has nothing beyond what this says. Otherwise it has to be read.
    pub is_complete: bool,
    /// The records in it, apart from compile entries.
    pub records: u64,
    /// When its first frame was made.
    pub unix_seconds: i64,
    pub has_alert: bool,
    pub log: Option<LogSummary>,
    /// Whether the segment that it begins with has lost an earlier part, and is not to be sent.
    pub skips_leading_log: bool,
    /// Whether the frames that its damage has cost were counted.
    pub is_damage_counted: bool,
    /// The latest catalog that it has.
    pub catalog: Option<CatalogCopy>,
}

impl Summary {
    pub fn new(first: u64) -> Self {
        Self { first, end: first, ..Self::default() }
    }

    /// Adds the file's next frame.
    pub fn add(&mut self, entry: &Entry) {
        if self.end == self.first {
            self.unix_seconds = entry.unix_seconds;
        }
        self.end = entry.number.saturating_add(1);
        self.has_alert |= entry.is_alert;
        self.add_context(entry);
        if entry.content.is_compile_log() {
            let log = self.log.get_or_insert_default();
            log.entries = log.entries.saturating_add(entry.records);
            log.starts_segment |= entry.content.starts_segment();
            log.has_parity |= entry.content == Content::Parity;
            if !log.starts_segment {
                log.leading_entries = log.leading_entries.saturating_add(entry.records);
            }
        } else if !entry.is_upper_bound {
            self.records = self.records.saturating_add(entry.records);
        }
    }

    pub fn add_context(&mut self, entry: &Entry) {
        if entry.content == Content::Catalog {
            self.catalog = Some(CatalogCopy { number: entry.number, bytes: entry.bytes.to_vec() });
        }
    }

    /// Whether the file may have frames that a lane would list.
    pub fn has_frames_for(&self, lane: Lane) -> bool {
        lane != Lane::Alert || self.has_alert
    }
}

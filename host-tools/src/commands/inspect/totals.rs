//! Adding up a source's bytes, by kind of frame and by part of frame.

use std::collections::BTreeMap;

use emberwire_core::Role;
use emberwire_host::FrameInfo;
use emberwire_schema::Body;
use emberwire_schema::pb::v1::loss::Cause;

use crate::table::Table;

/// The rows of the table, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FrameKind {
    Catalog,
    Keyframe,
    Samples,
    Control,
    Compile,
    Parity,
    Floor,
    Unknown,
}

impl FrameKind {
    fn title(self) -> &'static str {
        match self {
            Self::Catalog => "catalogs",
            Self::Keyframe => "keyframes",
            Self::Samples => "samples",
            Self::Control => "control records",
            Self::Compile => "compile log",
            Self::Parity => "parity",
            Self::Floor => "floors",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    frames: u64,
    records: u64,
    /// The bytes of packets, of headers, of checks, and of COBS with its delimiters.
    parts: [u64; 4],
}

pub(super) struct Totals {
    /// Whether frames come without COBS.
    datagrams: bool,
    rows: BTreeMap<FrameKind, Row>,
    all: Row,
}

impl Totals {
    pub fn new(datagrams: bool) -> Self {
        Self { datagrams, rows: Default::default(), all: Row::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.frames == 0
    }

    /// What a frame takes in this source.
    pub fn size_of(&self, frame: &FrameInfo) -> u64 {
        u64::from(if self.datagrams { frame.len } else { frame.stream_len })
    }

    pub fn add_frame(&mut self, frame: &FrameInfo) {
        let kind = match frame.role {
            Role::Catalog => FrameKind::Catalog,
            Role::Keyframe { .. } => FrameKind::Keyframe,
            Role::Samples { .. } => FrameKind::Samples,
            Role::Record { .. } => FrameKind::Control,
            Role::Fragment { .. } => FrameKind::Compile,
            Role::Parity => FrameKind::Parity,
            Role::Floor(_) => FrameKind::Floor,
            _ => FrameKind::Unknown,
        };
        let (header, check) = (frame.form.header_len() as u64, frame.form.check_len() as u64);
        let len = u64::from(frame.len);
        let parts = [len - header - check, header, check, self.size_of(frame) - len];
        for row in [self.rows.entry(kind).or_default(), &mut self.all] {
            row.frames += 1;
            row.parts.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        }
    }

    pub fn add_record(&mut self, body: &Body) {
        let kind = match body {
            Body::Sample(_) => FrameKind::Samples,
            Body::Compilation(_) => FrameKind::Compile,
            // No frame carries these losses: the receiver infers them.
            Body::Loss { loss, .. } if matches!(loss.cause(), Cause::Link | Cause::Unclosed) => {
                return;
            }
            _ => FrameKind::Control,
        };
        self.rows.entry(kind).or_default().records += 1;
        self.all.records += 1;
    }

    /// `size` is that of the whole source, if it has one.
    pub fn table(&self, size: Option<u64>) -> Table {
        let in_frames: u64 = self.all.parts.iter().sum();
        let total = size.unwrap_or(0).max(in_frames);
        let mut table = Table::new([
            "kind",
            ">frames",
            ">packet",
            ">header",
            ">check",
            ">framing",
            ">bytes",
            ">share",
            ">records",
            ">per record",
        ]);
        let mut add = |name: &str, row: &Row, bytes: u64| {
            let cell = |count: u64| if count == 0 { "-".into() } else { count.to_string() };
            let share = format!("{:.1}%", 100.0 * bytes as f64 / total.max(1) as f64);
            let each = match row.records {
                0 => "-".into(),
                records => format!("{:.2}", bytes as f64 / records as f64),
            };
            let rest = [bytes.to_string(), share, cell(row.records), each];
            table.row(
                [name.into(), cell(row.frames)].into_iter().chain(row.parts.map(cell)).chain(rest),
            );
        };
        for (kind, row) in self.rows.iter().filter(|(_, row)| row.frames > 0) {
            add(kind.title(), row, row.parts.iter().sum());
        }
        if total > in_frames {
            // Text, damage, frames that cannot be read, and a store's own notes.
            add("other bytes", &Row::default(), total - in_frames);
        }
        add("total", &self.all, total);
        table
    }
}

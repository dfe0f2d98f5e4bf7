//! The acknowledged frames of a session that its later frames need.
//!
//! Their sender has forgotten them, so they are saved, and decoded again after a restart.

use emberwire_core::{Catalog, Role};
use emberwire_schema::UnixMillis;
use serde::{Deserialize, Serialize};

/// Most bytes of compile log, and most bytes of all other frames together.
const MAX_BYTES: usize = 256 << 10;
/// A crystal drifts by at most one part in this many.
const DRIFT: i64 = 10_000;

/// The order of the fields and variants in this file is part of the checkpoint's format.
#[derive(Default, Serialize, Deserialize)]
pub struct Context {
    pub catalog: Option<KeptCatalog>,
    /// In order of arrival.
    frames: Vec<KeptFrame>,
}

#[derive(Serialize, Deserialize)]
pub struct KeptCatalog {
    pub bytes: Vec<u8>,
    /// How good its anchor is, if it has one. More is better.
    clock: Option<u8>,
    /// When it was sent, on the sender's monotonic clock.
    sent: i64,
    /// When it arrived, in milliseconds since 1970.
    pub arrived: i64,
}

#[derive(Serialize, Deserialize)]
struct KeptFrame {
    counter: u32,
    purpose: Purpose,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Purpose {
    Keyframe { epoch: u32, part: u16 },
    RecordPart { index: u32, part: u16, is_last: bool },
    CompileLog { starts_segment: bool },
}

impl KeptFrame {
    fn is_log(&self) -> bool {
        matches!(self.purpose, Purpose::CompileLog { .. })
    }

    fn is_part_of(&self, record: u32) -> bool {
        matches!(self.purpose, Purpose::RecordPart { index, .. } if index == record)
    }
}

impl KeptCatalog {
    fn dates_better_than(&self, other: &Self) -> bool {
        if self.clock.or(other.clock).is_some() {
            return (self.clock, self.sent) >= (other.clock, other.sent);
        }
        // Without a clock, the best catalog is the one that was in transit for the shortest time.
        let later = self.sent.saturating_sub(other.sent);
        self.arrived.saturating_sub(other.arrived) <= later.saturating_add(later / DRIFT)
    }
}

impl Context {
    /// The frames to decode behind the catalog.
    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        self.frames.iter().map(|frame| &frame.bytes[..])
    }

    pub fn has_log(&self) -> bool {
        self.frames.iter().any(KeptFrame::is_log)
    }

    /// Keeps a catalog if it dates the session's records best.
    pub fn add_catalog(&mut self, catalog: &Catalog<'_>, bytes: Vec<u8>, arrived: UnixMillis) {
        let clock = catalog.anchor.map(|anchor| anchor.clock as u8);
        let new = KeptCatalog { bytes, clock, sent: catalog.now.0, arrived: arrived.0 };
        if self.catalog.as_ref().is_none_or(|best| new.dates_better_than(best)) {
            self.catalog = Some(new);
        }
    }

    /// Keeps any other frame that the decoder has taken, if later frames may need it.
    pub fn add(&mut self, counter: u32, role: Role, bytes: &[u8]) {
        let purpose = match role {
            Role::Keyframe { epoch, part } => Purpose::Keyframe { epoch, part },
            Role::Record { index, part, last } => {
                Purpose::RecordPart { index, part, is_last: last }
            }
            Role::Fragment { starts_segment, .. } => Purpose::CompileLog { starts_segment },
            Role::Parity => Purpose::CompileLog { starts_segment: false },
            _ => return,
        };
        self.frames.retain(|kept| kept.is_log() || kept.purpose != purpose);
        self.frames.push(KeptFrame { counter, purpose, bytes: bytes.into() });
        if let Purpose::RecordPart { index, .. } = purpose
            && self.is_whole(index)
        {
            self.frames.retain(|kept| !kept.is_part_of(index));
        }
    }

    /// Drops the keyframes that the decoder does not hold, and the compile segments that lie wholly
    /// below the counter `settled`, where no more frames are to come. Then it keeps to its limit.
    pub fn prune(&mut self, settled: u64, holds_keyframe: impl Fn(u32) -> bool) {
        let is_start = |kept: &&KeptFrame| {
            kept.purpose == Purpose::CompileLog { starts_segment: true }
                && u64::from(kept.counter) < settled
        };
        let start = self.frames.iter().filter(is_start).map(|kept| kept.counter).max();
        self.frames.retain(|kept| match kept.purpose {
            Purpose::Keyframe { epoch, .. } => holds_keyframe(epoch),
            Purpose::RecordPart { .. } => true,
            Purpose::CompileLog { .. } => Some(kept.counter) >= start,
        });
        for is_log in [true, false] {
            let kind = self.frames.iter().filter(|kept| kept.is_log() == is_log);
            if kind.map(|kept| kept.bytes.len()).sum::<usize>() > MAX_BYTES {
                self.frames.retain(|kept| kept.is_log() != is_log);
            }
        }
    }

    fn is_whole(&self, record: u32) -> bool {
        let mut parts = self.frames.iter().filter(|kept| kept.is_part_of(record));
        let count = parts.clone().count();
        parts.any(|kept| match kept.purpose {
            Purpose::RecordPart { part, is_last, .. } => is_last && usize::from(part) + 1 == count,
            _ => false,
        })
    }
}

//! Finding the segments that a store has lost, also while a collector is writing to it.

use std::collections::VecDeque;
use std::io;

use emberwire_host::{Disk, Notice, ReadEvent};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use super::index::{Index, LostSegments};
use super::segment::Segment;

/// Most gaps in the numbers of a store without an index that get a notice.
const MAX_GAP_NOTICES: usize = 16;

/// A store's segments, and what is to be said about those that are not among them.
pub(super) struct Audit {
    pub segments: Vec<Segment>,
    pub events: VecDeque<ReadEvent>,
    /// How many segments are missing or cut short.
    pub lost: u64,
    /// The last segment that the index lists. Those up to it that were cut short are counted here.
    pub last_indexed: Option<u64>,
}

impl Audit {
    /// Lists the segments from the number `from` on. `store` is the store's name in notices.
    pub fn of(disk: &impl Disk, store: &str, from: u64) -> io::Result<Self> {
        // Sizes are taken from an index that is older than the listing, and a segment is expected
        // only if an index that is newer than the listing still has it.
        let before = Index::load(disk)?;
        let segments = Segment::list(disk)?;
        let mut audit = Self { segments, events: VecDeque::new(), lost: 0, last_indexed: None };
        match before.zip(Index::load(disk)?) {
            Some((mut index, after)) => {
                audit.last_indexed = index.entries.last().map(|entry| entry.number);
                index.allow_for_first_release(&audit.segments);
                index.entries.retain(|entry| entry.number >= from && after.contains(entry.number));
                index.lost(&audit.segments).iter().for_each(|lost| audit.report(lost, store));
            }
            None => audit.report_gaps(store, from),
        }
        audit.segments.retain(|segment| segment.number >= from);
        Ok(audit)
    }

    fn report(&mut self, lost: &LostSegments, store: &str) {
        self.lost += lost.entries.len() as u64;
        self.events.push_back(ReadEvent::Notice(notice(lost, store)));
        if !lost.only_shortens_history {
            let (first, last) = lost.ends();
            let loss = v1::Loss {
                cause: Cause::Damaged.into(),
                records: 0,
                since: Some(UnixMillis(first.started).into()),
                detail: "records of any node, in store segments that are missing or cut short"
                    .into(),
            };
            self.events.push_back(ReadEvent::Record(Record {
                node: "".into(),
                time: UnixMillis(last.ended),
                clock: v1::Clock::Estimated,
                body: Body::Loss { device: String::new(), loss },
            }));
        }
    }

    fn report_gaps(&mut self, store: &str, from: u64) {
        let gaps = self.segments.windows(2).map(|pair| pair[0].number + 1..pair[1].number);
        let gaps = gaps.filter(|gap| !gap.is_empty() && gap.start >= from).take(MAX_GAP_NOTICES);
        self.events.extend(gaps.map(|gap| {
            let (first, last) = (gap.start, gap.end - 1);
            ReadEvent::Notice(Notice::SegmentsSkipped { store: store.into(), first, last })
        }));
    }
}

/// The notice that a store has lost these segments.
pub(super) fn notice(lost: &LostSegments, store: &str) -> Notice {
    let (first, last) = lost.ends();
    Notice::SegmentsLost { store: store.into(), first: first.number, last: last.number }
}

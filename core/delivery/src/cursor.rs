//! How far a lane has read the spool, and which frames belong together.

use crate::frame::{FrameKind, FrameMeta, boot_of};

/// Finds the group of each frame in a sequence.
///
/// A group is a compile segment, or the parts of one record. Its later frames cannot be read
/// without its earlier ones, so the spool keeps a group until one collector has all of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Groups {
    /// The first frames of the segment and of the record that may go on.
    pub segment: Option<u64>,
    record: Option<u64>,
}

impl Groups {
    /// Takes the next frame, and returns the number of the first frame of its group.
    pub fn enter(&mut self, frame: &FrameMeta) -> u64 {
        let is_of_earlier_boot = |first: &mut u64| boot_of(*first) != boot_of(frame.number);
        self.segment.take_if(is_of_earlier_boot);
        self.record.take_if(is_of_earlier_boot);
        match frame.kind {
            FrameKind::Fragment { starts_segment: true } => *self.segment.insert(frame.number),
            FrameKind::Fragment { .. } | FrameKind::Parity => {
                *self.segment.get_or_insert(frame.number)
            }
            FrameKind::Record { last: true } => self.record.take().unwrap_or(frame.number),
            FrameKind::Record { last: false } => *self.record.get_or_insert(frame.number),
            _ => frame.number,
        }
    }

    fn first(&self) -> Option<u64> {
        self.segment.into_iter().chain(self.record).min()
    }
}

/// A lane's place in the spool.
///
/// Each frame of the lane that is not yet stored is either outstanding, or at or above `next`. So
/// the engine can forget any frame at any time, by rewinding a cursor to it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    /// The lowest number that the lane has yet to list, or `None` if it has listed all.
    pub next: Option<u64>,
    pub groups: Groups,
    /// How many frames of the compile log the lane has listed. It wraps.
    pub fragments: u16,
    /// Whether the next frame has to wait until outstanding ones are acknowledged.
    pub is_blocked: bool,
}

impl Cursor {
    /// Notes a frame that was just added at the end of the spool.
    pub fn extend(&mut self, number: u64) {
        self.next.get_or_insert(number);
    }

    /// Makes the lane list the frames from `number` on again.
    pub fn rewind(&mut self, number: u64) {
        if self.next.is_none_or(|next| number < next) {
            *self = Self { next: Some(number), fragments: self.fragments, ..Self::default() };
        }
    }

    /// Skips the frames below `floor`, in a spool whose next frame will have the number `end`.
    pub fn skip_below(&mut self, floor: u64, end: u64) {
        self.next = self.next.map(|next| next.max(floor)).filter(|&next| next < end);
    }

    /// The first frame of the groups that the frames which are yet to be listed may belong to.
    pub fn first_needed(&self) -> Option<u64> {
        self.next.map(|next| self.groups.first().map_or(next, |first| first.min(next)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_segments_and_records_keep_their_own_groups_within_a_boot() {
        let mut groups = Groups::default();
        let frames = [
            (1, FrameKind::Fragment { starts_segment: true }),
            (2, FrameKind::Record { last: false }),
            (3, FrameKind::Catalog),
            (4, FrameKind::Record { last: true }),
            (5, FrameKind::Parity),
            (6, FrameKind::Record { last: true }),
            (1 << 32, FrameKind::Fragment { starts_segment: false }),
        ];
        let found = frames.map(|(number, kind)| groups.enter(&FrameMeta::new(number, kind)));
        assert_eq!(found, [1, 2, 3, 2, 1, 6, 1 << 32]);
    }
}

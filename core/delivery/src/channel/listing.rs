//! Taking frames from the spool's lists, no faster than the collector's tables allow.
//!
//! A collector remembers a bounded number of ranges of frames, and decodes a bounded part of a
//! compile log out of order. A sender that ran ahead of either would have frames turned away, or
//! acknowledged and yet unreadable.

use emberwire_core::delivery::Ack;
use emberwire_core::memory::Memory;

use super::{Channel, Unreadable, recovery};
use crate::frame::{FrameKind, FrameMeta, Lane};
use crate::outstanding::Tracked;
use crate::path::Path;

/// The most frames that one list adds.
const BATCH: usize = 64;
/// A collector keeps 128 ranges. Old alerts and compile logs may each open one, when they are sent
/// ahead of the backlog around them. The backlog's lost frames open more, and the rest is for live
/// data.
const ALERT_RANGES: usize = 32;
const COMPILE_RANGES: usize = 64;
const BACKLOG_RANGES: usize = 96;
/// How many of the backlog's frames in flight may be expected to be lost.
const BACKLOG_HOLES: u32 = 48;
/// Once those ranges are taken, this many of the oldest frames are under way. Each that arrives in
/// order needs no range, and the others open no more than this.
const FRAMES_WITHOUT_RANGES: usize = 8;
/// A decoder keeps 1,024 fragments that wait for an earlier one. Two lanes share them.
const FRAGMENTS_AHEAD: u16 = 448;
/// A decoder keeps four segments open. One of them is left for the other lane.
const SEGMENTS_AHEAD: usize = 3;

/// What the engine adds to a list.
pub(crate) struct Scope<F> {
    /// The compile log from this number on is the compile lane's, and below it the backlog's.
    pub compile_from: u64,
    /// Whether the backlog may still hold a part of the running session's compile log.
    pub is_log_split: bool,
    /// Whether a frame needs no sending because another link has delivered it.
    pub is_delivered: F,
}

/// Whether an acknowledgement has so many ranges that the backlog goes only a few frames at a time.
pub(super) fn is_crowded(ack: &Ack<'_>) -> bool {
    ack.ranges().count() > BACKLOG_RANGES
}

impl<M: Memory> Channel<M> {
    /// Whether the collector's ranges are so many that it may soon take only the oldest frame.
    pub fn is_short_of_ranges(&self) -> bool {
        self.ranges >= COMPILE_RANGES
    }

    /// Whether the collector may be turning frames away for lack of ranges.
    pub(super) fn is_out_of_ranges(&self) -> bool {
        self.ranges >= BACKLOG_RANGES
    }

    /// Whether the compile lane has yet to list frames.
    pub fn is_compile_lane_pending(&self) -> bool {
        self.compile.next.is_some()
    }

    /// How many frames a lane may take from a list now.
    pub(super) fn room_to_list(&self, path: &Path, lane: Lane) -> usize {
        let (cursor, tracked) = (self.cursor(lane), self.frames.tracked(lane));
        let Some(next) = cursor.next.filter(|_| !cursor.is_blocked) else { return 0 };
        let is_ahead = self.backlog.next.is_some_and(|backlog| backlog < next);
        let in_order = || path.frames_for_holes(BACKLOG_HOLES).saturating_sub(tracked);
        let room = match lane {
            Lane::Live => 0,
            Lane::Alert if is_ahead => ALERT_RANGES.saturating_sub(self.ranges + tracked),
            Lane::Compile if is_ahead => COMPILE_RANGES.saturating_sub(self.ranges + tracked),
            Lane::Backlog if self.is_out_of_ranges() => {
                FRAMES_WITHOUT_RANGES.saturating_sub(tracked)
            }
            _ if self.is_out_of_ranges() => 0,
            _ => in_order(),
        };
        // The frame at the floor always finds room, so the oldest, one at a time, still make progress.
        let is_oldest = || {
            let first = self.frames.iter().find(|frame| frame.lane == lane && frame.is_spooled);
            first.is_none_or(|frame| frame.meta.number > next)
        };
        let may_go_first = lane == Lane::Backlog || lane != Lane::Live && !is_ahead;
        let room = if room == 0 && may_go_first && is_oldest() { 1 } else { room };
        room.min(BATCH).min(self.frames.room_for_lists())
    }

    /// Takes frames from the lane's cursor on. The spool goes on at `next` behind the last of them.
    pub fn handle_list(
        &mut self,
        path: &Path,
        lane: Lane,
        frames: impl Iterator<Item = FrameMeta>,
        next: Option<u64>,
        scope: &Scope<impl Fn(&FrameMeta) -> bool>,
    ) {
        let mut cursor = *self.cursor(lane);
        let Some(from) = cursor.next else { return };
        let mut room = self.room_to_list(path, lane);
        let is_sharing = lane == Lane::Compile && scope.is_log_split;
        let most_segments = if is_sharing { 1 } else { SEGMENTS_AHEAD };
        // More frames would only share the fate of one that the collector keeps ignoring.
        let ignored = self.frames.iter().find(|it| it.lane == lane && recovery::is_suspect(it));
        let ignored = ignored.map_or(u64::MAX, |frame| frame.meta.number);
        cursor.next = next;

        for frame in frames.filter(|frame| frame.number >= from) {
            let is_new_log = frame.kind.is_compile_log() && frame.number >= scope.compile_from;
            let is_for_lane = match lane {
                Lane::Alert => frame.is_alert,
                Lane::Compile => is_new_log || frame.kind == FrameKind::Catalog,
                Lane::Live | Lane::Backlog => !is_new_log,
            };
            if lane == Lane::Backlog && frame.number >= scope.compile_from {
                cursor.groups.segment = None;
            }
            if !is_for_lane {
                continue;
            }
            let before = cursor;
            let own_lane = if frame.is_alert { Lane::Alert } else { lane };
            let mut tracked = Tracked::new(frame, cursor.groups.enter(&frame), own_lane);
            cursor.fragments = cursor.fragments.wrapping_add(frame.kind.is_compile_log().into());
            tracked.place = cursor.fragments;

            if self.stored.contains(frame.number) {
                if !self.offer.contains(frame.needs) {
                    Unreadable::add(&mut self.unreadable, &frame);
                }
            } else if !self.frames.contains(frame.number) && !(scope.is_delivered)(&frame) {
                let must_wait =
                    frame.number > ignored || self.is_too_far_ahead(&tracked, most_segments);
                if must_wait || room == 0 || !self.frames.insert(tracked) {
                    cursor = before;
                    (cursor.next, cursor.is_blocked) = (Some(frame.number), must_wait || room > 0);
                    break;
                }
                room -= 1;
                self.has_sent_compile |= lane == Lane::Compile;
            }
        }
        *self.cursor_mut(lane) = cursor;
    }

    /// Whether a decoder might have to drop the frame while it waits for earlier ones.
    fn is_too_far_ahead(&self, new: &Tracked, most_segments: usize) -> bool {
        let is_of_log = |frame: &&Tracked| {
            let is_earlier = frame.lane == new.lane && frame.meta.number < new.meta.number;
            is_earlier && frame.is_spooled && frame.meta.kind.is_compile_log()
        };
        let (mut other_segments, mut last_group) = (0, new.group);
        new.meta.kind.is_compile_log()
            && self.frames.iter().filter(is_of_log).any(|frame| {
                let is_another = core::mem::replace(&mut last_group, frame.group) != frame.group;
                other_segments += usize::from(is_another && frame.group != new.group);
                other_segments >= most_segments
                    || new.place.wrapping_sub(frame.place) >= FRAGMENTS_AHEAD
            })
    }
}

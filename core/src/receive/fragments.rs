//! Putting a compile log's fragments in order, and feeding them to their segments.

use super::fragment::StoredFragment;
use super::handler::Rejection;
use super::log_segment::{LogSegment, OnEntry};
#[cfg(feature = "parity")]
use super::repair::Repair;
use super::timeout::{Instant, Timeout};
use crate::memory::{self, List, Memory};
use crate::time::Millis;
use crate::wire::packet::Fragment;
#[cfg(feature = "parity")]
use crate::wire::packet::ParityRow;
use core::ops::Range;

/// The most fragments that are stored. A sender must not get further than this ahead of its oldest
/// unacknowledged fragment.
const MAX_STORED: usize = 1024;
/// The most segments that are decoded side by side, so that a hole in one does not hold up later
/// ones.
const MAX_SEGMENTS: usize = 4;
/// A fragment stays until its segment is this many fragments further, because parity needs all of
/// its group.
const KEEP_USED: u32 = 96;

pub(super) struct FragmentBuffer<M: Memory> {
    /// The stored fragments, in the order of their numbers.
    stored: M::Many<StoredFragment<M>>,
    segments: M::Few<LogSegment<M>>,
    #[cfg(feature = "parity")]
    repair: Repair<M>,
    /// The fragments that the most recently fed segment has taken. A repeat of one of them is a
    /// duplicate.
    last_fed: Range<u32>,
    pub last_arrival: Instant,
}

impl<M: Memory> FragmentBuffer<M> {
    pub fn new() -> Self {
        Self {
            stored: Default::default(),
            segments: Default::default(),
            #[cfg(feature = "parity")]
            repair: Repair::new(),
            last_fed: 0..0,
            last_arrival: Instant::default(),
        }
    }

    /// The present instant. It counts only the log's own frames, because any number of other frames
    /// may overtake them.
    pub fn instant(&self, time: Millis) -> Instant {
        Instant { time, ..self.last_arrival }
    }

    fn count_arrival(&mut self, time: Millis) -> Instant {
        self.last_arrival = Instant { time, frames: self.last_arrival.frames.wrapping_add(1) };
        self.last_arrival
    }

    pub fn add(
        &mut self,
        fragment: Fragment<'_>,
        time: Millis,
        mut deliver: impl OnEntry,
    ) -> Result<(), Rejection<'static>> {
        let now = self.count_arrival(time);
        self.store(fragment, now, &mut deliver)?;
        #[cfg(feature = "parity")]
        self.restore(fragment.number, now, &mut deliver);
        Ok(())
    }

    #[cfg(feature = "parity")]
    pub fn add_parity(
        &mut self,
        row: ParityRow<'_>,
        time: Millis,
        mut deliver: impl OnEntry,
    ) -> Result<(), Rejection<'static>> {
        let now = self.count_arrival(time);
        self.repair.add(row).ok_or(Rejection::Malformed)?;
        self.restore(row.first, now, &mut deliver);
        Ok(())
    }

    /// Restores what parity can in the group of fragment `number`.
    #[cfg(feature = "parity")]
    fn restore(&mut self, number: u32, now: Instant, deliver: &mut impl OnEntry) {
        for (number, shard) in self.repair.restore(number, &self.stored).iter() {
            if let Some(fragment) = crate::compile::parity::unpack(*number, shard) {
                // A restored fragment may have been used and dropped already.
                self.store(fragment, now, deliver).ok();
            }
        }
    }

    /// Stores a fragment, and feeds the segment that starts with it or waits for it.
    fn store(
        &mut self,
        fragment: Fragment<'_>,
        now: Instant,
        deliver: &mut impl OnEntry,
    ) -> Result<(), Rejection<'static>> {
        let Fragment { number, flags, bytes } = fragment;
        if self.last_fed.contains(&number) || self.find(number).is_ok() {
            return Err(Rejection::Duplicate);
        }
        let bytes = memory::copy(bytes).ok_or(Rejection::Malformed)?;
        let mut fragment = StoredFragment { number, flags, bytes, used: false, arrived: now };
        loop {
            if self.stored.len() < MAX_STORED {
                match self.stored.insert(self.find(number).unwrap_or_else(|at| at), fragment) {
                    Ok(()) => break,
                    Err(refused) => fragment = refused,
                }
            }
            let age = |at: &usize| {
                (self.stored[*at].used, now.frames.wrapping_sub(self.stored[*at].arrived.frames))
            };
            let evicted = (0..self.stored.len()).max_by_key(age).ok_or(Rejection::Malformed)?;
            self.stored.remove(evicted);
        }
        // A segment that is waiting for this fragment goes on with it, or ends before it.
        let waiting = self.segments.iter().position(|segment| segment.next == number);
        let waiting = waiting.map(|at| self.segments.remove(at));
        let segment = if flags.starts_segment { Some(LogSegment::new(number)) } else { waiting };
        if let Some(segment) = segment {
            self.feed(segment, deliver);
        }
        Ok(())
    }

    fn find(&self, number: u32) -> Result<usize, usize> {
        self.stored.binary_search_by_key(&number, |fragment| fragment.number)
    }

    /// Feeds a segment all the consecutive fragments that are stored, and keeps it if it can go on.
    fn feed(&mut self, mut segment: LogSegment<M>, deliver: &mut impl OnEntry) {
        let mut open = true;
        while let (true, Ok(at)) = (open, self.find(segment.next)) {
            let fragment = &mut self.stored[at];
            open = !fragment.flags.starts_segment || segment.next == segment.first;
            if open {
                fragment.used = true;
                open = segment.push(fragment.as_fragment(), &mut *deliver);
            }
        }
        self.last_fed = segment.first..segment.next;
        self.stored.retain(|fragment| {
            !fragment.used || segment.next.abs_diff(fragment.number) <= KEEP_USED
        });
        if let Some(oldest) =
            open.then(|| memory::push_evicting(&mut self.segments, MAX_SEGMENTS, segment)).flatten()
        {
            oldest.abandon(deliver);
        }
    }

    /// Gives up on holes that neither reordering nor parity has filled.
    pub fn expire(&mut self, now: Instant, mut deliver: impl OnEntry) {
        let is_overdue = |fragment: &StoredFragment<M>| {
            !fragment.used && Timeout::REPAIR.has_elapsed(fragment.arrived, now)
        };
        let Some(latest) = self
            .stored
            .iter()
            .rfind(|fragment| is_overdue(fragment))
            .map(|fragment| fragment.number)
        else {
            return;
        };
        self.stored.retain(|fragment| !is_overdue(fragment));
        let waited_for = |segment: &LogSegment<M>| {
            segment.next < latest && latest - segment.next <= MAX_STORED as u32
        };
        while let Some(at) = self.segments.iter().position(waited_for) {
            self.segments.remove(at).abandon(&mut deliver);
        }
    }

    pub fn finish(&mut self, mut deliver: impl OnEntry) {
        while !self.segments.is_empty() {
            self.segments.remove(0).abandon(&mut deliver);
        }
    }
}

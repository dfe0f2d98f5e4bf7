//! Putting a compile log's fragments in order, and feeding them to their segments.

use super::handler::Rejection;
#[cfg(feature = "parity")]
use super::repair::Repair;
use super::segment::{Deliver, Segment};
use super::{Moment, Patience};
use crate::memory::{self, List, Memory};
use crate::time::Millis;
use crate::wire::packet::{ENDS_BLOCK, STARTS_SEGMENT};

/// Most fragments that are kept. A sender must not run further ahead of its oldest unacknowledged.
const MAX_KEPT: usize = 1024;
/// Most segments that are decoded side by side, so that a hole in one holds up no later one.
const MAX_SEGMENTS: usize = 4;
/// Fragments stay this long after their use, because parity needs the whole of its group.
const KEEP_USED: u32 = 96;

pub(super) struct Fragment<M: Memory> {
    pub number: u32,
    pub flags: u8,
    pub bytes: M::Frame,
    used: bool,
    arrived: Moment,
}

pub(super) struct Fragments<M: Memory> {
    /// In order of their numbers.
    kept: M::Many<Fragment<M>>,
    segments: M::Few<Segment<M>>,
    #[cfg(feature = "parity")]
    repair: Repair<M>,
    /// The first and the next fragment of the segment that was fed last.
    latest: (u32, u32),
    pub last_arrival: Moment,
}

impl<M: Memory> Fragments<M> {
    pub fn new() -> Self {
        Self {
            kept: Default::default(),
            segments: Default::default(),
            #[cfg(feature = "parity")]
            repair: Repair::new(),
            latest: (0, 0),
            last_arrival: Moment::default(),
        }
    }

    /// Counts only the log's own frames, because any number of others may go ahead of them.
    pub fn moment(&self, time: Millis) -> Moment {
        Moment { time, ..self.last_arrival }
    }

    fn arrive(&mut self, time: Millis) -> Moment {
        self.last_arrival = Moment { time, frames: self.last_arrival.frames.wrapping_add(1) };
        self.last_arrival
    }

    pub fn add(
        &mut self,
        (number, flags, bytes): (u32, u8, &[u8]),
        time: Millis,
        mut deliver: impl Deliver,
    ) -> Result<(), Rejection<'static>> {
        let now = self.arrive(time);
        self.keep((number, flags, bytes), now, &mut deliver)?;
        #[cfg(feature = "parity")]
        self.restore(number, now, &mut deliver);
        Ok(())
    }

    #[cfg(feature = "parity")]
    pub fn add_parity(
        &mut self,
        (first, count, row, bytes): (u32, u8, u8, &[u8]),
        time: Millis,
        mut deliver: impl Deliver,
    ) -> Result<(), Rejection<'static>> {
        let now = self.arrive(time);
        self.repair.add(first, count, row, bytes).ok_or(Rejection::Malformed)?;
        self.restore(first, now, &mut deliver);
        Ok(())
    }

    /// Restores what parity can in the group of fragment `number`.
    #[cfg(feature = "parity")]
    fn restore(&mut self, number: u32, now: Moment, deliver: &mut impl Deliver) {
        for (number, shard) in self.repair.restore(number, &self.kept).iter() {
            if let Some((flags, bytes)) = crate::compile::parity::unpack(shard) {
                // A restored fragment may have been used and dropped already.
                self.keep((*number, flags, bytes), now, deliver).ok();
            }
        }
    }

    fn keep(
        &mut self,
        (number, flags, bytes): (u32, u8, &[u8]),
        now: Moment,
        deliver: &mut impl Deliver,
    ) -> Result<(), Rejection<'static>> {
        if (self.latest.0..self.latest.1).contains(&number) || self.find(number).is_ok() {
            return Err(Rejection::Duplicate);
        }
        let bytes = memory::copy(bytes).ok_or(Rejection::Malformed)?;
        let mut fragment = Fragment { number, flags, bytes, used: false, arrived: now };
        loop {
            if self.kept.len() < MAX_KEPT {
                match self.kept.insert(self.find(number).unwrap_or_else(|at| at), fragment) {
                    Ok(()) => break,
                    Err(refused) => fragment = refused,
                }
            }
            let age = |at: &usize| {
                (self.kept[*at].used, now.frames.wrapping_sub(self.kept[*at].arrived.frames))
            };
            let spare = (0..self.kept.len()).max_by_key(age).ok_or(Rejection::Malformed)?;
            self.kept.remove(spare);
        }
        // A segment that is waiting for this fragment goes on with it, or ends before it.
        let waiting = self.segments.iter().position(|segment| segment.next == number);
        let waiting = waiting.map(|at| self.segments.remove(at));
        let segment =
            if flags & STARTS_SEGMENT == 0 { waiting } else { Some(Segment::new(number)) };
        if let Some(segment) = segment {
            self.feed(segment, deliver);
        }
        Ok(())
    }

    fn find(&self, number: u32) -> Result<usize, usize> {
        self.kept.binary_search_by_key(&number, |fragment| fragment.number)
    }

    fn feed(&mut self, mut segment: Segment<M>, deliver: &mut impl Deliver) {
        let mut open = true;
        while let (true, Ok(at)) = (open, self.find(segment.next)) {
            let fragment = &mut self.kept[at];
            open = fragment.flags & STARTS_SEGMENT == 0 || segment.next == segment.first;
            if open {
                fragment.used = true;
                open =
                    segment.push(&fragment.bytes, fragment.flags & ENDS_BLOCK != 0, &mut *deliver);
            }
        }
        self.latest = (segment.first, segment.next);
        self.kept.retain(|fragment| {
            !fragment.used || segment.next.abs_diff(fragment.number) <= KEEP_USED
        });
        if let Some(oldest) =
            open.then(|| memory::push_evicting(&mut self.segments, MAX_SEGMENTS, segment)).flatten()
        {
            oldest.abandon(deliver);
        }
    }

    /// Gives up on holes that neither reordering nor parity has filled.
    pub fn settle(&mut self, now: Moment, mut deliver: impl Deliver) {
        let stranded = |fragment: &Fragment<M>| {
            !fragment.used && now.outlasts(fragment.arrived, Patience::REPAIR)
        };
        let Some(latest) =
            self.kept.iter().rfind(|fragment| stranded(fragment)).map(|fragment| fragment.number)
        else {
            return;
        };
        self.kept.retain(|fragment| !stranded(fragment));
        let waited_for = |segment: &Segment<M>| {
            segment.next < latest && latest - segment.next <= MAX_KEPT as u32
        };
        while let Some(at) = self.segments.iter().position(waited_for) {
            self.segments.remove(at).abandon(&mut deliver);
        }
    }

    pub fn finish(&mut self, mut deliver: impl Deliver) {
        while !self.segments.is_empty() {
            self.segments.remove(0).abandon(&mut deliver);
        }
    }
}

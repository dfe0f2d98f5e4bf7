//! The frames that wait for one link or are in flight on it.

use emberwire_core::Millis;
use emberwire_core::memory::{List, Memory};

use crate::frame::{FrameMeta, Lane};

/// One transmission of a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flight {
    pub sent: Millis,
    /// Its bytes on the link, with headers and with any context that went ahead of it.
    pub bytes: u16,
    /// Whether the congestion controller let it go, rather than the allowance for live data.
    pub is_paced: bool,
}

/// A frame that is neither acknowledged nor left to a cursor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tracked {
    pub meta: FrameMeta,
    /// The number of the first frame of its group.
    pub group: u64,
    pub lane: Lane,
    /// When it was made, if it came straight from the sender and not from a list.
    pub made: Option<Millis>,
    /// `None` while it waits to be sent.
    pub flight: Option<Flight>,
    /// Whether it was sent before, so that an acknowledgement may be for either copy.
    pub is_repeat: bool,
    /// How often a later frame was acknowledged in its place.
    pub losses: u8,
    /// Whether the spool has it. If not, it only measures the link, and is never sent again.
    pub is_spooled: bool,
    /// For a frame of the compile log: its cursor's count of such frames.
    pub place: u16,
}

impl Tracked {
    pub fn new(meta: FrameMeta, group: u64, lane: Lane) -> Self {
        Self {
            meta,
            group,
            lane,
            made: None,
            flight: None,
            is_repeat: false,
            losses: 0,
            is_spooled: true,
            place: 0,
        }
    }
}

/// Sums over the table, so that a poll does not have to search it.
#[derive(Clone, Copy, Debug, Default)]
struct LaneSummary {
    tracked: usize,
    waiting: usize,
    /// No frame below this number waits.
    first_waiting: u64,
}

/// A bounded table of frames, in order of their numbers.
pub(crate) struct Outstanding<M: Memory> {
    frames: M::Many<Tracked>,
    capacity: usize,
    lanes: [LaneSummary; Lane::ALL.len()],
    paced_bytes: u32,
}

impl<M: Memory> Outstanding<M> {
    pub fn new(capacity: usize) -> Self {
        Self { frames: Default::default(), capacity, lanes: Default::default(), paced_bytes: 0 }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tracked> + Clone {
        self.frames.iter()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.find(number).is_ok()
    }

    /// How many frames a lane has, and how many of those wait to be sent.
    pub fn tracked(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].tracked
    }

    pub fn waiting(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].waiting
    }

    /// How many more frames may come from lists. A quarter of the table is kept for new frames.
    pub fn room_for_lists(&self) -> usize {
        (self.capacity - self.capacity / 4).saturating_sub(self.frames.len())
    }

    /// The bytes in flight that the congestion controller has let go.
    pub fn paced_bytes(&self) -> u32 {
        self.paced_bytes
    }

    /// The oldest frame that waits in a lane.
    pub fn first_waiting(&self, lane: Lane) -> Option<&Tracked> {
        let summary = self.lanes[lane as usize];
        let from = self.find(summary.first_waiting).unwrap_or_else(|at| at);
        let candidates = self.frames.get(from..).filter(|_| summary.waiting > 0)?;
        candidates.iter().find(|frame| frame.lane == lane && frame.flight.is_none())
    }

    /// Adds a frame, and returns whether there was room for it.
    pub fn insert(&mut self, frame: Tracked) -> bool {
        let Err(at) = self.find(frame.meta.number) else { return true };
        let fits = self.frames.len() < self.capacity && self.frames.insert(at, frame).is_ok();
        if fits {
            self.count(&frame);
        }
        fits
    }

    /// Notes that the first waiting frame of its lane has left, and returns it as it was before.
    pub fn start_flight(
        &mut self,
        number: u64,
        flight: impl FnOnce(Lane) -> Flight,
    ) -> Option<Tracked> {
        let at = self.find(number).ok()?;
        let frame = self.frames.get_mut(at).filter(|frame| frame.flight.is_none())?;
        let before = *frame;
        let flight = frame.flight.insert(flight(before.lane));
        self.paced_bytes += if flight.is_paced { flight.bytes.into() } else { 0 };
        let summary = &mut self.lanes[before.lane as usize];
        (summary.waiting, summary.first_waiting) = (summary.waiting - 1, number);
        Some(before)
    }

    /// Lets `change` alter each frame in order, and keeps those for which it returns `true`.
    pub fn revise(&mut self, mut change: impl FnMut(&mut Tracked) -> bool) {
        for frame in self.frames.iter_mut() {
            if !change(frame) {
                (frame.is_spooled, frame.flight) = (false, None);
            }
        }
        self.frames.retain(|frame| frame.is_spooled || frame.flight.is_some());
        (self.lanes, self.paced_bytes) = Default::default();
        for at in 0..self.frames.len() {
            if let Some(&frame) = self.frames.get(at) {
                self.count(&frame);
            }
        }
    }

    fn count(&mut self, frame: &Tracked) {
        let (summary, number) = (&mut self.lanes[frame.lane as usize], frame.meta.number);
        summary.tracked += usize::from(frame.is_spooled);
        match frame.flight {
            Some(flight) if flight.is_paced => self.paced_bytes += u32::from(flight.bytes),
            Some(_) => {}
            None => {
                if summary.waiting == 0 || number < summary.first_waiting {
                    summary.first_waiting = number;
                }
                summary.waiting += 1;
            }
        }
    }

    fn find(&self, number: u64) -> Result<usize, usize> {
        self.frames.binary_search_by_key(&number, |frame| frame.meta.number)
    }
}

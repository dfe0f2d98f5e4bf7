//! One link's waiting frames, in order of priority, and its byte budget.

use std::collections::VecDeque;
use std::sync::Arc;

use emberwire_core::Millis;
use emberwire_host::{Endpoint, Link};

/// Most bytes that wait at each priority. Beyond that the oldest frames go.
const LIMITS: [usize; 3] = [64 << 10, 256 << 10, 4 << 20];
/// Bytes per second on UDP unless `rate=` says otherwise, so that a burst does not overrun the
/// receiver's socket.
const UDP_RATE: u32 = 1_000_000;
/// A link that is faster than this may catch up on a few milliseconds at once, since timers are no
/// finer. A slower one gets no such credit, so that nothing piles up behind it.
const FAST: u32 = 20_000;
const CREDIT_MICROS: i64 = 5_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Priority {
    Alert,
    Live,
    Bulk,
}

/// A frame that waits for a link.
#[derive(Clone)]
pub(super) struct Waiting {
    pub bytes: Arc<[u8]>,
    /// Its node and spool number, if an acknowledgement is expected.
    pub ticket: Option<(usize, u64)>,
}

pub(super) struct Queue {
    /// Whether acknowledgements come back on this link.
    pub acknowledged: bool,
    /// Frames that were dropped for lack of room.
    pub dropped: u64,
    waiting: [(VecDeque<Waiting>, usize); 3],
    rate: Option<u32>,
    /// Bytes that the link adds to each frame: IP and UDP headers, or COBS.
    overhead: usize,
    /// When the budget allows the next frame, in microseconds.
    free_at: i64,
}

impl Queue {
    pub fn new(link: &Link) -> Self {
        let udp = matches!(link.endpoint, Endpoint::Udp(_));
        Self {
            acknowledged: link.ack,
            dropped: 0,
            waiting: Default::default(),
            rate: link.rate.or(udp.then_some(UDP_RATE)),
            overhead: if udp { 28 } else { 2 },
            free_at: i64::MIN,
        }
    }

    /// Returns whether older frames had to make room.
    pub fn push(&mut self, priority: Priority, frame: Waiting) -> bool {
        let (frames, bytes) = &mut self.waiting[priority as usize];
        *bytes += frame.bytes.len();
        frames.push_back(frame);
        let before = self.dropped;
        while *bytes > LIMITS[priority as usize] {
            *bytes -= frames.pop_front().map_or(0, |oldest| oldest.bytes.len());
            self.dropped += 1;
        }
        self.dropped > before
    }

    pub fn pop(&mut self) -> Option<Waiting> {
        self.waiting.iter_mut().find_map(|(frames, bytes)| {
            frames.pop_front().inspect(|frame| *bytes -= frame.bytes.len())
        })
    }

    pub fn tickets(&self) -> impl Iterator<Item = (usize, u64)> {
        self.waiting.iter().flat_map(|(frames, _)| frames).filter_map(|frame| frame.ticket)
    }

    pub fn frames(&self) -> usize {
        self.waiting.iter().map(|(frames, _)| frames.len()).sum()
    }

    /// Whether a source that can wait should.
    pub fn is_crowded(&self) -> bool {
        self.waiting.iter().zip(LIMITS).any(|((_, bytes), limit)| *bytes > limit / 8)
    }

    /// When the budget allows the next frame, if that is not now.
    pub fn blocked_until(&self, now: Millis) -> Option<Millis> {
        Some(Millis(self.free_at.saturating_add(999).div_euclid(1000))).filter(|&free| free > now)
    }

    pub fn spend(&mut self, bytes: usize, now: Millis) {
        if let Some(rate) = self.rate {
            let credit = if rate > FAST { CREDIT_MICROS } else { 0 };
            let cost = (bytes + self.overhead) as i64 * 1_000_000 / i64::from(rate);
            self.free_at = self.free_at.max(now.0 * 1000 - credit) + cost;
        }
    }
}

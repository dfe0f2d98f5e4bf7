//! The frames that wait for one link with their bytes, and the link's cap on bytes per second.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use emberwire_core::Millis;
use emberwire_core::pacing::TokenBucket;
use emberwire_delivery::{Lane, Path};
use emberwire_host::{Endpoint, Link};

/// The most bytes that wait in each lane. Beyond that the oldest frames go.
const LIMITS: [usize; Lane::ALL.len()] = [64 << 10, 256 << 10, 4 << 20, 256 << 10];
/// Bytes per second on UDP for frames that nothing acknowledges, unless `rate=` says otherwise. A
/// faster burst would overrun the receiver's socket.
const UNACKNOWLEDGED_UDP_RATE: u32 = 1_000_000;
/// A link with more bytes per second than this may catch up on a few milliseconds at once, because
/// timers are no finer. A slower one may not, so that nothing piles up behind it.
const FAST: u32 = 20_000;
const BURST: Duration = Duration::from_millis(5);
/// The bytes that IPv4 and UDP add to a frame, and that COBS adds.
const UDP_OVERHEAD: u16 = 28;
const STREAM_OVERHEAD: u16 = 2;
/// Each end of a serial line looks for the other's bytes about every 50 ms.
const SERIAL_JITTER: u32 = 100;

/// One of an [`Uplink`](super::Uplink)'s nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) usize);

/// A frame that waits for a link.
#[derive(Clone)]
pub(super) struct Queued {
    pub bytes: Arc<[u8]>,
    pub node: NodeId,
    /// Whether the link's congestion controller knows of it.
    pub is_controlled: bool,
}

#[derive(Default)]
struct LaneQueue {
    frames: VecDeque<Queued>,
    bytes: usize,
}

/// One link, as the uplink sees it.
///
/// A spooled frame for a link that acknowledges waits in its spool, and comes here only to leave.
pub(super) struct LinkQueue {
    /// The link's place among those that acknowledge, if it is one of them.
    pub channel: Option<usize>,
    pub path: Path,
    /// How many frames were dropped for lack of room.
    pub dropped: u64,
    /// The nodes whose compile log has lost a fragment here, so that it needs a new segment.
    pub broken_logs: Vec<NodeId>,
    lanes: [LaneQueue; Lane::ALL.len()],
    /// Bytes per second: the user's cap on all frames, and the cap on those that are not controlled.
    rate: Option<u32>,
    uncontrolled_rate: Option<u32>,
    overhead: u16,
    budget: TokenBucket,
}

impl LinkQueue {
    pub fn new(link: &Link, channel: Option<usize>) -> Self {
        let is_udp = matches!(link.endpoint, Endpoint::Udp(_));
        let overhead = if is_udp { UDP_OVERHEAD } else { STREAM_OVERHEAD };
        let uncontrolled_rate = link.rate.or(is_udp.then_some(UNACKNOWLEDGED_UDP_RATE));
        let is_fast = uncontrolled_rate.is_some_and(|rate| rate > FAST);
        let mut path = Path::new(overhead, link.rate);
        path.tolerate_jitter(if is_udp { 0 } else { SERIAL_JITTER });
        Self {
            channel,
            path,
            dropped: 0,
            broken_logs: Vec::new(),
            lanes: Default::default(),
            rate: link.rate,
            uncontrolled_rate,
            overhead,
            budget: TokenBucket::new(if is_fast { BURST } else { Duration::ZERO }),
        }
    }

    pub fn push(&mut self, lane: Lane, frame: Queued) {
        let queue = &mut self.lanes[lane as usize];
        queue.bytes += frame.bytes.len();
        queue.frames.push_back(frame);
        while queue.bytes > LIMITS[lane as usize]
            && let Some(oldest) = queue.frames.pop_front()
        {
            queue.bytes -= oldest.bytes.len();
            self.dropped += 1;
            if lane == Lane::Compile && !self.broken_logs.contains(&oldest.node) {
                self.broken_logs.push(oldest.node);
            }
        }
    }

    /// Takes a lane's next frame, and charges it to the link's cap.
    pub fn pop(&mut self, lane: Lane, now: Millis) -> Option<Arc<[u8]>> {
        let queue = &mut self.lanes[lane as usize];
        let Queued { bytes, is_controlled, .. } = queue.frames.pop_front()?;
        queue.bytes -= bytes.len();
        if let Some(rate) = if is_controlled { self.rate } else { self.uncontrolled_rate } {
            let on_link = bytes.len() as u64 + u64::from(self.overhead);
            self.budget.take_at(Duration::from_secs(on_link) / rate.max(1), now);
        }
        Some(bytes)
    }

    pub fn frames(&self) -> usize {
        self.lanes.iter().map(|queue| queue.frames.len()).sum()
    }

    /// Whether so much waits that a source which can wait should.
    pub fn is_crowded(&self) -> bool {
        self.lanes.iter().zip(LIMITS).any(|(queue, limit)| queue.bytes > limit / 8)
    }

    /// When the cap allows the next frame, if that is not now.
    pub fn blocked_until(&self, now: Millis) -> Option<Millis> {
        Some(self.budget.ready_millis()).filter(|&ready| ready > now)
    }
}

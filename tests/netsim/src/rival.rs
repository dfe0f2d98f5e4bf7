//! A bulk flow that steers by loss, as TCP Reno does (RFC 5681).

use std::collections::VecDeque;

use crate::bottleneck::Bottleneck;

const PACKET: usize = 1500;

/// A packet whose fate the sender has yet to learn.
struct Packet {
    known_at: i64,
    sent: i64,
    is_lost: bool,
}

/// The sender of the flow. It always has more to send.
pub struct Rival {
    /// In packets.
    window: f64,
    threshold: f64,
    in_flight: VecDeque<Packet>,
    /// A loss among the packets that were sent up to this time has halved the window already.
    recovering_until: i64,
    /// The bytes that have got through.
    pub delivered: usize,
}

impl Default for Rival {
    fn default() -> Self {
        let in_flight = VecDeque::new();
        Self { window: 2.0, threshold: f64::MAX, in_flight, recovering_until: -1, delivered: 0 }
    }
}

impl Rival {
    pub(crate) fn next_event(&self) -> i64 {
        self.in_flight.front().map_or(0, |packet| packet.known_at)
    }

    pub(crate) fn run(&mut self, now: i64, bottleneck: &mut Bottleneck, round_trip: i64) {
        while self.in_flight.front().is_some_and(|packet| packet.known_at <= now)
            && let Some(packet) = self.in_flight.pop_front()
        {
            if !packet.is_lost {
                self.delivered += PACKET;
                self.window += if self.window < self.threshold { 1.0 } else { 1.0 / self.window };
            } else if packet.sent > self.recovering_until {
                self.threshold = (self.window / 2.0).max(2.0);
                (self.window, self.recovering_until) = (self.threshold, now);
            }
        }
        while self.in_flight.len() < self.window as usize {
            let left = bottleneck.pass(now, PACKET);
            // A loss shows when the packets behind it are acknowledged.
            let known_at = left.unwrap_or(bottleneck.free_at / 1000) + round_trip + 1;
            self.in_flight.push_back(Packet { known_at, sent: now, is_lost: left.is_none() });
        }
    }
}

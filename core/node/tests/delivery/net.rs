//! One direction of a network that drops, repeats and reorders datagrams.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

/// Where a datagram comes from or goes to: one of the agent's links, behind a NAT's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub link: usize,
    pub port: u32,
}

/// How bad a network is. The shares are in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub loss: u8,
    pub repeats: u8,
    /// The share of datagrams that take up to 20 s longer.
    pub stragglers: u8,
    /// Milliseconds: the least delay, and how much it varies.
    pub delay: i64,
    pub jitter: i64,
}

/// Sorts by time of arrival, then by order of sending.
type Datagram = (i64, u64, Address, Vec<u8>);

pub struct Net {
    weather: Weather,
    rng: Rng,
    under_way: BinaryHeap<Reverse<Datagram>>,
    pub down_until: i64,
    /// Datagrams and bytes that were put on it.
    pub datagrams: u64,
    pub bytes: usize,
}

impl Net {
    pub fn new(weather: Weather, rng: Rng) -> Self {
        Self { weather, rng, under_way: BinaryHeap::new(), down_until: 0, datagrams: 0, bytes: 0 }
    }

    pub fn send(&mut self, now: i64, address: Address, bytes: &[u8]) {
        self.datagrams += 1;
        self.bytes += bytes.len();
        let Weather { loss, repeats, stragglers, delay, jitter } = self.weather;
        if now < self.down_until || self.happens(loss) {
            return;
        }
        for _ in 0..=u8::from(self.happens(repeats)) {
            let spread = if self.happens(stragglers) { 20_000 } else { jitter };
            let arrival = now + 1 + delay + self.rng.i64(0..=spread);
            self.under_way.push(Reverse((arrival, self.datagrams, address, bytes.into())));
        }
    }

    pub fn next_arrival(&self) -> Option<i64> {
        self.under_way.peek().map(|Reverse((arrival, ..))| *arrival)
    }

    pub fn receive(&mut self, now: i64) -> Option<(Address, Vec<u8>)> {
        self.next_arrival().filter(|&arrival| arrival <= now)?;
        self.under_way.pop().map(|Reverse((.., address, bytes))| (address, bytes))
    }

    fn happens(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }
}

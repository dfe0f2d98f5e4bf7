//! One direction of a network: a bottleneck with a queue, and then loss, repeats and reordering.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use fastrand::Rng;

use crate::rival::Rival;

/// The bytes that IPv4 and UDP add to a frame.
const HEADERS: usize = 28;

/// Where a datagram comes from or goes to: one link of one box, behind a NAT's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub edge: usize,
    pub link: usize,
    pub port: u32,
}

/// How bad a network is. The shares are in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub loss: u8,
    /// The mean number of datagrams that are lost in a row, or 0 for independent losses.
    pub burst: u8,
    pub repeats: u8,
    /// The share of datagrams that take up to 20 s longer.
    pub stragglers: u8,
    /// Milliseconds: the least delay, and how much it varies.
    pub delay: i64,
    pub jitter: i64,
    pub bottleneck: Option<Bottleneck>,
    /// Larger datagrams are dropped.
    pub largest: Option<usize>,
}

/// A link that drops what its queue has no room for.
#[derive(Clone, Copy, Debug)]
pub struct Bottleneck {
    pub bytes_per_second: i64,
    pub queue_bytes: i64,
    /// When it will have sent all that it has, in microseconds.
    pub free_at: i64,
}

impl Bottleneck {
    pub fn new(bits_per_second: i64, queue_bytes: i64) -> Option<Self> {
        Some(Self { bytes_per_second: bits_per_second / 8, queue_bytes, free_at: 0 })
    }

    /// The millisecond in which a packet that comes now leaves, unless it is dropped.
    pub fn pass(&mut self, now: i64, bytes: usize) -> Option<i64> {
        let micros = |bytes: i64| bytes * 1_000_000 / self.bytes_per_second;
        let leaves = self.free_at.max(now * 1000) + micros(bytes as i64);
        (leaves - now * 1000 <= micros(self.queue_bytes)).then(|| {
            self.free_at = leaves;
            leaves / 1000
        })
    }
}

/// Sorts by time of arrival, then by order of sending.
type Datagram = (i64, u64, Address, Vec<u8>);

pub struct Net {
    pub weather: Weather,
    rng: Rng,
    under_way: BinaryHeap<Reverse<Datagram>>,
    is_in_burst: bool,
    pub down_until: i64,
    /// A bulk flow through the same bottleneck.
    pub rival: Option<Rival>,
    /// The datagrams and the frames' bytes that were put on it.
    pub datagrams: u64,
    pub bytes: usize,
    /// The datagrams that were delivered, if they are being counted, and their bytes with headers.
    pub delivered: Option<HashSet<Vec<u8>>>,
    pub useful: usize,
}

impl Net {
    pub fn new(weather: Weather, rng: Rng) -> Self {
        Self {
            weather,
            rng,
            under_way: BinaryHeap::new(),
            is_in_burst: false,
            down_until: 0,
            rival: None,
            datagrams: 0,
            bytes: 0,
            delivered: None,
            useful: 0,
        }
    }

    /// The bytes that were put on it, with headers.
    pub fn offered(&self) -> usize {
        self.bytes + HEADERS * self.datagrams as usize
    }

    pub fn send(&mut self, now: i64, address: Address, bytes: &[u8]) {
        self.datagrams += 1;
        self.bytes += bytes.len();
        let Weather { repeats, stragglers, delay, jitter, largest, .. } = self.weather;
        let left = match &mut self.weather.bottleneck {
            Some(bottleneck) => bottleneck.pass(now, bytes.len() + HEADERS),
            None => Some(now),
        };
        // A frame that the radio loses has used its share of the link all the same.
        let Some(left) = left.filter(|&left| left >= self.down_until) else { return };
        if self.is_lost() || largest.is_some_and(|largest| bytes.len() > largest) {
            return;
        }
        for _ in 0..=u8::from(self.happens(repeats)) {
            let spread = if self.happens(stragglers) { 20_000 } else { jitter };
            let arrival = left + 1 + delay + self.rng.i64(0..=spread);
            self.under_way.push(Reverse((arrival, self.datagrams, address, bytes.into())));
        }
    }

    pub fn next_event(&self) -> Option<i64> {
        self.next_arrival().into_iter().chain(self.rival.as_ref().map(Rival::next_event)).min()
    }

    pub fn receive(&mut self, now: i64) -> Option<(Address, Vec<u8>)> {
        if let (Some(rival), Some(bottleneck)) = (&mut self.rival, &mut self.weather.bottleneck) {
            rival.run(now, bottleneck, 2 * self.weather.delay);
        }
        self.next_arrival().filter(|&arrival| arrival <= now)?;
        let Reverse((.., address, bytes)) = self.under_way.pop()?;
        if self.delivered.as_mut().is_some_and(|delivered| delivered.insert(bytes.clone())) {
            self.useful += bytes.len() + HEADERS;
        }
        Some((address, bytes))
    }

    fn next_arrival(&self) -> Option<i64> {
        self.under_way.peek().map(|Reverse((arrival, ..))| *arrival)
    }

    /// Bursts follow Gilbert's model, in which each datagram may end or start one.
    fn is_lost(&mut self) -> bool {
        let (loss, burst) = (f64::from(self.weather.loss) / 100.0, f64::from(self.weather.burst));
        let chance = match self.is_in_burst {
            _ if burst == 0.0 => loss,
            true => 1.0 - 1.0 / burst,
            false => loss / (1.0 - loss) / burst,
        };
        self.is_in_burst = self.rng.f64() < chance;
        self.is_in_burst
    }

    fn happens(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }
}

#[test]
fn bursts_have_the_length_and_the_share_that_were_asked_for() {
    let mut net =
        Net::new(Weather { loss: 20, burst: 10, ..Weather::default() }, Rng::with_seed(1));
    let fates: Vec<_> = (0..200_000).map(|_| net.is_lost()).collect();
    let lost = fates.iter().filter(|&&is_lost| is_lost).count();
    let bursts = fates.windows(2).filter(|pair| *pair == [false, true]).count();
    assert!((38_000..42_000).contains(&lost) && (3800..4200).contains(&bursts), "{lost}, {bursts}");
}

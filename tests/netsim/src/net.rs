//! One direction of a network: a bottleneck with a queue, and then loss, repeats and reordering.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use fastrand::Rng;

use crate::bottleneck::Bottleneck;
use crate::rival::Rival;

/// The bytes that IPv4 and UDP add to a frame.
const HEADERS: usize = 28;

/// How bad a network is. The shares are in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// The share of datagrams that are lost behind the bottleneck.
    pub loss: u8,
    /// The mean number of datagrams that are lost in a row, or 0 for independent losses.
    pub burst: u8,
    /// The share of datagrams that arrive twice.
    pub repeats: u8,
    /// The share of datagrams that take up to 20 s longer.
    pub stragglers: u8,
    /// The least delay.
    pub delay: i64,
    /// How much the delay varies.
    pub jitter: i64,
    /// Without one, the capacity has no limit.
    pub bottleneck: Option<Bottleneck>,
    /// Larger datagrams are dropped.
    pub largest: Option<usize>,
}

/// Sorts by time of arrival, then by order of sending.
type Datagram<A> = (i64, u64, A, Vec<u8>);

/// The datagrams that are under way in one direction, each with an address of the type `A`.
pub struct Net<A> {
    /// It may be changed at any time.
    pub weather: Weather,
    rng: Rng,
    under_way: BinaryHeap<Reverse<Datagram<A>>>,
    is_in_burst: bool,
    /// Until this time, everything is lost.
    pub down_until: i64,
    /// A bulk flow through the same bottleneck.
    pub rival: Option<Rival>,
    /// The datagrams that were put on it.
    pub datagrams: u64,
    /// Their bytes, without headers.
    pub bytes: usize,
    /// The datagrams that were delivered, if they are being counted.
    pub delivered: Option<HashSet<Vec<u8>>>,
    /// Their bytes, with headers.
    pub useful: usize,
}

impl<A: Copy + Ord> Net<A> {
    /// A network with nothing under way.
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

    /// Puts a datagram on it.
    pub fn send(&mut self, now: i64, address: A, bytes: &[u8]) {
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

    /// When to call [`receive`](Self::receive) next.
    pub fn next_event(&self) -> Option<i64> {
        self.next_arrival().into_iter().chain(self.rival.as_ref().map(Rival::next_event)).min()
    }

    /// Lets the competing flow act, and takes the next datagram that has arrived.
    pub fn receive(&mut self, now: i64) -> Option<(A, Vec<u8>)> {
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
        Net::<()>::new(Weather { loss: 20, burst: 10, ..Weather::default() }, Rng::with_seed(1));
    let fates: Vec<_> = (0..200_000).map(|_| net.is_lost()).collect();
    let lost = fates.iter().filter(|&&is_lost| is_lost).count();
    let bursts = fates.windows(2).filter(|pair| *pair == [false, true]).count();
    assert!((38_000..42_000).contains(&lost) && (3800..4200).contains(&bursts), "{lost}, {bursts}");
}

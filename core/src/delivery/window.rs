//! The sender's side of one acknowledged link: what is in flight, and when to send again.

use super::Ack;
use crate::Millis;
use crate::memory::{List, Memory};

/// Most frames whose sending is remembered. One that is not may be sent again too early.
const MAX_FLIGHTS: usize = 1024;
/// Bounds on the frames in flight, beyond which nothing is retransmitted.
const LEAST_ROOM: u16 = 32;
const MOST_ROOM: u16 = 256;
/// Room grows by one per acknowledged frame and shrinks by this per lost one. So a link that is
/// being overrun settles at one loss in three, and one that loses fewer by itself is not throttled.
const ROOM_PER_LOSS: u16 = 2;
/// Milliseconds. The least is well above the second for which a collector delays its answer.
const LEAST_TIMEOUT: u32 = 3_000;
const MOST_TIMEOUT: u32 = 60_000;
/// A frame is lost once one that was sent this much later is acknowledged.
const OVERTAKEN: u32 = 500;

#[derive(Clone, Copy)]
struct Flight {
    number: u64,
    sent: Millis,
}

/// What a sender may retransmit right now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Permit {
    /// Nothing.
    Wait,
    /// The oldest unacknowledged frame that is not in flight.
    Frame,
    /// The collector has gone quiet, and may have forgotten everything. Send the catalog, a floor,
    /// and the oldest unacknowledged frame behind the context that it needs.
    Probe,
}

/// Paces retransmissions on one link. The frames themselves stay with the caller.
///
/// New frames are never held back: the link may be one-way, and live data matters most.
pub struct Window<M: Memory> {
    /// In order of their numbers.
    flights: M::Many<Flight>,
    room: u16,
    /// A smoothed round trip, in milliseconds.
    round_trip: u32,
    last_ack: Millis,
    /// While the collector is quiet: when to probe, and how long to wait after that.
    back_off: Option<(Millis, u32)>,
    /// Whether `flights` has refused a frame, and has not lost one since.
    is_full: bool,
}

impl<M: Memory> Window<M> {
    /// A window with nothing in flight.
    pub fn new() -> Self {
        Self {
            flights: Default::default(),
            room: LEAST_ROOM,
            round_trip: 0,
            last_ack: Millis(i64::MIN),
            back_off: None,
            is_full: false,
        }
    }

    /// Notes that the frame with this number has left, for the first time or again.
    pub fn sent(&mut self, number: u64, now: Millis) {
        match self.find(number) {
            Ok(at) => self.flights[at].sent = now,
            Err(at) if self.flights.len() < MAX_FLIGHTS => {
                self.is_full = self.flights.insert(at, Flight { number, sent: now }).is_err();
            }
            Err(_) => {}
        }
    }

    /// Whether the frame may still be acknowledged without being sent again.
    pub fn is_in_flight(&self, number: u64) -> bool {
        self.find(number).is_ok()
    }

    /// Whether acknowledgements have stopped.
    pub fn is_backed_off(&self) -> bool {
        self.back_off.is_some()
    }

    /// Takes an acknowledgement that came on this link.
    pub fn handle_ack(&mut self, ack: &Ack<'_>, now: Millis) {
        (self.last_ack, self.back_off) = (now, None);
        let (mut ranges, before) = (ack.ranges().peekable(), self.flights.len());
        let (mut earliest, mut latest) = (now, None);
        self.flights.retain(|flight| {
            while ranges.next_if(|range| range.end <= flight.number).is_some() {}
            let acknowledged = ranges.peek().is_some_and(|range| range.contains(&flight.number));
            if acknowledged {
                (earliest, latest) = (earliest.min(flight.sent), latest.max(Some(flight.sent)));
            }
            !acknowledged
        });
        let Some(latest) = latest else { return };
        self.is_full = false;
        self.room = self.room.saturating_add((before - self.flights.len()) as u16).min(MOST_ROOM);
        let sample = now.0.saturating_sub(earliest.0).clamp(0, MOST_TIMEOUT.into()) as u32;
        self.round_trip =
            if sample > self.round_trip { sample } else { (self.round_trip * 7 + sample) / 8 };

        // An acknowledgement that was cut short says nothing about the numbers above it.
        let covered = ack.ranges().last().map_or(0, |range| range.end);
        self.lose(|flight| flight.number < covered && flight.sent.after(OVERTAKEN) <= latest);
    }

    /// Gives up on frames that have been in flight for too long.
    pub fn handle_timeout(&mut self, now: Millis) {
        let (timeout, last_ack) = (self.timeout(), self.last_ack);
        let expired = |flight: &Flight| flight.sent.after(timeout) <= now;
        if self.flights.iter().any(|flight| expired(flight) && flight.sent >= last_ack) {
            self.back_off.get_or_insert((now, timeout));
        }
        self.lose(expired);
    }

    /// Asks whether to retransmit. A [`Permit::Probe`] is given once, and the next comes later.
    pub fn permit(&mut self, now: Millis) -> Permit {
        match &mut self.back_off {
            Some((due, wait)) if now >= *due => {
                (*due, *wait) = (now.after(*wait), (*wait * 3 / 2).min(MOST_TIMEOUT));
                Permit::Probe
            }
            None if !self.is_full && self.flights.len() < usize::from(self.room) => Permit::Frame,
            _ => Permit::Wait,
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) or [`permit`](Self::permit) next has news.
    pub fn deadline(&self) -> Option<Millis> {
        let expiry = self.flights.iter().map(|flight| flight.sent.after(self.timeout()));
        expiry.chain(self.back_off.map(|(due, _)| due)).min()
    }

    fn timeout(&self) -> u32 {
        (self.round_trip * 3 / 2).clamp(LEAST_TIMEOUT, MOST_TIMEOUT)
    }

    fn find(&self, number: u64) -> Result<usize, usize> {
        self.flights.binary_search_by_key(&number, |flight| flight.number)
    }

    fn lose(&mut self, lost: impl Fn(&Flight) -> bool) {
        let before = self.flights.len();
        self.flights.retain(|flight| !lost(flight));
        self.is_full &= self.flights.len() == before;
        let penalty = ((before - self.flights.len()) as u16).saturating_mul(ROOM_PER_LOSS);
        // One lost acknowledgement can make a whole window look lost.
        self.room = (self.room - penalty.min(self.room / 2)).max(LEAST_ROOM);
    }
}

impl<M: Memory> Default for Window<M> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Inline;

    fn permits<M: Memory>(window: &mut Window<M>) -> usize {
        let sends = |&number: &u64| {
            let is_permitted = window.permit(Millis(0)) == Permit::Frame;
            if is_permitted {
                window.sent(number, Millis(0));
            }
            is_permitted
        };
        (0..1000).take_while(sends).count()
    }

    #[test]
    fn a_window_waits_when_its_room_or_its_memory_is_used_up() {
        assert_eq!(permits(&mut Window::<Inline<64, 0, 0>>::new()), 32);
        // A list shows that it is full only by refusing an item.
        assert_eq!(permits(&mut Window::<Inline<8, 0, 0>>::new()), 9);
    }
}

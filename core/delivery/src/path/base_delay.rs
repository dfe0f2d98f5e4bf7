//! The round trip of an empty link, by which the time spent in queues is known (RFC 6817).

use emberwire_core::Millis;

/// On a slow link a large frame takes much longer than a small one, even with no queue. So each
/// class of sizes has a base of its own.
const CLASS_BYTES: u16 = 176;
const CLASSES: usize = 8;
/// A base is the least round trip of the current period of this many milliseconds and of the one
/// before, so that a longer route is not taken for a queue for ever.
const PERIOD: u32 = 300_000;

type Minima = [Option<u32>; CLASSES];

#[derive(Clone, Copy, Debug)]
pub(super) struct BaseDelay {
    current: Minima,
    previous: Minima,
    period_ends: Millis,
    /// The least sample of each class in the current period, which no other has confirmed yet.
    unconfirmed: Minima,
}

impl BaseDelay {
    pub const NEW: Self = Self {
        current: [None; CLASSES],
        previous: [None; CLASSES],
        period_ends: Millis(i64::MIN),
        unconfirmed: [None; CLASSES],
    };

    /// Takes the round trip of a frame of `bytes`, and returns how much of it was spent in queues.
    pub fn update(&mut self, rtt: u32, bytes: u16, now: Millis) -> u32 {
        if now >= self.period_ends {
            self.previous = core::mem::take(&mut self.current);
            (self.period_ends, self.unconfirmed) = (now.after(PERIOD), Minima::default());
        }
        // A sample can be too short, if an earlier copy of the frame was what arrived. That would
        // make the link look congested for minutes, so the second least sample is what counts.
        let class = class_of(bytes);
        let known = self.of_class(class).unwrap_or(0);
        let least = self.unconfirmed.get_mut(class).map(|least| {
            let before = least.unwrap_or(rtt.max(known));
            *least = Some(before.min(rtt));
            before
        });
        let credible = rtt.max(least.unwrap_or(0));
        for minimum in self.current.iter_mut().take(class + 1) {
            *minimum = Some(minimum.map_or(credible, |known| known.min(credible)));
        }
        rtt.saturating_sub(self.of_class(class).unwrap_or(rtt))
    }

    /// The base of the smallest frames.
    pub fn least(&self) -> Option<u32> {
        self.of_class(0)
    }

    /// The base of frames of this size.
    pub fn of_size(&self, bytes: u16) -> Option<u32> {
        self.of_class(class_of(bytes))
    }

    fn of_class(&self, class: usize) -> Option<u32> {
        [self.current.get(class), self.previous.get(class)].into_iter().filter_map(|it| *it?).min()
    }
}

fn class_of(bytes: u16) -> usize {
    usize::from(bytes / CLASS_BYTES).min(CLASSES - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_frame_is_not_taken_for_a_queue() {
        let mut base = BaseDelay::NEW;
        let samples = [(610, 80), (750, 1228), (700, 80), (800, 1228)];
        assert_eq!(samples.map(|(rtt, bytes)| base.update(rtt, bytes, Millis(0))), [0, 0, 90, 50]);
    }

    #[test]
    fn a_shorter_route_needs_two_samples_and_a_longer_one_two_periods() {
        let mut base = BaseDelay::NEW;
        let mut queue = |rtt, seconds: i64| base.update(rtt, 80, Millis(seconds * 1000));
        assert_eq!([queue(600, 0), queue(5, 1), queue(610, 2)], [0, 0, 10]);
        assert_eq!([queue(100, 3), queue(700, 4), queue(110, 5)], [0, 600, 10]);
        assert_eq!([queue(400, 300), queue(400, 600)], [300, 0]);
    }
}

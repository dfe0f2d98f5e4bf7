//! A seeded link that does to frames what real ones do.

use emberwire_core::Millis;
use emberwire_host::append_frame;
use fastrand::Rng;

use super::Sent;

pub const BOOT_TEXT: [&str; 4] = [
    "[  113.502811] usb 1-1: new high-speed USB device number 4\r\n",
    "Hit any key to stop autoboot:  2 \x08\x08\x08 0 \r\n",
    "\x1b[0;32m  OK  \x1b[0m Started Température.\n",
    "box login: ",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Stream,
    Datagrams,
}

/// The chance of each fault, per frame.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    /// A burst of losses begins.
    pub drop: f64,
    /// Frames in each burst.
    pub burst: u32,
    /// One to three bits flip, perhaps in the delimiter.
    pub flip: f64,
    /// It comes again, up to `delay` later.
    pub duplicate: f64,
    /// It comes up to `delay` late.
    pub reorder: f64,
    /// In milliseconds.
    pub delay: u32,
    /// Its end is cut off, with its delimiter.
    pub truncate: f64,
    pub text_before: f64,
    pub text_inside: f64,
}

impl Faults {
    pub const NONE: Self = Self {
        drop: 0.0,
        burst: 1,
        flip: 0.0,
        duplicate: 0.0,
        reorder: 0.0,
        delay: 5_000,
        truncate: 0.0,
        text_before: 0.0,
        text_inside: 0.0,
    };

    /// Loses this share of the frames, in bursts of that length.
    pub const fn losing(share: f64, burst: u32) -> Self {
        Self { drop: share / (burst as f64 * (1.0 - share) + share), burst, ..Self::NONE }
    }

    /// What arrives and when: datagrams, or stretches of a byte stream.
    pub fn apply(&self, frames: &[Sent], medium: Medium, seed: u64) -> Vec<(Millis, Vec<u8>)> {
        let (rng, mut arrivals, mut to_drop) = (&mut Rng::with_seed(seed), Vec::new(), 0);
        for frame in frames {
            if to_drop == 0 && happens(rng, self.drop) {
                to_drop = self.burst;
            }
            if to_drop > 0 {
                to_drop -= 1;
                continue;
            }
            for copy in 0..=u8::from(happens(rng, self.duplicate)) {
                let is_late = copy > 0 || happens(rng, self.reorder);
                let delay = if is_late { rng.u32(..=self.delay) } else { 0 };
                arrivals.push((frame.at.after(delay), self.damage(&frame.bytes, medium, rng)));
            }
        }
        arrivals.sort_by_key(|(at, _)| *at);
        arrivals
    }

    fn damage(&self, frame: &[u8], medium: Medium, rng: &mut Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        match medium {
            Medium::Stream => append_frame(&mut bytes, frame),
            Medium::Datagrams => bytes.extend_from_slice(frame),
        }
        let len = bytes.len();
        if happens(rng, self.flip) {
            (0..rng.u8(1..=3)).for_each(|_| bytes[rng.usize(..len)] ^= 1 << rng.u8(..8));
        }
        if happens(rng, self.truncate) {
            bytes.truncate(rng.usize(..len));
        } else if happens(rng, self.text_inside) {
            let at = rng.usize(1..len);
            bytes.splice(at..at, text(rng));
        }
        if happens(rng, self.text_before) {
            bytes.splice(0..0, text(rng));
        }
        bytes
    }
}

fn happens(rng: &mut Rng, chance: f64) -> bool {
    chance > 0.0 && rng.f64() < chance
}

fn text(rng: &mut Rng) -> std::str::Bytes<'static> {
    BOOT_TEXT[rng.usize(..BOOT_TEXT.len())].bytes()
}

//! What the fuzz targets share: a genuine session to start from, and the checks to forge more.
//!
//! A fuzzer never guesses a CRC, so the targets need no seed files but edit this session instead.

pub mod delivery;
mod disk;

use std::sync::{Arc, LazyLock};

use arbitrary::Arbitrary;
pub use disk::{Damage, Folder};
use emberwire_core::{Anchor, Clock, FleetKey, Frame, Millis, Origin, SessionId};
use emberwire_io::{EncodeOptions, Encoder, Item, Keys, Receiver, ReceiverOptions};
use emberwire_schema::pb::v1;
use emberwire_schema::{Body, Kind, Layout, Metric, Record, Sample, Value};

/// The sender of every session here.
pub const ORIGIN: Origin<'static> = Origin::new("box", SessionId(7));
/// Its clock reads Unix time.
const ANCHOR: Anchor = Anchor { unix_at_zero: 0, clock: Clock::Synced };

/// How a session's frames are wrapped.
#[derive(Arbitrary, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    /// Packet and CRC.
    Bare,
    /// With a header.
    Tagged,
    /// Encrypted.
    Sealed,
}

impl Wrapping {
    /// Each of them, in order.
    pub const ALL: [Self; 3] = [Self::Bare, Self::Tagged, Self::Sealed];

    fn keys(self) -> Option<Keys> {
        (self == Self::Sealed).then(|| FleetKey::from_bytes([7; 32]).into())
    }

    fn options(self, batch: u16, parity: u8, frame_size: usize) -> EncodeOptions {
        let mut options = EncodeOptions::default();
        (options.batch, options.parity, options.frame_size) = (batch, parity, frame_size);
        (options.keys, options.tagged) = (self.keys(), self != Self::Bare);
        options
    }

    /// An encoder of such frames.
    pub fn encoder(self, batch: u16, parity: u8, frame_size: usize) -> Encoder {
        let options = self.options(batch, parity, frame_size);
        let mut encoder = Encoder::new(ORIGIN, &options).expect("the options are in range");
        encoder.set_anchor(ANCHOR);
        encoder
    }

    /// A receiver that accepts such frames.
    pub fn receiver(self) -> Receiver {
        let mut options = ReceiverOptions::default();
        (options.keys, options.complete) = (self.keys(), true);
        Receiver::new(options)
    }

    /// A short session with every kind of packet that an encoder sends by itself.
    pub fn session(self) -> &'static Session {
        static SESSIONS: LazyLock<[Session; 3]> = LazyLock::new(|| Wrapping::ALL.map(Session::new));
        &SESSIONS[self as usize]
    }
}

/// Records that all differ, and their frames.
pub struct Session {
    /// What was sent, by its time in milliseconds.
    pub bodies: Vec<Body>,
    /// The frames, in order.
    pub frames: Vec<Vec<u8>>,
    /// The frames as a byte stream.
    pub stream: Vec<u8>,
}

impl Session {
    /// How many of its records are not among `received`.
    ///
    /// # Panics
    ///
    /// If one of those was not sent, or is there twice.
    pub fn count_missing(&self, received: impl IntoIterator<Item = Record>) -> usize {
        let mut unseen: Vec<_> = self.bodies.iter().map(Some).collect();
        for record in received.into_iter().filter(|record| record.body.kind() != Kind::Loss) {
            assert_eq!(unseen[record.time.0 as usize].take(), Some(&record.body));
        }
        unseen.iter().flatten().count()
    }

    fn new(wrapping: Wrapping) -> Self {
        let metrics = [Metric::TEMPERATURE_GPU, Metric::POWER, Metric::custom("fan", "rpm", 0)];
        let layouts = ["0000:03:00.0", "host"].map(|device| {
            Arc::new(Layout { device: device.into(), metrics: metrics.map(Into::into).into() })
        });
        let body = |n: i64| match n % 20 {
            7 => {
                let event = v1::Event { message: "hot ".repeat(n as usize), ..Default::default() };
                Body::Event { device: "host".into(), event }
            }
            13 => Body::Compilation((0..n as u8).flat_map(pass).collect()),
            _ => {
                let values = [40_000 + n * n % 7 * 125, n * 7919 % 900, 1200].map(Value::Scaled);
                Body::Sample(Sample {
                    layout: layouts[n as usize % 2].clone(),
                    values: values.into(),
                })
            }
        };
        let (bodies, mut frames) = ((0..60).map(body).collect::<Vec<_>>(), Vec::new());
        let mut sink = |frame: Frame<'_>| frames.push(frame.bytes.to_vec());
        let mut encoder = wrapping.encoder(4, 50, 128);
        for (now, body) in (0..).map(Millis).zip(&bodies) {
            encoder.write(now, Some(now), body, &mut sink).expect("the record is within limits");
        }
        encoder.close(Millis(60), &mut sink).expect("the sink never fails");
        let mut stream = Vec::new();
        frames.iter().for_each(|frame| emberwire_io::append_frame(&mut stream, frame));
        Self { bodies, frames, stream }
    }
}

/// One `pass_metrics` field with a module, a name and a duration.
fn pass(n: u8) -> [u8; 15] {
    let (a, b) = (b'a' + n % 26, b'a' + n % 7);
    [0x2A, 13, 0x08, 1, 0x12, 4, a, b, b'-', a, 0x1A, 3, 0x10, 0x80 | n.wrapping_mul(37), n + 1]
}

/// A CRC-checked frame with other content, and a check of the same salt.
pub fn rewrite(frame: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    let (covered, check) = frame.split_last_chunk().unwrap_or((frame, &[0; 4]));
    let (salt, mut bytes) = (CRC.checksum(covered) ^ u32::from_le_bytes(*check), covered.to_vec());
    change(&mut bytes);
    bytes.extend((CRC.checksum(&bytes) ^ salt).to_le_bytes());
    bytes
}

/// A CRC-checked frame with changes that its check does not tell.
pub fn forge<'a>(frame: &[u8], changes: impl IntoIterator<Item = &'a Splice<'a>>) -> Vec<u8> {
    rewrite(frame, |bytes| changes.into_iter().for_each(|change| change.apply(bytes)))
}

/// A change to some bytes.
#[derive(Arbitrary, Debug)]
pub struct Splice<'a> {
    at: u16,
    remove: u8,
    insert: &'a [u8],
}

impl Splice<'_> {
    /// Replaces some of the bytes.
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let start = usize::from(self.at) % (bytes.len() + 1);
        let end = bytes.len().min(start + usize::from(self.remove));
        bytes.splice(start..end, self.insert.iter().copied());
    }
}

/// Takes the records that a receiver has ready.
pub fn records(receiver: &mut Receiver) -> impl Iterator<Item = Record> {
    std::iter::from_fn(|| receiver.pop())
        .filter_map(|item| if let Item::Record(record) = item { Some(record) } else { None })
}

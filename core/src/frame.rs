//! A finished frame, and where a sender puts it.

use embedded_io::ErrorKind;

/// What a frame carries, as far as queues, spools and stores need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Role {
    /// The session's catalog. Every other frame needs one, and any one will do.
    Catalog,
    /// One part of a keyframe.
    Keyframe {
        /// The keyframe's epoch, which is unique within the session.
        epoch: u32,
        /// The part's number, from 0. Every copy of a keyframe has the same parts.
        part: u16,
    },
    /// Samples.
    Samples {
        /// The epoch of the keyframe that they need.
        epoch: u32,
    },
    /// One part of a control record.
    Record {
        /// The record's index, which is unique within the session.
        index: u32,
        /// The part's number, from 0.
        part: u16,
        /// Whether no part follows.
        last: bool,
    },
    /// A fragment of the compile log. It can be decoded only with all earlier fragments of its
    /// segment.
    Fragment {
        /// Its place in the log.
        number: u32,
        /// Whether it is the first of a segment.
        starts_segment: bool,
    },
    /// Parity over fragments.
    Parity,
    /// The lowest spool number that the sender may still send.
    Floor(u64),
    /// A kind from a later version.
    Unknown,
}

/// A finished frame: one datagram, or the input to COBS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Frame<'a> {
    /// Header, packet and check.
    pub bytes: &'a [u8],
    /// The frame's number within its session, from 0.
    pub counter: u32,
    /// What it carries.
    pub role: Role,
    /// How many records it completes.
    pub records: u16,
    /// Whether it is part of an alert, and should overtake every other frame.
    pub urgent: bool,
}

/// Takes a sender's frames.
pub trait FrameSink {
    /// Takes one frame. An error loses it, and the sender passes the error on.
    fn send(&mut self, frame: Frame<'_>) -> Result<(), ErrorKind>;
}

impl<F: FnMut(Frame<'_>)> FrameSink for F {
    fn send(&mut self, frame: Frame<'_>) -> Result<(), ErrorKind> {
        self(frame);
        Ok(())
    }
}

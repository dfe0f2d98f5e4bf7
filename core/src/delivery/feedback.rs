//! What a collector adds to an acknowledgement: the extensions that it offers, and its timing.

/// A set of additions to version 1 of the protocol.
///
/// A collector acknowledges even frames that it cannot read. So it offers the extensions that it
/// understands, and a sender uses no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Extensions(pub u16);

impl Extensions {
    /// Version 1 alone.
    pub const NONE: Self = Self(0);
    /// The collector keeps a ledger for each session. It therefore stores the frames of a spool
    /// whose numbers were used before, as after a disk was cloned or restored.
    pub const SESSION_LEDGERS: Self = Self(1);

    /// Whether each of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The extensions that are in either set.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The extensions that are in both sets.
    #[must_use]
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// How long the newest frame had been at the collector when an acknowledgement left.
///
/// A sender subtracts this from the round trip, so that it does not take the wait for a disk for a
/// queue on the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AckDelay {
    /// The low bits of that frame's number.
    frame: u8,
    millis: u16,
}

impl AckDelay {
    /// The delay of the frame with this number, unless it is too long to be stated.
    pub fn new(number: u64, millis: u32) -> Option<Self> {
        let frame = (number & FRAME_MASK) as u8;
        (u64::from(millis) < DELAY_MASK).then_some(Self { frame, millis: millis as u16 })
    }

    /// Whether it may be about the frame with this number. Only 7 bits of the number are known.
    pub fn matches(self, number: u64) -> bool {
        number & FRAME_MASK == u64::from(self.frame)
    }

    /// The delay in milliseconds.
    pub fn millis(self) -> u32 {
        self.millis.into()
    }
}

/// The field at the end of an acknowledgement. A collector of the first release sends none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Feedback {
    /// The extensions that the collector understands.
    pub offer: Extensions,
    /// The delay of the newest frame that was new to the collector, if it can be stated.
    pub delay: Option<AckDelay>,
}

/// Bits 0 to 11 hold the delay, and are all set if there is none.
const DELAY_MASK: u64 = 0xFFF;
/// Bits 12 to 18 hold the low bits of the frame's number.
const FRAME_SHIFT: u32 = 12;
const FRAME_MASK: u64 = 0x7F;
/// The bits from 19 up hold the offer.
const OFFER_SHIFT: u32 = 19;

impl Feedback {
    /// Feedback with this offer and this delay.
    pub const fn new(offer: Extensions, delay: Option<AckDelay>) -> Self {
        Self { offer, delay }
    }

    pub(super) fn to_bits(self) -> u64 {
        let pack =
            |delay: AckDelay| u64::from(delay.frame) << FRAME_SHIFT | u64::from(delay.millis);
        u64::from(self.offer.0) << OFFER_SHIFT | self.delay.map_or(DELAY_MASK, pack)
    }

    /// Extensions beyond the sixteenth are from a later release, and are ignored.
    pub(super) fn from_bits(bits: u64) -> Self {
        let delay = AckDelay::new(bits >> FRAME_SHIFT, (bits & DELAY_MASK) as u32);
        Self { offer: Extensions((bits >> OFFER_SHIFT) as u16), delay }
    }
}

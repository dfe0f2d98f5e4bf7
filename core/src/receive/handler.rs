//! What a decoder tells its caller.

use crate::frame::Role;
use crate::record::Record;
use crate::sample::description::Description;
use crate::time::Millis;
use crate::value::Value;
use crate::wire::catalog::Catalog;
use crate::wire::identity::Origin;

/// Takes a [`Decoder`](super::Decoder)'s results. Each method does nothing unless overridden.
#[allow(unused_variables)]
pub trait Handler {
    /// A frame has passed its check. Returning `false` drops it unread.
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        true
    }

    /// Takes a catalog, even if it repeats an earlier one.
    fn catalog(&mut self, catalog: &Catalog<'_>) {}

    /// Takes one sample, with a value for each of the device's metrics.
    fn sample(
        &mut self,
        origin: &Origin<'_>,
        device: Description<'_>,
        at: Millis,
        values: &[Value],
    ) {
    }

    /// Takes one control record.
    fn record(&mut self, origin: &Origin<'_>, at: Millis, record: &Record<'_>) {}

    /// Takes one encoded `xla.CompilationLogEntry`.
    fn compilation(&mut self, origin: &Origin<'_>, at: Option<Millis>, entry: &[u8]) {}

    /// Reports records that were sent and have not arrived.
    fn gap(&mut self, origin: &Origin<'_>, gap: &Gap<'_>) {}

    /// Reports that this many records were just delivered, although a gap had reported them
    /// missing.
    fn recovered(&mut self, origin: &Origin<'_>, records: u32) {}

    /// Reports that the decoder has dropped a session. Unless the session was `closed`, records
    /// after the time `last` may be missing.
    fn ended(&mut self, origin: &Origin<'_>, last: Millis, closed: bool) {}

    /// A frame was skipped.
    fn rejected(&mut self, why: Rejection<'_>) {}
}

/// A frame that has passed its check.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Arrival<'a> {
    /// The frame as it was received.
    pub bytes: &'a [u8],
    /// Its counter, unless it is bare.
    pub counter: Option<u32>,
    /// What it carries.
    pub role: Role,
    /// Whether it was sealed.
    pub sealed: bool,
    /// Whether it is a catalog or part of a keyframe that the decoder does not have.
    pub new_context: bool,
    /// Whether it came earlier, and had to wait for its catalog or keyframe.
    pub was_held: bool,
    /// For how many milliseconds it has waited.
    pub waited_millis: u32,
}

/// Which records a [`Gap`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing<'a> {
    /// Samples of one device, or of any.
    Samples(Option<Description<'a>>),
    /// Control records.
    Records,
    /// Compile entries.
    Compilations,
}

/// A run of records that were sent and have not arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap<'a> {
    /// Their kind.
    pub missing: Missing<'a>,
    /// Their exact number.
    pub records: u32,
    /// The time of the last record before them, if one arrived.
    pub after: Option<Millis>,
    /// The time of the first record after them, or else the latest time known of the session.
    pub before: Millis,
}

/// Why a frame was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Rejection<'a> {
    /// The frame failed its check: it is damaged or forged, or its catalog or keyframe never came.
    Unverified,
    /// The frame passed its check, but makes no sense or exceeds a limit.
    Malformed,
    /// The frame is of a kind from a later version.
    Unknown,
    /// The frame was seen before.
    Duplicate,
    /// The frame is a catalog in this later version of the format.
    NewerVersion(u8),
    /// The frame is not sealed, and only sealed frames are trusted.
    Unsealed,
    /// The frame is a sealed catalog that claims this node, for which there is no key.
    NoKey(&'a str),
    /// The frame is a sealed catalog that claims this node, and none of that node's keys opens it.
    WrongKey(&'a str),
}

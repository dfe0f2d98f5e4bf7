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

    /// A catalog, also one that was seen before.
    fn catalog(&mut self, catalog: &Catalog<'_>) {}

    /// One sample, with a value for each of the device's metrics.
    fn sample(
        &mut self,
        origin: &Origin<'_>,
        device: Description<'_>,
        at: Millis,
        values: &[Value],
    ) {
    }

    /// One control record.
    fn record(&mut self, origin: &Origin<'_>, at: Millis, record: &Record<'_>) {}

    /// One encoded `xla.CompilationLogEntry`.
    fn compilation(&mut self, origin: &Origin<'_>, at: Option<Millis>, entry: &[u8]) {}

    /// Records that were sent and have not arrived.
    fn gap(&mut self, origin: &Origin<'_>, gap: &Gap<'_>) {}

    /// Records that were just delivered after all, although a gap had reported them.
    fn recovered(&mut self, origin: &Origin<'_>, records: u32) {}

    /// A session is forgotten. Unless it `closed`, records after `last` may be missing.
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
    /// The time of the first record behind them, or the session's latest.
    pub before: Millis,
}

/// Why a frame was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Rejection<'a> {
    /// It failed its check: it is damaged or forged, or its catalog or keyframe never came.
    Unverified,
    /// It passed its check, but makes no sense or exceeds a limit.
    Malformed,
    /// It is of a kind from a later version.
    Unknown,
    /// It was seen before.
    Duplicate,
    /// It is a catalog in this later version of the format.
    NewerVersion(u8),
    /// It is not sealed, and only sealed frames are trusted.
    Unsealed,
    /// It is a sealed catalog that claims this node, for which there is no key.
    NoKey(&'a str),
    /// It is a sealed catalog that claims this node, and none of that node's keys opens it.
    WrongKey(&'a str),
}

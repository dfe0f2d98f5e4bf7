//! Recognising the usual protobuf encoding of an entry's fields, and writing it again.
//!
//! A field is recognised only if writing its parts gives the same bytes.

use crate::wire::cursor::{Put, Reader};

pub(super) const TIMESTAMP: u8 = 0x0A;
pub(super) const STAGE: u8 = 0x10;
pub(super) const DURATION: u8 = 0x1A;
pub(super) const TASK_INDEX: u8 = 0x20;
pub(super) const PASS: u8 = 0x2A;
pub(super) const MODULE_IDS: u8 = 0x32;

pub(super) const FIRST_VARINT: u8 = 0x08;
pub(super) const SECOND_VARINT: u8 = 0x10;
pub(super) const PASS_NAME: u8 = 0x12;
pub(super) const PASS_DURATION: u8 = 0x1A;
const PASS_CUSTOM: u8 = 0x22;
pub(super) const PASS_METRIC: u8 = 0x2A;
pub(super) const METRIC_KEY: u8 = 0x0A;

const NANOS: u64 = 1_000_000_000;
/// Most bytes in a name that goes into the dictionary.
pub(super) const MAX_WORD: usize = 255;

/// Where a decoded entry goes. The encoder's only counts.
pub(crate) trait Output: Put {
    fn len(&self) -> usize;

    /// Puts the length of all that follows `start` in front of it. One byte was left for that.
    fn close(&mut self, start: usize);

    /// Whether more was put than an entry can hold.
    fn is_full(&self) -> bool;

    /// Starts a length-delimited field, to be ended by [`Self::close`].
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn open(&mut self, tag: u8) -> usize {
        self.put_all(&[tag, 0]);
        self.len()
    }

    /// Writes a varint field unless it is zero, as proto3 does.
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn put_nonzero(&mut self, tag: u8, value: u64) {
        if value != 0 {
            self.put(tag);
            self.put_varint(value);
        }
    }

    /// Writes a Duration or a Timestamp.
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn put_time(&mut self, tag: u8, nanos: u64) {
        let start = self.open(tag);
        self.put_nonzero(FIRST_VARINT, nanos / NANOS);
        self.put_nonzero(SECOND_VARINT, nanos % NANOS);
        self.close(start);
    }
}

/// One top-level field.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field<'a> {
    Timestamp(u64),
    Stage(u64),
    Duration(u64),
    TaskIndex(u64),
    Pass(Pass<'a>),
    /// `module_ids` with a single id.
    ModuleId(u64),
}

/// A `PassMetrics`, split into the parts that have models. An empty part is absent.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pass<'a> {
    pub module: u64,
    pub name: &'a [u8],
    pub nanos: Option<u64>,
    /// The whole `custom_metrics` field.
    pub custom: &'a [u8],
    /// `kv_metrics` fields, and whatever follows them.
    pub rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Runs `read` on what follows `tag`, and stays put unless that succeeds.
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn field<T>(&mut self, tag: u8, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = ahead.byte().filter(|&found| found == tag).and_then(|_| read(&mut ahead))?;
        *self = ahead;
        Some(value)
    }

    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn nonzero(&mut self, tag: u8) -> u64 {
        let [first, rest @ ..] = self.0 else { return 0 };
        let mut ahead = Reader(rest);
        let value = if *first == tag { ahead.varint().unwrap_or(0) } else { 0 };
        if value != 0 {
            *self = ahead;
        }
        value
    }

    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn word(&mut self, tag: u8) -> &'a [u8] {
        let fits = |word: &&[u8]| is_word(word);
        self.field(tag, |reader| reader.bytes().filter(fits)).unwrap_or_default()
    }

    /// A Duration or Timestamp from 0 up to the year 2262, in nanoseconds.
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn time(&mut self) -> Option<u64> {
        let mut inner = Reader(self.bytes()?);
        let (seconds, nanos) = (inner.nonzero(FIRST_VARINT), inner.nonzero(SECOND_VARINT));
        let usual = inner.0.is_empty() && nanos < NANOS && seconds < i64::MAX as u64 / NANOS;
        usual.then(|| seconds * NANOS + nanos)
    }

    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    fn pass(&mut self) -> Option<Pass<'a>> {
        let mut inner = Reader(self.bytes()?);
        let (module, name) = (inner.nonzero(FIRST_VARINT), inner.word(PASS_NAME));
        let nanos = inner.field(PASS_DURATION, Self::time);
        let mut before = inner;
        inner.field(PASS_CUSTOM, Self::bytes);
        let custom = before.take(before.0.len() - inner.0.len())?;
        Some(Pass { module, name, nanos, custom, rest: inner.0 })
    }

    /// The next `kv_metrics` field of a pass.
    pub(super) fn metric(&mut self) -> Option<(&'a [u8], u64)> {
        self.field(PASS_METRIC, |reader| {
            let mut inner = Reader(reader.bytes()?);
            let metric = (inner.word(METRIC_KEY), inner.nonzero(SECOND_VARINT));
            inner.0.is_empty().then_some(metric)
        })
    }

    /// The next top-level field, if it has a model.
    #[cfg_attr(not(any(target_os = "none", emberwire_small)), inline(always))]
    pub(super) fn modelled(&mut self) -> Option<Field<'a>> {
        let tag = *self.0.first()?;
        self.field(tag, |reader| match tag {
            PASS => reader.pass().map(Field::Pass),
            TIMESTAMP => reader.time().map(Field::Timestamp),
            DURATION => reader.time().map(Field::Duration),
            STAGE => reader.varint().map(Field::Stage),
            TASK_INDEX => reader.varint().map(Field::TaskIndex),
            MODULE_IDS => {
                let mut ids = Reader(reader.bytes()?);
                ids.varint().filter(|_| ids.0.is_empty()).map(Field::ModuleId)
            }
            _ => None,
        })
    }

    /// Everything up to the next field that has a model. Bytes that are no field run to the end.
    #[inline(never)]
    pub(super) fn unmodelled(&mut self) -> &'a [u8] {
        let mut start = *self;
        while !self.0.is_empty() && { *self }.modelled().is_none() {
            let skipped = self.varint().and_then(|tag| match tag & 7 {
                0 => self.varint().map(drop),
                1 => self.take(8).map(drop),
                2 => self.bytes().map(drop),
                5 => self.take(4).map(drop),
                _ => None,
            });
            if skipped.is_none() {
                self.0 = &[];
            }
        }
        start.take(start.0.len() - self.0.len()).unwrap_or_default()
    }
}

/// Whether the dictionary can hold this. It ends its words with a zero.
#[inline]
pub(super) fn is_word(bytes: &[u8]) -> bool {
    // Eight bytes at a time, with the last eight overlapping: a fifth of what `contains` takes.
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let zeros = |eight: &[u8; 8]| {
        let word = u64::from_ne_bytes(*eight);
        word.wrapping_sub(ONES) & !word & ONES << 7
    };
    let has_zero = match bytes.last_chunk() {
        Some(last) => {
            bytes.as_chunks().0.iter().fold(zeros(last), |all, eight| all | zeros(eight)) != 0
        }
        None => bytes.contains(&0),
    };
    (1..=MAX_WORD).contains(&bytes.len()) && !has_zero
}

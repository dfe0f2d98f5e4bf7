//! Recognising the usual protobuf encoding of an entry's fields, and writing it again.
//!
//! A field is recognised only if writing its parts gives the same bytes.

use crate::wire::cursor::{Put, Reader};

/// The protobuf field tags, each a field number and a wire type, of a `CompilationLogEntry`.
pub(super) const TIMESTAMP: u8 = 0x0A;
pub(super) const STAGE: u8 = 0x10;
pub(super) const DURATION: u8 = 0x1A;
pub(super) const TASK_INDEX: u8 = 0x20;
pub(super) const PASS: u8 = 0x2A;
pub(super) const MODULE_IDS: u8 = 0x32;

/// The field tags of the messages within an entry.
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

/// Where the model writes the protobuf bytes of an entry. The encoder's output only counts them.
pub(crate) trait Output: Put {
    fn len(&self) -> usize;

    /// Ends a length-delimited field by filling in the length of all that follows `start`.
    fn close(&mut self, start: usize);

    /// Whether more was put than an entry can hold.
    fn is_full(&self) -> bool;

    /// Starts a length-delimited field, to be ended by [`Self::close`].
    #[inline]
    fn open(&mut self, field_tag: u8) -> usize {
        self.put_all(&[field_tag, 0]);
        self.len()
    }

    /// Writes a varint field unless it is zero, as proto3 does.
    #[inline]
    fn put_nonzero(&mut self, field_tag: u8, value: u64) {
        if value != 0 {
            self.put(field_tag);
            self.put_varint(value);
        }
    }

    /// Writes a Duration or a Timestamp.
    #[inline]
    fn put_time(&mut self, field_tag: u8, nanos: u64) {
        let start = self.open(field_tag);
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
    /// Runs `read` on what follows `field_tag`. The reader advances only if that succeeds.
    #[inline]
    fn field<T>(&mut self, field_tag: u8, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value =
            ahead.byte().filter(|&found| found == field_tag).and_then(|_| read(&mut ahead))?;
        *self = ahead;
        Some(value)
    }

    #[inline]
    fn nonzero(&mut self, field_tag: u8) -> u64 {
        let [first, rest @ ..] = self.0 else { return 0 };
        let mut ahead = Reader(rest);
        let value = if *first == field_tag { ahead.varint().unwrap_or(0) } else { 0 };
        if value != 0 {
            *self = ahead;
        }
        value
    }

    #[inline]
    fn word(&mut self, field_tag: u8) -> &'a [u8] {
        let fits = |word: &&[u8]| is_word(word);
        self.field(field_tag, |reader| reader.bytes().filter(fits)).unwrap_or_default()
    }

    /// A Duration or Timestamp from 0 up to the year 2262, in nanoseconds.
    #[inline]
    fn time(&mut self) -> Option<u64> {
        let mut inner = Reader(self.bytes()?);
        let (seconds, nanos) = (inner.nonzero(FIRST_VARINT), inner.nonzero(SECOND_VARINT));
        let usual = inner.0.is_empty() && nanos < NANOS && seconds < i64::MAX as u64 / NANOS;
        usual.then(|| seconds * NANOS + nanos)
    }

    #[inline]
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
    #[inline]
    pub(super) fn modelled(&mut self) -> Option<Field<'a>> {
        let field_tag = *self.0.first()?;
        self.field(field_tag, |reader| match field_tag {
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

    /// Takes everything up to the next field that has a model, or to the end if the bytes are not
    /// valid protobuf.
    pub(super) fn unmodelled(&mut self) -> &'a [u8] {
        let mut start = *self;
        while !self.0.is_empty() && { *self }.modelled().is_none() {
            let skipped = self.varint().and_then(|field_tag| match field_tag & 7 {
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

/// Whether the dictionary can hold these bytes as a word. It ends each word with a zero, so a word
/// cannot contain one.
#[inline]
pub(super) fn is_word(bytes: &[u8]) -> bool {
    (1..=MAX_WORD).contains(&bytes.len()) && !bytes.contains(&0)
}

//! Driving the model over one entry, in each direction.

use super::MAX_ENTRY;
use super::model::{LogModel, Op};
use super::proto::{self, Field, Output, Pass};
use crate::coder::Coder;
use crate::coder::decode::RangeDecoder;
use crate::coder::encode::RangeEncoder;
use crate::memory::Buffer;
use crate::time::Millis;
use crate::wire::cursor::{Put, Reader, Writer};

/// One `xla.CompilationLogEntry` that is being encoded, a few fields at a time.
pub struct Entry<'a, 'c> {
    model: &'a mut LogModel,
    coder: &'a mut RangeEncoder<'c, dyn Put + 'c>,
    size: SizeCounter,
}

impl Entry<'_, '_> {
    /// Appends encoded fields: a whole entry, or any part of one. Any bytes come back unchanged,
    /// and whole fields cost the least.
    pub fn fields(&mut self, bytes: &[u8]) {
        let mut reader = Reader(bytes);
        while !reader.0.is_empty() && !self.size.is_full() {
            match reader.modelled() {
                Some(field) => self.field(&field),
                None => self.text(reader.unmodelled()),
            }
        }
    }

    /// Appends the entry's `stage`: 1 is end to end, 2 graph passes, 3 code generation, and 4
    /// back-end passes.
    pub fn stage(&mut self, stage: u8) {
        self.field(&Field::Stage(stage.into()));
    }

    /// Appends the entry's `duration`.
    pub fn duration(&mut self, nanos: u64) {
        self.field(&Field::Duration(nanos));
    }

    /// Appends one `pass_metrics`. The name ends at its first NUL, or within 255 bytes.
    pub fn pass(&mut self, module_id: u64, name: &str, nanos: u64) {
        let fits = |&(at, letter): &(usize, char)| {
            letter != '\0' && at + letter.len_utf8() <= proto::MAX_WORD
        };
        let len = name.char_indices().take_while(fits).map(|(_, letter)| letter.len_utf8()).sum();
        let name = name.as_bytes().get(..len).unwrap_or_default();
        self.field(&Field::Pass(Pass {
            module: module_id,
            name,
            nanos: Some(nanos),
            ..Pass::default()
        }));
    }

    fn field(&mut self, field: &Field<'_>) {
        let (op, unbounded) = match field {
            Field::Timestamp(_) => (Op::Timestamp, 0),
            Field::Stage(_) => (Op::Stage, 0),
            Field::Duration(_) => (Op::Duration, 0),
            Field::TaskIndex(_) => (Op::TaskIndex, 0),
            Field::Pass(pass) => (Op::Pass, pass.custom.len() + pass.rest.len()),
            Field::ModuleId(_) => (Op::ModuleId, 0),
        };
        if self.size.admits(unbounded) {
            self.model.code_op(self.coder, op);
            self.model.code_field(self.coder, field, &mut self.size);
        }
    }

    fn text(&mut self, bytes: &[u8]) {
        if self.size.admits(bytes.len()) {
            self.model.code_op(self.coder, Op::Text);
            self.model.code_text(self.coder, bytes, &mut self.size);
        }
    }
}

/// The result of encoding an entry.
pub(crate) struct Encoded {
    /// The entry's size before coding.
    pub len: usize,
    /// Whether all of it was coded. An entry that grows too large is withdrawn.
    pub whole: bool,
}

/// Codes one entry, whose fields `write` supplies.
pub(crate) fn encode_entry<'c>(
    model: &mut LogModel,
    coder: &mut RangeEncoder<'c, dyn Put + 'c>,
    at: Option<Millis>,
    write: impl FnOnce(&mut Entry<'_, '_>),
) -> Encoded {
    model.code_time(coder, at);
    let mut entry = Entry { model, coder, size: SizeCounter { len: 0, refused: false } };
    write(&mut entry);
    let SizeCounter { len, refused } = entry.size;
    let whole = !refused && len <= MAX_ENTRY;
    model.code_op(coder, if whole { Op::End } else { Op::Abort });
    Encoded { len, whole }
}

/// The result of decoding an entry.
pub(crate) struct Decoded {
    pub at: Option<Millis>,
    pub len: usize,
    /// Whether the buffer holds the whole entry. Even if it does not, the next entry can be
    /// decoded.
    pub whole: bool,
}

/// Decodes one entry into `buffer`. Returns `None` if the input is malformed.
pub(crate) fn decode_entry(
    model: &mut LogModel,
    coder: &mut RangeDecoder<'_>,
    buffer: &mut impl Buffer,
) -> Option<Decoded> {
    buffer.clear();
    let at = model.code_time(coder, None);
    let mut out = EntryBuffer { buffer, len: 0 };
    while !out.is_full() && !coder.is_exhausted() {
        let field = match model.code_op(coder, Op::End) {
            op @ (Op::End | Op::Abort) => {
                let whole = op == Op::End && out.len == out.buffer.len() && out.len <= MAX_ENTRY;
                return Some(Decoded { at, len: out.len, whole });
            }
            Op::Text => {
                model.code_text(coder, &[], &mut out);
                continue;
            }
            Op::Timestamp => Field::Timestamp(0),
            Op::Stage => Field::Stage(0),
            Op::Duration => Field::Duration(0),
            Op::TaskIndex => Field::TaskIndex(0),
            Op::Pass => Field::Pass(Pass::default()),
            Op::ModuleId => Field::ModuleId(0),
        };
        model.code_field(coder, &field, &mut out);
    }
    None
}

/// The encoder stops within one field of [`MAX_ENTRY`], so only malformed input decodes to more
/// than this.
const MAX_DECODED: usize = MAX_ENTRY + 1024;

/// How many bytes the varint of a length takes beyond its first.
fn extra_length(len: usize) -> usize {
    (len | 1).ilog2() as usize / 7
}

/// The encoder's [`Output`], which only counts the bytes that the decoder will produce.
struct SizeCounter {
    len: usize,
    refused: bool,
}

impl SizeCounter {
    /// Whether a field may still be coded whose parts of unlimited length have this many bytes.
    /// Once one field is refused, all later ones are too.
    fn admits(&mut self, bytes: usize) -> bool {
        self.refused |= self.len.saturating_add(bytes) > MAX_ENTRY;
        !self.refused
    }
}

impl Put for SizeCounter {
    #[inline]
    fn put(&mut self, _: u8) {
        self.len += 1;
    }

    #[inline]
    fn put_all(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
    }

    #[inline]
    fn put_varint(&mut self, value: u64) {
        self.len += 1 + (value | 1).ilog2() as usize / 7;
    }
}

impl Output for SizeCounter {
    #[inline]
    fn put_nonzero(&mut self, _: u8, value: u64) {
        self.len += if value == 0 { 0 } else { 2 + (value | 1).ilog2() as usize / 7 };
    }

    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn close(&mut self, start: usize) {
        self.len += extra_length(self.len - start);
    }

    fn is_full(&self) -> bool {
        self.refused
    }
}

/// The decoder's [`Output`]. Once the buffer has overflowed, it only counts.
struct EntryBuffer<'a, B> {
    buffer: &'a mut B,
    len: usize,
}

impl<B: Buffer> Put for EntryBuffer<'_, B> {
    #[inline]
    fn put(&mut self, byte: u8) {
        self.put_all(&[byte]);
    }

    #[inline]
    fn put_all(&mut self, bytes: &[u8]) {
        if self.len == self.buffer.len() {
            self.buffer.append(bytes);
        }
        self.len += bytes.len();
    }
}

impl<B: Buffer> Output for EntryBuffer<'_, B> {
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn close(&mut self, start: usize) {
        let (end, extra) = (self.len, extra_length(self.len - start));
        for _ in 0..extra {
            self.put(0);
        }
        if self.len == self.buffer.len() {
            if extra > 0 {
                self.buffer.copy_within(start..end, start + extra);
            }
            Writer::resume(self.buffer, start - 1).put_varint((end - start) as u64);
        }
    }

    fn is_full(&self) -> bool {
        self.len > MAX_DECODED
    }
}

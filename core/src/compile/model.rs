//! The model of an entry's fields, shared by encoder and decoder.

use super::adaptive::{LIVELY, Number, Running, STEADY, SettlingBit};
use super::duration::{Durations, Mean};
use super::metrics::{KvMetrics, Vocabulary};
use super::names::{Dictionary, Guesses, Lookup, LookupModel, NO_WORD, WordId};
use super::proto::{self, Field, Output, Pass};
use super::text::{Snippet, Text};
use crate::coder::Coder;
use crate::time::Millis;
use crate::wire::cursor::Reader;

/// How many positions in a pipeline are told apart. A position is a hash of the three pass names
/// before it.
const SLOTS: usize = 1024;

/// What comes next in an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    End,
    Timestamp,
    Stage,
    Duration,
    TaskIndex,
    Pass,
    ModuleId,
    /// Bytes that have no other model.
    Text,
    /// The entry outgrew its limit, and is withdrawn.
    Abort,
}

impl Op {
    const ALL: [Self; 9] = [
        Self::End,
        Self::Timestamp,
        Self::Stage,
        Self::Duration,
        Self::TaskIndex,
        Self::Pass,
        Self::ModuleId,
        Self::Text,
        Self::Abort,
    ];
}

/// The two ops that last followed one op, the latest first.
#[derive(Clone, Copy, Debug)]
struct NextOps {
    ops: [Op; 2],
    models: [SettlingBit; 2],
}

/// All that the coder has learnt from the entries of one segment. It takes about 12 KiB.
pub(crate) struct LogModel {
    text: Text,
    dictionary: Dictionary,
    durations: Durations,
    metrics: KvMetrics,
    /// For each position, the pass that last stood there and its mean duration there.
    slots: [(WordId, Mean); SLOTS],
    /// For each word, the one that last followed it.
    successors: [WordId; 256],
    /// For each pass name, its mean duration at any position.
    means: [Mean; 256],
    /// The lookup models, by how the last name was found and by whether both guesses agree.
    lookups: [[LookupModel; 2]; 4],
    next_ops: [NextOps; Op::ALL.len()],
    /// The last text of each use: top-level fields, custom metrics, and a pass's unknown fields.
    snippets: [Snippet; 3],
    timed: SettlingBit,
    time: Running,
    timestamp: Running,
    module: Running,
    task_index: Running,
    stage: Number,
    duration: Number,
    /// Whether a pass has the same module and the same parts as the last one.
    usual: SettlingBit,
    /// Whether fields follow a pass's metrics.
    unknown: SettlingBit,
    last_parts: u8,
    last_nanos: u64,
    /// The ids of the last three pass names, one to a byte.
    recent: u32,
    last_found: Lookup,
    last_op: Op,
}

/// The flags that say which parts a pass has.
const HAS_NAME: u8 = 1;
const HAS_DURATION: u8 = 2;
const HAS_CUSTOM: u8 = 4;
const HAS_REST: u8 = 8;

impl LogModel {
    /// The model at the start of a segment.
    pub const NEW: Self = Self {
        text: Text::NEW,
        dictionary: Dictionary::NEW,
        durations: Durations::NEW,
        metrics: KvMetrics::NEW,
        slots: [(NO_WORD, 0); SLOTS],
        successors: [NO_WORD; 256],
        means: [0; 256],
        lookups: [[LookupModel::NEW; 2]; 4],
        next_ops: [NextOps { ops: [Op::End; 2], models: [SettlingBit::NEW; 2] }; Op::ALL.len()],
        snippets: [Snippet::NEW; 3],
        timed: SettlingBit::NEW,
        time: Running::NEW,
        timestamp: Running::NEW,
        module: Running::NEW,
        task_index: Running::NEW,
        stage: Number::NEW,
        duration: Number::NEW,
        usual: SettlingBit::NEW,
        unknown: SettlingBit::NEW,
        last_parts: 0,
        last_nanos: 0,
        recent: 0,
        last_found: Lookup::FirstGuess,
        last_op: Op::End,
    };

    /// Whether the dictionary is full of words that are no longer used.
    pub fn is_stale(&self) -> bool {
        self.dictionary.is_stale()
    }

    /// Codes when an entry was recorded, if that is known apart from its own timestamp.
    pub(super) fn code_time(
        &mut self,
        coder: &mut impl Coder,
        at: Option<Millis>,
    ) -> Option<Millis> {
        self.recent = 0;
        let timed = coder.bit(&mut self.timed, STEADY, at.is_some());
        timed.then(|| Millis(self.time.code(coder, at.unwrap_or_default().0)))
    }

    #[inline]
    pub(super) fn code_op(&mut self, coder: &mut impl Coder, op: Op) -> Op {
        let NextOps { ops: [latest, earlier], models } = &mut self.next_ops[self.last_op as usize];
        if !coder.bit(&mut models[0], STEADY, op == *latest) {
            if !coder.bit(&mut models[1], LIVELY, op == *earlier) {
                *earlier =
                    Op::ALL.get(coder.plain(4, op as u32) as usize).copied().unwrap_or(Op::Abort);
            }
            // A run of passes has ended. In the next run, another pass is again the likeliest op.
            if *latest == Op::Pass && self.last_op == Op::Pass {
                self.last_op = *earlier;
                return *earlier;
            }
            core::mem::swap(latest, earlier);
        }
        self.last_op = *latest;
        *latest
    }

    /// Codes the content of the field that `op` announced, and writes the field.
    #[inline]
    pub(super) fn code_field(
        &mut self,
        coder: &mut impl Coder,
        field: &Field<'_>,
        out: &mut impl Output,
    ) {
        match *field {
            Field::Pass(ref pass) => self.code_pass(coder, pass, out),
            Field::Timestamp(nanos) => {
                out.put_time(proto::TIMESTAMP, self.timestamp.code(coder, nanos as i64) as u64)
            }
            Field::Duration(nanos) => {
                out.put_time(proto::DURATION, self.duration.code(coder, nanos as i64) as u64)
            }
            Field::Stage(stage) => {
                out.put(proto::STAGE);
                out.put_varint(self.stage.code(coder, stage as i64) as u64);
            }
            Field::TaskIndex(index) => {
                out.put(proto::TASK_INDEX);
                out.put_varint(self.task_index.code(coder, index as i64) as u64);
            }
            Field::ModuleId(id) => {
                let start = out.open(proto::MODULE_IDS);
                out.put_varint(self.module.code(coder, id as i64) as u64);
                out.close(start);
            }
        }
    }

    pub(super) fn code_text(
        &mut self,
        coder: &mut impl Coder,
        bytes: &[u8],
        out: &mut impl Output,
    ) {
        self.text.code_bytes(coder, &mut self.snippets[0], bytes, out);
    }

    #[inline]
    fn code_pass(&mut self, coder: &mut impl Coder, pass: &Pass<'_>, out: &mut impl Output) {
        let flag = |bit, present| if present { bit } else { 0 };
        let parts = flag(HAS_NAME, !pass.name.is_empty())
            | flag(HAS_DURATION, pass.nanos.is_some())
            | flag(HAS_CUSTOM, !pass.custom.is_empty())
            // This flag stays set, because the model of metrics is better at predicting which
            // passes have none.
            | flag(HAS_REST, !pass.rest.is_empty() || self.last_parts & HAS_REST != 0);
        let usual = parts == self.last_parts && pass.module as i64 == self.module.last;
        if !coder.bit(&mut self.usual, STEADY, usual) {
            if coder.plain(1, (parts != self.last_parts).into()) == 1 {
                self.last_parts = coder.plain(4, parts.into()) as u8;
            }
            self.module.code(coder, pass.module as i64);
        }
        let parts = self.last_parts;

        let start = out.open(proto::PASS);
        out.put_nonzero(proto::FIRST_VARINT, self.module.last as u64);
        let slot = (self.recent.wrapping_mul(0x9E37_79B1) >> 16) as usize % SLOTS;
        let name = if parts & HAS_NAME == 0 {
            NO_WORD
        } else {
            self.code_name(coder, slot, pass.name, out)
        };
        let last_nanos = self.last_nanos;
        if parts & HAS_DURATION != 0 {
            let (here, anywhere) = (&mut self.slots[slot].1, &mut self.means[usize::from(name)]);
            self.last_nanos = self.durations.code(coder, here, anywhere, pass.nanos.unwrap_or(0));
            out.put_time(proto::PASS_DURATION, self.last_nanos);
        }
        if parts & HAS_CUSTOM != 0 {
            self.text.code_bytes(coder, &mut self.snippets[1], pass.custom, out);
        }
        if parts & HAS_REST != 0 {
            self.code_rest(coder, name, last_nanos, Reader(pass.rest), out);
        }
        out.close(start);
    }

    #[inline]
    fn code_name(
        &mut self,
        coder: &mut impl Coder,
        slot: usize,
        name: &[u8],
        out: &mut impl Output,
    ) -> WordId {
        let (here, mean) = &mut self.slots[slot % SLOTS];
        let successor = &mut self.successors[usize::from(self.recent as u8)];
        let model = &mut self.lookups[self.last_found as usize][usize::from(*here == *successor)];
        let guesses = Guesses { model, first: *here, second: *successor };
        let start = out.open(proto::PASS_NAME);
        let (id, found) = self.dictionary.code(coder, &mut self.text, guesses, name, out);
        out.close(start);
        if id != *here {
            (*here, *mean) = (id, 0);
        }
        *successor = id;
        self.last_found = found;
        self.recent = (self.recent << 8 | u32::from(id)) & 0xFF_FFFF;
        id
    }

    fn code_rest(
        &mut self,
        coder: &mut impl Coder,
        name: WordId,
        last_nanos: u64,
        mut rest: Reader<'_>,
        out: &mut impl Output,
    ) {
        let words = Vocabulary {
            dictionary: &mut self.dictionary,
            text: &mut self.text,
            successors: &mut self.successors,
        };
        self.metrics.code(coder, words, name, last_nanos, &mut rest, out);
        if coder.bit(&mut self.unknown, STEADY, !rest.0.is_empty()) {
            self.text.code_bytes(coder, &mut self.snippets[2], rest.0, out);
        }
    }
}

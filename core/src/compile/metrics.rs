//! The model of a pass's `kv_metrics`.

use super::adaptive::{Number, STEADY, SettlingBit};
use super::names::{Dictionary, Guesses, LookupModel, NO_WORD, WordId};
use super::proto::{METRIC_KEY, Output, PASS_METRIC, SECOND_VARINT};
use super::text::Text;
use crate::coder::Coder;
use crate::wire::cursor::Reader;

/// How many keys have a model of their own. Further keys share these models.
const SERIES: usize = 8;

/// What is known about the values under one key.
#[derive(Clone, Copy, Debug)]
struct Series {
    value: i64,
    miss: Number,
    /// Which guess was taken last: zero, the last value, or a start time that has moved on by the
    /// last pass's duration.
    guess: u8,
    /// For each last guess, the models of whether the next guess is other than zero, and of whether
    /// it is the start time.
    guesses: [[SettlingBit; 2]; 3],
}

/// Which metrics a pass had last time.
#[derive(Clone, Copy, Debug)]
struct KeyPattern {
    first_key: WordId,
    /// One more than their number, or 0 before the pass has had any.
    end: u8,
}

pub(super) struct KvMetrics {
    series: [Series; SERIES],
    /// The pattern of each pass, by its name. The entry for no name also holds the pattern of the
    /// latest pass.
    patterns: [KeyPattern; 256],
    /// Whether another metric follows, given whether one followed at this point last time.
    more: [SettlingBit; 2],
    keyed: SettlingBit,
    lookups: LookupModel,
}

/// What the metrics share with the rest of the model.
pub(super) struct Vocabulary<'a> {
    pub dictionary: &'a mut Dictionary,
    pub text: &'a mut Text,
    pub successors: &'a mut [WordId; 256],
}

impl KvMetrics {
    pub const NEW: Self = Self {
        series: [Series {
            value: 0,
            miss: Number::NEW,
            guess: 0,
            guesses: [[SettlingBit::NEW; 2]; 3],
        }; SERIES],
        patterns: [KeyPattern { first_key: NO_WORD, end: 0 }; 256],
        more: [SettlingBit::NEW; 2],
        keyed: SettlingBit::NEW,
        lookups: LookupModel::NEW,
    };

    /// Codes the metrics at the front of `fields`, and leaves the rest there.
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        words: Vocabulary<'_>,
        name: WordId,
        last_nanos: u64,
        fields: &mut Reader<'_>,
        out: &mut impl Output,
    ) {
        let known = self.patterns[usize::from(name)];
        let before = if known.end == 0 { self.patterns[0] } else { known };
        let (mut pattern, mut key) = (KeyPattern { end: 1, ..before }, NO_WORD);
        while !out.is_full() && !coder.is_exhausted() {
            let metric = fields.metric();
            let more = &mut self.more[usize::from(pattern.end < before.end)];
            if !coder.bit(more, STEADY, metric.is_some()) {
                break;
            }
            let (word, value) = metric.unwrap_or_default();
            let start = out.open(PASS_METRIC);
            if coder.bit(&mut self.keyed, STEADY, !word.is_empty()) {
                let guess = match pattern.end {
                    1 => &mut pattern.first_key,
                    _ => &mut words.successors[usize::from(key)],
                };
                let start = out.open(METRIC_KEY);
                let guesses = Guesses { model: &mut self.lookups, first: *guess, second: NO_WORD };
                (key, _) = words.dictionary.code(coder, words.text, guesses, word, out);
                out.close(start);
                *guess = key;
            }
            let series = &mut self.series[usize::from(key) % SERIES];
            let value = series.code(coder, last_nanos as i64, value as i64);
            out.put_nonzero(SECOND_VARINT, value as u64);
            out.close(start);
            pattern.end = pattern.end.saturating_add(1);
        }
        (self.patterns[usize::from(name)], self.patterns[0]) = (pattern, pattern);
    }
}

impl Series {
    fn code(&mut self, coder: &mut impl Coder, last_nanos: i64, value: i64) -> i64 {
        let guesses = [0, self.value, self.value.wrapping_add(last_nanos)];
        // The encoder takes the nearest guess, but changes its choice only for a clear gain.
        let cost = |&index: &usize| {
            let miss = value.wrapping_sub(guesses[index % 3]).unsigned_abs();
            64 - miss.leading_zeros() + if index == self.guess.into() { 0 } else { 2 }
        };
        let best = (0..3).min_by_key(cost).unwrap_or(0);
        let [moved, timed] = &mut self.guesses[usize::from(self.guess) % 3];
        self.guess = coder.bit(moved, STEADY, best != 0).into();
        self.guess += u8::from(self.guess == 1 && coder.bit(timed, STEADY, best == 2));
        let guess = guesses[usize::from(self.guess) % 3];
        self.value = guess.wrapping_add(self.miss.code(coder, value.wrapping_sub(guess)));
        self.value
    }
}

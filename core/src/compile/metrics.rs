//! The model of a pass's `kv_metrics`.

use super::names::{Dictionary, NO_WORD, Ways, WordId};
use super::odds::{Number, STEADY, Settling};
use super::proto::{METRIC_KEY, Output, PASS_METRIC, SECOND_VARINT};
use super::text::Text;
use crate::coder::Coder;
use crate::wire::cursor::Reader;

/// Keys that each have a model. Further ones share them.
const SERIES: usize = 8;

/// What is known about the values under one key.
#[derive(Clone, Copy, Debug)]
struct Series {
    value: i64,
    miss: Number,
    /// Which guess was taken last: zero, the last value, or a start time that has moved on by the
    /// last pass's duration.
    guess: u8,
    /// By the last guess: whether this one is not zero, and then whether it is the start time.
    guesses: [[Settling; 2]; 3],
}

/// The metrics that a pass had.
#[derive(Clone, Copy, Debug)]
struct Shape {
    first_key: WordId,
    /// One more than their number, or 0 before the pass has had any.
    end: u8,
}

pub(super) struct Metrics {
    series: [Series; SERIES],
    /// By the pass's name. That of no name also stands for the last pass.
    shapes: [Shape; 256],
    /// Whether another metric follows, by whether one did last time.
    more: [Settling; 2],
    keyed: Settling,
    ways: Ways,
}

/// What the metrics share with the rest of the model.
pub(super) struct Words<'a> {
    pub dictionary: &'a mut Dictionary,
    pub text: &'a mut Text,
    pub successors: &'a mut [WordId; 256],
}

impl Metrics {
    pub const NEW: Self = Self {
        series: [Series { value: 0, miss: Number::NEW, guess: 0, guesses: [[Settling::NEW; 2]; 3] };
            SERIES],
        shapes: [Shape { first_key: NO_WORD, end: 0 }; 256],
        more: [Settling::NEW; 2],
        keyed: Settling::NEW,
        ways: Ways::NEW,
    };

    /// Codes the metrics at the front of `fields`, and leaves the rest there.
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        words: Words<'_>,
        (name, last_nanos): (WordId, u64),
        fields: &mut Reader<'_>,
        out: &mut impl Output,
    ) {
        let known = self.shapes[usize::from(name)];
        let before = if known.end == 0 { self.shapes[0] } else { known };
        let (mut shape, mut key) = (Shape { end: 1, ..before }, NO_WORD);
        while !out.is_full() && !coder.is_dry() {
            let metric = fields.metric();
            let more = &mut self.more[usize::from(shape.end < before.end)];
            if !coder.bit(more, STEADY, metric.is_some()) {
                break;
            }
            let (word, value) = metric.unwrap_or_default();
            let start = out.open(PASS_METRIC);
            if coder.bit(&mut self.keyed, STEADY, !word.is_empty()) {
                let guess = match shape.end {
                    1 => &mut shape.first_key,
                    _ => &mut words.successors[usize::from(key)],
                };
                let start = out.open(METRIC_KEY);
                let guesses = (&mut self.ways, [*guess, NO_WORD]);
                (key, _) = words.dictionary.code(coder, words.text, guesses, word, out);
                out.close(start);
                *guess = key;
            }
            let series = &mut self.series[usize::from(key) % SERIES];
            let value = series.code(coder, last_nanos as i64, value as i64);
            out.put_nonzero(SECOND_VARINT, value as u64);
            out.close(start);
            shape.end = shape.end.saturating_add(1);
        }
        (self.shapes[usize::from(name)], self.shapes[0]) = (shape, shape);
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

//! The model of a pass's `kv_metrics`.

use super::names::{Dictionary, NO_WORD, Ways, WordId};
use super::odds::{LIVELY, Number, STEADY, Settling};
use super::proto::{METRIC_KEY, Output, PASS_METRIC, SECOND_VARINT};
use super::text::Text;
use crate::coder::Coder;
use crate::wire::Reader;

/// Metrics of one pass that each have a model. Further ones share them in turn.
const PLACES: usize = 8;

/// What is known about the metric at one place in a pass's list.
#[derive(Clone, Copy, Debug)]
struct Place {
    value: i64,
    miss: Number,
    present: Settling,
    /// Recent cost of each way to predict the value: as zero, as unchanged, and as a start time
    /// that has moved on by the last pass's duration.
    costs: [u8; 3],
}

pub(super) struct Metrics {
    places: [Place; PLACES],
    /// The first key of the last pass.
    first_key: WordId,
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
        places: [Place { value: 0, miss: Number::NEW, present: Settling::NEW, costs: [0; 3] };
            PLACES],
        first_key: NO_WORD,
        keyed: Settling::NEW,
        ways: Ways::NEW,
    };

    /// Codes the metrics at the front of `fields`, and leaves the rest there.
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        words: Words<'_>,
        last_nanos: u64,
        fields: &mut Reader<'_>,
        out: &mut impl Output,
    ) {
        let mut last_key = NO_WORD;
        for index in 0.. {
            let place = &mut self.places[index % PLACES];
            let metric = fields.metric();
            if !coder.bit(&mut place.present, LIVELY, metric.is_some())
                || out.is_full()
                || coder.is_dry()
            {
                break;
            }
            let (key, value) = metric.unwrap_or_default();
            let start = out.open(PASS_METRIC);
            if coder.bit(&mut self.keyed, STEADY, !key.is_empty()) {
                let guess = if index == 0 {
                    &mut self.first_key
                } else {
                    &mut words.successors[usize::from(last_key)]
                };
                let start = out.open(METRIC_KEY);
                (last_key, _) = words.dictionary.code(
                    coder,
                    words.text,
                    (&mut self.ways, [*guess, NO_WORD]),
                    key,
                    out,
                );
                out.close(start);
                *guess = last_key;
            }
            out.put_nonzero(
                SECOND_VARINT,
                place.code(coder, last_nanos as i64, value as i64) as u64,
            );
            out.close(start);
        }
    }
}

impl Place {
    fn code(&mut self, coder: &mut impl Coder, last_nanos: i64, value: i64) -> i64 {
        let guesses = [0, self.value, self.value.wrapping_add(last_nanos)];
        let cheapest = self.costs.into_iter().zip(guesses).min_by_key(|&(cost, _)| cost);
        let guess = cheapest.map_or(0, |(_, guess)| guess);
        self.value = guess.wrapping_add(self.miss.code(coder, value.wrapping_sub(guess)));
        for (cost, guess) in self.costs.iter_mut().zip(guesses) {
            let bits = u64::BITS - self.value.wrapping_sub(guess).unsigned_abs().leading_zeros();
            *cost = (*cost - cost.div_ceil(8)).saturating_add(bits as u8);
        }
        self.value
    }
}

//! The dictionary of pass names and metric keys.
//!
//! Names recur in a cycle, so a dictionary that evicts would lose each just before it is needed.
//! This one keeps the first that come. Later ones are spelled each time, and cost only themselves.
//! When hardly any of its words recur, the encoder starts a new segment.

use super::odds::{LIVELY, Settling};
use super::proto::Output;
use super::text::Text;
use crate::coder::Coder;

/// A word's place in the dictionary, from 1.
pub(super) type WordId = u8;
/// The empty name, a word that is not in the dictionary, or no guess.
pub(super) const NO_WORD: WordId = 0;

/// How a word was found, from the cheapest way to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    FirstGuess,
    SecondGuess,
    Known,
    Spelled,
}

/// The odds of each way to find a word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ways {
    first: Settling,
    second: Settling,
    known: Settling,
}

impl Ways {
    pub const NEW: Self =
        Self { first: Settling::NEW, second: Settling::NEW, known: Settling::NEW };
}

pub(super) struct Dictionary {
    /// Where each word ends in the pool, and so the next one starts. The last is spare.
    ends: [u16; 257],
    count: u8,
    kept: Settling,
    /// Rises with each word that found no room, and falls faster with each that was found.
    strays: u16,
}

impl Dictionary {
    pub const NEW: Self = Self { ends: [0; 257], count: 0, kept: Settling::NEW, strays: 0 };

    /// Whether so few words are found that a new segment would soon pay for itself.
    pub fn is_stale(&self) -> bool {
        self.strays >= 400
    }

    #[inline]
    fn word<'a>(&self, text: &'a Text, id: WordId) -> &'a [u8] {
        text.word(self.ends[usize::from(id.wrapping_sub(1))], self.ends[usize::from(id)])
    }

    /// Codes a word that is not empty, given up to two guesses.
    #[inline]
    pub fn code<C: Coder>(
        &mut self,
        coder: &mut C,
        text: &mut Text,
        (ways, [first, second]): (&mut Ways, [WordId; 2]),
        word: &[u8],
        out: &mut impl Output,
    ) -> (WordId, Found) {
        let is = |id| C::ENCODES && self.word(text, id) == word;
        let (id, found) = if first != NO_WORD && coder.bit(&mut ways.first, LIVELY, is(first)) {
            (first, Found::FirstGuess)
        } else if second != NO_WORD
            && second != first
            && coder.bit(&mut ways.second, LIVELY, is(second))
        {
            (second, Found::SecondGuess)
        } else {
            let known = if C::ENCODES { self.find(text, word) } else { None };
            if !coder.bit(&mut ways.known, LIVELY, known.is_some()) {
                return (self.spell(coder, text, word, out), Found::Spelled);
            }
            let width = u8::BITS - self.count.leading_zeros();
            (coder.bits(width, known.unwrap_or(0).into()) as u8, Found::Known)
        };
        self.strays = self.strays.saturating_sub(4);
        out.put_all(self.word(text, id));
        (id, found)
    }

    /// Compares lengths first, many at a time where the processor can.
    #[inline(never)]
    fn find(&self, text: &Text, word: &[u8]) -> Option<WordId> {
        const GROUP: usize = 16;
        let (size, count) = (word.len() as u16 + 1, usize::from(self.count));
        (0..count).step_by(GROUP).find_map(|first| {
            let ends = self.ends.get(first..)?.first_chunk::<{ GROUP + 1 }>()?;
            let fits = |at: usize| u16::from(ends[at + 1].wrapping_sub(ends[at]) == size) << at;
            let mut fitting = (0..GROUP).fold(0, |all, at| all | fits(at));
            while fitting != 0 {
                let id = (first + fitting.trailing_zeros() as usize + 1) as WordId;
                if self.word(text, id) == word {
                    return Some(id);
                }
                fitting &= fitting - 1;
            }
            None
        })
    }

    #[inline(never)]
    fn spell(
        &mut self,
        coder: &mut impl Coder,
        text: &mut Text,
        word: &[u8],
        out: &mut impl Output,
    ) -> WordId {
        let keep =
            self.count < u8::MAX && coder.bit(&mut self.kept, LIVELY, text.has_room(word.len()));
        let end = text.code_word(coder, word, keep, out);
        if !keep {
            self.strays = self.strays.saturating_add(1);
            return NO_WORD;
        }
        self.count += 1;
        self.ends[usize::from(self.count)] = end;
        self.count
    }
}

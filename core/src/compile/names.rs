//! The dictionary of pass names and metric keys.
//!
//! Names recur in a cycle, so a dictionary that evicts would lose each just before it is needed.
//! This one keeps the first that come. Later ones are spelled each time, and cost only themselves.
//! When hardly any of its words recur, the encoder starts a new segment.

use super::adaptive::{LIVELY, SettlingBit};
use super::proto::Output;
use super::text::Text;
use crate::coder::Coder;

/// A word's number in the dictionary, from 1.
pub(super) type WordId = u8;
/// The id that stands for the empty name, for a word that is not in the dictionary, and for no
/// guess.
pub(super) const NO_WORD: WordId = 0;

/// How a word was coded, from the cheapest way to the most expensive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    FirstGuess,
    SecondGuess,
    Known,
    Spelled,
}

/// The probability of each kind of [`Lookup`].
#[derive(Clone, Copy, Debug)]
pub(super) struct LookupModel {
    first: SettlingBit,
    second: SettlingBit,
    known: SettlingBit,
}

impl LookupModel {
    pub const NEW: Self =
        Self { first: SettlingBit::NEW, second: SettlingBit::NEW, known: SettlingBit::NEW };
}

/// The words that are most likely to come next, either of which may be [`NO_WORD`].
pub(super) struct Guesses<'a> {
    /// How often such guesses have been right.
    pub model: &'a mut LookupModel,
    pub first: WordId,
    pub second: WordId,
}

pub(super) struct Dictionary {
    /// Where each word ends in the text's pool, which is also where the next one starts. One extra
    /// element lets [`find`](Self::find) read whole groups.
    ends: [u16; 257],
    count: u8,
    /// Whether a spelled word is added to the dictionary.
    kept: SettlingBit,
    /// A score that rises with each word for which there was no room, and falls faster with each
    /// word that was found.
    overflow_score: u16,
}

impl Dictionary {
    pub const NEW: Self =
        Self { ends: [0; 257], count: 0, kept: SettlingBit::NEW, overflow_score: 0 };

    /// Whether so few words are found that a new segment would soon pay for itself.
    pub fn is_stale(&self) -> bool {
        self.overflow_score >= 400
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
        guesses: Guesses<'_>,
        word: &[u8],
        out: &mut impl Output,
    ) -> (WordId, Lookup) {
        let Guesses { model, first, second } = guesses;
        let is = |id| C::ENCODES && self.word(text, id) == word;
        let (id, found) = if first != NO_WORD && coder.bit(&mut model.first, LIVELY, is(first)) {
            (first, Lookup::FirstGuess)
        } else if second != NO_WORD
            && second != first
            && coder.bit(&mut model.second, LIVELY, is(second))
        {
            (second, Lookup::SecondGuess)
        } else {
            let known = if C::ENCODES { self.find(text, word) } else { None };
            if !coder.bit(&mut model.known, LIVELY, known.is_some()) {
                return (self.spell(coder, text, word, out), Lookup::Spelled);
            }
            let width = u8::BITS - self.count.leading_zeros();
            (coder.bits(width, known.unwrap_or(0).into()) as u8, Lookup::Known)
        };
        self.overflow_score = self.overflow_score.saturating_sub(4);
        out.put_all(self.word(text, id));
        (id, found)
    }

    /// Finds a word. It first compares the lengths of a whole group of words, which a compiler can
    /// vectorise.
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
            self.overflow_score = self.overflow_score.saturating_add(1);
            return NO_WORD;
        }
        self.count += 1;
        self.ends[usize::from(self.count)] = end;
        self.count
    }
}

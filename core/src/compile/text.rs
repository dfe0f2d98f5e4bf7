//! The model of text. Each byte is predicted from an earlier position that had the same few bytes
//! before it, and is coded as a literal if that fails.

use super::adaptive::{LIVELY, Number, STEADY, SettlingBit};
use super::proto::{MAX_WORD, Output};
use crate::coder::Coder;

/// The size of the pool, which holds the dictionary's words for the whole segment.
const POOL: usize = 4608;
/// The size of the ring, which holds all other text. The newest text overwrites the oldest.
const RING: usize = 1024;
const POSITIONS: usize = 512;
/// Matches of this length and more share their models.
const LONG: u8 = 15;

/// An earlier piece of text in the ring.
#[derive(Clone, Copy, Debug)]
pub(super) struct Snippet {
    /// How many bytes had been written to the ring before this text.
    start: u32,
    len: u32,
    same: SettlingBit,
    growth: Number,
}

impl Snippet {
    pub const NEW: Self = Self { start: 0, len: 0, same: SettlingBit::NEW, growth: Number::NEW };
}

pub(super) struct Text {
    /// The pool, then the ring.
    store: [u8; POOL + RING],
    /// For each hash of three bytes, the position in the store of the byte that last followed them.
    positions: [u16; POSITIONS],
    /// Whether the predicted byte is right, by the length of the match so far. Words and other text
    /// have separate models.
    matched: [[SettlingBit; LONG as usize + 1]; 2],
    /// A binary tree over bytes below 128, for each class of the byte before. Its unused first
    /// node says whether the byte is below 128.
    literals: [[SettlingBit; 128]; 3],
    pool_len: u16,
    ring_len: u32,
}

/// Where one piece of text is being written, and from where it is being predicted.
struct MatchCursor {
    /// The last four bytes.
    recent: u32,
    source: Option<usize>,
    /// How many bytes the source has matched.
    run: u8,
    word: bool,
}

impl Text {
    pub const NEW: Self = Self {
        store: [0; POOL + RING],
        positions: [0; POSITIONS],
        matched: [[SettlingBit::NEW; LONG as usize + 1]; 2],
        literals: [[SettlingBit::NEW; 128]; 3],
        pool_len: 0,
        ring_len: 0,
    };

    /// The word that starts at `start` and whose zero is just before `end`.
    #[inline]
    pub fn word(&self, start: u16, end: u16) -> &[u8] {
        self.store.get(start.into()..usize::from(end).wrapping_sub(1)).unwrap_or_default()
    }

    /// Whether the pool has room for a word of that length.
    pub fn has_room(&self, len: usize) -> bool {
        usize::from(self.pool_len) + len < POOL
    }

    /// Spells a word into the pool if `keep`, and returns the pool's new length.
    pub fn code_word(
        &mut self,
        coder: &mut impl Coder,
        word: &[u8],
        keep: bool,
        out: &mut impl Output,
    ) -> u16 {
        let mut cursor = MatchCursor { recent: 0, source: None, run: 0, word: true };
        for index in 0..=MAX_WORD {
            let byte = self.code_byte(coder, &mut cursor, word.get(index).copied().unwrap_or(0));
            let position = if keep && self.has_room(0) {
                self.pool_len += 1;
                usize::from(self.pool_len - 1)
            } else {
                self.claim_ring()
            };
            self.remember(&mut cursor, position, byte);
            if byte == 0 {
                break;
            }
            out.put(byte);
        }
        self.pool_len
    }

    /// Codes any bytes, given the `last` text that had the same use.
    pub fn code_bytes<C: Coder>(
        &mut self,
        coder: &mut C,
        last: &mut Snippet,
        bytes: &[u8],
        out: &mut impl Output,
    ) {
        let intact = last.len > 0 && self.ring_len.wrapping_sub(last.start) <= RING as u32;
        if intact {
            let start = last.start as usize;
            let old = (0..last.len as usize)
                .map(|index| self.byte(POOL + start.wrapping_add(index) % RING));
            if coder.bit(
                &mut last.same,
                LIVELY,
                C::ENCODES && old.clone().eq(bytes.iter().copied()),
            ) {
                return old.for_each(|byte| out.put(byte));
            }
        }
        let growth = last.growth.code(coder, bytes.len() as i64 - i64::from(last.len));
        let source = intact.then_some(POOL + last.start as usize % RING);
        let mut cursor = MatchCursor { recent: 0, source, run: LONG / 2, word: false };
        (last.start, last.len) = (self.ring_len, last.len.wrapping_add(growth as u32));
        for index in 0..last.len as usize {
            if out.is_full() || coder.is_exhausted() {
                break;
            }
            let byte = self.code_byte(coder, &mut cursor, bytes.get(index).copied().unwrap_or(0));
            let position = self.claim_ring();
            self.remember(&mut cursor, position, byte);
            out.put(byte);
        }
    }

    #[inline]
    fn byte(&self, position: usize) -> u8 {
        self.store.get(position).copied().unwrap_or(0)
    }

    #[inline]
    fn claim_ring(&mut self) -> usize {
        let position = POOL + self.ring_len as usize % RING;
        self.ring_len = self.ring_len.wrapping_add(1);
        position
    }

    #[inline]
    fn code_byte(&mut self, coder: &mut impl Coder, cursor: &mut MatchCursor, byte: u8) -> u8 {
        let before = cursor.recent as u8;
        if cursor.source.is_none() {
            let position = usize::from(self.positions[slot(cursor.recent)]);
            let agrees = |back: &usize| {
                self.byte(position.wrapping_sub(back + 1)) == (cursor.recent >> (8 * back)) as u8
            };
            cursor.run = (0..4).take_while(agrees).count() as u8;
            cursor.source = (cursor.run >= 2).then_some(position);
        }
        if let Some(position) = cursor.source {
            let predicted = self.byte(position);
            let models =
                &mut self.matched[usize::from(cursor.word)][usize::from(cursor.run & LONG)];
            if coder.bit(models, STEADY, byte == predicted) {
                cursor.source = Some(if position + 1 == POOL + RING { POOL } else { position + 1 });
                cursor.run = (cursor.run + 1).min(LONG);
                return predicted;
            }
            // Text that differs from its source in a field's value tends to agree again after it.
            cursor.source = (!cursor.word && cursor.run >= 4 && position + 1 < POOL + RING)
                .then_some(position + 1);
            cursor.run = 0;
        }
        let class = match before {
            b'a' | b'e' | b'i' | b'o' | b'u' => 0,
            b'A'..=b'Z' | b'b'..=b'z' => 1,
            _ => 2,
        };
        let tree = &mut self.literals[class];
        if !coder.bit(&mut tree[0], STEADY, byte < 128) {
            return 128 | coder.plain(7, (byte & 127).into()) as u8;
        }
        let mut node = 1;
        for shift in (0..7).rev() {
            node = node << 1
                | usize::from(coder.bit(&mut tree[node & 127], LIVELY, byte >> shift & 1 == 1));
        }
        node as u8 & 127
    }

    #[inline]
    fn remember(&mut self, cursor: &mut MatchCursor, position: usize, byte: u8) {
        if let Some(stored) = self.store.get_mut(position) {
            *stored = byte;
        }
        self.positions[slot(cursor.recent)] = position as u16;
        cursor.recent = cursor.recent << 8 | u32::from(byte);
    }
}

#[inline]
fn slot(recent: u32) -> usize {
    ((recent & 0xFF_FFFF).wrapping_mul(0x9E37_79B1) >> 16) as usize % POSITIONS
}

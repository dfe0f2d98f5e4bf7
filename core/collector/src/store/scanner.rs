//! Cutting one segment file into frames, also while it grows.

use std::io;

use emberwire_core::MAX_FRAME;
use emberwire_host::Disk;

use super::segment::Segment;

/// Bytes that are read at once.
const BLOCK: usize = 256 * 1024;

pub(crate) enum Scanned<'a> {
    /// A frame that has not been checked yet.
    Frame(&'a [u8]),
    /// Bytes that cannot be a frame.
    Damaged,
    /// No whole frame is left, for now.
    End,
}

pub(crate) struct Scanner {
    pub segment: Segment,
    /// Nothing from this offset on is read.
    limit: u64,
    buffer: Vec<u8>,
    /// The offset of `buffer` in the file.
    base: u64,
    /// How many bytes of `buffer` have been returned.
    used: usize,
}

impl Scanner {
    /// Reads as much of a segment as there was when it was listed.
    pub fn new(segment: Segment) -> Self {
        Self { limit: segment.size, segment, buffer: Vec::new(), base: 0, used: 0 }
    }

    /// Reads whatever a segment has or gains.
    pub fn growing(segment: Segment) -> Self {
        Self { limit: u64::MAX, ..Self::new(segment) }
    }

    /// The offset behind what was returned last.
    pub fn offset(&self) -> u64 {
        self.base + self.used as u64
    }

    /// Whether the file ends within a frame. Ask after [`Scanned::End`].
    pub fn is_torn(&self) -> bool {
        self.used < self.buffer.len()
    }

    pub fn next(&mut self, disk: &impl Disk) -> io::Result<Scanned<'_>> {
        loop {
            let rest = &self.buffer[self.used..];
            match rest.iter().position(|&byte| byte == 0) {
                Some(0) => self.used += 1,
                Some(len) => {
                    let coded = &mut self.buffer[self.used..self.used + len];
                    self.used += len + 1;
                    return Ok(match cobs::decode_in_place(coded) {
                        Ok(len @ 1..) => Scanned::Frame(&coded[..len]),
                        _ => Scanned::Damaged,
                    });
                }
                None if rest.len() > 2 * MAX_FRAME => {
                    self.used = self.buffer.len();
                    return Ok(Scanned::Damaged);
                }
                None if !self.refill(disk)? => return Ok(Scanned::End),
                None => {}
            }
        }
    }

    fn refill(&mut self, disk: &impl Disk) -> io::Result<bool> {
        self.base = self.offset();
        self.buffer.drain(..std::mem::take(&mut self.used));
        let from = self.base + self.buffer.len() as u64;
        let len = self.limit.saturating_sub(from).min(BLOCK as u64) as usize;
        let block = if len == 0 { Vec::new() } else { disk.read(&self.segment.name, from, len)? };
        self.buffer.extend_from_slice(&block);
        Ok(!block.is_empty())
    }
}

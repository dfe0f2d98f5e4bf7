//! Finding frames in a byte stream that may also carry plain text, such as boot messages.

use core::ops::Range;

use super::MAX_FRAME;

/// The start of a frame can look like text for up to this many bytes.
const MAX_TEXT_LIKE_PREFIX: usize = 16;
/// Text among damaged bytes is reported only in runs of at least this length, which noise rarely
/// produces.
const MIN_TEXT_RUN: usize = 8;
/// Text without a line end, such as a prompt, is reported once it has this length.
const MIN_PROMPT: usize = 4;
/// The buffer holds the longest frame, and some text before it.
const CAPACITY: usize = MAX_FRAME + 512;

/// Something found in a byte stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Scan<'a> {
    /// Bytes that may be a frame. Nothing has been checked but their COBS coding.
    Frame(&'a [u8]),
    /// A guess at where a frame begins. The callback should only answer whether the bytes pass
    /// their check. If they do, they come again as a [`Frame`](Self::Frame).
    Probe(&'a [u8]),
    /// Plain text, with its line ends.
    Text(&'a str),
    /// This many bytes were neither a frame nor text.
    Junk(usize),
}

/// Splits a byte stream at its zeros. It can be fed any number of bytes at a time.
///
/// Its callback returns whether a [`Scan::Frame`] or a [`Scan::Probe`] passed its check. Text,
/// noise and frames that were cut short have no zero behind them, so only the check tells where the
/// next frame begins.
#[derive(Debug, Default)]
pub struct Deframer {
    pending: heapless::Vec<u8, CAPACITY>,
    /// How much of `pending` was reported already.
    reported: usize,
}

impl Deframer {
    /// A deframer at the start of a stream, or anywhere in one.
    pub const fn new() -> Self {
        Self { pending: heapless::Vec::new(), reported: 0 }
    }

    /// Takes bytes up to and including the first zero, and returns those after it.
    pub fn feed<'a>(
        &mut self,
        input: &'a [u8],
        mut found: impl FnMut(Scan<'_>) -> bool,
    ) -> &'a [u8] {
        let zero = input.iter().position(|&byte| byte == 0);
        let (mut bytes, rest) =
            zero.map_or((input, &[][..]), |at| (&input[..at], &input[at + 1..]));
        while !bytes.is_empty() {
            if self.pending.is_full() {
                let is_inside_letter = |&at: &usize| self.pending[at] & 0xC0 == 0x80;
                let most = CAPACITY - MAX_FRAME;
                let count = (most - 3..=most).rfind(|at| !is_inside_letter(at)).unwrap_or(most);
                self.discard(count, &mut found);
            }
            let (now, later) = bytes.split_at(bytes.len().min(CAPACITY - self.pending.len()));
            self.pending.extend_from_slice(now).ok();
            bytes = later;
        }
        if zero.is_some() {
            self.resolve_pending(&mut found);
            self.pending.clear();
            self.reported = 0;
        }
        rest
    }

    /// Reports text that is waiting for a zero. Call it when the stream pauses.
    pub fn idle(&mut self, mut found: impl FnMut(Scan<'_>) -> bool) {
        let waiting = &self.pending[self.reported..];
        let lines = waiting.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let all_text = text_len(waiting) == waiting.len() && waiting.len() >= MIN_PROMPT;
        let end = if all_text { waiting.len() } else { lines };
        // A line feed alone is as likely to be a frame's first COBS code.
        if self.reported + end > 1 && report_text_runs(&waiting[..end], &mut found) < end {
            self.reported += end;
        }
    }

    /// Reports whatever is left at the end of the stream.
    pub fn finish(&mut self, mut found: impl FnMut(Scan<'_>) -> bool) {
        self.discard(self.pending.len(), &mut found);
    }

    /// Finds the frame and the text among the pending bytes, now that a zero has ended them.
    fn resolve_pending(&self, found: &mut impl FnMut(Scan<'_>) -> bool) {
        let (bytes, buffer) = (&self.pending[..], &mut [0; MAX_FRAME]);
        // The bytes are nearly always exactly one frame. Unless they begin like text, they are
        // offered as one without a probe.
        let like_text = bytes.first() == Some(&b'\n') || text_len(bytes) > 1;
        let whole = (!like_text).then(|| decode(bytes, buffer)).flatten();
        let first = match whole {
            Some(frame) if found(Scan::Frame(frame)) => return,
            whole => usize::from(whole.is_some()),
        };
        // Otherwise a frame may follow text or damage, so each tail is probed.
        for start in first..bytes.len() {
            if let Some(frame) = decode(&bytes[start..], buffer).filter(|f| found(Scan::Probe(f))) {
                if first == 0 {
                    self.report(start, found);
                } else {
                    self.report_text(0..start, found);
                }
                found(Scan::Frame(frame));
                return;
            }
        }
        // A frame whose catalog or keyframe is still to come cannot be checked yet.
        let mut latest = first.checked_sub(1);
        for start in likely_starts(bytes).filter(|&start| start >= first) {
            if let Some(frame) = decode(&bytes[start..], buffer) {
                if found(Scan::Frame(frame)) {
                    return self.report(start, found);
                }
                latest = Some(start);
            }
        }
        // The last guess may start within a line of text. That line is still reported whole.
        let (before, rest) = bytes.split_at(latest.unwrap_or(bytes.len()));
        let line_end = rest[..text_len(rest)].iter().rposition(|&byte| byte == b'\n');
        let ends_in_text = before.last_chunk::<1>().is_some_and(|last| text_len(last) == 1);
        let before = before.len() + line_end.filter(|_| ends_in_text).map_or(0, |at| at + 1);
        self.report(before, found);
        // Text in the middle of a frame can leave its coding valid.
        self.report_text(before..bytes.len(), found);
    }

    /// Reports the text in a range, unless that was done. Returns how many bytes were not text.
    fn report_text(&self, range: Range<usize>, found: &mut impl FnMut(Scan<'_>) -> bool) -> usize {
        let unseen = self.pending.get(range.start.max(self.reported)..range.end);
        report_text_runs(unseen.unwrap_or_default(), found)
    }

    fn report(&self, end: usize, found: &mut impl FnMut(Scan<'_>) -> bool) {
        let junk = self.report_text(0..end, found);
        if junk > 0 {
            found(Scan::Junk(junk));
        }
    }

    fn discard(&mut self, count: usize, found: &mut impl FnMut(Scan<'_>) -> bool) {
        self.report(count, found);
        self.pending.drain(..count);
        self.reported = self.reported.saturating_sub(count);
    }
}

/// The frame that `bytes` are the COBS coding of.
fn decode<'a>(bytes: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    // Following the codes rules out most wrong starts without copying anything.
    let mut end = 0;
    while let Some(&code) = bytes.get(end) {
        end += usize::from(code.max(1));
    }
    let report = (end == bytes.len() && end > 0).then(|| cobs::decode(bytes, buffer))?.ok()?;
    buffer.get(..report.frame_size())
}

/// Where a frame that ends with `bytes` may begin: at the start, or about where some text ends.
fn likely_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let mut at = 0;
    let text_ends = core::iter::from_fn(move || {
        while at < bytes.len() {
            let (start, len) = (at, text_len(&bytes[at..]));
            at += len + 1;
            if len >= if start == 0 { 1 } else { MIN_TEXT_RUN } {
                return Some(
                    (start + len).saturating_sub(MAX_TEXT_LIKE_PREFIX).max(start).max(1)
                        ..=start + len,
                );
            }
        }
        None
    });
    core::iter::once(0).chain(text_ends.flatten()).filter(|&start| start < bytes.len())
}

/// How many bytes at the front are printable UTF-8, line ends, tabs, backspaces or escapes.
fn text_len(bytes: &[u8]) -> usize {
    let control = |&byte: &u8| byte < 0x20 && !b"\n\r\t\x08\x1b".contains(&byte) || byte == 0x7F;
    let printable = &bytes[..bytes.iter().position(control).unwrap_or(bytes.len())];
    printable.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len())
}

/// Reports the text in `bytes`, and returns how many bytes were not text.
fn report_text_runs(bytes: &[u8], found: &mut impl FnMut(Scan<'_>) -> bool) -> usize {
    let (mut rest, mut junk) = (bytes, bytes.len());
    while !rest.is_empty() {
        let (run, after) = rest.split_at(text_len(rest));
        let is_line = run.len() >= MIN_TEXT_RUN && run.contains(&b'\n');
        if let (true, Ok(text)) = (is_line || run.len() == bytes.len(), core::str::from_utf8(run)) {
            found(Scan::Text(text));
            junk -= run.len();
        }
        rest = after.get(1..).unwrap_or_default();
    }
    junk
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    #[test]
    fn a_frame_is_found_after_text_however_the_stream_is_cut() {
        let frame = hex!("01 01 0100000000000000 03626f78 03 00 00 000000 9e36c2bd");
        let coded = hex!("04010101 01 01 01 01 01 01 0603626f7803 01 01 01 01 059e36c2bd 00");
        let stream = [b"booting the box\r\n", &coded[..]].concat();
        for size in 1..=stream.len() {
            let (mut deframer, mut frames, mut text) =
                (Deframer::new(), 0, std::string::String::new());
            for chunk in stream.chunks(size) {
                deframer.feed(chunk, |scan| {
                    match scan {
                        Scan::Frame(found) if found == frame => frames += 1,
                        Scan::Text(found) => text.push_str(found),
                        _ => {}
                    }
                    scan == Scan::Frame(&frame) || scan == Scan::Probe(&frame)
                });
            }
            assert_eq!((frames, &*text), (1, "booting the box\r\n"), "chunks of {size}");
        }
    }
}

//! The one place where the bytes of a user's file become text.
//!
//! `encoding_rs_io` follows a byte order mark, `chardetng` names the encoding of unmarked bytes, and
//! `encoding_rs` decodes them.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use zeroize::Zeroizing;

/// The most bytes that are decoded at a time.
const CHUNK: usize = 8 * 1024;
/// The most bytes of UTF-8 that one byte of any encoding becomes.
const MAX_GROWTH: usize = 3;
/// The detector takes its default from a top-level domain. This one's is Windows-1252.
const WESTERN_DOMAIN: &[u8] = b"de";

/// The text of a whole file: UTF-8, Windows-1252 (which includes Latin-1), or UTF-16 with a byte
/// order mark. Byte order marks are left out, also those that joining files leaves on later lines.
///
/// The result is allocated once and the working buffers are wiped, so a caller that reads a secret
/// only has to zeroize `bytes` and the result.
///
/// ```
/// use emberwire_schema::text;
///
/// assert_eq!(text::decode(b"\xef\xbb\xbf51 \xc2\xb0C"), "51 °C");
/// assert_eq!(text::decode(b"51 \xb0C"), "51 °C");
/// ```
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len() * MAX_GROWTH);
    let mut reader = Reader::new(bytes);
    // Reading from a slice cannot fail.
    while let Ok(true) = reader.decode_chunk() {
        text.push_str(&reader.decoded);
    }
    text
}

/// Reads a file or a pipe as [`decode`] does, and yields UTF-8 in constant memory.
///
/// It never waits for input beyond the end of a line.
pub struct Reader<R> {
    input: DecodeReaderBytes<R, Zeroizing<Vec<u8>>>,
    /// The first `pending` bytes have been read, but not decoded yet.
    undecoded: Zeroizing<Vec<u8>>,
    pending: usize,
    /// The first `consumed` bytes have been handed out.
    decoded: Zeroizing<String>,
    consumed: usize,
}

impl<R: Read> Reader<R> {
    /// Wraps `input`, which needs no buffer of its own.
    pub fn new(input: R) -> Self {
        let buffer = || Zeroizing::new(vec![0; CHUNK]);
        let input = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build_with_buffer(input, buffer())
            .expect("the buffer has more than the four bytes that are needed");
        let decoded = Zeroizing::new(String::with_capacity(CHUNK * MAX_GROWTH));
        Self { input, undecoded: buffer(), pending: 0, decoded, consumed: 0 }
    }

    /// Replaces `decoded` with what one read brings. Returns false at the end of the input.
    fn decode_chunk(&mut self) -> io::Result<bool> {
        let read = self.input.read(&mut self.undecoded[self.pending..])?;
        let bytes = &self.undecoded[..self.pending + read];
        let end = if read == 0 { bytes.len() } else { whole_words(bytes) };
        self.decoded.clear();
        self.consumed = 0;
        // Shown a whole line, the detector takes "1µs,2µs,3µs,4µs,5µs,6µs" for Chinese. Shown each
        // word alone it does not, and files that were joined may differ in their encodings.
        self.decoded.extend(bytes[..end].split_inclusive(ends_word).map(decode_word));

        let filled = bytes.len();
        self.undecoded.copy_within(end..filled, 0);
        self.pending = filled - end;
        Ok(filled > 0)
    }
}

fn ends_word(byte: &u8) -> bool {
    b" \t\r\n,;|/".contains(byte)
}

fn decode_word(bytes: &[u8]) -> Cow<'_, str> {
    // Nearly every word is ASCII, and setting up a detector would take most of the time.
    if bytes.is_ascii() {
        return String::from_utf8_lossy(bytes);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Allow).decode_with_bom_removal(bytes).0
}

/// How many of `bytes` can be decoded without seeing what follows them.
fn whole_words(bytes: &[u8]) -> usize {
    let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
    match bytes.iter().rposition(ends_word) {
        Some(last) => last + 1,
        None if bytes.len() < CHUNK => 0,
        None => bytes.iter().rposition(starts_character).filter(|&at| at > 0).unwrap_or(CHUNK),
    }
}

impl<R: Read> BufRead for Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.decoded.len() && self.decode_chunk()? {}
        Ok(&self.decoded.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed = (self.consumed + amount).min(self.decoded.len());
    }
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(out)?;
        self.consume(amount);
        Ok(amount)
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::WINDOWS_1252;

    use super::*;

    const LINES: &str = "time;Temperature (°C);a (µs);b (µs);c (µs);d (µs);e (µs);f (µs)\r\n\
        1µs,2µs,3µs,4µs,5µs,6µs,50,9\u{a0}°C,1\u{a0}012,1’234\n\
        Größe,Überhitzung,São João,Þórshöfn,ÄÖÜ,Intel® Arc™,€\n°";

    /// Yields one byte at a time, as a slow pipe does.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(out)
        }
    }

    #[test]
    fn every_saved_form_gives_the_same_text_whole_or_streamed() {
        let marked = format!("\u{feff}{LINES}");
        for bytes in [
            LINES.into(),
            marked.clone().into_bytes(),
            WINDOWS_1252.encode(LINES).0.into_owned(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode(&bytes), LINES);
            assert_eq!(io::read_to_string(Reader::new(Trickle(&bytes))).unwrap(), LINES);
        }
    }

    #[test]
    fn a_lone_latin_1_character_is_read_as_such_wherever_it_stands() {
        for c in '\u{a0}'..='ÿ' {
            for word in ["_", "_C", "(_s)", "51_", "1_012", "box_7", "B_ro"] {
                let word = word.replace('_', &c.to_string());
                assert_eq!(decode_word(&WINDOWS_1252.encode(&word).0), word);
            }
        }
    }

    #[test]
    fn joined_files_keep_their_own_encodings_however_deep_they_start() {
        let ascii = "2026-06-18T22:40:52Z,gpu,51\n".repeat(5000);
        let bytes = [ascii.as_bytes(), b"51 \xb0C\n", "\u{feff}箱 °C\n".as_bytes(), b"\xb5s"];
        assert_eq!(decode(&bytes.concat()), format!("{ascii}51 °C\n箱 °C\nµs"));
    }

    #[test]
    fn a_word_longer_than_the_buffer_is_cut_between_characters() {
        let text = "箱".repeat(CHUNK);
        assert_eq!(decode(text.as_bytes()), text);
    }

    #[test]
    fn a_line_is_yielded_before_more_input_comes() {
        let (pipe, mut writer) = io::pipe().unwrap();
        io::Write::write_all(&mut writer, b"51 \xb0C\n").unwrap();
        assert_eq!(Reader::new(pipe).lines().next().unwrap().unwrap(), "51 °C");
    }
}

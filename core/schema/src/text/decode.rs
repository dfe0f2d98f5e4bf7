//! The one place where the bytes of a user's file become text.

use std::borrow::Cow;
use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The detector takes its default from a top-level domain. This one's is Windows-1252.
const WESTERN_DOMAIN: &[u8] = b"de";

/// The text of `bytes`, in the encoding that their byte order mark names or `chardetng` detects.
///
/// UTF-8 is always recognised, and is borrowed. So it leaves no copy of a secret behind.
///
/// ```
/// use emberwire_schema::text;
///
/// assert_eq!(text::decode(b"\xef\xbb\xbf51 \xc2\xb0C"), "51 °C");
/// assert_eq!(text::decode(b"51 \xb0C"), "51 °C");
/// ```
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Allow).decode(bytes).0
}

/// `input` in an encoding that extends ASCII, so that it can be cut into parts for [`decode`].
/// UTF-16 becomes UTF-8, and all else passes unchanged.
pub(crate) fn ascii_compatible<R: Read>(input: R) -> AsciiCompatible<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// What [`ascii_compatible`] returns.
pub(crate) type AsciiCompatible<R> = encoding_rs_io::DecodeReaderBytes<R, Vec<u8>>;

#[cfg(test)]
mod tests {
    use super::*;

    fn latin_1(text: &str) -> Vec<u8> {
        text.chars().map(|c| u8::try_from(c).unwrap()).collect()
    }

    #[test]
    fn every_saved_form_gives_the_same_text() {
        let text = "# Überhitzung at 95 °C\r\nnode = \"São João\"\r\n";
        let marked = format!("\u{feff}{text}");
        for bytes in [
            text.into(),
            marked.clone().into_bytes(),
            latin_1(text),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode(&bytes), text);
        }
    }

    #[test]
    fn a_lone_latin_1_character_is_read_as_such_wherever_it_stands() {
        for c in '\u{a0}'..='ÿ' {
            for cell in ["_", "_C", "Latency (_s)", "51_", "51 _C", "1_012", "box_7", "B_ro"] {
                let cell = cell.replace('_', &c.to_string());
                assert_eq!(decode(&latin_1(&cell)), cell);
            }
        }
    }
}

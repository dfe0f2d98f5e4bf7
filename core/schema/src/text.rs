//! Text on its way in and out: decoding a user's file, and showing a node's text safely.

mod decode;

use std::borrow::Cow;

pub use decode::decode;
pub(crate) use decode::{AsciiCompatible, ascii_compatible};

/// Whether `c` moves the cursor, starts an escape sequence or reorders the text around it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with each [active](is_active) character spelled out, as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out_and_other_scripts_are_not() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}"), r"a\u{1b}[2J\r\u{9b}\u{202e}");
        assert_eq!(printable("51 °C 箱"), "51 °C 箱");
    }
}

//! Splits protobuf text, as XLA prints it, into one item per line.
//!
//! A parser driven by a descriptor would refuse the fields that each new XLA adds.

/// One line of protobuf text.
#[derive(Debug, PartialEq)]
pub(super) enum Line<'a> {
    /// `name {`
    Open(&'a str),
    /// `}`
    Close,
    /// `name: value`
    Field(&'a str, &'a str),
    /// An empty line or a comment.
    Blank,
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        Some(match line.trim() {
            "}" => Self::Close,
            line if line.is_empty() || line.starts_with('#') => Self::Blank,
            line => match line.strip_suffix('{') {
                Some(name) => Self::Open(name.trim_end_matches([' ', ':'])),
                None => {
                    line.split_once(':').map(|(name, value)| Self::Field(name, value.trim()))?
                }
            },
        })
    }
}

/// The text of a quoted string with C escapes.
pub(super) fn unquote(value: &str) -> Option<String> {
    let mut input = value.strip_prefix('"')?.strip_suffix('"')?.bytes().peekable();
    let mut bytes = Vec::new();
    while let Some(byte) = input.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match input.next()? {
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            first @ b'0'..=b'7' => (0..2)
                .map_while(|_| input.next_if(|digit| matches!(digit, b'0'..=b'7')))
                .fold(first - b'0', |value, digit| value << 3 | (digit - b'0')),
            other => other,
        });
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_text() {
        assert_eq!(unquote(r#""caf\303\251 \"x\"\\\n""#).unwrap(), "café \"x\"\\\n");
        assert_eq!(unquote(r#""cut\""#), None);
    }

    #[test]
    fn a_brace_in_a_string_opens_nothing() {
        assert_eq!(Line::parse(r#"  name: "a: {""#), Some(Line::Field("name", r#""a: {""#)));
    }
}

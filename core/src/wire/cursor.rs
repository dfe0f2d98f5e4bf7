//! Reading and writing bytes and varints without a panic.

use crate::zigzag::{unzigzag, zigzag};

/// Somewhere to put bytes.
pub(crate) trait Put {
    fn put(&mut self, byte: u8);

    fn put_all(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.put(byte));
    }

    /// Puts a varint: seven bits per byte, lowest first, as in protobuf and postcard.
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put(value as u8 | 0x80);
            value >>= 7;
        }
        self.put(value as u8);
    }

    fn put_signed(&mut self, value: i64) {
        self.put_varint(zigzag(value));
    }

    fn put_str(&mut self, text: &str) {
        self.put_varint(text.len() as u64);
        self.put_all(text.as_bytes());
    }
}

/// Fills a slice. Bytes past its end are counted but dropped, so the caller needs to check the
/// length only once, at the end.
pub(crate) struct Writer<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl<'a> Writer<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self::resume(buffer, 0)
    }

    /// A writer that continues after the first `len` bytes.
    pub fn resume(buffer: &'a mut [u8], len: usize) -> Self {
        Self { buffer, len }
    }

    /// Bytes put so far, whether or not they fitted.
    pub fn len(&self) -> usize {
        self.len
    }
}

impl Put for Writer<'_> {
    fn put(&mut self, byte: u8) {
        if let Some(slot) = self.buffer.get_mut(self.len) {
            *slot = byte;
        }
        self.len = self.len.wrapping_add(1);
    }
}

/// The unread part of a slice. Each method returns `None` where the bytes run out or make no sense.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(taken)
    }

    /// Reads a varint. Only its shortest encoding is accepted, so that writing the value gives the
    /// same bytes back.
    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Some((*byte).into());
        }
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                let padded = byte == 0 && shift > 0;
                let overflows = shift == 63 && byte > 1;
                return (!padded && !overflows).then_some(value);
            }
        }
        None
    }

    /// Reads a varint that must fit a narrower type.
    #[inline]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.varint()?.try_into().ok()
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(unzigzag)
    }

    /// Reads a length, and then that many bytes.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let count = self.narrow()?;
        self.take(count)
    }

    pub fn str(&mut self) -> Option<&'a str> {
        core::str::from_utf8(self.bytes()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    #[test]
    fn varints_have_their_bytes() {
        let cases: [(u64, &[u8]); 5] = [
            (0, &hex!("00")),
            (127, &hex!("7f")),
            (128, &hex!("8001")),
            (300, &hex!("ac02")),
            (u64::MAX, &hex!("ffffffffffffffffff01")),
        ];
        for (value, bytes) in cases {
            let mut out = std::vec::Vec::new();
            out.put_varint(value);
            assert_eq!(out, bytes);
            assert_eq!(Reader(bytes).varint(), Some(value));
        }
    }

    #[test]
    fn signed_numbers_and_strings_have_their_bytes() {
        let bytes = hex!("01 02 8827 03626f78");
        let mut out = std::vec::Vec::new();
        [-1, 1, 2500].into_iter().for_each(|value| out.put_signed(value));
        out.put_str("box");
        assert_eq!(out, bytes);
        let mut reader = Reader(&bytes);
        assert_eq!([(); 3].map(|()| reader.signed()), [Some(-1), Some(1), Some(2500)]);
        assert_eq!(reader.str(), Some("box"));
    }

    #[test]
    fn a_padded_overflowing_or_truncated_varint_is_refused() {
        for bytes in [&hex!("8000")[..], &hex!("ffffffffffffffffff02"), &hex!("80"), &[]] {
            assert_eq!(Reader(bytes).varint(), None, "{bytes:02x?}");
        }
    }
}

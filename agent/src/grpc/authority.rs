//! Takes `:authority` out of a client's HTTP/2 requests.
//!
//! Python's grpcio and older Go clients put the socket's path there. That is no valid authority, so
//! h2, which lies under tonic, resets each call before any code of ours sees it, and has no option
//! to allow it. Intel's own server accepts such clients, so this one must too.
//!
//! Header blocks share compression state, so every one is decoded here and passed on as literals.

use std::io::{self, ErrorKind};

use loona_hpack::Decoder;
use loona_hpack::encoder::encode_integer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Most bytes in a frame, and in a request's headers: HTTP/2's default frame size.
pub const MAX_HEADERS: usize = 1 << 14;
/// HTTP/2's default size of the compression table.
const TABLE_SIZE: usize = 4096;

const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
// Frame types, from RFC 9113.
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
// Flags of a HEADERS frame.
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// Copies what `client` sends to `server`, without `:authority`, until reading or writing fails.
///
/// It calls `on_headers` for each block of headers.
/// The error is [`ErrorKind::InvalidData`] if the client has broken the rules of HTTP/2.
pub async fn copy_without(
    mut client: impl AsyncRead + Unpin,
    mut server: impl AsyncWrite + Unpin,
    on_headers: impl Fn(),
) -> io::Result<()> {
    read_preface(&mut client).await?;
    server.write_all(PREFACE).await?;
    let mut decoder = Decoder::new();
    decoder.set_max_allowed_table_size(TABLE_SIZE);
    loop {
        let mut frame = Frame::read(&mut client).await?;
        if frame.kind == HEADERS {
            on_headers();
            let block = read_header_block(&frame, &mut client).await?;
            frame.payload = rewrite_block(&mut decoder, &block)?;
            frame.flags = frame.flags & END_STREAM | END_HEADERS;
        }
        server.write_all(&frame.encode()).await?;
    }
}

/// Fails as soon as a byte is wrong: a client of another protocol may send less than a preface, and
/// then wait for an answer.
async fn read_preface(client: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    let (mut preface, mut len) = ([0; PREFACE.len()], 0);
    while len < PREFACE.len() {
        match client.read(&mut preface[len..]).await? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => len += count,
        }
        if !PREFACE.starts_with(&preface[..len]) {
            return Err(malformed("it does not speak HTTP/2"));
        }
    }
    Ok(())
}

/// Reads the rest of the header block that `first` begins, and returns all of it.
async fn read_header_block(
    first: &Frame,
    client: &mut (impl AsyncRead + Unpin),
) -> io::Result<Vec<u8>> {
    let (padded, prioritised) = (first.flags & PADDED != 0, first.flags & PRIORITY != 0);
    let start = usize::from(padded) + 5 * usize::from(prioritised);
    let padding = first.payload.first().filter(|_| padded).map_or(0, |&count| usize::from(count));
    let fragment = first.payload.get(start..first.payload.len().saturating_sub(padding));
    let mut block =
        fragment.ok_or_else(|| malformed("a frame is shorter than its padding"))?.to_vec();
    let mut flags = first.flags;
    while flags & END_HEADERS == 0 {
        let next = Frame::read(client).await?;
        block.extend(next.payload);
        if next.kind != CONTINUATION || next.stream != first.stream || block.len() > MAX_HEADERS {
            return Err(malformed("its headers are interrupted or too long"));
        }
        flags = next.flags;
    }
    Ok(block)
}

/// Decodes a header block, and encodes it again without `:authority` and without compression.
fn rewrite_block(decoder: &mut Decoder<'_>, block: &[u8]) -> io::Result<Vec<u8>> {
    let mut literals = Vec::new();
    let decoded = decoder.decode_with_cb(block, |name, value| {
        if *name != *b":authority" && literals.len() <= MAX_HEADERS {
            // A literal that is not indexed: a zero, then name and value behind their lengths.
            literals.push(0);
            for text in [name, value] {
                literals.extend(encode_integer(text.len(), 7));
                literals.extend_from_slice(&text);
            }
        }
    });
    match decoded {
        Ok(()) if literals.len() <= MAX_HEADERS => Ok(literals),
        _ => Err(malformed("its headers are garbled or too long")),
    }
}

struct Frame {
    kind: u8,
    flags: u8,
    stream: [u8; 4],
    payload: Vec<u8>,
}

impl Frame {
    async fn read(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut header = [0; 9];
        client.read_exact(&mut header).await?;
        let [high, middle, low, kind, flags, stream @ ..] = header;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if length > MAX_HEADERS {
            return Err(malformed("a frame is too long"));
        }
        let mut payload = vec![0; length];
        client.read_exact(&mut payload).await?;
        Ok(Self { kind, flags, stream, payload })
    }

    fn encode(&self) -> Vec<u8> {
        let length = (self.payload.len() as u32).to_be_bytes();
        [&length[1..], &[self.kind, self.flags], &self.stream, &self.payload].concat()
    }
}

fn malformed(cause: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        Frame { kind, flags, stream: [0, 0, 0, 1], payload: payload.into() }.encode()
    }

    /// What the server gets after the preface, and how the copying ended.
    fn filter(frames: &[Vec<u8>]) -> (Vec<u8>, io::Error) {
        let (input, mut output) = ([PREFACE.to_vec(), frames.concat()].concat(), Vec::new());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let end = runtime.block_on(copy_without(&input[..], &mut output, || ())).unwrap_err();
        (output.split_off(PREFACE.len()), end)
    }

    #[test]
    fn a_padded_and_continued_block_loses_only_its_authority() {
        // `:authority: /a` is added to the table, and `:path: /` is static entry 4.
        let first =
            frame(HEADERS, PADDED | PRIORITY | END_STREAM, b"\x02\0\0\0\0\x10\x41\x02/\0\0");
        let rest = frame(CONTINUATION, END_HEADERS, b"a\x84");
        let from_table = frame(HEADERS, END_HEADERS, b"\xbe\x84");
        let (output, end) = filter(&[first, rest, from_table]);
        let path = b"\0\x05:path\x01/";
        let expected =
            [END_STREAM | END_HEADERS, END_HEADERS].map(|flags| frame(HEADERS, flags, path));
        assert_eq!((output, end.kind()), (expected.concat(), ErrorKind::UnexpectedEof));
    }

    #[test]
    fn malformed_headers_end_the_connection() {
        for frames in [
            vec![frame(HEADERS, PADDED | END_HEADERS, b"\x09\x84")],
            vec![frame(HEADERS, END_HEADERS, b"\xff\x7f")],
            vec![frame(HEADERS, END_HEADERS, &[0x84; MAX_HEADERS])],
            vec![frame(HEADERS, 0, b"\x84"), frame(0, 0, b"data")],
        ] {
            let (output, end) = filter(&frames);
            assert!(output.is_empty() && end.kind() == ErrorKind::InvalidData, "{end}");
        }
    }
}

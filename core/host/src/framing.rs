//! Frames on a byte stream.

/// Appends a frame to a byte stream: the frame in COBS, and then a zero as its delimiter.
pub fn append_frame(stream: &mut Vec<u8>, frame: &[u8]) {
    let start = stream.len();
    stream.resize(start + cobs::max_encoding_length(frame.len()), 0);
    let len = cobs::encode(frame, &mut stream[start..]);
    stream.truncate(start + len);
    stream.push(0);
}

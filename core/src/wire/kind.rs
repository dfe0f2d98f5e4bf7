//! The first byte of a packet, which says what kind of packet it is.
//!
//! No kind lies from `0x40` to `0x7F`, because those bytes start a frame's header.

pub const CATALOG: u8 = 0x01;
pub const KEYFRAME: u8 = 0x02;
pub const RECORD: u8 = 0x03;
/// A fragment of the compile log. The low two bits hold its flags.
pub const FRAGMENT: u8 = 0x04;
pub const PARITY: u8 = 0x08;
pub const FLOOR: u8 = 0x09;
/// An acknowledgement. It travels from collector to sender, and has no header.
pub const ACK: u8 = 0x0A;
/// A sample packet. The low seven bits belong to its head.
pub const SAMPLES: u8 = 0x80;

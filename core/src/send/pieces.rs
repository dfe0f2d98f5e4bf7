//! Cutting a keyframe or a control record into frames while it is being written.

use super::transmitter::Transmitter;
use crate::frame::Role;
use crate::wire::cursor::Put;
use crate::wire::identity::Epoch;
use crate::wire::kind;
use crate::wire::packet::Piece;

/// What is being cut into pieces.
#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    Keyframe(Epoch),
    Record { index: u32 },
}

/// Sends the bytes that are put into it as pieces, each as soon as it is known not to be the last.
pub(super) struct PieceWriter<'a, 't> {
    transmitter: &'a mut Transmitter<'t>,
    buffer: &'a mut [u8],
    content: Content,
    part: u16,
    /// The length of the open piece's packet.
    len: usize,
}

impl<'a, 't> PieceWriter<'a, 't> {
    pub fn new(
        transmitter: &'a mut Transmitter<'t>,
        buffer: &'a mut [u8],
        content: Content,
    ) -> Self {
        let mut writer = Self { transmitter, buffer, content, part: 0, len: 0 };
        writer.len = writer.write_head(false);
        writer
    }

    /// Sends the last piece.
    pub fn finish(mut self) {
        self.write_head(true);
        self.send(true);
    }

    /// Writes the open piece's head, and returns its length.
    fn write_head(&mut self, last: bool) -> usize {
        let (kind, id) = match self.content {
            Content::Keyframe(epoch) => (kind::KEYFRAME, epoch.0),
            Content::Record { index } => (kind::RECORD, index),
        };
        let mut writer = self.transmitter.packet_writer(self.buffer, 0);
        Piece { id, part: self.part, last, bytes: &[] }.write_head(kind, &mut writer);
        writer.len()
    }

    fn send(&mut self, last: bool) {
        let part = self.part;
        let (role, records) = match self.content {
            Content::Keyframe(epoch) => (Role::Keyframe { epoch: epoch.0, part }, 0),
            Content::Record { index } => (Role::Record { index, part, last }, last.into()),
        };
        self.transmitter.send(self.buffer, self.len, role, records);
    }
}

impl Put for PieceWriter<'_, '_> {
    fn put(&mut self, byte: u8) {
        if self.len >= self.transmitter.session.max_packet {
            self.send(false);
            self.part += 1;
            self.len = self.write_head(false);
        }
        self.transmitter.packet_writer(self.buffer, self.len).put(byte);
        self.len += 1;
    }
}

impl postcard::ser_flavors::Flavor for PieceWriter<'_, '_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.put(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        self.finish();
        Ok(())
    }
}

//! Cutting a keyframe or a control record into frames while it is being written.

use super::Outlet;
use crate::Role;
use crate::wire::Put;
use crate::wire::packet::{self, Piece};

pub(super) struct Pieces<'a, 'o> {
    outlet: &'a mut Outlet<'o>,
    buffer: &'a mut [u8],
    kind: u8,
    id: u32,
    part: u16,
    len: usize,
}

impl<'a, 'o> Pieces<'a, 'o> {
    pub fn keyframe(outlet: &'a mut Outlet<'o>, buffer: &'a mut [u8], epoch: u32) -> Self {
        Self::start(outlet, buffer, packet::KEYFRAME, epoch)
    }

    pub fn record(
        outlet: &'a mut Outlet<'o>,
        buffer: &'a mut [u8],
        index: u32,
        urgent: bool,
    ) -> Self {
        outlet.urgent = urgent;
        Self::start(outlet, buffer, packet::RECORD, index)
    }

    fn start(outlet: &'a mut Outlet<'o>, buffer: &'a mut [u8], kind: u8, id: u32) -> Self {
        let mut pieces = Self { outlet, buffer, kind, id, part: 0, len: 0 };
        pieces.len = pieces.write_head(false);
        pieces
    }

    pub fn finish(mut self) {
        self.write_head(true);
        self.send(true);
    }

    fn write_head(&mut self, last: bool) -> usize {
        let mut writer = self.outlet.writer(self.buffer, 0);
        Piece { id: self.id, part: self.part, last, bytes: &[] }.write_head(self.kind, &mut writer);
        writer.len()
    }

    fn send(&mut self, last: bool) {
        let Self { id, part, .. } = *self;
        let (role, records) = match self.kind {
            packet::KEYFRAME => (Role::Keyframe { epoch: id, part }, 0),
            _ => (Role::Record { index: id, part, last }, last.into()),
        };
        self.outlet.send(self.buffer, self.len, role, records);
    }
}

impl Put for Pieces<'_, '_> {
    fn put(&mut self, byte: u8) {
        if self.len >= self.outlet.room() {
            self.send(false);
            self.part += 1;
            self.len = self.write_head(false);
        }
        self.outlet.writer(self.buffer, self.len).put(byte);
        self.len += 1;
    }
}

impl postcard::ser_flavors::Flavor for Pieces<'_, '_> {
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

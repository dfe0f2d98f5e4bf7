//! Cutting a control record into frames while it is being written.

use super::session::Outlet;
use crate::frame::Role;
use crate::wire::cursor::Put;
use crate::wire::kind;
use crate::wire::packet::Piece;

pub(super) struct Pieces<'a, 'o> {
    outlet: &'a mut Outlet<'o>,
    buffer: &'a mut [u8],
    index: u32,
    part: u16,
    len: usize,
}

impl<'a, 'o> Pieces<'a, 'o> {
    pub fn new(outlet: &'a mut Outlet<'o>, buffer: &'a mut [u8], index: u32) -> Self {
        let mut pieces = Self { outlet, buffer, index, part: 0, len: 0 };
        pieces.len = pieces.write_head(false);
        pieces
    }

    fn write_head(&mut self, last: bool) -> usize {
        let mut writer = self.outlet.writer(self.buffer, 0);
        Piece { id: self.index, part: self.part, last, bytes: &[] }
            .write_head(kind::RECORD, &mut writer);
        writer.len()
    }

    fn send(&mut self, last: bool) {
        let role = Role::Record { index: self.index, part: self.part, last };
        self.outlet.send(self.buffer, self.len, role, last.into());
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

    fn finalize(mut self) -> postcard::Result<()> {
        self.write_head(true);
        self.send(true);
        Ok(())
    }
}

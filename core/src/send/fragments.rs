//! Cutting the coded compile log into fragments, and sending them with their parity.

#[cfg(feature = "parity")]
use super::parity_group::ParityGroup;
use super::transmitter::Transmitter;
use crate::frame::Role;
use crate::wire::cursor::Put;
use crate::wire::packet::{Fragment, FragmentFlags};

/// The open fragment, and how far its block and its segment have come.
pub(super) struct FragmentState<const FRAME: usize, const ROWS: usize> {
    buffer: [u8; FRAME],
    #[cfg(feature = "parity")]
    pub parity: ParityGroup<FRAME, ROWS>,
    /// The length of the open fragment's packet, or 0 while no fragment is open.
    packet_len: usize,
    /// How much of that length is the packet's head.
    head_len: usize,
    /// The number and the flags of the open fragment, or else of the next one.
    pub number: u32,
    flags: FragmentFlags,
    /// How many entries the open block holds.
    pub block_entries: u16,
    /// How many coded bytes the open block and the open segment hold.
    pub block_bytes: usize,
    pub segment_bytes: usize,
}

impl<const FRAME: usize, const ROWS: usize> FragmentState<FRAME, ROWS> {
    pub const NEW: Self = Self {
        buffer: [0; FRAME],
        #[cfg(feature = "parity")]
        parity: ParityGroup::OFF,
        packet_len: 0,
        head_len: 0,
        number: 0,
        flags: FragmentFlags::NONE,
        block_entries: 0,
        block_bytes: 0,
        segment_bytes: 0,
    };

    /// Drops the open block and the unsent parity, and goes on with the fragment of that number.
    pub fn restart_at(&mut self, number: u32) {
        #[cfg(feature = "parity")]
        self.parity.clear();
        self.packet_len = 0;
        self.number = number;
        self.flags = FragmentFlags::NONE;
        self.block_entries = 0;
        self.block_bytes = 0;
    }

    /// Makes the next fragment the first of a segment. No block may be open.
    pub fn start_segment(&mut self) {
        self.flags.starts_segment = true;
        self.segment_bytes = 0;
    }

    /// Sends the parity of the fragments that have none yet. No fragment may be open.
    #[cfg(feature = "parity")]
    pub fn flush_parity(&mut self, transmitter: &mut Transmitter<'_>) {
        self.parity.flush(transmitter, &mut self.buffer);
    }
}

/// Sends the bytes that are put into it as fragments.
pub(super) struct FragmentWriter<'a, 't, const FRAME: usize, const ROWS: usize> {
    pub state: &'a mut FragmentState<FRAME, ROWS>,
    pub transmitter: &'a mut Transmitter<'t>,
}

impl<const FRAME: usize, const ROWS: usize> FragmentWriter<'_, '_, FRAME, ROWS> {
    /// Sends the open fragment as the last of its block.
    pub fn end_block(&mut self) {
        self.state.flags.ends_block = true;
        self.write_head();
        self.state.block_bytes = 0;
        let entries = core::mem::take(&mut self.state.block_entries);
        self.send(entries);
        // If a catalog counted entries that still wait in an open block, they would look lost.
        let count = &mut self.transmitter.session.counts.compilations;
        *count = count.saturating_add(entries.into());
    }

    /// The most bytes in a fragment's packet. It leaves room for what a parity packet adds.
    fn max_packet(&self) -> usize {
        let max_packet = self.transmitter.session.max_packet;
        #[cfg(feature = "parity")]
        let max_packet = max_packet - self.state.parity.overhead();
        max_packet
    }

    /// Opens a fragment by writing its head, or updates the head of the open one.
    fn write_head(&mut self) {
        let state = &mut *self.state;
        let mut writer = self.transmitter.packet_writer(&mut state.buffer, 0);
        Fragment { number: state.number, flags: state.flags, bytes: &[] }.write_head(&mut writer);
        state.head_len = writer.len();
        state.packet_len = state.packet_len.max(state.head_len);
    }

    /// Sends the open fragment, if there is one, and opens the next.
    #[cold]
    fn open_next(&mut self) {
        if self.state.packet_len > 0 {
            self.send(0);
        }
        self.write_head();
    }

    /// Sends the open fragment, which completes that many entries.
    fn send(&mut self, entries: u16) {
        let state = &mut *self.state;
        let (number, flags) = (state.number, state.flags);
        #[cfg(feature = "parity")]
        {
            let packet_start = self.transmitter.session.protector.form.header_len();
            let body = packet_start + state.head_len..packet_start + state.packet_len;
            let bytes = state.buffer.get(body).unwrap_or_default();
            state.parity.add(&Fragment { number, flags, bytes });
        }
        let role = Role::Fragment { number, starts_segment: flags.starts_segment };
        self.transmitter.send(&mut state.buffer, state.packet_len, role, entries);
        state.packet_len = 0;
        state.flags = FragmentFlags::NONE;
        state.number = number.wrapping_add(1);
        self.transmitter.session.next_fragment = state.number;
        #[cfg(feature = "parity")]
        if state.parity.is_full() {
            state.flush_parity(self.transmitter);
        }
    }
}

impl<const FRAME: usize, const ROWS: usize> Put for FragmentWriter<'_, '_, FRAME, ROWS> {
    fn put(&mut self, byte: u8) {
        if self.state.packet_len == 0 || self.state.packet_len >= self.max_packet() {
            self.open_next();
        }
        self.transmitter.packet_writer(&mut self.state.buffer, self.state.packet_len).put(byte);
        self.state.packet_len += 1;
        self.state.block_bytes += 1;
        self.state.segment_bytes += 1;
    }
}

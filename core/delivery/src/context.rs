//! Which catalogs and keyframes one link's collector is taken to have.

use emberwire_core::memory::{List, Memory};

use crate::frame::{FrameKind, FrameMeta, boot_of};
use crate::request::SendRequest;

/// The most that are remembered. One that is forgotten is only sent once more.
const MAX_KNOWN: usize = 64;
/// A collector keeps the eight keyframes of a device that were used last, and each serves 63 frames.
/// So a keyframe may be gone when this many frames have been sent since its last use.
const KEYFRAME_LIFE: u32 = 256;

/// A boot's catalog, or with an epoch one of its keyframes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Key {
    boot: u32,
    epoch: Option<u32>,
}

impl Key {
    fn catalog(number: u64) -> Self {
        Self { boot: boot_of(number), epoch: None }
    }

    fn keyframe(number: u64, epoch: u32) -> Self {
        Self { boot: boot_of(number), epoch: Some(epoch) }
    }

    /// The context without which the collector cannot even check the frame.
    fn needed_by(frame: &FrameMeta) -> impl Iterator<Item = Self> + use<> {
        let keyframe = match frame.kind {
            FrameKind::Samples { epoch } => Some(Self::keyframe(frame.number, epoch)),
            _ => None,
        };
        let catalog = (frame.kind != FrameKind::Catalog).then_some(Self::catalog(frame.number));
        catalog.into_iter().chain(keyframe)
    }
}

#[derive(Clone, Copy)]
struct Known {
    key: Key,
    /// Whether a frame that needs it was acknowledged. Otherwise it was only sent.
    is_confirmed: bool,
    /// The count of sent frames at its last use.
    used: u32,
}

/// The context that needs no sending, with the one used longest ago first.
pub(crate) struct KnownContext<M: Memory> {
    known: M::Many<Known>,
    /// How many frames have been sent. It wraps.
    sent: u32,
}

impl<M: Memory> KnownContext<M> {
    pub fn new() -> Self {
        Self { known: Default::default(), sent: 0 }
    }

    /// A request for the frame behind whatever context the collector may lack.
    pub fn request(&self, frame: &FrameMeta) -> SendRequest {
        let mut request =
            SendRequest { number: frame.number, with_catalog: false, with_keyframe: None };
        for key in Key::needed_by(frame).filter(|&key| !self.has(key)) {
            request.with_catalog |= key.epoch.is_none();
            request.with_keyframe = key.epoch;
        }
        request
    }

    pub fn handle_sent(&mut self, frame: &FrameMeta, request: &SendRequest) {
        self.sent = self.sent.wrapping_add(1);
        if request.with_catalog || frame.kind == FrameKind::Catalog {
            self.touch(Key::catalog(frame.number));
        }
        match frame.kind {
            FrameKind::Keyframe { epoch } => self.touch(Key::keyframe(frame.number, epoch)),
            FrameKind::Samples { epoch } => {
                let key = Key::keyframe(frame.number, epoch);
                if request.with_keyframe.is_some() || self.has(key) {
                    self.touch(key);
                }
            }
            _ => {}
        }
    }

    pub fn handle_acknowledged(&mut self, frame: &FrameMeta) {
        for key in Key::needed_by(frame) {
            if !self.has(key) && key.epoch.is_none() {
                self.touch(key);
            }
            let known = self.known.iter_mut().rfind(|known| known.key == key);
            known.into_iter().for_each(|known| known.is_confirmed = true);
        }
    }

    /// A frame may be lost because its context was. Context that is confirmed is doubted only when
    /// the frame keeps getting lost.
    pub fn handle_lost(&mut self, frame: &FrameMeta, keeps_failing: bool) {
        for key in Key::needed_by(frame) {
            self.known.retain(|known| known.key != key || known.is_confirmed && !keeps_failing);
        }
    }

    fn has(&self, key: Key) -> bool {
        let is_fresh = |known: &Known| {
            key.epoch.is_none() || self.sent.wrapping_sub(known.used) < KEYFRAME_LIFE
        };
        self.known.iter().rfind(|known| known.key == key).is_some_and(is_fresh)
    }

    fn touch(&mut self, key: Key) {
        let earlier =
            self.known.iter().rposition(|known| known.key == key).map(|at| self.known.remove(at));
        let is_confirmed = earlier.is_some_and(|known| known.is_confirmed);
        let known = Known { key, is_confirmed, used: self.sent };
        let fits =
            self.known.len() < MAX_KNOWN && self.known.insert(self.known.len(), known).is_ok();
        if !fits && !self.known.is_empty() {
            self.known.remove(0);
            let _ = self.known.insert(self.known.len(), known);
        }
    }
}

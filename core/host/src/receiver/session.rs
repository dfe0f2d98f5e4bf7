//! What a receiver keeps about a session beside its decoder.

use std::sync::Arc;

use emberwire_core::receive::{Gap, Missing};
use emberwire_core::{Description, MAX_DEVICES, Millis, SessionId};
use emberwire_schema::{Body, Layout, Record};

use super::anchors::Anchors;
use super::names::BoxIndex;

pub(super) struct ReadSession {
    /// The name in the session's frames.
    pub node: Arc<str>,
    pub id: SessionId,
    pub is_spooled: bool,
    /// Which of the boxes under that name sends it, and the name that its records get for that.
    pub index: BoxIndex,
    pub name: Arc<str>,
    /// How many sessions the receiver had renamed when `index` was last looked up.
    pub renames_seen: u64,
    pub anchors: Anchors,
    /// Whether a first pass has seen all its catalogs.
    pub previewed: bool,
    /// Each device's description as it is on the wire, with the layout that was made from it.
    pub layouts: Vec<(Box<[u8]>, Arc<Layout>)>,
    /// The latest time that was seen on the sender's clock.
    pub latest: Millis,
    /// When the session was last heard, on the receiver's clock.
    pub heard: Millis,
    /// Whether the session has closed, or has been reported for not closing.
    pub end_is_known: bool,
    /// Whether the receiver joined the session midway on purpose.
    pub joined: bool,
    pub awaited: Awaited,
}

impl ReadSession {
    #[inline]
    pub fn record(&mut self, at: Millis, body: Body) -> Record {
        self.latest = self.latest.max(at);
        let (time, clock) = self.anchors.date(at);
        Record { node: self.name.clone(), time, clock: clock.into(), body }
    }

    /// The layout of a device's samples, which all of them share.
    #[inline]
    pub fn layout(&mut self, device: Description<'_>) -> Arc<Layout> {
        if let Some((_, layout)) =
            self.layouts.iter().find(|(bytes, _)| **bytes == *device.as_bytes())
        {
            return layout.clone();
        }
        if self.layouts.len() == MAX_DEVICES {
            self.layouts.remove(0);
        }
        let layout = Arc::new(Layout::from(device));
        self.layouts.push((device.as_bytes().into(), layout.clone()));
        layout
    }
}

/// A [`Gap`] that can be kept and changed.
#[derive(Clone, Copy)]
pub(super) struct LostRun<'a> {
    pub missing: Missing<'a>,
    pub records: u32,
    pub after: Option<Millis>,
    pub before: Millis,
}

impl<'a> From<&Gap<'a>> for LostRun<'a> {
    fn from(gap: &Gap<'a>) -> Self {
        Self { missing: gap.missing, records: gap.records, after: gap.after, before: gap.before }
    }
}

/// Records that a catalog has counted, and that no later record has overtaken.
///
/// A catalog counts samples that still wait in a batch, and compile entries that still wait in a
/// queue. So while the session runs these are not lost, although the decoder reports them.
#[derive(Default)]
pub(super) struct Awaited {
    samples: Option<Box<LostRun<'static>>>,
    entries: Option<Box<LostRun<'static>>>,
    /// The time of the latest compile entry that has arrived.
    last_entry: Option<Millis>,
    /// Whether a compile entry has just arrived, and is not known to be one of the awaited.
    has_new_entry: bool,
}

impl Awaited {
    /// Keeps a gap back and returns `true` if its records may still be with the sender.
    pub fn keep(&mut self, gap: &LostRun<'_>) -> bool {
        let is_behind_last_entry =
            gap.after == self.last_entry && Some(gap.before) >= self.last_entry;
        let (kept, missing) = match gap.missing {
            Missing::Samples(None) => (&mut self.samples, Missing::Samples(None)),
            Missing::Compilations if is_behind_last_entry => {
                (&mut self.entries, Missing::Compilations)
            }
            _ => return false,
        };
        let kept = kept.get_or_insert(Box::new(LostRun {
            missing,
            records: 0,
            after: gap.after,
            before: gap.before,
        }));
        kept.records = kept.records.saturating_add(gap.records);
        kept.before = gap.before;
        true
    }

    pub fn entry_arrived(&mut self, at: Millis) {
        self.last_entry = self.last_entry.max(Some(at));
        self.has_new_entry = true;
    }

    /// Takes the decoder's word that the record which has just arrived was in a gap. Returns whether
    /// that gap was kept back, so that nobody has heard of it.
    pub fn recover(&mut self) -> bool {
        let is_entry = std::mem::take(&mut self.has_new_entry);
        let Some(entries) = self.entries.as_mut().filter(|_| is_entry) else { return false };
        entries.records -= 1;
        self.entries.take_if(|entries| entries.records == 0);
        true
    }

    /// The awaited compile entries, if a later one has arrived. They are lost after all.
    #[inline]
    pub fn take_overtaken(&mut self) -> Option<LostRun<'static>> {
        if std::mem::take(&mut self.has_new_entry) {
            self.entries.take().map(|run| *run)
        } else {
            None
        }
    }

    /// All that is awaited, once the session is over.
    pub fn take_all(&mut self) -> impl Iterator<Item = LostRun<'static>> + use<> {
        self.samples.take().into_iter().chain(self.entries.take()).map(|run| *run)
    }
}

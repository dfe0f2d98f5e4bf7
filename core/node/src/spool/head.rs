//! The spool's oldest file, in memory: the only one from which frames are sent again.

use std::collections::VecDeque;

use emberwire_core::delivery::Ledger;
use emberwire_host::Heap;

use super::format::{Entry, Line, Need};

/// How far the compile log may run ahead of its oldest unacknowledged fragment. A decoder keeps
/// twice as many fragments, and one more segment, so it can use whatever order they come in.
const FRAGMENTS_AHEAD: usize = 512;
const SEGMENTS_AHEAD: usize = 3;

/// An unacknowledged frame.
pub(crate) struct Pending {
    pub entry: Entry,
    /// How often it was sent again while acknowledgements were coming.
    pub tries: u8,
    /// Fragments and segment starts in the file up to and with it.
    fragments: usize,
    segments: usize,
}

#[derive(Default)]
pub(crate) struct Head {
    pending: VecDeque<Pending>,
    /// The latest catalog, and one copy of each keyframe.
    context: Vec<Entry>,
    fragments: usize,
    segments: usize,
}

/// Adds a catalog or a part of a keyframe to a list that holds each once.
pub(super) fn remember(context: &mut Vec<Entry>, entry: &Entry) {
    if matches!(entry.need, Need::Catalog | Need::Keyframe { .. }) {
        context.retain(|known| known.need != entry.need);
        context.push(entry.clone());
    }
}

impl Head {
    pub(super) fn new(lines: Vec<Line>, acknowledged: &mut Ledger<Heap>) -> Self {
        let mut head = Self::default();
        for line in lines {
            match line {
                Line::Frame(entry) => head.push(entry),
                Line::Context(entry) => head.add_context(&entry),
                Line::Acknowledged(floor) => acknowledged.raise_floor(floor),
                Line::Header(..) | Line::Beheaded => {}
            }
        }
        head.discard(|entry| acknowledged.contains(entry.number()));
        head
    }

    pub(super) fn add_context(&mut self, entry: &Entry) {
        remember(&mut self.context, entry);
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.add_context(&entry);
        if let Need::Fragment { starts_segment } = entry.need {
            self.fragments += 1;
            self.segments += usize::from(starts_segment);
        }
        self.pending.push_back(Pending {
            entry,
            tries: 0,
            fragments: self.fragments,
            segments: self.segments,
        });
    }

    pub(super) fn discard(&mut self, mut done: impl FnMut(&Entry) -> bool) {
        self.pending.retain(|pending| !done(&pending.entry));
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.pending.iter().map(|pending| &pending.entry)
    }

    /// Whether the frame is here, and if it is bulk, whether it is near enough to be sent.
    pub fn may_send(&self, number: u64) -> bool {
        let found = self.pending.binary_search_by_key(&number, |pending| pending.entry.number());
        found.is_ok_and(|at| self.is_near()(&self.pending[at]))
    }

    /// The oldest frame that may be sent and is not `busy`.
    pub fn next(&mut self, busy: impl Fn(u64) -> bool) -> Option<&mut Pending> {
        let is_near = self.is_near();
        self.pending.iter_mut().find(|pending| is_near(pending) && !busy(pending.entry.number()))
    }

    /// The catalog, and every keyframe.
    pub fn all_context(&self) -> impl Iterator<Item = &Entry> {
        self.context.iter()
    }

    /// The catalog, or the parts of a keyframe.
    pub fn context(&self, epoch: Option<u32>) -> impl Iterator<Item = &Entry> {
        let wanted = move |entry: &&Entry| {
            epoch.map_or(entry.need == Need::Catalog, |epoch| entry.need.is_keyframe_of(epoch))
        };
        self.context.iter().filter(wanted)
    }

    fn is_near(&self) -> impl Fn(&Pending) -> bool + use<> {
        let oldest =
            self.pending.iter().find(|pending| matches!(pending.entry.need, Need::Fragment { .. }));
        let (fragments, segments) = oldest
            .map_or((self.fragments, self.segments), |oldest| (oldest.fragments, oldest.segments));
        move |pending| {
            !pending.entry.need.is_bulk()
                || pending.fragments < fragments + FRAGMENTS_AHEAD
                    && pending.segments < segments + SEGMENTS_AHEAD
        }
    }
}

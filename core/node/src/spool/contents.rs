//! The frames of one spool file, in memory.

use std::collections::VecDeque;
use std::ops::Range;

use emberwire_delivery::SendRequest;

use super::format::{self, Content, Entry, Header, Line, boot_of};

/// A catalog, and one copy of each part of each keyframe, the oldest first.
#[derive(Debug, Default)]
pub(super) struct ContextSet(Vec<Entry>);

impl ContextSet {
    /// Adds the entry if it is a catalog or a part of a keyframe.
    ///
    /// A catalog replaces the one before. All copies of a keyframe are alike, and the first is kept,
    /// because sending a later one early would take one of the collector's ranges.
    pub fn remember(&mut self, entry: &Entry) {
        if entry.content.is_context() {
            let earlier = self.0.extract_if(.., |known| known.content == entry.content).last();
            self.0
                .push(earlier.filter(|it| it.content != Content::Catalog).unwrap_or(entry.clone()));
        }
    }

    /// Forgets the oldest keyframes' parts beyond `limit`.
    pub fn truncate(&mut self, limit: usize) {
        while self.0.len() > limit {
            self.0.remove(usize::from(self.0[0].content == Content::Catalog));
        }
    }

    pub fn contains(&self, content: Content) -> bool {
        self.0.iter().any(|known| known.content == content)
    }

    pub fn catalog(&self) -> Option<&Entry> {
        self.0.iter().rfind(|known| known.content == Content::Catalog)
    }

    pub fn keyframe(&self, epoch: u32) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(move |known| known.content.is_keyframe_of(epoch))
    }

    /// The context that a frame needs.
    pub fn needed_by(&self, entry: &Entry) -> impl Iterator<Item = &Entry> + use<'_> {
        let epoch = if let Content::Samples { epoch } = entry.content { Some(epoch) } else { None };
        let catalog = self.catalog().filter(|_| entry.content != Content::Catalog);
        catalog.into_iter().chain(epoch.into_iter().flat_map(|epoch| self.keyframe(epoch)))
    }

    /// Whether a collector could check the frame with this context alone.
    fn suffices_for(&self, entry: &Entry) -> bool {
        self.catalog().is_some()
            && !matches!(entry.content, Content::Samples { epoch } if self.keyframe(epoch).next().is_none())
    }
}

/// A file's frames in order of their numbers, and the context that they need.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub entries: VecDeque<Entry>,
    pub context: ContextSet,
}

/// What reading a file has found beside its frames.
#[derive(Debug, Default)]
pub(super) struct Findings {
    /// The numbers that damaged stretches between two frames may have held.
    pub holes: Vec<Range<u64>>,
    /// Whether the file is damaged behind its last frame.
    pub is_tail_damaged: bool,
    /// The number behind that of the last frame.
    pub end: u64,
    /// Frames whose catalog or keyframe was damaged, and that no collector could check.
    pub uncheckable: Vec<Entry>,
    /// Every frame below this number was acknowledged.
    pub acknowledged: u64,
    pub is_segment_start_lost: bool,
}

impl Contents {
    /// Reads the file whose first frame has the number `first`, and leaves out those from `end` on.
    pub fn parse(first: u64, end: u64, file: &mut [u8]) -> (Self, Findings) {
        let mut contents = Self::default();
        let mut found = Findings { end: first, ..Findings::default() };
        let is_of_boot = |number| boot_of(number) == boot_of(first);
        for line in format::parse(file) {
            match line.ok().flatten() {
                Some(Line::Frame(entry)) if entry.number >= end => break,
                Some(Line::Frame(entry))
                    if is_of_boot(entry.number) && entry.number >= found.end =>
                {
                    if std::mem::take(&mut found.is_tail_damaged) && entry.number > found.end {
                        found.holes.push(found.end..entry.number);
                    }
                    found.end = entry.number.saturating_add(1);
                    contents.push(entry);
                }
                Some(Line::Context(entry)) => contents.context.remember(&entry),
                Some(Line::Acknowledged(floor)) if is_of_boot(floor) => {
                    found.acknowledged = found.acknowledged.max(floor);
                }
                Some(Line::SegmentStartLost) => found.is_segment_start_lost = true,
                Some(_) => {}
                None => found.is_tail_damaged = true,
            }
        }
        let Self { entries, context } = contents;
        let (checkable, uncheckable): (VecDeque<_>, VecDeque<_>) =
            entries.into_iter().partition(|entry| context.suffices_for(entry));
        found.uncheckable = uncheckable.into();
        (Self { entries: checkable, context }, found)
    }

    /// The bytes of a file with these contents, of which all below `acknowledged` is gone.
    pub fn to_file(&self, header: Header, acknowledged: u64) -> Vec<u8> {
        let mut file = Vec::new();
        Line::Header { header, offer: None }.append_to(&mut file);
        Line::Acknowledged(acknowledged).append_to(&mut file);
        self.context.0.iter().for_each(|entry| Line::Context(entry.clone()).append_to(&mut file));
        self.entries.iter().for_each(|entry| Line::Frame(entry.clone()).append_to(&mut file));
        file
    }

    pub fn push(&mut self, entry: Entry) {
        self.context.remember(&entry);
        self.entries.push_back(entry);
    }

    /// The frames from `number` on.
    pub fn starting_at(&self, number: u64) -> impl Iterator<Item = &Entry> {
        self.entries.range(self.entries.partition_point(|entry| entry.number < number)..)
    }

    /// The frames that a request asks for, in the order in which to send them.
    pub fn requested(&self, request: &SendRequest) -> Option<Vec<Entry>> {
        let entry =
            self.starting_at(request.number).next().filter(|it| it.number == request.number)?;
        let catalog = self.context.catalog().filter(|_| request.with_catalog);
        let keyframe = request.with_keyframe.into_iter().flat_map(|it| self.context.keyframe(it));
        Some(catalog.into_iter().chain(keyframe).chain([entry]).cloned().collect())
    }

    /// All the context, and then all the frames.
    pub fn with_context(&self) -> impl Iterator<Item = &Entry> {
        let keyframes = self.context.0.iter().filter(|entry| entry.content != Content::Catalog);
        self.context.catalog().into_iter().chain(keyframes).chain(&self.entries)
    }

    /// Forgets the frames below `floor`.
    pub fn release_below(&mut self, floor: u64) {
        self.entries.drain(..self.entries.partition_point(|entry| entry.number < floor));
    }

    /// Forgets the compile log up to the first start of a segment.
    pub fn skip_leading_log(&mut self) {
        let mut has_started = false;
        self.entries.retain(|entry| {
            has_started |= entry.content.starts_segment();
            has_started || !entry.content.is_compile_log()
        });
    }
}

//! What a receiver counts.

/// These words in the detail of a sender's loss record say that it only names the cause of records
/// which a reader finds missing by itself.
pub const COUNTED_AS_GAPS: &str = "counted as gaps";

/// What a receiver has counted. Every frame that is skipped shows in exactly one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Frames that came in.
    pub frames: u64,
    /// Bytes in those frames, without COBS.
    pub bytes: u64,
    /// Frames that passed their check.
    pub verified: u64,
    /// Records that were decoded, not counting the losses that the receiver found itself.
    pub records: u64,
    /// Frames that were damaged or forged, or whose catalog or keyframe never came.
    pub damaged: u64,
    /// Frames that had been seen before.
    pub duplicates: u64,
    /// Frames of a later version.
    pub unknown: u64,
    /// Frames that were not sealed although keys are set.
    pub unsealed: u64,
    /// Sealed catalogs that no key opens.
    pub wrong_key: u64,
    /// Records that were reported as missing, by the receiver or by their sender.
    pub lost: u64,
    /// Records that came after all, when they had been reported as missing.
    pub recovered: u64,
    /// Sessions that ended without closing.
    pub unclosed: u64,
    /// Losses that a sender reported without knowing how many records they cost.
    pub uncounted_losses: u64,
    /// Segments of a store that are missing, or shorter than they were written.
    pub missing_segments: u64,
}

impl Stats {
    /// Whether nothing was skipped, other than duplicates, and nothing is missing.
    pub fn is_clean(&self) -> bool {
        self.damaged + self.unknown + self.unsealed + self.wrong_key + self.unclosed == 0
            && self.uncounted_losses + self.missing_segments == 0
            && self.lost == self.recovered
    }
}

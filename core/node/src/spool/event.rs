//! What a spool tells the node that uses it.

use std::ops::Range;

use super::dropped::LossReport;
use crate::notice::SpoolNotice;

#[derive(Debug)]
pub(crate) enum SpoolEvent {
    /// The frames with these numbers are no longer in the spool.
    Discarded(Range<u64>),
    /// A loss is to be reported to the collectors.
    Lost(LossReport),
    /// The frames below this number are on the disk together with their checkpoint.
    Committed(u64),
    /// The operator should hear of something.
    Notice(SpoolNotice),
}

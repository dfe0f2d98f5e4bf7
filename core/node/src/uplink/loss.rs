//! The loss records that a node sends about its own spool.

use emberwire_host::COUNTED_AS_GAPS;
use emberwire_schema::UnixMillis;
use emberwire_schema::pb::v1::{Loss, loss::Cause};

use crate::spool::{Certainty, DropCause, LossReport};

pub(super) fn loss_record(report: LossReport) -> Loss {
    let LossReport { cause, certainty, records, unix_seconds } = report;
    let (cause, why) = match cause {
        DropCause::SpoolFull => (Cause::SpoolFull, "the spool was full"),
        DropCause::DiskFull => (Cause::SpoolFull, "the spool's disk was full or failing"),
        DropCause::Damaged => (Cause::Damaged, "a spool file was damaged or missing"),
        DropCause::Refused => {
            (Cause::Rejected, "the collector refused them; the spool keeps them in refused-*.ew")
        }
    };
    let detail = match certainty {
        _ if records == 0 => format!("an unknown number of records, because {why}"),
        Certainty::Exact => format!("dropped because {why}"),
        Certainty::LeftToReader => {
            format!("at most {records} records, {COUNTED_AS_GAPS}, because {why}")
        }
        Certainty::UpperBound => format!("at most this many, because {why}"),
    };
    Loss {
        cause: cause.into(),
        records: if certainty == Certainty::LeftToReader { 0 } else { records },
        since: (unix_seconds != 0).then(|| UnixMillis(unix_seconds.saturating_mul(1000)).into()),
        detail,
    }
}

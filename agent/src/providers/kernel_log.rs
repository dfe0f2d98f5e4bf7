//! The provider for the kernel's log, in which drivers tell of hangs, resets and other faults.

mod patterns;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_schema::Absence;
use emberwire_schema::pb::v1::event::Kind;
use rustix::fs::OFlags;

use self::patterns::{Finding, WEDGED};
use super::faults::Faults;
use super::provider::Provider;
use super::readings::{Missing, Provenance, TableReading};
use super::sysfs::Sysfs;
use super::{Environment, files, pace};
use crate::config::selection::Selection;
use crate::outbox::Outbox;

/// A read of `/dev/kmsg` gives one whole record, and fails if that does not fit.
const MAX_RECORD: usize = 8192;
/// Most records in one round, which is more than a kernel's buffer usually holds.
const MAX_RECORDS: usize = 65_536;
/// Most characters of a line that an event quotes.
const MAX_QUOTED: usize = 160;
/// The least time between two events about records that were missed.
const OVERRUN_PAUSE: Duration = Duration::from_secs(600);

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(KernelLog {
        path: environment.settings.kernel_log.clone().unwrap_or("/dev/kmsg".into()),
        sysfs: environment.sysfs.clone(),
        faults: environment.faults.clone(),
        selection: environment.selection.clone(),
        outbox: environment.outbox.clone(),
        reader: None,
        next_sequence: 0,
        has_caught_up: false,
        last_overrun: None,
    })
}

struct KernelLog {
    path: PathBuf,
    sysfs: Sysfs,
    faults: Arc<Faults>,
    selection: Arc<Selection>,
    outbox: Option<Outbox>,
    reader: Option<BufReader<File>>,
    /// A log that is opened again starts over, and the records before this one are counted already.
    next_sequence: u64,
    /// What was logged before the agent's start is counted, but is no news.
    has_caught_up: bool,
    last_overrun: Option<Instant>,
}

impl Provider for KernelLog {
    fn name(&self) -> &'static str {
        "kernel-log"
    }

    fn is_slow(&self) -> bool {
        self.reader.is_none()
    }

    fn tables(&mut self) -> Vec<TableReading> {
        let gap = self.catch_up().err().map(|error| {
            let missing = match files::explain(&error) {
                _ if error.kind() == ErrorKind::NotFound => Missing {
                    cause: "there is no such device".into(),
                    remedy: "in a container, pass the host's in",
                    ..Missing::unsupported()
                },
                Missing { absence: Absence::NoPermission, .. } => {
                    Missing::denied("grant CAP_SYSLOG")
                }
                other => other,
            };
            (Provenance::Kernel(self.path.clone()), missing)
        });
        vec![TableReading { table: self.faults.table(), gap }]
    }
}

impl KernelLog {
    fn catch_up(&mut self) -> io::Result<()> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                let flags = OFlags::NONBLOCK.bits() as i32;
                let file = File::options().read(true).custom_flags(flags).open(&self.path)?;
                BufReader::with_capacity(MAX_RECORD, file)
            }
        };
        let mut line = Vec::new();
        for _ in 0..MAX_RECORDS {
            line.clear();
            match reader.by_ref().take(MAX_RECORD as u64).read_until(b'\n', &mut line) {
                Ok(1..) => self.take_record(&String::from_utf8_lossy(&line)),
                // The kernel has overwritten records, and the next read gives the oldest that is left.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.tell_of_overrun(),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Ok(0) | Err(_) => {
                    if !std::mem::replace(&mut self.has_caught_up, true) {
                        self.faults.forget_reports();
                    }
                    break;
                }
            }
        }
        self.reader = Some(reader);
        Ok(())
    }

    fn take_record(&mut self, line: &str) {
        let Some((sequence, text)) = kernels_own(line) else { return };
        if sequence < self.next_sequence {
            return;
        }
        self.next_sequence = sequence.saturating_add(1);
        if let Some(address) = patterns::find_recovery(text) {
            self.sysfs.wedges().set(address, false);
        }
        let Some(Finding { fault, xid }) = patterns::find(text) else { return };
        if let (WEDGED, Ok(address)) = (fault.kind, fault.device.parse()) {
            self.sysfs.wedges().set(address, true);
        }
        let is_first = |(xid, witness)| self.faults.is_first_report(&fault.device, xid, witness);
        if self.selection.has_device(&fault.device) && xid.is_none_or(is_first) {
            let quoted: String = text.chars().take(MAX_QUOTED).collect();
            self.faults.record(fault, &quoted, self.outbox.as_ref().filter(|_| self.has_caught_up));
        }
    }

    fn tell_of_overrun(&mut self) {
        if let Some(outbox) = &self.outbox
            && pace::is_due(self.last_overrun, OVERRUN_PAUSE)
        {
            self.last_overrun = Some(Instant::now());
            let message = "the kernel has overwritten part of its log, so faults may be uncounted";
            outbox.event("", Kind::Notice, "kernel-log", message);
        }
    }
}

/// The number and the text of a record like `3,1207,5120933,-;text`, if the kernel wrote it. Any
/// program of root's can write to the log too, but never with the facility 0.
fn kernels_own(line: &str) -> Option<(u64, &str)> {
    let (header, text) = line.trim_end().split_once(';')?;
    let mut fields = header.split(',');
    let priority: u32 = fields.next()?.parse().ok()?;
    (priority >> 3 == 0).then_some((fields.next()?.parse().ok()?, text))
}

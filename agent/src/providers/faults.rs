//! Counts the faults of GPUs and the kills for lack of memory, and tells of each in an event.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use emberwire_core::pacing::TokenBucket;
use emberwire_schema::descriptor::table::{MAX_ROWS, Table, TableKind};
use emberwire_schema::pb::v1::event::Kind;

use crate::log::say;
use crate::outbox::Outbox;

/// The Xids that NVIDIA puts down to the application.
const APPLICATION_XIDS: [u32; 6] = [13, 31, 43, 45, 68, 109];
/// The Xid of a card that has fallen off the bus.
pub const XID_LOST: u32 = 79;
/// Faults of one row are told five in a row, and then one in this time. All are counted.
const EVENT_COST: Duration = Duration::from_secs(60);
const BURST: u32 = 5;
/// All reports of one Xid come within this time.
const ECHO_WITHIN: Duration = Duration::from_secs(30);

/// Whose fault it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    Application,
    Hardware,
    /// Either can hang a GPU, and the driver does not tell which.
    Unknown,
}

impl Blame {
    fn name(self) -> &'static str {
        match self {
            Self::Application => "application",
            Self::Hardware => "hardware",
            Self::Unknown => "unknown",
        }
    }
}

/// What faults are counted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// It is empty if the driver does not name the device.
    pub device: String,
    /// `xid`, `error`, `hang`, `reset`, `wedged` or `oom`.
    pub kind: &'static str,
    pub blame: Blame,
}

impl Fault {
    pub fn xid(device: &str, xid: u32) -> Self {
        let is_applications = APPLICATION_XIDS.contains(&xid);
        let blame = if is_applications { Blame::Application } else { Blame::Hardware };
        Self { device: device.into(), kind: "xid", blame }
    }
}

/// The ways in which one Xid may be reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witness {
    Nvml,
    XidLine,
    /// The line that says in words that the card has fallen off the bus.
    BusLine,
}

/// The faults since the boot, as far as they are known. The providers share it.
pub struct Faults {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    counts: BTreeMap<Fault, (u64, TokenBucket)>,
    /// By device and Xid: when it was last reported, and how often by each witness since a pause.
    recent: BTreeMap<(String, u32), (Instant, [u64; 3])>,
}

impl Default for Faults {
    fn default() -> Self {
        Self { started: Instant::now(), state: Mutex::default() }
    }
}

impl Faults {
    /// Counts a fault, and tells `outbox` of it, if there is one.
    pub fn record(&self, fault: Fault, message: &str, outbox: Option<&Outbox>) {
        let mut state = self.lock();
        if state.counts.len() >= MAX_ROWS && !state.counts.contains_key(&fault) {
            return say!(
                "a fault is not counted, as there are {MAX_ROWS} kinds already: {message}"
            );
        }
        let first = || (0, TokenBucket::new(EVENT_COST * BURST));
        let (count, bucket) = state.counts.entry(fault.clone()).or_insert_with(first);
        *count += 1;
        if let Some(outbox) = outbox.filter(|_| bucket.try_take(EVENT_COST, self.started.elapsed()))
        {
            let name = format!("fault/{}/{}", fault.blame.name(), fault.kind);
            outbox.event(&fault.device, Kind::Notice, &name, message);
        }
    }

    /// Whether this report of an Xid is the first of that fault, and not another witness's echo.
    pub fn is_first_report(&self, device: &str, xid: u32, witness: Witness) -> bool {
        let (mut state, now) = (self.lock(), Instant::now());
        state.recent.retain(|_, (last, _)| now < *last + ECHO_WITHIN);
        let (last, reports) = state.recent.entry((device.into(), xid)).or_insert((now, [0; 3]));
        let known = reports.iter().copied().max().unwrap_or(0);
        *last = now;
        reports[witness as usize] += 1;
        reports[witness as usize] > known
    }

    /// Forgets the recent reports, as those from before the agent's start can have no echo.
    pub fn forget_reports(&self) {
        self.lock().recent.clear();
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new(TableKind::Faults);
        for (Fault { device, kind, blame }, (count, _)) in &self.lock().counts {
            table.push(&[device, kind, blame.name()], &[Some(*count)]);
        }
        table
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

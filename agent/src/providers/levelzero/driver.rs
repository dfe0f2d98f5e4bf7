//! The agent's side: asks the worker, and decides when it takes a new one.
//!
//! Drivers fix their device list, and remember a failure, when they start. So a new worker is the
//! only way to try again, to find a card that was plugged in, or to get a lost one back.

use std::time::{Duration, Instant};

use emberwire_levelzero::{Bdf, Code, LEGACY_VARIABLE, StartError};

use super::outage::Outage;
use super::survey::{Mode, Survey};
use super::{Report, Snapshot};
use crate::outbox::Outbox;
use crate::providers::MAX_DEVICES;
use crate::providers::sysfs::{Card, Sysfs};
use crate::worker::{Failure, Worker};

/// How long a worker may take over its first answer, and over later ones.
const START_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before another try doubles from the first of these to the second.
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));

/// Level Zero, behind a worker. Use it from one thread.
pub struct Driver {
    worker: Worker<Mode, Survey>,
    mode: Mode,
    sysfs: Sysfs,
    /// What sysfs showed when the worker started.
    cards: Vec<Card>,
    /// Set while Level Zero has not started, or has lost a device.
    retry_at: Option<Instant>,
    pause: Duration,
    snapshot: Snapshot,
}

impl Driver {
    /// Nothing starts before the first [`read`](Self::read). Crashes are reported to `outbox`.
    pub fn new(mode: Mode, sysfs: Sysfs, outbox: Option<Outbox>) -> Self {
        let worker = Worker::new("level-zero", ["level-zero-worker"]);
        Self {
            worker: match outbox {
                Some(outbox) => worker.reporting_to(outbox),
                None => worker,
            },
            mode,
            sysfs,
            cards: Vec::new(),
            retry_at: None,
            pause: RETRY.0,
            snapshot: Snapshot::default(),
        }
    }

    /// Reads all devices. With a driver that hangs, this takes as long as the timeout.
    pub fn read(&mut self) -> &Snapshot {
        let cards = self.sysfs.cards();
        if cards != self.cards {
            (self.cards, self.retry_at, self.pause) = (cards, Some(Instant::now()), RETRY.0);
        }
        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.worker.stop();
        } else if matches!(self.snapshot.outage, Some(Outage::NoStart(_)))
            && self.retry_at.is_some()
        {
            return &self.snapshot;
        }

        match self.ask() {
            Ok(Ok((runtime, reports))) => {
                (self.snapshot.outage, self.snapshot.runtime) = (None, Some(runtime));
                self.update(reports);
            }
            Ok(Err(error)) => {
                self.worker.stop();
                self.snapshot.fail(Outage::NoStart(error));
            }
            // The failure before it says more.
            Err(Failure::Resting) if matches!(self.snapshot.outage, Some(Outage::Worker(_))) => {}
            Err(failure) => self.snapshot.fail(Outage::Worker(failure)),
        }
        self.plan_retry();
        &self.snapshot
    }

    /// Whether the next [`read`](Self::read) is spared the time that a start takes.
    pub fn is_warm(&self) -> bool {
        self.worker.is_running() && self.retry_at.is_none()
    }

    fn ask(&mut self) -> Result<Survey, Failure> {
        if self.worker.is_running() {
            return self.worker.call(&self.mode, READ_TIMEOUT);
        }
        // Old loaders lack zesInit, and old drivers fail it under a new loader. The two ways must
        // not meet in one process.
        match self.start("0")? {
            Err(StartError::NeedsLegacy) => self.start("1"),
            Err(first @ StartError::Init(_)) if self.mode == Mode::Sysman => {
                Ok(self.start("1")?.map_err(|_| first))
            }
            survey => Ok(survey),
        }
    }

    fn start(&mut self, legacy: &str) -> Result<Survey, Failure> {
        self.worker.stop();
        self.worker.set_env(LEGACY_VARIABLE, legacy);
        self.worker.call(&self.mode, START_TIMEOUT)
    }

    fn update(&mut self, mut reports: Vec<Report>) {
        // An NPU's driver does not tell its address, but sysfs knows the device by its id.
        for identity in reports.iter_mut().map(|report| &mut report.identity) {
            let alike = |card: &&Card| card.device_id == Some(identity.device_id);
            if identity.address.parse::<Bdf>().is_err()
                && let [card] = self.cards.iter().filter(alike).collect::<Vec<_>>()[..]
            {
                identity.address = card.address.to_string();
            }
        }
        for mut earlier in self.snapshot.devices.drain(..) {
            if !reports.iter().any(|report| report.identity.address == earlier.identity.address) {
                earlier.fail(Code::DEVICE_LOST);
                reports.push(earlier);
            }
        }
        reports.truncate(MAX_DEVICES);
        self.snapshot.devices = reports;
    }

    fn plan_retry(&mut self) {
        let troubled = match self.snapshot.outage {
            None => self.snapshot.devices.iter().any(Report::is_lost),
            Some(Outage::NoStart(_)) => true,
            // The worker has a back-off of its own.
            Some(Outage::Worker(_) | Outage::Silent) => return,
        };
        if !troubled {
            (self.retry_at, self.pause) = (None, RETRY.0);
        } else if self.retry_at.is_none() {
            self.retry_at = Some(Instant::now() + self.pause);
            self.pause = (self.pause * 2).min(RETRY.1);
        }
    }
}

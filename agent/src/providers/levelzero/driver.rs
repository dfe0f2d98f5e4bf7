//! Reads all Level Zero devices that may be read, and decides when it takes a new worker.
//!
//! Drivers fix their device list, and remember a failure, when they start. So a new worker is the
//! only way to try again, to find a card that was plugged in, or to get a lost one back.

use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use emberwire_levelzero::{Bdf, Code, Kind, Properties};

use super::outage::Outage;
use super::protocol::{Answer, Call, Listing, Mode, Task};
use super::report::{Circumstances, Identity, Report};
use super::server::INTEL;
use super::session::WorkerSession;
use super::snapshot::{Loaded, Snapshot};
use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::MAX_DEVICES;
use crate::providers::sysfs::{Card, Sysfs};
use crate::worker::Failure;

/// The waits before another try, while Level Zero has not started or has lost a device.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// Level Zero, behind a worker. Use it from one thread.
pub struct Driver {
    session: WorkerSession,
    sysfs: Sysfs,
    /// What sysfs showed when the worker started.
    cards: Vec<Card>,
    listing: Listing,
    /// One for each device of the listing.
    slots: Vec<Slot>,
    /// The addresses of the xe cards whose engine counters the worker has opened.
    held_awake: Vec<Bdf>,
    retry_at: Option<Instant>,
    backoff: Backoff,
    snapshot: Snapshot,
}

/// What a listed device has told about itself. It is asked only once, since a lost device no
/// longer tells, and a sleeping one must not be asked.
#[derive(Clone, Default)]
struct Slot {
    address: Option<Bdf>,
    /// Its driver does not tell addresses, as an NPU's does not.
    hides_address: bool,
    /// It was asked for its address, and that call failed.
    has_failed_to_tell: bool,
    properties: Option<Properties>,
}

impl Slot {
    /// Whether it should tell its address, and has not yet.
    fn owes_address(&self) -> bool {
        self.address.is_none() && !self.hides_address
    }
}

impl Driver {
    /// Nothing starts before the first [`read`](Self::read). Crashes are reported to `outbox`.
    pub fn new(mode: Mode, sysfs: Sysfs, outbox: Option<Outbox>) -> Self {
        Self {
            session: WorkerSession::new(mode, outbox),
            sysfs,
            cards: Vec::new(),
            listing: Listing::default(),
            slots: Vec::new(),
            held_awake: Vec::new(),
            retry_at: None,
            backoff: RETRY,
            snapshot: Snapshot::default(),
        }
    }

    /// Whether the next [`read`](Self::read) is spared the time that a start takes.
    pub fn is_warm(&self) -> bool {
        self.session.is_running() && self.retry_at.is_none()
    }

    /// Reads the devices. Unless they are `sampled`, it is for the gRPC service alone, which needs
    /// no utilisation, but does need each card's index and memory size even if the card sleeps.
    pub fn read(&mut self, sampled: bool) -> &Snapshot {
        let began = Instant::now();
        self.follow_cards();
        let may_wake = !sampled && self.snapshot.runtime.is_none();
        let is_left_alone = |card: &&Card| !may_wake && card.power(&self.sysfs).forbids_reading();
        let left_alone: Vec<_> =
            self.cards.iter().filter(is_left_alone).map(|card| card.address).collect();
        if !left_alone.is_empty() && left_alone.len() == self.cards.len() {
            self.leave_all_alone();
            return &self.snapshot;
        }

        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.session.stop();
            self.slots.clear();
        } else if matches!(self.snapshot.outage, Some(Outage::NoStart(_)))
            && self.retry_at.is_some()
        {
            return &self.snapshot;
        }
        match self.read_devices(&left_alone, sampled) {
            Ok(reports) => self.update(reports),
            // The failure before it says more.
            Err(Outage::Worker(Failure::Resting))
                if matches!(self.snapshot.outage, Some(Outage::Worker(_))) => {}
            Err(outage) => self.snapshot.fail(outage),
        }
        self.session.end_round(began);
        self.plan_retry();
        &self.snapshot
    }

    /// Plans a new worker if the cards have changed, and ends one that keeps an idle card awake.
    fn follow_cards(&mut self) {
        let cards = self.sysfs.cards();
        if cards != self.cards {
            (self.cards, self.retry_at, self.backoff) = (cards, Some(Instant::now()), RETRY);
            self.session.forget_failures();
        }
        if self.held_awake.iter().any(|address| self.is_idle(*address)) {
            self.session.stop();
        }
        if !self.session.is_running() {
            self.held_awake.clear();
        }
    }

    fn is_idle(&self, address: Bdf) -> bool {
        self.sysfs.sleep().can_spare_engines(&address.to_string())
    }

    /// Starting a driver opens every card, so even that has to wait.
    fn leave_all_alone(&mut self) {
        if self.snapshot.runtime.is_none() && self.snapshot.outage == Some(Outage::Silent) {
            self.snapshot.outage = Some(Outage::Asleep);
        }
        for report in &mut self.snapshot.devices {
            let is_there =
                self.cards.iter().any(|card| card.address.to_string() == report.identity.address);
            if is_there { report.leave_alone() } else { report.fail(Code::DEVICE_LOST) }
        }
    }

    fn read_devices(&mut self, left_alone: &[Bdf], sampled: bool) -> Result<Vec<Report>, Outage> {
        let listing = self.session.list()?;
        if listing != self.listing {
            self.session.forget_failures();
            self.slots.clear();
            self.listing = listing;
        }
        self.slots.resize(self.listing.indices.len(), Slot::default());
        let mut identities = Vec::new();
        for position in 0..self.slots.len() {
            identities.push(self.identify(position, left_alone)?);
        }

        let mut tasks = Vec::new();
        for (position, identity) in identities.iter().enumerate() {
            let Some(identity) = identity else { continue };
            let calls = self.calls_for(identity, left_alone, sampled);
            tasks.extend(calls.into_iter().map(|call| Task { position, call }));
        }
        let name = |position: usize| identities[position].as_ref().map(|it| it.address.clone());
        let outcomes = self.session.read(&tasks, |position| name(position).unwrap_or_default())?;

        let report = |(position, identity): (usize, Option<Identity>)| {
            let identity = identity?;
            let own = tasks.iter().zip(&outcomes).filter(|(task, _)| task.position == position);
            let outcomes = own.map(|(task, outcome)| (task.call, outcome.clone())).collect();
            let card = self.card(&identity);
            let circumstances = Circumstances {
                generation: self.session.generation(),
                is_xe: card.is_some_and(Card::is_xe),
                is_wedged: card.is_some_and(|card| card.is_wedged(&self.sysfs)),
                is_awake: card.is_some_and(|card| !card.power(&self.sysfs).forbids_reading()),
            };
            let earlier =
                self.snapshot.devices.iter().find(|old| old.identity.address == identity.address);
            let memory_size = earlier.and_then(|earlier| earlier.memory_size);
            let is_left_alone = card.is_some_and(|card| left_alone.contains(&card.address));
            let mut report = Report::new(identity, outcomes, circumstances);
            report.memory_size = report.memory_size.or(memory_size);
            if is_left_alone {
                report.leave_alone();
            }
            Some(report)
        };
        Ok(identities.into_iter().enumerate().filter_map(report).collect())
    }

    fn card(&self, identity: &Identity) -> Option<&Card> {
        let address = identity.address.parse::<Bdf>().ok()?;
        self.cards.iter().find(|card| card.address == address)
    }

    fn calls_for(&mut self, identity: &Identity, left_alone: &[Bdf], sampled: bool) -> Vec<Call> {
        let card = self.card(identity);
        if card.is_some_and(|card| left_alone.contains(&card.address)) {
            return Vec::new();
        }
        let on_xe = card.filter(|card| card.is_xe()).map(|card| card.address);
        let wants_engines = sampled && !on_xe.is_some_and(|address| self.is_idle(address));
        if let Some(address) =
            on_xe.filter(|address| wants_engines && !self.held_awake.contains(address))
        {
            self.held_awake.push(address);
        }
        let is_wanted = |call: &Call| match call {
            Call::Activity => wants_engines,
            // An integrated GPU's memory is the host's, and is reported there.
            Call::Memory => !identity.integrated,
            _ => true,
        };
        Call::READINGS.into_iter().filter(is_wanted).collect()
    }

    /// Gives `None` for a device that does not tell its address although it should.
    fn identify(
        &mut self,
        position: usize,
        left_alone: &[Bdf],
    ) -> Result<Option<Identity>, Outage> {
        let mut ask = |call| {
            let outcomes =
                self.session.read(&[Task { position, call }], |_| format!("device {position}"));
            outcomes.map(|mut outcomes| outcomes.pop())
        };
        let slot = &mut self.slots[position];
        if slot.owes_address() {
            match ask(Call::Address)? {
                Some(Ok(Answer::Address(address))) => slot.address = Some(address),
                Some(Err(why)) if why.code == Code::UNSUPPORTED => slot.hides_address = true,
                _ => {
                    if !std::mem::replace(&mut slot.has_failed_to_tell, true) {
                        say!(
                            "Level Zero's device {position} is left out: it does not tell its address"
                        );
                    }
                    return Ok(None);
                }
            }
        }
        let address = slot.address;
        if slot.properties.is_none()
            && !address.is_some_and(|address| left_alone.contains(&address))
            && let Some(Ok(Answer::Properties(properties))) = ask(Call::Properties)?
        {
            slot.properties = Some(properties);
        }

        let properties = slot.properties.as_ref();
        let is_npu = properties.is_some_and(|properties| properties.kind == Kind::Npu);
        // An NPU's driver does not tell its address, but sysfs knows the device by its id.
        let device_id = properties.map(|properties| properties.device_id);
        let alike: Vec<_> = self
            .cards
            .iter()
            .filter(|card| device_id.is_some() && card.device_id == device_id)
            .collect();
        let address = address.or(if let [card] = alike[..] { Some(card.address) } else { None });
        let card = self.cards.iter().find(|card| Some(card.address) == address);
        let nickname = || format!("{}{position}", if is_npu { "npu" } else { "gpu" });
        Ok(Some(Identity {
            address: address.map_or_else(nickname, |address| address.to_string()),
            index: self.listing.indices[position],
            name: match (properties, card) {
                (Some(properties), _) => properties.name.clone(),
                (None, Some(card)) => card.name(),
                (None, None) => "unnamed device".into(),
            },
            is_intel_gpu: properties.map_or(card.is_some(), |it| it.vendor_id == INTEL && !is_npu),
            integrated: properties.is_some_and(|properties| properties.integrated),
            driver_version: properties.map(|it| it.driver_version.clone()).unwrap_or_default(),
        }))
    }

    fn update(&mut self, mut reports: Vec<Report>) {
        let intel = reports.iter().filter(|report| report.identity.is_intel_gpu);
        let mut intel_indices: Vec<_> = intel.map(|report| report.identity.index).collect();
        intel_indices.extend(&self.listing.core_indices);
        intel_indices.sort_unstable();
        intel_indices.dedup();

        for mut earlier in self.snapshot.devices.drain(..) {
            if !reports.iter().any(|report| report.identity.address == earlier.identity.address) {
                earlier.fail(Code::DEVICE_LOST);
                reports.push(earlier);
            }
        }
        reports.truncate(MAX_DEVICES);
        let runtime = Loaded { loader_version: self.listing.loader_version.clone(), intel_indices };
        let has_unnamed = self.slots.iter().any(Slot::owes_address);
        self.snapshot =
            Snapshot { outage: None, runtime: Some(runtime), devices: reports, has_unnamed };
    }

    fn plan_retry(&mut self) {
        let is_troubled = match self.snapshot.outage {
            None => self.snapshot.devices.iter().any(Report::is_lost),
            Some(Outage::NoStart(_)) => true,
            // The worker has a back-off of its own.
            Some(_) => return,
        };
        if !is_troubled {
            (self.retry_at, self.backoff) = (None, RETRY);
        } else if self.retry_at.is_none() {
            self.retry_at = Some(Instant::now() + self.backoff.next_delay());
        }
    }
}

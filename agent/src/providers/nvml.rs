//! The provider for NVIDIA's GPUs, through NVML, which it keeps in a worker process.

mod card;
mod connection;
mod library;
mod protocol;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use emberwire_levelzero::Bdf;
use emberwire_schema::Metric;

use self::card::{Card, SOURCE};
use self::connection::{Connection, Outage};
pub use self::library::serve;
use self::protocol::{Answer, Call, Code, Listing, StartError, Task};
use super::faults::{Fault, Faults, Witness};
use super::files::name_of;
use super::gpu_users::GpuUsers;
use super::provider::{Device, Provider, Runtime};
use super::readings::{Missing, Readings, TableReading};
use super::sysfs::Sysfs;
use super::sysfs::sleep::{Power, Sleepers};
use super::{Environment, pace};
use crate::outbox::Outbox;
use crate::worker::isolation::{Driver, Isolation};
use crate::worker::{Failure, Worker};

/// The waits before a new worker, while NVML has not started or has lost a card. It remembers a
/// failure for as long as its process lives.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let worker = Worker::new("nvml", ["nvml-worker"]);
    let worker = match &environment.outbox {
        Some(outbox) => worker.reporting_to(outbox.clone()),
        None => worker,
    };
    Box::new(Nvml {
        sysfs: environment.sysfs.clone(),
        slow_interval: environment.slow_interval,
        outbox: environment.outbox.clone(),
        faults: environment.faults.clone(),
        gpu_users: environment.gpu_users.clone(),
        connection: Connection { worker, listing: Listing::default() },
        isolation: Isolation::new(),
        bound: Vec::new(),
        slots: Vec::new(),
        outage: Some(Outage::Worker(Failure::Resting)),
        retry_at: None,
        backoff: RETRY,
        round_began: Instant::now(),
        sleepers: Sleepers::default(),
    })
}

struct Nvml {
    sysfs: Sysfs,
    slow_interval: Duration,
    outbox: Option<Outbox>,
    faults: Arc<Faults>,
    gpu_users: Arc<GpuUsers>,
    connection: Connection,
    isolation: Isolation<Connection>,
    /// The sysfs folders of the PCI devices that NVIDIA's kernel driver has bound.
    bound: Vec<PathBuf>,
    /// One for each device that NVML counts. It is asked for its identity only until it has told
    /// it, since a lost card no longer tells, and a sleeping one must not be asked.
    slots: Vec<Result<Card, Missing>>,
    outage: Option<Outage>,
    retry_at: Option<Instant>,
    backoff: Backoff,
    round_began: Instant,
    sleepers: Sleepers,
}

impl Provider for Nvml {
    fn name(&self) -> &'static str {
        "nvml"
    }

    fn is_slow(&self) -> bool {
        self.bound.is_empty()
            && matches!(self.outage, Some(Outage::NoStart(_)))
            && self.slots.is_empty()
    }

    /// A card that sysfs shows and NVML does not is listed too, so that the box is known to be blind.
    fn discover(&mut self) -> Vec<Device> {
        self.end_last_round();
        self.follow_sysfs();
        self.start_if_due();
        let lost = Code::LOST.explain();
        let has_lost_unnamed = self.slots.iter().any(|slot| slot.as_ref().err() == Some(&lost));
        let named = self.cards().map(|card| Device {
            lost: card.trouble == Some(Code::LOST),
            ..Device::new(&card.address, &card.name)
        });
        let mut unnamed: Vec<_> = self.bound.iter().map(|it| name_of(it).to_owned()).collect();
        unnamed.retain(|address| self.cards().all(|it| it.pci_address.as_ref() != Some(address)));
        if self.bound.is_empty() {
            let failed = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_err());
            unnamed.extend(failed.map(|(position, _)| format!("gpu{position}")));
        }
        let unnamed = unnamed
            .into_iter()
            .map(|address| Device { lost: has_lost_unnamed, ..Device::new(address, "NVIDIA GPU") });
        named.chain(unnamed).collect()
    }

    fn read(&mut self, device: &Device) -> Readings {
        let is_it =
            |slot: &Result<Card, _>| slot.as_ref().is_ok_and(|it| it.address == device.address);
        let position = self.slots.iter().position(is_it);
        let folder = self.bound.iter().find(|it| name_of(it) == device.address).cloned();
        let power = folder.as_ref().map_or(Power::Awake, |folder| self.power(folder));
        let mut readings = match position {
            _ if power.forbids_reading() => {
                self.gpu_users.publish("nvml", &device.address, Vec::new());
                Readings::default()
            }
            Some(position) => self.read_card(position),
            None => self.read_unnamed(),
        };
        if let Some(folder) = folder {
            self.sleepers.fill(&device.address, &folder, power, &mut readings);
        }
        readings
    }

    /// The kernel log lists the same faults, but it may be excluded.
    fn tables(&mut self) -> Vec<TableReading> {
        let has_cards = !self.slots.is_empty();
        has_cards
            .then(|| TableReading { table: self.faults.table(), gap: None })
            .into_iter()
            .collect()
    }

    fn runtime(&self) -> Option<Runtime> {
        let version = &self.connection.listing.driver_version;
        let state = self.outage.as_ref().map(Outage::explain);
        Some(Runtime {
            name: "NVML",
            state: state.map_or_else(|| Ok(format!("driver {version}")), Err),
            is_needed: !self.is_absent(),
            versions: vec![("nvidia-driver", version.clone())],
            intel_indices: None,
        })
    }
}

impl Nvml {
    fn cards(&self) -> impl Iterator<Item = &Card> {
        self.slots.iter().flatten()
    }

    fn power(&self, folder: &Path) -> Power {
        self.sysfs.power(name_of(folder), folder)
    }

    /// Whether the box has neither the library nor a card. Then no further worker is started.
    fn is_absent(&self) -> bool {
        self.bound.is_empty()
            && matches!(self.outage, Some(Outage::NoStart(StartError::NoLibrary(_))))
    }

    /// Starts over if the cards have changed, because NVML fixes its list when it starts.
    fn follow_sysfs(&mut self) {
        let mut bound = self.sysfs.list("bus/pci/drivers/nvidia", "");
        bound.retain(|entry| name_of(entry).parse::<Bdf>().is_ok());
        if bound != self.bound {
            (self.bound, self.retry_at, self.backoff) = (bound, Some(Instant::now()), RETRY);
            self.forget_cards();
        }
    }

    fn forget_cards(&mut self) {
        for card in self.slots.drain(..).flatten() {
            self.gpu_users.publish("nvml", &card.address, Vec::new());
        }
        self.isolation.forget_failures();
    }

    fn start_if_due(&mut self) {
        // The worker holds the cards open, which can keep them awake, and starting one wakes them.
        if !self.bound.is_empty() && self.bound.iter().all(|it| self.power(it).forbids_reading()) {
            self.connection.worker.stop();
            self.outage = Some(Outage::Asleep);
            return;
        }
        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.connection.worker.stop();
        } else if matches!(self.outage, Some(Outage::NoStart(_))) {
            return;
        }
        let started = self.connection.ensure_running().and_then(|()| self.identify());
        self.note_outage(started.err());
    }

    fn note_outage(&mut self, outage: Option<Outage>) {
        // The failure before a pause says more than the pause.
        let is_pause = outage == Some(Outage::Worker(Failure::Resting));
        if !is_pause || !matches!(self.outage, Some(Outage::Worker(_))) {
            self.outage = outage;
        }
    }

    fn identify(&mut self) -> Result<(), Outage> {
        let count = self.connection.listing.devices;
        if count != self.slots.len() {
            self.forget_cards();
            self.slots.resize_with(count, || Err(Missing::unsupported()));
        }
        let unnamed = (0..count).filter(|&position| self.slots[position].is_err());
        let tasks: Vec<_> =
            unnamed.map(|position| Task { position, call: Call::Identity }).collect();
        let name = |position| format!("NVIDIA's device {position}");
        let answers = self.isolation.read(&mut self.connection, &tasks, &name)?;
        for (Task { position, .. }, answer) in tasks.into_iter().zip(answers) {
            self.slots[position] = match answer {
                Ok(Ok(Answer::Identity { name, address })) => {
                    Ok(Card::new(position, name, address))
                }
                Ok(Ok(_)) => Err(Missing::failed(Failure::wrong_reply().to_string())),
                Ok(Err(code)) => Err(code.explain()),
                Err(cause) => Err(Missing::failed(cause)),
            };
        }
        Ok(())
    }

    fn end_last_round(&mut self) {
        let began = std::mem::replace(&mut self.round_began, Instant::now());
        if let Some(cause) = self.isolation.end_round(began) {
            self.connection.worker.raise_alert(cause);
        }
        let is_lost = |slot: &Result<Card, Missing>| match slot {
            Ok(card) => card.trouble.is_some(),
            Err(missing) => *missing == Code::LOST.explain(),
        };
        let has_not_started = matches!(self.outage, Some(Outage::NoStart(_))) && !self.is_absent();
        if has_not_started || self.slots.iter().any(is_lost) {
            self.retry_at.get_or_insert_with(|| Instant::now() + self.backoff.next_delay());
        } else if self.outage.is_none() {
            (self.retry_at, self.backoff) = (None, RETRY);
        }
    }

    fn read_card(&mut self, position: usize) -> Readings {
        let Ok(card) = &mut self.slots[position] else { return Readings::default() };
        let is_slow_round = pace::is_due(card.slow_calls_at, self.slow_interval);
        if is_slow_round {
            card.slow_calls_at = Some(Instant::now());
        }
        let is_due = |&(at, &call): &(usize, &Call)| {
            at < Call::FAST || is_slow_round || card.has_failed(call)
        };
        let calls = Call::READINGS.iter().enumerate().filter(is_due);
        let tasks: Vec<_> = calls.map(|(_, &call)| Task { position, call }).collect();
        let answers = match &self.outage {
            Some(outage) => Err(outage.clone()),
            None => self.isolation.read(&mut self.connection, &tasks, &|_| card.address.clone()),
        };
        let answers = match answers {
            Ok(answers) => answers,
            Err(outage) => {
                self.note_outage(Some(outage));
                return self.fail_card(position);
            }
        };
        let codes = answers.iter().filter_map(|answer| answer.as_ref().ok()?.as_ref().err());
        card.trouble =
            codes.copied().find(|code| [Code::LOST, Code::RESET_REQUIRED].contains(code));
        for (Task { call, .. }, answer) in tasks.into_iter().zip(answers) {
            let answer = answer.map_err(Missing::failed).and_then(|it| it.map_err(Code::explain));
            match (call, &answer) {
                (_, Ok(Answer::Xids(xids))) => {
                    record_xids(&self.faults, &card.address, xids, self.outbox.as_ref());
                }
                (_, Ok(Answer::Processes(users))) => {
                    self.gpu_users.publish("nvml", &card.address, users.clone())
                }
                (Call::Processes, Err(_)) => {
                    self.gpu_users.publish("nvml", &card.address, Vec::new())
                }
                _ => {}
            }
            card.note(call, answer);
        }
        card.readings()
    }

    /// The readings of a card while NVML as a whole does not work.
    fn fail_card(&mut self, position: usize) -> Readings {
        let (Some(outage), Ok(card)) = (&self.outage, &mut self.slots[position]) else {
            return Readings::default();
        };
        self.gpu_users.publish("nvml", &card.address, Vec::new());
        card.fail(&outage.explain());
        card.readings()
    }

    /// The readings of a card that NVML has not named.
    fn read_unnamed(&self) -> Readings {
        let of_slot = || self.slots.iter().find_map(|slot| slot.as_ref().err().cloned());
        let unlisted = || Missing {
            cause: "NVML does not list it".into(),
            remedy: "see the kernel log; in a container, pass it in or exclude it",
            ..Missing::failed("")
        };
        let missing = self.outage.as_ref().map(Outage::explain).or_else(of_slot);
        let mut readings = Readings::default();
        let outcome = Err(missing.unwrap_or_else(unlisted));
        readings.push(Metric::TEMPERATURE_GPU, SOURCE, outcome).essential = true;
        readings
    }
}

fn record_xids(faults: &Faults, address: &str, xids: &[u32], outbox: Option<&Outbox>) {
    for &xid in xids.iter().filter(|&&xid| faults.is_first_report(address, xid, Witness::Nvml)) {
        faults.record(Fault::xid(address, xid), &format!("Xid {xid}"), outbox);
    }
}

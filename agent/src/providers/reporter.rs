//! Sends what each round gives: samples, tables, alerts, arrivals and losses, and the inventory.

mod device;
pub mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::descriptor::table::TableKind;
use emberwire_schema::descriptor::{ALERT_COUNT, HOST};
use emberwire_schema::pb::v1::{self, event::Kind};
use emberwire_schema::{Absence, Body, Value};

use self::device::KnownDevice;
use self::tables::Tables;
use super::faults::Faults;
use super::merge::Limits;
use super::pool::{Liveness, Round};
use super::standing::{self, Change};
use super::sysfs::Sysfs;
use super::track::Measurements;
use super::{Environment, MAX_DEVICES, inventory};
use crate::config::selection::Selection;
use crate::log::say;
use crate::outbox::Outbox;

/// Prometheus scrapes and evaluates once a minute by default, so it is sure to see a loss.
const LOSS_HOLD: Duration = Duration::from_secs(120);

/// Knows every device that has been seen in this run.
pub struct Reporter {
    outbox: Outbox,
    sysfs: Sysfs,
    limits: Limits,
    loss_hold: Duration,
    selection: Arc<Selection>,
    faults: Arc<Faults>,
    tables: Tables,
    /// By address. PCI addresses and `gpu` sort before `host`.
    devices: BTreeMap<String, KnownDevice>,
    /// The last one sent. The first waits for every provider, and what it lists has not "attached".
    inventory: Option<v1::Inventory>,
}

impl Reporter {
    pub fn new(environment: &Environment, outbox: Outbox) -> Self {
        let Environment { settings, sysfs, selection, slow_interval, .. } = environment;
        let (sysfs, selection) = (sysfs.clone(), selection.clone());
        let tables = Tables::new(*slow_interval);
        let limits = Limits::from(settings);
        let loss_hold = settings.loss_hold.map_or(LOSS_HOLD, |period| period.0);
        // The host carries the alerts, so it is sampled even if none of its providers answers.
        let devices = BTreeMap::from([(HOST.into(), KnownDevice::new(HOST, limits, loss_hold))]);
        let faults = environment.faults.clone();
        Self {
            outbox,
            sysfs,
            limits,
            loss_hold,
            selection,
            faults,
            tables,
            devices,
            inventory: None,
        }
    }

    /// Sends the round that is dated `at`.
    pub fn report(&mut self, at: Instant, round: Round) {
        let Round { devices: mut observations, tables, runtimes, liveness } = round;
        observations.iter().for_each(|observation| self.add(&observation.device.address));
        let is_starting = liveness.iter().any(|(_, state)| *state == Liveness::Starting);

        let mut changes: Vec<Change> = liveness.into_iter().filter_map(judge_liveness).collect();
        let mut measured = Vec::new();
        for (address, known) in &mut self.devices {
            let index = observations.iter().position(|seen| seen.device.address == *address);
            let outcome = known.update(at, index.map(|index| observations.swap_remove(index)));
            if self.inventory.is_some() {
                announce_presence(&known.entry, &outcome.presence, &self.outbox);
            }
            known.name_failures(at, &outcome.measurements, &self.outbox);
            self.sysfs.sleep().note(address, at, &outcome.measurements);
            if known.is_hot() {
                self.sysfs.sleep().keep_watching(address, at);
            }
            changes.extend(outcome.changes);
            measured.push(outcome.measurements);
        }

        let is_first_whole_round = !is_starting && self.inventory.is_none();
        let present = self.devices.values().filter(|known| known.is_present());
        let inventory =
            inventory::build(&runtimes, present.map(|known| known.entry.clone()).collect());
        if !is_starting && self.inventory.as_ref() != Some(&inventory) {
            self.outbox.send_at(at, Body::Inventory(inventory.clone()));
            self.inventory = Some(inventory);
        }
        // The samples go first, so that the flush which an alert causes takes them along.
        self.send_samples(at, &measured, is_starting);
        for mut reading in tables {
            // Two providers count faults, and either may have read the counts before the other added.
            if reading.table.kind == TableKind::Faults {
                reading.table = self.faults.table();
            }
            tables::select(&mut reading.table, &self.selection);
            self.tables.report(at, reading, &self.outbox);
        }
        changes.into_iter().for_each(|change| change.announce(&self.outbox));
        if is_first_whole_round {
            self.selection.warn_of_unmatched();
        }
    }

    fn add(&mut self, address: &str) {
        if self.devices.contains_key(address) {
            return;
        }
        if self.devices.len() > MAX_DEVICES {
            return say!("{address} is left out: there are {MAX_DEVICES} devices already");
        }
        self.devices.insert(address.into(), KnownDevice::new(address, self.limits, self.loss_hold));
    }

    fn send_samples(&mut self, at: Instant, measured: &[Measurements], is_starting: bool) {
        let (alerts, count_metric) = (standing::statement(), ALERT_COUNT.into());
        let count = match is_starting {
            true => Value::Absent(Absence::Unknown),
            false => Value::Scaled(alerts.count as i64),
        };
        for ((address, known), measurements) in self.devices.iter_mut().zip(measured) {
            let mut columns: Vec<_> = measurements.values().collect();
            columns.retain(|(metric, _)| self.selection.has_metric(&metric.name));
            if address == HOST {
                columns.insert(0, (&count_metric, count));
                columns.extend(alerts.flags.iter().map(|(metric, value)| (metric, *value)));
            }
            for sample in known.layouts.samples(address, &columns) {
                self.outbox.send_at(at, Body::Sample(sample));
            }
        }
    }
}

fn judge_liveness((provider, liveness): (&str, Liveness)) -> Option<Change> {
    let is_quiet = liveness == Liveness::Quiet;
    let message = if is_quiet { "the provider does not answer" } else { "it answers again" };
    standing::set(Alert::new("", &format!("quiet/{provider}")), is_quiet, || message.into())
}

/// `presence` has what the device's presence changed to, in order.
fn announce_presence(device: &v1::Device, presence: &[bool], outbox: &Outbox) {
    for &is_present in presence {
        let (kind, verb) = if is_present {
            (Kind::DeviceAttached, "attached")
        } else {
            (Kind::DeviceLost, "lost")
        };
        say!("{}: {} {verb}", device.address, device.name);
        outbox.event(&device.address, kind, "", &device.name);
    }
}

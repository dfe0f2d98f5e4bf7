//! Sends what the devices' rounds give: samples, alerts, arrivals and losses, and the inventory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::pb::{self, v1};
use emberwire_schema::{Absence, Body, Sample, Value};

use super::alerts::{Alerts, Limits};
use super::census::Found;
use super::levelzero::Snapshot;
use super::readings::Readings;
use super::track::Track;
use super::{MAX_DEVICES, advice, host};
use crate::log::say;
use crate::outbox::Outbox;

/// Sends one device's samples and alerts.
pub struct Reporter {
    track: Track,
    alerts: Alerts,
    /// The metrics about whose permissions the operator has been told.
    explained: BTreeSet<String>,
}

impl Reporter {
    pub fn new(device: &str, limits: Limits) -> Self {
        Self { track: Track::new(device), alerts: Alerts::new(limits), explained: BTreeSet::new() }
    }

    pub fn report(&mut self, at: Instant, readings: Readings, outbox: &Outbox) {
        let sample = self.track.sample(readings);
        if sample.values.is_empty() {
            return;
        }
        self.explain_permissions(&sample);
        let (layout, changes) = (sample.layout.clone(), self.alerts.check(at, &sample));
        // The sample goes first, so that the flush which an alert causes takes it along.
        outbox.send_at(at, Body::Sample(sample));
        for change in changes {
            let kind = if change.raised { Kind::AlertRaised } else { Kind::AlertCleared };
            let verb = if change.raised { "raised" } else { "cleared" };
            say!("{}: {} alert {verb}: {}", layout.device, change.name, change.message);
            outbox.event(&layout.device, kind, change.name, change.message);
        }
    }

    fn explain_permissions(&mut self, sample: &Sample) {
        for (metric, value) in sample.readings() {
            if value == Value::Absent(Absence::NoPermission)
                && self.explained.insert(metric.name.clone())
            {
                let remedy = advice::for_metric(&metric.name, Absence::NoPermission).remedy;
                say!("{}: no permission to read {}: {remedy}", sample.layout.device, metric.name);
            }
        }
    }
}

/// All GPUs and NPUs that have been seen.
pub struct DeviceRegistry {
    limits: Limits,
    members: BTreeMap<String, Member>,
    /// The last one sent. `None` until Level Zero has had its say: what it starts with has not "attached".
    inventory: Option<v1::Inventory>,
    kernel: String,
}

struct Member {
    reporter: Reporter,
    present: bool,
    /// As last known: a round in which the driver fails does not change the inventory.
    entry: v1::Device,
}

impl DeviceRegistry {
    pub fn new(limits: Limits) -> Self {
        let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
        Self { limits, members: BTreeMap::new(), inventory: None, kernel }
    }

    /// Sends one round.
    pub fn report(&mut self, at: Instant, snapshot: &Snapshot, found: Vec<Found>, outbox: &Outbox) {
        found.iter().for_each(|device| self.enrol(device));
        for (address, member) in &mut self.members {
            let present = found.iter().any(|device| device.address == *address && !device.lost);
            if present != std::mem::replace(&mut member.present, present)
                && self.inventory.is_some()
            {
                let (kind, verb) = if present {
                    (Kind::DeviceAttached, "attached")
                } else {
                    (Kind::DeviceLost, "lost")
                };
                say!("{address}: {} {verb}", member.entry.name);
                outbox.event(address, kind, "", &member.entry.name);
            }
        }
        let inventory = self.take_inventory(snapshot);
        if !snapshot.is_starting() && self.inventory.as_ref() != Some(&inventory) {
            outbox.send_at(at, Body::Inventory(inventory.clone()));
            self.inventory = Some(inventory);
        }
        for device in found {
            if let Some(member) = self.members.get_mut(&device.address) {
                member.reporter.report(at, device.readings, outbox);
            }
        }
    }

    fn enrol(&mut self, device: &Found) {
        if self.members.len() >= MAX_DEVICES && !self.members.contains_key(&device.address) {
            return say!("{} is left out: there are {MAX_DEVICES} devices already", device.address);
        }
        let member = self.members.entry(device.address.clone()).or_insert_with(|| Member {
            reporter: Reporter::new(&device.address, self.limits),
            present: false,
            entry: v1::Device { address: device.address.clone(), ..Default::default() },
        });
        member.entry.name.clone_from(&device.name);
        member.entry.index = device.index;
        if let Some(memory_size) = device.memory_size() {
            let error = Some(pb::Error::default());
            member.entry.memory_amount = Some(pb::DeviceMemoryAmount { memory_size, error });
        }
    }

    fn take_inventory(&self, snapshot: &Snapshot) -> v1::Inventory {
        let mut versions = BTreeSet::from([
            ("emberwire-agent", env!("CARGO_PKG_VERSION")),
            ("linux", &self.kernel),
        ]);
        let runtime = snapshot.runtime.as_ref();
        versions.extend(runtime.map(|runtime| ("level-zero-loader", &*runtime.loader_version)));
        let drivers = snapshot.devices.iter().map(|report| &*report.identity.driver_version);
        versions.extend(drivers.map(|version| ("level-zero-driver", version)));

        let host = v1::Device {
            address: host::DEVICE.into(),
            name: host::NAME.into(),
            ..Default::default()
        };
        let present = self.members.values().filter(|member| member.present);
        v1::Inventory {
            versions: (versions.into_iter())
                .filter(|(_, version)| !version.is_empty())
                .map(|(part, version)| v1::Version {
                    component: part.into(),
                    version: version.into(),
                })
                .collect(),
            devices: present.map(|member| member.entry.clone()).chain([host]).collect(),
            indices: runtime.map(|runtime| pb::DeviceIndices {
                indices: runtime.intel_indices.clone(),
                error: Some(pb::Error::default()),
            }),
        }
    }
}

//! Converts between owned records and the core's borrowed control records.

use std::sync::Arc;

use emberwire_core::record::{self as core, EventKind, LossCause, Outcome, Verdict};
use emberwire_core::{Clock, Describe, Description, Metric};

use crate::pb::{self, v1};
use crate::record::{Body, UnixMillis};
use crate::sample::{Layout, MetricInfo};

/// A [`Layout`] as the core's encoder takes it.
#[derive(Clone, Debug)]
pub struct SharedLayout(pub Arc<Layout>);

impl Describe for SharedLayout {
    fn address(&self) -> &str {
        &self.0.device
    }

    fn metric(&self, index: usize) -> Option<Metric<'_>> {
        self.0.metrics.get(index).map(MetricInfo::as_metric)
    }
}

/// A standard metric from a later version is named by its id, as in `metric_42`.
impl From<Description<'_>> for Layout {
    fn from(description: Description<'_>) -> Self {
        let named = |metric: Metric<'_>| match metric.name() {
            "" if metric.id() != 0 => {
                MetricInfo { name: format!("metric_{}", metric.id()), ..metric.into() }
            }
            _ => metric.into(),
        };
        Self {
            device: description.address().as_str().into(),
            metrics: description.metrics().map(named).collect(),
        }
    }
}

impl From<Clock> for v1::Clock {
    fn from(clock: Clock) -> Self {
        match clock {
            Clock::Estimated => Self::Estimated,
            Clock::Unsynced => Self::Unsynced,
            Clock::Synced => Self::Synced,
        }
    }
}

impl From<v1::Clock> for Clock {
    fn from(clock: v1::Clock) -> Self {
        match clock {
            v1::Clock::Estimated => Self::Estimated,
            v1::Clock::Unsynced => Self::Unsynced,
            v1::Clock::Synced => Self::Synced,
        }
    }
}

impl Body {
    /// Calls `visit` with this body as a control record about `time`. Returns `None` for a sample
    /// or a compile entry, which are not control records.
    pub fn with_control<T>(
        &self,
        time: UnixMillis,
        visit: impl FnOnce(&core::Record<'_>) -> T,
    ) -> Option<T> {
        match self {
            Self::Sample(_) | Self::Compilation(_) => None,
            Self::Inventory(inventory) => Some(borrow_inventory(inventory, visit)),
            Self::Inference { device, result } => Some(borrow_inference(device, result, visit)),
            Self::Event { device, event } => {
                let mut borrowed =
                    core::Event::new(EventKind(event.kind as u8), &event.name, &event.message);
                (borrowed.device, borrowed.defmt) = (device, &event.defmt);
                Some(visit(&core::Record::Event(borrowed)))
            }
            Self::Loss { device, loss } => {
                let mut borrowed = core::Loss::default();
                (borrowed.device, borrowed.detail) = (device, &loss.detail);
                (borrowed.cause, borrowed.records) = (LossCause(loss.cause as u8), loss.records);
                borrowed.span =
                    loss.since.map(|since| time.0.saturating_sub(UnixMillis::from(since).0));
                Some(visit(&core::Record::Loss(borrowed)))
            }
        }
    }

    /// The owned form of a control record about `time`, unless its kind is newer than this crate.
    pub fn from_control(record: &core::Record<'_>, time: UnixMillis) -> Option<Self> {
        Some(match *record {
            core::Record::Inventory(ref inventory) => Self::Inventory(owned_inventory(inventory)),
            core::Record::Inference(ref result) => {
                Self::Inference { device: result.device.into(), result: owned_inference(result) }
            }
            core::Record::Event(core::Event { kind, device, name, message, defmt, .. }) => {
                let (name, message) = (name.into(), message.into());
                let event = v1::Event { kind: kind.0.into(), name, message, defmt: defmt.into() };
                Self::Event { device: device.into(), event }
            }
            core::Record::Loss(core::Loss { device, cause, records, span, detail, .. }) => {
                let since = span.map(|span| UnixMillis(time.0.saturating_sub(span)).into());
                let loss =
                    v1::Loss { cause: cause.0.into(), records, since, detail: detail.into() };
                Self::Loss { device: device.into(), loss }
            }
            _ => return None,
        })
    }
}

fn borrow_error(error: &Option<pb::Error>) -> Outcome<'_> {
    error.as_ref().map(|error| (error.errorcode, error.description.as_str()))
}

fn owned_error(outcome: Outcome<'_>) -> Option<pb::Error> {
    outcome.map(|(errorcode, description)| pb::Error { description: description.into(), errorcode })
}

fn borrow_device(device: &v1::Device) -> core::DeviceInfo<'_> {
    let mut borrowed = core::DeviceInfo::default();
    (borrowed.address, borrowed.name, borrowed.index) =
        (&device.address, &device.name, device.index);
    borrowed.memory = device
        .memory_amount
        .as_ref()
        .map(|amount| (amount.memory_size, borrow_error(&amount.error)));
    borrowed
}

fn borrow_inventory<T>(inventory: &v1::Inventory, visit: impl FnOnce(&core::Record<'_>) -> T) -> T {
    let versions =
        inventory.versions.iter().map(|version| (&*version.component, &*version.version));
    let versions: Vec<_> = versions.collect();
    let devices: Vec<_> = inventory.devices.iter().map(borrow_device).collect();
    let mut borrowed = core::Inventory::default();
    (borrowed.versions, borrowed.devices) = (versions[..].into(), devices[..].into());
    borrowed.indices = inventory
        .indices
        .as_ref()
        .map(|reply| (reply.indices[..].into(), borrow_error(&reply.error)));
    visit(&core::Record::Inventory(borrowed))
}

fn owned_inventory(inventory: &core::Inventory<'_>) -> v1::Inventory {
    let version = |(component, version): (&str, &str)| v1::Version {
        component: component.into(),
        version: version.into(),
    };
    let device = |device: core::DeviceInfo<'_>| v1::Device {
        address: device.address.into(),
        name: device.name.into(),
        index: device.index,
        memory_amount: device.memory.map(|(memory_size, error)| pb::DeviceMemoryAmount {
            memory_size,
            error: owned_error(error),
        }),
    };
    v1::Inventory {
        versions: inventory.versions.iter().map(version).collect(),
        devices: inventory.devices.iter().map(device).collect(),
        indices: inventory.indices.map(|(indices, error)| pb::DeviceIndices {
            indices: indices.iter().collect(),
            error: owned_error(error),
        }),
    }
}

fn borrow_operator(operator: &v1::OperatorTime) -> core::Operator<'_> {
    let mut borrowed = core::Operator::default();
    (borrowed.name, borrowed.calls, borrowed.nanos) =
        (&operator.name, operator.calls, operator.total_ns);
    borrowed
}

fn borrow_inference<T>(
    device: &str,
    result: &v1::Inference,
    visit: impl FnOnce(&core::Record<'_>) -> T,
) -> T {
    let operators: Vec<_> = result.operators.iter().map(borrow_operator).collect();
    let mut borrowed = core::Inference::default();
    (borrowed.device, borrowed.model, borrowed.runs) = (device, &result.model, result.runs);
    borrowed.latency =
        result.latency.map(|all| [all.min_ns, all.p50_ns, all.p90_ns, all.p99_ns, all.max_ns]);
    borrowed.operators = operators[..].into();
    (borrowed.verdict, borrowed.max_error) = (Verdict(result.verdict as u8), result.max_error);
    visit(&core::Record::Inference(borrowed))
}

fn owned_inference(result: &core::Inference<'_>) -> v1::Inference {
    let latency = |[min_ns, p50_ns, p90_ns, p99_ns, max_ns]: [u64; 5]| v1::Latency {
        min_ns,
        p50_ns,
        p90_ns,
        p99_ns,
        max_ns,
    };
    let operator = |core::Operator { name, calls, nanos, .. }| v1::OperatorTime {
        name: name.into(),
        calls,
        total_ns: nanos,
    };
    v1::Inference {
        model: result.model.into(),
        runs: result.runs,
        latency: result.latency.map(latency),
        operators: result.operators.iter().map(operator).collect(),
        verdict: result.verdict.0.into(),
        max_error: result.max_error,
    }
}

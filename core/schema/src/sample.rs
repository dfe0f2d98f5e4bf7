//! The owned sample, and the layout that gives its values their meaning.

use std::sync::Arc;

use emberwire_core::{Metric, Value};
use serde::{Deserialize, Serialize};

/// An owned [`Metric`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MetricInfo {
    /// The name, which is also the CSV column.
    pub name: String,
    /// The unit, or empty.
    pub unit: String,
    /// Decimal places of a scaled reading.
    pub decimals: u8,
}

impl MetricInfo {
    /// The standard metric that this equals, or else a custom one.
    pub fn as_metric(&self) -> Metric<'_> {
        Metric::standard(&self.name)
            .filter(|known| known.unit() == self.unit && known.decimals() == self.decimals)
            .unwrap_or(Metric::custom(&self.name, &self.unit, self.decimals))
    }
}

impl From<Metric<'_>> for MetricInfo {
    fn from(metric: Metric<'_>) -> Self {
        Self { name: metric.name().into(), unit: metric.unit().into(), decimals: metric.decimals() }
    }
}

/// A device and the metrics that it reports. All of its samples share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// A BDF address, or a name such as `host`.
    pub device: String,
    /// At most [`MAX_METRICS`](emberwire_core::MAX_METRICS).
    pub metrics: Vec<MetricInfo>,
}

/// One device's readings at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The device and its metrics.
    pub layout: Arc<Layout>,
    /// One for each of the layout's metrics, in its order.
    pub values: Vec<Value>,
}

impl Sample {
    /// Each metric with its value.
    pub fn readings(&self) -> impl Iterator<Item = (&MetricInfo, Value)> {
        self.layout.metrics.iter().zip(self.values.iter().copied())
    }

    /// The value of `metric` in its unit, unless it is absent or not declared.
    pub fn get(&self, metric: Metric<'_>) -> Option<f64> {
        let (info, value) = self.readings().find(|(info, _)| info.name == metric.name())?;
        value.to_f64(info.decimals)
    }
}

//! The body of a request in remote write 1.0: a `WriteRequest`, compressed with Snappy.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use emberwire_schema::UnixMillis;
use prost::Message;

use crate::export::family::{self, Family};
use crate::export::series::{self, Labels, label_value};
use crate::export::update::{Update, UpdateOrigin};

/// The NaN that tells the server that a series has ended.
const STALENESS_MARKER: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Message)]
pub(super) struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
}

#[derive(Message)]
pub(super) struct Series {
    /// Sorted by name.
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    /// Oldest first.
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
}

#[derive(Message)]
pub(super) struct Label {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub(super) struct Sample {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(int64, tag = "2")]
    pub timestamp: i64,
}

impl Series {
    fn new(family: &Family, labels: &Labels<'_>) -> Self {
        let all = labels.iter().copied().chain([("__name__", family.name)]);
        let label = |(name, value): (&str, &str)| Label {
            name: name.into(),
            value: label_value(value).into(),
        };
        let mut labels: Vec<_> = all.filter(|(_, value)| !value.is_empty()).map(label).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));
        Self { labels, samples: Vec::new() }
    }
}

impl WriteRequest {
    /// `updates` must be sorted by time.
    pub fn of(updates: &[Update]) -> Self {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for Update { record, origin } in updates {
            series::each(record, |family, labels, value| {
                let place =
                    *places.entry(fingerprint((family.name, labels))).or_insert_with(|| {
                        all.push(Series::new(family, labels));
                        all.len() - 1
                    });
                let value = if *origin == UpdateOrigin::Ended { STALENESS_MARKER } else { value };
                // The server would refuse the whole request for two values at one time.
                let samples = &mut all[place].samples;
                samples.pop_if(|last| last.timestamp == record.time.0);
                samples.push(Sample { value, timestamp: record.time.0 });
            });
        }
        Self { series: all }
    }

    /// One sample at `time`, in a series that nothing else writes.
    pub fn probe(time: UnixMillis) -> Self {
        let samples = vec![Sample { value: 1.0, timestamp: time.0 }];
        Self { series: vec![Series { samples, ..Series::new(family::PROBE, &[]) }] }
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// How many samples it has, without its staleness markers.
    pub fn samples(&self) -> u64 {
        let all = self.series.iter().flat_map(|series| &series.samples);
        all.filter(|sample| sample.value.to_bits() != STALENESS_MARKER.to_bits()).count() as u64
    }

    pub fn compress(&self) -> Result<Vec<u8>, snap::Error> {
        snap::raw::Encoder::new().compress_vec(&self.encode_to_vec())
    }
}

/// Stands in for a key, as Prometheus's own fingerprints do.
pub(super) fn fingerprint(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

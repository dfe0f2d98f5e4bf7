//! Packs one device's values into samples, in as many groups as they need.

use std::sync::Arc;

use emberwire_schema::descriptor::group;
use emberwire_schema::{Layout, MetricInfo, Sample, Value};

/// The layouts of one device's groups. They are kept while its metrics stay the same, which lets
/// the encoder recognise them at a glance.
#[derive(Default)]
pub struct Layouts(Vec<Arc<Layout>>);

impl Layouts {
    /// One sample for each group. A device without metrics has none.
    pub fn samples(&mut self, address: &str, columns: &[(&MetricInfo, Value)]) -> Vec<Sample> {
        let metrics = columns.iter().map(|&(metric, _)| metric);
        if !self.0.iter().flat_map(|layout| &layout.metrics).eq(metrics.clone()) {
            let metrics: Vec<_> = metrics.cloned().collect();
            self.0 = group::layouts(address, &metrics).into_iter().map(Arc::new).collect();
        }
        let mut values = columns.iter().map(|&(_, value)| value);
        let sample = |layout: &Arc<Layout>| Sample {
            values: values.by_ref().take(layout.metrics.len()).collect(),
            layout: layout.clone(),
        };
        self.0.iter().map(sample).collect()
    }
}

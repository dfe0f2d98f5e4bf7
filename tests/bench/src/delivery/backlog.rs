//! Spools as an outage leaves them.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use emberwire_core::{Anchor, Clock, Millis};
use emberwire_io::uplink::{SpoolOptions, Transmit, Uplink};
use emberwire_io::{Directory, EncodeOptions, Keys};
use emberwire_schema::pb::xla;
use emberwire_schema::{Body, Layout, Metric, Sample, UnixMillis, Value};
use prost::Message;

pub const NODE: &str = "box-7";
/// When the outage began, in 2026.
const START: i64 = 1_780_000_000_000;

/// What a backlog is made of.
#[derive(Clone, Copy)]
pub enum Backlog {
    /// Samples in batches of ten, as at the default settings.
    Samples,
    /// Compile logs, in frames of 1,200 bytes.
    CompileLogs,
}

impl Backlog {
    pub const ALL: [Self; 2] = [Self::Samples, Self::CompileLogs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::CompileLogs => "compile logs",
        }
    }

    /// Leaves a spool whose frames have at least this many bytes.
    pub fn spool(self, folder: &Path, keys: &Keys, bytes: usize) -> Result<()> {
        let mut encode = EncodeOptions::default();
        (encode.batch, encode.frame_size, encode.keys) = (10, 1200, Some(keys.clone()));
        // Every frame also goes to the second link, which does not acknowledge, and is counted there.
        let mut uplink = Uplink::new(&["udp://127.0.0.1:7355".parse()?, "-".parse()?]);
        let spool = (Directory::claim(folder)?, SpoolOptions::default());
        let node = uplink.add_node(NODE, &encode, Some(spool), UnixMillis(START))?;
        uplink.set_anchor(node, Anchor { unix_at_zero: START, clock: Clock::Synced });

        let metrics = ["a", "b", "c", "d"].map(|name| Metric::custom(name, "", 0).into());
        let layout = Arc::new(Layout { device: "gpu".into(), metrics: metrics.into() });
        let (mut now, mut spooled) = (Millis(0), 0);
        while spooled < bytes {
            now = now.after(1);
            let body = match self {
                Self::Samples => sample(&layout),
                Self::CompileLogs => compilation(),
            };
            uplink.write(node, now, now, &body);
            while let Transmit::Frame(frame) = uplink.poll_transmit(1, now) {
                spooled += frame.len();
            }
        }
        uplink.close(now);
        Ok(uplink.compact()?)
    }
}

fn sample(layout: &Arc<Layout>) -> Body {
    let values = layout.metrics.iter().map(|_| Value::Scaled(fastrand::i64(0..100))).collect();
    Body::Sample(Sample { layout: layout.clone(), values })
}

fn compilation() -> Body {
    let pass = |index| xla::PassMetrics {
        pass_name: format!("pass-{}", index % 40),
        pass_duration: Some(prost_types::Duration { seconds: 0, nanos: fastrand::i32(1..1 << 29) }),
        ..Default::default()
    };
    let pass_metrics = (0..2000).map(pass).collect();
    Body::Compilation(
        xla::CompilationLogEntry { pass_metrics, ..Default::default() }.encode_to_vec(),
    )
}

//! The settings of a simulated world.

use emberwire_collector::collector;
use emberwire_host::{EncodeOptions, Link};
use emberwire_netsim::Weather;
use emberwire_node::uplink::SpoolOptions;

pub const NODE: &str = "box-7";
/// The true time at the world's time 0, in 2026.
pub const GENESIS: i64 = 1_790_000_000_000;
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

#[derive(Clone, Debug)]
pub struct Setup {
    pub links: Vec<Link>,
    pub encode: EncodeOptions,
    pub spool: SpoolOptions,
    pub collector: collector::Options,
    pub weather: Weather,
    /// With one collector, every link leads to it. Otherwise each link has its own.
    pub collectors: usize,
    /// The milliseconds that each job takes, if the agent's disk has a thread of its own.
    pub disk_delay: Option<i64>,
}

impl Default for Setup {
    fn default() -> Self {
        let mut encode = EncodeOptions::default();
        (encode.batch, encode.max_delay) = (10, Some(10_000));
        Self {
            links: vec!["udp://collector:7355".parse().unwrap()],
            encode,
            spool: SpoolOptions::default(),
            collector: collector::Options::default(),
            weather: Weather::default(),
            collectors: 1,
            disk_delay: None,
        }
    }
}

//! What the configuration says about encoding and spooling, checked and with its defaults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use emberwire_core::Anchor;
use emberwire_host::{Directory, EncodeOptions, Endpoint, Keys, Link};
use emberwire_node::uplink::{NodeId, Release, Spool, SpoolOptions, Uplink};
use emberwire_schema::UnixMillis;

use super::shared::Shared;
use crate::config::links::{LinkSettings, RelayUnsealed, SpoolRelease};
use crate::usage::Usage;

const MAX_DELAY: Duration = Duration::from_secs(10);
/// The default batch is what comes within the delay, up to this.
const LARGEST_DEFAULT_BATCH: u128 = 60;
const STREAM_FRAME: usize = 256;
const DATAGRAM_FRAME: usize = 1200;

pub struct Settings {
    pub node: String,
    pub encode: EncodeOptions,
    pub spool: Option<PathBuf>,
    spool_options: SpoolOptions,
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

impl Settings {
    /// The default batch follows from `interval`, the time between samples.
    pub fn new(config: &LinkSettings, interval: Duration) -> Result<Self> {
        check(config).map_err(|problem| Usage(problem.to_string()))?;
        let is_udp = |link: &Link| matches!(link.endpoint, Endpoint::Udp(_));
        let max_delay = config.max_delay.map_or(MAX_DELAY, |period| period.0);
        let per_delay = max_delay.as_nanos().checked_div(interval.as_nanos());
        let batch = per_delay.unwrap_or(u128::MAX).clamp(1, LARGEST_DEFAULT_BATCH) as u16;

        let mut encode = EncodeOptions::default();
        encode.batch = config.batch.map_or(batch, |samples| samples.0 as u16);
        encode.max_delay = Some(millis(max_delay));
        encode.parity = config.parity.map_or(0, |percent| percent.0 as u8);
        encode.tagged = config.to.iter().any(is_udp) || !config.relay.is_empty();
        let frame_size = if config.to.iter().all(is_udp) { DATAGRAM_FRAME } else { STREAM_FRAME };
        encode.frame_size = config.frame_size.map_or(frame_size, |bytes| bytes.0);
        encode.keys = config.key_file.as_deref().map(Keys::load).transpose()?;

        let mut spool_options = SpoolOptions::default();
        spool_options.limit = config.spool_limit.map_or(spool_options.limit, |size| size.0);
        spool_options.sync_every =
            config.spool_sync.map_or(spool_options.sync_every, |period| millis(period.0));
        spool_options.release = match config.spool_release.unwrap_or_default() {
            SpoolRelease::Any => Release::Any,
            SpoolRelease::All => Release::All,
        };
        let named = config.node.clone().map(|name| name.0);
        let named = named.or_else(|| encode.keys.as_ref()?.node().map(Into::into));
        let node =
            named.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        Ok(Self { node, encode, spool: config.spool.clone(), spool_options })
    }

    /// Starts a session for a node, with its spool in `directory`.
    pub fn add_node(
        &self,
        shared: &Shared,
        name: &str,
        directory: Option<PathBuf>,
        anchor: Anchor,
    ) -> Result<NodeId> {
        let refusal = || format!("cannot send as node {name:?}");
        Uplink::<Directory>::check_node(name, &self.encode).with_context(refusal)?;
        // Opening a spool waits for the disk, so it is done without the uplink's lock.
        let wall = UnixMillis(anchor.unix_millis(shared.timeline.now()));
        let open = |path: PathBuf| {
            let disk = Directory::claim(&path)
                .with_context(|| format!("cannot use the spool {}", path.display()))?;
            Spool::open(disk, name, self.spool_options, wall).with_context(refusal)
        };
        let spool = directory.map(open).transpose()?;
        let added = shared.change(|uplink, _| {
            let node = match spool {
                Some(spool) => uplink.add_spooled_node(spool, &self.encode),
                None => uplink.add_node(name, &self.encode, None, wall),
            };
            node.inspect(|&node| uplink.set_anchor(node, anchor))
        });
        added.with_context(refusal)
    }
}

fn check(config: &LinkSettings) -> Result<()> {
    ensure!(
        !config.to.is_empty(),
        "no link to send to: give --to udp://HOST:PORT, a serial URL, a file, or -"
    );
    ensure!(
        config.spool.is_none() || config.to.iter().any(|link| link.ack),
        "a spool empties only through acknowledgements: send to a UDP link, or to a serial one with ack=1"
    );
    ensure!(
        config.relay_unsealed != Some(RelayUnsealed::Refuse) || config.key_file.is_some(),
        "a relay that refuses unsealed frames needs a key file to open the sealed ones"
    );
    Ok(())
}

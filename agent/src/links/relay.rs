//! `run --relay`: passes on what a microcontroller sends, under its name.
//!
//! Its records are framed anew in a session of their own. So they are batched, spooled and sealed
//! like the box's, and a boot counter that repeats cannot make this box repeat a nonce.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use emberwire_core::{Anchor, Clock, Millis};
use emberwire_host::{Directory, Endpoint, Item, Link, SourceOptions, Stream, udp};
use emberwire_node::uplink::{NodeId, spooled_node};
use emberwire_schema::pb::v1::{Loss, event::Kind, loss::Cause};
use emberwire_schema::text::printable;
use emberwire_schema::{Body, Record};

use super::clock::WallClock;
use super::settings::Settings;
use super::shared::Shared;
use crate::log::say;
use crate::source::{SourceContext, Sources};

/// Most nodes that are relayed. Each has its own encoder, and its own spool up to the limit.
const MAX_NODES: usize = 16;
const POLL: Duration = Duration::from_millis(200);
const REPORT_AFTER: Duration = Duration::from_secs(10);
const SPOOL_PREFIX: &str = "relay-";

struct Relay {
    settings: Settings,
    shared: Arc<Shared>,
    clock: WallClock,
    /// Each node, and the origin of its times if it has a clock of its own.
    nodes: HashMap<Arc<str>, (NodeId, i64)>,
}

/// Starts a source for each link, and resumes the spools of nodes that were relayed before.
pub fn start(
    links: &[Link],
    settings: Settings,
    shared: &Arc<Shared>,
    clock: WallClock,
    sources: &Sources,
) -> Result<()> {
    let mut relay = Relay { settings, shared: shared.clone(), clock, nodes: HashMap::new() };
    for name in relay.spooled_nodes() {
        if let Err(error) = relay.node(&name.into()) {
            say!("{error:#}");
        }
    }
    let keys = relay.settings.encode.keys.clone();
    let relay = Arc::new(Mutex::new(relay));
    for link in links {
        let mut options = SourceOptions::default();
        options.keys = keys.clone();
        // What this box relays it vouches for, so beyond its own wires it takes only sealed frames.
        options.allow_unsealed = match &link.endpoint {
            Endpoint::Udp(target) => {
                udp::resolve(target)?.iter().all(|address| address.ip().is_loopback())
            }
            _ => true,
        };
        ensure!(
            options.allow_unsealed || keys.is_some(),
            "relaying from {link} needs a key file, or anyone could send"
        );
        let (source, relay) = (Stream::open(link, &options)?, relay.clone());
        sources.spawn("relay", move |context| pass_on(source, &relay, context))?;
    }
    Ok(())
}

fn pass_on(mut source: Stream, relay: &Mutex<Relay>, context: &SourceContext) -> Result<()> {
    let mut refused = Refused::default();
    loop {
        if context.shutdown.is_requested() {
            source.stop();
        }
        match source.poll(POLL) {
            Ok(Item::Record(record)) => {
                if let Err(error) =
                    relay.lock().unwrap_or_else(PoisonError::into_inner).write(&record)
                {
                    refused.add(&error);
                }
            }
            Ok(Item::Text(text)) => {
                text.lines().for_each(|line| say!("relay: {}", printable(line)))
            }
            Ok(Item::Notice(notice)) => {
                say!("relay: {notice}");
                context.outbox.event("", Kind::Notice, "relay", notice);
            }
            Ok(Item::End) => {
                refused.report(context, Duration::ZERO);
                return Ok(());
            }
            Ok(_) => {}
            Err(error) => say!("relay: {error}"),
        }
        refused.report(context, REPORT_AFTER);
    }
}

/// Records that cannot be passed on: how many, since when, and why the first could not.
#[derive(Default)]
struct Refused(Option<(u64, Instant, String)>);

impl Refused {
    fn add(&mut self, cause: &anyhow::Error) {
        self.0.get_or_insert_with(|| (0, Instant::now(), format!("{cause:#}"))).0 += 1;
    }

    /// Sends a loss record under the box's own name.
    fn report(&mut self, context: &SourceContext, after: Duration) {
        if let Some((records, _, cause)) = self.0.take_if(|(_, since, _)| since.elapsed() >= after)
        {
            say!("relay: {records} of its records were dropped: {cause}");
            let detail = format!("not relayed: {cause}");
            let loss = Loss { cause: Cause::Rejected.into(), records, since: None, detail };
            context.outbox.send(Body::Loss { device: String::new(), loss });
        }
    }
}

impl Relay {
    fn write(&mut self, record: &Record) -> Result<()> {
        let (node, origin) = self.node(&record.node)?;
        let clock = record.clock.into();
        // Times of arrival were read from this box's clock, and follow it when it is set.
        let unix_at_zero =
            if clock == Clock::Estimated { self.clock.anchor().unix_at_zero } else { origin };
        self.shared.change(|uplink, now| {
            uplink.set_anchor(node, Anchor { unix_at_zero, clock });
            uplink.write(node, now, Millis(record.time.0.wrapping_sub(unix_at_zero)), &record.body);
        });
        Ok(())
    }

    fn node(&mut self, name: &Arc<str>) -> Result<(NodeId, i64)> {
        if let Some(&known) = self.nodes.get(name) {
            return Ok(known);
        } else if **name == self.settings.node {
            bail!("it claims this box's own name, {name:?}");
        }
        ensure!(
            self.nodes.len() < MAX_NODES,
            "node {name:?} is beyond the {MAX_NODES} that can be relayed"
        );
        let anchor = Anchor { clock: Clock::Estimated, ..self.clock.anchor() };
        if let Some(keys) = &self.settings.encode.keys {
            keys.for_sending(name)?;
        }
        let node = self.settings.add_node(&self.shared, name, self.spool_for(name), anchor)?;
        Ok(*self.nodes.entry(name.clone()).or_insert((node, anchor.unix_at_zero)))
    }

    /// In hex, because a name from the wire must not become a path.
    fn spool_for(&self, name: &str) -> Option<PathBuf> {
        let hex: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        Some(self.settings.spool.as_ref()?.join(format!("{SPOOL_PREFIX}{hex}")))
    }

    /// The relayed nodes whose spools hold more than their state.
    fn spooled_nodes(&self) -> Vec<String> {
        let entries = self.settings.spool.iter().flat_map(fs::read_dir).flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(SPOOL_PREFIX))
            .filter(|entry| fs::read_dir(entry.path()).is_ok_and(|files| files.count() > 1))
            .filter_map(|entry| spooled_node(&Directory::open(&entry.path()).ok()?).ok()?)
            .collect()
    }
}

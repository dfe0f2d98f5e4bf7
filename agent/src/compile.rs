//! The sources of compile entries: the ingest socket, and an XLA dump directory.

mod dump;
mod ingest;
mod ledger;

use std::time::SystemTime;

use anyhow::Result;
use emberwire_schema::Body;
use emberwire_schema::pb::v1::{self, loss};

use crate::config::Config;
use crate::log::say;
use crate::outbox::Outbox;
use crate::source::Sources;

/// Starts those that are configured.
pub fn start(config: &Config, sources: &Sources) -> Result<()> {
    if let Some(path) = &config.ingest_socket {
        let server = ingest::Server::bind(path)?;
        sources.spawn("ingest", move |cx| server.serve(cx))?;
    }
    if let Some(dir) = &config.xla_dump_dir {
        let watcher = dump::Watcher::new(dir, config.spool.as_deref())?;
        sources.spawn("xla-dump", move |cx| watcher.run(cx))?;
    }
    Ok(())
}

/// Reports an entry that cannot be sent, both here and at the far end.
fn reject(outbox: &Outbox, why: String) {
    say!("{why}");
    let loss = v1::Loss {
        cause: loss::Cause::Rejected.into(),
        records: 1,
        since: Some(SystemTime::now().into()),
        detail: format!("compilation records: {why}"),
    };
    outbox.send(Body::Loss { device: String::new(), loss });
}

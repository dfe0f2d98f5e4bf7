//! The sources of compile entries: the ingest socket, and an XLA dump directory.

mod dump;
mod ingest;
mod sent_files;

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use emberwire_schema::Body;
use emberwire_schema::pb::v1::{self, loss};

use crate::config::compile::CompileSettings;
use crate::log::say;
use crate::outbox::Outbox;
use crate::source::Sources;

/// Starts the sources that are configured. They keep their state in `state_dir`, if there is one.
pub fn start(
    settings: &CompileSettings,
    state_dir: Option<&Path>,
    sources: &Sources,
) -> Result<()> {
    if let Some(path) = &settings.ingest_socket {
        let server = ingest::IngestServer::bind(path)?;
        sources.spawn("ingest", move |context| server.serve(context))?;
    }
    if let Some(dir) = &settings.xla_dump_dir {
        let watcher = dump::DumpWatcher::new(dir, state_dir)?;
        sources.spawn("xla-dump", move |context| watcher.run(context))?;
    }
    Ok(())
}

/// Reports an entry that cannot be sent, on stderr and in a loss record.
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

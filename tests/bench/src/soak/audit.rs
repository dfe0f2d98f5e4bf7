//! Compares a soak's store with what its agent sent.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use emberwire_io::{Keys, Source, SourceOptions};
use emberwire_schema::pb::v1::{event, inference::Verdict};
use emberwire_schema::pb::xla::CompilationLogEntry;
use emberwire_schema::{Body, Record};
use prost::Message;

pub fn check(folder: &Path, entries: i32) -> Result<()> {
    let mut options = SourceOptions::default();
    options.keys = Some(Keys::load(&folder.join("fleet.key"))?);
    let read =
        |name| Source::open(&folder.join(name).into(), &options)?.collect::<Result<Vec<_>, _>>();
    let (sent, stored) = (read("sent.ew")?, read("store")?);

    let (mut kinds, mut numbers, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new(), 0);
    for record in &stored {
        *kinds.entry(record.body.kind()).or_default() += 1;
        match &record.body {
            Body::Loss { .. } => anyhow::bail!("the store reports a loss: {record:?}"),
            Body::Compilation(bytes) => {
                numbers.push(CompilationLogEntry::decode(&bytes[..])?.task_index);
            }
            Body::Inference { result, .. } => {
                ensure!(result.verdict() == Verdict::Match, "the canary failed: {result:?}");
            }
            Body::Event { event, .. } => {
                failures += usize::from(event.kind() == event::Kind::WorkerFailed);
            }
            _ => {}
        }
    }
    println!("{} records sent and {} stored: {kinds:?}", sent.len(), stored.len());
    println!("{failures} worker failures were reported");
    ensure!(sorted(&sent) == sorted(&stored), "the store differs from what was sent");
    numbers.sort_unstable();
    ensure!(numbers.into_iter().eq(0..entries), "not each of {entries} compile entries is stored");
    ensure!(kinds.len() == 5 && failures > 0, "part of the system never ran");
    Ok(())
}

fn sorted(records: &[Record]) -> Vec<Vec<u8>> {
    let encode = |record: &Record| {
        let mut bytes = Vec::new();
        record.encode_message(&mut bytes);
        bytes
    };
    let mut all: Vec<_> = records.iter().map(encode).collect();
    all.sort_unstable();
    all
}

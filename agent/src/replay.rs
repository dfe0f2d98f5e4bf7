//! `run --replay`: sends a sample CSV's rows with their own times, in place of the box's sources.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use emberwire_schema::csv::{Options, Reader};

use crate::config::sampling::SamplingSettings;
use crate::log::say;
use crate::schedule::Grid;
use crate::source::Sources;

/// Sends one row per interval, and ends the run after the last.
pub fn start(path: &Path, sampling: &SamplingSettings, sources: &Sources) -> Result<()> {
    let failure = format!("cannot replay {}", path.display());
    let file = File::open(path).context(failure.clone())?;
    let mut rows = Reader::new(file, Options::default()).context(failure.clone())?;
    let mut grid = Grid::new(sampling.interval());
    let count = sampling.rounds();
    sources.spawn("replay", move |context| {
        let mut notes_shown = 0;
        for _ in 0..count {
            let row = rows.next();
            rows.typed_notes()[notes_shown..].iter().for_each(|note| say!("{note}"));
            notes_shown = rows.typed_notes().len();
            let Some(record) = row.transpose().with_context(|| failure.clone())? else { break };
            if grid.wait(&context.shutdown).is_none() {
                break;
            }
            context.outbox.send_blocking(Some(record.time), record.body);
        }
        context.shutdown.request();
        Ok(())
    })
}

//! Remote write: pushes the store's records with their own times, on a thread of its own.

pub(super) mod client;
mod deliver;
mod request;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use client::Client;
use deliver::RemoteWrite;
use emberwire_host::Keys;
use ureq::http::Uri;

use super::Args;
use super::exposition::Page;
use crate::export::board::Board;
use crate::export::control::Control;
use crate::export::family;
use crate::export::pump::{Pump, PumpThread};
use crate::export::restate::Restater;
use crate::export::staleness::Staleness;
use crate::export::tally::{SkipReason, Tally};

const NAME: &str = "remote write";
const STATE_FILE: &str = "remote-write.json";

/// Starts pushing the records in `store` to `url`.
pub(super) fn start(
    url: &Uri,
    args: &Args,
    store: &Path,
    keys: Option<Keys>,
    board: Arc<Board>,
) -> Result<PumpThread> {
    let control = Arc::<Control>::default();
    let tally = Arc::new(Tally::new(NAME, explain));
    let token_file = args.remote_write_token_file.as_deref();
    let ca_file = args.remote_write_ca_file.as_deref();
    let client = Client::new(url, token_file, ca_file, control.clone(), tally.clone())?;
    let pump = Pump {
        name: NAME,
        store: store.into(),
        state_file: STATE_FILE,
        keys,
        hold_time: args.remote_write_hold,
        restater: Restater::new(board),
        staleness: Staleness::new(args.stale_after),
        destination: RemoteWrite::new(client, tally.clone()),
        control,
        tally,
    };
    Ok(pump.spawn()?)
}

/// The cause of a skip, with its remedy.
fn explain(reason: SkipReason) -> &'static str {
    match reason {
        SkipReason::Unsynced => "the node's clock is not synchronised",
        SkipReason::Ahead => "the node's clock is more than five minutes ahead",
        SkipReason::Evicted => "the store dropped them while they were held",
        SkipReason::TooOld => "too old for the server: raise its out_of_order_time_window",
        SkipReason::OutOfOrder => "the server has newer ones: set its out_of_order_time_window",
        SkipReason::Rejected => {
            "the server refused them: to send the store again, stop and delete its remote-write.json"
        }
    }
}

/// Adds remote write's own counters to a scrape.
pub(super) fn render(tally: &Tally, page: &mut Page) {
    let counts = tally.counts();
    page.add(family::SENT, &[], counts.sent as f64);
    page.add(family::RETRIES, &[], counts.retries as f64);
    page.add(family::HELD, &[], counts.held as f64);
    for ((node, reason), records) in &counts.skipped {
        page.add(family::SKIPPED, &[("node", node), ("reason", reason.label())], *records as f64);
    }
}

//! Records from a link, a capture or a store, with the boot text and the damage found on the way.

use std::time::Duration;

use anyhow::Result;
use emberwire_io::{Item, Keys, Link, Source, SourceOptions};

use super::{Next, Options};
use crate::cli::Usage;
use crate::console::{self, say};
use crate::{exposure, units};

/// How long a quiet source keeps its caller from flushing, or from seeing a signal.
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Frames(Source);

impl Frames {
    pub fn open(name: &str, given: &Options) -> Result<Self> {
        let link: Link = name.parse().map_err(|error| Usage(format!("{error}")))?;
        exposure::check(&link, given.key_file.is_some(), given.insecure)?;
        let mut options = SourceOptions::default();
        options.keys = given.key_file.as_deref().map(Keys::load).transpose()?;
        (options.follow, options.frames) = (given.follow, given.frames);
        Ok(Self(Source::open(&link, &options)?))
    }

    pub fn next(&mut self) -> Result<Next> {
        Ok(match self.poll()? {
            Item::Record(record) => Next::Record(record),
            Item::End => Next::End,
            _ => Next::Idle,
        })
    }

    /// The next item. Text and notices go to standard error instead.
    pub fn poll(&mut self) -> Result<Item> {
        loop {
            match self.0.poll(POLL)? {
                Item::Text(text) => {
                    let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
                    lines.for_each(|line| {
                        console::line(format_args!("| {}", line.replace('\t', "    ")))
                    });
                    return Ok(Item::Idle);
                }
                Item::Notice(notice) => say!("{notice}"),
                item => return Ok(item),
            }
        }
    }

    /// Reads no more. What is held, and what is missing, still comes from [`next`](Self::next).
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// A pipe counts as live too: an agent may be writing to it.
    pub fn is_live(&self) -> bool {
        self.0.is_live() || self.0.progress().is_none()
    }

    pub fn progress(&self) -> Option<(u64, u64)> {
        self.0.progress()
    }

    /// Frames that had been seen before.
    pub fn duplicates(&self) -> u64 {
        self.0.stats().duplicates
    }

    /// What was skipped and what is missing, in words.
    pub fn trouble(&self) -> Vec<String> {
        let stats = self.0.stats();
        let counts = [
            (stats.damaged, "damaged frame", "skipped"),
            (stats.unknown, "frame", "of a later version skipped"),
            (stats.unsealed, "unsealed frame", "refused"),
            (stats.wrong_key, "frame", "sealed with another key"),
            (stats.lost.saturating_sub(stats.recovered), "record", "missing"),
            (stats.unclosed, "session", "ended without closing"),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
        counts.map(|(count, noun, fate)| format!("{} {fate}", units::count(count, noun))).collect()
    }
}

//! Records from a link, a capture or a store, with the boot text and the damage found on the way.

use std::time::Duration;

use anyhow::Result;
use emberwire_collector::Source;
use emberwire_core::SessionId;
use emberwire_host::{Keys, Link, Notice, ReadEvent, SourceOptions};

use super::{Next, Options};
use crate::console::{self, Progress, say};
use crate::usage::Usage;
use crate::{loopback, units, wording};

/// How long a quiet source keeps its caller from flushing, or from seeing a signal.
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct FrameSource {
    source: Source,
    /// Notices are held back while a file has given no record. If it never gives one, it ends in
    /// an error that would repeat them.
    held: Option<Vec<Notice>>,
    /// The session of the latest frame, if frames are asked for.
    session: Option<SessionId>,
}

impl FrameSource {
    pub fn open(name: &str, given: &Options) -> Result<Self> {
        let link: Link = name.parse().map_err(|error| Usage(format!("{error}")))?;
        loopback::check(&link, given.key_file.is_some(), given.insecure)?;
        let mut options = SourceOptions::default();
        options.keys = given.key_file.as_deref().map(Keys::load).transpose()?;
        (options.follow, options.frames) = (given.follow, given.frames);
        let mut frames = Self { source: Source::open(&link, &options)?, held: None, session: None };
        frames.held = (!frames.is_live()).then(Vec::new);
        Ok(frames)
    }

    pub fn next(&mut self) -> Result<Next> {
        loop {
            match self.poll()? {
                ReadEvent::Frame(frame) => self.session = Some(frame.session),
                ReadEvent::Record(record) => return Ok(Next::Record(record.into())),
                ReadEvent::End => return Ok(Next::End),
                _ => return Ok(Next::Idle),
            }
        }
    }

    /// The session of the record that [`next`](Self::next) gave last. A frame comes just ahead of
    /// the records that it completes.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    /// The next event. Text and notices go to standard error instead.
    pub fn poll(&mut self) -> Result<ReadEvent> {
        loop {
            match self.source.poll_event(POLL).map_err(wording::read_error)? {
                ReadEvent::Text(text) => {
                    let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
                    lines.for_each(|line| {
                        console::line(format_args!("| {}", line.replace('\t', "    ")))
                    });
                    return Ok(ReadEvent::Idle);
                }
                ReadEvent::Notice(notice) => match &mut self.held {
                    Some(held) => held.push(notice),
                    None => say!("{}", wording::notice(&notice)),
                },
                ReadEvent::Idle => return Ok(ReadEvent::Idle),
                event => {
                    for notice in self.held.take().into_iter().flatten() {
                        say!("{}", wording::notice(&notice));
                    }
                    return Ok(event);
                }
            }
        }
    }

    /// Reads no more. What is held, and what is missing, still comes from [`next`](Self::next).
    pub fn stop(&mut self) {
        self.source.stop();
    }

    /// A pipe counts as live too: an agent may be writing to it.
    pub fn is_live(&self) -> bool {
        self.source.is_live() || self.source.progress().is_none()
    }

    pub fn progress(&self) -> Option<Progress> {
        self.source.progress().map(|(done, total)| Progress { done, total })
    }

    /// Frames that had been seen before.
    pub fn duplicates(&self) -> u64 {
        self.source.stats().duplicates
    }

    /// What was skipped and what is missing, in words.
    pub fn problems(&self) -> Vec<String> {
        let stats = self.source.stats();
        // Only a catalog shows that its key is missing. The frames behind it just fail their check.
        let (damaged, locked) = match stats.wrong_key {
            0 => (stats.damaged, 0),
            catalogs => (0, catalogs + stats.damaged),
        };
        let counts = [
            (damaged, "damaged frame", "skipped"),
            (stats.unknown, "frame", "of a later version skipped"),
            (stats.unsealed, "unsealed frame", "refused"),
            (locked, "frame", "sealed with another key, or damaged"),
            (stats.lost.saturating_sub(stats.recovered), "record", "missing"),
            (stats.uncounted_losses, "gap", "of unknown size"),
            (stats.missing_segments, "store segment", "missing or cut short"),
            (stats.unclosed, "session", "ended without closing"),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
        counts
            .map(|(count, noun, outcome)| format!("{} {outcome}", units::count(count, noun)))
            .collect()
    }
}

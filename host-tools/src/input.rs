//! One stream of records from whatever a command is given.

pub(crate) mod filter;
pub(crate) mod frames;
mod logs;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use emberwire_core::SessionId;
use emberwire_schema::{Annotated, Body, Record};
use filter::Filter;
use frames::FrameSource;
use logs::Logs;

use crate::console::{Progress, ProgressDisplay, say, say_once};
use crate::import::Import;
use crate::import::csv_args::CsvArgs;
use crate::import::detect::ImportFormat;
use crate::stop::{self, Interrupted};
use crate::units;
use crate::usage::Usage;

/// The progress bar is updated once in this many records.
const PROGRESS_EVERY: u64 = 256;

/// The options of every command that takes a `SOURCE`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Source")]
pub(crate) struct Options {
    /// The key of sealed frames
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub key_file: Option<PathBuf>,
    /// Listen beyond loopback without a key
    #[arg(long)]
    pub insecure: bool,
    /// The firmware's ELF file, to turn its defmt log lines into text
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub elf: Option<PathBuf>,
    /// Exit with status 1 if anything was damaged or lost
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub csv: CsvArgs,
    /// Go on reading a store as it grows.
    #[arg(skip)]
    pub follow: bool,
    /// Look at each frame too, which [`Input::session`] needs.
    #[arg(skip)]
    pub frames: bool,
}

#[allow(clippy::large_enum_variant, reason = "boxing would cost an allocation for each record")]
pub(crate) enum Next {
    Record(Annotated),
    /// Nothing has come for a moment: a good time to flush.
    Idle,
    End,
}

enum Reader {
    Frames(Box<FrameSource>),
    Import(Import),
}

/// An open source, with its filter applied. A signal ends a live source as if it had closed, and
/// makes any other fail as interrupted.
pub(crate) struct Input {
    name: String,
    reader: Reader,
    filter: Filter,
    logs: Option<Logs>,
    strict: bool,
    progress: Option<ProgressDisplay>,
    read: u64,
    admitted: u64,
}

impl Input {
    pub fn open(name: &str, options: &Options) -> Result<Self> {
        let filter = options.filter.clone();
        filter.check()?;
        if name == "-" && io::stdin().is_terminal() {
            bail!(Usage("standard input is a terminal: pipe something in, or name a file".into()));
        }
        let logs = options.elf.as_deref().map(Logs::load).transpose()?;
        let reader = stop::uncaught(|| match ImportFormat::of(name) {
            Some(format) => Import::open(name, format, options.csv.options())
                .map(Reader::Import)
                .with_context(|| cannot_read(name)),
            None => FrameSource::open(name, options).map(|frames| Reader::Frames(Box::new(frames))),
        })?;
        Ok(Self {
            name: name.into(),
            reader,
            filter,
            logs,
            strict: options.strict,
            progress: Some(ProgressDisplay::new()),
            read: 0,
            admitted: 0,
        })
    }

    /// Shows no progress bar, for a command whose own output is on the terminal.
    pub fn without_bar(mut self) -> Self {
        self.progress = None;
        self
    }

    /// Whether records come as they happen.
    pub fn is_live(&self) -> bool {
        matches!(&self.reader, Reader::Frames(frames) if frames.is_live())
    }

    pub fn is_store(&self) -> bool {
        matches!(self.reader, Reader::Frames(_)) && Path::new(&self.name).is_dir()
    }

    /// Whether opening it again would give the same records again.
    pub fn is_repeatable(&self) -> bool {
        let path = Path::new(&self.name);
        !self.is_live() && self.name != "-" && (path.is_file() || path.is_dir())
    }

    /// The session of the latest record, if it came in a frame and [`Options::frames`] is set.
    pub fn session(&self) -> Option<SessionId> {
        match &self.reader {
            Reader::Frames(frames) => frames.session(),
            Reader::Import(_) => None,
        }
    }

    /// How much has been read, if the size is known.
    pub fn progress(&self) -> Option<Progress> {
        match &self.reader {
            Reader::Frames(frames) => frames.progress(),
            Reader::Import(import) => import.progress(),
        }
    }

    pub fn next(&mut self) -> Result<Next> {
        loop {
            let next = match &mut self.reader {
                Reader::Frames(frames) if !stop::requested() => frames.next(),
                Reader::Frames(frames) if frames.is_live() => {
                    frames.stop();
                    frames.next()
                }
                Reader::Import(import) if !stop::requested() => (import.next())
                    .map(|record| record.map_or(Next::End, |record| Next::Record(record.into())))
                    .with_context(|| cannot_read(&self.name)),
                _ => Err(Interrupted.into()),
            };
            let mut record = match next? {
                Next::Record(record) => record,
                other => return Ok(other),
            };
            self.read += 1;
            if self.read.is_multiple_of(PROGRESS_EVERY)
                || matches!(record.body, Body::Compilation(_))
            {
                self.show_progress();
            }
            if self.filter.admits(&record) {
                self.admitted += 1;
                self.expand_log(&mut record.record);
                return Ok(Next::Record(record));
            }
        }
    }

    /// Passes each record to `visit`, until the source ends.
    pub fn for_each(&mut self, mut visit: impl FnMut(Annotated) -> Result<()>) -> Result<()> {
        loop {
            match self.next()? {
                Next::Record(record) => visit(record)?,
                Next::Idle => {}
                Next::End => return Ok(()),
            }
        }
    }

    /// Reports what was damaged or lost, which with `--strict` is a failure.
    pub fn finish(self) -> Result<()> {
        drop(self.progress);
        let name = describe(&self.name);
        let problems = match &self.reader {
            Reader::Frames(frames) => frames.problems(),
            Reader::Import(_) => Vec::new(),
        };
        if self.read > 0 && self.admitted == 0 {
            say!("{name}: the selection leaves nothing of {}", units::count(self.read, "record"));
        }
        report_problems(name, &problems, self.strict)
    }

    fn show_progress(&mut self) {
        if let (Some(progress), Some(bar)) = (self.progress(), &mut self.progress) {
            bar.set(progress);
        }
    }

    fn expand_log(&self, record: &mut Record) {
        match (&mut record.body, &self.logs) {
            (Body::Event { event, .. }, _) if event.defmt.is_empty() => {}
            (Body::Event { event, .. }, Some(logs)) => logs.expand(event),
            (Body::Event { .. }, None) => say_once("firmware log lines need --elf to become text"),
            _ => {}
        }
    }
}

/// Says what was damaged or lost, which with `strict` is a failure.
pub(crate) fn report_problems(name: &str, problems: &[String], strict: bool) -> Result<()> {
    match problems.join(", ").as_str() {
        "" => {}
        problems if strict => bail!("{name}: {problems}"),
        problems => say!("{name}: {problems}"),
    }
    Ok(())
}

/// A source's name in messages.
pub(crate) fn describe(name: &str) -> &str {
    if name == "-" { "standard input" } else { name }
}

/// The context of an error in reading `name`.
pub(crate) fn cannot_read(name: &str) -> String {
    format!("cannot read {}", describe(name))
}

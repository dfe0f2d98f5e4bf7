//! Work on a spool's disk. A job owns the disk while it runs, so it can run on any thread.

use std::io::{self, ErrorKind};

use emberwire_host::Disk;

use super::contents::{Contents, Findings};
use super::format::file_name;
use super::identity::Identity;
use super::index::{self, LossMark};

/// A file overshoots its size by one record and its context. More bytes than this are not ours.
const MAX_FILE: usize = 1 << 20;
const REFUSED_PREFIX: &str = "refused-";

/// One thing to do. `first` names a file by its first frame.
#[derive(Debug)]
pub(super) enum Step {
    SaveBoot(Identity),
    WriteIndex(Vec<u8>),
    /// Like `WriteIndex`, but only if all earlier writes have succeeded. It commits a checkpoint, and
    /// the frames below `end`.
    Commit {
        index: Vec<u8>,
        checkpoint: Vec<u8>,
        end: Option<u64>,
    },
    /// Removes an index that `WriteIndex` has failed to bring up to date, once this mark has taken
    /// over its count of dropped records.
    RemoveStaleIndex(Option<LossMark>),
    Append {
        first: u64,
        bytes: Vec<u8>,
    },
    /// Syncs the frames below `end`.
    Sync {
        first: u64,
        end: u64,
    },
    Rewrite {
        first: u64,
        bytes: Vec<u8>,
        end: u64,
    },
    /// Reads the frames below `end`.
    Read {
        first: u64,
        end: u64,
    },
    Remove(String),
    /// Replaces this run's mark.
    Mark(Option<LossMark>),
    /// Writes a capture of refused frames. The oldest such captures go beyond `limit` bytes.
    SetAside {
        first: u64,
        capture: Vec<u8>,
        limit: u64,
    },
}

/// What a step has brought.
#[derive(Debug)]
pub(super) enum Outcome {
    Done,
    Skipped,
    Read(Box<(Contents, Findings)>),
    Failed(io::Error),
}

#[derive(Debug)]
pub(crate) struct Job<D> {
    pub(super) disk: D,
    /// The mark that this run has on the disk.
    pub(super) mark: Option<LossMark>,
    pub(super) steps: Vec<Step>,
    pub(super) outcomes: Vec<Outcome>,
}

impl<D: Disk> Job<D> {
    /// Carries out the steps that have not been.
    pub fn run(&mut self) {
        let (mut has_write_failed, mut is_index_stale) = (false, false);
        for step in &self.steps[self.outcomes.len()..] {
            let is_skipped = match step {
                Step::Commit { .. } => has_write_failed,
                Step::RemoveStaleIndex(_) => !is_index_stale,
                _ => false,
            };
            let outcome = match is_skipped {
                true => Outcome::Skipped,
                false => step.run(&mut self.disk, &mut self.mark).unwrap_or_else(Outcome::Failed),
            };
            if let Outcome::Failed(_) = outcome {
                is_index_stale |= matches!(step, Step::WriteIndex(_));
                has_write_failed |= !matches!(step, Step::Read { .. } | Step::Remove(_));
            }
            self.outcomes.push(outcome);
        }
    }
}

impl Step {
    fn run(&self, disk: &mut impl Disk, mark: &mut Option<LossMark>) -> io::Result<Outcome> {
        match self {
            Self::SaveBoot(identity) => identity.save_boot(disk)?,
            Self::WriteIndex(index) | Self::Commit { index, .. } => {
                disk.replace(index::FILE, index)?
            }
            Self::RemoveStaleIndex(new) => {
                replace_mark(disk, mark, *new)?;
                remove(disk, index::FILE)?
            }
            Self::Append { first, bytes } => disk.append(&file_name(*first), bytes)?,
            Self::Sync { first, .. } => disk.sync(&file_name(*first))?,
            Self::Rewrite { first, bytes, .. } => disk.replace(&file_name(*first), bytes)?,
            Self::Read { first, end } => {
                let mut bytes = match disk.read(&file_name(*first), 0, MAX_FILE) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                    read => read?,
                };
                return Ok(Outcome::Read(Contents::parse(*first, *end, &mut bytes).into()));
            }
            Self::Remove(name) => remove(disk, name)?,
            Self::Mark(new) => replace_mark(disk, mark, *new)?,
            Self::SetAside { first, capture, limit } => set_aside(disk, *first, capture, *limit)?,
        }
        Ok(Outcome::Done)
    }
}

/// The capture that holds the refused frames of a file.
pub(super) fn refused_name(first: u64) -> String {
    format!("{REFUSED_PREFIX}{first:016x}.ew")
}

fn remove(disk: &mut impl Disk, name: &str) -> io::Result<()> {
    disk.remove(name)
        .or_else(|error| (error.kind() == ErrorKind::NotFound).then_some(()).ok_or(error))
}

fn replace_mark(
    disk: &mut impl Disk,
    mark: &mut Option<LossMark>,
    new: Option<LossMark>,
) -> io::Result<()> {
    if *mark == new {
        return Ok(());
    }
    if let Some(name) = new.map(LossMark::name) {
        // A sync that fails has created the file all the same.
        disk.sync(&name).inspect_err(|_| _ = disk.remove(&name))?;
    }
    std::mem::replace(mark, new).map_or(Ok(()), |old| remove(disk, &old.name()))
}

fn set_aside(disk: &mut impl Disk, first: u64, capture: &[u8], limit: u64) -> io::Result<()> {
    let name = refused_name(first);
    disk.replace(&name, capture)?;
    let mut total = 0;
    for (other, size) in disk.list()?.iter().rev().filter(|(it, _)| it.starts_with(REFUSED_PREFIX))
    {
        total += size;
        if total > limit && *other != name {
            remove(disk, other)?;
        }
    }
    Ok(())
}

//! Opening a spool as the last run has left it, however that run ended.

use std::collections::{BTreeMap, VecDeque};

use emberwire_core::delivery::Extensions;
use emberwire_host::{Disk, Error};
use emberwire_schema::UnixMillis;

use super::Spool;
use super::error::{SpoolError, is_out_of_space};
use super::file::SpoolFile;
use super::format::{file_name, first_number};
use super::identity::Identity;
use super::index::{Index, LossMark};
use super::options::SpoolOptions;
use super::persistence::Persistence;
use super::summary::Summary;

impl<D: Disk> Spool<D> {
    /// Opens the spool of `node` on `disk`, or starts one, for a new session. `wall` is the time now.
    ///
    /// Damage and a full disk do not stop it. This waits for the disk, unlike anything else that an
    /// [`Uplink`](crate::uplink::Uplink) does with a spool.
    pub fn open(
        mut disk: D,
        node: &str,
        options: SpoolOptions,
        wall: UnixMillis,
    ) -> Result<Self, SpoolError> {
        let listed = disk.list().map_err(Error::during("list the spool"))?;
        let as_file = |(name, size): &(String, u64)| Some((first_number(name)?, *size));
        let sizes: BTreeMap<_, _> = listed.iter().filter_map(as_file).collect();
        let marks: Vec<_> = listed.iter().filter_map(|(name, _)| LossMark::parse(name)).collect();
        let last = Identity::recover(&disk, node, &sizes.keys().copied().collect::<Vec<_>>())?;

        // The first release knows no index, so one that it has left behind is out of date.
        let is_current =
            |index: &Index| last.offer.is_some() && index.generation == last.header.generation;
        let index = Index::read(&disk)?.filter(is_current).unwrap_or_default();
        let (mut files, leftovers) = match_files(&index, sizes);
        let is_blank = files.is_empty() && index.dropped.is_empty() && index.checkpoint.is_empty();
        let identity = start_boot(&mut disk, last, is_blank, wall.0 / 1000)?;

        // A process that was killed leaves its files readable, but not safe from a power cut.
        for file in files.iter_mut().filter(|file| file.size > 0) {
            file.needs_rewrite = disk.sync(&file_name(file.summary.first)).is_err();
        }
        let mut persistence = Persistence::new(disk, marks, index.checkpoint);
        leftovers.into_iter().for_each(|first| persistence.remove_after_index(file_name(first)));
        let mut spool = Self {
            identity,
            options,
            files,
            is_writing: false,
            is_in_record: false,
            floor: 0,
            live_context: Default::default(),
            dropped: index.dropped,
            requests: 0,
            disk: persistence,
            events: VecDeque::new(),
        };
        if spool.dropped.count() == 0 {
            spool.dropped.set_count(1);
        }
        if !is_blank {
            spool.release(index.floor.min(spool.id().number(0)));
        }
        Ok(spool)
    }
}

/// The files that the spool should have, and those that it meant to remove. `sizes` has the files
/// that it does have. One that is missing is found to be empty when it is read.
fn match_files(index: &Index, mut sizes: BTreeMap<u64, u64>) -> (VecDeque<SpoolFile>, Vec<u64>) {
    let committed_end = index.committed_end.unwrap_or(u64::MAX);
    let mut files = BTreeMap::new();
    for listed in index.files.iter().filter(|listed| listed.first < committed_end) {
        let mut summary = listed.clone();
        // Frames that no checkpoint accounts for were never sent, and their source sends them again.
        if index.committed_end.is_some() {
            (summary.end, summary.is_complete) = (summary.end.min(committed_end), true);
            summary.catalog.take_if(|catalog| catalog.number >= committed_end);
        }
        let size = sizes.remove(&listed.first).unwrap_or(0);
        files.insert(listed.first, SpoolFile::found(summary, size));
    }
    let (newer, leftovers): (Vec<_>, Vec<_>) =
        sizes.into_iter().partition(|(first, _)| (index.end..committed_end).contains(first));
    files.extend(
        newer.into_iter().map(|(first, size)| (first, SpoolFile::found(Summary::new(first), size))),
    );
    (files.into_values().collect(), leftovers.into_iter().map(|(first, _)| first).collect())
}

/// Takes the next boot number, and records it before any frame is made with it.
fn start_boot(
    disk: &mut impl Disk,
    mut last: Identity,
    is_blank: bool,
    unix_seconds: i64,
) -> Result<Identity, SpoolError> {
    let failed = |error| Error::during("write the spool's state")(error).into();
    let is_new = last.header.boot == 0;
    // This disk may have been cloned. A collector without a ledger for each session would then drop
    // the frames of one clone as the other's repeats, unless each has a generation of its own.
    let is_safe = last.offer.is_some_and(|offer| offer.contains(Extensions::SESSION_LEDGERS));
    if !is_new && is_blank && !is_safe {
        let mut fresh = Identity::generate(&last.header.node)?;
        fresh.advance(unix_seconds)?;
        match fresh.save(disk) {
            Err(error) if is_out_of_space(&error) => {}
            saved => return saved.map(|()| fresh).map_err(failed),
        }
    }
    last.advance(unix_seconds)?;
    last.save_boot(disk).map(|()| last).map_err(failed)
}

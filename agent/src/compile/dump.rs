//! Watches an XLA dump directory, and sends each module once XLA has closed its file.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use emberwire_schema::Body;
use emberwire_schema::xla::dump;
use prost::Message;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::reject;
use super::sent_files::{FileStamp, SentFiles, SentVersion};
use crate::log::say;
use crate::outbox::Outbox;
use crate::source::SourceContext;

/// The time between two looks at the dump. A file is sent only once it has stayed unchanged for
/// this long, which also covers a writer that neither inotify nor `/proc` has shown.
const ROUND: Duration = Duration::from_secs(1);
/// The dump is listed at least once in this many rounds, because some file systems have no inotify.
const RELIST_ROUNDS: u32 = 60;
/// The name of the file that lists what has been sent.
const SENT_FILES: &str = ".emberwire-sent";

/// Follows each file of a dump from `writing` through `settling` to `sent`.
pub struct DumpWatcher {
    dir: PathBuf,
    sent: SentFiles,
    inotify: OwnedFd,
    /// The watched folders, by inotify's watch descriptor.
    folders: HashMap<i32, PathBuf>,
    /// Files that have been modified and not yet closed.
    writing: HashSet<PathBuf>,
    /// Closed files, as they were in the round before, oldest first.
    settling: Vec<(PathBuf, FileStamp)>,
    rounds_to_listing: u32,
}

impl DumpWatcher {
    /// Watches `dir`. The list of sent files is kept in `state_dir` if there is one, and else in `dir`.
    pub fn new(dir: &Path, state_dir: Option<&Path>) -> Result<Self> {
        fs::create_dir_all(dir)
            .with_context(|| format!("cannot use {} as the XLA dump directory", dir.display()))?;
        dump::list(dir).context("cannot read the XLA dump directory")?;
        let path = state_dir.unwrap_or(dir).join(SENT_FILES);
        let sent = SentFiles::open(&path, dir).with_context(|| {
            let path = path.display();
            format!("cannot note in {path} which dumps were sent (with --spool, it goes there)")
        })?;
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("cannot watch the XLA dump directory: no inotify instance is left")?;
        Ok(Self {
            dir: dir.into(),
            sent,
            inotify,
            folders: HashMap::new(),
            writing: HashSet::new(),
            settling: Vec::new(),
            rounds_to_listing: 0,
        })
    }

    /// Sends modules until the shutdown.
    pub fn run(mut self, context: &SourceContext) -> Result<()> {
        self.round(&context.outbox, || !context.shutdown.is_requested());
        while !context.shutdown.wait(ROUND) {
            self.round(&context.outbox, || !context.shutdown.is_requested());
        }
        // Files that do not make it into these rounds wait for the next start.
        let deadline = Instant::now() + ROUND;
        self.round(&context.outbox, || Instant::now() < deadline);
        if !self.settling.is_empty() {
            thread::sleep(ROUND / 4);
            self.round(&context.outbox, || Instant::now() < deadline);
        }
        Ok(())
    }

    /// Sends the files that have settled, for as long as `may_send` holds.
    fn round(&mut self, outbox: &Outbox, may_send: impl Fn() -> bool) {
        let mut closed = self.take_events();
        if self.rounds_to_listing == 0 {
            self.rounds_to_listing = RELIST_ROUNDS;
            closed.extend(self.list());
        }
        self.rounds_to_listing -= 1;

        let earlier = std::mem::take(&mut self.settling);
        let earlier = earlier.into_iter().map(|(path, stamp)| (path, Some(stamp)));
        for (path, before) in earlier.chain(closed.into_iter().map(|path| (path, None))) {
            let Ok(stamp) = FileStamp::of(&path) else { continue };
            let known = self.sent.get(&path);
            if self.writing.contains(&path) || known.is_some_and(|known| known.stamp == stamp) {
                continue;
            }
            if before == Some(stamp) && may_send() {
                self.send(path, stamp, known, outbox);
            } else {
                self.settling.push((path, stamp));
            }
        }
    }

    /// Returns the files that were closed since the last round.
    fn take_events(&mut self) -> Vec<PathBuf> {
        let mut closed = Vec::new();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let what = event.events();
            if what.intersects(ReadFlags::ISDIR | ReadFlags::IGNORED | ReadFlags::MOVE_SELF) {
                self.rounds_to_listing = 0;
            }
            if what.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.writing.clear();
                self.rounds_to_listing = 0;
            }
            let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) else {
                continue;
            };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if !dump::is_module(&path) {
                continue;
            }
            if what.contains(ReadFlags::MODIFY) {
                self.writing.insert(path);
            } else if !what.contains(ReadFlags::CREATE) {
                self.writing.remove(&path);
                closed.push(path);
            }
        }
        closed
    }

    /// Watches every folder, and returns the files that nobody is seen to be writing.
    fn list(&mut self) -> Vec<PathBuf> {
        let Ok(listing) = dump::list(&self.dir) else {
            // People clear a dump by removing it, and XLA then creates it anew.
            self.rounds_to_listing = 1;
            return Vec::new();
        };
        let of_files = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::DELETE;
        let flags = of_files | WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        for folder in listing.folders {
            match inotify::add_watch(&self.inotify, &folder, flags) {
                // What happened between the listing and the watch shows only in another listing.
                Ok(watch) if self.folders.insert(watch, folder.clone()).is_none() => {
                    self.rounds_to_listing = 1;
                }
                Ok(_) => {}
                Err(error) => say!("cannot watch {}, so it is polled: {error}", folder.display()),
            }
        }
        listing.modules
    }

    /// Sends one file, unless it holds the same entry as its `known` version.
    fn send(
        &mut self,
        path: PathBuf,
        stamp: FileStamp,
        known: Option<SentVersion>,
        outbox: &Outbox,
    ) {
        let result = dump::read(&path);
        if FileStamp::of(&path).ok() != Some(stamp) {
            // Another process has begun to overwrite it, and will close it in turn.
            return;
        }
        let mut compiled_micros = known.map_or(0, |known| known.compiled_micros);
        match result {
            Ok(entry) => {
                let end = entry.timestamp.unwrap_or_default();
                let micros = i128::from(end.seconds) * 1_000_000 + i128::from(end.nanos / 1000);
                if std::mem::replace(&mut compiled_micros, micros) != micros || known.is_none() {
                    outbox.send_blocking(None, Body::Compilation(entry.encode_to_vec()));
                }
            }
            Err(error) => reject(outbox, format!("skipped {error}")),
        }
        if let Err(error) = self.sent.set(&path, SentVersion { stamp, compiled_micros }) {
            say!("cannot note that {} was sent, so a restart repeats it: {error}", path.display());
        }
    }
}

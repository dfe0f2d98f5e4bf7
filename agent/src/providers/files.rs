//! Reads the kernel's files without ever waiting long for one.
//!
//! A read of a sysfs file runs a driver's code, which can block for ever and cannot be interrupted.
//! So a helper thread makes each read. One that does not come back is left behind, and its file
//! counts as failed until a later try works. Listing a folder and `stat` call no driver.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use emberwire_core::pacing::Backoff;
use emberwire_schema::{Absence, MetricInfo};
use rustix::fs::StatVfs;
use rustix::io::Errno;

use super::readings::{Entry, Missing, Provenance, Reading, Readings};
use crate::log::say;

/// How long a read may take.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same while a read in that folder hangs: a dead device's files usually all do.
const SHORT_PATIENCE: Duration = Duration::from_millis(100);
/// The waits before a stuck file is tried again.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// Most helper threads, and most of them that may hang in one file.
const MAX_THREADS: usize = 64;
const MAX_THREADS_PER_FILE: usize = 2;
/// Most bytes that are read from a file.
const MAX_BYTES: u64 = 1 << 20;
/// How long a name or a limit is remembered.
const CONSTANTS_LAST: Duration = Duration::from_secs(10);

/// What a file holds, or why it cannot be read. `None` means that there is no such file.
pub type Content<T> = Option<Result<T, Missing>>;

/// The paths that were used, each with its last use.
pub type Journal = BTreeMap<PathBuf, Use>;

/// What came of using a path.
pub enum Use {
    /// It was found in its folder.
    Listed,
    Read(String),
    /// Its read failed, hung or was denied.
    Failed,
}

/// A handle to the helper threads. Clones share them.
#[derive(Clone, Default)]
pub struct Files {
    state: Arc<Mutex<State>>,
    /// What it reads is kept out of the journal.
    is_private: bool,
}

#[derive(Default)]
struct State {
    idle: Vec<Helper>,
    stuck: HashMap<PathBuf, Stuck>,
    /// Each helper thread holds a clone, which counts them.
    threads: Arc<()>,
    constants: HashMap<PathBuf, String>,
    earlier_constants: HashMap<PathBuf, String>,
    constants_since: Option<Instant>,
    journal: Option<Journal>,
}

/// A file whose last read took too long.
struct Stuck {
    /// A file that is created anew, as when its driver is bound again, owes no wait.
    inode: u64,
    /// The helpers that were left behind in it.
    helpers: Vec<Helper>,
    retry_at: Instant,
    backoff: Backoff,
}

impl Files {
    /// A handle for files that name users' programs or data, and so must not get into a capture.
    pub fn private(&self) -> Self {
        Self { is_private: true, ..self.clone() }
    }

    /// Keeps a journal from now on.
    pub fn start_journal(&self) {
        self.lock().journal = Some(Journal::new());
    }

    /// Ends the journal, and returns it.
    pub fn take_journal(&self) -> Journal {
        self.lock().journal.take().unwrap_or_default()
    }

    /// Notes in the journal that `path` was used.
    pub fn note(&self, path: &Path, how: impl FnOnce() -> Use) {
        if !self.is_private
            && let Some(journal) = &mut self.lock().journal
        {
            journal.insert(path.into(), how());
        }
    }

    /// A file's text, without the space around it.
    pub fn text(&self, path: &Path) -> Content<String> {
        match fs::metadata(path) {
            Ok(metadata) => Some(self.read_text(path, metadata.ino())),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                self.lock().stuck.remove(path);
                None
            }
            Err(error) => Some(Err(explain(&error))),
        }
    }

    /// The same for a file that every kernel with that feature has.
    pub fn required_text(&self, path: &Path) -> Result<String, Missing> {
        self.text(path).unwrap_or_else(|| {
            let remedy = "an old kernel lacks it, and a capture leaves out what is private";
            Err(Missing { cause: "there is no such file".into(), remedy, ..Missing::unsupported() })
        })
    }

    /// The size and the free space of the file system that is mounted at `path`.
    pub fn space(&self, path: &Path) -> Result<StatVfs, Missing> {
        match self.read(path, 0, |path| Ok(Answer::Space(rustix::fs::statvfs(path)?)))? {
            Answer::Space(space) => Ok(space),
            Answer::Text(_) => unreachable!("a helper answers with what the job returns"),
        }
    }

    /// Adds a file's whole number to `readings`, and returns the entry, unless there is no such file.
    pub fn fill<'a>(
        &self,
        readings: &'a mut Readings,
        metric: impl Into<MetricInfo>,
        path: PathBuf,
        convert: fn(i64) -> Reading,
    ) -> Option<&'a mut Entry> {
        let outcome = self.number(&path)?.map(convert);
        Some(readings.push(metric, Provenance::Kernel(path), outcome))
    }

    /// A file's whole number.
    pub fn number(&self, path: &Path) -> Content<i64> {
        let parse = |text: String| {
            text.parse()
                .map_err(|_| Missing::failed("the driver failed to read it: it gave no number"))
        };
        Some(self.text(path)?.and_then(parse))
    }

    /// The text of a file that seldom changes, such as a name or a limit. While it cannot be read,
    /// its last text stands in, if it has had one.
    pub fn constant(&self, path: &Path) -> Option<String> {
        let mut state = self.lock();
        if state.constants_since.is_none_or(|since| since.elapsed() > CONSTANTS_LAST) {
            state.earlier_constants = std::mem::take(&mut state.constants);
            state.constants_since = Some(Instant::now());
        }
        if let Some(text) = state.constants.get(path) {
            return Some(text.clone());
        }
        let (earlier, was_stuck) =
            (state.earlier_constants.remove(path), state.stuck.contains_key(path));
        drop(state);
        let text = self.text(path)?.ok().or(earlier);
        if !was_stuck && self.lock().stuck.contains_key(path) {
            say!("the read of {} does not return", path.display());
        }
        self.lock().constants.insert(path.to_owned(), text.clone()?);
        text
    }

    fn read_text(&self, path: &Path, inode: u64) -> Result<String, Missing> {
        match self.read(path, inode, read_file) {
            Ok(Answer::Text(text)) => {
                self.note(path, || Use::Read(text.clone()));
                Ok(text)
            }
            Ok(Answer::Space(_)) => unreachable!("a helper answers with what the job returns"),
            Err(missing) => {
                if matches!(missing.absence, Absence::DriverError | Absence::NoPermission) {
                    self.note(path, || Use::Failed);
                }
                Err(missing)
            }
        }
    }

    fn read(&self, path: &Path, inode: u64, job: Job) -> Result<Answer, Missing> {
        let no_answer = || Missing::failed("its read does not return");
        let mut state = self.lock();
        let patience = state.patience_for(path, inode).ok_or_else(no_answer)?;
        let helper = state.take_helper()?;
        drop(state);

        let asked = helper.jobs.send((job, path.to_owned()));
        let answer = asked.ok().and_then(|()| helper.answers.recv_timeout(patience).ok());
        let mut state = self.lock();
        let Some(answer) = answer else {
            state.leave_behind(helper, path, inode);
            return Err(no_answer());
        };
        state.idle.push(helper);
        state.stuck.remove(path);
        answer.map_err(|error| explain(&error))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// How long to wait for this file, or `None` if it is not to be tried now.
    fn patience_for(&mut self, path: &Path, inode: u64) -> Option<Duration> {
        if let Some(stuck) = self.stuck.get_mut(path) {
            stuck.helpers.retain(Helper::is_reading);
            if stuck.inode != inode {
                self.stuck.remove(path);
            } else if Instant::now() < stuck.retry_at || stuck.helpers.len() >= MAX_THREADS_PER_FILE
            {
                return None;
            }
        }
        let mut neighbours = self.stuck.iter().filter(|(other, _)| other.parent() == path.parent());
        let hangs_nearby = neighbours.any(|(_, stuck)| !stuck.helpers.is_empty());
        Some(if hangs_nearby { SHORT_PATIENCE } else { PATIENCE })
    }

    fn take_helper(&mut self) -> Result<Helper, Missing> {
        if let Some(helper) = self.idle.pop() {
            return Ok(helper);
        }
        if Arc::strong_count(&self.threads) > MAX_THREADS {
            return Err(Missing::failed(format!("{MAX_THREADS} reads of other files hang")));
        }
        Helper::start(self.threads.clone())
            .map_err(|error| Missing::failed(format!("no thread could be started for it: {error}")))
    }

    fn leave_behind(&mut self, helper: Helper, path: &Path, inode: u64) {
        let now = Instant::now();
        let first = || Stuck { inode, helpers: Vec::new(), retry_at: now, backoff: RETRY };
        let stuck = self.stuck.entry(path.to_owned()).or_insert_with(first);
        stuck.helpers.push(helper);
        stuck.retry_at = now + stuck.backoff.next_delay();
    }
}

/// What a helper does with a path.
type Job = fn(&Path) -> io::Result<Answer>;

enum Answer {
    Text(String),
    Space(StatVfs),
}

/// A thread that reads the files which it is sent. It ends when this is dropped, if it can.
struct Helper {
    jobs: Sender<(Job, PathBuf)>,
    answers: Receiver<io::Result<Answer>>,
}

impl Helper {
    fn start(counted: Arc<()>) -> io::Result<Self> {
        let (jobs, requests) = mpsc::channel::<(Job, PathBuf)>();
        let (reply, answers) = mpsc::channel();
        thread::Builder::new().name("file-reader".into()).spawn(move || {
            let _counted = counted;
            requests.iter().try_for_each(|(job, path)| reply.send(job(&path)).map_err(drop))
        })?;
        Ok(Self { jobs, answers })
    }

    fn is_reading(&self) -> bool {
        matches!(self.answers.try_recv(), Err(TryRecvError::Empty))
    }
}

fn read_file(path: &Path) -> io::Result<Answer> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    // A device tree's names end in a zero byte, and some tools that copy sysfs pad each file with them.
    let is_padding = |c: char| c == '\0' || c.is_whitespace();
    Ok(Answer::Text(String::from_utf8_lossy(&bytes).trim_matches(is_padding).to_owned()))
}

/// What the error of a read says about its reading.
pub fn explain(error: &io::Error) -> Missing {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS) => Missing::denied("run as root"),
        Some(Errno::PERM) => Missing::refused(),
        // Boards answer so for a block that is powered down, and Wi-Fi cards while they are off.
        Some(Errno::AGAIN | Errno::NODATA | Errno::NETDOWN) => {
            Missing::unknown("its sensor is switched off")
        }
        Some(Errno::OPNOTSUPP | Errno::NOENT) => Missing::unsupported(),
        _ => Missing::failed(format!("the driver failed to read it: {error}")),
    }
}

/// The entries of `folder` whose names start with `prefix`, in order.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last part of a path, or nothing if that is no text.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The last part of a symbolic link's target.
pub fn link_name(link: &Path) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, mkfifoat};

    use super::*;

    /// Opening a named pipe that has no writer blocks, as a stuck driver does.
    fn pipe(path: PathBuf) -> PathBuf {
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        path
    }

    fn threads(files: &Files) -> usize {
        Arc::strong_count(&files.lock().threads) - 1
    }

    #[test]
    fn a_stuck_file_is_tried_ever_more_rarely_by_few_threads_and_recovers() {
        let (dir, files) = (tempfile::tempdir().unwrap(), Files::default());
        let path = pipe(dir.path().join("temp"));
        let mut waits = Vec::new();
        for _ in 0..5 {
            assert_eq!(files.number(&path), Some(Err(Missing::failed("its read does not return"))));
            let mut state = files.lock();
            let stuck = state.stuck.get_mut(&path).unwrap();
            waits.push(stuck.backoff.delay().as_secs());
            stuck.retry_at = Instant::now();
        }
        assert_eq!((waits, threads(&files)), (vec![2, 4, 4, 4, 4], MAX_THREADS_PER_FILE));

        fs::write(dir.path().join("new"), "41000\n").unwrap();
        fs::rename(dir.path().join("new"), &path).unwrap();
        assert_eq!(files.number(&path), Some(Ok(41000)));
    }

    #[test]
    fn however_many_files_hang_the_threads_are_bounded() {
        let (dir, files) = (tempfile::tempdir().unwrap(), Files::default());
        for number in 0..MAX_THREADS + 6 {
            let path = pipe(dir.path().join(format!("temp{number}")));
            assert!(matches!(files.number(&path), Some(Err(_))));
        }
        assert_eq!(threads(&files), MAX_THREADS);
    }

    #[test]
    fn a_sensor_that_is_switched_off_has_not_failed() {
        use emberwire_schema::Absence::{DriverError, Unknown};
        let absence = |errno: Errno| explain(&errno.into()).absence;
        let errors = [Errno::AGAIN, Errno::NODATA, Errno::IO];
        assert_eq!(errors.map(absence), [Unknown, Unknown, DriverError]);
    }
}

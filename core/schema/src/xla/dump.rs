//! Imports the directory that XLA writes with `--xla_dump_module_metadata`.
//!
//! Each `module_NNNN.metadata.textproto` becomes one `HLO_PASSES` entry.

mod metadata;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use prost::Message;

use super::MAX_ENTRY_LEN;
use crate::pb::xla::{CompilationLogEntry, JobInfo};

/// How far below the directory XLA writes: `--xla_dump_hlo_to_subfolder` adds `MODULE/HOST_PID/`.
const MAX_DEPTH: usize = 2;
/// The text takes about three times the bytes of its entry.
const MAX_FILE_LEN: u64 = 4 * MAX_ENTRY_LEN as u64;

/// Why a file or folder of a dump cannot be imported.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What is wrong with a file or folder of a dump.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// XLA is still writing the file, or was stopped while it did.
    #[error("only half written")]
    Incomplete,
    /// This line, counted from 1, is not what XLA writes.
    #[error("line {0} is not XLA module metadata")]
    Malformed(usize),
    /// The entry would be longer than [`MAX_ENTRY_LEN`].
    #[error("larger than the limit of {} MiB for an entry", MAX_ENTRY_LEN >> 20)]
    Oversized,
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a dump directory holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The metadata files that no process has open, oldest first.
    pub modules: Vec<PathBuf>,
    /// The metadata files that a process has open for writing.
    pub unfinished: Vec<PathBuf>,
    /// The directory itself, and the folders in it where XLA may write.
    pub folders: Vec<PathBuf>,
}

/// Lists a dump directory. Pass each of its `modules` to [`read`].
pub fn list(dir: &Path) -> Result<Listing, Error> {
    let mut listing = Listing::default();
    walk(dir, 0, &mut listing).map_err(|error| Error { path: dir.into(), cause: error.into() })?;
    let open = open_for_writing();
    let is_open = |path: &mut PathBuf| path.canonicalize().is_ok_and(|path| open.contains(&path));
    if !open.is_empty() {
        listing.unfinished = listing.modules.extract_if(.., is_open).collect();
    }
    listing.modules.sort_by_cached_key(|path| (modified(path), module_id(path)));
    Ok(listing)
}

/// Whether `path` is named like a module's metadata file.
pub fn is_module(path: &Path) -> bool {
    module_id(path).is_some()
}

/// Turns one module's metadata file into an entry.
///
/// The file has no end marker, so a cut between two passes cannot be told from its text. Read
/// only files that XLA has closed.
pub fn read(path: &Path) -> Result<CompilationLogEntry, Error> {
    read_module(path).map_err(|cause| Error { path: path.into(), cause })
}

fn read_module(path: &Path) -> Result<CompilationLogEntry, Cause> {
    let mut text = Vec::new();
    if File::open(path)?.take(MAX_FILE_LEN).read_to_end(&mut text)? as u64 == MAX_FILE_LEN {
        return Err(Cause::Oversized);
    }
    let mut entry = metadata::parse(&crate::text::decode(&text))?;
    entry.hlo_module_name = module_name(path).unwrap_or_default();
    entry.job_info = job_info(path, &entry.hlo_module_name);
    if entry.encoded_len() > MAX_ENTRY_LEN { Err(Cause::Oversized) } else { Ok(entry) }
}

fn walk(folder: &Path, depth: usize, listing: &mut Listing) -> io::Result<()> {
    for item in fs::read_dir(folder)? {
        let path = item?.path();
        if is_module(&path) && path.is_file() {
            listing.modules.push(path);
        } else if depth < MAX_DEPTH && path.is_dir() {
            // Somebody else's folder, or one that has just gone, must not hide the others.
            match walk(&path, depth + 1, listing).map_err(|error| (error.kind(), error)) {
                Ok(()) | Err((io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied, _)) => {}
                Err((_, error)) => return Err(error),
            }
        }
    }
    listing.folders.push(folder.into());
    Ok(())
}

/// The metadata files that are open for writing, as far as `/proc` shows them to this user.
fn open_for_writing() -> HashSet<PathBuf> {
    let items = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    items("/proc".into())
        .flat_map(|process| items(process.path().join("fd")))
        .filter_map(|fd| {
            let file = fs::read_link(fd.path()).ok().filter(|file| is_module(file))?;
            // The link's own permissions give the mode in which the file was opened.
            (!fd.metadata().ok()?.permissions().readonly()).then_some(file)
        })
        .collect()
}

fn module_id(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix("module_")?.strip_suffix(".metadata.textproto")?.parse().ok()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// The name is only in that of `module_NNNN.NAME.config.pbtxt`. Ids restart in each process, so
/// earlier ones may have left such files too: the right one was written closest in time.
fn module_name(path: &Path) -> Option<String> {
    let prefix = path.file_name()?.to_str()?.strip_suffix("metadata.textproto")?;
    let written = modified(path)?;
    let folder = path.with_file_name(".");
    let candidates = fs::read_dir(folder).ok()?.flatten().filter_map(|item| {
        let file = item.file_name().into_string().ok()?;
        let name = file.strip_prefix(prefix)?.strip_suffix(".config.pbtxt")?.to_owned();
        let apart = written.duration_since(modified(&item.path())?);
        Some((apart.unwrap_or_else(|later| later.duration()), name))
    });
    candidates.min().map(|(_, name)| name)
}

/// The process, if the file lies in `MODULE/HOST_PID/`.
fn job_info(path: &Path, module: &str) -> Option<JobInfo> {
    let mut folders = path.iter().rev().skip(1);
    let (_host, pid) = folders.next()?.to_str()?.rsplit_once('_')?;
    folders.next().filter(|folder| *folder == module)?;
    Some(JobInfo { process_id: Some(pid.parse().ok()?), ..JobInfo::default() })
}

//! Remembers which files of a dump have been sent, also across restarts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

/// What a file held when it was last dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub stamp: Stamp,
    /// The entry's timestamp in microseconds, by which a file that was only touched is known.
    pub compiled: i128,
}

/// What tells that a file is unchanged, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    modified_ns: i128,
    len: u64,
}

impl Stamp {
    pub fn of(file: &Path) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let modified_ns =
            i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec());
        Ok(Self { modified_ns, len: metadata.len() })
    }
}

/// A text file with a line for each file of the dump. A later line overrides an earlier one.
///
/// It is rewritten whenever it has doubled, so its size follows that of the dump.
pub struct Ledger {
    path: PathBuf,
    dump: PathBuf,
    /// By path within the dump.
    versions: BTreeMap<String, Version>,
    appends_left: usize,
}

impl Ledger {
    /// Reads the ledger at `path`, and makes sure that it can be written.
    pub fn open(path: &Path, dump: &Path) -> io::Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            result => result?,
        };
        let versions = String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect();
        let mut ledger = Self { path: path.into(), dump: dump.into(), versions, appends_left: 0 };
        ledger.rewrite()?;
        Ok(ledger)
    }

    pub fn get(&self, file: &Path) -> Option<Version> {
        self.versions.get(&self.key(file)).copied()
    }

    /// Notes a file. On an error it is still remembered until the agent stops.
    pub fn set(&mut self, file: &Path, version: Version) -> io::Result<()> {
        let key = self.key(file);
        let line = format(&key, version);
        self.versions.insert(key, version);
        let no_link = OFlags::NOFOLLOW.bits() as i32;
        match File::options().append(true).custom_flags(no_link).open(&self.path) {
            Ok(mut ledger) if self.appends_left > 0 => {
                self.appends_left -= 1;
                ledger.write_all(line.as_bytes())
            }
            _ => self.rewrite(),
        }
    }

    fn key(&self, file: &Path) -> String {
        file.strip_prefix(&self.dump).unwrap_or(file).to_string_lossy().replace('\n', " ")
    }

    /// Leaves out overridden lines, and files that are gone.
    fn rewrite(&mut self) -> io::Result<()> {
        self.versions.retain(|key, _| self.dump.join(key).exists());
        self.appends_left = self.versions.len().max(256);
        let text: String = self.versions.iter().map(|(key, each)| format(key, *each)).collect();
        let fresh = self.path.with_extension("new");
        // Others can write to a dump directory, so never follow a link that lies there.
        let _ = fs::remove_file(&fresh);
        let mut file = File::create_new(&fresh)?;
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(fresh, &self.path)
    }
}

fn format(key: &str, Version { stamp, compiled }: Version) -> String {
    format!("{} {} {compiled} {key}\n", stamp.modified_ns, stamp.len)
}

fn parse(line: &str) -> Option<(String, Version)> {
    let mut fields = line.splitn(4, ' ');
    let stamp =
        Stamp { modified_ns: fields.next()?.parse().ok()?, len: fields.next()?.parse().ok()? };
    let compiled = fields.next()?.parse().ok()?;
    Some((fields.next()?.into(), Version { stamp, compiled }))
}

//! Remembers which files of a dump have been sent, also across restarts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

/// The fewest lines that are appended between two rewrites of the list.
const MIN_APPENDS: usize = 256;

/// What a file held when it was last sent or rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SentVersion {
    pub stamp: FileStamp,
    /// The entry's own timestamp. If that is unchanged, the file was only touched.
    pub compiled_micros: i128,
}

/// The metadata that shows whether a file has changed, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    modified_ns: i128,
    len: u64,
}

impl FileStamp {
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
pub struct SentFiles {
    path: PathBuf,
    dump: PathBuf,
    /// The key is the path within the dump.
    versions: BTreeMap<String, SentVersion>,
    /// How many more lines may be appended before the file is rewritten.
    appends_left: usize,
}

impl SentFiles {
    /// Reads the list at `path`, and makes sure that it can be written.
    pub fn open(path: &Path, dump: &Path) -> io::Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            result => result?,
        };
        let versions = String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect();
        let mut sent = Self { path: path.into(), dump: dump.into(), versions, appends_left: 0 };
        sent.rewrite()?;
        Ok(sent)
    }

    pub fn get(&self, file: &Path) -> Option<SentVersion> {
        self.versions.get(&self.key(file)).copied()
    }

    /// Records that `file` was sent. If writing fails, that is still remembered until the agent stops.
    pub fn set(&mut self, file: &Path, version: SentVersion) -> io::Result<()> {
        let key = self.key(file);
        let line = format(&key, version);
        self.versions.insert(key, version);
        let no_link = OFlags::NOFOLLOW.bits() as i32;
        match File::options().append(true).custom_flags(no_link).open(&self.path) {
            Ok(mut list) if self.appends_left > 0 => {
                self.appends_left -= 1;
                list.write_all(line.as_bytes())
            }
            _ => self.rewrite(),
        }
    }

    fn key(&self, file: &Path) -> String {
        file.strip_prefix(&self.dump).unwrap_or(file).to_string_lossy().replace('\n', " ")
    }

    /// Writes the list anew, without overridden lines and without files that are gone.
    fn rewrite(&mut self) -> io::Result<()> {
        self.versions.retain(|key, _| self.dump.join(key).exists());
        self.appends_left = self.versions.len().max(MIN_APPENDS);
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

fn format(key: &str, SentVersion { stamp, compiled_micros }: SentVersion) -> String {
    format!("{} {} {compiled_micros} {key}\n", stamp.modified_ns, stamp.len)
}

fn parse(line: &str) -> Option<(String, SentVersion)> {
    let mut fields = line.splitn(4, ' ');
    let stamp =
        FileStamp { modified_ns: fields.next()?.parse().ok()?, len: fields.next()?.parse().ok()? };
    let compiled_micros = fields.next()?.parse().ok()?;
    Some((fields.next()?.into(), SentVersion { stamp, compiled_micros }))
}
